//! The outbox. A delivery commits with its event, and stays until its endpoint accepts it.

use std::num::NonZeroU32;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Row};
use serde_json::{Map, Value, json};

use super::columns::{Fetch, Json, Time};
use super::paging::page;
use super::{Tx, audit};
use crate::error::{Code, Result};
use crate::records::{Delivery, DeliveryId, DeliveryStatus, Event, Page, Paging, SessionId, UserId, WebhookEvent};
use crate::streams::Notice;

/// For each endpoint, as is the next.
const MOST_PENDING: u32 = 10_000;
const MOST_FAILED: u32 = 1000;
const FIELD_BYTES: usize = 16 << 10;

fn read(row: &Row) -> rusqlite::Result<Delivery> {
    let next_attempt_at = row.get::<_, Option<Time>>("due_at")?.map(|time| time.0);
    Ok(Delivery {
        id: row.get("id")?,
        endpoint: row.get("endpoint")?,
        kind: row.get::<_, Json<_>>("kind")?.0,
        session_id: row.get("session_id")?,
        status: if next_attempt_at.is_some() { DeliveryStatus::Pending } else { DeliveryStatus::Failed },
        attempts: row.get("attempts")?,
        error: row.get("error")?,
        data: row.get("data")?,
        created_at: row.get::<_, Time>("created_at")?.0,
        next_attempt_at,
    })
}

/// Queues the event for each endpoint that wants it. With none, it does not touch the database.
pub(super) fn enqueue(tx: &mut Tx, session: &SessionId, event: &Event) -> Result<()> {
    let Some((kind, config)) = WebhookEvent::of(event, session).zip(tx.config) else { return Ok(()) };
    for (name, endpoint) in config.now().webhooks.endpoints.iter().filter(|(_, endpoint)| endpoint.wants(kind)) {
        tx.run(
            "INSERT INTO deliveries (id, endpoint, kind, session_id, created_at, due_at, data) VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6)",
            (DeliveryId::generate(), name, Json(kind), session, Time(tx.now), shortened(json!(event))),
        )?;
        let overflowed = tx.run(
            "UPDATE deliveries SET due_at = NULL, error = 'the outbox was full' WHERE ordinal IN (
                 SELECT ordinal FROM deliveries INDEXED BY deliveries_pending WHERE endpoint = ? AND due_at IS NOT NULL
                 ORDER BY ordinal DESC LIMIT -1 OFFSET ?)",
            (name, endpoint.max_pending.map_or(MOST_PENDING, NonZeroU32::get)),
        )?;
        if overflowed > 0 {
            forget_old_failures(tx, name)?;
        }
        tx.announce(Notice::DeliveryQueued { overflowed: overflowed as u64 });
    }
    Ok(())
}

/// Cuts a long text, leaves out any other long field, and names both kinds in `truncated`.
fn shortened(event: Value) -> Value {
    let Value::Object(fields) = event else { return event };
    let (mut kept, mut truncated) = (Map::new(), Vec::new());
    for (name, value) in fields {
        match value {
            Value::String(text) if text.len() > FIELD_BYTES => {
                kept.insert(name.clone(), text[..text.floor_char_boundary(FIELD_BYTES)].into());
                truncated.push(name);
            }
            Value::Array(_) | Value::Object(_) if Json(&value).text().is_ok_and(|text| text.len() > FIELD_BYTES) => {
                truncated.push(name)
            }
            value => _ = kept.insert(name, value),
        }
    }
    kept.extend((!truncated.is_empty()).then(|| ("truncated".into(), truncated.into())));
    kept.into()
}

fn forget_old_failures(tx: &Tx, endpoint: &str) -> Result<()> {
    let sql = "DELETE FROM deliveries WHERE ordinal IN (
                   SELECT ordinal FROM deliveries WHERE endpoint = ? AND due_at IS NULL ORDER BY ordinal DESC LIMIT -1 OFFSET ?)";
    tx.run(sql, (endpoint, MOST_FAILED)).map(drop)
}

/// One endpoint's pending deliveries.
pub struct Backlog {
    pub endpoint: String,
    pub count: i64,
    pub next_due: Timestamp,
}

pub fn backlogs(connection: &Connection) -> Result<Vec<Backlog>> {
    let sql = "SELECT endpoint, count(*), min(due_at) FROM deliveries INDEXED BY deliveries_due
               WHERE due_at IS NOT NULL GROUP BY endpoint";
    connection.all(sql, [], |row| {
        Ok(Backlog { endpoint: row.get(0)?, count: row.get(1)?, next_due: row.get::<_, Time>(2)?.0 })
    })
}

pub fn due(connection: &Connection, endpoint: &str, most: u32) -> Result<Vec<Delivery>> {
    let sql = "SELECT * FROM deliveries WHERE endpoint = ? AND due_at <= ? ORDER BY due_at LIMIT ?";
    connection.all(sql, (endpoint, Time(Timestamp::now()), most), read)
}

pub fn delivered(tx: &Tx, id: &DeliveryId) -> Result<()> {
    tx.run("DELETE FROM deliveries WHERE id = ?", [id]).map(drop)
}

/// With no pause, it is given up on.
pub fn missed(tx: &Tx, delivery: &Delivery, why: &str, pause: Option<Duration>) -> Result<()> {
    let sql =
        "UPDATE deliveries SET attempts = attempts + 1, error = ?, due_at = ? WHERE id = ? AND due_at IS NOT NULL";
    tx.run(sql, (why, pause.map(|pause| Time(tx.now + pause)), &delivery.id))?;
    if pause.is_none() { forget_old_failures(tx, &delivery.endpoint) } else { Ok(()) }
}

/// Makes a delivery due now, with all of its attempts before it.
pub fn retry(tx: &mut Tx, id: &DeliveryId, by: &UserId) -> Result<Delivery> {
    let sql = "UPDATE deliveries SET due_at = ?, attempts = 0 WHERE id = ? RETURNING *";
    let delivery = tx.all(sql, (Time(tx.now), id), read)?.pop();
    let delivery = delivery.ok_or_else(|| Code::NotFound.because(format!("there is no undelivered webhook {id}")))?;
    tx.announce(Notice::DeliveryQueued { overflowed: 0 });
    audit::record(tx, by, "webhook.retried", &json!({ "deliveryId": id })).map(|()| delivery)
}

/// Newest first.
pub fn list(connection: &Connection, status: Option<DeliveryStatus>, paging: Paging) -> Result<Page<Delivery>> {
    let sql =
        "SELECT * FROM deliveries WHERE ordinal < ?1 AND (?2 IS NULL OR ?2 = (due_at IS NULL)) ORDER BY ordinal DESC";
    let failed = status.map(|status| status == DeliveryStatus::Failed);
    page(connection, sql, (paging.after.unwrap_or(i64::MAX), failed), paging, read)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_field_is_cut_or_left_out_and_named() {
        let long = "€".repeat(FIELD_BYTES);
        let short = shortened(json!({ "id": "a", "text": long, "arguments": { "content": long } }));
        let text = "€".repeat(FIELD_BYTES / 3);
        assert_eq!(short, json!({ "id": "a", "text": text, "truncated": ["text", "arguments"] }));
    }
}
