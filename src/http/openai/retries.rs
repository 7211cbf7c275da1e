//! Recognises a repeated request whose answer was never delivered, so that it waits for the first one's turn.
//!
//! OpenAI's clients retry by themselves, with no idempotency key. Sameness alone proves nothing, since a person may well
//! say "go on" twice: only a turn that still owes its answer is rejoined.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::{App, Hangar};
use crate::error::Result;
use crate::records::{SessionId, TurnRef};
use crate::store::{promises, sessions, turns};

const KEPT_FOR: Duration = Duration::from_hours(1);
const MOST_KEPT: usize = 4096;

/// The turns whose clients went without the answer, oldest first.
pub struct Unanswered {
    left: Mutex<VecDeque<Left>>,
    since: Timestamp,
}

struct Left {
    fingerprint: String,
    turn: TurnRef,
    at: Instant,
}

impl Default for Unanswered {
    fn default() -> Self {
        Self { left: Mutex::default(), since: Timestamp::now() }
    }
}

impl Unanswered {
    /// The conversation has moved on, so the same words would now be a new message.
    pub fn forget(&self, session: &SessionId) {
        self.left.lock().retain(|left| left.turn.session_id != *session);
    }

    fn take(&self, fingerprint: &str) -> Option<TurnRef> {
        let mut left = self.left.lock();
        while left.pop_front_if(|oldest| oldest.at.elapsed() > KEPT_FOR).is_some() {}
        let index = left.iter().position(|left| left.fingerprint == fingerprint)?;
        left.remove(index).map(|left| left.turn)
    }
}

pub async fn earlier_turn(app: &App, request: &HttpRequest, fingerprint: &str) -> Result<Option<TurnRef>> {
    let left = app.unanswered.take(fingerprint);
    let says_retry = request.headers().get("x-stainless-retry-count").is_some_and(|count| count != "0");
    let (fingerprint, since) = (fingerprint.to_owned(), app.unanswered.since);
    // A client can give up before its connection is seen to close, and a restart empties the memory.
    let find = move |connection: &_| match left {
        Some(turn) => Ok(sessions::get(connection, &turn.session_id).ok().map(|_| turn)),
        None => match promises::find(connection, &fingerprint)? {
            None if says_retry => turns::unanswered(connection, &fingerprint, since),
            promised => Ok(promised),
        },
    };
    app.core.db.read(find).await
}

/// An answer that a request is waiting for. Dropped before it is settled, it is kept for that request's retry.
pub struct Owed {
    pub app: Hangar,
    pub turn: TurnRef,
    fingerprint: Option<String>,
    /// An earlier request may have been promised it.
    is_rejoined: bool,
}

impl Owed {
    pub fn new(app: &Hangar, fingerprint: String, turn: TurnRef) -> Self {
        Self { app: app.clone(), turn, fingerprint: Some(fingerprint), is_rejoined: false }
    }

    pub fn again(app: &Hangar, fingerprint: String, turn: TurnRef) -> Self {
        Self { app: app.clone(), turn, fingerprint: Some(fingerprint), is_rejoined: true }
    }

    /// For a client that is told to ask again. It is stored, since a person can take longer than Hangar runs.
    pub async fn promise(&mut self) -> Result<()> {
        let (Some(fingerprint), turn) = (self.fingerprint.clone(), self.turn.turn_id.clone()) else { return Ok(()) };
        self.app.core.db.write(move |tx| promises::make(tx, &fingerprint, &turn)).await?;
        self.fingerprint = None;
        Ok(())
    }

    pub async fn settle(&mut self) -> Result<()> {
        if self.is_rejoined {
            let turn = self.turn.turn_id.clone();
            self.app.core.db.write(move |tx| promises::end(tx, &turn)).await?;
        }
        self.fingerprint = None;
        Ok(())
    }
}

impl Drop for Owed {
    fn drop(&mut self) {
        let Some(fingerprint) = self.fingerprint.take() else { return };
        let mut left = self.app.unanswered.left.lock();
        if left.len() == MOST_KEPT {
            left.pop_front();
        }
        left.push_back(Left { fingerprint, turn: self.turn.clone(), at: Instant::now() });
    }
}
