//! Compaction: asking the runtime for one, reporting any, and seeing out one that outlasts its turn.

use std::pin::pin;

use serde_json::json;

use super::SessionActor;
use super::conversation::{Conversation, ProviderLink};
use super::exchange::Exchange;
use super::host::TurnHost;
use crate::config::HookEvent;
use crate::copilot::connection::Events;
use crate::copilot::events::{Body, Compacted, Failure};
use crate::copilot::lease::Lease;
use crate::error::{Code, Problem, Result};
use crate::records::{Compaction, CompactionTrigger, TurnKind};
use crate::store::{sessions, turns};
use crate::tools::hooks;

impl Exchange<'_, '_> {
    /// Does the work of a turn that is a compaction.
    pub async fn compact(&mut self, mut conversation: Conversation<'_>) -> Result<()> {
        let patience = self.gate.turn.config.limits.silence_seconds.0;
        conversation.lease.begin_work();
        let mut reply = pin!(conversation.lease.call_slow("session.history.compact", json!({})));
        let mut had_nothing_to_do = false;
        let reply = loop {
            tokio::select! {
                biased;
                Some(problem) = conversation.provider.lasting_fault() => return Err(problem),
                event = conversation.events.next_within(patience) => match event?.body {
                    Body::Compacting {} => self.compaction_began(),
                    Body::CallFailed { model_call } => conversation.call_failed(&model_call)?,
                    Body::Compacted(compacted) => {
                        had_nothing_to_do = compacted.had_nothing_to_do();
                        self.compaction_ended(compacted, &mut conversation.lease).await;
                    }
                    _ => {}
                },
                reply = &mut reply => break reply,
            }
        };
        match reply {
            Err(Problem { code: Code::RuntimeError, detail, .. }) if !had_nothing_to_do => {
                return Err(conversation.explain(Failure::saying(detail)));
            }
            Err(problem) if !had_nothing_to_do => return Err(problem),
            _ => conversation.end(),
        }
        Ok(())
    }

    pub fn compaction_began(&mut self) {
        self.compacting = true;
        hooks::observe(&self.gate.turn, HookEvent::BeforeCompaction, || json!({}));
    }

    pub async fn compaction_ended(&mut self, compacted: Compacted, lease: &mut Lease) {
        self.compacting = false;
        let asked_for = self.scribe.turn.kind == TurnKind::Compaction;
        let trigger = if asked_for { CompactionTrigger::Manual } else { CompactionTrigger::Automatic };
        report(self.actor, self.host, trigger, compacted, lease).await;
    }
}

/// Counts a compaction's usage, stores its event and tells the hooks.
async fn report(
    actor: &SessionActor,
    host: &TurnHost,
    trigger: CompactionTrigger,
    compacted: Compacted,
    lease: &mut Lease,
) {
    let core = &actor.services.core;
    compacted.compaction_tokens_used.into_iter().for_each(|usage| host.meter.count(usage));
    let compaction = Compaction {
        trigger,
        success: compacted.success,
        tokens_removed: compacted.tokens_removed.unwrap_or(0),
        messages_removed: compacted.messages_removed.unwrap_or(0),
        tokens_before: compacted.pre_compaction_tokens,
        tokens_after: compacted.post_compaction_tokens,
        reason: compacted.error.map(|error| core.secrets.mask(lease.route().mask(error))),
    };
    hooks::observe(&host.context, HookEvent::AfterCompaction, || json!(compaction));
    let (session, turn) = (actor.id.clone(), host.context.turn_id.clone());
    core.db.write_surely(move |tx| turns::note_compaction(tx, &session, &turn, &compaction)).await;
}

/// What a compaction still needs when the runtime goes idle in the middle of it. Dropping this cuts it off.
pub struct Background {
    events: Events,
    provider: ProviderLink,
    lease: Lease,
}

impl From<Conversation<'_>> for Background {
    fn from(Conversation { events, provider, lease, .. }: Conversation) -> Self {
        Self { events, provider, lease }
    }
}

impl Background {
    /// Runs after the turn has ended, so that its answer does not wait. The session's next turn does.
    pub async fn see_out(mut self, actor: &SessionActor, host: &TurnHost) {
        let compacted = tokio::select! {
            compacted = self.outcome(host) => compacted,
            () = actor.services.slots.out_of_time.cancelled() => Err(Code::ShuttingDown.because("Hangar shut down first")),
            () = deletion(actor) => return,
        };
        if compacted.is_ok() {
            self.lease.come_to_rest();
        }
        let compacted =
            compacted.unwrap_or_else(|problem| Compacted { error: Some(problem.detail), ..Compacted::default() });
        report(actor, host, CompactionTrigger::Automatic, compacted, &mut self.lease).await;
    }

    async fn outcome(&mut self, host: &TurnHost) -> Result<Compacted> {
        loop {
            tokio::select! {
                Some(problem) = self.provider.lasting_fault() => return Err(problem),
                event = self.events.next_within(host.context.config.limits.silence_seconds.0) => {
                    if let Body::Compacted(compacted) = event?.body {
                        return Ok(compacted);
                    }
                }
            }
        }
    }
}

/// Resolves once the session is being deleted. It uses up the worker's wakes.
async fn deletion(actor: &SessionActor) {
    loop {
        actor.signals.wake.notified().await;
        let id = actor.id.clone();
        if actor.services.core.db.write_surely(move |tx| sessions::being_deleted(tx, &id)).await.is_some() {
            return;
        }
    }
}
