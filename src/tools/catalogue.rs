//! The tools that exist, before policy chooses among them.

use std::cell::RefCell;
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
use crate::config::{Config, LiveConfig, SandboxTools, StateDir};
use crate::error::{Code, Result};
use crate::records::SessionId;

/// The tools that the gate makes for each turn.
const OF_THE_GATE: [&str; 4] = ["ask_user", "github_publish", "session_status", "sessions_spawn"];

pub struct Toolbox {
    /// In the order that the model sees them.
    built_in: Vec<Rc<dyn Tool>>,
    http_tools: RefCell<Vec<Rc<dyn Tool>>>,
    servers: RefCell<Vec<Rc<mcp::Server>>>,
}

impl Toolbox {
    pub fn new(config: &LiveConfig, state: &StateDir) -> Result<Self> {
        let mut built_in = Vec::from(fs::tools());

        let (launchers, jobs) = (Rc::new(Launchers::new(config, state)), Rc::new(Jobs::default()));
        built_in.push(Rc::new(Exec::new(launchers.clone(), jobs.clone())));
        built_in.push(Rc::new(Process::new(launchers, jobs)));
        built_in.push(Rc::new(WebFetch::default()));
        built_in.push(Rc::new(IdentityStatus::default()));

        built_in.extend(search::tools());
        built_in.push(Rc::new(RunCode::default()));
        let toolbox = Self { built_in, http_tools: RefCell::default(), servers: RefCell::default() };
        toolbox.reconfigure(&config.now())?;
        Ok(toolbox)
    }

    /// Takes up the tools that a configuration adds, unless it refuses it. An MCP server that is unchanged runs on.
    pub fn reconfigure(&self, config: &Config) -> Result<()> {
        if let Some(name) = config.http_tools.keys().find(|name| self.own_names().any(|own| own == *name)) {
            let detail = format!("`httpTools.{name}`: one of Hangar's own tools has this name");
            return Err(Code::ConfigInvalid.because(detail));
        }
        let agents = [&config.agents.defaults].into_iter().chain(config.agents.entries.values());
        for tools in agents.map(|agent| &agent.tools).chain([&config.tools]) {
            let patterns = tools.allow.iter().chain(&tools.deny).chain(&tools.owner_only);
            let SandboxTools { allow, deny, owner_only, .. } = &tools.sandbox.tools;
            let patterns = patterns.chain(allow).chain(deny).chain(owner_only);
            self.check_patterns(patterns, config)
                .map_err(|why| Code::ConfigInvalid.because(format!("`tools`: {why}")))?;
        }
        let http_tools = config.http_tools.iter().map(|(name, settings)| Rc::new(HttpTool::new(name, settings)) as _);
        self.http_tools.replace(http_tools.collect());
        let running = self.servers.take();
        let servers = config.mcp.servers.iter().filter(|(_, settings)| settings.enabled != Some(false));
        let servers = servers.map(|(name, settings)| {
            let same = running.iter().find(|server| server.name == *name && server.is_in(config));
            same.cloned().unwrap_or_else(|| mcp::Server::new(name, settings))
        });
        self.servers.replace(servers.collect());
        Ok(())
    }

    fn own_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.built_in.iter().map(|tool| tool.spec().name.as_str()).chain(OF_THE_GATE)
    }

    /// Refuses a policy entry that can match nothing, since a mistyped denial would deny nothing.
    pub fn check_patterns<'a>(
        &self,
        patterns: impl Iterator<Item = &'a String>,
        config: &Config,
    ) -> Result<(), String> {
        let groups = Group::VARIANTS.iter().map(|group| format!("group:{group}"));
        let names = self.own_names().chain(config.http_tools.keys().map(String::as_str));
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
        let (http_tools, servers) = (self.http_tools.borrow().clone(), self.servers.borrow().clone());
        let served = join_all(servers.iter().map(|server| server.tools(turn))).await;
        let built_in = self.built_in.iter().filter(|tool| tool.is_offered(turn)).cloned();
        built_in.chain(http_tools).chain(served.into_iter().flatten()).collect()
    }

    pub async fn release(&self, session: &SessionId) {
        for tool in &self.built_in {
            tool.release(session).await;
        }
    }
}
