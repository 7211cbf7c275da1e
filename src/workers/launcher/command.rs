//! Starts a worker with the operator's own command, such as `ssh`, which gets the envelope on its standard input.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{Envelope, Launched, WorkerLauncher};
use crate::error::{Code, OrProblem, Result};
use crate::secret::Secret;

/// What `ssh` and its like need in order to find their keys and settings.
const INHERITED: [&str; 7] = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR", "SSH_AUTH_SOCK"];
const COMPLAINT_BYTES: usize = 2 << 10;
/// For the worker to end its commands and remove its folder.
const TIME_TO_LEAVE: Duration = Duration::from_secs(30);

pub struct CommandLauncher {
    pub words: Vec<String>,
    pub env: BTreeMap<String, Secret>,
}

/// Not an `OwnedChild`: a worker that was killed with Hangar would leave its folder, and a token in it.
struct Started {
    child: Child,
    last_words: AbortOnDropHandle<String>,
}

#[async_trait(?Send)]
impl WorkerLauncher for CommandLauncher {
    async fn start(&self, name: &str, envelope: &Envelope) -> Result<Box<dyn Launched>> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir("/").process_group(0).env_clear();
        command.envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs(self.env.iter().map(|(name, value)| (name, value.expose()))).env("HANGAR_WORKER_NAME", name);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let doing = format!("cannot run {}", self.words[0]);
        let spawn = move || command.spawn().or_problem(Code::WorkerNotStarted, doing);
        let mut child = crate::files::off_thread(spawn).await?;
        let (mut input, stderr) = child.stdin.take().zip(child.stderr.take()).expect("the pipes that were asked for");
        // Where the command does not read it, its end says why.
        input.write_all(envelope.to_line().as_bytes()).await.ok();
        Ok(Box::new(Started { child, last_words: AbortOnDropHandle::new(tokio::spawn(last_words(stderr))) }))
    }

    /// There are none: such a worker leaves nothing that the next on its machine does not clear.
    async fn remove_orphans(&self, _: &dyn for<'a> Fn(&'a str) -> bool) -> Result<()> {
        Ok(())
    }
}

#[async_trait(?Send)]
impl Launched for Started {
    async fn gone(&mut self) -> String {
        let status = self.child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        match timeout(Duration::from_secs(1), &mut self.last_words).await {
            Ok(Ok(words)) if !words.is_empty() => format!("{status}, after it said: {words}"),
            _ => status,
        }
    }

    async fn remove(mut self: Box<Self>) -> Result<()> {
        if timeout(TIME_TO_LEAVE, self.child.wait()).await.is_err()
            && let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed()))
        {
            kill_process_group(group, Signal::KILL).or_problem(Code::Internal, "cannot end a worker's command")?;
        }
        Ok(())
    }
}

/// The last whole lines. Half a line may hold half a secret, which masking would miss.
async fn last_words(mut stderr: ChildStderr) -> String {
    let (mut tail, mut chunk, mut was_cut) = (Vec::new(), vec![0; COMPLAINT_BYTES], false);
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        tail.extend(&chunk[..length]);
        was_cut |= tail.drain(..tail.len().saturating_sub(COMPLAINT_BYTES)).count() > 0;
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    String::from_utf8_lossy(&tail)
        .lines()
        .skip(was_cut.into())
        .collect::<Vec<_>>()
        .join(" ")
        .trim()
        .trim_end_matches('.')
        .into()
}
