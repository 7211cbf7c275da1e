//! The SessionRegistry's messages.

use actix::Message;

use super::mailbox;
use super::session::{AbortTurn, DeleteSession, SubmitTurn};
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

mailbox!(RegistryMailbox: CreateSession, SubmitTurn, AbortTurn, DeleteSession);
