//! The SessionRegistry's messages.

use actix::Message;

use super::mailbox;
use super::session::{
    AbortTurn, AskAside, Compact, DeleteSession, ExpireSession, RequestPublication, SubmitTurn, Wake,
};
use crate::access::Caller;
use crate::error::Result;
use crate::records::{Idempotency, NewSession, Session, SessionId};

#[derive(Message)]
#[rtype("Result<Session>")]
pub struct CreateSession {
    pub caller: Caller,
    pub request: NewSession,
    pub idempotency: Option<Idempotency>,
}

/// Gives a session that has work in the store an actor.
#[derive(Message)]
#[rtype("()")]
pub struct LoadSession(pub SessionId);

mailbox!(RegistryMailbox: CreateSession, LoadSession, SubmitTurn, Compact, AskAside, AbortTurn, DeleteSession, ExpireSession, RequestPublication, Wake);
