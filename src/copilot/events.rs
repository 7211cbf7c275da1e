//! The runtime's session events that Hangar acts on. The rest are never parsed.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use strum::VariantNames;

use crate::records::{Role, TurnId, Usage, Utterance};

#[derive(Debug, Deserialize)]
pub struct RuntimeEvent {
    pub id: String,
    pub timestamp: Timestamp,
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Debug, Deserialize, VariantNames)]
#[serde(tag = "type", content = "data", rename_all_fields = "camelCase")]
pub enum Body {
    /// The runtime has taken a prompt into the conversation. Only one that it wrote itself has a source.
    #[serde(rename = "user.message")]
    #[strum(serialize = "user.message")]
    PromptTaken { source: Option<String> },
    #[serde(rename = "assistant.message_delta")]
    #[strum(serialize = "assistant.message_delta")]
    Delta { delta_content: String },
    #[serde(rename = "assistant.message")]
    #[strum(serialize = "assistant.message")]
    Answer { content: String },
    #[serde(rename = "assistant.usage")]
    #[strum(serialize = "assistant.usage")]
    Usage(ModelCall),
    /// A diagnostic, and the only report of what an ephemeral query used, in the form of OpenAI's chat
    /// completions. See [`is_on_request`].
    #[serde(rename = "model.model_call_success")]
    #[strum(serialize = "model.model_call_success")]
    CallEnded { response_chunk: Value },
    /// A diagnostic, and the only report of a call that the runtime is about to retry.
    #[serde(rename = "model.model_call_failure")]
    #[strum(serialize = "model.model_call_failure")]
    CallFailed { model_call: Value },
    #[serde(rename = "ui.ephemeral_query")]
    #[strum(serialize = "ui.ephemeral_query")]
    SideProgress { chunk: Option<String>, answer: Option<String> },
    #[serde(rename = "external_tool.requested")]
    #[strum(serialize = "external_tool.requested")]
    ToolRequested {
        request_id: String,
        tool_call_id: String,
        tool_name: String,
        #[serde(default)]
        arguments: Value,
    },
    #[serde(rename = "permission.requested")]
    #[strum(serialize = "permission.requested")]
    PermissionRequested { request_id: String, permission_request: Value },
    #[serde(rename = "tool.execution_complete")]
    #[strum(serialize = "tool.execution_complete")]
    ToolAnswered { tool_call_id: String, result: Option<ToolText>, error: Option<ToolText> },
    #[serde(rename = "session.compaction_start")]
    #[strum(serialize = "session.compaction_start")]
    Compacting {},
    #[serde(rename = "session.compaction_complete")]
    #[strum(serialize = "session.compaction_complete")]
    Compacted(Compacted),
    #[serde(rename = "session.error")]
    #[strum(serialize = "session.error")]
    Failed(Failure),
    #[serde(rename = "session.idle")]
    #[strum(serialize = "session.idle")]
    Idle {},
}

#[derive(Debug, Deserialize)]
pub struct ModelCall {
    #[serde(flatten)]
    tokens: Usage,
    /// The model's multiplier, which is 0 for a custom provider.
    cost: Option<f64>,
    initiator: Option<String>,
}

impl ModelCall {
    /// Copilot charges for the call that a prompt starts, and not for those that follow its tool calls.
    pub fn usage(&self) -> Usage {
        let charged = self.initiator.as_deref().is_none_or(|initiator| initiator == "user");
        Usage { premium_requests: self.cost.filter(|_| charged).unwrap_or(0.0), ..self.tokens }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compacted {
    pub success: bool,
    pub outcome: Option<String>,
    pub error: Option<String>,
    pub tokens_removed: Option<i64>,
    pub messages_removed: Option<i64>,
    pub pre_compaction_tokens: Option<i64>,
    pub post_compaction_tokens: Option<i64>,
    pub compaction_tokens_used: Option<Usage>,
}

impl Compacted {
    pub fn had_nothing_to_do(&self) -> bool {
        self.outcome.as_deref() == Some("not_applicable")
    }
}

#[derive(Debug, Deserialize)]
pub struct ToolText {
    #[serde(alias = "message")]
    pub content: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub message: String,
    pub status_code: Option<u16>,
}

impl Failure {
    /// The failure of a call, which gives only a message.
    pub fn saying(message: String) -> Self {
        Self { message, status_code: None }
    }
}

/// Whether only a listener that asks for this event gets it. A turn has no use for it, and need not parse it.
pub fn is_on_request(event_type: &str) -> bool {
    event_type == "model.model_call_success"
}

pub fn is_wanted(event_type: &str) -> bool {
    Body::VARIANTS.contains(&event_type)
}

impl RuntimeEvent {
    /// The transcript message that this event holds, whether it comes live or from the runtime's log.
    pub fn utterance(&self, turn: &TurnId) -> Option<Utterance> {
        let (role, content, origin) = match &self.body {
            Body::Answer { content } if !content.is_empty() => (Role::Assistant, content, self.id.clone()),
            // Some providers number their calls from one in every reply, so the call's id alone is not an identity.
            Body::ToolAnswered { tool_call_id, result, error } => {
                (Role::Tool, &result.as_ref().or(error.as_ref())?.content, format!("{tool_call_id}:{}", self.id))
            }
            _ => return None,
        };
        Some(Utterance { turn: turn.clone(), role, content: content.as_str().into(), origin })
    }
}
