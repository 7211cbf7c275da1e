//! Sends an endpoint what is due to it, and stores how that went.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::StatusCode;
use serde_json::json;

use crate::config::{RETRY_PAUSES, Seconds, WebhookEndpoint};
use crate::error::Result;
use crate::messages::Core;
use crate::metrics::METRICS;
use crate::net::{Outbound, retry_after};
use crate::records::Delivery;
use crate::store::deliveries;

const AT_ONCE: u32 = 16;
const PATIENCE: Seconds = Seconds::of(15);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

struct Miss {
    why: String,
    /// The least that the endpoint wants to be left alone for. None where it wants no other attempt.
    rest: Option<Duration>,
}

impl From<String> for Miss {
    fn from(why: String) -> Self {
        Self { why, rest: Some(Duration::ZERO) }
    }
}

pub async fn send_due(core: &Core, endpoint: &str) -> Result<()> {
    let name = endpoint.to_owned();
    let due = core.db.read(move |connection| deliveries::due(connection, &name, AT_ONCE)).await?;
    let config = core.config();
    join_all(due.into_iter().map(|delivery| attempt(core, config.webhooks.endpoints.get(endpoint), delivery))).await;
    Ok(())
}

async fn attempt(core: &Core, endpoint: Option<&WebhookEndpoint>, delivery: Delivery) {
    let sent = match endpoint {
        Some(endpoint) => send(core, endpoint, &delivery).await,
        None => Err(Miss { why: "the configuration no longer has this endpoint".into(), rest: None }),
    };
    let count = |outcome| METRICS.webhook_attempts.get_or_create(&[("outcome", outcome)]).inc();
    let Err(Miss { why, rest }) = sent else {
        core.db.write_surely(move |tx| deliveries::delivered(tx, &delivery.id)).await;
        count("delivered");
        return;
    };
    let pauses = endpoint.and_then(|endpoint| endpoint.retry_seconds.as_deref()).unwrap_or(&RETRY_PAUSES);
    let pause = pauses.get(delivery.attempts as usize).zip(rest).map(|(pause, rest)| pause.0.max(rest));
    let why = core.secrets.mask(why);
    tracing::warn!(endpoint = delivery.endpoint, id = %delivery.id, why, ?pause, "a webhook was not delivered");
    core.db.write_surely(move |tx| deliveries::missed(tx, &delivery, &why, pause)).await;
    count(if pause.is_some() { "postponed" } else { "failed" });
}

/// It follows no redirect, and reads no body.
async fn send(core: &Core, endpoint: &WebhookEndpoint, delivery: &Delivery) -> Result<(), Miss> {
    let mut data = delivery.data.clone();
    data["sessionId"] = json!(delivery.session_id);
    data["url"] = core.session_link(&delivery.session_id).into();
    let body = json!({ "type": delivery.kind, "timestamp": delivery.created_at, "data": data }).to_string();
    let request = Outbound::signed(endpoint.remote(), &endpoint.secret, delivery.id.as_str(), body)?;
    let patience = endpoint.timeout_seconds.unwrap_or(PATIENCE).0;
    let answer = tokio::time::timeout(patience, core.client.send_once(&request)).await;
    let response = answer.map_err(|_| format!("no answer in {patience:?}"))?.map_err(|problem| problem.to_string())?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let rest = retry_after(response.headers()).unwrap_or_default().min(LONGEST_RETRY_AFTER);
    Err(Miss { why: format!("it answered HTTP {status}"), rest: (status != StatusCode::GONE).then_some(rest) })
}
