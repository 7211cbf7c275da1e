//! The tools that exist, before policy chooses among them.

use std::rc::Rc;

use futures_util::future::join_all;

use super::code_mode::RunCode;
use super::exec::Exec;
use super::http_tool::HttpTool;
use super::jobs::Jobs;
use super::process::Process;
use super::web_fetch::WebFetch;
use super::{Tool, TurnContext, fs, mcp, search};
use crate::config::{Config, StateDir};
use crate::error::{Code, Result};
use crate::records::SessionId;

/// The tools that the gate makes for each turn.
const OF_THE_GATE: [&str; 3] = ["ask_user", "session_status", "sessions_spawn"];

pub struct Toolbox {
    /// In the order that the model sees them.
    built_in: Vec<Rc<dyn Tool>>,
    servers: Vec<Rc<mcp::Server>>,
}

impl Toolbox {
    /// `of_sessions` are the tools that need an actor.
    pub fn new(config: &Config, state: &StateDir, of_sessions: Vec<Rc<dyn Tool>>) -> Result<Self> {
        let mut built_in = Vec::from(fs::tools());

        let jobs = Rc::new(Jobs::default());
        built_in.push(Rc::new(Exec::new(config, state, jobs.clone())));
        built_in.push(Rc::new(Process::new(jobs)));
        built_in.push(Rc::new(WebFetch::default()));

        built_in.extend(of_sessions);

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
        Ok(Self { built_in, servers: servers.map(|(name, settings)| mcp::Server::new(name, settings)).collect() })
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
