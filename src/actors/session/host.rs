//! The store and the turn's slot, as the tool gate sees them: records calls, and waits for people and children.

use std::any::Any;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::Services;
use super::meter::Meter;
use super::occupancy::Occupancy;
use super::slots::Slot;
use crate::checkouts::{self, Source};
use crate::config::Seconds;
use crate::error::{Code, Result};
use crate::messages::Accepts;
use crate::messages::broker::WatchDeadlines;
use crate::records::{
    CallOutcome, NewTurn, ProposedRule, Question, Session, SessionId, ToolCall, Turn, TurnKind, TurnRef, TurnSettings,
    Usage, Wait, WaitRequest, WaitStatus,
};
use crate::store::turns::Submission;
use crate::store::waits::{self, NewWait};
use crate::store::{Tx, calls, rules, sessions, turns};
use crate::tools::host::Host;
use crate::tools::{ToolSpec, TurnContext};
use crate::traces::Place;
use crate::workspace;

const APPROVAL_TIMEOUT: Seconds = Seconds::of(30 * 60);
const QUESTION_TIMEOUT: Seconds = Seconds::of(24 * 3600);

pub struct TurnHost {
    pub services: Rc<Services>,
    pub context: TurnContext,
    turn: Turn,
    pub meter: Meter,
    pub occupancy: Rc<Occupancy>,
    /// A turn asks a person one thing at a time.
    asking: Mutex<()>,
}

impl TurnHost {
    pub fn new(services: Rc<Services>, context: TurnContext, turn: Turn, slot: Option<Slot>) -> Self {
        let occupancy = Occupancy::new(services.slots.clone(), slot);
        let meter = Meter::new(&services.core, &context, turn.usage);
        Self { services, context, meter, turn, occupancy, asking: Mutex::new(()) }
    }

    fn new_wait(&self, call: &ToolCall, request: WaitRequest, timeout: Option<Duration>) -> NewWait {
        NewWait { turn: self.turn.reference(), call: call.clone(), request, timeout, rule: None }
    }

    /// Gives up the slot until the wait is settled, and then takes the wait.
    async fn await_settlement(&self, mut wait: Wait) -> Result<Wait> {
        let Services { core, broker, .. } = &*self.services;
        broker.post(WatchDeadlines, None).ok();
        let mut changes = core.streams.watch_turns(&self.turn.session_id);
        let (waiting, _span) = (self.occupancy.wait(), Place::current().span("wait"));
        loop {
            let (kind, id) = (wait.request.kind(), wait.id.clone());
            wait = core.db.write_surely(move |tx| waits::get(tx, kind, &id)).await;
            if wait.status != WaitStatus::Pending {
                break;
            }
            changes.next().await;
        }
        // The wait is taken only once the turn can act on it, so a shutdown that comes first loses nothing.
        if wait.status == WaitStatus::Allowed || self.occupancy.calls.borrow().waiting == 1 {
            self.occupancy.hold_slot().await;
        }
        drop(waiting);
        self.take(&wait).await;
        Ok(wait)
    }

    pub async fn take(&self, wait: &Wait) {
        let id = wait.id.clone();
        self.services.core.db.write_surely(move |tx| waits::take(tx, &id)).await;
    }

    async fn ask_person(&self, wait: NewWait) -> Result<Option<Wait>> {
        let _turn_to_ask = self.asking.lock().await;
        self.save_seat().await;
        let account = self.context.identity.account();
        let opened = self.services.core.db.write(move |tx| match &wait.rule {
            Some(rule) if rules::covers(tx, &rule.scope, Some(&wait.turn.session_id))? => Ok(None),
            _ => open_wait(tx, &wait, &account).map(Some),
        });
        match opened.await? {
            Some(wait) => self.await_settlement(wait).await.map(Some),
            None => Ok(None),
        }
    }
}

/// A turn that waits may be parked, and must then know whom it acted as.
fn open_wait(tx: &mut Tx, wait: &NewWait, account: &str) -> Result<Wait> {
    turns::note_account(tx, &wait.turn.turn_id, account)?;
    waits::open(tx, wait)
}

#[async_trait(?Send)]
impl Host for TurnHost {
    async fn begin(&self, call: &ToolCall, tool: &ToolSpec) -> Result<Box<dyn Any>> {
        let working = if tool.only_waits() { None } else { Some(self.occupancy.work().await) };
        let (db, turn, call, acts) = (&self.services.core.db, self.turn.reference(), call.clone(), tool.has_effects());
        let begin = move |tx: &mut Tx| calls::begin(tx, &turn, &call, acts);
        match acts {
            true => db.write(begin).await?,
            false => db.write_soon(begin),
        }
        Ok(Box::new(working))
    }

    fn end(&self, call: &ToolCall, outcome: CallOutcome) {
        let (turn, call_id) = (self.turn.reference(), call.call_id.clone());
        self.services.core.db.write_soon(move |tx| calls::end(tx, &turn, &call_id, outcome));
    }

    async fn seek_approval(&self, call: &ToolCall, reason: String, rule: Option<ProposedRule>) -> Result<Option<Wait>> {
        let timeout = self.context.setting(|tools| &tools.approval_timeout_seconds).unwrap_or(&APPROVAL_TIMEOUT);
        self.ask_person(NewWait { rule, ..self.new_wait(call, WaitRequest::Approval { reason }, Some(timeout.0)) })
            .await
    }

    async fn ask(&self, call: &ToolCall, question: Question) -> Result<Wait> {
        let timeout = self.context.setting(|tools| &tools.question_timeout_seconds).unwrap_or(&QUESTION_TIMEOUT);
        let asked = self.ask_person(self.new_wait(call, WaitRequest::Question(question), Some(timeout.0))).await?;
        Ok(asked.expect("no rule answers a question"))
    }

    /// The child has the parent's agent, model, sender and choice of tools, and so no more authority.
    async fn delegate(
        &self,
        call: &ToolCall,
        task: String,
        title: Option<String>,
        repository: Option<String>,
    ) -> Result<Wait> {
        let TurnContext { config, state, session, sender, .. } = self.context.clone();
        config.limits.check_prompt(&task)?;
        self.save_seat().await;
        let (id, parent, call) = (SessionId::generate(), self.turn.reference(), call.clone());
        let mut child = Session {
            workspace: workspace::private(&id, &state),
            id: id.clone(),
            title,
            parent: Some(parent.clone()),
            sandbox_required: self.context.requires_sandbox(),
            created_by: sender.id.clone(),
            created_at: jiff::Timestamp::now(),
            // It lasts as long as its parent.
            temporary: false,
            ..session
        };
        let origin = match (repository, &self.context.session.workspace.checkout) {
            (Some(name), _) => Some((Source::listed(&name, config.agents.get(&child.agent)?)?, None)),
            (None, checkout) => checkout.as_ref().map(|checkout| (Source::of(checkout), Some(checkout.base.clone()))),
        };
        if let Some((source, base)) = origin {
            child.workspace = checkouts::open(&self.services.core.github, &state, &child, source, base).await?;
        }
        let request = NewTurn { prompt: task, ..NewTurn::default() };
        let (model, settings) = (
            self.turn.model.clone(),
            TurnSettings { fingerprint: None, publication: None, ..self.turn.settings.clone() },
        );
        let submission = Submission {
            session: id.clone(),
            sender,
            kind: TurnKind::Prompt,
            request,
            model,
            settings,
            idempotency: None,
            traceparent: Place::current().traceparent(),
        };
        let account = self.context.identity.account();
        let opened = self.services.core.db.write(move |tx| {
            let (depth, children) = (config.limits.child_depth, config.limits.children_per_turn);
            if sessions::lineage(tx, &parent)?.len() > depth as usize
                || waits::children_of(tx, &parent.turn_id)? >= children
            {
                let detail = format!("a turn starts at most {children} children, to a depth of {depth}");
                return Err(Code::QueueFull.because(detail).hint("Do the task yourself."));
            }
            sessions::create(tx, &child, None)?;
            let child: TurnRef = turns::accept(tx, &submission, 1)?.into_inner().reference();
            let request = WaitRequest::Child { child };
            open_wait(tx, &NewWait { turn: parent, call, request, timeout: None, rule: None }, &account)
        });
        let opened = opened.await;
        if opened.as_ref().is_err_and(|problem| problem.code != Code::OutcomeUnknown) {
            checkouts::discard(&id, &state).await?;
        }
        let wait = opened?;
        checkouts::keep(&id, &state).await;
        self.services.wake(id);
        self.await_settlement(wait).await
    }

    fn config(&self) -> std::sync::Arc<crate::config::Config> {
        self.services.core.config()
    }

    fn usage(&self) -> Usage {
        self.meter.total()
    }
}
