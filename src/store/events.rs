//! A session's stored events, numbered without gaps.

use rusqlite::Connection;

use super::columns::{Fetch, Json, Time};
use super::paging::page;
use super::{Tx, deliveries, transcript};
use crate::error::Result;
use crate::records::{Event, Paging, SessionId, StoredEvent};
use crate::streams::Notice;

pub fn last_seq(connection: &Connection, session: &SessionId) -> Result<i64> {
    connection.value("SELECT coalesce(max(seq), 0) FROM events WHERE session_id = ?", [session])
}

pub fn append(tx: &mut Tx, session: &SessionId, event: &Event) -> Result<()> {
    deliveries::enqueue(tx, session, event)?;
    let event = StoredEvent {
        seq: last_seq(tx, session)? + 1,
        kind: <&str>::from(event).into(),
        data: serde_json::to_string(event)?,
    };
    let row = (session, event.seq, &event.kind, Time(tx.now), &event.data);
    tx.run("INSERT INTO events (session_id, seq, kind, created_at, data) VALUES (?, ?, ?, ?, ?)", row)?;
    tx.announce(Notice::Event(session.clone(), event));
    Ok(())
}

/// The next events after a cursor; none once it has reached the end.
pub fn after(connection: &Connection, session: &SessionId, cursor: i64) -> Result<Vec<StoredEvent>> {
    let sql = "SELECT seq, * FROM events WHERE session_id = ? AND seq > ? ORDER BY seq";
    let events = page(connection, sql, (session, cursor), Paging::largest(None), |row| {
        let data = match row.get("data")? {
            Some(data) => data,
            None => Json(transcript::read(row)?).text()?,
        };
        Ok(StoredEvent { seq: row.get(0)?, kind: row.get("kind")?, data })
    })?;
    Ok(events.items)
}
