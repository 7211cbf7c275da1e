//! What a call knows about the turn that made it.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::{ToolResult, ToolSpec};
use crate::access::Caller;
use crate::config::{Agent, Config, ModelChoice, StateDir, ToolSettings};
use crate::exec::Sandboxes;
use crate::github::{Github, Pinned};
use crate::net::GuardedClient;
use crate::records::{Session, ToolCall, TurnId};
use crate::secret::Secrets;
use crate::streams::Streams;
use crate::workers::Seat;

#[derive(Clone)]
pub struct TurnContext {
    /// The sender of this turn, whose authority every call has.
    pub sender: Caller,
    pub session: Session,
    pub turn_id: TurnId,
    pub model: ModelChoice,
    pub config: Arc<Config>,
    pub state: StateDir,
    pub client: GuardedClient,
    pub github: Github,
    pub sandboxes: Sandboxes,
    pub streams: Streams,
    /// The GitHub identity that the agent had when this turn began.
    pub identity: Pinned,
    /// Where its commands and file tools run, if not on the gateway.
    pub worker: Option<Arc<Seat>>,
    /// The gate masks these in every result. A tool that cuts its output short masks it first.
    pub secrets: Secrets,
}

impl TurnContext {
    pub fn agent(&self) -> Agent<'_> {
        self.config.agents.get(&self.session.agent).expect("a turn starts only for an agent that exists")
    }

    /// Whether nothing of this turn may run on the host.
    pub fn requires_sandbox(&self) -> bool {
        self.session.sandbox_required || self.sender.requires_sandbox()
    }

    /// For a call that needs no worker, but after which the files of any that the session has must be reconciled.
    pub async fn rejoin_worker(&self) -> crate::error::Result<()> {
        let Some(seat) = &self.worker else { return Ok(()) };
        seat.rejoin().await
    }

    /// The `tools` sections that apply, from the agent's own to the global one.
    pub fn layers(&self) -> [&ToolSettings; 3] {
        self.config.tool_layers(self.agent())
    }

    /// A setting under `tools`, from the first section that has it.
    pub fn setting<'a, T>(&'a self, pick: impl Fn(&'a ToolSettings) -> &'a Option<T>) -> Option<&'a T> {
        self.config.tool_setting(&self.session.agent, pick)
    }
}

/// One call that has passed the gate.
pub struct Call<'a> {
    pub turn: &'a TurnContext,
    pub id: &'a str,
    /// A person, or a rule that a person made, consented to it.
    pub approved: bool,
    pub gate: &'a dyn Gate,
}

impl Call<'_> {
    /// This call, as it may be stored.
    pub fn record(&self, tool: &ToolSpec, mut arguments: Value) -> ToolCall {
        self.turn.secrets.mask_json(&mut arguments);
        ToolCall { call_id: self.id.into(), tool: tool.name.clone(), arguments }
    }
}

/// The way for one tool to call another.
#[async_trait(?Send)]
pub trait Gate {
    /// Every tool that this turn may call, shown to the model or not.
    fn permitted(&self) -> Vec<&ToolSpec>;
    /// It may wait a long time, for a person.
    async fn call(&self, name: &str, arguments: Value) -> ToolResult;
}
