//! The launcher that runs commands on a session's worker.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream;
use tokio::io::{AsyncReadExt, DuplexStream};
use tokio_util::io::StreamReader;

use super::protocol::{Command, CommandId, Request};
use super::{Link, Seat};
use crate::error::Result;
use crate::exec::{Launch, Launcher, Process, Running, Standing};

const INPUT_BYTES: usize = 64 << 10;
/// Longer than the host's launcher takes to end a command's tree.
const LONGEST_STOP: Duration = Duration::from_secs(30);

pub struct OnWorker {
    seat: Arc<Seat>,
    name: String,
}

/// The worker forgets the command, and so stops it, when this is dropped.
struct Handle {
    link: Link,
    id: CommandId,
}

struct Remote {
    handle: Arc<Handle>,
    is_stopping: bool,
}

impl OnWorker {
    pub fn new(seat: Arc<Seat>) -> Self {
        let name = format!("{}worker {}", if seat.profile.confine { "" } else { "unconfined " }, seat.name);
        Self { seat, name }
    }
}

#[async_trait(?Send)]
impl Launcher for OnWorker {
    fn name(&self) -> &str {
        &self.name
    }

    /// A worker that cannot confine a command refuses it.
    fn lacks_confinement(&self) -> bool {
        false
    }

    async fn launch(&self, launch: Launch) -> Result<Running> {
        let (link, profile) = (self.seat.link().await?, &self.seat.profile);
        let is_read_only = launch.standing == Standing::ReadOnly;
        let variables = launch.variables.iter().filter(|_| !is_read_only);
        let command = Command {
            is_read_only,
            is_bound: launch.binding().is_some(),
            confine: profile.confine,
            variables: variables.map(|(name, value)| (name.clone(), value.expose().into())).collect(),
            readable: profile.readable.clone(),
            writable: profile.caches.clone(),
            script: launch.script,
        };
        let handle = Arc::new(Handle { id: link.next_id(), link });
        handle.link.ask::<()>(Request::Launch(handle.id, command)).await?;

        let (input, to_forward) = tokio::io::duplex(INPUT_BYTES);
        tokio::spawn(forward_input(handle.link.clone(), handle.id, to_forward));
        let output = stream::unfold(handle.clone(), async |handle| {
            let chunk = handle.link.chunk(Request::Read(handle.id)).await.ok().filter(|chunk| !chunk.is_empty())?;
            Some((io::Result::Ok(chunk), handle))
        });
        Ok(Running {
            input: Box::new(input),
            output: Box::new(StreamReader::new(Box::pin(output))),
            process: Box::new(Remote { handle, is_stopping: false }),
        })
    }
}

async fn forward_input(link: Link, id: CommandId, mut input: DuplexStream) {
    loop {
        let mut chunk = Vec::with_capacity(INPUT_BYTES);
        input.read_buf(&mut chunk).await.ok();
        if link.exchange::<()>(Request::Write(id), &chunk).await.is_err() || chunk.is_empty() {
            return;
        }
    }
}

#[async_trait]
impl Process for Remote {
    fn stop(&mut self) {
        self.is_stopping = true;
        self.handle.link.tell(&Request::Stop(self.handle.id));
    }

    async fn wait(&mut self) -> io::Result<i32> {
        let (Handle { link, id }, limit) = (&*self.handle, if self.is_stopping { LONGEST_STOP } else { Duration::MAX });
        link.within(limit, link.ask(Request::Wait(*id))).await.flatten().map_err(io::Error::other)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.link.tell(&Request::Forget(self.id));
    }
}
