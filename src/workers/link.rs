//! The line to one worker: matches answers to requests, and closes for good at the first fault.
//!
//! It is never reopened and no request is sent twice, so no command runs twice.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::protocol::{CHUNK_BYTES, Frame, LARGEST_REQUEST, NOTICE, Request};
use crate::error::{Code, Problem, Result};

const QUEUED_REQUESTS: usize = 1024;

#[derive(Clone)]
pub struct Link(Arc<Shared>);

struct Shared {
    requests: mpsc::Sender<Bytes>,
    /// Until the worker dials in.
    unclaimed: Mutex<Option<mpsc::Receiver<Bytes>>>,
    unanswered: Mutex<HashMap<u64, oneshot::Sender<Frame>>>,
    last_id: AtomicU64,
    connected: CancellationToken,
    closed: CancellationToken,
    why_closed: OnceLock<Problem>,
}

/// The end of a link that a connection holds. Dropping it closes the link.
pub struct Socket {
    pub link: Link,
    pub requests: mpsc::Receiver<Bytes>,
}

/// Cancels a request that is dropped unanswered, or closes the link.
struct OnDrop<F: FnOnce()>(Option<F>);

impl Default for Link {
    fn default() -> Self {
        let (requests, unclaimed) = mpsc::channel(QUEUED_REQUESTS);
        Self(Arc::new(Shared {
            requests,
            unclaimed: Some(unclaimed).into(),
            unanswered: Mutex::default(),
            last_id: NOTICE.into(),
            connected: CancellationToken::new(),
            closed: CancellationToken::new(),
            why_closed: OnceLock::new(),
        }))
    }
}

impl Link {
    /// Only once, and not after it has closed.
    pub fn connect(&self) -> Option<Socket> {
        let requests = self.0.unclaimed.lock().take().filter(|_| self.loss().is_none())?;
        self.0.connected.cancel();
        Some(Socket { link: self.clone(), requests })
    }

    pub async fn connected(&self) -> Result<()> {
        self.while_open(self.0.connected.cancelled()).await
    }

    /// The first reason is the one that is kept.
    pub fn close(&self, why: &str) -> Problem {
        let code = if self.0.connected.is_cancelled() { Code::WorkerLost } else { Code::WorkerNotStarted };
        let problem = self.0.why_closed.get_or_init(|| code.because(format!("the worker {why}"))).clone();
        self.0.closed.cancel();
        problem
    }

    pub fn loss(&self) -> Option<Problem> {
        self.0.why_closed.get().cloned()
    }

    pub async fn closed(&self) -> Problem {
        self.0.closed.cancelled().await;
        self.loss().expect("the reason is stored first")
    }

    pub(super) fn next_id(&self) -> u64 {
        self.0.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.exchange(request, &[]).await.map(|(answer, _)| answer)
    }

    /// For a request whose answer is at most one chunk of bytes.
    pub(super) async fn chunk(&self, request: Request) -> Result<Bytes> {
        let ((), chunk) = self.exchange(request, &[]).await?;
        if chunk.len() > CHUNK_BYTES { Err(self.close("sent more than it was asked for")) } else { Ok(chunk) }
    }

    pub async fn exchange<T: DeserializeOwned>(&self, request: Request, payload: &[u8]) -> Result<(T, Bytes)> {
        let id = self.next_id();
        let message = Frame::encode(id, &request, payload)?;
        if message.len() > LARGEST_REQUEST {
            return Err(Code::PayloadTooLarge.because("the call is too large for a worker").hint("Send it in parts."));
        }
        let answered = self.within(request.time_limit().unwrap_or(Duration::MAX), async {
            let room = self.0.requests.reserve().await.ok()?;
            let (sender, answer) = oneshot::channel();
            self.0.unanswered.lock().insert(id, sender);
            room.send(message);
            let mut cancel = OnDrop(Some(|| self.tell(&Request::Cancel(id))));
            let frame = answer.await.ok();
            cancel.0 = None;
            frame
        });
        let frame = answered.await?.ok_or_else(|| self.close("was disconnected"))?;
        match serde_json::from_slice::<Result<T, String>>(&frame.json) {
            Ok(Ok(answer)) => Ok((answer, frame.payload)),
            Ok(Err(why)) => Err(Code::WorkerFailed.because(format!("on the worker: {why:.2000}"))),
            Err(_) => Err(self.close("gave an answer that makes no sense")),
        }
    }

    /// Sends a request that has no answer, without waiting.
    pub(super) fn tell(&self, request: &Request) {
        let sent = Frame::encode(NOTICE, request, &[]).is_ok_and(|message| self.0.requests.try_send(message).is_ok());
        if !sent {
            self.close("stopped taking requests");
        }
    }

    /// The worker is lost if the work takes longer.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T> {
        let late = |_| self.close(&format!("gave no answer in {} s", limit.as_secs_f64()));
        self.while_open(tokio::time::timeout(limit, work)).await?.map_err(late)
    }

    /// For work that would leave the worker in an unknown state if it failed or was dropped.
    pub(super) async fn or_dismiss<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut dismiss = OnDrop(Some(|| drop(self.close("was left half prepared"))));
        let done = work.await;
        dismiss.0 = None;
        done.map_err(|problem| self.close(&format!("could not be prepared: {}", problem.detail)))
    }

    async fn while_open<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            problem = self.closed() => Err(problem),
            done = work => Ok(done),
        }
    }

    /// Takes a message from the worker.
    pub fn receive(&self, message: Bytes) {
        let asked = |frame: Frame| Some((self.0.unanswered.lock().remove(&frame.id)?, frame));
        match Frame::decode(message).and_then(asked) {
            Some((asker, frame)) => drop(asker.send(frame)),
            None => drop(self.close("sent what it was not asked for")),
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.link.close("was disconnected");
    }
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        if let Some(act) = self.0.take() {
            act();
        }
    }
}
