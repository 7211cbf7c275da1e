//! A JSON-RPC client for one runtime process.
//!
//! GitHub's Rust SDK passes all sessions' events through one lossy broadcast channel, so a burst of deltas can drop
//! another session's `session.idle`. Here each session has its own channel, and a full one pauses the pipe instead.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, OptionFuture};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::codec::FramedRead;
use tokio_util::sync::CancellationToken;

use super::events::{self, RuntimeEvent};
use super::frames::{self, Frames};
use crate::error::{Code, Problem, Result};
use crate::records::RuntimeSessionId;

const EVENTS_QUEUED: usize = 256;
const FRAMES_QUEUED: usize = 256;

/// Answers a conversation's native hooks: from a hook's type and input, its output.
pub type HookServer = Arc<dyn Fn(&str, Fields) -> BoxFuture<'static, Option<Fields>> + Send + Sync>;
type Fields = Map<String, Value>;

pub struct Connection {
    outgoing: mpsc::Sender<Vec<u8>>,
    next_id: AtomicU64,
    calls: Mutex<HashMap<u64, oneshot::Sender<Result<Value>>>>,
    listeners: Mutex<HashMap<RuntimeSessionId, Listener>>,
    hook_servers: Mutex<HashMap<RuntimeSessionId, HookServer>>,
    /// Cancelling it disconnects the process.
    pub closed: CancellationToken,
    patience: Duration,
}

struct Listener {
    events: mpsc::Sender<RuntimeEvent>,
    last_heard: Instant,
    hears_everything: bool,
}

#[derive(Deserialize)]
struct Incoming {
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    result: Value,
    error: Option<CallError>,
}

#[derive(Deserialize)]
struct CallError {
    message: String,
}

pub fn crashed() -> Problem {
    Code::RuntimeCrashed.because("the Copilot runtime's process ended or hung")
}

pub fn silent(patience: Duration) -> Problem {
    Code::TurnSilent.because(format!("neither the model nor the runtime said anything for {patience:?}"))
}

impl Connection {
    pub fn open(stdin: ChildStdin, stdout: ChildStdout, patience: Duration) -> Arc<Self> {
        let (outgoing, frames) = mpsc::channel(FRAMES_QUEUED);
        let closed = CancellationToken::new();
        let connection = Arc::new(Self {
            outgoing,
            next_id: 1.into(),
            calls: Mutex::default(),
            listeners: Mutex::default(),
            hook_servers: Mutex::default(),
            closed: closed.clone(),
            patience,
        });
        let reader = connection.clone();
        tokio::spawn(async move {
            // A panic here must close the connection too.
            let _close = closed.drop_guard_ref();
            let result = tokio::select! {
                result = reader.read(stdout) => result,
                result = write(frames, stdin) => result,
                () = closed.cancelled() => Ok(()),
            };
            if let Err(error) = result {
                tracing::warn!(%error, "lost the connection to a runtime process");
            }
        });
        connection
    }

    /// Makes a call that a healthy runtime answers promptly. `RUNTIME_CRASHED` means that no answer came.
    pub async fn call(&self, method: &str, params: Value) -> Result<Value> {
        let unanswered = || {
            Code::RuntimeCrashed.because(format!("the Copilot runtime did not answer {method} in {:?}", self.patience))
        };
        timeout(self.patience, self.call_slow(method, params)).await.map_err(|_| unanswered())?
    }

    /// Makes a call that may wait for a model.
    pub async fn call_slow(&self, method: &str, params: Value) -> Result<Value> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (reply, answer) = oneshot::channel();
        self.calls.lock().insert(id, reply);
        let exchange = async {
            let frame = frames::encode(&json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
            self.outgoing.send(frame).await.ok()?;
            answer.await.ok()
        };
        self.closed.run_until_cancelled(exchange).await.flatten().ok_or_else(crashed)?
    }

    /// Delivers a session's events from now on. The holder must keep reading them while it waits for a call.
    pub fn listen(self: &Arc<Self>, session: &RuntimeSessionId) -> Events {
        let (events, receiver) = mpsc::channel(EVENTS_QUEUED);
        self.listeners
            .lock()
            .insert(session.clone(), Listener { events, last_heard: Instant::now(), hears_everything: false });
        Events { connection: self.clone(), session: session.clone(), receiver }
    }

    /// Unlike a listener, a server outlasts its turn: a conversation's last hook comes when it is unloaded.
    pub fn serve_hooks(&self, session: &RuntimeSessionId, server: Option<HookServer>) {
        match server {
            Some(server) => self.hook_servers.lock().insert(session.clone(), server),
            None => self.hook_servers.lock().remove(session),
        };
    }

    /// In a task of its own, so that a slow hook holds up no other session.
    fn answer_hook(&self, id: Value, mut params: Value) {
        let server = params["sessionId"].as_str().and_then(|id| self.hook_servers.lock().get(&id.into()).cloned());
        let input = serde_json::from_value(params["input"].take()).unwrap_or_default();
        let output = server.map(|server| server(params["hookType"].as_str().unwrap_or_default(), input));
        let outgoing = self.outgoing.clone();
        tokio::spawn(async move {
            let result = json!({ "output": OptionFuture::from(output).await.flatten() });
            outgoing.send(frames::encode(&json!({ "jsonrpc": "2.0", "id": id, "result": result }))).await.ok();
        });
    }

    async fn read(&self, stdout: ChildStdout) -> io::Result<()> {
        let mut frames = FramedRead::with_capacity(stdout, Frames, 64 << 10);
        while let Some(frame) = frames.next().await.transpose()? {
            if !self.can_skip(&frame) {
                self.dispatch(frames::parse(&frame)?).await;
            }
        }
        Ok(())
    }

    /// Most frames are diagnostics, some as long as the whole conversation. They only show that a session is alive.
    fn can_skip(&self, frame: &[u8]) -> bool {
        if frame.starts_with(br#"{"jsonrpc":"2.0","method":"session.lifecycle""#) {
            return true;
        }
        let Some(params) = frame.strip_prefix(br#"{"jsonrpc":"2.0","method":"session.event","#) else { return false };
        let (session, kind) = (frames::peek(params, r#""sessionId":""#), frames::peek(params, r#""event":{"type":""#));
        let Some((session, kind)) = session.zip(kind) else { return false };
        if events::is_wanted(kind) && !events::is_on_request(kind) {
            return false;
        }
        let mut listeners = self.listeners.lock();
        let Some(listener) = listeners.get_mut(&session.into()) else { return true };
        listener.last_heard = Instant::now();
        !(listener.hears_everything && events::is_on_request(kind))
    }

    fn heard_from(&self, session: &RuntimeSessionId) -> Option<mpsc::Sender<RuntimeEvent>> {
        let mut listeners = self.listeners.lock();
        let listener = listeners.get_mut(session)?;
        listener.last_heard = Instant::now();
        Some(listener.events.clone())
    }

    async fn dispatch(&self, mut message: Incoming) {
        match (message.method.as_deref(), message.id) {
            (Some("session.event"), None) => {
                let listener =
                    message.params["sessionId"].as_str().and_then(|session| self.heard_from(&session.into()));
                let wanted = message.params["event"]["type"].as_str().is_some_and(events::is_wanted);
                let Some(listener) = listener.filter(|_| wanted) else { return };
                match serde_json::from_value(message.params["event"].take()) {
                    Ok(event) => drop(listener.send(event).await),
                    Err(error) => tracing::warn!(%error, "skipped a runtime event of an unexpected shape"),
                }
            }
            (Some("hooks.invoke"), Some(id)) => self.answer_hook(id, message.params),
            (Some(method), Some(id)) => {
                let error = json!({ "code": -32601, "message": format!("Hangar does not serve {method}") });
                self.outgoing.send(frames::encode(&json!({ "jsonrpc": "2.0", "id": id, "error": error }))).await.ok();
            }
            (None, Some(id)) => {
                let result =
                    message.error.map_or(Ok(message.result), |error| Err(Code::RuntimeError.because(error.message)));
                if let Some(reply) = id.as_u64().and_then(|id| self.calls.lock().remove(&id)) {
                    reply.send(result).ok();
                }
            }
            (_, None) => {}
        }
    }
}

async fn write(mut frames: mpsc::Receiver<Vec<u8>>, mut stdin: ChildStdin) -> io::Result<()> {
    while let Some(frame) = frames.recv().await {
        stdin.write_all(&frame).await?;
    }
    Ok(())
}

pub struct Events {
    connection: Arc<Connection>,
    session: RuntimeSessionId,
    receiver: mpsc::Receiver<RuntimeEvent>,
}

impl Events {
    /// Fails once the process has gone and everything that it said has been read.
    pub async fn next(&mut self) -> Result<RuntimeEvent> {
        tokio::select! {
            biased;
            Some(event) = self.receiver.recv() => Ok(event),
            () = self.connection.closed.cancelled() => self.receiver.try_recv().map_err(|_| crashed()),
        }
    }

    /// Fails too if the runtime says nothing at all about this session for so long.
    pub async fn next_within(&mut self, patience: Duration) -> Result<RuntimeEvent> {
        loop {
            match timeout_at(self.last_heard() + patience, self.next()).await {
                Ok(event) => return event,
                Err(_) if self.last_heard().elapsed() >= patience => return Err(silent(patience)),
                Err(_) => {}
            }
        }
    }

    /// Asks for the events that come only on request.
    pub fn hear_everything(&self) {
        self.connection
            .listeners
            .lock()
            .entry(self.session.clone())
            .and_modify(|listener| listener.hears_everything = true);
    }

    /// When the runtime last said anything about this session, wanted or not.
    pub fn last_heard(&self) -> Instant {
        self.connection.listeners.lock().get(&self.session).map_or_else(Instant::now, |listener| listener.last_heard)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.connection.listeners.lock().remove(&self.session);
    }
}
