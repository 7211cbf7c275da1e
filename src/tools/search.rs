//! `tool_search`, `tool_describe` and `tool_call`: the way to tools that are permitted and not shown.

use std::cmp::Reverse;
use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::presentation::first_sentence;
use super::{Call, Effect, Group, Tool, ToolError, ToolResult, ToolSpec, arguments, external};

pub const SEARCH: &str = "tool_search";
pub const DESCRIBE: &str = "tool_describe";
pub const CALL: &str = "tool_call";

const MOST_FOUND: usize = 20;
const MOST_WORDS: usize = 16;

struct Finder(ToolSpec);

pub fn tools() -> [Rc<dyn Tool>; 3] {
    let text = json!({ "type": "string" });
    let tool = |name, description, required: &str, properties: Value| -> Rc<dyn Tool> {
        let parameters = json!({ "type": "object", "properties": properties, "required": [required] });
        Rc::new(Finder(ToolSpec::new(name, Group::Meta, Effect::Reads, description, parameters)))
    };
    let call = json!({ "name": text, "arguments": { "type": "object", "additionalProperties": true } });
    [
        tool(SEARCH, "Find more tools than those shown, by keywords.", "query", json!({ "query": text })),
        tool(DESCRIBE, "Get a tool's full description and parameters.", "name", json!({ "name": text })),
        tool(CALL, "Call a tool that tool_search found, with the arguments that tool_describe gave.", "name", call),
    ]
}

#[derive(Deserialize)]
struct Query {
    query: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Named {
    name: String,
    #[serde(default)]
    arguments: Value,
}

#[async_trait(?Send)]
impl Tool for Finder {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn run(&self, call: &Call<'_>, given: Value) -> ToolResult {
        let mut tools = call.gate.permitted();
        tools.retain(|tool| tool.group != Group::Meta);
        if self.0.name == SEARCH {
            return Ok(search(&tools, &arguments::<Query>(&given)?.query).into());
        }
        let named: Named = arguments(&given)?;
        let tool = tools.iter().find(|tool| tool.name == named.name);
        let tool = tool.ok_or_else(|| format!("There is no tool {:?}. Find one with {SEARCH}.", named.name))?;
        if self.0.name == CALL {
            return call.gate.call(&tool.name, object(named.arguments)?.into()).await;
        }
        let described = json!({ "name": tool.name, "description": tool.description, "parameters": tool.parameters });
        Ok(external::clipped(described.to_string(), &call.turn.secrets).into())
    }
}

/// Some models can only write an object of unknown shape as JSON in a string.
fn object(value: Value) -> Result<Map<String, Value>, ToolError> {
    match value {
        Value::Null => Ok(Map::new()),
        Value::String(text) => arguments(&serde_json::from_str(&text).unwrap_or(Value::String(text))),
        value => arguments(&value),
    }
}

/// A word counts for more in a name than in a description. No words match everything.
fn search(tools: &[&ToolSpec], query: &str) -> String {
    let query = query.to_lowercase();
    let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(MOST_WORDS);
    let stems: Vec<_> =
        words.map(|word| word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word)).collect();
    let score = |tool: &ToolSpec| -> usize {
        let (name, description) = (tool.name.to_lowercase(), tool.description.to_lowercase());
        stems.iter().map(|stem| 3 * usize::from(name.contains(stem)) + usize::from(description.contains(stem))).sum()
    };
    let mut found: Vec<_> = tools.iter().map(|tool| (score(tool), tool)).collect();
    found.retain(|(score, _)| *score > 0 || stems.is_empty());
    found.sort_by_key(|(score, _)| Reverse(*score));
    let line = |(_, tool): &(_, &&ToolSpec)| format!("{}: {}", tool.name, first_sentence(&tool.description));
    let mut lines: Vec<_> = found.iter().take(MOST_FOUND).map(line).collect();
    match found.len() {
        0 => lines.push(format!("None of the {} tools matches. Try other words, or an empty query.", tools.len())),
        count if count > MOST_FOUND => lines.push(format!("[{} more. Use narrower words.]", count - MOST_FOUND)),
        _ => {}
    }
    lines.join("\n")
}
