//! What Hangar needs of its machine: the runtime, git, `gh`, a shell and Landlock.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Finding, Repair, or_ok, some_of};
use crate::config::{Config, ExecMode, StateDir};
use crate::copilot::auth::Auth;
use crate::copilot::install;
use crate::copilot::locate::Locator;
use crate::copilot::process::{Process, ProcessSpec};
use crate::error::{Code, OrProblem, Result};
use crate::{exec, git};

const OLDEST_GIT: [u32; 2] = [2, 36];

/// The program comes only if it works.
pub async fn runtime(config: &Config, state: &StateDir, repair: Repair) -> (Option<PathBuf>, Vec<Finding>) {
    let (mut findings, locator) = (Vec::new(), Locator::new(&config.runtime, state));
    let is_missing = matches!(locator.find().await, Ok(None));
    if is_missing && config.runtime.auto_install && repair == Repair::Nothing {
        let finding = match which::which("npm") {
            Ok(_) => {
                Finding::warning("none is installed, so the first turn has to fetch it", "Run `hangar doctor --fix`.")
            }
            Err(_) => Finding::error(
                "none is installed, and there is no `npm` to fetch it with",
                "Install npm and run `hangar runtime install`, or set HANGAR_RUNTIME_PATH.",
            ),
        };
        return (None, vec![finding]);
    }
    let started = async {
        let program = locator.program().await?;
        findings.extend(is_missing.then(|| Finding::fixed(format!("installed {}", program.display()))));
        Result::<_>::Ok((version_of(&program, config).await?, program))
    };
    let (program, finding) = match started.await {
        Ok((version, program)) => {
            let detail = format!("{} starts, and is version {version}", program.display());
            let finding = match version == install::RUNTIME_VERSION {
                true => Finding::ok(detail),
                false => Finding::warning(
                    format!("{detail}; Hangar is tested with {}", install::RUNTIME_VERSION),
                    Code::CopilotProtocolMismatch.entry().hint,
                ),
            };
            (Some(program), finding)
        }
        Err(problem) => (None, problem.into()),
    };
    findings.push(finding);
    (program, findings)
}

/// Starts it as a turn would, offline and in a home of its own.
async fn version_of(program: &Path, config: &Config) -> Result<String> {
    let home = tempfile::tempdir().or_problem(Code::StorageFailed, "cannot make a temporary folder")?;
    let spec = ProcessSpec { home: home.path().into(), auth: Auth::Offline, only_for: None };
    let process = Process::start(program, &spec, &config.runtime).await?;
    let status = process.connection.call("status.get", json!({})).await;
    process.stop().await;
    Ok(status?["version"].as_str().unwrap_or("unknown").into())
}

pub async fn git() -> Vec<Finding> {
    let hint = format!("Install git {}.{} or later.", OLDEST_GIT[0], OLDEST_GIT[1]);
    let git = match git::version().await {
        Ok(version) if is_recent(&version) => Finding::ok(format!("git is version {version}")),
        Ok(version) => Finding::error(format!("git is version {version}, which is too old for checkouts"), hint),
        Err(problem) => Finding::error(problem.detail, hint),
    };
    let lfs = which::which("git-lfs").is_err().then(|| {
        Finding::warning("`git-lfs` is not on PATH", "Install it if a repository uses Git LFS, and restart Hangar.")
    });
    [git].into_iter().chain(lfs).collect()
}

fn is_recent(version: &str) -> bool {
    version.split('.').map_while(|number| number.parse::<u32>().ok()).ge(OLDEST_GIT)
}

pub fn gh() -> Finding {
    match which::which("gh") {
        Ok(program) => Finding::ok(format!("{} is there", program.display())),
        Err(_) => Finding::warning(
            "`gh` is not on PATH, so commands cannot use it and there is no native login",
            "Install the GitHub CLI if agents should have it. Publishing works without it.",
        ),
    }
}

pub fn confinement(config: &Config) -> Vec<Finding> {
    let mut agents = config.agents.ids();
    agents.retain(|id| config.exec_mode(id) != ExecMode::Deny);
    if agents.is_empty() {
        return vec![Finding::ok("no agent may run commands")];
    }
    let (unconfined, confined): (Vec<_>, Vec<_>) = agents.iter().partition(|id| !config.confines(id));
    let shell = which::which("bash").is_err().then(|| Finding::error("`bash` is not on PATH", "Install bash."));
    let kernel = (!confined.is_empty() && !exec::can_confine()).then(|| {
        Finding::warning(
            "this system has no Landlock, so every command asks first and then runs unconfined",
            "Use Linux 6.2 or later, with `landlock` in /sys/kernel/security/lsm and allowed by any seccomp profile.",
        )
    });
    let chosen = (!unconfined.is_empty()).then(|| {
        let detail = format!("it is switched off for {}", some_of(&unconfined));
        Finding::warning(detail, "Remove `tools.exec.confine: false`, unless the machine is theirs alone.")
    });
    or_ok([shell, kernel, chosen].into_iter().flatten(), "Landlock confines commands")
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_of_git_compare_as_numbers() {
        let versions = ["2.36.0", "2.39.5 (Apple Git-154)", "2.100.1", "3.0.0.rc1", "2.35.9", "2.4.0", "1.99", ""];
        assert_eq!(versions.map(super::is_recent), [true, true, true, true, false, false, false, false]);
    }
}
