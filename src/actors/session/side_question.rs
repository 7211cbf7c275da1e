//! Side questions: answered from a snapshot of the transcript, beside whatever the session's worker is doing.
//!
//! None touches the session's own runtime conversation, so none waits for its lease or can leave anything in it.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use actix::prelude::*;
use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::conversation::Conversation;
use super::meter::Meter;
use super::plan::Plan;
use super::{SessionActor, spans, turn};
use crate::copilot::events::{Body, Failure};
use crate::copilot::prompt;
use crate::copilot::provider::{self, Piece};
use crate::error::{Code, Problem, Result};
use crate::messages::Accepts;
use crate::messages::pool::Unload;
use crate::messages::session::{AskAside, SideReply, SubmitTurn};
use crate::records::{Ending, NewTurn, Outcome, SessionId, SideAnswer, Turn, TurnKind, Usage};
use crate::store::turns::{self, Claim};
use crate::store::{Created, transcript};
use crate::tools::TurnContext;

/// Far more than any model answers with. It also bounds the deltas that queue for a slow reader.
const LONGEST_ANSWER: usize = 4 << 20;
const USAGE_PATIENCE: Duration = Duration::from_secs(2);

impl Handler<AskAside> for SessionActor {
    type Result = Result<mpsc::UnboundedReceiver<SideReply>>;

    fn handle(&mut self, AskAside { target, question }: AskAside, context: &mut Context<Self>) -> Self::Result {
        self.services.core.config().limits.check_question(&question)?;
        let (session, request) = (target.session.clone(), NewTurn { prompt: question, ..NewTurn::default() });
        let submission = self.submission(SubmitTurn { target, request, idempotency: None }, TurnKind::SideQuestion)?;
        let aside = self.services.slots.take_aside(&submission.sender, &self.services.core.config().limits)?;
        let claim = Claim::aside(submission.unstored(), session, submission.sender);
        let (actor, held) = (self.clone(), (aside, self.activity.token()));
        let (replies, receiver) = mpsc::unbounded_channel();
        let work = async move {
            let _held = held;
            let pass_on = |text: &str| drop(replies.send(SideReply::Delta(text.into())));
            let conclude = async |answer: Option<_>| drop(answer.map(|answer| replies.send(SideReply::Ended(answer))));
            attend(&actor, &claim, &claim.turn.prompt, pass_on, replies.closed(), conclude).await;
        };
        context.spawn(work.into_actor(self));
        Ok(receiver)
    }
}

impl SessionActor {
    /// A prompt that is a side question is stored as a turn, so that it can be read and followed like one. It skips the queue.
    pub(super) fn submit_aside(
        &self,
        message: SubmitTurn,
        question: String,
    ) -> Result<ResponseActFuture<Self, Result<Turn>>> {
        self.services.core.config().limits.check_question(&question)?;
        let (session, sender) = (message.target.session.clone(), message.target.caller.clone());
        let held =
            (self.services.slots.take_aside(&sender, &self.services.core.config().limits)?, self.activity.token());
        let mut changes = self.services.core.streams.watch_turns(&self.id);
        let accepted = self.submit(message, TurnKind::SideQuestion)?;
        Ok(Box::pin(accepted.into_actor(self).map(|accepted, actor, context| {
            let turn = match accepted? {
                Created::Earlier(turn) => return Ok(turn),
                Created::Now(turn) => turn,
            };
            let (claim, own) = (Claim::aside(turn.clone(), session, sender), actor.clone());
            let work = async move {
                let (_held, core, id) = (held, &own.services.core, claim.turn.id.clone());
                let pass_on = |text: &str| core.streams.publish_delta(&own.id, &id, text);
                let aborted = async { while !changes.next().await.is_aborting(&id) {} };
                let conclude = async |answer| {
                    let outcome = match answer {
                        Some(Ok(SideAnswer { text, .. })) => Outcome { text, ..Ending::Completed.into() },
                        Some(Err(problem)) => turn::ending_for(problem).into(),
                        None => Ending::Aborted.into(),
                    };
                    let (session, id) = (own.id.clone(), id.clone());
                    core.db.write_surely(move |tx| turns::finish(tx, &session, &id, &outcome)).await;
                };
                attend(&own, &claim, &question, pass_on, aborted, conclude).await;
            };
            context.spawn(work.into_actor(actor));
            Ok(turn)
        })))
    }
}

/// Concludes with the answer, or with None if it becomes unwanted first.
async fn attend(
    actor: &SessionActor,
    claim: &Claim,
    question: &str,
    pass_on: impl Fn(&str),
    unwanted: impl Future,
    conclude: impl AsyncFnOnce(Option<Result<SideAnswer>>),
) {
    let wanted = Cell::new(true);
    let span = spans::of_turn(claim);
    let mut answering = Box::pin(span.around(answer(actor, claim, question, |text| {
        if wanted.get() {
            pass_on(text)
        }
    })));
    let answer = tokio::select! {
        answer = &mut answering => Some(answer),
        _ = unwanted => None,
    };
    wanted.set(answer.is_some());
    if let Some(Err(problem)) = &answer {
        span.fail(problem.code);
    }
    conclude(answer).await;
    // Nothing stops an ephemeral query, so it keeps its place under the limit until it ends, and is counted.
    let model = actor.services.core.config().models.choose(&claim.turn.model);
    if !wanted.get() && model.is_ok_and(|model| model.provider.is_none()) {
        answering.await.ok();
    }
}

async fn answer(actor: &SessionActor, claim: &Claim, question: &str, pass_on: impl Fn(&str)) -> Result<SideAnswer> {
    let (services, context) = (&actor.services, turn::context(actor, claim)?);
    let meter = Meter::new(&services.core, &context, claim.turn.usage);
    meter.check_budgets().await?;
    let session = actor.id.clone();
    let history = services.core.db.read(move |connection| transcript::before(connection, &session, None)).await?;
    let message = prompt::side_question(question, &history.items, context.model.model.prompt_budget());
    let asking = async {
        match context.model.provider {
            Some(_) => ask_provider(&context, message, &meter, pass_on).await,
            None => ask_runtime(actor, claim, &context, message, &meter, pass_on).await,
        }
    };
    let mut calls = spans::ModelCalls::of(&context);
    calls.begin();
    let text = tokio::select! {
        text = asking => text,
        () = actor.signals.deleted.cancelled() => Err(Code::NotFound.because("the session was deleted")),
        () = services.slots.out_of_time.cancelled() => Err(Code::TurnInterrupted.because("Hangar shut down before the answer")),
    }?;
    calls.end(meter.total());
    // The answer shows its usage, so that must be stored first.
    services.core.db.flush().await?;
    Ok(SideAnswer { text, usage: meter.total() })
}

async fn ask_provider(turn: &TurnContext, message: String, meter: &Meter, pass_on: impl Fn(&str)) -> Result<String> {
    let patience = turn.config.limits.silence_seconds.0;
    let silent = |_| Code::TurnSilent.because(format!("the model said nothing for {patience:?}"));
    let asked = provider::ask(&turn.client, &turn.model, prompt::SIDE_QUESTION, &message);
    let mut pieces = timeout(patience, asked).await.map_err(silent)??;
    let mut answer = String::new();
    while let Some(piece) = timeout(patience, pieces.next()).await.map_err(silent)? {
        match piece? {
            Piece::Usage(usage) => meter.count(usage),
            Piece::Text(_) if answer.len() > LONGEST_ANSWER => {
                return Err(Code::ProviderError.because(format!("the answer is over {LONGEST_ANSWER} bytes")));
            }
            Piece::Text(text) => {
                pass_on(&text);
                answer.push_str(&text);
            }
        }
    }
    Ok(answer)
}

/// An ephemeral query on a blank conversation, which is thrown away with its files.
async fn ask_runtime(
    actor: &SessionActor,
    claim: &Claim,
    turn: &TurnContext,
    message: String,
    meter: &Meter,
    pass_on: impl Fn(&str),
) -> Result<String> {
    let seat = SpareSeat(actor, SessionId::generate());
    let mut conversation = Plan::bare(&actor.services, claim, turn).await?.open_blank(seat.1.clone()).await?;
    if turn.model.is_routed() {
        return ask_as_prompt(conversation, turn, message, meter, pass_on).await;
    }
    conversation.events.hear_everything();
    conversation.lease.begin_work();
    let mut reply = pin!(conversation.lease.call_slow("session.ui.ephemeralQuery", json!({ "question": message })));
    let (mut answer, mut counted, mut replied) = (None, false, false);
    // The reply can overtake the events, so they carry the answer. The one with the usage is a mere diagnostic.
    while answer.is_none() || !counted {
        tokio::select! {
            biased;
            event = conversation.events.next_within(turn.config.limits.silence_seconds.0) => match event?.body {
                Body::SideProgress { chunk: Some(text), .. } => pass_on(&text),
                Body::SideProgress { answer: whole @ Some(_), .. } => answer = whole,
                Body::CallFailed { model_call } => conversation.call_failed(&model_call)?,
                Body::CallEnded { response_chunk } => {
                    let mut usage = Usage::default();
                    provider::Dialect::Completions.count(&response_chunk, &mut usage);
                    meter.count(usage);
                    counted = true;
                }
                _ => {}
            },
            reply = &mut reply, if !replied => match reply {
                Ok(_) => replied = true,
                Err(Problem { code: Code::RuntimeError, detail, .. }) => return Err(conversation.explain(Failure::saying(detail))),
                Err(problem) => return Err(problem),
            },
            () = sleep(USAGE_PATIENCE), if answer.is_some() => break,
        }
    }
    Ok(answer.unwrap_or_default())
}

/// Only a prompt makes `auto` choose a model, so the runtime refuses it an ephemeral query in a blank conversation.
async fn ask_as_prompt(
    mut conversation: Conversation<'_>,
    turn: &TurnContext,
    message: String,
    meter: &Meter,
    pass_on: impl Fn(&str),
) -> Result<String> {
    conversation.first_prompt = format!("{}\n\n{message}", prompt::SIDE_QUESTION);
    let (mut sent, mut answer) = (conversation.begin().fuse(), String::new());
    loop {
        tokio::select! {
            reply = &mut sent => drop(reply?),
            event = conversation.events.next_within(turn.config.limits.silence_seconds.0) => match event?.body {
                Body::Delta { delta_content } => pass_on(&delta_content),
                Body::Answer { content } => answer.push_str(&content),
                Body::Usage(call) => meter.count(call.usage()),
                Body::CallFailed { model_call } => conversation.call_failed(&model_call)?,
                Body::Failed(cause) => return Err(conversation.explain(cause)),
                // With no tool to run, only a model that calls them anyway could go on for ever.
                Body::ToolAnswered { .. } | Body::Idle {} => return Ok(answer),
                _ => {}
            },
        }
    }
}

/// The name under which a side question borrows a seat in the pool, until it is dropped.
struct SpareSeat<'a>(&'a SessionActor, SessionId);

impl Drop for SpareSeat<'_> {
    fn drop(&mut self) {
        self.0.services.pool.post(Unload(self.1.clone()), None).ok();
    }
}
