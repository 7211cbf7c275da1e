//! The audit log. An entry commits with the act that it records.

use rusqlite::Connection;
use serde_json::Value;

use super::Tx;
use super::columns::Time;
use super::paging::page;
use crate::error::Result;
use crate::records::{AuditEntry, Page, Paging, UserId};

pub fn record(tx: &Tx, actor: &UserId, action: &str, details: &Value) -> Result<()> {
    tx.run("INSERT INTO audit (at, actor, action, details) VALUES (?, ?, ?, ?)", (Time(tx.now), actor, action, details))
        .map(drop)
}

/// Newest first.
pub fn list(connection: &Connection, paging: Paging) -> Result<Page<AuditEntry>> {
    let sql = "SELECT * FROM audit WHERE ordinal < ? ORDER BY ordinal DESC";
    page(connection, sql, [paging.after.unwrap_or(i64::MAX)], paging, |row| {
        Ok(AuditEntry {
            at: row.get::<_, Time>("at")?.0,
            actor: row.get("actor")?,
            action: row.get("action")?,
            details: row.get("details")?,
        })
    })
}
