//! `glob`: finds files by name.

use std::num::NonZeroUsize;

use serde::Deserialize;
use serde_json::json;

use super::jail::Jail;
use super::search::{Entry, Findings, Search};
use super::{FileTool, Viewer};
use crate::tools::{Effect, Group, ToolResult, ToolSpec};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    limit: Option<NonZeroUsize>,
}

pub(super) fn tool() -> FileTool {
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
    FileTool::new(ToolSpec::new("glob", Group::Fs, Effect::Reads, description, parameters), work)
}

fn work(jail: &Jail, _: &Viewer, Arguments { pattern, path, limit }: Arguments) -> ToolResult {
    Search { jail, path: path.as_deref(), glob: Some(&pattern), limit }.run(|| {
        |entry: Entry, findings: &mut Findings| {
            findings.add(entry.path.display().to_string());
            Ok(())
        }
    })
}
