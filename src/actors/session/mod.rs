//! The Session actor: takes requests for one session, while its worker runs that session's turns one at a time.
//!
//! The queue is the `turns` table, and the actor keeps no state of its own. A handler writes to the store and signals
//! the worker; the worker asks the store what to do next. A restart therefore needs no special case.

mod choices;
mod compaction;
mod conversation;
mod deletion;
mod exchange;
mod host;
mod meter;
mod occupancy;
mod plan;
mod publishing;
mod scribe;
mod seating;
mod side_question;
mod slots;
mod spans;
mod turn;
mod worker;

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use actix::prelude::*;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

pub use slots::Slots;

use super::supervisor::{Child, Node, Restart};
use crate::config::Limits;
use crate::copilot::proxy::Proxy;
use crate::error::{Code, Result};
use crate::messages::Core;
use crate::messages::broker::BrokerMailbox;
use crate::messages::mirror::MirrorMailbox;
use crate::messages::pool::PoolMailbox;
use crate::messages::publisher::PublisherMailbox;
use crate::messages::registry::RegistryMailbox;
use crate::messages::session::{AbortTurn, Compact, SubmitTurn, Wake};
use crate::messages::workers::WorkersMailbox;
use crate::records::{NewTurn, Payer, SessionId, Turn, TurnKind, TurnMode};
use crate::store::turns::{self, Submission};
use crate::store::{Created, usage};
use crate::tools::Toolbox;
use crate::traces::Place;

/// What every session works with.
pub struct Services {
    pub core: Core,
    pub mirror: Arc<dyn MirrorMailbox>,
    pub pool: Arc<dyn PoolMailbox>,
    pub workers: Arc<dyn WorkersMailbox>,
    pub broker: Arc<dyn BrokerMailbox>,
    pub publisher: Arc<dyn PublisherMailbox>,
    /// Set once the registry, which owns all this, has an address.
    pub registry: Rc<OnceCell<Arc<dyn RegistryMailbox>>>,
    pub toolbox: Rc<Toolbox>,
    pub proxy: Proxy,
    pub slots: Slots,
}

impl Services {
    /// Tells another session of work in the store. If this is lost, the registry's sweep finds that work.
    fn wake(&self, session: SessionId) {
        self.registry.get().map(|registry| registry.post(Wake(session), None));
    }
}

/// How the handlers and the worker get each other's attention.
#[derive(Default)]
struct Signals {
    /// The store may hold new work.
    wake: Notify,
    /// The store may hold a steer for the running turn.
    steer: Notify,
    deleted: CancellationToken,
}

#[derive(Clone)]
pub struct SessionActor {
    id: SessionId,
    services: Rc<Services>,
    signals: Rc<Signals>,
    activity: TaskTracker,
}

impl SessionActor {
    pub fn factory(id: SessionId, services: Rc<Services>, activity: TaskTracker) -> impl FnMut(&Arc<Node>) -> Self {
        move |_| Self { id: id.clone(), services: services.clone(), signals: Rc::default(), activity: activity.clone() }
    }

    /// Answers with a future that the supervisor watches, and that runs on if the caller goes away.
    fn answer<T>(&self, reply: impl Future<Output = T> + 'static) -> ResponseActFuture<Self, T> {
        Box::pin(Place::current().around(reply).into_actor(self))
    }

    fn submission(
        &self,
        SubmitTurn { target, request, idempotency }: SubmitTurn,
        kind: TurnKind,
    ) -> Result<Submission> {
        self.services.slots.admit()?;
        let config = &self.services.core.config();
        Limits::check_tools(&request.tools)?;
        let patterns = request.tools.allow.iter().chain(&request.tools.deny);
        self.services.toolbox.check_patterns(patterns, config).map_err(|why| Code::InvalidRequest.because(why))?;
        if kind == TurnKind::SideQuestion && !request.attachments.is_empty() {
            return Err(Code::InvalidRequest.because("a side question has no attachments"));
        }
        let (model, settings) = choices::settle(&self.services.core, &target, &request)?;

        let (session, traceparent) = (self.id.clone(), Place::current().traceparent());
        Ok(Submission { session, sender: target.caller, kind, request, model, settings, idempotency, traceparent })
    }

    fn submit(
        &self,
        message: SubmitTurn,
        kind: TurnKind,
    ) -> Result<impl Future<Output = Result<Created<Turn>>> + use<>> {
        let (config, db) = (self.services.core.config(), &self.services.core.db);
        if kind != TurnKind::Compaction {
            config.limits.check_prompt(&message.request.prompt)?;
        }
        let (mode, payer) = (message.request.mode, Payer::new(&message.target.session, &message.target.caller.id));
        let submission = self.submission(message, kind)?;
        let accepted = db.write(move |tx| {
            let accepted = turns::accept(tx, &submission, config.limits.queued_turns.get())?;
            // A repeated request, or the answer to a question, makes no new turn for a budget to refuse.
            if matches!(&accepted, Created::Now(turn) if turn.created_at == tx.now) {
                usage::check_budgets(tx, &config.budgets, &payer)?;
            }
            Ok(accepted)
        });
        // Signalled before the commit, the worker's write follows this one and shares its `fsync`.
        self.signals.wake.notify_one();
        if mode == TurnMode::Steer {
            self.signals.steer.notify_one();
        }
        Ok(accepted)
    }
}

impl Actor for SessionActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        // Sent before any message is handled, so that it cannot end a question of this actor's own.
        let id = self.id.clone();
        self.services.core.db.write_soon(move |tx| turns::interrupt_side_questions(tx, &id));
        let span = tracing::info_span!(parent: None, "session", session_id = %self.id);
        context.spawn(self.clone().work().instrument(span).into_actor(self));
    }
}

impl Child for SessionActor {
    const NAME: &'static str = "Session";
    const RESTART: Restart = Restart::Transient;
    const CAPACITY: usize = 1024;
}

impl Handler<SubmitTurn> for SessionActor {
    type Result = ResponseActFuture<Self, Result<Turn>>;

    fn handle(&mut self, message: SubmitTurn, _: &mut Context<Self>) -> Self::Result {
        if let Some(question) = message.request.side_question().map(str::to_owned) {
            return self.submit_aside(message, question).unwrap_or_else(|problem| self.answer(async { Err(problem) }));
        }
        let accepted = self.submit(message, TurnKind::Prompt);
        self.answer(async { accepted?.await.map(Created::into_inner) })
    }
}

impl Handler<Compact> for SessionActor {
    type Result = ResponseActFuture<Self, Result<Turn>>;

    fn handle(&mut self, Compact { target, idempotency }: Compact, _: &mut Context<Self>) -> Self::Result {
        let accepted =
            self.submit(SubmitTurn { target, request: NewTurn::default(), idempotency }, TurnKind::Compaction);
        self.answer(async { accepted?.await.map(Created::into_inner) })
    }
}

impl Handler<AbortTurn> for SessionActor {
    type Result = ResponseActFuture<Self, Result<Option<Turn>>>;

    fn handle(&mut self, AbortTurn { turn, .. }: AbortTurn, _: &mut Context<Self>) -> Self::Result {
        let (id, core) = (self.id.clone(), &self.services.core);
        let changes = core.streams.watch_turns(&id);
        let cancelled = core.db.write(move |tx| turns::abort(tx, &id, turn.as_ref()));
        self.answer(async move {
            let Some(turn) = cancelled.await? else { return Ok(None) };
            Ok(Some(Arc::unwrap_or_clone(changes.until(turn, |turn| turn.status.is_final()).await)))
        })
    }
}
