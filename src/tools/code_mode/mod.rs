//! `run_code`: JavaScript that calls the catalogue, with no I/O but the gate.

pub mod engine;

use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_util::codec::{FramedRead, LinesCodec};

use self::engine::{Reply, Script, Step};
use super::external::{self, RESULT_BYTES};
use super::{Call, Effect, Group, Tool, ToolResult, ToolSpec, TurnContext, arguments, search};
use crate::child::OwnedChild;
use crate::config::Seconds;

pub const NAME: &str = "run_code";

const TIME: Seconds = Seconds::of(10);
const MEMORY_BYTES: usize = 64 << 20;
const STEP_BYTES: usize = 8 << 20;
const MOST_CALLS: usize = 1000;
const ENGINE_FAILED: &str = "The script's engine failed. Call the tools directly.";

static ENGINES: Semaphore = Semaphore::const_new(64);

pub struct RunCode(ToolSpec);

impl Default for RunCode {
    fn default() -> Self {
        let description = "Run the body of an async JavaScript function, to chain tool calls or filter their results. \
            `await tools[name](args)` calls any tool, shown or not, and returns its text or throws. \
            You get only what you `return` or `console.log`. There is no import, fetch, timer or file access.";
        let parameters =
            json!({ "type": "object", "properties": { "code": { "type": "string" } }, "required": ["code"] });
        Self(ToolSpec::new(NAME, Group::Meta, Effect::Reads, description, parameters))
    }
}

#[derive(Deserialize)]
struct Arguments {
    code: String,
}

#[async_trait(?Send)]
impl Tool for RunCode {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn is_offered(&self, turn: &TurnContext) -> bool {
        turn.setting(|tools| &tools.code_mode.enabled) == Some(&true)
    }

    async fn run(&self, call: &Call<'_>, given: Value) -> ToolResult {
        let turn = call.turn;
        let names = call.gate.permitted().into_iter().map(|tool| tool.name.clone());
        let script = Script {
            code: arguments::<Arguments>(&given)?.code,
            names: names.filter(|name| name != NAME && name != search::CALL).collect(),
            memory: turn.setting(|tools| &tools.code_mode.memory_bytes).map_or(MEMORY_BYTES, |bytes| bytes.get()),
        };
        let time = turn.setting(|tools| &tools.code_mode.timeout_seconds).unwrap_or(&TIME).0;
        let mut printed = String::new();
        let outcome = serve(&script, call, time, &mut printed).await;
        let clipped = |text| external::clipped(text, &turn.secrets);
        match outcome {
            Ok(()) if printed.is_empty() => Ok("The script gave nothing. Use `return` or `console.log`.".into()),
            Ok(()) => Ok(clipped(printed.trim_end().into()).into()),
            Err(why) => Err(format!("{}{}", clipped(printed), clipped(why)).into()),
        }
    }
}

/// The clock stops during a call, which may wait for a person. Returning, or being dropped, kills the engine.
async fn serve(script: &Script, call: &Call<'_>, time: Duration, printed: &mut String) -> Result<(), String> {
    let _permit = ENGINES.try_acquire().map_err(|_| "Too many scripts are running. Try again soon.")?;
    let mut engine = start_engine().map_err(|error| format!("The script could not start: {error}."))?;
    let (mut stdin, stdout) = engine.child.stdin.take().zip(engine.child.stdout.take()).ok_or(ENGINE_FAILED)?;
    let mut steps = FramedRead::new(stdout, LinesCodec::new_with_max_length(STEP_BYTES));
    let mut tell = async |line: Value| stdin.write_all(format!("{line}\n").as_bytes()).await.map_err(|_| ENGINE_FAILED);
    tell(json!(script)).await?;
    let (mut deadline, mut calls) = (Instant::now() + time, 0);
    while Instant::now() < deadline
        && let Ok(line) = timeout_at(deadline, steps.next()).await
    {
        let line = line.ok_or(ENGINE_FAILED)?.map_err(|_| "The script passed on too much at once. Send less.")?;
        match serde_json::from_str(&line).map_err(|_| ENGINE_FAILED)? {
            Step::Print(_) if printed.len() > RESULT_BYTES => {}
            Step::Print(line) => printed.extend([&line, "\n"]),
            Step::Call { .. } if calls == MOST_CALLS => {
                return Err(format!("The script was stopped after {MOST_CALLS} tool calls. Do less in one."));
            }
            Step::Call { name, arguments } => {
                let began = Instant::now();
                let result = call.gate.call(&name, serde_json::from_str(&arguments).unwrap_or_default()).await;
                let reply: Reply = result.map(|output| output.text).map_err(|error| error.0);
                tell(json!(reply)).await?;
                (deadline, calls) = (deadline + began.elapsed(), calls + 1);
            }
            Step::End(outcome) => return outcome,
        }
    }
    Err(format!("The script was stopped after {time:?} of computing. Do less in one."))
}

fn start_engine() -> std::io::Result<OwnedChild> {
    // Linux can still run a binary that an upgrade has replaced.
    let hangar = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(hangar);
    command.arg("script").env_clear().current_dir("/");
    OwnedChild::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()))
}
