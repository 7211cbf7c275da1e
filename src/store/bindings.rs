//! Which runtime conversation belongs to which session.

use rusqlite::{Connection, Row};

use super::Tx;
use super::columns::Fetch;
use crate::error::Result;
use crate::records::{Binding, SessionId};

const NEWEST_FIRST: &str = "SELECT * FROM bindings WHERE session_id = ? ORDER BY ordinal DESC";

fn read(row: &Row) -> rusqlite::Result<Binding> {
    Ok(Binding {
        runtime_id: row.get("runtime_id")?,
        home: row.get::<_, String>("home")?.into(),
        fingerprint: row.get("fingerprint")?,
        resume_crashes: row.get("resume_crashes")?,
    })
}

pub fn current(connection: &Connection, session: &SessionId) -> Result<Option<Binding>> {
    connection.first(NEWEST_FIRST, [session], read)
}

/// Every binding that the session has had, newest first.
pub fn all(connection: &Connection, session: &SessionId) -> Result<Vec<Binding>> {
    connection.all(NEWEST_FIRST, [session], read)
}

pub fn add(tx: &mut Tx, session: &SessionId, binding: &Binding) -> Result<()> {
    let row = (session, &binding.runtime_id, binding.home.to_str(), &binding.fingerprint);
    tx.run("INSERT INTO bindings (session_id, runtime_id, home, fingerprint) VALUES (?, ?, ?, ?)", row).map(drop)
}

pub fn set_resume_crashes(tx: &mut Tx, session: &SessionId, binding: &Binding) -> Result<()> {
    let row = (binding.resume_crashes, session, &binding.runtime_id);
    tx.run("UPDATE bindings SET resume_crashes = ? WHERE session_id = ? AND runtime_id = ?", row).map(drop)
}
