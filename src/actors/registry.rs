//! The SessionRegistry: creates sessions, and keeps one Session actor for each that has something to do.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use tokio_util::task::TaskTracker;

use super::creation::create;
use super::session::{Services, SessionActor};
use super::supervisor::{Address, Child, Node, supervise};
use crate::error::Result;
use crate::messages::registry::CreateSession;
use crate::messages::session::ForSession;
use crate::messages::{Ask, Duty};
use crate::records::{Session, SessionId};
use crate::store::sessions;
use crate::traces::Place;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

pub struct SessionRegistry {
    services: Rc<Services>,
    node: Arc<Node>,
    /// The children, which a restart of the registry leaves running.
    loaded: Rc<RefCell<HashMap<SessionId, Loaded>>>,
}

struct Loaded {
    address: Address<SessionActor>,
    /// Holds a token for each unanswered message, and one while the session works.
    activity: TaskTracker,
    last_used: Instant,
}

impl SessionRegistry {
    pub fn factory(services: Services) -> impl FnMut(&Arc<Node>) -> Self {
        let (services, loaded) = (Rc::new(services), Rc::<RefCell<_>>::default());
        move |node| Self { services: services.clone(), node: node.clone(), loaded: loaded.clone() }
    }

    fn with_session<T>(&self, id: &SessionId, act: impl FnOnce(&Loaded) -> T) -> T {
        let mut loaded = self.loaded.borrow_mut();
        // One that has spent its restart budget starts afresh.
        if loaded.get(id).is_some_and(|session| session.address.node.stopped.is_cancelled()) {
            loaded.remove(id);
        }
        let session = loaded.entry(id.clone()).or_insert_with(|| {
            let activity = TaskTracker::new();
            let factory = SessionActor::factory(id.clone(), self.services.clone(), activity.clone());
            Loaded {
                address: supervise(&self.node, Some(id.to_string()), factory),
                activity,
                last_used: Instant::now(),
            }
        });
        session.last_used = Instant::now();
        act(session)
    }

    /// Stops the actors that have been idle, and starts one wherever the store shows work that has none.
    fn sweep(&mut self, context: &mut Context<Self>) {
        let idle_after = self.services.core.config().runtime.pool.idle_seconds.0;
        let is_idle = |_: &SessionId, session: &mut Loaded| {
            session.activity.is_empty() && session.last_used.elapsed() >= idle_after
        };
        self.loaded.borrow_mut().extract_if(is_idle).for_each(|(_, session)| session.address.node.stop.cancel());

        let db = self.services.core.db.clone();
        let with_work = async move { db.read(sessions::with_work).await };
        context.spawn(with_work.into_actor(self).map(move |with_work, registry, context| {
            match with_work {
                Ok(ids) => ids.iter().for_each(|id| registry.with_session(id, |_| ())),
                Err(problem) => tracing::error!(%problem, "cannot look for unfinished turns"),
            }
            context.run_later(idle_after.clamp(Duration::from_millis(100), SWEEP_INTERVAL), Self::sweep);
        }));
    }
}

impl Actor for SessionRegistry {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        if self.services.core.duty == Duty::Everything {
            self.sweep(context);
        }
    }
}

impl Child for SessionRegistry {
    const NAME: &'static str = "SessionRegistry";
}

impl<M, T> Handler<M> for SessionRegistry
where
    M: ForSession + Message<Result = Result<T>> + Send + 'static,
    T: Send + 'static,
    SessionActor: Handler<M>,
{
    type Result = ResponseFuture<Result<T>>;

    fn handle(&mut self, message: M, _: &mut Context<Self>) -> Self::Result {
        let id = message.session().clone();
        Box::pin(self.with_session(&id, |session| session.activity.track_future(session.address.ask(message))))
    }
}

impl Handler<CreateSession> for SessionRegistry {
    type Result = ResponseFuture<Result<Session>>;

    fn handle(&mut self, message: CreateSession, _: &mut Context<Self>) -> Self::Result {
        let admitted = self.services.slots.admit();
        let core = self.services.core.clone();
        Box::pin(Place::current().around(async move { create(core, admitted.map(|()| message)?).await }))
    }
}
