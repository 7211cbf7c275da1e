//! A session together with those that it started, which are deleted and kept as one.

use jiff::Timestamp;
use rusqlite::Connection;

use super::columns::{Fetch, Time};
use super::sessions;
use crate::error::Result;
use crate::records::{Session, SessionId};

/// Whether nothing in a session is under way, and nothing has happened in it since `?1`.
const IDLE: &str = "created_at < ?1
    AND NOT EXISTS (SELECT 1 FROM turns WHERE session_id = sessions.id AND coalesce(finished_at, ?1) >= ?1)
    AND NOT EXISTS (SELECT 1 FROM publications WHERE session_id = sessions.id AND coalesce(finished_at, ?1) >= ?1)";

/// The sessions that this one started, directly or not.
pub fn descendants(connection: &Connection, id: &SessionId) -> Result<Vec<Session>> {
    let sql = "WITH RECURSIVE below (id) AS (
                   SELECT id FROM sessions WHERE parent_session_id = ?
                   UNION SELECT sessions.id FROM sessions JOIN below ON parent_session_id = below.id)
               SELECT * FROM below JOIN sessions USING (id) WHERE NOT deleting";
    connection.all(sql, [id], sessions::read)
}

/// The idle sessions that have no parent left.
pub fn idle_heads(connection: &Connection, since: Timestamp) -> Result<Vec<Session>> {
    let sql = format!(
        "SELECT * FROM sessions WHERE NOT deleting
         AND NOT EXISTS (SELECT 1 FROM sessions AS parent WHERE parent.id = sessions.parent_session_id) AND {IDLE}"
    );
    connection.all(&sql, [Time(since)], sessions::read)
}

pub fn is_idle(connection: &Connection, id: &SessionId, since: Timestamp) -> Result<bool> {
    connection.value(&format!("SELECT EXISTS (SELECT 1 FROM sessions WHERE id = ?2 AND {IDLE})"), (Time(since), id))
}
