//! The tools that exist, before policy chooses among them.

use std::rc::Rc;

use super::exec::Exec;
use super::jobs::Jobs;
use super::process::Process;
use super::web_fetch::WebFetch;
use super::{Tool, TurnContext, fs};
use crate::config::{Config, StateDir};
use crate::records::SessionId;

pub struct Toolbox {
    /// In the order that the model sees them.
    built_in: Vec<Rc<dyn Tool>>,
}

impl Toolbox {
    /// `of_sessions` are the tools that need an actor.
    pub fn new(config: &Config, state: &StateDir, of_sessions: Vec<Rc<dyn Tool>>) -> Self {
        let mut built_in = Vec::from(fs::tools());

        let jobs = Rc::new(Jobs::default());
        built_in.push(Rc::new(Exec::new(config, state, jobs.clone())));
        built_in.push(Rc::new(Process::new(jobs)));
        built_in.push(Rc::new(WebFetch::default()));

        built_in.extend(of_sessions);

        Self { built_in }
    }

    pub async fn offered(&self, turn: &TurnContext) -> Vec<Rc<dyn Tool>> {
        self.built_in.iter().filter(|tool| tool.is_offered(turn)).cloned().collect()
    }

    pub async fn release(&self, session: &SessionId) {
        for tool in &self.built_in {
            tool.release(session).await;
        }
    }
}
