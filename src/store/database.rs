//! Opens and migrates the database, and lends connections for reading.

use std::fs::OpenOptions;
use std::num::NonZeroU64;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};
use rusqlite_migration::{M, Migrations};
use tokio::sync::Semaphore;

use super::Writer;
use crate::error::{Code, OrProblem, Problem, Result};
use crate::files::off_thread;

/// A released migration never changes: add another.
pub(super) const MIGRATIONS: &[M] = &[
    M::up(include_str!("../../migrations/001_sessions.sql")),
    M::up(include_str!("../../migrations/002_tools.sql")),
    M::up(include_str!("../../migrations/003_usage.sql")),
    M::up(include_str!("../../migrations/004_copilot.sql")),
    M::up(include_str!("../../migrations/005_people.sql")),
    M::up(include_str!("../../migrations/006_github.sql")),
    M::up(include_str!("../../migrations/007_publications.sql")),
    M::up(include_str!("../../migrations/008_temporary_sessions.sql")),
    M::up(include_str!("../../migrations/009_console.sql")),
    M::up(include_str!("../../migrations/010_traces.sql")),
    M::up(include_str!("../../migrations/011_workers.sql")),
    M::up(include_str!("../../migrations/012_webhooks.sql")),
    M::up(include_str!("../../migrations/013_promised_answers.sql")),
];

const READERS: usize = 8;

pub fn open(path: &Path, most_bytes: Option<NonZeroU64>) -> Result<(Writer, Readers)> {
    let doing = format!("cannot open {}", path.display());
    create_private(path)?;
    let mut connection = connect(path)?;
    schema_of(&connection, path)?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;
         PRAGMA journal_size_limit = 67108864",
    )?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut connection).or_problem(Code::StorageFailed, &doing)?;
    if let Some(bytes) = most_bytes {
        let page: u32 = connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
        connection.pragma_update(None, "max_page_count", bytes.get().div_ceil(page.into()).cast_signed())?;
    }
    let readers =
        Readers { path: path.to_owned().into(), idle: Arc::default(), turns: Arc::new(Semaphore::new(READERS)) };
    Ok((Writer::new(connection), readers))
}

/// SQLite gives its journal files the database's mode.
pub(super) fn create_private(path: &Path) -> Result<()> {
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    file.map(drop).or_problem(Code::StorageFailed, format_args!("cannot open {}", path.display()))
}

/// Refuses a schema that this Hangar does not know.
pub(super) fn schema_of(connection: &Connection, path: &Path) -> Result<u32> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > MIGRATIONS.len() {
        let detail =
            format!("{} has schema {version}, and this Hangar knows up to {}", path.display(), MIGRATIONS.len());
        return Err(Code::DatabaseTooNew.because(detail));
    }
    Ok(version)
}

fn connect(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.set_prepared_statement_cache_capacity(256);
    // Otherwise SQLite plans a statement again whenever a bound value could change its choice of index.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

/// In WAL mode a read neither waits for the writer nor delays it.
#[derive(Clone)]
pub struct Readers {
    path: Arc<PathBuf>,
    idle: Arc<Mutex<Vec<Connection>>>,
    turns: Arc<Semaphore>,
}

impl Readers {
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let readers = self.clone();
        let turn = self.turns.clone().acquire_owned().await;
        off_thread(move || {
            let _turn = turn;
            let idle = readers.idle.lock().pop();
            let connection = idle.map_or_else(|| readers.connect(), Ok)?;
            let result = query(&connection);
            readers.idle.lock().push(connection);
            result
        })
        .await
    }

    fn connect(&self) -> Result<Connection> {
        let connection = connect(&self.path)?;
        connection.pragma_update(None, "query_only", true)?;
        Ok(connection)
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Code::StorageFull.because("the database cannot grow"),
            _ => Code::StorageFailed.because(format!("the database failed: {error}")),
        }
    }
}
