//! GitHub connections. Each change of identity commits with its entry in the audit log.

use rusqlite::Connection;
use serde_json::json;

use super::columns::{Fetch, Json};
use super::{Tx, audit};
use crate::error::Result;
use crate::records::{GithubConnection, UserId};

pub fn all(connection: &Connection) -> Result<Vec<GithubConnection>> {
    connection.all("SELECT record FROM github_connections", [], |row| Ok(row.get::<_, Json<_>>(0)?.0))
}

/// Takes the place of whatever filled its slot.
pub fn put(tx: &Tx, new: &GithubConnection, by: &UserId) -> Result<()> {
    let sql = "INSERT OR REPLACE INTO github_connections (id, slot, record) VALUES (?, ?, ?)";
    tx.run(sql, (&new.id, Json(&new.slot), Json(new)))?;
    log(tx, by, "github.connected", new)
}

/// Does not bring back one that has been replaced or removed meanwhile.
pub fn update(tx: &Tx, changed: &GithubConnection) -> Result<()> {
    let rows = tx.run("UPDATE github_connections SET record = ? WHERE id = ?", (Json(changed), &changed.id))?;
    if rows > 0 && changed.lost.is_some() { log(tx, &"hangar".into(), "github.lost", changed) } else { Ok(()) }
}

pub fn remove(tx: &Tx, old: &GithubConnection, by: &UserId) -> Result<()> {
    tx.run("DELETE FROM github_connections WHERE id = ?", [&old.id])?;
    log(tx, by, "github.disconnected", old)
}

fn log(tx: &Tx, by: &UserId, action: &str, connection: &GithubConnection) -> Result<()> {
    let GithubConnection { id, slot, kind, account, .. } = connection;
    let details =
        json!({ "connectionId": id, "for": slot, "kind": kind, "login": account.login, "accountId": account.id });
    audit::record(tx, by, action, &details)
}
