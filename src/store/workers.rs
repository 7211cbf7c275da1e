//! Each session's newest worker: its epoch, and the digest of the credential that it has yet to use.

use std::time::Duration;

use super::Tx;
use super::columns::{Fetch, Time};
use crate::error::Result;
use crate::records::SessionId;

/// Returns the new worker's epoch. Any earlier worker's credential stops working.
pub fn enlist(tx: &mut Tx, session: &SessionId, digest: &str, lifetime: Duration) -> Result<u32> {
    let sql = "INSERT INTO workers (session_id, epoch, digest, expires_at) VALUES (?1, 1, ?2, ?3)
               ON CONFLICT (session_id) DO UPDATE SET epoch = epoch + 1, digest = ?2, expires_at = ?3 RETURNING epoch";
    tx.value(sql, (session, digest, Time(tx.now + lifetime)))
}

/// Spends a credential, and returns its session and epoch.
pub fn redeem(tx: &mut Tx, digest: &str) -> Result<Option<(SessionId, u32)>> {
    let sql = "UPDATE workers SET digest = NULL WHERE digest = ? AND expires_at > ? RETURNING session_id, epoch";
    tx.first(sql, (digest, Time(tx.now)), |row| row.try_into())
}

/// Lets a stranger's attempt be refused without a commit.
pub fn is_known(connection: &super::Connection, digest: &str) -> Result<bool> {
    connection.value("SELECT EXISTS (SELECT 1 FROM workers WHERE digest = ?)", [digest])
}
