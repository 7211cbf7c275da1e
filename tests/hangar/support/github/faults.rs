//! The ways in which a story makes chosen requests go wrong.

use actix_web::HttpResponse;
use bytes::Bytes;
use futures_util::stream;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::{GitHub, Pick, Request, wire};

#[derive(Clone, Copy)]
pub enum Fault {
    /// Neither acts nor answers until `heal`.
    Hang,
    /// Answers with this status, and does not act.
    Fail(u16),
    /// The hourly limit: 403, with none remaining for this many seconds.
    RateLimit(i64),
    /// A secondary limit: 429, with this `retry-after`.
    RetryAfter(i64),
    /// Acts, then breaks the connection.
    DropReply,
    /// Acts, and answers at `heal`.
    HoldReply,
}

#[derive(Default)]
pub struct Faults {
    rules: Mutex<Vec<Rule>>,
    healed: watch::Sender<()>,
}

struct Rule {
    pick: Box<dyn Pick>,
    fault: Fault,
    once: bool,
}

impl GitHub {
    /// For the next matching request. Several apply in the order given.
    pub fn once(&self, pick: impl Pick, fault: Fault) {
        self.state.faults.rules.lock().push(Rule { pick: Box::new(pick), fault, once: true });
    }

    /// For every matching request until `heal`.
    pub fn always(&self, pick: impl Pick, fault: Fault) {
        self.state.faults.rules.lock().push(Rule { pick: Box::new(pick), fault, once: false });
    }

    /// Forgets every fault, and lets waiting requests go on.
    pub fn heal(&self) {
        self.state.faults.rules.lock().clear();
        self.state.faults.healed.send_replace(());
    }
}

impl Faults {
    fn take(&self, request: &Request) -> Option<Fault> {
        let mut rules = self.rules.lock();
        let index = rules.iter().position(|rule| rule.pick.picks(request))?;
        Some(if rules[index].once { rules.remove(index).fault } else { rules[index].fault })
    }

    pub async fn around(&self, request: &Request, act: impl Fn() -> HttpResponse, log: impl Fn()) -> HttpResponse {
        let mut healed = self.healed.subscribe();
        let fault = self.take(request);
        let response = match fault {
            Some(Fault::Hang) => None,
            Some(Fault::Fail(status)) => Some(wire::error(status, "Something went wrong")),
            Some(Fault::RateLimit(seconds)) => Some(
                HttpResponse::Forbidden()
                    .insert_header(("x-ratelimit-remaining", 0))
                    .insert_header(("x-ratelimit-reset", Timestamp::now().as_second() + seconds))
                    .json(json!({ "message": "API rate limit exceeded" })),
            ),
            Some(Fault::RetryAfter(seconds)) => Some(
                HttpResponse::TooManyRequests()
                    .insert_header(("retry-after", seconds))
                    .json(json!({ "message": "You have exceeded a secondary rate limit" })),
            ),
            Some(Fault::DropReply | Fault::HoldReply) | None => Some(act()),
        };
        log();
        match fault {
            Some(Fault::Hang | Fault::HoldReply) => healed.changed().await.unwrap_or_default(),
            Some(Fault::DropReply) => return HttpResponse::Ok().streaming(stream::iter([Err::<Bytes, _>("dropped")])),
            _ => {}
        }
        response.unwrap_or_else(act)
    }
}
