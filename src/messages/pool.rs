//! The ClientPool's messages.

use actix::Message;

use super::mailbox;
use crate::copilot::lease::Lease;
use crate::copilot::process::ProcessSpec;
use crate::error::Result;
use crate::records::{AgentId, AuthProfileId, ProviderOffer, SessionId};

/// Lends a session its seat in a process that fits. None means that the pool is full for now.
#[derive(Message)]
#[rtype("Result<Option<Lease>>")]
pub struct Acquire {
    pub session: SessionId,
    pub process: ProcessSpec,
}

/// Takes a session's conversation out of its process.
#[derive(Message)]
#[rtype("Result<()>")]
pub struct Unload(pub SessionId);

/// Ends the processes that hold a profile's token, each when its running turns have ended.
#[derive(Message)]
#[rtype("Result<()>")]
pub struct RetireProfile(pub AuthProfileId);

/// Succeeds if a runtime process can be started, and otherwise says why not.
#[derive(Message)]
#[rtype("Result<()>")]
pub struct CheckReady;

/// Asks every provider for its models, and the subscription with this agent's credential.
#[derive(Message)]
#[rtype("Result<Vec<ProviderOffer>>")]
pub struct ListOffers {
    pub agent: AgentId,
}

mailbox!(PoolMailbox: ListOffers, Acquire, Unload, RetireProfile, CheckReady);
