//! Errands from GitHub. Each is stored once, before GitHub is answered, and records every step that it has taken.

use jiff::SignedDuration;
use rusqlite::{Connection, Row};
use serde_json::json;

use super::columns::{Fetch, Json, Time};
use super::paging::page;
use super::{Tx, audit};
use crate::error::{Code, Result};
use crate::records::{Errand, ErrandId, ErrandReport, ErrandStatus, Page, Paging};
use crate::streams::Notice;

const MOST_OPEN: u32 = 1000;
/// Far longer than GitHub keeps a delivery. One whose session lives is kept as long as that.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(90 * 24);

fn read(row: &Row) -> rusqlite::Result<Errand> {
    Ok(row.get::<_, Json<_>>("record")?.0)
}

/// Returns false where this delivery, or another with its cause, has come before.
pub fn add(tx: &mut Tx, errand: &Errand) -> Result<bool> {
    let sql = "DELETE FROM errands WHERE finished_at < ? AND NOT EXISTS (SELECT 1 FROM sessions WHERE id = session_id)";
    tx.run(sql, [Time(tx.now - REMEMBERED)])?;
    let Errand { id, delivery, cause, repository, session, .. } = errand;
    let sql = "INSERT INTO errands (id, delivery, cause_key, session_id, record) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
    if tx.run(sql, (id, delivery, cause.key(repository), session, Json(errand)))? == 0 {
        return Ok(false);
    }
    if tx.value::<u32>("SELECT count(*) FROM errands WHERE finished_at IS NULL", [])? > MOST_OPEN {
        return Err(Code::Overloaded.because(format!("{MOST_OPEN} events from GitHub are still being worked on")));
    }
    tx.announce(Notice::ErrandReceived);
    Ok(true)
}

pub fn get(connection: &Connection, id: &ErrandId) -> Result<Errand> {
    Ok(connection.value::<Json<_>>("SELECT record FROM errands WHERE id = ?", [id])?.0)
}

/// Oldest first.
pub fn open(connection: &Connection) -> Result<Vec<ErrandId>> {
    connection.all("SELECT id FROM errands WHERE finished_at IS NULL ORDER BY ordinal", [], |row| row.get(0))
}

pub fn save(tx: &Tx, errand: &Errand) -> Result<()> {
    tx.run("UPDATE errands SET record = ?, session_id = ? WHERE id = ?", (Json(errand), &errand.session, &errand.id))
        .map(drop)
}

/// Stores an errand that may start its turn, unless it is a follow-up and its session has had all of those.
pub fn admit(tx: &Tx, errand: &Errand, most_follow_ups: u32) -> Result<()> {
    let Errand { id, session, person, repository, cause, .. } = errand;
    if errand.publication.is_some() {
        let sql = "SELECT count(*) FROM errands WHERE session_id = ? AND follows_up AND id != ?";
        if tx.value::<u32>(sql, (session, id))? >= most_follow_ups {
            return Err(Code::FollowUpsSpent.because(format!("the session has had {most_follow_ups} follow-ups")));
        }
        tx.run("UPDATE errands SET follows_up = 1 WHERE id = ?", [id])?;
    }
    let details = json!({ "errandId": id, "repository": repository, "cause": cause.key(repository) });
    audit::record(tx, person, "webhook.admitted", &details)?;
    save(tx, errand)
}

pub fn finish(tx: &Tx, errand: &Errand) -> Result<()> {
    tx.run("UPDATE errands SET finished_at = ? WHERE id = ?", (Time(tx.now), &errand.id))?;
    save(tx, &Errand { prompt: None, ..errand.clone() })
}

/// Newest first.
pub fn list(connection: &Connection, paging: Paging) -> Result<Page<ErrandReport>> {
    let sql = "SELECT * FROM errands WHERE ordinal < ? ORDER BY ordinal DESC";
    page(connection, sql, [paging.after.unwrap_or(i64::MAX)], paging, |row| {
        let Errand { id, delivery, repository, person, session, result, created_at, .. } = read(row)?;
        let is_finished = row.get::<_, Option<Time>>("finished_at")?.is_some();
        let (status, detail) = result.filter(|_| is_finished).unzip();
        Ok(ErrandReport {
            id,
            delivery,
            repository,
            cause: row.get("cause_key")?,
            user_id: person,
            session_id: session,
            status: status.unwrap_or(ErrandStatus::Running),
            detail,
            created_at,
        })
    })
}
