//! A session's place in a runtime process.
//!
//! The pool keeps each session's [`Seat`] between turns, and lends it out as a [`Lease`]. The seat's lock puts loading
//! and unloading in order, which matters because resuming a conversation that is still loaded doubles its events.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::connection::Connection;
use super::{event_log, options};
use crate::error::{Code, Problem, Result};
use crate::files::off_thread;
use crate::metrics::{Counted, METRICS};
use crate::records::Binding;
use crate::secret::{Secret, digest};

pub struct Seat {
    /// The name of this session's route through the provider proxy.
    route: Secret,
    loaded: Option<Loaded>,
}

struct Loaded {
    connection: Arc<Connection>,
    binding: Binding,
    options_digest: String,
    /// A new conversation is nobody's until the store has its binding, and leaves no files.
    bound: bool,
    _counted: Counted,
}

impl Seat {
    pub fn empty() -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { route: Secret::generate(""), loaded: None }))
    }

    /// Stops whatever the conversation is doing, and takes it out of its process.
    pub async fn unload(&mut self) {
        let Some(Loaded { connection, binding, bound, .. }) = self.loaded.take() else { return };
        // An abort leaves a compaction running, and the next resume would wait for it.
        let compactions = ["session.history.abortManualCompaction", "session.history.cancelBackgroundCompaction"];
        for method in compactions.into_iter().chain(["session.abort", "session.detach"]) {
            // A refusal means that the runtime has dropped the session itself. Silence leaves no way to know.
            if let Err(Problem { code: Code::RuntimeCrashed, .. }) =
                connection.call(method, json!({ "sessionId": binding.runtime_id })).await
            {
                connection.closed.cancel();
            }
        }
        connection.serve_hooks(&binding.runtime_id, None);
        if !bound && let Err(problem) = off_thread(move || event_log::remove(&binding)).await {
            tracing::warn!(%problem, "left an unused conversation's files");
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    Create,
    Resume,
}

/// The sole use of a seat. Dropped in the middle of work, by an abort or a panic, it stops that work.
pub struct Lease {
    pub connection: Arc<Connection>,
    held: Option<(OwnedMutexGuard<Seat>, TaskTrackerToken)>,
    at_rest: bool,
}

impl Lease {
    /// The token keeps a retiring process alive.
    pub fn new(connection: Arc<Connection>, seat: OwnedMutexGuard<Seat>, in_use: TaskTrackerToken) -> Self {
        Self { connection, held: Some((seat, in_use)), at_rest: true }
    }

    fn seat(&mut self) -> &mut Seat {
        &mut self.held.as_mut().expect("held until dropped").0
    }

    pub fn route(&mut self) -> Secret {
        self.seat().route.clone()
    }

    /// Whether the conversation is in this process's memory, so that its files will not be read.
    pub fn holds(&mut self, binding: &Binding) -> bool {
        let connection = self.connection.clone();
        self.seat().loaded.as_ref().is_some_and(|loaded| {
            Arc::ptr_eq(&loaded.connection, &connection) && loaded.binding.runtime_id == binding.runtime_id
        })
    }

    /// Has the conversation loaded in this process with these options, which it usually is already.
    /// The tools are most of the options, so they come as a digest, and are written out only where they are needed.
    pub async fn load(
        mut self,
        opening: Opening,
        binding: Binding,
        mut params: Value,
        (tools_digest, tools): (u64, impl FnOnce() -> Value),
    ) -> Result<Self> {
        let (connection, options_digest) =
            (self.connection.clone(), digest([params.to_string(), tools_digest.to_string()]));
        if self.holds(&binding)
            && self.seat().loaded.as_ref().is_some_and(|loaded| loaded.options_digest == options_digest)
        {
            return Ok(self);
        }
        params["tools"] = tools();
        // In a task of its own, so that an abort cannot stop it halfway and unload what is still loading.
        let load = tokio::spawn(async move {
            self.seat().unload().await;
            let (bound, _counted) = (opening == Opening::Resume, Counted::within(&METRICS.pool_sessions));
            self.seat().loaded = Some(Loaded { connection, binding, options_digest, bound, _counted });
            self.begin_work();
            let late_params = options::late_params(&params);
            self.call(if bound { "session.resume" } else { "session.create" }, params).await?;
            self.call("session.options.update", late_params).await?;
            self.come_to_rest();
            Ok(self)
        });
        load.await.unwrap_or_else(|_| Err(Code::Internal.because("loading a conversation ended early")))
    }

    /// Calls a method on the loaded conversation.
    pub fn call(&mut self, method: &'static str, params: Value) -> impl Future<Output = Result<Value>> + use<> {
        let (connection, params) = self.address(params);
        async move { connection.call(method, params).await }
    }

    /// Calls a method that waits for a model.
    pub fn call_slow(&mut self, method: &'static str, params: Value) -> impl Future<Output = Result<Value>> + use<> {
        let (connection, params) = self.address(params);
        async move { connection.call_slow(method, params).await }
    }

    fn address(&mut self, mut params: Value) -> (Arc<Connection>, Value) {
        params["sessionId"] = json!(self.seat().loaded.as_ref().map(|loaded| &loaded.binding.runtime_id));
        (self.connection.clone(), params)
    }

    pub fn mark_bound(&mut self) {
        self.seat().loaded.iter_mut().for_each(|loaded| loaded.bound = true);
    }

    pub fn begin_work(&mut self) {
        self.at_rest = false;
    }

    /// The runtime has said that it is idle, so the conversation can stay loaded.
    pub fn come_to_rest(&mut self) {
        self.at_rest = true;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let (false, Some((mut seat, in_use))) = (self.at_rest, self.held.take()) {
            tokio::spawn(async move {
                seat.unload().await;
                drop(in_use);
            });
        }
    }
}
