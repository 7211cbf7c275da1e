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
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::jail::{At, Jail};
use super::{Call, Effect, Image, Tool, ToolError, ToolOutput, ToolResult, ToolSpec, arguments, blocking};
use crate::error::{Code, Problem};
use crate::records::image_type;
use crate::secret::Secrets;
use crate::workers::Seat;
use crate::workers::protocol::Request;

const BOM: &[u8] = "\u{feff}".as_bytes();
const LONGEST_READ: Duration = Duration::from_secs(60);

pub fn tools() -> [Rc<dyn Tool>; 6] {
    all().map(|tool| Rc::new(tool) as _)
}

fn all() -> [FileTool; 6] {
    [read::tool(), write::tool(), edit::tool(), apply_patch::tool(), grep::tool(), glob::tool()]
}

/// Opens a file for a person, by the rules that bind a model. Returns its size too.
pub fn open_in_workspace(workspace: &Path, path: &str) -> Result<(File, u64), Problem> {
    let open = || Jail::open(workspace, blocking::Stop::default())?.find(path)?.open().at(path);
    // What follows the cause is advice for a model.
    let refused = |ToolError(why)| Code::NotFound.because(why.split(". ").next().unwrap_or_default());
    open().map(|(file, metadata)| (file, metadata.len())).map_err(refused)
}

/// Runs a call that has passed the gateway's gate, on a worker's own files.
pub async fn run_file_tool(name: &str, workspace: PathBuf, viewer: Viewer, given: Value) -> ToolResult {
    let tool = all().into_iter().find(|tool| tool.spec.name == name).ok_or("This worker has no such tool.")?;
    tool.run_in(workspace, viewer, given).await
}

/// What a file tool knows of the model that its result is for.
pub struct Viewer {
    pub secrets: Secrets,
    pub sees_images: bool,
}

type Work = dyn Fn(&Jail, &Viewer, &Value) -> ToolResult + Send + Sync;

/// A tool that is a blocking function of its arguments, and reaches files only through the jail.
struct FileTool {
    spec: ToolSpec,
    work: Arc<Work>,
}

impl FileTool {
    fn new<A: DeserializeOwned + 'static>(spec: ToolSpec, work: fn(&Jail, &Viewer, A) -> ToolResult) -> Self {
        Self { spec, work: Arc::new(move |jail, viewer, given| work(jail, viewer, arguments(given)?)) }
    }

    async fn run_in(&self, workspace: PathBuf, viewer: Viewer, given: Value) -> ToolResult {
        let work = self.work.clone();
        let done = blocking::run(move |stop| work(&Jail::open(&workspace, stop)?, &viewer, &given));
        match self.spec.effect {
            Effect::Reads => tokio::time::timeout(LONGEST_READ, done)
                .await
                .map_err(|_| format!("Stopped after {LONGEST_READ:?}. Ask for less: a narrower path or pattern."))?,
            // Giving up on a write would leave its outcome unknown.
            Effect::WritesFiles | Effect::Acts => done.await,
        }
    }

    async fn run_on(&self, seat: &Seat, sees_images: bool, arguments: Value) -> ToolResult {
        let request = Request::Tool { name: self.spec.name.clone(), arguments, sees_images };
        let (text, image) = seat.link().await?.exchange::<Result<String, String>>(request, &[]).await?;
        let media_type = image_type(&image).filter(|_| sees_images);
        let image = media_type.map(|kind| Image { media_type: kind.into(), base64: BASE64_STANDARD.encode(&image) });
        Ok(ToolOutput { text: text?, images: image.into_iter().collect() })
    }
}

#[async_trait(?Send)]
impl Tool for FileTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn run(&self, Call { turn, .. }: &Call<'_>, given: Value) -> ToolResult {
        let viewer = Viewer { secrets: turn.secrets.clone(), sees_images: turn.model.has_vision() };
        match &turn.worker {
            Some(seat) => self.run_on(seat, viewer.sees_images, given).await,
            None => self.run_in(turn.session.workspace.path.clone(), viewer, given).await,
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
