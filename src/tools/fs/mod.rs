//! The tools that read, search and change the workspace's files.

mod apply_patch;
mod change;
mod edit;
mod glob;
mod grep;
mod jail;
mod patch;
mod read;
mod search;
mod walk;
mod write;

use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::jail::{At, Jail};
use super::{Call, Effect, Tool, ToolError, ToolResult, ToolSpec, TurnContext, arguments, blocking};
use crate::error::{Code, Problem};

const BOM: &[u8] = "\u{feff}".as_bytes();
const LONGEST_READ: Duration = Duration::from_secs(60);

pub fn tools() -> [Rc<dyn Tool>; 6] {
    [read::tool(), write::tool(), edit::tool(), apply_patch::tool(), grep::tool(), glob::tool()]
}

/// Opens a file for a person, by the rules that bind a model. Returns its size too.
pub fn open_in_workspace(workspace: &Path, path: &str) -> Result<(File, u64), Problem> {
    let open = || Jail::open(workspace, blocking::Stop::default())?.find(path)?.open().at(path);
    // What follows the cause is advice for a model.
    let refused = |ToolError(why)| Code::NotFound.because(why.split(". ").next().unwrap_or_default());
    open().map(|(file, metadata)| (file, metadata.len())).map_err(refused)
}

/// A tool that is a blocking function of its arguments, and reaches files only through the jail.
struct FileTool<A> {
    spec: ToolSpec,
    work: fn(&Jail, &TurnContext, A) -> ToolResult,
}

#[async_trait(?Send)]
impl<A: DeserializeOwned + Send + 'static> Tool for FileTool<A> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn run(&self, call: &Call<'_>, given: Value) -> ToolResult {
        let (work, turn, given) = (self.work, call.turn.clone(), arguments(&given)?);
        let done = blocking::run(move |stop| work(&Jail::open(&turn.session.workspace.path, stop)?, &turn, given));
        match self.spec.effect {
            Effect::Reads => tokio::time::timeout(LONGEST_READ, done)
                .await
                .map_err(|_| format!("Stopped after {LONGEST_READ:?}. Ask for less: a narrower path or pattern."))?,
            // Giving up on a write would leave its outcome unknown.
            Effect::WritesFiles | Effect::Acts => done.await,
        }
    }
}

/// Git's rule: text has no NUL near its start.
fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(8000)].contains(&0)
}

/// A line without its LF or CRLF.
fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}

/// The ending of the line that holds `position`, or of the one before if it has none.
fn ending_at(content: &[u8], position: usize) -> &'static str {
    let next = memchr::memchr(b'\n', &content[position..]).map(|found| position + found);
    match next.or_else(|| memchr::memrchr(b'\n', content)) {
        Some(end) if content[..end].ends_with(b"\r") => "\r\n",
        _ => "\n",
    }
}
