//! Turns. The table is each session's queue, and `transitions` is the only way that a status changes.

mod beside;
#[cfg(test)]
mod tests;
mod transitions;

use jiff::Timestamp;
use rusqlite::{Connection, Row};

pub use beside::*;
pub use transitions::*;

use super::columns::{Fetch, Json, Time};
use super::paging::page;
use crate::error::{Code, Problem, Result};
use crate::records::{Page, Paging, SessionId, Turn, TurnId, TurnRef, TurnSettings};

/// A session's turns that have not ended, through the index that holds little else.
const OPEN: &str = "turns INDEXED BY turns_open WHERE session_id = ?1 AND NOT mirrored AND finished_at IS NULL";

fn read(row: &Row) -> rusqlite::Result<Turn> {
    let time = |column| row.get::<_, Option<Time>>(column).map(|time| time.map(|time| time.0));
    Ok(Turn {
        id: row.get("id")?,
        session_id: row.get("session_id")?,
        kind: row.get("kind")?,
        status: row.get("status")?,
        mode: row.get("mode")?,
        prompt: row.get("prompt")?,
        attachments: row.get::<_, Json<_>>("attachments")?.0,
        model: row.get("model")?,
        text: row.get("text")?,
        usage: row.get::<_, Json<_>>("usage")?.0,
        compaction: row.get::<_, Option<Json<_>>>("compaction")?.map(|compaction| compaction.0),
        error: row.get::<_, Option<Json<Problem>>>("error")?.map(|error| error.0),
        joined_turn_id: row.get("joined_turn_id")?,
        waiting_on: row.get::<_, Option<Json<_>>>("waiting_on")?.map(|waiting_on| waiting_on.0),
        settings: row.get::<_, Json<_>>("settings")?.0,
        abort_requested: row.get("abort_requested")?,
        traceparent: row.get("traceparent")?,
        sender: row.get("sender")?,
        created_at: row.get::<_, Time>("created_at")?.0,
        started_at: time("started_at")?,
        finished_at: time("finished_at")?,
    })
}

pub fn get(connection: &Connection, session: &SessionId, id: &TurnId) -> Result<Turn> {
    let turn = connection.first("SELECT * FROM turns WHERE id = ? AND session_id = ?", (id, session), read)?;
    turn.ok_or_else(|| Code::NotFound.because(format!("this session has no turn {id}")))
}

/// Oldest first.
pub fn list(connection: &Connection, session: &SessionId, paging: Paging) -> Result<Page<Turn>> {
    let sql = "SELECT * FROM turns WHERE session_id = ? AND ordinal > ? ORDER BY ordinal";
    page(connection, sql, (session, paging.after.unwrap_or(0)), paging, read)
}

/// The turn that has the session, running or waiting, as opposed to those that joined it or run beside it.
pub fn running(connection: &Connection, session: &SessionId) -> Result<Option<Turn>> {
    connection.first(
        &format!("SELECT * FROM {OPEN} AND status != 'queued' AND joined_turn_id IS NULL AND kind != 'side_question'"),
        [session],
        read,
    )
}

pub fn next_queued(connection: &Connection, session: &SessionId) -> Result<Option<Turn>> {
    let next =
        format!("SELECT ordinal FROM {OPEN} AND status = 'queued' ORDER BY mode != 'interrupt', ordinal LIMIT 1");
    connection.first(&format!("SELECT * FROM turns WHERE ordinal = ({next})"), [session], read)
}

/// Turns whose messages may not all be in the transcript, in the order that they started.
pub fn unmirrored(connection: &Connection) -> Result<Vec<(SessionId, TurnId)>> {
    let sql = "SELECT session_id, id FROM turns INDEXED BY turns_open
               WHERE NOT mirrored AND started_at IS NOT NULL AND joined_turn_id IS NULL AND kind = 'prompt'
               ORDER BY started_at";
    connection.all(sql, [], |row| row.try_into())
}

/// An unmirrored turn, then those that joined it. Empty where there is nothing left to mirror.
pub fn unmirrored_group(connection: &Connection, session: &SessionId, id: &TurnId) -> Result<Vec<Turn>> {
    let sql =
        "SELECT * FROM turns INDEXED BY turns_open WHERE session_id = ? AND NOT mirrored AND ? IN (id, joined_turn_id)
               ORDER BY joined_turn_id IS NOT NULL, ordinal";
    connection.all(sql, (session, id), read)
}

pub fn queued(connection: &Connection, session: &SessionId) -> Result<Vec<Turn>> {
    connection.all(&format!("SELECT * FROM {OPEN} AND status = 'queued' ORDER BY ordinal"), [session], read)
}

pub fn any_queued(connection: &Connection, session: &SessionId) -> Result<bool> {
    connection.value(&format!("SELECT EXISTS (SELECT 1 FROM {OPEN} AND status = 'queued')"), [session])
}

/// The model that the conversation was last sent to, and how.
pub fn last_model(connection: &Connection, session: &SessionId) -> Result<Option<(String, Box<TurnSettings>)>> {
    let sql = "SELECT model, settings FROM turns WHERE session_id = ? AND kind = 'prompt' AND started_at IS NOT NULL ORDER BY ordinal DESC";
    connection.first(sql, [session], |row| Ok((row.get(0)?, row.get::<_, Json<_>>(1)?.0)))
}

pub fn any(connection: &Connection, session: &SessionId) -> Result<bool> {
    connection.value("SELECT EXISTS (SELECT 1 FROM turns WHERE session_id = ?)", [session])
}

/// A recent turn from this request that cannot have been answered: it has not ended, or it outlasted the process before.
pub fn unanswered(connection: &Connection, fingerprint: &str, started: Timestamp) -> Result<Option<TurnRef>> {
    let sql = "SELECT session_id, id FROM turns WHERE ordinal > (SELECT max(ordinal) FROM turns) - 4096
               AND (finished_at IS NULL OR ?2 BETWEEN created_at AND finished_at)
               AND settings ->> 'fingerprint' = ?1 ORDER BY ordinal DESC";
    connection
        .first(sql, (fingerprint, Time(started)), |row| Ok(TurnRef { session_id: row.get(0)?, turn_id: row.get(1)? }))
}
