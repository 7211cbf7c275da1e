//! One container's life: it starts, is lent to commands, and ends when it is idle or unwanted.
//!
//! Hangar holds its first process's input. However Hangar dies, that closes, and the kernel ends all that is inside.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::engine::{Engine, PATIENCE};
use super::layout::Layout;
use crate::child::OwnedChild;
use crate::error::{Code, OrProblem, Result};
use crate::records::{AgentId, SandboxInfo, SessionId};

/// For a container to go by itself, before the engine is told to remove it.
const GRACE: Duration = Duration::from_secs(10);

pub struct Container {
    pub name: String,
    pub ordinal: i64,
    pub layout: Layout,
    pub users: Mutex<BTreeSet<(AgentId, SessionId)>>,
    pub gone: CancellationToken,
    created_at: jiff::Timestamp,
    demand: watch::Sender<Demand>,
    started: watch::Sender<Option<Result<()>>>,
    closing: CancellationToken,
}

#[derive(Default)]
struct Demand {
    commands: usize,
    /// It takes no more commands, and ends with its last.
    retired: bool,
}

/// Keeps a container for one command.
pub struct Lease(Arc<Container>);

impl Container {
    pub fn new(ordinal: i64, layout: Layout) -> Arc<Self> {
        Arc::new(Self {
            name: format!("hangar-{:.16}", uuid::Uuid::new_v4().simple().to_string()),
            ordinal,
            layout,
            users: Mutex::default(),
            gone: CancellationToken::new(),
            created_at: jiff::Timestamp::now(),
            demand: watch::Sender::default(),
            started: watch::Sender::new(None),
            closing: CancellationToken::new(),
        })
    }

    pub fn lease(self: &Arc<Self>) -> Lease {
        self.demand.send_modify(|demand| demand.commands += 1);
        Lease(self.clone())
    }

    pub fn commands(&self) -> usize {
        self.demand.borrow().commands
    }

    pub fn is_closing(&self) -> bool {
        self.closing.is_cancelled()
    }

    pub fn is_open(&self) -> bool {
        !self.is_closing() && !self.demand.borrow().retired
    }

    pub fn retire(&self) {
        self.demand.send_modify(|demand| demand.retired = true);
        if self.commands() == 0 {
            self.close();
        }
    }

    /// Ends it now, with whatever runs in it.
    pub fn close(&self) {
        self.closing.cancel();
    }

    pub async fn started(&self) -> Result<()> {
        let mut started = self.started.subscribe();
        started.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone()).unwrap_or(Ok(()))
    }

    pub fn describe(&self, stale: bool) -> SandboxInfo {
        let (agents, sessions): (BTreeSet<_>, BTreeSet<_>) = self.users.lock().iter().cloned().unzip();
        SandboxInfo {
            name: self.name.clone(),
            backend: self.layout.blueprint.backend,
            image: self.layout.blueprint.image.clone(),
            scope: self.layout.tenant.scope(),
            agents: Vec::from_iter(agents),
            sessions: Vec::from_iter(sessions),
            running_commands: self.commands(),
            has_github: self.layout.access.profile().is_some(),
            stale,
            created_at: self.created_at,
        }
    }

    /// Runs it to its end. `run` gives the engine's command for it.
    pub async fn live(&self, engine: Engine, run: impl Future<Output = Result<Command>>, idle: Duration) {
        let _gone = self.gone.drop_guard_ref();
        match async { self.start(engine, run.await?).await }.await {
            Ok(mut client) => {
                let lifeline = client.child.stdin.take();
                self.started.send_replace(Some(Ok(())));
                tokio::select! {
                    _ = client.child.wait() => {}
                    () = self.closing.cancelled() => {}
                    () = self.unwanted(idle) => {}
                }
                self.close();
                drop(lifeline);
                if timeout(GRACE, client.child.wait()).await.is_ok_and(|status| status.is_ok_and(|it| it.success())) {
                    return;
                }
            }
            Err(problem) => {
                self.close();
                self.started.send_replace(Some(Err(problem)));
            }
        }
        // It fails where the engine has removed it already.
        engine.remove(&self.name).await.ok();
    }

    async fn start(&self, engine: Engine, mut run: Command) -> Result<OwnedChild> {
        let doing = "cannot start a container";
        let client = OwnedChild::spawn(run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        let mut client = client.or_problem(Code::SandboxUnavailable, doing)?;
        let (Some(output), Some(errors)) = (&mut client.child.stdout, &mut client.child.stderr) else {
            unreachable!("both are piped")
        };
        if timeout(PATIENCE, output.read_u8()).await.or_problem(Code::SandboxUnavailable, doing)?.is_ok() {
            return Ok(client);
        }
        let mut said = Vec::new();
        timeout(GRACE, errors.read_to_end(&mut said)).await.ok();
        engine.check_image(&self.layout.blueprint.image).await.and(Err(engine.failure(&said)))
    }

    async fn unwanted(&self, idle: Duration) {
        let mut demand = self.demand.subscribe();
        loop {
            let retired = demand.wait_for(|demand| demand.commands == 0).await.is_ok_and(|demand| demand.retired);
            tokio::select! {
                biased;
                _ = demand.changed() => {}
                () = sleep(if retired { Duration::ZERO } else { idle }) => return,
            }
        }
    }
}

impl Deref for Lease {
    type Target = Container;

    fn deref(&self) -> &Container {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.demand.send_modify(|demand| demand.commands -= 1);
    }
}
