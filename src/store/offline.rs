//! The database as a file, for commands that work beside the service or without it: checking, copying and moving it.

use std::path::Path;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};

use super::columns::Fetch;
use super::database::{MIGRATIONS, create_private, schema_of};
use crate::error::{Code, Problem, Result};
use crate::records::SessionId;

/// It changes nothing, and does not hold up a running service.
pub fn open(path: &Path) -> Result<Connection> {
    Ok(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?)
}

/// As [`open`], after reading every page.
pub fn open_sound(path: &Path) -> Result<Connection> {
    let connection = open(path)?;
    require_sound(&connection)?;
    schema_of(&connection, path).map(|_| connection)
}

fn require_sound(connection: &Connection) -> Result<()> {
    let verdict = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0));
    let fault = match verdict {
        Ok(verdict) if verdict == "ok" => return Ok(()),
        Ok(fault) => fault.replace('\n', " "),
        Err(error) => match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DatabaseCorrupt | rusqlite::ErrorCode::NotADatabase) => error.to_string(),
            _ => return Err(Problem::from(error)),
        },
    };
    Err(Code::DatabaseDamaged.because(format!("the database is damaged: {fault}")))
}

/// Whether it has had every migration.
pub fn is_current(connection: &Connection) -> Result<bool> {
    Ok(connection.value::<u32>("PRAGMA user_version", [])? as usize == MIGRATIONS.len())
}

/// Copies the database as it is at one commit, and checks the copy.
pub fn snapshot(source: &Connection, file: &Path) -> Result<Connection> {
    create_private(file)?;
    let mut copy = Connection::open(file)?;
    copy.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    // In one step: between two, any commit would make it start over.
    if Backup::new(source, &mut copy)?.step(-1)? != StepResult::Done {
        return Err(Code::StorageFailed.because("the database is locked").hint("Try again in a moment."));
    }
    // The copy has taken the source's mode, in which it would be more than one file.
    copy.execute_batch("PRAGMA journal_mode = DELETE")?;
    require_sound(&copy).map(|()| copy)
}

/// The sessions that are not being deleted. It suits every schema.
pub fn live_sessions(connection: &Connection) -> Result<Vec<SessionId>> {
    connection.all("SELECT id FROM sessions WHERE NOT deleting", [], |row| row.get(0))
}

/// The folders that sessions use and that are not in `root`.
pub fn folders_outside(connection: &Connection, root: &Path) -> Result<Vec<String>> {
    let sql = "SELECT workspace_path FROM sessions WHERE workspace_kind = 'in_place' UNION SELECT home FROM bindings";
    let folders: Vec<String> = connection.all(sql, [], |row| row.get(0))?;
    Ok(folders.into_iter().filter(|folder| !Path::new(folder).starts_with(root)).collect())
}

/// Rewrites each stored path in the state folder `from`, and leaves the sessions in `gone` for the service to remove.
pub fn relocate(connection: &Connection, from: &Path, to: &Path, gone: &[SessionId]) -> Result<()> {
    let [from, to] = [from, to].map(|root| root.join("").to_string_lossy().into_owned());
    let transaction = connection.unchecked_transaction()?;
    for (table, column) in [("sessions", "workspace_path"), ("bindings", "home")] {
        let sql = format!(
            "UPDATE {table} SET {column} = ?2 || substr({column}, length(?1) + 1) WHERE instr({column}, ?1) = 1"
        );
        transaction.execute(&sql, (&from, &to))?;
    }
    for id in gone {
        transaction.execute("UPDATE sessions SET deleting = 1 WHERE id = ?", [id])?;
    }
    transaction.commit()?;
    // The file is about to be moved without its journal.
    Ok(connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
}
