//! The one place that chooses where a turn's commands run.

use std::rc::Rc;

use super::github_identity::may_hold_token;
use super::{ToolError, TurnContext};
use crate::config::{LiveConfig, StateDir};
use crate::exec::{Host, Launcher, Sandbox};
use crate::records::SandboxScope;
use crate::workers::OnWorker;

const NOWHERE: &str =
    "Commands here need a sandbox, and none is set up. Use the file tools, and say what you could not run.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    Host,
    Sandbox,
    /// Its file tools run there too.
    Worker {
        is_sandbox: bool,
    },
    /// Nothing of the turn may run on the host, and there is nowhere else.
    Refused,
}

impl Placement {
    pub fn of(turn: &TurnContext) -> Self {
        match turn.requires_sandbox() || turn.agent().sandboxes_all() {
            is_sandbox if turn.worker.is_some() => Self::Worker { is_sandbox },
            true if turn.agent().blueprint().is_some() => Self::Sandbox,
            true => Self::Refused,
            false => Self::Host,
        }
    }

    /// Whether the turn keeps to the tools that reach neither the network nor another session.
    pub fn narrows_tools(self) -> bool {
        !matches!(self, Self::Host | Self::Worker { is_sandbox: false })
    }
}

/// What stands behind each placement.
pub struct Launchers {
    confined: Rc<Host>,
    unconfined: Rc<Host>,
}

impl Launchers {
    pub fn new(config: &LiveConfig, state: &StateDir) -> Self {
        let confined = Host::new(config, state);
        Self { unconfined: Rc::new(confined.unconfined()), confined: Rc::new(confined) }
    }

    pub fn choose(&self, turn: &TurnContext) -> Result<Rc<dyn Launcher>, ToolError> {
        match Placement::of(turn) {
            Placement::Host if turn.setting(|tools| &tools.exec.confine) == Some(&false) => Ok(self.unconfined.clone()),
            Placement::Host => Ok(self.confined.clone()),
            Placement::Sandbox => Ok(Rc::new(sandbox(turn).ok_or(NOWHERE)?)),
            Placement::Worker { .. } => Ok(Rc::new(OnWorker::new(turn.worker.clone().ok_or(NOWHERE)?))),
            Placement::Refused => Err(NOWHERE.into()),
        }
    }
}

fn sandbox(turn: &TurnContext) -> Option<Sandbox> {
    // In someone else's session, a sender who requires a sandbox must not see that person's other workspaces.
    let is_visiting = turn.sender.requires_sandbox() && !turn.session.sandbox_required;
    Some(Sandbox {
        pool: turn.sandboxes.clone(),
        config: turn.config.clone(),
        session: turn.session.clone(),
        scope: if is_visiting { SandboxScope::Session } else { turn.agent().sandbox_scope() },
        blueprint: turn.agent().blueprint()?,
        has_github: may_hold_token(turn),
    })
}
