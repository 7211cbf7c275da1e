//! The TranscriptMirror's messages.
//!
//! A reply says how the first attempt went. After an error the mirror keeps trying, and the sender just goes on.

use actix::Message;

use super::mailbox;
use crate::error::Result;
use crate::records::{SessionId, TurnId, Utterance};

/// Stores a message, after those sent before it for the same session.
#[derive(Message)]
#[rtype("Result<()>")]
pub struct Record {
    pub session: SessionId,
    pub message: Utterance,
}

/// Stores whatever the transcript lacks of a turn, from its prompts and the runtime's own log.
#[derive(Message)]
#[rtype("Result<()>")]
pub struct CatchUp {
    pub session: SessionId,
    pub turn: TurnId,
}

/// Brings the search index up to date.
#[derive(Message)]
#[rtype("Result<()>")]
pub struct Index;

mailbox!(MirrorMailbox: Record, CatchUp, Index);
