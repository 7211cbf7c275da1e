//! What can be asked of the supervision tree. It answers even while every actor is stuck.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;

pub trait Tree: Send + Sync {
    fn report(&self) -> ActorReport;
    /// Makes an actor panic, as a fault in one of its handlers would.
    fn inject_panic(&self, id: u64) -> Result<()>;
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActorReport {
    pub id: u64,
    /// The actor's type.
    pub name: &'static str,
    /// A session's id, or a runtime's process id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub state: ActorState,
    pub mailbox_depth: usize,
    pub messages: u64,
    pub restarts: u64,
    /// Its own, or that of a child which it no longer has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<ActorFailure>,
    #[schema(no_recursion)]
    pub children: Vec<ActorReport>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActorState {
    #[default]
    Running,
    Restarting,
    Stopped,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct ActorFailure {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub message: String,
}
