//! Auth profiles, whose tokens arrive here sealed.

use rusqlite::types::FromSqlError;
use rusqlite::{Connection, Row};
use serde_json::json;

use super::columns::{Fetch, Json, Time};
use super::paging::page;
use super::{Tx, audit};
use crate::error::{Code, Result};
use crate::records::{AuthProfile, AuthProfileId, Page, Paging, UserId};
use crate::vault::Sealed;

/// Adds the profile, or replaces its token.
pub fn put(tx: &mut Tx, id: AuthProfileId, token: &Sealed, by: UserId) -> Result<AuthProfile> {
    tx.run(
        "INSERT INTO auth_profiles (id, updated_by, updated_at, token) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (id) DO UPDATE SET updated_by = ?2, updated_at = ?3, token = ?4",
        (id.as_str(), &by, Time(tx.now), Json(token)),
    )?;
    audit::record(tx, &by, "auth_profile.stored", &json!({ "profileId": id }))?;
    Ok(AuthProfile { id, updated_by: by, updated_at: tx.now })
}

pub fn remove(tx: &mut Tx, id: &AuthProfileId, by: &UserId) -> Result<()> {
    match tx.run("DELETE FROM auth_profiles WHERE id = ?", [id.as_str()])? {
        0 => Err(Code::NotFound.because(format!("{} does not exist", id.purpose()))),
        _ => audit::record(tx, by, "auth_profile.deleted", &json!({ "profileId": id })),
    }
}

/// Oldest first.
pub fn list(connection: &Connection, paging: Paging) -> Result<Page<AuthProfile>> {
    let sql = "SELECT * FROM auth_profiles WHERE ordinal > ? ORDER BY ordinal";
    page(connection, sql, [paging.after.unwrap_or(0)], paging, |row| {
        let updated_at = row.get::<_, Time>("updated_at")?.0;
        Ok(AuthProfile { id: id_in(row)?, updated_by: row.get("updated_by")?, updated_at })
    })
}

pub fn token(connection: &Connection, id: &AuthProfileId) -> Result<Option<Sealed>> {
    connection.first("SELECT token FROM auth_profiles WHERE id = ?", [id.as_str()], token_in)
}

pub fn tokens(connection: &Connection) -> Result<Vec<(AuthProfileId, Sealed)>> {
    connection.all("SELECT id, token FROM auth_profiles", [], |row| Ok((id_in(row)?, token_in(row)?)))
}

fn id_in(row: &Row) -> rusqlite::Result<AuthProfileId> {
    Ok(AuthProfileId::try_from(row.get::<_, String>("id")?).map_err(|why| FromSqlError::Other(why.into()))?)
}

fn token_in(row: &Row) -> rusqlite::Result<Sealed> {
    Ok(row.get::<_, Json<_>>("token")?.0)
}
