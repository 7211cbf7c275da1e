//! The dashboard, the alerts and the metrics page against a live Hangar, and a real Prometheus scraping it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::containers::output_of;
use crate::support::publications::{APP, published};
use crate::support::{Hangar, Site, eventually, text, until};

const METRICS_TOKEN: &str = "metrics-token-for-the-tests";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("deploy/monitoring/dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
    let fill =
        |query: &str| query.replace("$instance", ".*").replace("$__rate_interval", "1m").replace("$__range", "1h");
    targets.flatten().map(|target| fill(text(&target["expr"]))).collect()
}

fn names_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("hangar_")).collect()
}

/// One that has run a turn, connected an account and published.
async fn used_hangar() -> Hangar {
    let hangar = Site::new().publishing().with_oauth_app().env("HANGAR_METRICS_TOKEN", METRICS_TOKEN).serve().await;
    hangar.sign_in_as("alice").await;
    let session = hangar.changed(APP).await;
    session.say("hello").await;
    published(hangar.publish(&session).await);
    hangar
}

#[tokio::test]
async fn every_metric_in_the_dashboard_and_alerts_exists_and_every_one_that_exists_is_documented() {
    let metrics = used_hangar().await.metrics().await;

    let served = names_in(&metrics);
    for file in ["deploy/monitoring/dashboard.json", "deploy/monitoring/alerts.yaml"] {
        let content = read(file);
        let named = names_in(&content);
        assert!(!named.is_empty() && named.is_subset(&served), "{file} names {:?}", named.difference(&served));
    }
    let page = read("docs/metrics.md");
    for (name, _) in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE hangar_")?.split_once(' ')) {
        assert!(page.contains(&format!("`{name}`")), "docs/metrics.md lacks {name}");
    }
}

#[test]
fn every_alert_says_what_to_do_and_has_a_test() {
    let (alerts, tests) = (read("deploy/monitoring/alerts.yaml"), read("deploy/monitoring/alerts.test.yaml"));
    let alerts: Vec<_> = alerts.split("- alert: ").skip(1).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        let name = alert.lines().next().unwrap();
        assert!(alert.contains("action: ") && tests.contains(&format!("\"{name}\"")), "{name}");
    }
}

#[tokio::test]
async fn the_metrics_token_opens_the_metrics_and_nothing_else() {
    let hangar = Site::new().env("HANGAR_METRICS_TOKEN", METRICS_TOKEN).listen().await;
    let scraper = hangar.with_token(METRICS_TOKEN);

    let metrics = scraper.metrics().await;

    assert!(metrics.contains("hangar_turns_total{status=\"failed\"} 0"), "a first failure must show as a rise");
    assert!(scraper.metric("hangar_state_free_bytes").await > 0.0);
    for path in ["/v1/actors", "/v1/sessions", "/v1/me"] {
        scraper.get(path).await.problem(401, "UNAUTHORIZED");
    }
    hangar.with_token("another").get("/metrics").await.problem(401, "UNAUTHORIZED");
}

#[tokio::test]
async fn the_metrics_follow_a_connection_from_healthy_to_lost() {
    let hangar = Site::new().with_oauth_app().serve().await;
    hangar.sign_in_as("alice").await;
    let expiry = r#"hangar_github_token_expiry_timestamp_seconds{scope="shared",refreshable="true"}"#;
    assert_eq!(hangar.metric(r#"hangar_github_connections{scope="shared",state="connected"}"#).await, 1.0);
    let hours_left = (hangar.metric(expiry).await - jiff::Timestamp::now().as_second() as f64) / 3600.0;
    assert_eq!(hours_left.round(), 8.0);

    hangar.site.github.set_token_life(3);
    hangar.sign_in_as("bob").await;
    hangar.site.github.revoke_refresh_tokens("bob");

    hangar.metric_becomes(r#"hangar_github_connections{scope="shared",state="reconnect_required"}"#, 1.0).await;
    assert_eq!(hangar.metric("hangar_github_connections").await, 1.0);
    assert_eq!(hangar.metric(r#"hangar_github_refreshes_total{outcome="lost"}"#).await, 1.0);
    assert!(!hangar.metrics().await.contains("hangar_github_token_expiry_timestamp_seconds{"));
}

#[tokio::test]
async fn the_health_command_says_whether_turns_can_run_and_starts_nothing() {
    let site = Site::new().config(json!({ "runtime": { "path": "/nowhere" } }));
    let absent = site.run(&["health"]).await;
    assert!(!absent.success && absent.stderr.contains("no Hangar is running"), "{absent:#?}");
    assert!(!site.state().join("hangar.db").exists());

    let broken = site.listen().await;
    until("the reason", async || {
        let outcome = broken.site.run(&["health"]).await;
        !outcome.success && outcome.stderr.contains("/nowhere")
    })
    .await;

    let hangar = Hangar::start().await;
    let healthy = hangar.site.run(&["health"]).await;
    assert!(healthy.success, "{healthy:#?}");
}

#[tokio::test]
#[ignore = "downloads Prometheus"]
async fn prometheus_scrapes_it_and_has_an_answer_for_every_panel() {
    let tools = PathBuf::from(output_of(&mut Command::new(in_repository("scripts/install-deploy-tools"))));
    let hangar = used_hangar().await;
    let site = &hangar.site;
    let metrics = File::open(site.write("metrics.txt", &hangar.metrics().await)).unwrap();
    output_of(Command::new(tools.join("promtool")).args(["check", "metrics"]).stdin(metrics));

    let settings = read("deploy/monitoring/prometheus.yaml")
        .replace("hangar:7420", hangar.url().trim_start_matches("http://"))
        .replace("/run/metrics/token", site.write("prometheus/token", METRICS_TOKEN).to_str().unwrap())
        .replace("15s", "1s");
    site.write("prometheus/prometheus.yml", &settings);
    site.write("prometheus/alerts.yaml", &read("deploy/monitoring/alerts.yaml"));
    // It does not say which port it took for 0.
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let _process = tokio::process::Command::new(tools.join("prometheus"))
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"])
        .args(["--web.listen-address", &address])
        .current_dir(site.path("prometheus"))
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    until("Prometheus to listen", async || std::net::TcpStream::connect(&address).is_ok()).await;
    let prometheus = hangar.at(&format!("http://{address}"));
    until("Prometheus to be ready", async || prometheus.get("/-/ready").await.status == 200).await;
    let answer = async |query: &str| {
        let query: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let reply = prometheus.get(&format!("/api/v1/query?query={query}")).await.expect(200);
        reply["data"]["result"][0]["value"][1].as_str().map(String::from)
    };

    let completed = r#"hangar_turns_total{job="hangar", status="completed"}"#;
    assert_eq!(eventually("a scrape", async || answer(completed).await).await, "1");
    for query in dashboard_queries() {
        eventually(&query, async || answer(&query).await).await;
    }
    until("every rule to be evaluated", async || {
        let reply = prometheus.get("/api/v1/rules").await.expect(200);
        reply["data"]["groups"][0]["rules"].as_array().unwrap().iter().all(|rule| rule["health"] == "ok")
    })
    .await;
}
