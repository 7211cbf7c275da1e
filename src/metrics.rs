//! Every Prometheus metric. Labels come from closed sets, never from a session, so their number is bounded.

use std::sync::LazyLock;

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use strum::VariantArray;

use crate::records::{PublicationStatus, TurnStatus};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Histograms<L> = Family<L, Histogram, fn() -> Histogram>;

/// From 10 µs to about 40 s.
fn short_waits() -> Histogram {
    Histogram::new(exponential_buckets(1e-5, 4.0, 12))
}

/// From 5 ms to about 20 minutes.
fn long_waits() -> Histogram {
    Histogram::new(exponential_buckets(0.005, 2.0, 19))
}

/// Prometheus sees only how a counter has risen, so it would miss the first event of one that was not there before.
fn from_zero(label: &'static str, values: impl IntoIterator<Item: Into<&'static str>>) -> Family<Labels<1>, Counter> {
    let family = Family::default();
    for value in values {
        family.get_or_create_owned(&[(label, value.into())]);
    }
    family
}

macro_rules! metrics {
    ($($name:ident: $kind:ty = $new:expr, $help:literal;)*) => {
        pub struct Metrics {
            registry: Registry,
            $(pub $name: $kind),*
        }

        impl Metrics {
            fn new() -> Self {
                let mut registry = Registry::with_prefix("hangar");
                $(
                    let $name: $kind = $new;
                    registry.register(stringify!($name), $help, $name.clone());
                )*
                Self { registry, $($name),* }
            }
        }
    };
}

metrics! {
    actor_mailbox_depth: Family<Labels<1>, Gauge> = Family::default(), "Messages waiting, by actor type";
    actor_messages: Family<Labels<2>, Counter> = Family::default(), "Messages handled, by actor and message type";
    actor_queue_seconds: Histograms<Labels<1>> = Family::new_with_constructor(short_waits), "Time that a message waited in its mailbox";
    actor_handle_seconds: Histograms<Labels<1>> = Family::new_with_constructor(short_waits), "Time that a handler held its actor";
    actor_restarts: Family<Labels<1>, Counter> = Family::default(), "Failures that a supervisor handled";
    actors_alive: Family<Labels<1>, Gauge> = Family::default(), "Actors running";

    turns: Family<Labels<1>, Counter> = from_zero("status", TurnStatus::VARIANTS.iter().filter(|status| status.is_final())), "Turns ended, by final status";
    turns_running: Gauge = Gauge::default(), "Turns that hold a slot";
    turn_seconds: Histogram = long_waits(), "Time from a turn's start to its end";
    time_to_first_token_seconds: Histogram = long_waits(), "Time from a turn's start to its first delta";
    tokens: Family<Labels<1>, Counter> = from_zero("kind", ["input", "output", "cache_read", "cache_write"]), "Model tokens, by kind";

    waits_pending: Family<Labels<1>, Gauge> = Family::default(), "Approvals and questions that wait for a person";

    publications: Family<Labels<1>, Counter> = from_zero("status", [PublicationStatus::Published, PublicationStatus::NoChanges, PublicationStatus::Failed]), "Publications ended, by final status";
    publications_running: Gauge = Gauge::default(), "Publications that hold a slot";
    publication_retries: Counter = Counter::default(), "Passing faults and rate limits that publications waited out";
    publication_seconds: Histogram = long_waits(), "Time from a publication's request to its end";

    github_connections: Family<Labels<2>, Gauge> = Family::default(), "GitHub connections, by scope and state";
    github_token_expiry_timestamp_seconds: Family<Labels<2>, Gauge> = Family::default(), "When the first of the connections' tokens expires";
    github_refreshes: Family<Labels<1>, Counter> = from_zero("outcome", ["refreshed", "failed", "lost"]), "Attempts to refresh a GitHub token, by outcome";
    webhook_attempts: Family<Labels<1>, Counter> = Family::default(), "Attempts to deliver a webhook, by outcome";
    webhooks_pending: Gauge = Gauge::default(), "Deliveries in the outbox that will be tried";
    webhooks_overflowed: Counter = Counter::default(), "Deliveries that failed because the outbox was full";
    github_webhooks: Family<Labels<1>, Counter> = Family::default(), "Deliveries from GitHub, by outcome";
    github_errands: Family<Labels<1>, Counter> = Family::default(), "Errands from GitHub ended, by final status";

    pool_processes: Gauge = Gauge::default(), "Runtime processes";
    pool_sessions: Gauge = Gauge::default(), "Sessions loaded in a runtime process";
    pool_spawns: Counter = Counter::default(), "Runtime processes started";

    workers_connected: Gauge = Gauge::default(), "Workers that have dialled in";
    worker_bytes_sent: Counter = Counter::default(), "Bytes of files and history sent to workers";
    worker_bytes_received: Counter = Counter::default(), "Bytes of changed files taken from workers";

    mirror_backlog: Gauge = Gauge::default(), "Transcript entries not yet stored";
    mirror_failures: Counter = Counter::default(), "Failed attempts to store transcript entries";
    store_commit_seconds: Histogram = short_waits(), "Time to run and commit one group of writes";
    state_free_bytes: Gauge = Gauge::default(), "Free space on the state folder's disk";
    stream_readers: Gauge = Gauge::default(), "Open event streams";
    stream_readers_dropped: Counter = Counter::default(), "Event streams closed for falling behind";

    config_reloads: Counter = Counter::default(), "Times that the configuration was read again, whatever came of it";
    config_refused: Gauge = Gauge::default(), "1 if the last reload was refused, so that an older configuration is in force";
    config_keys_awaiting_restart: Gauge = Gauge::default(), "Changed settings that take effect only after a restart";
    trace_export_failures: Counter = Counter::default(), "Batches of spans that the collector did not take";

    http_requests: Family<[(&'static str, String); 3], Counter> = Family::default(), "HTTP requests, by method, route and status";
    http_request_seconds: Histograms<[(&'static str, String); 1]> = Family::new_with_constructor(short_waits), "Time to a response's headers, by route";
}

impl Metrics {
    /// Prometheus's own text format, which every scraper reads.
    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry).expect("a String accepts any write");
        text
    }
}

/// Counts one in a gauge for as long as it lives, through panics too.
pub struct Counted(Gauge);

impl Counted {
    pub fn within(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
