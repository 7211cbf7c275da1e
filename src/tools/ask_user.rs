//! `ask_user`: blocks the turn until a person answers.

use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::host::{Host, report};
use super::{Call, Effect, Group, Tool, ToolResult, ToolSpec, arguments};
use crate::records::Question;

pub struct AskUser(ToolSpec, Rc<dyn Host>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    question: String,
    choices: Option<Vec<String>>,
    allow_freeform: Option<bool>,
}

impl AskUser {
    pub fn new(host: Rc<dyn Host>) -> Self {
        let description = "Ask the person one question and wait for the answer. Use it only for what you cannot find out or decide yourself.";
        let parameters = json!({ "type": "object", "required": ["question"], "properties": {
            "question": { "type": "string" },
            "choices": { "type": "array", "items": { "type": "string" } },
            "allowFreeform": { "type": "boolean", "description": "Accept an answer outside the choices (default true)" },
        }});
        Self(ToolSpec::new("ask_user", Group::People, Effect::Acts, description, parameters), host)
    }
}

#[async_trait(?Send)]
impl Tool for AskUser {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn run(&self, call: &Call<'_>, value: Value) -> ToolResult {
        let Arguments { question, choices, allow_freeform } = arguments(&value)?;
        if question.trim().is_empty() {
            return Err("`question` is empty. Say what you need to know.".into());
        }
        let choices = choices.unwrap_or_default();
        let question =
            Question { question, allow_freeform: choices.is_empty() || allow_freeform.unwrap_or(true), choices };
        report(&self.1.ask(&call.record(&self.0, value), question).await?)
    }
}
