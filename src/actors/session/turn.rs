//! One turn, from its claim to its stored end.

use std::rc::Rc;

use futures_util::future::OptionFuture;
use serde_json::json;

use super::compaction::Background;
use super::exchange::Exchange;
use super::host::TurnHost;
use super::plan::Plan;
use super::scribe::Scribe;
use super::slots::Slot;
use super::{SessionActor, choices, seating};
use crate::config::HookEvent;
use crate::copilot::prompt;
use crate::error::{Code, Problem, Result};
use crate::records::{Ending, Outcome, Role, TurnKind, Utterance};
use crate::store::turns::{self, Claim};
use crate::store::{Tx, publications, transcript, waits};
use crate::streams::TurnWatch;
use crate::tools::{ToolError, ToolOutput, TurnContext, TurnGate, hooks};
use crate::traces::Place;

/// Enough for a conversation that crashes the runtime to be set apart, and then replaced.
const ATTEMPTS: usize = 4;

/// Returns whether the session has more to do.
pub async fn run(actor: &SessionActor, claim: &Claim, slot: Option<Slot>, changes: &mut TurnWatch) -> bool {
    let (services, turn) = (&actor.services, &claim.turn);
    let mut scribe = Scribe::new(services, turn);
    if turn.kind == TurnKind::Prompt {
        scribe.record(Utterance::prompt_of(turn));
    }
    let host = match context(actor, claim) {
        Ok(context) => Rc::new(TurnHost::new(services.clone(), context, turn.clone(), slot)),
        Err(problem) => return end(actor, scribe, Ending::Failed(problem), None).await,
    };
    let aborted = async { while !changes.next().await.is_aborting(&turn.id) {} };
    let mut background = None;
    // Dropping the conversation stops the runtime's work, cuts its model call and kills its tools.
    let ending = tokio::select! {
        biased;
        () = aborted => Ending::Aborted,
        () = services.slots.out_of_time.cancelled() => {
            Ending::Interrupted(Code::TurnInterrupted.because("Hangar shut down, and the turn outlasted `limits.shutdownGraceSeconds`"))
        }
        result = converse(actor, claim, &host, &mut scribe, &mut background) => result.map_or_else(ending_for, |()| Ending::Completed),
        never = host.keep_seat() => match never {},
    };
    let ending = host.leave_seat(ending).await;
    // The host has the slot, which shutdown waits for, until the end is stored.
    let more = end(actor, scribe, ending, Some(&host.context)).await;
    let Some(background) = background else { return more };
    background.see_out(actor, &host).await;
    true
}

pub fn ending_for(problem: Problem) -> Ending {
    match problem.code {
        Code::RuntimeCrashed | Code::TurnInterrupted => Ending::Interrupted(problem),
        _ => Ending::Failed(problem),
    }
}

pub fn context(actor: &SessionActor, Claim { turn, session, sender, acts_as, .. }: &Claim) -> Result<TurnContext> {
    let core = &actor.services.core;
    let config = core.config();
    let agent = config.agents.get(&session.agent)?;
    let sender = sender.clone()?;
    sender.write_in(session.clone())?;
    let identity = core.github.pin(&session.agent).following(acts_as.as_deref());
    Ok(TurnContext {
        worker: seating::seat(&actor.services, &config, session, &sender, &identity)?,
        sender,
        session: session.clone(),
        turn_id: turn.id.clone(),
        model: choices::model(core, &config, agent, &turn.model, &turn.settings)?,
        config,
        state: core.state.clone(),
        client: core.client.clone(),
        github: core.github.clone(),
        sandboxes: core.sandboxes.clone(),
        streams: core.streams.clone(),
        identity,
        secrets: core.secrets.clone(),
    })
}

async fn converse(
    actor: &SessionActor,
    claim: &Claim,
    host: &Rc<TurnHost>,
    scribe: &mut Scribe<'_>,
    background: &mut Option<Background>,
) -> Result<()> {
    host.meter.check_budgets().await?;
    let is_prompt = claim.turn.kind == TurnKind::Prompt;
    let advice = if is_prompt {
        hooks::before_prompt_build(&host.context, &claim.turn.prompt).await
    } else {
        Default::default()
    };
    let mut gate =
        TurnGate::open(host.context.clone(), &claim.turn.settings.tools, &actor.services.toolbox, host.clone()).await;
    advice.allow_lists.iter().for_each(|allowed| gate.narrow(allowed));
    let mut plan = Plan::new(&actor.services, claim, &gate, advice.prompt).await?;
    if !claim.settled.is_empty() {
        plan.continue_with(finish_parked_calls(claim, &gate, host, scribe).await);
        // A steer may have queued while the turn was parked.
        actor.signals.steer.notify_one();
    }
    if is_prompt {
        plan.announce();
    }
    let mut binding = claim.binding.clone();
    let mut exchange = Exchange { actor, gate: &gate, host, scribe, prompts_taken: 0, compacting: false, background };
    let mut attempts = 1..=ATTEMPTS;
    loop {
        let result = match plan.open(&mut binding).await {
            Ok(conversation) if is_prompt => exchange.follow(conversation).await,
            Ok(conversation) => exchange.compact(conversation).await,
            Err(problem) => Err(problem),
        };
        let last = attempts.next() == Some(ATTEMPTS);
        match result {
            Err(problem)
                if !last && exchange.prompts_taken == 0 && !exchange.compacting && is_worth_retrying(&problem) =>
            {
                tracing::warn!(%problem, "the turn did not begin; trying again");
            }
            result => return result,
        }
    }
}

/// The runtime closes a call that was open when its conversation was unloaded, so the results go in a message.
async fn finish_parked_calls(claim: &Claim, gate: &TurnGate, host: &TurnHost, scribe: &mut Scribe<'_>) -> String {
    let mut results = Vec::new();
    for wait in &claim.settled {
        host.take(wait).await;
        let (Ok(ToolOutput { text, .. }) | Err(ToolError(text))) = gate.resume(wait).await;
        scribe.record(Utterance {
            turn: claim.turn.id.clone(),
            role: Role::Tool,
            content: text.as_str().into(),
            origin: wait.id.to_string(),
        });
        results.push((&wait.call, text));
    }
    prompt::continuation(&results, &claim.steers)
}

/// Stores the turn's end, after its messages where the mirror is healthy. Returns whether the session has more to do.
pub async fn end(actor: &SessionActor, mut scribe: Scribe<'_>, ending: Ending, context: Option<&TurnContext>) -> bool {
    if ending == Ending::Aborted {
        actor.services.toolbox.release(&actor.id).await;
        actor.services.core.sandboxes.release(&actor.id).await;
    }
    let db = &actor.services.core.db;
    let context = context.filter(|_| scribe.turn.kind == TurnKind::Prompt);
    let (status, error) = (<&str>::from(ending.status()), ending.error().map(Problem::to_string));
    let span = Place::current();
    span.label("hangar.turn.status", status);
    ending.error().inspect(|problem| span.fail(problem.code));
    let at_once = scribe.in_flight().map(|messages| db.write(last_write(&scribe, messages, ending.clone())));
    let more = match OptionFuture::from(at_once).await {
        Some(Ok(more)) => more,
        _ => {
            scribe.catch_up().await;
            db.write_surely(last_write(&scribe, Vec::new(), ending)).await
        }
    };
    match more {
        Some(_) => tracing::info!(status, error, "a turn ended"),
        None => tracing::info!(cause = error, "parked a waiting turn"),
    }
    if let (Some(_), Some(context)) = (more, context) {
        hooks::observe(context, HookEvent::AgentEnd, || json!({ "status": status, "error": error }));
    }
    scribe.close();
    more.unwrap_or(true)
}

/// Gives None where it parks the turn, and otherwise whether more work is queued.
fn last_write(
    scribe: &Scribe,
    messages: Vec<Utterance>,
    ending: Ending,
) -> impl Fn(&mut Tx) -> Result<Option<bool>> + use<> {
    let (turn, answer, mirrored) = (scribe.turn.clone(), scribe.answer(), scribe.mirror_kept_up);
    move |tx| {
        messages.iter().try_for_each(|message| transcript::append(tx, &turn.session_id, message))?;
        // A turn that was only waiting has lost nothing. It is parked, and goes on when its waits are settled.
        if matches!(ending, Ending::Interrupted(_)) && !waits::resumable(tx, &turn.id)?.is_empty() {
            return Ok(None);
        }
        let text = answer.clone().map_or_else(|| transcript::last_answer(tx, &turn), Ok)?;
        turns::finish(tx, &turn.session_id, &turn.id, &Outcome { ending: ending.clone(), text, mirrored })?;
        let to_freeze = publications::next_to_freeze(tx, &turn.session_id)?;
        Ok(Some(to_freeze.is_some() || turns::any_queued(tx, &turn.session_id)?))
    }
}

/// The process had died, or had dropped the conversation by itself, before anyone could know.
fn is_worth_retrying(problem: &Problem) -> bool {
    problem.code == Code::RuntimeCrashed
        || problem.code == Code::RuntimeError && problem.detail.contains("Session not found")
}
