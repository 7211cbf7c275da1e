//! The WorkerPool's messages.

use std::sync::Arc;

use actix::Message;

use super::mailbox;
use crate::config::WorkerProfile;
use crate::error::Result;
use crate::records::SessionId;
use crate::secret::Secret;
use crate::workers::{Lease, Socket};

/// Gives the session's worker, and starts one if it has none.
#[derive(Clone, Message)]
#[rtype("Result<Lease>")]
pub struct LeaseWorker {
    pub session: SessionId,
    pub name: String,
    pub profile: Arc<WorkerProfile>,
}

/// Whether the session has a worker that is not lost.
#[derive(Message)]
#[rtype("Result<bool>")]
pub struct HasWorker(pub SessionId);

/// A worker has dialled in with this credential.
#[derive(Message)]
#[rtype("Result<Socket>")]
pub struct AdmitWorker(pub Secret);

#[derive(Message)]
#[rtype("Result<()>")]
pub struct DismissWorker(pub SessionId);

mailbox!(WorkersMailbox: LeaseWorker, HasWorker, AdmitWorker, DismissWorker);
