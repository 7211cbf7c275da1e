//! Transcript messages, and the identity that stores each one once.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{SessionId, Turn, TurnId};
use crate::secret::digest;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    Tool,
}

/// A message on its way to the transcript. Its identity is its key and its origin.
#[derive(Clone, Debug, PartialEq)]
pub struct Utterance {
    pub turn: TurnId,
    pub role: Role,
    pub content: Arc<str>,
    /// The id of the input, tool call or runtime event that it came from.
    pub origin: String,
}

impl Utterance {
    pub fn prompt_of(turn: &Turn) -> Self {
        Self {
            turn: turn.id.clone(),
            role: Role::User,
            content: turn.prompt.as_str().into(),
            origin: turn.id.to_string(),
        }
    }

    pub fn key(&self) -> String {
        let role: &str = self.role.into();
        format!("{role}:{}", &digest([role, &self.content])[..16])
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TranscriptItem {
    /// Also the id of this message's `message` event.
    pub seq: i64,
    /// For the result of a publication that no turn asked for, the publication's id.
    pub turn_id: TurnId,
    pub role: Role,
    pub content: String,
    /// `copilot:<sessionId>`.
    pub scope: String,
    /// `<role>:<h>`, where `h` is 16 hex digits of SHA-256 over the role, a NUL and the content.
    pub key: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

impl SessionId {
    pub fn transcript_scope(&self) -> String {
        format!("copilot:{self}")
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SearchHit {
    pub session_id: SessionId,
    pub seq: i64,
    pub turn_id: TurnId,
    pub role: Role,
    /// The text around the first match.
    pub excerpt: String,
}
