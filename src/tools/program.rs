//! Starts an operator's program, an MCP server or a hook. It is not confined, so no part of it may come from a workspace.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use super::TurnContext;
use crate::child::OwnedChild;
use crate::config::Program;
use crate::files;
use crate::secret::Secrets;

const COMPLAINT_BYTES: u64 = 4 << 10;

pub struct Started {
    pub child: OwnedChild,
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

pub async fn start(program: Program<'_>, turn: &TurnContext) -> Result<Started, String> {
    let home = turn.state.extensions();
    let agents = turn.config.agents.entries.values().chain([&turn.config.agents.defaults]);
    let mut workspaces: Vec<_> = agents.filter_map(|agent| agent.workspace.clone()).collect();
    workspaces.push(PathBuf::from(&turn.session.workspace.path));
    let search_path = program.env.get("PATH").map(|path| path.expose().into()).or_else(|| std::env::var_os("PATH"));
    let launch = Launch {
        command: program.command.into(),
        args: program.args.into(),
        folder: program.cwd.unwrap_or(&home).clone(),
        search_path: search_path.unwrap_or_default(),
    };
    let private = home.clone();
    let launch = files::off_thread(move || files::create_private_dir(&private).map(|()| launch.outside(&workspaces)));
    let launch = launch.await.map_err(|problem| problem.detail)??;

    let mut command = Command::new(&launch.command);
    command.args(launch.args).current_dir(launch.folder).env_clear().env("HOME", home).env("LANG", "C.UTF-8");
    command.envs(program.env.iter().map(|(name, value)| (name, value.expose()))).env("PATH", launch.search_path);
    let mut child = OwnedChild::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))
        .map_err(|error| format!("cannot run {}: {error}", launch.command.display()))?;
    let pipes = &mut child.child;
    let ((stdin, stdout), stderr) =
        pipes.stdin.take().zip(pipes.stdout.take()).zip(pipes.stderr.take()).expect("the pipes that were asked for");
    Ok(Started { child, stdin, stdout, stderr })
}

struct Launch {
    command: PathBuf,
    args: Vec<String>,
    folder: PathBuf,
    search_path: OsString,
}

impl Launch {
    /// Finds the command, and refuses whatever an agent could have written.
    fn outside(mut self, workspaces: &[PathBuf]) -> Result<Self, String> {
        let workspaces: Vec<_> = workspaces.iter().filter_map(|path| path.canonicalize().ok()).collect();
        // Every ancestor counts: a link inside a workspace can be made to point anywhere.
        let is_inside = |path: &Path| {
            let mut real = path.ancestors().filter_map(|path| path.canonicalize().ok());
            real.any(|path| workspaces.iter().any(|workspace| path.starts_with(workspace)))
        };
        let folders = std::env::split_paths(&self.search_path).filter(|path| path.is_absolute() && !is_inside(path));
        self.search_path = std::env::join_paths(folders).unwrap_or_default();
        self.command = which::which_in(&self.command, Some(&self.search_path), &self.folder)
            .map_err(|_| format!("{} is not a program, or not on PATH", self.command.display()))?;
        let scripts = self.args.iter().map(|argument| self.folder.join(argument)).filter(|path| path.is_file());
        match [self.command.clone(), self.folder.clone()].into_iter().chain(scripts).find(|path| is_inside(path)) {
            Some(path) => Err(format!("{} is inside a workspace, where an agent can change it", path.display())),
            None => Ok(self),
        }
    }
}

/// Reads a program's standard error to its end, and returns the first lines, for the log.
pub async fn complaint(mut stderr: impl AsyncRead + Unpin, secrets: &Secrets) -> String {
    let mut head = Vec::new();
    (&mut stderr).take(COMPLAINT_BYTES).read_to_end(&mut head).await.ok();
    if head.len() as u64 == COMPLAINT_BYTES {
        // Half a line may hold half a secret, which masking would miss.
        head.truncate(memchr::memrchr(b'\n', &head).unwrap_or(0));
        tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.ok();
    }
    secrets.mask(String::from_utf8_lossy(&head).trim().into())
}
