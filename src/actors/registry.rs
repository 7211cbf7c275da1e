//! The SessionRegistry: creates sessions, and keeps one Session actor for each that has something to do.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use jiff::Timestamp;
use tokio_util::task::TaskTracker;

use super::session::{Services, SessionActor};
use super::supervisor::{Address, Child, Node, supervise};
use super::temporary;
use crate::access::Scope;
use crate::checkouts::{self, Source};
use crate::error::{Code, Result};
use crate::files::off_thread;
use crate::messages::registry::{CreateSession, LoadSession};
use crate::messages::session::ForSession;
use crate::messages::{Ask, Core, Duty};
use crate::records::{AgentId, Idempotency, Session, SessionId, WorkspaceKind};
use crate::store::{Created, sessions};
use crate::traces::Place;
use crate::{git, workspace};

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_NAME: usize = 1024;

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
            let own = self.services.registry.get().expect("it is set before any actor starts").clone();
            let deleting = temporary::keep_deleting(self.services.core.clone(), own);
            context.spawn(deleting.into_actor(self));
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

impl Handler<LoadSession> for SessionRegistry {
    type Result = ();

    fn handle(&mut self, LoadSession(id): LoadSession, _: &mut Context<Self>) {
        self.with_session(&id, |_| ());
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

async fn create(core: Core, CreateSession { caller, request, idempotency }: CreateSession) -> Result<Session> {
    if request.workspace_path.is_some() {
        caller.require(Scope::Admin)?;
    }
    if [&request.title, &request.model].into_iter().flatten().any(|name| name.len() > LONGEST_NAME) {
        return Err(Code::InvalidRequest.because(format!("`title` and `model` take at most {LONGEST_NAME} bytes")));
    }
    if request.workspace_path.is_some() && request.repository.is_some() {
        return Err(Code::InvalidRequest.because("give `repository` or `workspacePath`, not both"));
    }
    let (config, state, base) = (core.config(), core.state.clone(), request.base.clone());
    let planned = off_thread(move || {
        let (id, agent_id) = (SessionId::generate(), request.agent.unwrap_or_else(AgentId::main));
        caller.require_agent(&agent_id)?;
        let agent = config.agents.get(&agent_id)?;
        request.model.as_deref().map(|model| config.models.choose(model)).transpose()?;
        let named = request.repository.as_deref().map(|name| Source::named(name, &caller, agent)).transpose()?;
        let home = agent.setting(|agent| &agent.workspace).filter(|_| request.workspace_path.is_none());
        let home = home.filter(|folder| git::is_checkout(folder)).and_then(|folder| folder.canonicalize().ok());
        let workspace = match caller.requires_sandbox() || named.is_some() || home.is_some() {
            true => workspace::private(&id, &state),
            false => workspace::choose(&id, request.workspace_path.as_deref(), agent, &config, &state)?,
        };
        let worker = config.workers.place(request.worker, agent, &caller)?;
        if worker.is_some() && workspace.kind == WorkspaceKind::InPlace {
            let problem = Code::WorkspaceRefused.because("a worker cannot use a folder of the gateway's in place");
            return Err(problem.hint("Give a `repository`, or use an agent with no `worker`."));
        }
        let session = Session {
            id,
            agent: agent_id,
            model: request.model,
            title: request.title,
            workspace,
            parent: None,
            sandbox_required: caller.requires_sandbox(),
            temporary: request.temporary,
            worker,
            created_by: caller.id,
            created_at: Timestamp::now(),
        };
        Ok((session, named, home))
    });
    let (session, source) = match planned.await? {
        (session, Some(named), _) => (session, named),
        (session, None, Some(home)) => (session, Source::behind(&home, &core.github).await?),
        _ if base.is_some() => return Err(Code::InvalidRequest.because("`base` needs a `repository`")),
        (session, None, None) => {
            let session = core.db.write(move |tx| sessions::create(tx, &session, idempotency.as_ref())).await?;
            let session = session.into_inner();
            return off_thread(move || workspace::ensure(&session.workspace).map(|()| session)).await;
        }
    };
    create_with_checkout(core, session, source, base, idempotency).await
}

/// The checkout comes first, so that no stored session lacks one.
async fn create_with_checkout(
    Core { state, db, github, .. }: Core,
    mut session: Session,
    source: Source,
    base: Option<String>,
    idempotency: Option<Idempotency>,
) -> Result<Session> {
    if let Some(key) = idempotency.clone() {
        let caller = session.created_by.clone();
        if let Some(earlier) = db.write(move |tx| sessions::made_by(tx, &caller, Some(&key))).await? {
            return Ok(earlier);
        }
    }
    session.workspace = checkouts::open(&github, &state, &session, source, base).await?;
    let new = session.clone();
    let stored = db.write(move |tx| sessions::create(tx, &new, idempotency.as_ref())).await.map(Created::into_inner);
    match &stored {
        Ok(stored) if stored.id == session.id => checkouts::keep(&session.id, &state).await,
        Err(problem) if problem.code == Code::OutcomeUnknown => {}
        _ => checkouts::discard(&session.id, &state).await?,
    }
    stored
}
