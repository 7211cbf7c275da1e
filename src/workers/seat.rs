//! One turn's place on a worker: the worker is found at the first call, given the turn's identity, and reconciled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::exchange::Home;
use super::protocol::{Identity, Request};
use super::{Lease, Link, Worker};
use crate::config::{StateDir, WorkerProfile};
use crate::error::{Code, OrProblem, Problem, Result};
use crate::git::Upstream;
use crate::github::{Credential, Github, Pinned};
use crate::records::Session;

/// Where a seat gets its worker.
#[async_trait]
pub trait Supply: Send + Sync {
    /// The session's worker, or a new one that has yet to dial in.
    async fn lease(&self) -> Result<Lease>;

    async fn has_worker(&self) -> Result<bool>;
}

pub struct Seat {
    pub name: String,
    pub profile: Arc<WorkerProfile>,
    home: Home,
    upstream: Option<Upstream>,
    supply: Box<dyn Supply>,
    /// The prepared worker.
    lease: Mutex<Option<Lease>>,
    /// Held while files cross, in either direction.
    crossing: tokio::sync::Mutex<()>,
    /// The worker may have changes that the gateway lacks.
    is_ahead: AtomicBool,
    /// None where the turn has no identity, or has lost it.
    identity: Mutex<Option<Pinned>>,
    /// The last credential that was read. Held while it is sent, so that none arrives after its withdrawal.
    granted: tokio::sync::Mutex<Option<Credential>>,
}

impl Seat {
    pub fn new(
        (name, profile): (String, Arc<WorkerProfile>),
        session: &Session,
        state: &StateDir,
        github: &Github,
        identity: Option<Pinned>,
        supply: Box<dyn Supply>,
    ) -> Arc<Self> {
        let (api, checkout) = (github.api(), session.workspace.checkout.as_ref());
        let upstream = || Some(Upstream { web: api.web_url("").parse().ok()?, host: api.host().as_str().into() });
        Arc::new(Self {
            upstream: checkout.filter(|it| profile.github && it.repository.is_some()).and_then(|_| upstream()),
            name,
            profile,
            home: Home::of(session, state),
            supply,
            lease: Mutex::default(),
            crossing: Default::default(),
            is_ahead: false.into(),
            identity: identity.into(),
            granted: Default::default(),
        })
    }

    fn worker(&self) -> Option<Arc<Worker>> {
        self.lease.lock().as_deref().cloned()
    }

    /// The link to a worker that has the session's files. A lost one is replaced only once its loss has been told.
    pub async fn link(&self) -> Result<Link> {
        let _crossing = self.crossing.lock().await;
        if let Some(worker) = self.worker() {
            return Ok(worker.link.clone());
        }
        let lease = self.supply.lease().await?;
        let link = lease.link.clone();
        link.connected().await?;
        link.or_dismiss(async {
            // An unusable identity refuses the turn's commands, and not its file tools.
            if self.grant(&link).await.is_err() {
                link.ask::<()>(Request::Grant(None)).await?;
            }
            self.home.send(&lease, self.upstream.clone()).await
        })
        .await?;
        *self.lease.lock() = Some(lease);
        // A withdrawal while the files crossed found no worker to tell.
        if !self.has_identity() && self.granted.lock().await.is_some() {
            self.withdraw().await;
        }
        Ok(link)
    }

    /// Takes up a worker that an earlier turn left, whose background commands may have changed files. It starts none.
    pub async fn rejoin(&self) -> Result<()> {
        if self.supply.has_worker().await? { self.link().await.map(drop) } else { Ok(()) }
    }

    /// Follows each call that used the worker. If that has been lost, this says so, and the next call gets another.
    pub fn note_call(&self, has_effects: bool) -> Result<()> {
        let mut lease = self.lease.lock();
        let Some(problem) = lease.as_ref().and_then(|lease| lease.link.loss()) else {
            self.is_ahead.fetch_or(has_effects && lease.is_some(), Ordering::Relaxed);
            return Ok(());
        };
        *lease = None;
        self.is_ahead.store(false, Ordering::Relaxed);
        Err(problem.hint(
            "This call may or may not have run. The next call starts a new worker, without this turn's latest \
             changes to files or its background commands. Check how things stand before you go on.",
        ))
    }

    pub fn has_identity(&self) -> bool {
        self.identity.lock().is_some()
    }

    /// Reads the turn's credential afresh, and gives it to the worker.
    pub async fn credential(&self) -> Result<Option<Credential>> {
        if self.has_identity() { self.grant(&self.link().await?).await } else { Ok(None) }
    }

    /// The same, for a worker that the turn already has.
    pub async fn renew(&self) -> Result<()> {
        let Some(worker) = self.worker() else { return Ok(()) };
        self.grant(&worker.link).await.map(drop)
    }

    /// Ends the commands that have the token, and has the worker remove it. A worker that does not is dismissed.
    pub async fn withdraw(&self) {
        self.identity.lock().take();
        if let Some(worker) = self.worker().filter(|_| self.profile.github)
            && let Err(problem) = self.grant(&worker.link).await
        {
            worker.link.close(&format!("did not give up its token: {}", problem.detail));
        }
    }

    async fn grant(&self, link: &Link) -> Result<Option<Credential>> {
        let mut granted = self.granted.lock().await;
        let pinned = self.identity.lock().clone();
        *granted = match pinned {
            // Another native token could be another account's.
            Some(pinned) if !pinned.is_managed() && granted.is_some() => granted.take(),
            Some(pinned) => pinned.credential().await?,
            None => None,
        };
        let identity = granted.clone().map(|Credential { token, author, .. }| Identity {
            host: token.host.as_str().into(),
            token: token.secret.expose().into(),
            author,
        });
        link.ask::<()>(Request::Grant(identity)).await.map(|()| granted.clone())
    }

    /// Brings the worker's changes into the session's workspace. It runs on if the caller goes away.
    pub async fn reconcile(self: &Arc<Self>) -> Result<()> {
        let seat = self.clone();
        let reconciled = tokio::spawn(async move {
            let _crossing = seat.crossing.lock().await;
            let Some(worker) = seat.worker() else { return Ok(()) };
            let was_ahead = seat.is_ahead.swap(false, Ordering::Relaxed);
            match seat.home.accept(&worker, seat.profile.change_bytes.get()).await {
                Err(Problem { code: Code::WorkerLost, .. }) if !was_ahead => Ok(()),
                accepted => accepted.inspect_err(|_| seat.is_ahead.store(true, Ordering::Relaxed)),
            }
        });
        reconciled.await.or_problem(Code::Internal, "the reconciliation ended early")?
    }

    /// Gives the worker what has changed on the gateway during the turn.
    pub async fn refresh(&self) -> Result<()> {
        let _crossing = self.crossing.lock().await;
        let Some(worker) = self.worker() else { return Ok(()) };
        worker.link.or_dismiss(self.home.send(&worker, self.upstream.clone())).await
    }

    /// Ends the turn's use of the worker, which is kept for the next.
    pub async fn leave(self: &Arc<Self>) -> Result<()> {
        self.withdraw().await;
        let reconciled = self.reconcile().await;
        self.lease.lock().take();
        reconciled
    }

    /// Gives up a worker whose turn was cut short, and which may still have the token.
    pub fn abandon(&self) {
        if let Some(lease) = self.lease.lock().take() {
            lease.link.close("was dismissed when its turn was cut short");
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.abandon();
    }
}
