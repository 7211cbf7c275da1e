//! A session in one line, and its events with what a reader wants beside them.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{AttachmentLabel, Role, Session, TurnId, TurnStatus};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionSummary {
    #[serde(flatten)]
    pub session: Session,
    /// Its title, or else the start of its first prompt.
    pub label: Option<String>,
    /// Of the turn that has the session, or else of the last.
    pub status: Option<TurnStatus>,
    pub active_at: Timestamp,
}

/// A message has the fields from `role` on, and any other event has `data`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    pub seq: i64,
    pub kind: String,
    pub at: Timestamp,
    pub data: Value,
    pub role: Option<Role>,
    pub turn_id: Option<TurnId>,
    /// The tool call whose result this is.
    pub call_id: Option<String>,
    pub content: Option<String>,
    /// The name of a prompt's sender.
    pub sender: Option<String>,
    pub attachments: Vec<AttachmentLabel>,
}
