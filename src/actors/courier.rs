//! The WebhookCourier: empties the outbox. Each endpoint has a lane of its own, so a slow one holds up no other.
//!
//! It holds nothing that the store does not, and sleeps until a commit queues a delivery or a retry falls due.

use std::collections::HashSet;
use std::time::Duration;

use actix::prelude::*;
use jiff::Timestamp;
use tokio::task::JoinSet;

use super::supervisor::Child;
use crate::messages::Core;
use crate::metrics::METRICS;
use crate::store::deliveries;
use crate::webhooks::delivery;

/// Retries go by the wall clock, which can jump while a timer runs.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const AFTER_A_FAULT: Duration = Duration::from_secs(1);

pub struct WebhookCourier(pub Core);

async fn lane(core: Core, endpoint: String) -> String {
    if let Err(problem) = delivery::send_due(&core, &endpoint).await {
        tracing::error!(%problem, "cannot read the outbox");
        tokio::time::sleep(AFTER_A_FAULT).await;
    }
    endpoint
}

async fn dispatch(core: Core) {
    let (mut lanes, mut busy) = (JoinSet::new(), HashSet::new());
    loop {
        let mut sleep = None;
        let backlogs = core.db.read(deliveries::backlogs).await.unwrap_or_else(|problem| {
            tracing::error!(%problem, "cannot read the outbox");
            sleep = Some(AFTER_A_FAULT);
            Vec::new()
        });
        METRICS.webhooks_pending.set(backlogs.iter().map(|backlog| backlog.count).sum());
        for backlog in backlogs {
            match Duration::try_from(backlog.next_due.duration_since(Timestamp::now())) {
                Ok(left) => sleep = Some(left.min(sleep.unwrap_or(LONGEST_SLEEP))),
                Err(_) if busy.insert(backlog.endpoint.clone()) => {
                    _ = lanes.spawn_local(lane(core.clone(), backlog.endpoint))
                }
                Err(_) => {}
            }
        }
        tokio::select! {
            Some(ended) = lanes.join_next() => { busy.remove(&ended.expect("a lane does not panic")); }
            () = core.streams.delivery_queued.notified() => {}
            () = tokio::time::sleep(sleep.unwrap_or_default()), if sleep.is_some() => {}
        }
    }
}

impl Actor for WebhookCourier {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(dispatch(self.0.clone()).into_actor(self));
    }
}

impl Child for WebhookCourier {
    const NAME: &'static str = "WebhookCourier";
}
