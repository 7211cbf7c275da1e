//! `write`: creates or replaces a whole file.

use serde::Deserialize;
use serde_json::json;

use super::jail::{At, Jail, LastLink};
use super::{FileTool, Viewer, change};
use crate::tools::{Effect, Group, ToolResult, ToolSpec};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    path: String,
    content: String,
}

pub(super) fn tool() -> FileTool {
    let description = "Create or overwrite a file, making its folders. To change part of a file, use edit.";
    let parameters = json!({
        "type": "object",
        "properties": { "path": { "type": "string" }, "content": { "type": "string" } },
        "required": ["path", "content"],
    });
    FileTool::new(ToolSpec::new("write", Group::Fs, Effect::WritesFiles, description, parameters), work)
}

fn work(jail: &Jail, _: &Viewer, Arguments { path, content }: Arguments) -> ToolResult {
    let place = jail.find_writable(&path, LastLink::Follow)?;
    let old = change::existing(&place).at(&path)?;
    change::replace(place, content.as_bytes(), old.as_ref(), &jail.stop).at(&path)?;
    Ok(format!("{} {path} ({} bytes).", if old.is_some() { "Replaced" } else { "Created" }, content.len()).into())
}
