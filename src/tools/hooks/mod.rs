//! An operator's hooks into a turn. With none configured, nothing here allocates or waits.

mod handler;
mod native;
mod observers;

use std::fmt::Display;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{ToolError, TurnContext};
use crate::config::HookEvent;

pub use native::{native, runtime_hooks};
pub use observers::{finish_observing, observe};

/// What `before_prompt_build` hooks made of a turn.
#[derive(Default)]
pub struct Advice {
    /// The prompt with its added context, if any was added.
    pub prompt: Option<String>,
    /// A tool must be on every one of these lists.
    pub allow_lists: Vec<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PromptAnswer {
    prepend_context: Option<String>,
    append_context: Option<String>,
    tools_allow: Option<Vec<String>>,
}

/// A hook that fails is passed over.
pub async fn before_prompt_build(turn: &TurnContext, prompt: &str) -> Advice {
    let agent = turn.agent();
    let (mut before, mut after, mut allow_lists) = (Vec::new(), Vec::new(), Vec::new());
    for hook in agent.hooks(HookEvent::BeforePromptBuild).chain(agent.hooks(HookEvent::BeforeAgentStart)) {
        let event = envelope(turn, HookEvent::BeforePromptBuild, json!({ "prompt": prompt }));
        let answer: PromptAnswer = handler::ask(hook, turn, &event).await.unwrap_or_default();
        before.extend(answer.prepend_context.map(|text| turn.secrets.mask(text)));
        after.extend(answer.append_context.map(|text| turn.secrets.mask(text)));
        allow_lists.extend(answer.tools_allow);
    }
    let is_changed = !before.is_empty() || !after.is_empty();
    Advice { prompt: is_changed.then(|| [before, vec![prompt.into()], after].concat().join("\n\n")), allow_lists }
}

/// A misspelt key is a failure, so that a guard never passes a call by mistake.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct ToolAnswer {
    params: Option<Map<String, Value>>,
    block: bool,
    block_reason: Option<String>,
    require_approval: bool,
    approval_reason: Option<String>,
}

/// Lets each hook in turn rewrite the arguments. Returns the reason, if one demands approval. A hook that fails blocks.
pub async fn before_tool_call(
    turn: &TurnContext,
    id: &str,
    name: &str,
    arguments: &mut Value,
) -> Result<Option<String>, ToolError> {
    let mut demand = None;
    for hook in turn.agent().hooks(HookEvent::BeforeToolCall) {
        let details = json!({ "toolCallId": id, "toolName": name, "params": arguments });
        let answer = handler::ask(hook, turn, &envelope(turn, HookEvent::BeforeToolCall, details)).await;
        let answer: ToolAnswer = answer.map_err(|why| failed_closed(&why))?;
        if answer.block {
            let reason = answer.block_reason.unwrap_or_else(|| "Do not repeat it.".into());
            return Err(format!("A hook blocked this call. {reason}").into());
        }
        if let Some(params) = answer.params {
            *arguments = params.into();
        }
        if answer.require_approval {
            demand = Some(answer.approval_reason.unwrap_or_else(|| "A hook requires approval.".into()));
        }
    }
    Ok(demand)
}

fn failed_closed(why: &str) -> String {
    format!("This call did not run, because the hook that checks it failed: {why}. Tell the user if it persists.")
}

/// One line of JSON: the event's details, and the turn that it belongs to.
fn envelope(turn: &TurnContext, event: impl Display, mut details: Value) -> String {
    turn.secrets.mask_json(&mut details);
    details["event"] = event.to_string().into();
    details["context"] = json!({
        "agentId": turn.session.agent,
        "sessionId": turn.session.id,
        "turnId": turn.turn_id,
        "senderId": turn.sender.id,
        "model": format!("{}/{}", turn.model.provider_id, turn.model.model.id),
        "workspace": turn.session.workspace.path,
    });
    format!("{details}\n")
}
