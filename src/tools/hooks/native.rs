//! Answers the runtime's own hooks from `hooksConfig`.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{envelope, handler, observers};
use crate::config::NativeEvent;
use crate::copilot::connection::HookServer;
use crate::tools::TurnContext;

/// None for an agent without such hooks, whose runtime is then never told to ask.
pub fn runtime_hooks(turn: &TurnContext) -> Option<HookServer> {
    let turn = turn.agent().has_native_hooks().then(|| Arc::new(turn.clone()))?;
    Some(Arc::new(move |kind, input| {
        let (turn, event) = (turn.clone(), kind.parse());
        Box::pin(async move {
            let output = native(&turn, event.ok()?, || input.into()).await;
            (!output.is_empty()).then_some(output)
        })
    }))
}

/// The hooks' answers as one. Context adds up, a refusal is final, and otherwise the last word wins.
pub async fn native(turn: &TurnContext, event: NativeEvent, input: impl FnOnce() -> Value) -> Map<String, Value> {
    let hooks: Vec<_> = turn.agent().native_hooks(event).cloned().collect();
    let mut output = Map::new();
    if hooks.is_empty() {
        return output;
    }
    let mut input = input();
    if event == NativeEvent::SessionEnd {
        observers::tell(hooks, turn, envelope(turn, event, input));
        return output;
    }
    for hook in hooks {
        let answer = handler::ask::<Map<_, _>>(&hook, turn, &envelope(turn, event, input.clone())).await;
        let answer = match answer.and_then(with_known_decision) {
            Ok(answer) => answer,
            Err(why) if event == NativeEvent::PreToolUse => Map::from_iter([
                ("permissionDecision".into(), json!("deny")),
                ("permissionDecisionReason".into(), super::failed_closed(&why).into()),
            ]),
            Err(_) => continue,
        };
        for (key, value) in answer {
            match (key.as_str(), output.get_mut(&key), value) {
                // It would switch back on what Hangar switches off.
                ("modifiedConfig", ..) | (.., Value::Null) => {}
                ("permissionDecision", Some(earlier), value) if *earlier == "ask" && value == "allow" => {}
                ("additionalContext", Some(Value::String(earlier)), Value::String(more)) => {
                    *earlier += &format!("\n\n{more}");
                }
                (.., value) => drop(output.insert(key, value)),
            }
        }
        for (changed, original) in [("modifiedArgs", "toolArgs"), ("modifiedPrompt", "prompt")] {
            if let Some(value) = output.get(changed) {
                input[original] = value.clone();
            }
        }
        let says = |key: &str, word: &str| output.get(key).is_some_and(|value| value == word);
        if says("permissionDecision", "deny") || says("decision", "block") {
            break;
        }
    }
    output.values_mut().for_each(|value| turn.secrets.mask_json(value));
    output
}

fn with_known_decision(answer: Map<String, Value>) -> Result<Map<String, Value>, String> {
    match answer.get("permissionDecision").map(Value::as_str) {
        None | Some(Some("allow" | "deny" | "ask")) => Ok(answer),
        Some(_) => Err("its `permissionDecision` is not allow, deny or ask".into()),
    }
}
