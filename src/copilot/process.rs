//! Starts a runtime process, with a scrubbed environment, and checks that it speaks Hangar's protocol version.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{ChildStderr, Command};

use super::auth::Auth;
use super::connection::Connection;
use crate::child::OwnedChild;
use crate::config::RuntimeSettings;
use crate::error::{Code, OrProblem, Problem, Result};
use crate::files::{self, off_thread};
use crate::metrics::{Counted, METRICS};
use crate::records::SessionId;

const PROTOCOL_VERSION: u64 = 3;
const TOKEN_VARIABLE: &str = "COPILOT_SDK_AUTH_TOKEN";

/// What a process that calls Copilot's service needs in order to get there.
const NETWORK_VARIABLES: [&str; 9] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
];

/// What decides whether two sessions can share a process.
#[derive(Clone, Debug)]
pub struct ProcessSpec {
    pub home: PathBuf,
    pub auth: Auth,
    /// A session that has crashed the runtime shares with nobody.
    pub only_for: Option<SessionId>,
}

impl ProcessSpec {
    pub fn same_as(&self, other: &Self) -> bool {
        (&self.home, self.auth.identity(), &self.only_for) == (&other.home, other.auth.identity(), &other.only_for)
    }

    /// Whether this is another version of the other's credential.
    pub fn supersedes(&self, other: &Self) -> bool {
        let ((mode, profile, version), theirs) = (self.auth.identity(), other.auth.identity());
        self.home == other.home && (mode, profile) == (theirs.0, theirs.1) && version != theirs.2
    }
}

/// The folder that the runtime is told to work in. It stays empty: the runtime never learns where a workspace is.
pub fn empty_folder(home: &Path) -> PathBuf {
    home.join("empty")
}

pub struct Process {
    pub pid: u32,
    pub connection: Arc<Connection>,
    child: OwnedChild,
    _counted: Counted,
}

impl Process {
    pub async fn start(program: &Path, spec: &ProcessSpec, settings: &RuntimeSettings) -> Result<Self> {
        let folders = [spec.home.clone(), empty_folder(&spec.home)];
        off_thread(move || folders.iter().try_for_each(|folder| files::create_private_dir(folder))).await?;
        let mut child = OwnedChild::spawn(&mut command(program, spec, settings))
            .or_problem(Code::CopilotSdkMissing, format_args!("cannot run {}", program.display()))?;
        METRICS.pool_spawns.inc();
        let pipes = &mut child.child;
        let (Some(pid), Some(stdin), Some(stdout), Some(stderr)) =
            (pipes.id(), pipes.stdin.take(), pipes.stdout.take(), pipes.stderr.take())
        else {
            unreachable!("a new child has an id and the pipes that were asked for");
        };
        tokio::spawn(log_lines(stderr, pid, spec.auth.clone()));
        let connection = Connection::open(stdin, stdout, settings.pool.hang_seconds.0);
        let process = Self { pid, connection, child, _counted: Counted::within(&METRICS.pool_processes) };

        let mismatch = |why: String| Code::CopilotProtocolMismatch.because(format!("{} {why}", program.display()));
        let silent = |problem: Problem| mismatch(format!("did not start as a Copilot runtime: {}", problem.detail));
        let version = &process.connection.call("connect", json!({})).await.map_err(silent)?["protocolVersion"];
        if *version != PROTOCOL_VERSION {
            return Err(mismatch(format!("speaks protocol version {version}, and Hangar needs {PROTOCOL_VERSION}")));
        }
        Ok(process)
    }

    /// Closes the pipes, on which the runtime saves its sessions and exits. One that does not is killed.
    pub async fn stop(mut self) {
        self.connection.closed.cancel();
        let status = tokio::time::timeout(Duration::from_secs(2), self.child.child.wait()).await;
        tracing::info!(
            pid = self.pid,
            status = status.ok().and_then(Result::ok).map(display),
            "a runtime process ended"
        );
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.connection.closed.cancel();
    }
}

/// None where the system has no `/proc`.
pub async fn resident_bytes(pid: u32) -> Option<u64> {
    let status = tokio::fs::read_to_string(format!("/proc/{pid}/status")).await.ok()?;
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<u64>().ok())?;
    Some(kibibytes << 10)
}

fn command(program: &Path, spec: &ProcessSpec, settings: &RuntimeSettings) -> Command {
    let inherited = |names: &'static [&str]| names.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new(program);
    command.args(["--headless", "--no-auto-update", "--stdio"]).current_dir(empty_folder(&spec.home));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // The `copilot` launcher finds Node through PATH.
    command.env_clear().envs(inherited(&["PATH"])).env("HOME", &spec.home);
    if !matches!(spec.auth, Auth::Offline) {
        command.envs(inherited(&NETWORK_VARIABLES));
    }
    command.envs(settings.env.iter().map(|(name, value)| (name, value.expose())));
    command.env("COPILOT_HOME", &spec.home).env("COPILOT_DISABLE_KEYTAR", "1");
    match &spec.auth {
        // The full `copilot` command will not run offline without a default provider. Each session names its real one.
        Auth::Offline => command
            .arg("--no-auto-login")
            .env("COPILOT_OFFLINE", "true")
            .env("COPILOT_PROVIDER_BASE_URL", "http://127.0.0.1:0"),
        Auth::Token { token, .. } => {
            command.args(["--no-auto-login", "--auth-token-env", TOKEN_VARIABLE]).env(TOKEN_VARIABLE, token.expose())
        }
        Auth::LoggedInUser => &mut command,
    };
    command
}

async fn log_lines(stderr: ChildStderr, pid: u32, auth: Auth) {
    let mut lines = BufReader::new(stderr).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let line =
            auth.token().iter().fold(String::from_utf8_lossy(&line).into_owned(), |line, token| token.mask(line));
        tracing::warn!(pid, line, "the runtime wrote to its standard error");
    }
}
