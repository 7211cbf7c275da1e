//! Agents: named settings that inherit from `agents.defaults`.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;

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
    pub defaults: AgentSettings,
    pub entries: BTreeMap<AgentId, AgentSettings>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AgentSettings {
    #[serde(deserialize_with = "super::models::name_or_primary")]
    pub model: Option<String>,
    pub models: BTreeMap<String, super::AgentModel>,
    pub workspace: Option<PathBuf>,
    /// What its sessions may open, as `owner/name` with `*`. Where it is unset, only full writers may open any.
    pub repositories: Option<Vec<String>>,
    pub copilot_home: Option<PathBuf>,
    pub use_logged_in_user: Option<bool>,
    pub auth_profile: Option<AuthChoice>,
    pub reasoning_effort: Option<ReasoningEffort>,
    pub thinking_default: Option<ThinkingLevel>,
    pub context_tokens: Option<NonZeroU64>,
    pub max_tokens: Option<NonZeroU64>,
    pub infinite_session_config: Option<InfiniteSessions>,
    pub enable_session_telemetry: Option<bool>,
    pub system_prompt: Option<String>,
    pub hooks: Hooks<HookEvent>,
    pub hooks_config: Hooks<NativeEvent>,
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
    pub fn ids(&self) -> Vec<AgentId> {
        let main = AgentId::main();
        let others = self.entries.keys().filter(|id| **id != main).cloned();
        [main.clone()].into_iter().chain(others).collect()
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
