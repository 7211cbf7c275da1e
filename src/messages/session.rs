//! A Session's messages. They are sent to the SessionRegistry, which loads the session and passes them on.

use actix::Message;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::access::Writable;
use crate::error::Result;
use crate::records::{Idempotency, NewPublication, NewTurn, Publication, SessionId, SideAnswer, Turn, TurnId};

/// Stores a turn in the session's queue.
#[derive(Message)]
#[rtype("Result<Turn>")]
pub struct SubmitTurn {
    pub target: Writable,
    pub request: NewTurn,
    pub idempotency: Option<Idempotency>,
}

/// Stores a compaction in the session's queue.
#[derive(Message)]
#[rtype("Result<Turn>")]
pub struct Compact {
    pub target: Writable,
    pub idempotency: Option<Idempotency>,
}

/// Starts on a side question. Dropping the receiver stops it.
#[derive(Message)]
#[rtype("Result<UnboundedReceiver<SideReply>>")]
pub struct AskAside {
    pub target: Writable,
    pub question: String,
}

pub enum SideReply {
    Delta(String),
    Ended(Result<SideAnswer>),
}

/// Aborts the named turn, or else the one at the head of the session. The reply comes once that turn has ended.
#[derive(Message)]
#[rtype("Result<Option<Turn>>")]
pub struct AbortTurn {
    pub target: Writable,
    pub turn: Option<TurnId>,
}

/// Aborts the session's turns, and removes its rows, runtime state and private workspace. Its children go too.
#[derive(Message)]
#[rtype("Result<()>")]
pub struct DeleteSession {
    pub target: Writable,
    /// Discards work that exists nowhere else.
    pub force: bool,
}

/// Deletes a session, unless it or a child holds work or has been used since that time.
#[derive(Message)]
#[rtype("Result<()>")]
pub struct ExpireSession {
    pub target: Writable,
    pub idle_since: jiff::Timestamp,
}

/// Stores a publication, which takes the session's work once no turn is running.
#[derive(Message)]
#[rtype("Result<Publication>")]
pub struct RequestPublication {
    pub target: Writable,
    pub request: NewPublication,
    pub idempotency: Option<Idempotency>,
}

/// Another actor has stored work for the session.
#[derive(Message)]
#[rtype("Result<()>")]
pub struct Wake(pub SessionId);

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

for_session!(SubmitTurn, RequestPublication, Compact, AskAside, AbortTurn, DeleteSession, ExpireSession);

impl ForSession for Wake {
    fn session(&self) -> &SessionId {
        &self.0
    }
}
