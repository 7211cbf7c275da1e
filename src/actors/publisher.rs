//! The PublishCoordinator: runs each session's frozen publications one at a time, and a few sessions at once.
//!
//! The queue is the `publications` table. The actor knows only which sessions it is serving, so after a restart it reads
//! the table and goes on from each one's stored step.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use tokio::sync::Semaphore;
use tracing::Instrument;

use super::supervisor::Child;
use crate::error::Result;
use crate::messages::publisher::{
    CancelPublication, ConfirmPublication, EditPullRequest, InspectPullRequest, LandPullRequest, Publish,
};
use crate::messages::registry::RegistryMailbox;
use crate::messages::session::Wake;
use crate::messages::{Ask, Core, Duty};
use crate::metrics::{Counted, METRICS};
use crate::publish::{self, Next, Patience, landing, requests};
use crate::records::{Inspection, Publication, SessionId};
use crate::store::publications;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

pub struct PublishCoordinator {
    desk: Rc<Desk>,
    /// The sessions being served, and whether each has been told of more work meanwhile.
    serving: HashMap<SessionId, bool>,
}

struct Desk {
    core: Core,
    registry: Rc<OnceCell<Arc<dyn RegistryMailbox>>>,
    slots: Semaphore,
}

impl PublishCoordinator {
    pub fn new(core: Core, registry: Rc<OnceCell<Arc<dyn RegistryMailbox>>>) -> Self {
        let slots = Semaphore::new(core.config().limits.running_publications.get().into());
        Self { desk: Rc::new(Desk { core, registry, slots }), serving: HashMap::new() }
    }

    fn serve(&mut self, session: SessionId, context: &mut Context<Self>) {
        if self.serving.insert(session.clone(), true).is_some() {
            return;
        }
        self.serving.insert(session.clone(), false);
        let span = tracing::info_span!(parent: None, "publishing", session_id = %session);
        let work = self.desk.clone().work(session.clone()).instrument(span);
        context.spawn(work.into_actor(self).map(move |(), coordinator, context| {
            if coordinator.serving.remove(&session) == Some(true) {
                coordinator.serve(session, context);
            }
        }));
    }

    fn sweep(&mut self, context: &mut Context<Self>) {
        let db = self.desk.core.db.clone();
        let with_work = async move { db.read(publications::sessions_with_work).await };
        context.spawn(with_work.into_actor(self).map(|with_work, coordinator, context| {
            match with_work {
                Ok(sessions) => sessions.into_iter().for_each(|session| coordinator.serve(session, context)),
                Err(problem) => tracing::error!(%problem, "cannot look for unfinished publications"),
            }
            context.run_later(SWEEP_INTERVAL, Self::sweep);
        }));
    }

    /// Answers with a future that runs on if the caller goes away.
    fn answer<T>(&self, reply: impl AsyncFnOnce(&Core) -> T + 'static) -> ResponseActFuture<Self, T> {
        let desk = self.desk.clone();
        Box::pin(async move { reply(&desk.core).await }.into_actor(self))
    }
}

impl Desk {
    async fn work(self: Rc<Self>, session: SessionId) {
        let mut patience = Patience::default();
        loop {
            let slot = self.slots.acquire().await;
            let id = session.clone();
            let Some(publication) = self.core.db.write_surely(move |tx| publications::claim(tx, &id)).await else {
                return;
            };
            let running = Counted::within(&METRICS.publications_running);
            let next = Box::pin(publish::attempt(&self.core, publication, &mut patience)).await;
            // A wait for GitHub holds up no other session.
            drop((slot, running));
            match next {
                Next::RetryIn(pause) => tokio::time::sleep(pause).await,
                Next::FollowUp => self.wake(&session).await,
                Next::Nothing => {}
            }
        }
    }

    async fn wake(&self, session: &SessionId) {
        while let Some(registry) = self.registry.get()
            && registry.ask(Wake(session.clone())).await.is_err()
        {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

impl Actor for PublishCoordinator {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        if self.desk.core.duty == Duty::Everything {
            self.sweep(context);
        }
    }
}

impl Child for PublishCoordinator {
    const NAME: &'static str = "PublishCoordinator";
}

impl Handler<Publish> for PublishCoordinator {
    type Result = ();

    fn handle(&mut self, Publish(session): Publish, context: &mut Context<Self>) {
        self.serve(session, context);
    }
}

impl Handler<ConfirmPublication> for PublishCoordinator {
    type Result = ResponseActFuture<Self, Result<Publication>>;

    fn handle(&mut self, message: ConfirmPublication, _: &mut Context<Self>) -> Self::Result {
        let confirmed = self.answer(async |core| requests::confirm(core, message.caller, message.publication).await);
        Box::pin(confirmed.map(|confirmed, coordinator, context| {
            confirmed.inspect(|publication| coordinator.serve(publication.session_id.clone(), context))
        }))
    }
}

impl Handler<CancelPublication> for PublishCoordinator {
    type Result = ResponseActFuture<Self, Result<Publication>>;

    fn handle(&mut self, message: CancelPublication, _: &mut Context<Self>) -> Self::Result {
        self.answer(async |core| requests::cancel(core, message.caller, message.publication).await)
    }
}

impl Handler<InspectPullRequest> for PublishCoordinator {
    type Result = ResponseActFuture<Self, Result<Inspection>>;

    fn handle(&mut self, message: InspectPullRequest, _: &mut Context<Self>) -> Self::Result {
        self.answer(async |core| landing::inspect(core, message.caller, message.publication).await)
    }
}

impl Handler<EditPullRequest> for PublishCoordinator {
    type Result = ResponseActFuture<Self, Result<()>>;

    fn handle(&mut self, message: EditPullRequest, _: &mut Context<Self>) -> Self::Result {
        self.answer(async |core| landing::edit(core, message.caller, message.publication, message.text).await)
    }
}

impl Handler<LandPullRequest> for PublishCoordinator {
    type Result = ResponseActFuture<Self, Result<Inspection>>;

    fn handle(&mut self, message: LandPullRequest, _: &mut Context<Self>) -> Self::Result {
        let LandPullRequest { caller, publication, action, how } = message;
        self.answer(async move |core| landing::land(core, caller, publication, action, how).await)
    }
}
