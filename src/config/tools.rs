//! The `tools` section, which stands globally and in each agent.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Agent, Config, ExecMode, ExecSettings, Seconds, WebSettings};
use crate::records::AgentId;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ToolSettings {
    /// The set of tools to start from.
    pub profile: Option<Profile>,
    /// If not empty, the only tools: names, patterns with `*`, or `group:NAME`.
    pub allow: Vec<String>,
    /// Tools to take away. A denial always wins.
    pub deny: Vec<String>,
    /// Tools that only the owner's turns get.
    pub owner_only: Vec<String>,

    /// Which commands run, and how they are confined.
    pub exec: ExecSettings,
    /// What `web_fetch` may reach.
    pub web: WebSettings,
    /// Who acts on GitHub.
    pub github: super::GithubTools,
    pub sandbox: super::InSandbox,

    /// Lets the model search for tools, where there are too many to show.
    pub tool_search: ToolSearch,
    /// Lets the model call tools from a script.
    pub code_mode: CodeMode,
    /// A shorter prompt and fewer tools, for a small model.
    pub lean: Option<bool>,

    /// Stops a model that keeps making the same call.
    pub loop_detection: LoopDetection,
    /// After this an approval is denied.
    pub approval_timeout_seconds: Option<Seconds>,
    /// After this a question goes unanswered.
    pub question_timeout_seconds: Option<Seconds>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ToolSearch {
    pub enabled: Option<bool>,
    pub threshold_bytes: Option<usize>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct CodeMode {
    pub enabled: Option<bool>,
    pub timeout_seconds: Option<Seconds>,
    pub memory_bytes: Option<std::num::NonZeroUsize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    Minimal,
    Coding,
    #[default]
    Full,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LoopDetection {
    pub enabled: Option<bool>,
}

impl Config {
    /// The `tools` sections that apply to an agent, from its own to the global one.
    pub fn tool_layers<'a>(&'a self, agent: Agent<'a>) -> [&'a ToolSettings; 3] {
        let [own, defaults] = agent.layers();
        [&own.tools, &defaults.tools, &self.tools]
    }

    pub fn exec_mode(&self, agent: &AgentId) -> ExecMode {
        self.tool_setting(agent, |tools| &tools.exec.mode).copied().unwrap_or_default()
    }

    /// Whether the agent's commands on the host are meant to be confined.
    pub fn confines(&self, agent: &AgentId) -> bool {
        self.tool_setting(agent, |tools| &tools.exec.confine) != Some(&false)
    }

    /// A setting under `tools`, from the first section that has it.
    pub fn tool_setting<'a, T>(
        &'a self,
        agent: &'a AgentId,
        pick: impl Fn(&'a ToolSettings) -> &'a Option<T>,
    ) -> Option<&'a T> {
        self.tool_layers(self.agents.get(agent).ok()?).into_iter().find_map(|settings| pick(settings).as_ref())
    }
}
