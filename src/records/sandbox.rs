//! A running sandbox, as an administrator sees it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AgentId, SessionId};

/// A container engine, by its program's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    #[default]
    Podman,
    Docker,
}

/// Which sessions share a container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SandboxScope {
    #[default]
    Session,
    Agent,
    Shared,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SandboxInfo {
    /// The container's name in its engine.
    pub name: String,
    pub backend: Backend,
    pub image: String,
    pub scope: SandboxScope,
    /// Those that have asked for it.
    pub agents: Vec<AgentId>,
    pub sessions: Vec<SessionId>,
    pub running_commands: usize,
    /// An agent's GitHub profile is mounted in it.
    pub has_github: bool,
    /// It no longer matches the configuration, and is not used.
    pub stale: bool,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

/// Which sandboxes to remove. With neither field, all of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SandboxChoice {
    pub agent: Option<AgentId>,
    pub session: Option<SessionId>,
}
