//! A turn: one prompt and what came of it.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Attachment, AttachmentLabel, Compaction, GivenSecret, ModelRequest, NewAttachment, NewPublication, ReasoningEffort,
    SessionId, TurnId, TurnRef, TurnToken, Usage, UserId, WaitingOn,
};
use crate::error::Problem;
use crate::vault::Sealed;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub id: TurnId,
    pub session_id: SessionId,
    pub kind: TurnKind,
    pub status: TurnStatus,
    pub mode: TurnMode,
    pub prompt: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<AttachmentLabel>,
    pub model: String,
    /// The agent's last message, once the turn has ended.
    pub text: String,
    pub usage: Usage,
    /// The latest compaction that it made or set off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compaction: Option<Compaction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
    /// The turn that this one steered. They end together, and that one carries the usage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joined_turn_id: Option<TurnId>,
    /// Set while the turn is `waiting`. It may be a child session's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<WaitingOn>,
    #[serde(skip)]
    pub settings: TurnSettings,
    #[serde(skip)]
    pub abort_requested: bool,
    /// The span that sent it, where traces are on.
    #[serde(skip)]
    pub traceparent: Option<String>,
    pub sender: UserId,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
}

impl NewTurn {
    pub fn side_question(&self) -> Option<&str> {
        self.prompt.strip_prefix("/btw ")
    }
}

impl Turn {
    pub fn reference(&self) -> TurnRef {
        TurnRef { session_id: self.session_id.clone(), turn_id: self.id.clone() }
    }

    /// Whether only a person can move it on, if anyone can.
    pub fn is_at_rest(&self) -> bool {
        self.status.is_final() || self.status == TurnStatus::Waiting
    }

    pub fn is_aborting(&self, id: &TurnId) -> bool {
        self.id == *id && self.abort_requested
    }
}

/// What a turn's request chose besides its prompt and model. A child session inherits it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnSettings {
    pub tools: ToolChoice,
    pub reasoning_effort: Option<ReasoningEffort>,
    pub use_logged_in_user: Option<bool>,
    pub token: Option<TurnToken>,
    pub copilot_home: Option<PathBuf>,
    /// What the model's object form said of its provider.
    pub provider: Option<Sealed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// Requested as the turn completes, unless the agent has requested its own. A child does not inherit this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publication: Option<NewPublication>,
}

impl TurnSettings {
    /// Whether it reaches its model by an endpoint or an account that an administrator gave it.
    pub fn has_own_way(&self) -> bool {
        self.use_logged_in_user.is_some()
            || self.token.is_some()
            || self.copilot_home.is_some()
            || self.provider.is_some()
    }
}

/// Narrows the tools that the configuration allows. It can never add one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ToolChoice {
    /// Names, `*` patterns and groups such as `group:fs`. If there are any, the rest are excluded.
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    /// False switches off Hangar's own tools, and leaves MCP and HTTP tools.
    pub core: bool,
}

impl Default for ToolChoice {
    fn default() -> Self {
        Self { allow: Vec::new(), deny: Vec::new(), core: true }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TurnStatus {
    Queued,
    Running,
    Waiting,
    Completed,
    Failed,
    Aborted,
    Interrupted,
}

impl TurnStatus {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }
}

/// Only a prompt and what comes of it enter the transcript.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TurnKind {
    Prompt,
    Compaction,
    /// A prompt that starts with `/btw `. It runs beside the queue.
    SideQuestion,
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
    /// For this turn alone.
    pub model: Option<ModelRequest>,
    pub reasoning_effort: Option<ReasoningEffort>,
    #[serde(default)]
    #[schema(value_type = Vec<NewAttachment>)]
    pub attachments: Vec<Attachment>,
    /// For administrators: uses whoever is logged in under the `copilotHome`.
    pub use_logged_in_user: Option<bool>,
    /// For administrators: a Copilot token for this turn. It needs `profileId` and `profileVersion`.
    pub git_hub_token: Option<GivenSecret>,
    /// Names the token's account.
    pub profile_id: Option<String>,
    /// Changes when that account's token does.
    pub profile_version: Option<String>,
    /// For administrators: the runtime's folder, in place of the agent's.
    #[schema(value_type = Option<String>)]
    pub copilot_home: Option<PathBuf>,
    #[serde(default)]
    pub tools: ToolChoice,
    /// Added to the system prompt, for this turn alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// A digest by which a retry that has no idempotency key can find the turn.
    #[serde(skip)]
    pub fingerprint: Option<String>,
    /// For a webhook's turn, whose work is published whether or not the agent asks.
    #[serde(skip)]
    pub publication: Option<NewPublication>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SideAnswer {
    pub text: String,
    pub usage: Usage,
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
    /// Whether all of the turn's messages are known to be in the transcript.
    pub mirrored: bool,
}

impl From<Ending> for Outcome {
    /// The outcome of a turn that said nothing.
    fn from(ending: Ending) -> Self {
        Self { ending, text: String::new(), mirrored: true }
    }
}

/// A creating request's `Idempotency-Key`, with a digest of the body that came with it.
#[derive(Clone, Debug)]
pub struct Idempotency {
    pub key: String,
    pub body_digest: String,
}
