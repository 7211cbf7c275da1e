//! `session_status`: describes the session and the turn that it is called in.

use std::rc::Rc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::host::Host;
use super::{Call, Effect, Group, Tool, ToolResult, ToolSpec};

pub struct SessionStatus(ToolSpec, Rc<dyn Host>);

impl SessionStatus {
    pub fn new(host: Rc<dyn Host>) -> Self {
        let description = "Show this session: its agent, model, workspace, sender and token use.";
        let parameters = json!({ "type": "object", "properties": {} });
        Self(ToolSpec::new("session_status", Group::Sessions, Effect::Reads, description, parameters), host)
    }
}

#[async_trait(?Send)]
impl Tool for SessionStatus {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn run(&self, call: &Call<'_>, _: Value) -> ToolResult {
        let (turn, model) = (call.turn, &call.turn.model);
        let status = json!({
            "session": turn.session,
            "turn": { "id": turn.turn_id, "usage": self.1.usage() },
            "sender": { "id": turn.sender.id, "role": turn.sender.role },
            "model": { "provider": model.provider_id, "id": model.model.id, "contextWindow": model.model.context_window, "vision": model.has_vision() },
        });
        Ok(status.to_string().into())
    }
}
