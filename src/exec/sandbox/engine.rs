//! The only place that runs podman or docker.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::fs::{Access, access};
use rustix::process::{getegid, geteuid};
use tokio::process::Command;

use super::layout::Layout;
use crate::config::{Blueprint, Mount};
use crate::error::{Code, OrProblem, Problem, Result};
use crate::records::Backend;

/// For any call that is not a container or a command itself.
pub const PATIENCE: Duration = Duration::from_secs(60);
const OWNER_LABEL: &str = "hangar.owner";
/// The beginnings of the variables that say where an engine is. Podman would pass others, such as a proxy's, inside.
const INHERITED: [&str; 9] =
    ["PATH", "HOME", "USER", "TMPDIR", "XDG_", "DOCKER_", "CONTAINER", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK"];

/// A container's first process: it says that it is up, reaps orphans, and exits when its input closes.
const FIRST_PROCESS: &str = "echo; while read -r; do :; done";
/// Nobody's id. As another user than the commands, the first process cannot be traced, or its input held open.
const FIRST_USER: &str = "65533:65533";

/// An engine that has answered.
#[derive(Clone, Copy)]
pub struct Engine {
    backend: Backend,
    is_rootless: bool,
}

impl Engine {
    pub async fn find(backend: Backend) -> Result<Self> {
        let format = match backend {
            Backend::Podman => "{{if .Host.Security.Rootless}}rootless{{end}}",
            Backend::Docker => "{{.SecurityOptions}}",
        };
        let mut engine = Self { backend, is_rootless: false };
        engine.is_rootless = engine.ask(&["info", "--format", format]).await?.contains("rootless");
        Ok(engine)
    }

    /// The engines' sockets that this user has the right to use. It connects to none.
    pub fn sockets() -> BTreeSet<PathBuf> {
        let variable = |name| std::env::var(name).ok();
        let named = ["DOCKER_HOST", "CONTAINER_HOST"].map(|name| Some(variable(name)?.strip_prefix("unix://")?.into()));
        let folders = variable("XDG_RUNTIME_DIR").into_iter().chain(["/var/run".into()]);
        let usual =
            folders.flat_map(|folder| ["docker.sock", "podman/podman.sock"].map(|it| Path::new(&folder).join(it)));
        let all = named.into_iter().flatten().chain(usual).flat_map(std::fs::canonicalize);
        all.filter(|socket| access(socket, Access::WRITE_OK).is_ok()).collect()
    }

    pub async fn check_image(self, image: &str) -> Result<()> {
        let found = self.ask(&["image", "inspect", "--format", "{{.Id}}", "--", image]).await;
        found.map(drop).map_err(|problem| {
            let backend = self.backend;
            Code::SandboxUnavailable.because(format!("{backend} has no image {image} ({})", problem.detail)).hint(format!(
                "Hangar pulls nothing. Pull it, or build it: `{backend} build -f deploy/Dockerfile --target sandbox -t {image} .`"
            ))
        })
    }

    /// The names of one Hangar's containers, running or not.
    pub async fn containers_of(self, owner: &str) -> Result<Vec<String>> {
        let filter = format!("label={OWNER_LABEL}={owner}");
        let names = self.ask(&["ps", "--all", "--filter", &filter, "--format", "{{.Names}}"]).await?;
        Ok(names.lines().map(String::from).collect())
    }

    pub async fn remove(self, name: &str) -> Result<()> {
        self.ask(&["rm", "--force", "--volumes", "--", name]).await.map(drop)
    }

    /// A container that prints a line when it is up, and lasts until this command's input closes.
    pub(super) fn run(self, name: &str, owner: &str, layout: &Layout, mounts: &[Mount]) -> Command {
        let Blueprint { image, memory_bytes, cpus, processes, .. } = &layout.blueprint;
        let mut command = self.command(&["run", "--interactive", "--rm", "--pull=never", "--name", name]);
        command.args(["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"]);
        // The alternative under SELinux is to relabel people's folders.
        command.args(["--security-opt=label=disable", "--tmpfs=/tmp:rw,exec,nosuid,nodev,mode=1777"]);
        command.args(["--log-driver=none", "--stop-timeout=0", "--workdir=/", "--user", FIRST_USER]);
        command.args([
            format!("--label={OWNER_LABEL}={owner}"),
            format!("--network={}", layout.network().unwrap_or("none")),
            format!("--memory={memory_bytes}"),
            format!("--memory-swap={memory_bytes}"),
            format!("--cpus={cpus}"),
            format!("--pids-limit={processes}"),
        ]);
        command.args(mounts.iter().map(mount_option)).args(["--entrypoint=bash", "--", image, "-c", FIRST_PROCESS]);
        command
    }

    /// Bash in a container, as whoever is Hangar's own user outside it, so that each can use the other's files.
    pub fn bash(self, container: &str, folder: &Path, script: &str, arguments: &[&str]) -> Command {
        let (user, group) = if self.is_rootless { (0, 0) } else { (geteuid().as_raw(), getegid().as_raw()) };
        let mut command = self.command(&["exec", "--interactive", &format!("--user={user}:{group}"), "--workdir"]);
        command.arg(folder).args([container, "bash", "-c", script]).args(arguments);
        command
    }

    pub fn failure(self, said: &[u8]) -> Problem {
        let said = String::from_utf8_lossy(said);
        Code::SandboxUnavailable.because(format!("{} failed: {:.600}", self.backend, said.trim()))
    }

    fn command(self, arguments: &[&str]) -> Command {
        let inherited = std::env::vars_os()
            .filter(|(name, _)| INHERITED.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())));
        let mut command = Command::new(self.backend.to_string());
        // In a group of its own, it is spared the terminal's Ctrl-C, which asks Hangar to let its turns finish.
        command.args(arguments).env_clear().envs(inherited).process_group(0).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    async fn ask(self, arguments: &[&str]) -> Result<String> {
        let doing = format!("cannot run {}", self.backend);
        let output = tokio::time::timeout(PATIENCE, self.command(arguments).output()).await;
        let output =
            output.or_problem(Code::SandboxUnavailable, &doing)?.or_problem(Code::SandboxUnavailable, &doing)?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into()),
            false => Err(self.failure(&output.stderr)),
        }
    }
}

/// Both engines read it as a line of CSV.
fn mount_option(Mount { source, target, writable }: &Mount) -> String {
    let [source, target] = [source, target].map(|path| path.to_string_lossy().replace('"', "\"\""));
    format!("--mount=type=bind,\"source={source}\",\"target={target}\"{}", if *writable { "" } else { ",readonly" })
}
