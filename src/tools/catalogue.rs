//! The tools that exist, before policy chooses among them.

use std::rc::Rc;

use futures_util::future::join_all;
use strum::VariantNames;

use super::code_mode::RunCode;
use super::exec::Exec;
use super::github_identity::IdentityStatus;
use super::http_tool::HttpTool;
use super::jobs::Jobs;
use super::placement::Launchers;
use super::process::Process;
use super::web_fetch::WebFetch;
use super::{Group, Tool, TurnContext, fs, mcp, search};
use crate::config::{Config, SandboxTools, StateDir};
use crate::error::{Code, Result};
use crate::records::SessionId;

/// The tools that the gate makes for each turn.
const OF_THE_GATE: [&str; 4] = ["ask_user", "github_publish", "session_status", "sessions_spawn"];

pub struct Toolbox {
    /// In the order that the model sees them.
    built_in: Vec<Rc<dyn Tool>>,
    servers: Vec<Rc<mcp::Server>>,
}

impl Toolbox {
    pub fn new(config: &Config, state: &StateDir) -> Result<Self> {
        let mut built_in = Vec::from(fs::tools());

        let (launchers, jobs) = (Rc::new(Launchers::new(config, state)), Rc::new(Jobs::default()));
        built_in.push(Rc::new(Exec::new(launchers.clone(), jobs.clone())));
        built_in.push(Rc::new(Process::new(launchers, jobs)));
        built_in.push(Rc::new(WebFetch::default()));
        built_in.push(Rc::new(IdentityStatus::default()));

        built_in.extend(search::tools());
        built_in.push(Rc::new(RunCode::default()));
        for (name, settings) in &config.http_tools {
            if OF_THE_GATE.contains(&name.as_str()) || built_in.iter().any(|tool| tool.spec().name == *name) {
                return Err(
                    Code::ConfigInvalid.because(format!("`httpTools.{name}`: one of Hangar's own tools has this name"))
                );
            }
            built_in.push(Rc::new(HttpTool::new(name, settings)));
        }
        let servers = config.mcp.servers.iter().filter(|(_, settings)| settings.enabled != Some(false));
        let toolbox =
            Self { built_in, servers: servers.map(|(name, settings)| mcp::Server::new(name, settings)).collect() };
        let agents = [&config.agents.defaults].into_iter().chain(config.agents.entries.values());
        for tools in agents.map(|agent| &agent.tools).chain([&config.tools]) {
            let patterns = tools.allow.iter().chain(&tools.deny).chain(&tools.owner_only);
            let SandboxTools { allow, deny, owner_only, .. } = &tools.sandbox.tools;
            let patterns = patterns.chain(allow).chain(deny).chain(owner_only);
            toolbox
                .check_patterns(patterns, config)
                .map_err(|why| Code::ConfigInvalid.because(format!("`tools`: {why}")))?;
        }
        Ok(toolbox)
    }

    /// Refuses a policy entry that can match nothing, since a mistyped denial would deny nothing.
    pub fn check_patterns<'a>(
        &self,
        patterns: impl Iterator<Item = &'a String>,
        config: &Config,
    ) -> Result<(), String> {
        let groups = Group::VARIANTS.iter().map(|group| format!("group:{group}"));
        let names = self.built_in.iter().map(|tool| tool.spec().name.as_str()).chain(OF_THE_GATE);
        let known = groups.chain(names.map(str::to_lowercase));
        for pattern in patterns.map(|pattern| pattern.trim().to_lowercase()) {
            let is_served = || config.mcp.servers.keys().any(|server| pattern.starts_with(&server.to_lowercase()));
            let is_open = !pattern.starts_with("group:") && (pattern.contains('*') || is_served());
            if !is_open
                && let Some(nearest) = known
                    .clone()
                    .min_by_key(|name| strsim::damerau_levenshtein(name, &pattern))
                    .filter(|name| *name != pattern)
            {
                return Err(format!("there is no tool or group {pattern:?}; the nearest is `{nearest}`"));
            }
        }
        Ok(())
    }

    pub async fn offered(&self, turn: &TurnContext) -> Vec<Rc<dyn Tool>> {
        let served = join_all(self.servers.iter().map(|server| server.tools(turn))).await;
        let built_in = self.built_in.iter().filter(|tool| tool.is_offered(turn)).cloned();
        built_in.chain(served.into_iter().flatten()).collect()
    }

    pub async fn release(&self, session: &SessionId) {
        for tool in &self.built_in {
            tool.release(session).await;
        }
    }
}
