//! `sessions_spawn`: hands a task to a child session, and returns its result.

use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::host::{Host, report};
use super::{Call, Effect, Group, Tool, ToolResult, ToolSpec, TurnContext, arguments};

pub struct SessionsSpawn(ToolSpec, Rc<dyn Host>);

#[derive(Deserialize)]
struct Arguments {
    task: String,
    label: Option<String>,
    repository: Option<String>,
}

impl SessionsSpawn {
    pub fn new(host: Rc<dyn Host>, turn: &TurnContext) -> Self {
        let description = "Run a task in a child session and return its final answer. The child has its own workspace and sees \
                           none of this conversation, so put everything it needs in the task. Several calls run at once.";
        let mut parameters = json!({ "type": "object", "required": ["task"], "properties": {
            "task": { "type": "string" },
            "label": { "type": "string", "description": "A short title" },
        }});
        if turn.config.agents.get(&turn.session.agent).is_ok_and(|agent| agent.setting(|it| &it.repositories).is_some())
        {
            parameters["properties"]["repository"] =
                json!({ "type": "string", "description": "owner/name, to check out" });
        }
        Self(ToolSpec::new("sessions_spawn", Group::Sessions, Effect::Acts, description, parameters), host)
    }
}

#[async_trait(?Send)]
impl Tool for SessionsSpawn {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn run(&self, call: &Call<'_>, value: Value) -> ToolResult {
        let Arguments { task, label, repository } = arguments(&value)?;
        let title = label.map(|label| label.chars().take(200).collect());
        let repository = repository.filter(|name| !name.is_empty());
        report(&self.1.delegate(&call.record(&self.0, value), task, title, repository).await?)
    }
}
