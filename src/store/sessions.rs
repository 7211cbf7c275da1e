//! Sessions, from creation to their removal in steps.

use rusqlite::{Connection, Row};

use super::columns::{Fetch, Json, Time};
use super::idempotency::Key;
use super::paging::page;
use super::{Created, Tx};
use crate::error::{Code, Problem, Result};
use crate::records::{Idempotency, Page, Paging, Session, SessionId, TurnRef, UserId, Workspace};
use crate::streams::Notice;

/// Few enough that removing a long session does not hold up other writes.
const ROWS_REMOVED_AT_ONCE: u32 = 1000;
const FEW_SESSIONS: u32 = 200;

pub(super) fn read(row: &Row) -> rusqlite::Result<Session> {
    Ok(Session {
        id: row.get("id")?,
        agent: row.get("agent")?,
        model: row.get("model")?,
        title: row.get("title")?,
        workspace: Workspace {
            kind: row.get("workspace_kind")?,
            path: row.get::<_, String>("workspace_path")?.into(),
            checkout: row.get::<_, Option<Json<_>>>("checkout")?.map(|json| json.0),
        },
        parent: parent(row)?,
        sandbox_required: row.get("sandbox_required")?,
        temporary: row.get("is_temporary")?,
        worker: row.get("worker")?,
        created_by: row.get("created_by")?,
        created_at: row.get::<_, Time>("created_at")?.0,
    })
}

fn parent(row: &Row) -> rusqlite::Result<Option<TurnRef>> {
    let ids = Option::zip(row.get("parent_session_id")?, row.get("parent_turn_id")?);
    Ok(ids.map(|(session_id, turn_id)| TurnRef { session_id, turn_id }))
}

/// A turn, then the turn that started its session, and so on up.
pub fn lineage(connection: &Connection, turn: &TurnRef) -> Result<Vec<TurnRef>> {
    let (mut lineage, mut next) = (Vec::new(), Some(turn.clone()));
    while let Some(turn) = next {
        next = connection.first("SELECT * FROM sessions WHERE id = ?", [&turn.session_id], parent)?.flatten();
        lineage.push(turn);
    }
    Ok(lineage)
}

/// Whether a session is the other, or was started by it, directly or not.
pub fn is_within(connection: &Connection, session: &SessionId, other: &SessionId) -> Result<bool> {
    connection.value(&format!("SELECT ?2 IN ({})", super::families::ids("?1")), (other, session))
}

fn key<'a>(caller: &'a UserId, request: Option<&'a Idempotency>) -> Key<'a> {
    Key { caller, target: "sessions", request }
}

/// The session that this request has already made.
pub fn made_by(connection: &Connection, caller: &UserId, request: Option<&Idempotency>) -> Result<Option<Session>> {
    key(caller, request).spent_on(connection)?.map(|id| get(connection, &id)).transpose()
}

pub fn create(tx: &mut Tx, session: &Session, request: Option<&Idempotency>) -> Result<Created<Session>> {
    if let Some(earlier) = made_by(tx, &session.created_by, request)? {
        return Ok(Created::Earlier(earlier));
    }
    let Session {
        id,
        agent,
        model,
        title,
        workspace,
        parent,
        sandbox_required,
        temporary,
        worker,
        created_by,
        created_at,
    } = session;
    let parent = parent.as_ref().map(|parent| (&parent.session_id, &parent.turn_id)).unzip();
    tx.run(
        "INSERT INTO sessions (id, agent, model, title, workspace_kind, workspace_path, created_by, created_at,
                               parent_session_id, parent_turn_id, sandbox_required, checkout, is_temporary, worker)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            id,
            agent,
            model,
            title,
            workspace.kind,
            workspace.path.to_str(),
            created_by,
            Time(*created_at),
            parent.0,
            parent.1,
            sandbox_required,
            workspace.checkout.as_ref().map(Json),
            temporary,
            worker,
        ),
    )?;
    key(created_by, request).spend(tx, id, Some(id))?;
    get(tx, id).map(Created::Now)
}

pub fn get(connection: &Connection, id: &SessionId) -> Result<Session> {
    get_visible(connection, id, None)
}

/// A condition that a session is the viewer's own or shared with them. With no viewer it holds for every session.
pub(super) fn visible(column: &str, viewer: Option<&UserId>, parameter: &str) -> String {
    match viewer {
        Some(_) => format!(
            "(EXISTS (SELECT 1 FROM sessions AS own WHERE own.id = {column} AND own.created_by = {parameter})
              OR EXISTS (SELECT 1 FROM members WHERE members.session_id = {column} AND user_id = {parameter}))"
        ),
        None => format!("{parameter} IS NULL"),
    }
}

/// A session that the viewer may not see is missing like any other.
pub fn get_visible(connection: &Connection, id: &SessionId, viewer: Option<&UserId>) -> Result<Session> {
    let sql =
        format!("SELECT * FROM sessions WHERE id = ?1 AND NOT deleting AND {}", visible("sessions.id", viewer, "?2"));
    connection.first(&sql, (id, viewer), read)?.ok_or_else(|| missing(id))
}

pub(super) fn missing(id: &SessionId) -> Problem {
    Code::NotFound.because(format!("there is no session {id}"))
}

/// Newest first.
pub fn list(connection: &Connection, viewer: Option<&UserId>, paging: Paging) -> Result<Page<Session>> {
    // Not by `visible`, which would test every session for a viewer who has few.
    let sql = match viewer {
        None => "SELECT * FROM sessions WHERE ordinal < ?1 AND NOT deleting AND ?2 IS NULL ORDER BY ordinal DESC",
        Some(_) => {
            "SELECT * FROM sessions WHERE ordinal < ?1 AND NOT deleting AND created_by = ?2
             UNION ALL SELECT sessions.* FROM members CROSS JOIN sessions ON id = session_id
                 WHERE ordinal < ?1 AND NOT deleting AND user_id = ?2 AND created_by != ?2
             ORDER BY ordinal DESC"
        }
    };
    page(connection, sql, (paging.after.unwrap_or(i64::MAX), viewer), paging, read)
}

/// The sessions that a viewer sees, if they are so few that a query does better to start from them than to test every one.
pub(super) fn few_visible(connection: &Connection, viewer: &UserId) -> Result<Option<Vec<SessionId>>> {
    let sql = "SELECT id FROM sessions WHERE created_by = ?1
               UNION ALL SELECT session_id FROM members WHERE user_id = ?1 LIMIT ?2 + 1";
    let ids: Vec<_> = connection.all(sql, (viewer, FEW_SESSIONS), |row| row.get(0))?;
    Ok((ids.len() <= FEW_SESSIONS as usize).then_some(ids))
}

/// Oldest first, for work on the whole installation.
pub fn all(connection: &Connection) -> Result<Vec<Session>> {
    connection.all("SELECT * FROM sessions WHERE NOT deleting ORDER BY ordinal", [], read)
}

/// With those that are being deleted.
pub fn ids(connection: &Connection) -> Result<Vec<SessionId>> {
    connection.all("SELECT id FROM sessions", [], |row| row.get(0))
}

pub fn exists(connection: &Connection, id: &SessionId) -> Result<bool> {
    connection.value("SELECT EXISTS (SELECT 1 FROM sessions WHERE id = ?)", [id])
}

/// The sessions that need an actor: those with a turn that has not ended or work to freeze, and those being deleted.
pub fn with_work(connection: &Connection) -> Result<Vec<SessionId>> {
    let sql = "SELECT session_id FROM turns INDEXED BY turns_open WHERE NOT mirrored AND finished_at IS NULL
               UNION SELECT session_id FROM publications WHERE finished_at IS NULL AND step = 'freeze'
               UNION SELECT id FROM sessions WHERE deleting";
    connection.all(sql, [], |row| row.get(0))
}

/// Makes a temporary session an ordinary one.
pub fn keep(tx: &mut Tx, id: &SessionId) -> Result<()> {
    tx.run("UPDATE sessions SET is_temporary = 0 WHERE id = ?", [id]).map(drop)
}

/// Hides the session. Its actor removes the rest.
pub fn begin_deleting(tx: &mut Tx, id: &SessionId) -> Result<()> {
    tx.run("UPDATE sessions SET deleting = 1 WHERE id = ?", [id]).map(drop)
}

pub fn being_deleted(connection: &Connection, id: &SessionId) -> Result<Option<Session>> {
    connection.first("SELECT * FROM sessions WHERE id = ? AND deleting", [id], read)
}

/// Removes some of a hidden session's rows, and says whether it is gone.
pub fn remove_some(tx: &mut Tx, id: &SessionId) -> Result<bool> {
    let some = (id, ROWS_REMOVED_AT_ONCE);
    let sql = "DELETE FROM events WHERE ordinal IN (SELECT ordinal FROM events WHERE session_id = ? LIMIT ?) RETURNING ordinal";
    let events = tx.all(sql, some, |row| row.get(0))?;
    super::search::forget(tx, &events)?;
    let turns =
        tx.run("DELETE FROM turns WHERE ordinal IN (SELECT ordinal FROM turns WHERE session_id = ? LIMIT ?)", some)?;
    if events.len().max(turns) == ROWS_REMOVED_AT_ONCE as usize {
        return Ok(false);
    }
    tx.run("DELETE FROM sessions WHERE id = ?", [id])?;
    tx.announce(Notice::SessionDeleted(id.clone()));
    Ok(true)
}

#[cfg(test)]
pub(super) fn for_tests(tx: &mut Tx) -> Result<SessionId> {
    let session = serde_json::json!({
        "id": "s", "agent": "a", "workspace": { "kind": "private", "path": "/w" },
        "sandboxRequired": false, "createdBy": "u", "createdAt": tx.now,
    });
    Ok(create(tx, &serde_json::from_value(session)?, None)?.into_inner().id)
}
