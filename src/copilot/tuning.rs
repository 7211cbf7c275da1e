//! The session options that an agent's and a turn's settings decide.

use serde_json::{Value, json};

use crate::config::{Agent, ModelChoice};
use crate::records::{ReasoningEffort, TurnSettings};

pub fn apply(params: &mut Value, agent: Agent, settings: &TurnSettings, choice: &ModelChoice) {
    let is_subscription = choice.provider.is_none();
    let effort: Option<ReasoningEffort> = settings.reasoning_effort.or(agent.reasoning_effort());
    // `auto` chooses the effort with the model, and the runtime refuses to be told one.
    if let Some(effort) = effort.filter(|_| !choice.is_routed()) {
        params["reasoningEffort"] = json!(effort);
    }
    if let Some(infinite) = agent.setting(|agent| &agent.infinite_session_config) {
        params["infiniteSessions"] = json!(infinite);
    }
    if let Some(telemetry) = agent.setting(|agent| &agent.enable_session_telemetry) {
        params["enableSessionTelemetry"] = json!(telemetry);
    }
    // A custom provider's limits go with the provider.
    if is_subscription {
        let model = &choice.model;
        let limits = [
            ("max_context_window_tokens", model.window()),
            ("max_prompt_tokens", model.prompt_budget()),
            ("max_output_tokens", model.max_tokens),
        ];
        for (name, limit) in limits.into_iter().filter(|(_, limit)| limit.is_some()) {
            params["modelCapabilities"]["limits"][name] = json!(limit);
        }
    }
}
