//! Agents: named settings that inherit from `agents.defaults`.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;

use super::tuning::{InfiniteSessions, ThinkingLevel};
use super::{HookEvent, Hooks, NativeEvent, StateDir, ToolSettings};
use crate::error::{Code, Result};
use crate::records::{AgentId, AuthChoice, ReasoningEffort};

const DEFAULT_MODEL: &str = "github-copilot/auto";

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Agents {
    /// What every agent inherits.
    pub defaults: AgentSettings,
    /// The agents, by id.
    pub entries: BTreeMap<AgentId, AgentSettings>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AgentSettings {
    /// As `provider/id`. By default `github-copilot/auto`.
    #[serde(deserialize_with = "super::models::name_or_primary")]
    #[schemars(schema_with = "super::models::name_or_primary_schema")]
    pub model: Option<String>,
    /// OpenClaw's settings for each model.
    pub models: BTreeMap<String, super::AgentModel>,
    /// A folder to work in. By default each session gets a private one.
    pub workspace: Option<PathBuf>,
    /// What its sessions may open, as `owner/name` with `*`. Where it is unset, only full writers may open any.
    pub repositories: Option<Vec<String>>,
    /// The key of `workers.profiles` that its new sessions are placed on.
    pub worker: Option<String>,
    /// The runtime's state. No two agents share one.
    pub copilot_home: Option<PathBuf>,
    /// Uses the login that the Copilot CLI keeps.
    pub use_logged_in_user: Option<bool>,
    /// The stored profile or GitHub connection that signs in to Copilot.
    pub auth_profile: Option<AuthChoice>,
    /// By default the model's own.
    pub reasoning_effort: Option<ReasoningEffort>,
    /// OpenClaw's name for `reasoningEffort`.
    pub thinking_default: Option<ThinkingLevel>,
    /// Uses less of the context window than the model has.
    pub context_tokens: Option<NonZeroU64>,
    /// The longest reply.
    pub max_tokens: Option<NonZeroU64>,
    /// Automatic compaction.
    pub infinite_session_config: Option<InfiniteSessions>,
    /// Lets the runtime send GitHub its session telemetry.
    pub enable_session_telemetry: Option<bool>,
    /// Added to Hangar's own.
    pub system_prompt: Option<String>,
    /// Programs and URLs that are consulted during a turn, by event.
    pub hooks: Hooks<HookEvent>,
    /// The same, for the runtime's own events.
    pub hooks_config: Hooks<NativeEvent>,
    /// This agent's tool policy and settings.
    pub tools: ToolSettings,
    pub sandbox: super::SandboxSettings,
    /// The runtime's own permission requests that go to a person. All others are rejected.
    pub permission_policy: Option<Vec<PermissionKind>>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PermissionKind {
    Shell,
    Write,
    Read,
    Url,
    Mcp,
    Memory,
    Hook,
}

/// One agent's settings, seen through inheritance.
#[derive(Clone, Copy)]
pub struct Agent<'a> {
    pub id: &'a AgentId,
    own: &'a AgentSettings,
    defaults: &'a AgentSettings,
}

impl Agents {
    pub fn get<'a>(&'a self, id: &'a AgentId) -> Result<Agent<'a>> {
        let own = match self.entries.get(id) {
            Some(own) => own,
            None if *id == AgentId::main() => &self.defaults,
            None => return Err(Code::AgentUnknown.because(format!("there is no agent {:?}", id.as_str()))),
        };
        Ok(Agent { id, own, defaults: &self.defaults })
    }

    /// Every agent, `main` first.
    pub fn all(&self) -> impl Iterator<Item = Agent<'_>> {
        static MAIN: LazyLock<AgentId> = LazyLock::new(AgentId::main);
        let others = self.entries.keys().filter(|id| **id != *MAIN);
        [&*MAIN].into_iter().chain(others).flat_map(|id| self.get(id))
    }

    pub fn ids(&self) -> Vec<AgentId> {
        self.all().map(|agent| agent.id.clone()).collect()
    }
}

impl<'a> Agent<'a> {
    /// The agent's own value of a setting, or else the default one.
    pub fn setting<T>(self, pick: impl Fn(&'a AgentSettings) -> &'a Option<T>) -> Option<&'a T> {
        pick(self.own).as_ref().or(pick(self.defaults).as_ref())
    }

    pub fn layers(self) -> [&'a AgentSettings; 2] {
        [self.own, self.defaults]
    }

    pub fn model(self) -> &'a str {
        self.setting(|agent| &agent.model).map_or(DEFAULT_MODEL, String::as_str)
    }

    pub fn copilot_home(self, state: &StateDir) -> PathBuf {
        let configured = self.setting(|agent| &agent.copilot_home).cloned();
        configured.unwrap_or_else(|| state.agent(self.id).join("copilot"))
    }
}
