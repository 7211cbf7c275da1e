//! The turns whose answer a chat client has been told to ask for again, by the fingerprint of its request.

use rusqlite::Connection;

use super::Tx;
use super::columns::Fetch;
use crate::error::Result;
use crate::records::{TurnId, TurnRef};

pub fn make(tx: &Tx, fingerprint: &str, turn: &TurnId) -> Result<()> {
    tx.run("INSERT OR REPLACE INTO promised_answers VALUES (?, ?)", (fingerprint, turn)).map(drop)
}

/// None once the session has had another completion, after which the same words are a new message.
pub fn find(connection: &Connection, fingerprint: &str) -> Result<Option<TurnRef>> {
    let sql = "SELECT turns.session_id, turns.id FROM promised_answers
               JOIN turns ON turns.id = promised_answers.turn_id JOIN sessions ON sessions.id = turns.session_id
               WHERE promised_answers.fingerprint = ? AND NOT deleting AND NOT EXISTS (
                   SELECT 1 FROM turns AS later WHERE later.session_id = turns.session_id
                   AND later.ordinal > turns.ordinal AND later.settings ->> 'fingerprint' IS NOT NULL)";
    connection.first(sql, [fingerprint], |row| Ok(TurnRef { session_id: row.get(0)?, turn_id: row.get(1)? }))
}

pub fn end(tx: &Tx, turn: &TurnId) -> Result<()> {
    tx.run("DELETE FROM promised_answers WHERE turn_id = ?", [turn]).map(drop)
}
