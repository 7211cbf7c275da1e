//! A turn: one prompt and what came of it.

use std::ops::AddAssign;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{SessionId, TurnId, UserId};
use crate::error::Problem;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub id: TurnId,
    pub session_id: SessionId,
    pub status: TurnStatus,
    pub mode: TurnMode,
    pub prompt: String,
    pub model: String,
    /// The agent's last message, once the turn has ended.
    pub text: String,
    pub usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
    /// The turn that this one steered. They end together, and that one carries the usage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joined_turn_id: Option<TurnId>,
    pub sender: UserId,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TurnStatus {
    Queued,
    Running,
    Completed,
    Failed,
    Aborted,
    Interrupted,
}

impl TurnStatus {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// What a turn does when another is running.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TurnMode {
    /// Waits its place.
    #[default]
    Followup,
    /// Joins the running turn.
    Steer,
    /// Aborts the running turn and goes next.
    Interrupt,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewTurn {
    #[schema(min_length = 1)]
    pub prompt: String,
    #[serde(default)]
    pub mode: TurnMode,
    /// `provider/id`, for this turn alone.
    pub model: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens += more.input_tokens;
        self.output_tokens += more.output_tokens;
        self.cache_read_tokens += more.cache_read_tokens;
        self.cache_write_tokens += more.cache_write_tokens;
    }
}

/// How a turn ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Completed,
    Failed(Problem),
    Aborted,
    Interrupted(Problem),
}

impl Ending {
    pub fn status(&self) -> TurnStatus {
        match self {
            Self::Completed => TurnStatus::Completed,
            Self::Failed(_) => TurnStatus::Failed,
            Self::Aborted => TurnStatus::Aborted,
            Self::Interrupted(_) => TurnStatus::Interrupted,
        }
    }

    pub fn error(&self) -> Option<&Problem> {
        match self {
            Self::Failed(problem) | Self::Interrupted(problem) => Some(problem),
            Self::Completed | Self::Aborted => None,
        }
    }
}

/// Everything that is stored when a turn ends.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub ending: Ending,
    pub text: String,
    pub usage: Usage,
    /// Whether all of the turn's messages are known to be in the transcript.
    pub mirrored: bool,
}

impl From<Ending> for Outcome {
    /// The outcome of a turn that said nothing.
    fn from(ending: Ending) -> Self {
        Self { ending, text: String::new(), usage: Usage::default(), mirrored: true }
    }
}

/// A creating request's `Idempotency-Key`, with a digest of the body that came with it.
#[derive(Clone, Debug)]
pub struct Idempotency {
    pub key: String,
    pub body_digest: String,
}
