//! `write`: creates or replaces a whole file.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::json;

use super::jail::{At, Jail, LastLink};
use super::{FileTool, change};
use crate::tools::{Effect, Group, Tool, ToolResult, ToolSpec, TurnContext};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    path: String,
    content: String,
}

pub fn tool() -> Rc<dyn Tool> {
    let description = "Create or overwrite a file, making its folders. To change part of a file, use edit.";
    let parameters = json!({
        "type": "object",
        "properties": { "path": { "type": "string" }, "content": { "type": "string" } },
        "required": ["path", "content"],
    });
    Rc::new(FileTool { spec: ToolSpec::new("write", Group::Fs, Effect::WritesFiles, description, parameters), work })
}

fn work(jail: &Jail, _: &TurnContext, Arguments { path, content }: Arguments) -> ToolResult {
    let place = jail.find_writable(&path, LastLink::Follow)?;
    let old = change::existing(&place).at(&path)?;
    change::replace(place, content.as_bytes(), old.as_ref(), &jail.stop).at(&path)?;
    Ok(format!("{} {path} ({} bytes).", if old.is_some() { "Replaced" } else { "Created" }, content.len()).into())
}
