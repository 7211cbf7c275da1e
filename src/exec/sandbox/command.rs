//! One command in a container. The engine's client only carries its input and output: a keeper inside ends it.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::AsyncWriteExt;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::container::Lease;
use super::engine::{Engine, PATIENCE};
use crate::child::OwnedChild;
use crate::exec::host::join_output;
use crate::exec::{Launch, Process, Running};
use crate::secret::Secret;

const KEEPER: &str = include_str!("keeper.bash");
/// Signals the keeper whose id is `$1`.
const STOPPER: &str = r#"for folder in /proc/[0-9]*; do
    mapfile -d '' words <"$folder/cmdline" && [[ ${words[3]} == "$1" ]] && kill -TERM "${folder#/proc/}"
done"#;
/// A keeper that takes longer was stopped by its command, or the container has no room for another process.
const GIVE_UP: Duration = Duration::from_secs(10);

struct Contained {
    /// Dropping it stops the command.
    running: Option<DropGuard>,
    ended: oneshot::Receiver<io::Result<i32>>,
}

pub async fn start(
    engine: Engine,
    lease: Lease,
    launch: &Launch,
    variables: &BTreeMap<String, Secret>,
) -> io::Result<Running> {
    let id = uuid::Uuid::new_v4().to_string();
    let mut command = engine.bash(&lease.name, &launch.workspace, KEEPER, &[&id, &launch.script]);
    let output = join_output(&mut command)?;
    let mut client = OwnedChild::spawn(&mut command)?;
    drop(command);
    let mut input = client.child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;

    let (stop, (announce, ended)) = (CancellationToken::new(), oneshot::channel());
    let process = Contained { running: Some(stop.clone().drop_guard()), ended };
    tokio::spawn(async move { announce.send(see_out(engine, lease, client, &id, stop).await) });

    // An engine would show them in its arguments, or keep them in its files.
    let preamble: String = variables.iter().map(|(name, value)| format!("{name}={}\0", value.expose())).collect();
    // Where the client has failed already, its output says why.
    timeout(PATIENCE, input.write_all((preamble + "\0").as_bytes())).await?.ok();
    Ok(Running { input: Box::new(input), output: Box::new(output), process: Box::new(process) })
}

async fn see_out(
    engine: Engine,
    lease: Lease,
    mut client: OwnedChild,
    id: &str,
    stop: CancellationToken,
) -> io::Result<i32> {
    // Again and again, since the keeper may not have started yet.
    let signal = async {
        loop {
            let mut stopper = engine.bash(&lease.name, Path::new("/"), STOPPER, &["stopper", id]);
            stopper.stdout(Stdio::null()).stderr(Stdio::null()).status().await.ok();
            sleep(Duration::from_secs(1)).await;
        }
    };
    let insist = async {
        stop.cancelled().await;
        timeout(GIVE_UP, signal).await.ok();
    };
    let code = tokio::select! {
        status = client.child.wait() => status?.code(),
        () = insist => None,
    };
    if code.is_none() {
        lease.close();
        lease.gone.cancelled().await;
    } else if code == Some(128 + libc::SIGKILL) && lease.commands() == 1 {
        // It may be the keeper that was killed, with its work undone. Otherwise the next keeper does it.
        lease.retire();
    }
    code.filter(|_| !lease.is_closing())
        .or(stop.is_cancelled().then_some(128 + libc::SIGKILL))
        .ok_or_else(|| io::Error::other("the container, or the engine's client, ended first"))
}

#[async_trait]
impl Process for Contained {
    fn stop(&mut self) {
        self.running = None;
    }

    async fn wait(&mut self) -> io::Result<i32> {
        (&mut self.ended).await.map_err(io::Error::other)?
    }
}
