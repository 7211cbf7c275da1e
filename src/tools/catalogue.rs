//! The tools that exist, before policy chooses among them.

use std::rc::Rc;

use super::{Tool, TurnContext};
use crate::config::{Config, StateDir};
use crate::records::SessionId;

pub struct Toolbox {
    /// In the order that the model sees them.
    built_in: Vec<Rc<dyn Tool>>,
}

impl Toolbox {
    /// `of_sessions` are the tools that need an actor.
    pub fn new(_config: &Config, _state: &StateDir, of_sessions: Vec<Rc<dyn Tool>>) -> Self {
        let mut built_in = Vec::new();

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
