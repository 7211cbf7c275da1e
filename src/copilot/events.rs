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
    /// The runtime has taken a prompt into the conversation.
    #[serde(rename = "user.message")]
    #[strum(serialize = "user.message")]
    PromptTaken {},
    #[serde(rename = "assistant.message_delta")]
    #[strum(serialize = "assistant.message_delta")]
    Delta { delta_content: String },
    #[serde(rename = "assistant.message")]
    #[strum(serialize = "assistant.message")]
    Answer { content: String },
    #[serde(rename = "assistant.usage")]
    #[strum(serialize = "assistant.usage")]
    Usage(Usage),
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
    Compacted { success: bool, tokens_removed: Option<serde_json::Number> },
    #[serde(rename = "session.error")]
    #[strum(serialize = "session.error")]
    Failed(Failure),
    #[serde(rename = "session.idle")]
    #[strum(serialize = "session.idle")]
    Idle {},
}

#[derive(Debug, Deserialize)]
pub struct ToolText {
    #[serde(alias = "message")]
    pub content: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub error_type: String,
    pub message: String,
    pub status_code: Option<u16>,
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
