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

/// A query for the id in this parameter, and those of the sessions that it started, directly or not.
pub(super) fn ids(parameter: &str) -> String {
    format!(
        "WITH RECURSIVE family (id) AS (
             SELECT {parameter} UNION SELECT child.id FROM sessions AS child JOIN family ON child.parent_session_id = family.id)
         SELECT id FROM family"
    )
}

pub fn descendants(connection: &Connection, id: &SessionId) -> Result<Vec<Session>> {
    let sql = format!("SELECT * FROM sessions WHERE id IN ({}) AND id != ?1 AND NOT deleting", ids("?1"));
    connection.all(&sql, [id], sessions::read)
}

/// The idle sessions that have no parent left.
pub fn idle_heads(connection: &Connection, since: Timestamp) -> Result<Vec<Session>> {
    let sql = format!(
        "SELECT * FROM sessions WHERE NOT deleting
         AND NOT EXISTS (SELECT 1 FROM sessions AS parent WHERE parent.id = sessions.parent_session_id) AND {IDLE}"
    );
    connection.all(&sql, [Time(since)], sessions::read)
}

pub fn idle_temporary(connection: &Connection, since: Timestamp) -> Result<Vec<Session>> {
    let sql = format!("SELECT * FROM sessions WHERE is_temporary AND NOT deleting AND {IDLE}");
    connection.all(&sql, [Time(since)], sessions::read)
}

/// Whether someone has gone on with the session or one that it started, or has published from any of them.
pub fn is_taken_up(connection: &Connection, id: &SessionId) -> Result<bool> {
    let sql = format!(
        "SELECT EXISTS (SELECT 1 FROM sessions WHERE id IN ({})
             AND ((SELECT count(*) FROM turns WHERE session_id = sessions.id) > 1
                  OR EXISTS (SELECT 1 FROM publications WHERE session_id = sessions.id)))",
        ids("?1")
    );
    connection.value(&sql, [id])
}

pub fn is_idle(connection: &Connection, id: &SessionId, since: Timestamp) -> Result<bool> {
    connection.value(&format!("SELECT EXISTS (SELECT 1 FROM sessions WHERE id = ?2 AND {IDLE})"), (Time(since), id))
}
