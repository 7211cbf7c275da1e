//! Console passes: sign-in links and signed-in browsers, which stand for a token until they expire.

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, Row};

use super::Tx;
use super::columns::{Fetch, Time};
use crate::error::Result;
use crate::records::TokenId;
use crate::streams::Notice;

pub struct Pass {
    /// None for the owner's.
    pub token: Option<TokenId>,
    pub expires_at: Timestamp,
}

fn read(row: &Row) -> rusqlite::Result<Pass> {
    Ok(Pass { token: row.get("token_id")?, expires_at: row.get::<_, Time>("expires_at")?.0 })
}

pub fn add(tx: &mut Tx, digest: &str, token: Option<&TokenId>, life: SignedDuration) -> Result<()> {
    tx.run("DELETE FROM console_passes WHERE expires_at <= ?", [Time(tx.now)])?;
    tx.run("INSERT INTO console_passes VALUES (?, ?, ?)", (digest, token, Time(tx.now + life))).map(drop)
}

pub fn find(connection: &Connection, digest: &str) -> Result<Option<Pass>> {
    let sql = "SELECT * FROM console_passes WHERE digest = ? AND expires_at > ?";
    connection.first(sql, (digest, Time(Timestamp::now())), read)
}

/// Ends a pass and the streams that were opened with it, and returns it if it was still good.
pub fn take(tx: &mut Tx, digest: &str) -> Result<Option<Pass>> {
    let pass = find(tx, digest)?;
    if pass.is_some() {
        tx.run("DELETE FROM console_passes WHERE digest = ?", [digest])?;
        tx.announce(Notice::RightsChanged(vec![digest.into()]));
    }
    Ok(pass)
}
