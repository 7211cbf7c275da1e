//! One worker's life: its credential, its launch, its heartbeats and its removal.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use tokio::time::{sleep, timeout};

use super::Roll;
use crate::actors::supervisor::{Child, Restart};
use crate::config::WorkerProfile;
use crate::error::Result;
use crate::messages::Core;
use crate::messages::workers::LeaseWorker;
use crate::metrics::{Counted, METRICS};
use crate::secret::Secret;
use crate::store::workers;
use crate::workers::launcher::{self, Envelope, Launched};
use crate::workers::protocol::Request;
use crate::workers::{Link, Worker};

const SHORTEST_IDLE_CHECK: Duration = Duration::from_millis(100);

pub struct Held {
    pub order: LeaseWorker,
    pub worker: Arc<Worker>,
    /// 0 until the store has given one.
    pub epoch: Cell<u32>,
}

/// However it ends, the link closes, and with that the worker ends itself.
pub struct Attendant {
    pub core: Core,
    pub roll: Roll,
    pub held: Rc<Held>,
}

impl Held {
    pub fn new(order: LeaseWorker) -> Rc<Self> {
        Rc::new(Self { order, worker: Worker::expected(), epoch: 0.into() })
    }

    pub fn name(&self) -> String {
        format!("hangar-{}-{}", self.order.session.as_str().replace('_', "-"), self.epoch.get())
    }

    async fn attend(&self, core: &Core) {
        let (link, profile, token) = (&self.worker.link, &self.order.profile, Secret::generate("hgw_"));
        let masked = |text| core.secrets.mask(token.mask(text));
        let mut launched = match self.launch(core, &token).await {
            Ok(launched) => launched,
            Err(problem) => {
                let problem = link.close(&masked(format!("could not be launched: {}", problem.detail)));
                return tracing::warn!(%problem, worker = self.name(), "a worker did not start");
            }
        };
        let problem = tokio::select! {
            problem = link.closed() => problem,
            why = launched.gone() => link.close(&masked(format!("ended: {why}"))),
            Err(problem) = keep_in_touch(link, profile) => problem,
            () = until_idle(&self.worker, profile.idle_seconds.0) => link.close("was idle"),
        };
        tracing::info!(cause = masked(problem.detail), worker = self.name(), "a worker has gone");
        if let Err(problem) = launched.remove().await {
            tracing::warn!(%problem, worker = self.name(), "cannot remove a worker");
        }
    }

    async fn launch(&self, core: &Core, token: &Secret) -> Result<Box<dyn Launched>> {
        let LeaseWorker { session, name, profile } = self.order.clone();
        let (digest, lifetime) = (token.fingerprint(), profile.start_seconds.0);
        self.epoch.set(core.db.write(move |tx| workers::enlist(tx, &session, &digest, lifetime)).await?);
        let url =
            core.config().workers.gateway_url.as_ref().map_or_else(|| core.public_url(), |url| url.as_str().into());
        let (launcher, envelope) =
            (launcher::of(&name, &profile, &core.state)?, Envelope { url, token: token.clone() });
        tracing::info!(worker = self.name(), profile = name, "starting a worker");
        self.worker.link.within(lifetime, launcher.start(&self.name(), &envelope)).await?
    }
}

async fn keep_in_touch(link: &Link, profile: &WorkerProfile) -> Result<()> {
    let (start, pause, silence) = (profile.start_seconds.0, profile.heartbeat_seconds.0, profile.silence_seconds.0);
    let late = |_| link.close(&format!("did not dial in within `startSeconds` ({})", start.as_secs_f64()));
    timeout(start, link.connected()).await.map_err(late)??;
    let _connected = Counted::within(&METRICS.workers_connected);
    loop {
        // Any answer shows that it is there.
        link.within(silence, link.ask::<()>(Request::Heartbeat(pause + silence))).await?.ok();
        sleep(pause).await;
    }
}

async fn until_idle(worker: &Worker, longest: Duration) {
    while worker.idle_for().is_none_or(|idle| idle < longest) {
        sleep(longest.saturating_sub(worker.idle_for().unwrap_or_default()).max(SHORTEST_IDLE_CHECK)).await;
    }
}

impl Actor for Attendant {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let (core, held) = (self.core.clone(), self.held.clone());
        context.spawn(async move { held.attend(&core).await }.into_actor(self).map(|(), _, context| context.stop()));
    }
}

impl Child for Attendant {
    const NAME: &'static str = "Worker";
    const RESTART: Restart = Restart::Temporary;
}

impl Drop for Attendant {
    fn drop(&mut self) {
        self.held.worker.link.close("was dismissed when its actor stopped");
        self.roll.borrow_mut().retain(|_, held| !Rc::ptr_eq(held, &self.held));
    }
}
