//! The `process` tool: polls, feeds and ends the commands that `exec` left in the background.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::exec::{mode, mode_under};
use super::github_identity::may_hold_token;
use super::jobs::{Jobs, Started};
use super::placement::Launchers;
use super::{Call, Clearance, Effect, Group, Remember, Tool, ToolError, ToolResult, ToolSpec, TurnContext, arguments};
use crate::config::{ExecMode, Seconds};
use crate::exec::Standing;

const WAIT: Seconds = Seconds::of(1);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

const DESCRIPTION: &str = "Attend to background commands from `exec`: list them, poll one, write to its input, or \
    kill it. Returns the output since the last call, and the exit code once it has ended.";

pub struct Process {
    spec: ToolSpec,
    launchers: Rc<Launchers>,
    jobs: Rc<Jobs>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Arguments {
    action: Action,
    id: Option<String>,
    input: Option<String>,
    close_input: Option<bool>,
    wait_seconds: Option<Seconds>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Poll,
    Write,
    Kill,
}

impl Process {
    pub fn new(launchers: Rc<Launchers>, jobs: Rc<Jobs>) -> Self {
        let parameters = json!({
            "type": "object",
            "properties": {
                "action": { "type": "string", "enum": ["list", "poll", "write", "kill"] },
                "id": { "type": "string" },
                "input": { "type": "string", "description": "For write. Include the newline." },
                "closeInput": { "type": "boolean", "description": "For write: then send end of file." },
                "waitSeconds": { "type": "number", "description": "Wait for it to end: default 1, at most 300." },
            },
            "required": ["action"],
        });
        Self { spec: ToolSpec::new("process", Group::Runtime, Effect::Acts, DESCRIPTION, parameters), launchers, jobs }
    }

    fn find(&self, turn: &TurnContext, given: &Arguments) -> Result<Rc<Started>, ToolError> {
        let id = given.id.as_ref().ok_or("Give the `id` that `exec` returned, or use the action `list`.")?;
        let found = self.jobs.in_background(&turn.session.id).into_iter().find(|started| started.id == *id);
        let started = found
            .ok_or_else(|| format!("No process {id:.20}: it has ended, or never ran here. Use the action `list`."))?;
        if started.is_bound && !may_hold_token(turn) {
            return Err("That command holds a GitHub token, and this turn's sender may not use one. Leave it.".into());
        }
        if started.launcher.name() != self.launchers.choose(turn)?.name() {
            return Err("That command runs where this turn's commands may not. Leave it.".into());
        }
        Ok(started)
    }

    fn list(&self, turn: &TurnContext) -> String {
        let line = |started: &Rc<Started>| format!("{} [{}] {:.200}", started.id, started.state(), started.command);
        let lines: Vec<_> = self.jobs.in_background(&turn.session.id).iter().map(line).collect();
        if lines.is_empty() { "No background commands.".into() } else { lines.join("\n") }
    }
}

#[async_trait(?Send)]
impl Tool for Process {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_offered(&self, turn: &TurnContext) -> bool {
        mode(turn) != ExecMode::Deny
    }

    /// To a shell or an interpreter, input is as good as a new command.
    async fn clearance(&self, turn: &TurnContext, value: &Value) -> Result<Clearance, ToolError> {
        self.launchers.choose(turn)?;
        let given: Arguments = arguments(value)?;
        let input = given.input.as_deref().unwrap_or_default();
        if given.action != Action::Write || input.is_empty() {
            return Ok(Clearance::Granted);
        }
        let started = self.find(turn, &given)?;
        match mode_under(turn, &*started.launcher) {
            ExecMode::Full if !started.launcher.lacks_confinement() => Ok(Clearance::Granted),
            _ if started.standing == Standing::ReadOnly => Ok(Clearance::Granted),
            ExecMode::Ask | ExecMode::Full => Ok(Clearance::Ask {
                reason: format!("It is input for `{:.200}`, which may run it.", started.command),
                remember: Remember::IfAlways {
                    subject: json!({ "command": started.command, "input": input }).to_string(),
                    launcher: started.launcher.name().into(),
                },
            }),
            _ => Err("Input cannot be checked against the allowlist. Give the command a file with `<` instead.".into()),
        }
    }

    async fn run(&self, call: &Call<'_>, value: Value) -> ToolResult {
        let given: Arguments = arguments(&value)?;
        if given.action == Action::List {
            return Ok(self.list(call.turn).into());
        }
        let started = self.find(call.turn, &given)?;
        call.turn.rejoin_worker().await?;
        let mut wait = given.wait_seconds.unwrap_or(WAIT).0;
        if given.action == Action::Kill {
            started.job.stop();
            wait = LONGEST_WAIT;
        } else if given.action == Action::Write {
            timeout(WRITE_TIMEOUT, started.job.write(given.input.as_deref().unwrap_or_default()))
                .await
                .map_err(|_| "The command is not reading, and may have part of the input. Poll it or kill it.")?
                .map_err(|_| "The command's input is closed. Poll it to see how it stands.")?;
            if given.close_input == Some(true) {
                started.job.close_input().await;
            }
        }
        timeout(wait.min(LONGEST_WAIT), started.job.ended()).await.ok();
        Ok(self.jobs.report(&call.turn.session.id, &started).into())
    }
}
