//! Idempotency keys. One is checked and spent in the write that creates its resource, so a race has one winner.

use rusqlite::Connection;
use rusqlite::types::{FromSql, ToSql};

use super::Tx;
use super::columns::Fetch;
use crate::error::{Code, Result};
use crate::records::{Idempotency, SessionId, UserId};

#[derive(Debug)]
pub enum Created<T> {
    Now(T),
    /// By an earlier request with the same key.
    Earlier(T),
}

impl<T> Created<T> {
    pub fn into_inner(self) -> T {
        let (Self::Now(resource) | Self::Earlier(resource)) = self;
        resource
    }
}

/// A request's key, which counts for one caller and one collection.
pub struct Key<'a> {
    pub caller: &'a UserId,
    pub target: &'a str,
    pub request: Option<&'a Idempotency>,
}

impl Key<'_> {
    /// The id of the resource that this key has already made.
    pub fn spent_on<Id: FromSql>(&self, connection: &Connection) -> Result<Option<Id>> {
        let Some(request) = self.request else { return Ok(None) };
        let sql = "SELECT body_digest, resource_id FROM idempotency WHERE caller = ? AND target = ? AND key = ?";
        match connection.first(sql, (self.caller, self.target, &request.key), |row| <(String, Id)>::try_from(row))? {
            Some((digest, _)) if digest != request.body_digest => {
                Err(Code::IdempotencyConflict.because(format!("the key {:?} was used with another body", request.key)))
            }
            earlier => Ok(earlier.map(|(_, id)| id)),
        }
    }

    /// The key lasts as long as the session, if its resource has one.
    pub fn spend(&self, tx: &Tx, resource: &dyn ToSql, session: Option<&SessionId>) -> Result<()> {
        if let Some(request) = self.request {
            let row = (self.caller, self.target, &request.key, &request.body_digest, resource, session);
            tx.run("INSERT INTO idempotency (caller, target, key, body_digest, resource_id, session_id) VALUES (?, ?, ?, ?, ?, ?)", row)?;
        }
        Ok(())
    }
}
