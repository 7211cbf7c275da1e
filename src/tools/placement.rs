//! The one place that chooses where a turn's commands run.

use std::rc::Rc;

use super::{ToolError, TurnContext};
use crate::config::{Config, StateDir};
use crate::exec::{Host, Launcher};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    Host,
    /// Nothing of the turn may run on the host, and there is nowhere else.
    Refused,
}

impl Placement {
    pub fn of(turn: &TurnContext) -> Self {
        if turn.requires_sandbox() { Self::Refused } else { Self::Host }
    }

    /// Whether the turn keeps to the tools that reach neither the network nor another session.
    pub fn narrows_tools(self) -> bool {
        self != Self::Host
    }
}

/// What stands behind each placement.
pub struct Launchers {
    confined: Rc<Host>,
    unconfined: Rc<Host>,
}

impl Launchers {
    pub fn new(config: &Config, state: &StateDir) -> Self {
        let confined = Host::new(config, state);
        Self { unconfined: Rc::new(confined.unconfined()), confined: Rc::new(confined) }
    }

    pub fn choose(&self, turn: &TurnContext) -> Result<Rc<dyn Launcher>, ToolError> {
        match Placement::of(turn) {
            Placement::Host if turn.setting(|tools| &tools.exec.confine) == Some(&false) => Ok(self.unconfined.clone()),
            Placement::Host => Ok(self.confined.clone()),
            Placement::Refused => Err("Commands here need a sandbox, and none is set up. Use the file tools, and say \
                what you could not run."
                .into()),
        }
    }
}
