//! The `exec` tool: decides on what footing a command runs, and hands it to a launcher.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::github_identity;
use super::jobs::{Jobs, Started};
use super::placement::{Launchers, Placement};
use super::shell::{self, Verdict};
use super::{Call, Clearance, Effect, Group, Remember, Tool, ToolError, ToolResult, ToolSpec, TurnContext, arguments};
use crate::config::{ExecMode, Seconds};
use crate::exec::{Ending, Job, Launch, Launcher, Standing};
use crate::records::SessionId;

/// Linux takes 128 KiB in one argument.
const LONGEST_COMMAND: usize = 100_000;
const TIMEOUT: Seconds = Seconds::of(300);
const BACKGROUND_TIMEOUT: Seconds = Seconds::of(3600);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(86_400);

const DESCRIPTION: &str = "Run a bash command in the workspace; returns its output (start and end, if long) and exit \
    code. Each call is a new shell with no terminal. Simple read-only commands run at once; others may wait for a \
    person's approval. Write only in the workspace, $HOME and $TMPDIR, not /tmp. Whatever it starts ends with it: for \
    a server or a command that needs input, set background and use `process`.";

pub struct Exec {
    spec: ToolSpec,
    launchers: Rc<Launchers>,
    jobs: Rc<Jobs>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Arguments {
    command: String,
    timeout_seconds: Option<Seconds>,
    background: Option<bool>,
}

/// How a command would run.
struct Plan {
    script: String,
    standing: Standing,
    /// Why a person must consent first.
    question: Option<String>,
}

pub(super) fn mode(turn: &TurnContext) -> ExecMode {
    turn.config.exec_mode(&turn.session.agent)
}

/// A sealed launcher leaves nothing to ask about.
pub(super) fn mode_under(turn: &TurnContext, launcher: &dyn Launcher) -> ExecMode {
    match mode(turn) {
        ExecMode::Ask if launcher.is_sealed() => ExecMode::Full,
        mode => mode,
    }
}

impl Exec {
    pub fn new(launchers: Rc<Launchers>, jobs: Rc<Jobs>) -> Self {
        let parameters = json!({
            "type": "object",
            "properties": {
                "command": { "type": "string" },
                "timeoutSeconds": { "type": "number", "description": "Default 300, or 3600 in the background." },
                "background": { "type": "boolean", "description": "Return at once with a process id." },
            },
            "required": ["command"],
        });
        let spec = ToolSpec::new("exec", Group::Runtime, Effect::Acts, DESCRIPTION, parameters);
        Self { spec, launchers, jobs }
    }

    fn plan(turn: &TurnContext, launcher: &dyn Launcher, command: &str) -> Result<Plan, ToolError> {
        let allowlist = turn.setting(|tools| &tools.exec.allowlist).map_or(&[][..], Vec::as_slice);
        plan(command, mode_under(turn, launcher), || shell::classify(command, allowlist), launcher.lacks_confinement())
    }
}

impl Arguments {
    fn read(value: &Value) -> Result<Self, ToolError> {
        let given: Self = arguments(value)?;
        if given.command.trim().is_empty() || given.command.contains('\0') {
            return Err("The command is empty or holds a NUL character. Give a bash command.".into());
        }
        if given.command.len() > LONGEST_COMMAND {
            return Err(format!("The command is over {LONGEST_COMMAND} bytes. Write it to a file and run that.").into());
        }
        if given.timeout_seconds.is_some_and(|limit| limit.0.is_zero() || limit.0 > LONGEST_TIMEOUT) {
            return Err(format!("Give a timeoutSeconds above 0 and at most {}.", LONGEST_TIMEOUT.as_secs()).into());
        }
        Ok(given)
    }
}

fn plan(
    command: &str,
    mode: ExecMode,
    classify: impl FnOnce() -> Verdict,
    lacks_confinement: bool,
) -> Result<Plan, ToolError> {
    let as_written = |question| Plan { script: command.into(), standing: Standing::Permitted, question };
    let unasked = |standing| Plan { script: shell::with_inert_git(command), standing, question: None };
    let mut plan = match mode {
        ExecMode::Deny => return Err("Commands are switched off. Use the other tools.".into()),
        ExecMode::Full => as_written(None),
        ExecMode::Ask | ExecMode::Allowlist => match classify() {
            Verdict::ReadOnly => unasked(Standing::ReadOnly),
            Verdict::Allowlisted => unasked(Standing::Permitted),
            Verdict::Other(why) if mode == ExecMode::Ask => as_written(Some(why)),
            Verdict::Other(why) => {
                return Err(format!("Not run: {why} Only read-only and allowlisted commands run here.").into());
            }
        },
    };
    if lacks_confinement {
        plan.question = Some("This machine cannot confine commands: it could reach all that Hangar's user can.".into());
    }
    Ok(plan)
}

#[async_trait(?Send)]
impl Tool for Exec {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_offered(&self, turn: &TurnContext) -> bool {
        mode(turn) != ExecMode::Deny
    }

    async fn clearance(&self, turn: &TurnContext, arguments: &Value) -> Result<Clearance, ToolError> {
        let (launcher, command) = (self.launchers.choose(turn)?, Arguments::read(arguments)?.command);
        Ok(match Self::plan(turn, &*launcher, &command)?.question {
            None => Clearance::Granted,
            Some(reason) => {
                let remember = Remember::IfAlways { subject: command, launcher: launcher.name().into() };
                Clearance::Ask { reason, remember }
            }
        })
    }

    async fn run(&self, call: &Call<'_>, arguments: Value) -> ToolResult {
        let Arguments { command, timeout_seconds, background } = Arguments::read(&arguments)?;
        let (turn, session, in_background) = (call.turn, &call.turn.session, background == Some(true));
        let launcher = self.launchers.choose(turn)?;
        let Plan { script, standing, question } = Self::plan(turn, &*launcher, &command)?;
        if question.is_some() && !call.approved {
            return Err("Not run: the command needs approval. Call again to ask for it.".into());
        }
        if in_background {
            self.jobs.check_room(&session.id)?;
        }
        let revoked = turn.sender.token.as_ref().map(|token| turn.streams.rights_change(token.to_string()));
        let github = github_identity::for_command(turn, standing).await?;
        let hold = github.as_ref().map(|credential| credential.hold.clone());
        let variables = match Placement::of(turn) {
            Placement::Sandbox | Placement::Worker { is_sandbox: true } => {
                turn.agent().setting(|agent| &agent.sandbox.env)
            }
            _ => turn.setting(|tools| &tools.exec.env),
        };
        let mut variables = variables.cloned().unwrap_or_default();
        variables.retain(|_, value| !turn.config.gateway.control_ui.github.is_in(value));
        let launch = Launch {
            script,
            session: session.id.clone(),
            workspace: session.workspace.path.clone(),
            mirror: session.workspace.checkout.as_ref().map(|checkout| turn.state.mirror(&checkout.mirror)),
            standing,
            github,
            variables,
            readable: turn.setting(|tools| &tools.exec.readable).cloned().unwrap_or_default(),
            writable: turn.setting(|tools| &tools.exec.caches).cloned().unwrap_or_default(),
        };
        let usual = match in_background {
            true => BACKGROUND_TIMEOUT,
            false => turn.setting(|tools| &tools.exec.timeout_seconds).copied().unwrap_or(TIMEOUT),
        };
        let job = Job::watch(launcher.launch(launch).await?, timeout_seconds.unwrap_or(usual).0, turn.secrets.clone());
        revoked.into_iter().for_each(|revoked| job.stop_at(revoked));
        let is_bound = hold.map(|hold| job.keep(hold)).is_some();
        // Not a count, which after a restart would give an old id to a new command.
        let id = format!("{:08x}", uuid::Uuid::new_v4().as_fields().0);
        let started = Started { id, command, standing, is_bound, launcher, in_background, job };
        let started = self.jobs.add(&session.id, started);
        if in_background {
            return Ok(format!("[Running as process {}]", started.id).into());
        }
        let _stop = started.job.stop_on_drop();
        started.job.close_input().await;
        let failed = started.job.ended().await != Ending::Exited(0);
        let mut report = self.jobs.report(&session.id, &started);
        if failed && report.contains("Permission denied") {
            report +=
                "\n[Commands are confined: use the workspace, $HOME and $TMPDIR. Only the operator can add paths.]";
        }
        Ok(report.into())
    }

    async fn release(&self, session: &SessionId) {
        self.jobs.stop_all(session).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcomes(mode: ExecMode, lacks_confinement: bool) -> [&'static str; 3] {
        [Verdict::ReadOnly, Verdict::Allowlisted, Verdict::Other(String::new())].map(|verdict| {
            match plan("command", mode, || verdict, lacks_confinement) {
                Err(_) => "refused",
                Ok(Plan { question: Some(_), .. }) => "asks",
                Ok(Plan { standing: Standing::ReadOnly, .. }) => "reads",
                Ok(_) => "runs",
            }
        })
    }

    #[test]
    fn the_mode_decides_what_runs_unasked() {
        assert_eq!(outcomes(ExecMode::Deny, false), ["refused"; 3]);
        assert_eq!(outcomes(ExecMode::Allowlist, false), ["reads", "runs", "refused"]);
        assert_eq!(outcomes(ExecMode::Ask, false), ["reads", "runs", "asks"]);
        assert_eq!(outcomes(ExecMode::Full, false), ["runs"; 3]);
    }

    #[test]
    fn where_the_kernel_cannot_confine_nothing_runs_unasked() {
        assert_eq!(outcomes(ExecMode::Allowlist, true), ["asks", "asks", "refused"]);
        assert_eq!(outcomes(ExecMode::Ask, true), ["asks"; 3]);
        assert_eq!(outcomes(ExecMode::Full, true), ["asks"; 3]);
    }
}
