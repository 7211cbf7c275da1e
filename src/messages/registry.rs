//! The SessionRegistry's messages.

use actix::Message;

use super::mailbox;
use super::session::{
    AbortTurn, AskAside, Compact, DeleteSession, ExpireSession, RequestPublication, SubmitTurn, Wake,
};
use crate::access::Caller;
use crate::error::Result;
use crate::records::{Idempotency, NewSession, Session};

#[derive(Message)]
#[rtype("Result<Session>")]
pub struct CreateSession {
    pub caller: Caller,
    pub request: NewSession,
    pub idempotency: Option<Idempotency>,
}

mailbox!(RegistryMailbox: CreateSession, SubmitTurn, Compact, AskAside, AbortTurn, DeleteSession, ExpireSession, RequestPublication, Wake);
