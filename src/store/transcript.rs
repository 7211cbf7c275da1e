//! The transcript: a session's `message` events, each stored once.

use rusqlite::{Connection, Row};

use super::columns::{Fetch, Time};
use super::paging::page;
use super::{Tx, events};
use crate::error::Result;
use crate::records::{Page, Paging, SessionId, StoredEvent, TranscriptItem, Turn, TurnId, Utterance};
use crate::streams::Notice;

pub(super) fn read(row: &Row) -> rusqlite::Result<TranscriptItem> {
    Ok(TranscriptItem {
        seq: row.get("seq")?,
        turn_id: row.get("turn_id")?,
        role: row.get("role")?,
        content: row.get("content")?,
        scope: row.get::<_, SessionId>("session_id")?.transcript_scope(),
        key: row.get("key")?,
        created_at: row.get::<_, Time>("created_at")?.0,
    })
}

/// Does nothing where the message is already there, or its session has gone.
pub fn append(tx: &mut Tx, session: &SessionId, message: &Utterance) -> Result<()> {
    let item = TranscriptItem {
        seq: events::last_seq(tx, session)? + 1,
        turn_id: message.turn.clone(),
        role: message.role,
        content: message.content.to_string(),
        scope: session.transcript_scope(),
        key: message.key(),
        created_at: tx.now,
    };
    let added = tx.run(
        "INSERT INTO events (session_id, seq, kind, created_at, role, turn_id, key, origin, content)
         SELECT id, ?, 'message', ?, ?, ?, ?, ?, ? FROM sessions WHERE id = ? AND NOT deleting
         ON CONFLICT (session_id, origin, key) WHERE origin IS NOT NULL DO NOTHING",
        (item.seq, Time(tx.now), item.role, &item.turn_id, &item.key, &message.origin, &item.content, session),
    )?;
    if added > 0 {
        let event = StoredEvent { seq: item.seq, kind: "message".into(), data: serde_json::to_string(&item)? };
        tx.announce(Notice::Event(session.clone(), event));
    }
    Ok(())
}

/// Oldest first.
pub fn list(connection: &Connection, session: &SessionId, paging: Paging) -> Result<Page<TranscriptItem>> {
    let sql = "SELECT seq, * FROM events WHERE session_id = ? AND seq > ? AND kind = 'message' ORDER BY seq";
    page(connection, sql, (session, paging.after.unwrap_or(0)), paging, read)
}

/// A page of the latest messages from turns other than this one, newest first.
pub fn before(connection: &Connection, session: &SessionId, turn: Option<&TurnId>) -> Result<Page<TranscriptItem>> {
    let sql =
        "SELECT seq, * FROM events WHERE session_id = ? AND kind = 'message' AND turn_id IS NOT ? ORDER BY seq DESC";
    page(connection, sql, (session, turn), Paging::largest(None), read)
}

/// The id of the runtime's event for the last answer of a completed turn.
pub fn last_answer_origin(connection: &Connection, session: &SessionId) -> Result<Option<String>> {
    let sql = "SELECT origin FROM events JOIN turns ON turns.id = turn_id
               WHERE events.session_id = ? AND role = 'assistant' AND status = 'completed' ORDER BY seq DESC";
    connection.first(sql, [session], |row| row.get(0))
}

/// What the agent has said last in a session's latest turn.
pub fn last_answer(connection: &Connection, turn: &Turn) -> Result<String> {
    let sql = "SELECT iif(turn_id = ?, content, '') FROM events WHERE session_id = ? AND role = 'assistant' ORDER BY seq DESC";
    Ok(connection.first(sql, (&turn.id, &turn.session_id), |row| row.get(0))?.unwrap_or_default())
}
