//! A turn's GitHub identity: which commands act as it, and `github_identity_status`, which describes it.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::placement::Placement;
use super::{Call, Effect, Group, Tool, ToolResult, ToolSpec, TurnContext};
use crate::access::Scope;
use crate::error::Result;
use crate::exec::Standing;
use crate::github::Credential;

/// A token could get round every rule of publishing, so it is for those who may do all that anyway.
/// In a sandbox, it is for the agent that the operator has opted in. A turn that a webhook started gets none anywhere.
pub(super) fn may_hold_token(turn: &TurnContext) -> bool {
    let is_opted_in = || turn.agent().blueprint().is_some_and(|blueprint| blueprint.admits_github);
    match Placement::of(turn) {
        _ if turn.sender.is_relayed() => false,
        Placement::Sandbox => is_opted_in() && turn.identity.is_agents_own(&turn.config),
        Placement::Worker { .. } => turn.worker.as_ref().is_some_and(|seat| seat.has_identity()),
        _ => turn.sender.has(Scope::Write),
    }
}

/// What a command that is about to start acts as. An unusable profile refuses even one that would get no token,
/// except in a sandbox that has nothing to do with the profile.
pub(super) async fn for_command(turn: &TurnContext, standing: Standing) -> Result<Option<Credential>> {
    if Placement::of(turn) == Placement::Sandbox && !may_hold_token(turn) {
        return Ok(None);
    }
    let is_bound = standing == Standing::Permitted && may_hold_token(turn);
    if let Some(seat) = &turn.worker {
        return Ok(seat.credential().await?.filter(|_| is_bound));
    }
    match is_bound || turn.identity.is_managed() {
        true => Ok(turn.identity.credential().await?.filter(|_| is_bound)),
        false => Ok(None),
    }
}

pub struct IdentityStatus(ToolSpec);

impl Default for IdentityStatus {
    fn default() -> Self {
        let description = "Show the GitHub account that this agent acts as, and whether commands get its token. It \
            does not prove access to any repository.";
        let parameters = json!({ "type": "object", "properties": {} });
        Self(ToolSpec::new("github_identity_status", Group::Github, Effect::Reads, description, parameters))
    }
}

#[async_trait(?Send)]
impl Tool for IdentityStatus {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    /// Nobody's personal connection is shown, since others can read the transcript.
    async fn run(&self, call: &Call<'_>, _: Value) -> ToolResult {
        let turn = call.turn;
        let status = turn.github.status(&turn.session.agent, None).await;
        let status = json!({
            "effective": status.effective,
            "system": status.system,
            "agent": status.agent,
            "senderMayUseToken": may_hold_token(turn),
        });
        Ok(status.to_string().into())
    }
}
