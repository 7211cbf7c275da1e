//! Approvals, questions and children that a tool call waits for.
//!
//! A wait is opened, settled once, and then taken by its turn. Until it is taken, the turn can be picked up again after
//! any crash, because nothing has yet been done on the strength of it.

mod transitions;

use jiff::Timestamp;
use rusqlite::{Connection, Row};

pub use transitions::*;

use super::columns::{Fetch, Json, Time};
use super::paging::page;
use crate::error::{Code, Result};
use crate::records::{Page, Paging, SessionId, TurnId, UserId, Wait, WaitId, WaitKind, WaitStatus};

fn read(row: &Row) -> rusqlite::Result<Wait> {
    Ok(Wait {
        id: row.get("id")?,
        session_id: row.get("session_id")?,
        turn_id: row.get("turn_id")?,
        status: row.get("status")?,
        call: row.get::<_, Json<_>>("call")?.0,
        request: row.get::<_, Json<_>>("request")?.0,
        decision: row.get("decision")?,
        response: row.get("response")?,
        settled_by: row.get("settled_by")?,
        created_at: row.get::<_, Time>("created_at")?.0,
        expires_at: row.get::<_, Option<Time>>("expires_at")?.map(|time| time.0),
    })
}

pub fn get(connection: &Connection, kind: WaitKind, id: &WaitId) -> Result<Wait> {
    let wait = connection.first("SELECT * FROM waits WHERE id = ? AND kind = ?", (id, kind), read)?;
    wait.ok_or_else(|| Code::NotFound.because(format!("there is no {} {id}", <&str>::from(kind))))
}

/// Oldest first. A session's list includes its children's.
pub fn list(
    connection: &Connection,
    kind: WaitKind,
    status: Option<WaitStatus>,
    session: Option<&SessionId>,
    viewer: Option<&UserId>,
    paging: Paging,
) -> Result<Page<Wait>> {
    let (index, within) = match session {
        Some(_) => ("INDEXED BY waits_by_session", format!("session_id IN ({})", super::families::ids("?4"))),
        None => ("", "?4 IS NULL".into()),
    };
    let sql = format!(
        "SELECT * FROM waits {index} WHERE kind = ?1 AND {} AND ordinal > ?3 AND {within} AND {} ORDER BY ordinal",
        if status.is_some() { "status = ?2" } else { "?2 IS NULL" },
        super::sessions::visible("waits.session_id", viewer, "?5")
    );
    page(connection, &sql, (kind, status, paging.after.unwrap_or(0), session, viewer), paging, read)
}

/// The waits that a turn has still to act on.
fn untaken(connection: &Connection, turn: &TurnId) -> Result<Vec<Wait>> {
    connection.all("SELECT * FROM waits WHERE turn_id = ? AND NOT taken ORDER BY ordinal", [turn], read)
}

/// The waits from which a turn that was cut off can go on: none where a call with effects was under way, since the
/// model might repeat that.
pub fn resumable(connection: &Connection, turn: &TurnId) -> Result<Vec<Wait>> {
    match connection.value("SELECT EXISTS (SELECT 1 FROM open_calls WHERE turn_id = ? AND acts)", [turn])? {
        true => Ok(Vec::new()),
        false => untaken(connection, turn),
    }
}

pub fn children_of(connection: &Connection, turn: &TurnId) -> Result<u32> {
    connection.value("SELECT count(*) FROM waits WHERE turn_id = ? AND kind = 'child'", [turn])
}

pub struct Pending {
    pub approvals: i64,
    pub questions: i64,
    pub next_deadline: Option<Timestamp>,
}

pub fn pending(connection: &Connection) -> Result<Pending> {
    let count = |kind| connection.value("SELECT count(*) FROM waits WHERE status = 'pending' AND kind = ?", [kind]);
    let next: Option<Time> = connection.value("SELECT min(expires_at) FROM waits WHERE status = 'pending'", [])?;
    Ok(Pending {
        approvals: count(WaitKind::Approval)?,
        questions: count(WaitKind::Question)?,
        next_deadline: next.map(|time| time.0),
    })
}
