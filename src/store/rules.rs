//! Standing consents, made by `allow-always`.

use rusqlite::Connection;
use serde_json::json;

use super::columns::{Fetch, Json, Time};
use super::paging::page;
use super::{Tx, audit};
use crate::error::{Code, Result};
use crate::records::{Page, Paging, Rule, RuleId, RuleScope, SessionId, UserId};

pub fn covers(connection: &Connection, scope: &RuleScope, session: Option<&SessionId>) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM approval_rules WHERE scope = ? AND (session_id IS NULL OR session_id = ?))";
    connection.value(sql, (Json(scope), session))
}

pub(super) fn add(tx: &Tx, scope: &RuleScope, session: Option<&SessionId>, by: &UserId) -> Result<()> {
    if !covers(tx, scope, session)? {
        let row = (RuleId::generate(), session, Json(scope), by, Time(tx.now));
        tx.run(
            "INSERT INTO approval_rules (id, session_id, scope, created_by, created_at) VALUES (?, ?, ?, ?, ?)",
            row,
        )?;
    }
    Ok(())
}

/// Oldest first.
pub fn list(connection: &Connection, paging: Paging) -> Result<Page<Rule>> {
    let sql = "SELECT * FROM approval_rules WHERE ordinal > ? ORDER BY ordinal";
    page(connection, sql, [paging.after.unwrap_or(0)], paging, |row| {
        Ok(Rule {
            id: row.get("id")?,
            scope: row.get::<_, Json<_>>("scope")?.0,
            session_id: row.get("session_id")?,
            created_by: row.get("created_by")?,
            created_at: row.get::<_, Time>("created_at")?.0,
        })
    })
}

pub fn revoke(tx: &mut Tx, id: &RuleId, by: &UserId) -> Result<()> {
    let scope = tx
        .all("DELETE FROM approval_rules WHERE id = ? RETURNING scope", [id], |row| row.get::<_, serde_json::Value>(0))?
        .pop();
    let scope = scope.ok_or_else(|| Code::NotFound.because(format!("there is no rule {id}")))?;
    audit::record(tx, by, "rule.revoked", &json!({ "ruleId": id, "scope": scope }))
}
