//! The events of a session's stream.

use serde::Serialize;

use super::{CallOutcome, Compaction, Publication, ToolCall, TurnId, TurnStatus, Usage, Wait};
use crate::error::Problem;

/// A change that is stored, and so can be replayed. `message` events are transcript items.
#[derive(Serialize, strum::IntoStaticStr)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Event<'a> {
    #[strum(serialize = "turn.started")]
    TurnStarted {
        turn_id: &'a TurnId,
        #[serde(skip_serializing_if = "Option::is_none")]
        joined_turn_id: Option<&'a TurnId>,
    },
    #[strum(serialize = "turn.finished")]
    TurnFinished {
        turn_id: &'a TurnId,
        status: TurnStatus,
        text: &'a str,
        usage: Usage,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a Problem>,
    },
    #[strum(serialize = "tool.started")]
    ToolStarted {
        turn_id: &'a TurnId,
        #[serde(flatten)]
        call: &'a ToolCall,
    },
    #[strum(serialize = "tool.finished")]
    ToolFinished { turn_id: &'a TurnId, call_id: &'a str, tool: &'a str, outcome: CallOutcome },
    #[strum(serialize = "approval.requested")]
    ApprovalRequested(&'a Wait),
    #[strum(serialize = "approval.resolved")]
    ApprovalResolved(&'a Wait),
    #[strum(serialize = "question.asked")]
    QuestionAsked(&'a Wait),
    #[strum(serialize = "question.resolved")]
    QuestionResolved(&'a Wait),
    #[strum(serialize = "compaction")]
    Compaction {
        turn_id: &'a TurnId,
        #[serde(flatten)]
        figures: &'a Compaction,
    },
    #[strum(serialize = "publication")]
    Publication(&'a Publication),
    /// The runtime's side of the conversation was replaced, and seeded from the transcript.
    #[strum(serialize = "session.rebound")]
    SessionRebound { turn_id: &'a TurnId, reason: &'a str },
}

#[derive(Clone, Debug)]
pub struct StoredEvent {
    /// Rises by one within a session.
    pub seq: i64,
    pub kind: String,
    /// JSON, on one line.
    pub data: String,
}
