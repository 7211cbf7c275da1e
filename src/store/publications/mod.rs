//! Publications. The table is each session's queue, and `transitions` is the only way that one changes.

mod transitions;

use rusqlite::{Connection, Row};

pub use transitions::*;

use super::Tx;
use super::columns::{Fetch, Json, Time};
use super::paging::page;
use crate::error::{Code, Problem, Result};
use crate::records::{Page, Paging, Publication, PublicationId, PublishAs, SessionId, TurnId, UserId};

/// Without the long texts, which few readers want.
const ROWS: &str =
    "SELECT ordinal, id, session_id, turn_id, requested_by, token_id, account, status, step, progress, error,
                           created_at, finished_at, title FROM publications";

fn read(row: &Row) -> rusqlite::Result<Publication> {
    let Json((result, notes)) = row.get("progress")?;
    Ok(Publication {
        id: row.get("id")?,
        session_id: row.get("session_id")?,
        turn_id: row.get("turn_id")?,
        status: row.get("status")?,
        step: row.get("step")?,
        title: row.get("title")?,
        account: row.get("account")?,
        result,
        notes,
        error: row.get::<_, Option<Json<Problem>>>("error")?.map(|error| error.0),
        requested_by: row.get("requested_by")?,
        token: row.get("token_id")?,
        created_at: row.get::<_, Time>("created_at")?.0,
        finished_at: row.get::<_, Option<Time>>("finished_at")?.map(|time| time.0),
    })
}

pub fn missing(id: &PublicationId) -> Problem {
    Code::NotFound.because(format!("there is no publication {id}"))
}

pub fn get(connection: &Connection, id: &PublicationId) -> Result<Publication> {
    connection.first(&format!("{ROWS} WHERE id = ?"), [id], read)?.ok_or_else(|| missing(id))
}

pub fn body(connection: &Connection, id: &PublicationId) -> Result<String> {
    connection.value("SELECT body FROM publications WHERE id = ?", [id])
}

/// Oldest first.
pub fn list(connection: &Connection, session: &SessionId, paging: Paging) -> Result<Page<Publication>> {
    let sql = format!("{ROWS} WHERE session_id = ? AND ordinal > ? ORDER BY ordinal");
    page(connection, &sql, (session, paging.after.unwrap_or(0)), paging, read)
}

/// A session's publications that have not ended, oldest first.
pub fn open(connection: &Connection, session: &SessionId) -> Result<Vec<Publication>> {
    connection.all(&format!("{ROWS} WHERE session_id = ? AND finished_at IS NULL ORDER BY ordinal"), [session], read)
}

/// The session's publications that have a commit, oldest first. One that failed may have pushed it all the same.
pub fn committed(connection: &Connection, session: &SessionId) -> Result<Vec<Publication>> {
    let sql = format!("{ROWS} WHERE session_id = ? AND progress ->> '$[0].headCommit' NOTNULL ORDER BY ordinal");
    connection.all(&sql, [session], read)
}

pub fn latest(connection: &Connection, session: &SessionId) -> Result<Option<Publication>> {
    connection.first(&format!("{ROWS} WHERE session_id = ? ORDER BY ordinal DESC"), [session], read)
}

pub fn last_published(connection: &Connection, session: &SessionId) -> Result<Option<Publication>> {
    let sql = format!("{ROWS} WHERE session_id = ? AND status = 'published' ORDER BY ordinal DESC");
    connection.first(&sql, [session], read)
}

/// The one that can be landed.
pub fn last_shared(connection: &Connection, session: &SessionId) -> Result<Option<Publication>> {
    let sql = format!("{ROWS} WHERE session_id = ? AND status = 'published' AND account = ? ORDER BY ordinal DESC");
    connection.first(&sql, (session, PublishAs::Shared), read)
}

/// The newest one in this pull request.
pub fn of_pull_request(connection: &Connection, repository: &str, number: u64) -> Result<Option<Publication>> {
    let sql = format!(
        "{ROWS} WHERE progress ->> '$[0].pullRequest.number' = ? AND progress ->> '$[1].target' = ? COLLATE NOCASE
         ORDER BY ordinal DESC"
    );
    connection.first(&sql, (number.cast_signed(), repository), read)
}

/// The newest one that made this commit, for this repository or in a fork of it.
pub fn of_commit(connection: &Connection, repository: &str, commit: &str) -> Result<Option<Publication>> {
    let sql = format!(
        "{ROWS} WHERE progress ->> '$[0].headCommit' = ? AND status != 'failed'
         AND ? COLLATE NOCASE IN (progress ->> '$[0].repository', progress ->> '$[1].target') ORDER BY ordinal DESC"
    );
    connection.first(&sql, (commit, repository), read)
}

pub fn of_turn(connection: &Connection, turn: &TurnId, session: &SessionId) -> Result<PublicationId> {
    let sql = "SELECT id FROM publications WHERE session_id = ? AND turn_id = ? ORDER BY ordinal DESC";
    let id = connection.first(sql, (session, turn), |row| row.get(0))?;
    id.ok_or_else(|| Code::NotFound.because(format!("{turn} has no publication")))
}

pub fn next_to_freeze(connection: &Connection, session: &SessionId) -> Result<Option<Publication>> {
    let sql = format!("{ROWS} WHERE session_id = ? AND finished_at IS NULL AND step = 'freeze' ORDER BY ordinal");
    connection.first(&sql, [session], read)
}

const RUNNABLE: &str = "finished_at IS NULL AND step != 'freeze' AND status != 'needs_confirmation'";

pub fn sessions_with_work(connection: &Connection) -> Result<Vec<SessionId>> {
    connection.all(&format!("SELECT DISTINCT session_id FROM publications WHERE {RUNNABLE}"), [], |row| row.get(0))
}

/// Whether a session that this one started, directly or not, has asked for a publication.
pub fn any_below(connection: &Connection, session: &SessionId) -> Result<bool> {
    let family = super::families::ids("?1");
    let sql = format!("SELECT EXISTS (SELECT 1 FROM publications WHERE session_id IN ({family}) AND session_id != ?1)");
    connection.value(&sql, [session])
}

/// The people who had prompted the session when the publication was asked for, less those who opted out.
pub fn prompters(connection: &Connection, publication: &Publication) -> Result<Vec<UserId>> {
    let sql = "SELECT sender FROM turns WHERE session_id = ? AND kind = 'prompt' AND started_at IS NOT NULL AND created_at <= ?
               AND sender NOT IN (SELECT user_id FROM uncredited) GROUP BY sender ORDER BY min(ordinal)";
    connection.all(sql, (&publication.session_id, Time(publication.created_at)), |row| row.get(0))
}

pub fn is_credited(connection: &Connection, person: &UserId) -> Result<bool> {
    connection.value("SELECT NOT EXISTS (SELECT 1 FROM uncredited WHERE user_id = ?)", [person])
}

pub fn set_credited(tx: &mut Tx, person: &UserId, credited: bool) -> Result<()> {
    let sql = match credited {
        true => "DELETE FROM uncredited WHERE user_id = ?",
        false => "INSERT OR IGNORE INTO uncredited VALUES (?)",
    };
    tx.run(sql, [person]).map(drop)
}
