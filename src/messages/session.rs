//! A Session's messages. They are sent to the SessionRegistry, which loads the session and passes them on.

use actix::Message;

use crate::access::Writable;
use crate::error::Result;
use crate::records::{Idempotency, NewTurn, SessionId, Turn, TurnId};

/// Stores a turn in the session's queue.
#[derive(Message)]
#[rtype("Result<Turn>")]
pub struct SubmitTurn {
    pub target: Writable,
    pub request: NewTurn,
    pub idempotency: Option<Idempotency>,
}

/// Aborts the named turn, or else the one at the head of the session. The reply comes once that turn has ended.
#[derive(Message)]
#[rtype("Result<Option<Turn>>")]
pub struct AbortTurn {
    pub target: Writable,
    pub turn: Option<TurnId>,
}

/// Aborts the session's turns, and removes its rows, runtime state and private workspace.
#[derive(Message)]
#[rtype("Result<()>")]
pub struct DeleteSession {
    pub target: Writable,
    /// Discards work that exists nowhere else.
    pub force: bool,
}

pub trait ForSession {
    fn session(&self) -> &SessionId;
}

macro_rules! for_session {
    ($($message:ty),*) => {$(
        impl ForSession for $message {
            fn session(&self) -> &SessionId {
                &self.target.session.id
            }
        }
    )*};
}

for_session!(SubmitTurn, AbortTurn, DeleteSession);
