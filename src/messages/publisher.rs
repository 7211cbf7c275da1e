//! The PublishCoordinator's messages.

use actix::Message;

use super::mailbox;
use crate::access::Caller;
use crate::error::Result;
use crate::records::{Inspection, Landing, LandingAction, Publication, PublicationId, PullRequestText, SessionId};

/// The store may hold a frozen publication for this session.
#[derive(Message)]
#[rtype("()")]
pub struct Publish(pub SessionId);

/// Lets a personal publication that needs confirmation go on.
#[derive(Message)]
#[rtype("Result<Publication>")]
pub struct ConfirmPublication {
    pub caller: Caller,
    pub publication: PublicationId,
}

#[derive(Message)]
#[rtype("Result<Publication>")]
pub struct CancelPublication {
    pub caller: Caller,
    pub publication: PublicationId,
}

#[derive(Message)]
#[rtype("Result<Inspection>")]
pub struct InspectPullRequest {
    pub caller: Caller,
    pub publication: PublicationId,
}

#[derive(Message)]
#[rtype("Result<()>")]
pub struct EditPullRequest {
    pub caller: Caller,
    pub publication: PublicationId,
    pub text: PullRequestText,
}

#[derive(Message)]
#[rtype("Result<Inspection>")]
pub struct LandPullRequest {
    pub caller: Caller,
    pub publication: PublicationId,
    pub action: LandingAction,
    pub how: Landing,
}

mailbox!(PublisherMailbox: Publish, ConfirmPublication, CancelPublication, InspectPullRequest, EditPullRequest, LandPullRequest);
