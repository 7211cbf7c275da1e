//! `glob`: finds files by name.

use std::num::NonZeroUsize;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::json;

use super::FileTool;
use super::jail::Jail;
use super::search::{Entry, Findings, Search};
use crate::tools::{Effect, Group, Tool, ToolResult, ToolSpec, TurnContext};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    limit: Option<NonZeroUsize>,
}

pub fn tool() -> Rc<dyn Tool> {
    let description = "List files that match a glob, such as *.rs (any depth), ./* (top level) or \
                       src/**/*.{ts,tsx}. Obeys .gitignore.";
    let parameters = json!({
        "type": "object",
        "properties": {
            "pattern": { "type": "string" },
            "path": { "type": "string", "description": "Folder to start in" },
            "limit": { "type": "integer", "description": "200 by default" },
        },
        "required": ["pattern"],
    });
    Rc::new(FileTool { spec: ToolSpec::new("glob", Group::Fs, Effect::Reads, description, parameters), work })
}

fn work(jail: &Jail, _: &TurnContext, Arguments { pattern, path, limit }: Arguments) -> ToolResult {
    Search { jail, path: path.as_deref(), glob: Some(&pattern), limit }.run(|| {
        |entry: Entry, findings: &mut Findings| {
            findings.add(entry.path.display().to_string());
            Ok(())
        }
    })
}
