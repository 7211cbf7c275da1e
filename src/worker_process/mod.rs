//! `hangar worker`: dials its gateway, and does what it is asked until the connection ends.
//!
//! It decides nothing. The gate has passed each call on the gateway, and the tools and the launcher are the host's own.

mod commands;
mod dial;
mod folder;
mod workspace;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::{SinkExt, Stream, StreamExt};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::commands::Commands;
use self::folder::Folder;
use self::workspace::Workspace;
use crate::error::{Code, OrProblem, Result};
use crate::secret::Secrets;
use crate::tools::{ToolError, Viewer, run_file_tool};
use crate::workers::launcher::Envelope;
use crate::workers::protocol::{Frame, NOTICE, Request};

const FIRST_SILENCE: Duration = Duration::from_mins(2);
const QUEUED_ANSWERS: usize = 16;

type Answer = Result<(Value, Vec<u8>)>;

struct Desk {
    folder: Folder,
    secrets: Secrets,
    commands: Commands,
    workspace: Mutex<Workspace>,
    answers: mpsc::Sender<Bytes>,
    /// The requests that are being worked on.
    open: RefCell<HashMap<u64, CancellationToken>>,
    tasks: TaskTracker,
}

/// Works in a folder of its own under `parent`, and leaves nothing there.
pub async fn run(envelope: Envelope, parent: &Path, stop: impl Future<Output = ()>) -> Result<()> {
    // So that no command of the same user reads this process's memory or environment.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
        .or_problem(Code::Internal, "cannot hide this process's memory")?;
    let (folder, secrets, (answers, mut to_send)) =
        (Folder::make(parent)?, Secrets::default(), mpsc::channel(QUEUED_ANSWERS));
    let desk = Rc::new(Desk {
        commands: Commands::new(&folder, secrets.clone()),
        workspace: Workspace::new(&folder).into(),
        folder,
        secrets,
        answers,
        open: RefCell::default(),
        tasks: TaskTracker::new(),
    });
    let serve = async {
        let (mut sink, requests) = dial::connect(&envelope).await?.split();
        tracing::info!(folder = %desk.folder.state.root().display(), "connected");
        let send = async {
            while let Some(answer) = to_send.recv().await
                && sink.send(Message::Binary(answer)).await.is_ok()
            {}
        };
        tokio::select! {
            () = send => Ok(()),
            ended = desk.attend(requests) => ended,
        }
    };
    let ended = tokio::select! {
        ended = serve => ended,
        () = stop => Ok(()),
    };
    drop(to_send);
    desk.open.borrow().values().for_each(CancellationToken::cancel);
    desk.tasks.close();
    tokio::join!(desk.commands.stop(|_| true), desk.tasks.wait());
    desk.folder.remove().and(ended)
}

impl Desk {
    async fn attend(
        self: &Rc<Self>,
        mut messages: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
    ) -> Result<()> {
        let mut silence = FIRST_SILENCE;
        loop {
            let next = tokio::time::timeout(silence, messages.next()).await;
            let message = match next.or_problem(Code::ServerUnreachable, "the gateway went silent")? {
                Some(Ok(Message::Binary(message))) => message,
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                _ => return Ok(()),
            };
            let garbled = || Code::ServerUnreachable.because("the gateway sent a garbled request");
            let Frame { id, json, payload } = Frame::decode(message).ok_or_else(garbled)?;
            let request = serde_json::from_slice(&json).map_err(|_| garbled())?;
            match request {
                Request::Heartbeat(longest) => silence = longest,
                // These take effect in the order sent, and whole.
                Request::Cancel(_)
                | Request::Grant(_)
                | Request::Launch(..)
                | Request::Stop(_)
                | Request::Forget(_) => {}
                _ => {
                    self.begin(id, request, payload);
                    continue;
                }
            }
            self.reply(id, self.answer(request, payload).await).await;
        }
    }

    fn begin(self: &Rc<Self>, id: u64, request: Request, payload: Bytes) {
        let (desk, cancelled) = (self.clone(), CancellationToken::new());
        self.open.borrow_mut().insert(id, cancelled.clone());
        self.tasks.spawn_local(async move {
            let answer = cancelled.run_until_cancelled(desk.answer(request, payload)).await;
            desk.open.borrow_mut().remove(&id);
            desk.reply(id, answer.unwrap_or_else(|| Err(Code::Internal.because("cancelled")))).await;
        });
    }

    async fn reply(&self, id: u64, answer: Answer) {
        let (body, payload) = match answer {
            Ok((value, payload)) => (Ok(value), payload),
            Err(problem) => (Err(problem.detail), Vec::new()),
        };
        if let Some(message) = Frame::encode(id, &body, &payload).ok().filter(|_| id != NOTICE) {
            self.answers.send(message).await.ok();
        }
    }

    async fn answer(&self, request: Request, payload: Bytes) -> Answer {
        let (commands, workspace) = (&self.commands, || self.workspace.lock());
        match request {
            Request::Heartbeat(_) => plain(()),
            Request::Cancel(id) => plain(self.open.borrow().get(&id).map(CancellationToken::cancel)),
            Request::Grant(identity) => commands.grant(identity).await.and_then(plain),
            Request::Tool { name, arguments, sees_images } => self.run_tool(&name, arguments, sees_images).await,
            Request::Launch(id, command) => commands.launch(id, command).await.and_then(plain),
            Request::Read(id) => Ok((Value::Null, commands.get(id)?.read().await)),
            Request::Write(id) => commands.get(id)?.write(&payload).await.and_then(plain),
            Request::Wait(id) => commands.get(id)?.wait().await.and_then(plain),
            Request::Stop(id) => commands.get(id).map(|command| command.stop()).and_then(plain),
            Request::Forget(id) => commands.forget(id).and_then(plain),
            Request::Upload(offset) => workspace().await.upload(offset, payload).await.and_then(plain),
            Request::Fetch(handover, upstream) => {
                workspace().await.fetch(*handover, upstream, commands.has_identity()).await.and_then(plain)
            }
            Request::TakeHistory => workspace().await.take_history().await.and_then(plain),
            Request::TakeFiles => workspace().await.take_files().await.and_then(plain),
            Request::Collect(most_bytes) => workspace().await.collect(most_bytes).await.and_then(plain),
            Request::Download(offset) => Ok((Value::Null, workspace().await.download(offset).await?)),
            Request::Accepted => workspace().await.accepted().and_then(plain),
        }
    }

    async fn run_tool(&self, name: &str, arguments: Value, sees_images: bool) -> Answer {
        let viewer = Viewer { secrets: self.secrets.clone(), sees_images };
        let (text, image) = match run_file_tool(name, self.folder.workspace(), viewer, arguments).await {
            Ok(mut output) => (Ok(output.text), output.images.pop()),
            Err(ToolError(why)) => (Err(why), None),
        };
        let image = image.and_then(|image| BASE64_STANDARD.decode(image.base64).ok());
        Ok((serde_json::to_value(text)?, image.unwrap_or_default()))
    }
}

fn plain(value: impl Serialize) -> Answer {
    Ok((serde_json::to_value(value)?, Vec::new()))
}
