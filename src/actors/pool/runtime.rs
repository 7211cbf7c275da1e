//! One runtime process: the actor that owns and watches it, and the pool's handle on it.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use futures_util::future::{LocalBoxFuture, Shared};
use futures_util::{FutureExt, TryFutureExt};
use serde_json::json;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::actors::supervisor::{Child, Node, Restart, supervise};
use crate::config::{Config, PoolSettings};
use crate::copilot::connection::Connection;
use crate::copilot::locate::Locator;
use crate::copilot::process::{Process, ProcessSpec, resident_bytes};
use crate::error::{Code, Problem, Result};

type Starting = Shared<LocalBoxFuture<'static, Result<Arc<Connection>>>>;

/// A process that is starting, serving, or finishing its last turns.
pub struct Member {
    pub spec: ProcessSpec,
    pub last_used: Cell<Instant>,
    /// Shared, so that racing requests start one process.
    starting: Starting,
    /// A token for each lease. Closing it retires the process, which then ends with its last lease.
    leases: TaskTracker,
    ended: CancellationToken,
}

impl Member {
    pub fn start(spec: ProcessSpec, config: Arc<Config>, locator: Rc<Locator>, parent: Arc<Node>) -> Rc<Self> {
        let (leases, ended) = (TaskTracker::new(), CancellationToken::new());
        let (own_spec, own_leases, on_end) = (spec.clone(), leases.clone(), ended.clone().drop_guard());
        let starting = async move {
            let process = Process::start(&locator.program().await?, &own_spec, &config.runtime).await?;
            let (pid, connection) = (process.pid, process.connection.clone());
            tracing::info!(pid, auth = own_spec.auth.identity().0, "started a runtime process");
            let mut runtime = Some(Runtime {
                process: Some(process),
                leases: own_leases,
                limits: config.runtime.pool,
                _on_end: on_end,
            });
            supervise(&parent, Some(pid.to_string()), move |_| {
                runtime.take().expect("a temporary child is built once")
            });
            Ok(connection)
        };
        let starting =
            starting.inspect_err(|problem: &Problem| tracing::error!(%problem, "cannot start a runtime process"));
        Rc::new(Self {
            spec,
            last_used: Instant::now().into(),
            starting: starting.boxed_local().shared(),
            leases,
            ended,
        })
    }

    pub fn connection(&self) -> Starting {
        self.starting.clone()
    }

    pub fn begin_use(&self) -> TaskTrackerToken {
        self.last_used.set(Instant::now());
        self.leases.token()
    }

    pub fn is_open(&self) -> bool {
        let lost = matches!(self.starting.peek(), Some(Ok(connection)) if connection.closed.is_cancelled());
        !(lost || self.leases.is_closed() || self.has_ended())
    }

    pub fn serves(&self, spec: &ProcessSpec) -> bool {
        self.is_open() && self.spec.same_as(spec)
    }

    pub fn is_busy(&self) -> bool {
        !self.leases.is_empty()
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub fn retire(&self) {
        self.leases.close();
    }
}

struct Runtime {
    process: Option<Process>,
    leases: TaskTracker,
    limits: PoolSettings,
    _on_end: DropGuard,
}

impl Actor for Runtime {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let Some(process) = self.process.take() else { return };
        context.spawn(
            run(process, self.leases.clone(), self.limits).into_actor(self).map(|(), _, context| context.stop()),
        );
    }
}

impl Child for Runtime {
    const NAME: &'static str = "Runtime";
    const RESTART: Restart = Restart::Temporary;
}

async fn run(process: Process, leases: TaskTracker, limits: PoolSettings) {
    tokio::select! {
        () = leases.wait() => {}
        () = watch(&process, &leases, limits) => return,
        () = process.connection.closed.cancelled() => {}
    }
    process.stop().await;
}

/// Retires the process when it is too old or too large. Returns when it has hung.
async fn watch(process: &Process, leases: &TaskTracker, limits: PoolSettings) {
    let (born, pid) = (Instant::now(), process.pid);
    let interval = (limits.hang_seconds.0 / 2)
        .min(limits.max_age_seconds.0)
        .clamp(Duration::from_millis(100), Duration::from_secs(5));
    loop {
        tokio::time::sleep(interval).await;
        let outgrown =
            born.elapsed() >= limits.max_age_seconds.0 || resident_bytes(pid).await > Some(limits.max_memory_bytes);
        if outgrown && leases.close() {
            tracing::info!(pid, "retiring a runtime process for its age or size");
        }
        if let Err(problem @ Problem { code: Code::RuntimeCrashed, .. }) =
            process.connection.call("ping", json!({})).await
        {
            return tracing::error!(pid, %problem, "killing a runtime process");
        }
    }
}
