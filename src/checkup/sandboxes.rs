//! Whether each sandbox can start, and what gets round one.

use std::path::{Path, PathBuf};

use super::{Finding, or_ok};
use crate::config::{Agent, Config, ExecMode};
use crate::exec::{self, Engine};
use crate::records::SandboxScope;

pub async fn engines(config: &Config) -> Vec<Finding> {
    let (mut findings, mut checked) = (Vec::new(), Vec::new());
    for (_, blueprint) in config.blueprints() {
        let (backend, image) = (blueprint.backend, blueprint.image);
        if !checked.contains(&(backend, image.clone())) {
            let found = async { Engine::find(backend).await?.check_image(&image).await }.await;
            findings.push(found.map_or_else(Into::into, |()| Finding::ok(format!("{backend} has the image {image}"))));
            checked.push((backend, image));
        }
    }
    or_ok(findings, "none is set up, so a role that requires one runs no commands on this machine")
}

pub fn exposure(config: &Config) -> Vec<Finding> {
    let (ids, sockets) = (config.agents.ids(), Engine::sockets());
    let of_agent = |agent| {
        let sockets = sockets.iter().flat_map(move |socket| way_to(socket, agent, config));
        opt_in(agent).into_iter().chain(sockets)
    };
    let findings = ids.iter().flat_map(|id| config.agents.get(id)).flat_map(of_agent);
    or_ok(findings, "no sandbox gets a GitHub token, and no command can use a container engine's socket")
}

fn opt_in(agent: Agent) -> Option<Finding> {
    let outcome = match agent.sandbox_scope() {
        SandboxScope::Shared => "is refused, since its sandbox's scope is `shared`",
        _ => "gives its own GitHub token to the sandboxed commands of whoever may use it",
    };
    agent.allows_github_in_sandbox().then(|| {
        Finding::warning(
            format!("`agents.entries.{}.tools.github.allowInSandbox` {outcome}", agent.id),
            "Remove it unless commands need `gh`: publishing works without.",
        )
    })
}

/// Whoever can use the socket can start a container that mounts the whole machine.
fn way_to(socket: &Path, agent: Agent, config: &Config) -> Option<Finding> {
    let is_in = |folder: &PathBuf| folder.canonicalize().is_ok_and(|folder| socket.starts_with(folder));
    let says =
        |whose| format!("the agent {}'s {whose} commands can use the engine's socket {}", agent.id, socket.display());
    if agent.blueprint().is_some_and(|blueprint| blueprint.mounts.iter().any(|mount| is_in(&mount.source))) {
        return Some(Finding::error(says("sandboxed"), "Take it out of `sandbox.mounts`."));
    }
    let on_host =
        !agent.sandboxes_all() && config.tool_setting(agent.id, |tools| &tools.exec.mode) != Some(&ExecMode::Deny);
    let is_kept_away = exec::can_confine_sockets()
        && config.tool_setting(agent.id, |tools| &tools.exec.confine) != Some(&false)
        && !config.tool_setting(agent.id, |tools| &tools.exec.caches).into_iter().flatten().any(is_in);
    (on_host && !is_kept_away).then(|| {
        let hint =
            "Set `sandbox.mode` to `all`, use podman without its socket, or confine commands on Linux 7.1 or later.";
        Finding::warning(says("host"), hint)
    })
}
