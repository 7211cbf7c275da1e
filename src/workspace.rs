//! A session's folder: choosing it, and reading from it without trusting it.

use std::io::{self, Read};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use crate::access::OwnerToken;
use crate::config::{Agent, Config, StateDir};
use crate::error::{Code, OrProblem, Result};
use crate::files;
use crate::records::{SessionId, Workspace, WorkspaceKind};

const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.md", ".github/copilot-instructions.md"];
const INSTRUCTION_BYTES: u64 = 64 << 10;

pub fn private(session: &SessionId, state: &StateDir) -> Workspace {
    Workspace { kind: WorkspaceKind::Private, path: state.workspace(session), checkout: None }
}

/// The named folder, else the agent's, else a private one.
pub fn choose(
    session: &SessionId,
    named: Option<&Path>,
    agent: Agent,
    config: &Config,
    state: &StateDir,
) -> Result<Workspace> {
    let Some(folder) = named.or(agent.setting(|agent| &agent.workspace).map(AsRef::as_ref)) else {
        return Ok(private(session, state));
    };
    let refused = |why: &str| Code::WorkspaceRefused.because(format!("{} {why}", folder.display()));
    if !folder.is_absolute() {
        return Err(refused("is not an absolute path"));
    }
    let path =
        folder.canonicalize().or_problem(Code::WorkspaceRefused, format_args!("cannot open {}", folder.display()))?;
    if !path.is_dir() || path.to_str().is_none() {
        return Err(refused("is not a folder with a UTF-8 name"));
    }
    if let Some(own) = holds_hangars_own(&path, config, state) {
        return Err(refused(&format!("holds Hangar's {own}")));
    }
    Ok(Workspace { kind: WorkspaceKind::InPlace, path, checkout: None })
}

/// What an agent must not reach, if this resolved path overlaps any: Hangar's `state`, `configuration` or `credentials`.
pub fn holds_hangars_own(path: &Path, config: &Config, state: &StateDir) -> Option<&'static str> {
    // A link in the workspace is as good as the file: replacing it changes what Hangar reads next.
    let overlaps = |own: &Path| {
        let link = own.parent().and_then(|folder| folder.canonicalize().ok());
        let target = own.canonicalize().unwrap_or_else(|_| own.to_owned());
        link.is_some_and(|folder| folder.starts_with(path)) || target.starts_with(path) || path.starts_with(target)
    };
    let homes = config.agents.all().map(|agent| agent.copilot_home(state));
    if overlaps(state.root()) || homes.chain(state.turn_homes()).any(|home| overlaps(&home)) {
        return Some("state");
    }
    if OwnerToken::named_file().iter().chain(config.workers.kubeconfigs()).any(|file| overlaps(file)) {
        return Some("credentials");
    }
    config.source.as_deref().is_some_and(overlaps).then_some("configuration")
}

/// Makes a private workspace's folder, if it is not there yet.
pub fn ensure(workspace: &Workspace) -> Result<()> {
    match workspace.kind {
        WorkspaceKind::Private if !workspace.path.is_dir() => files::create_private_dir(&workspace.path),
        _ => Ok(()),
    }
}

/// Whether a private folder has anything in it. One that cannot be read may.
pub fn holds_work(workspace: &Workspace) -> bool {
    let is_there = |error: io::Error| error.kind() != io::ErrorKind::NotFound;
    workspace.kind == WorkspaceKind::Private
        && workspace.path.read_dir().map_or_else(is_there, |mut entries| entries.next().is_some())
}

/// Removes what Hangar made for a session, which is never a person's folder.
pub fn remove(session: &SessionId, state: &StateDir) -> Result<()> {
    let folders = [state.incoming().join(session.as_str()), state.workspace(session), state.git(session)];
    folders.iter().map(|folder| files::remove_tree(folder)).fold(Ok(()), Result::and)
}

/// The project's instructions for agents, as file name and text.
pub fn instructions(workspace: &Workspace) -> Result<Vec<(&'static str, String)>> {
    let root = Dir::open_ambient_dir(&workspace.path, cap_std::ambient_authority())
        .or_problem(Code::WorkspaceRefused, format_args!("cannot open {}", workspace.path.display()))?;
    let found = INSTRUCTION_FILES.into_iter().filter_map(|name| match read_start(&root, name) {
        Ok(text) => Some((name, text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => {
            tracing::warn!(%error, name, "left an instruction file out of the prompt");
            None
        }
    });
    Ok(found.collect())
}

/// `Dir` refuses a link that leaves the workspace, and `O_NONBLOCK` keeps a named pipe from holding the thread.
fn read_start(root: &Dir, name: &str) -> io::Result<String> {
    let nonblocking = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    let file = root.open_with(name, OpenOptions::new().read(true).custom_flags(nonblocking))?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    file.take(INSTRUCTION_BYTES).read_to_end(&mut bytes)?;
    let note = if size > INSTRUCTION_BYTES { "\n[The file goes on past this point.]" } else { "" };
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n") + note)
}
