//! Follows a conversation from its prompt until the runtime is idle: its events, its tool calls, steers and silence.

use std::collections::HashSet;
use std::pin::pin;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::SessionActor;
use super::compaction::Background;
use super::conversation::{Conversation, Response};
use super::host::TurnHost;
use super::scribe::Scribe;
use super::spans::ModelCalls;
use crate::config::HookEvent;
use crate::copilot::connection::silent;
use crate::copilot::events::{Body, RuntimeEvent};
use crate::error::{Code, Result};
use crate::records::{ToolCall, Utterance};
use crate::store::turns;
use crate::tools::{TurnGate, hooks};

pub struct Exchange<'a, 'turn> {
    pub actor: &'a SessionActor,
    pub gate: &'a TurnGate,
    pub host: &'a TurnHost,
    pub scribe: &'a mut Scribe<'turn>,
    /// Prompts that the runtime has taken into the conversation. Until it takes one, trying again repeats nothing.
    pub prompts_taken: usize,
    /// The runtime has begun a compaction, and not ended it.
    pub compacting: bool,
    /// Where the conversation is left if the runtime goes idle before that ends.
    pub background: &'a mut Option<Background>,
}

impl Exchange<'_, '_> {
    pub async fn follow(&mut self, mut conversation: Conversation<'_>) -> Result<()> {
        let (actor, gate) = (self.actor, self.gate);
        let config = &gate.turn.config;
        let (patience, park_after) = (config.limits.silence_seconds.0, config.runtime.pool.idle_seconds.0);
        let mut watchdog = pin!(sleep(patience));
        let mut parking = pin!(sleep(park_after));
        let mut calls = self.host.occupancy.calls.subscribe();
        // The calls that came to the gate. The runtime itself answers one to a tool that it was not given.
        let mut gated = HashSet::new();
        // Replies are awaited beside the events, since they come through the same pipe.
        let mut replies = FuturesUnordered::from_iter([conversation.begin()]);
        let mut tools = FuturesUnordered::new();
        let (mut prompts_sent, mut failure) = (1, None);
        let mut model_calls = ModelCalls::of(&gate.turn);
        loop {
            let only_waiting = calls.borrow().only_wait();
            tokio::select! {
                biased;
                () = gate.looping.cancelled() => return Err(Code::ToolLoop.because("the model made the same tool calls 30 times with no progress")),
                Some(problem) = conversation.provider.lasting_fault() => return Err(problem),
                Some(reply) = replies.next() => drop(reply?),
                Some(response) = tools.next() => {
                    replies.push(conversation.respond(response));
                    watchdog.set(sleep(patience));
                }
                () = actor.signals.steer.notified(), if self.prompts_taken > 0 => {
                    let host = self.scribe.turn.clone();
                    for steer in actor.services.core.db.write_surely(move |tx| turns::join_steers(tx, &host)).await {
                        self.scribe.record(Utterance::prompt_of(&steer));
                        replies.push(conversation.steer(&steer.prompt));
                        prompts_sent += 1;
                    }
                }
                event = conversation.events.next() => match event? {
                    RuntimeEvent { body: Body::PromptTaken { source: None }, .. } => {
                        self.prompts_taken += 1;
                        model_calls.begin();
                        self.scribe.may_continue = false;
                        conversation.bind().await;
                    }
                    RuntimeEvent { body: Body::ToolRequested { request_id, tool_call_id, tool_name, arguments }, .. } => {
                        model_calls.end_uncounted();
                        gated.insert(tool_call_id.clone());
                        self.host.meter.check_budgets().await?;
                        let call = ToolCall { call_id: tool_call_id, tool: tool_name, arguments };
                        tools.push(gate.pass(call).map(|result| Response::Tool(request_id, result)).boxed_local());
                    }
                    RuntimeEvent { body: Body::PermissionRequested { request_id, permission_request }, .. } => {
                        let permitted = gate.permits_runtime(request_id.clone(), permission_request);
                        tools.push(permitted.map(|permitted| Response::Permission(request_id, permitted)).boxed_local());
                    }
                    RuntimeEvent { body: Body::Failed(cause), .. } => failure = Some(conversation.explain(cause)),
                    // An idle that comes before a steer was taken belongs to the work before it.
                    RuntimeEvent { body: Body::Idle {}, .. } if self.prompts_taken >= prompts_sent && tools.is_empty() => {
                        self.scribe.heard_everything = true;
                        if failure.is_none() {
                            model_calls.end_uncounted();
                        }
                        match self.compacting {
                            true => *self.background = Some(conversation.into()),
                            false => conversation.end(),
                        }
                        return failure.map_or(Ok(()), Err);
                    }
                    RuntimeEvent { body: Body::Idle {}, .. } => failure.take().map_or(Ok(()), Err)?,
                    RuntimeEvent { body: Body::Delta { delta_content }, .. } => self.scribe.delta(&delta_content).await,
                    RuntimeEvent { body: Body::Usage(call), .. } => {
                        conversation.rate_limited = false;
                        model_calls.end(call.usage());
                        self.host.meter.count(call.usage());
                    }
                    RuntimeEvent { body: Body::CallFailed { model_call }, .. } => conversation.call_failed(&model_call)?,
                    RuntimeEvent { body: Body::Compacting {}, .. } => self.compaction_began(),
                    RuntimeEvent { body: Body::Compacted(compacted), .. } => self.compaction_ended(compacted, &mut conversation.lease).await,
                    ref event @ RuntimeEvent { body: Body::ToolAnswered { ref tool_call_id, ref error, .. }, .. } => {
                        if let Some(error) = error.as_ref().filter(|_| !gated.remove(tool_call_id)) {
                            gate.count_stray_call(&error.content);
                        }
                        if tools.is_empty() {
                            model_calls.begin();
                        }
                        self.note(event);
                        self.scribe.may_continue = false;
                        // The runtime answers some calls by itself, and others may have spent the budget meanwhile.
                        self.host.meter.check_budgets().await?;
                    }
                    event => self.note(&event),
                },
                _ = calls.changed() => parking.set(sleep(park_after)),
                // A long wait gives its seat back, as an idle session does.
                () = &mut parking, if only_waiting => return Err(Code::TurnInterrupted.because("the wait outlasted `runtime.pool.idleSeconds`")),
                () = &mut watchdog, if tools.is_empty() => match conversation.events.last_heard() + patience {
                    deadline if deadline > Instant::now() => watchdog.set(sleep_until(deadline)),
                    _ => return Err(silent(patience)),
                },
            }
        }
    }

    /// Passes an event that needs no answer to the hooks and the transcript.
    fn note(&mut self, event: &RuntimeEvent) {
        let turn = &self.gate.turn;
        if let Body::Answer { content, .. } = &event.body
            && !content.is_empty()
        {
            hooks::observe(turn, HookEvent::LlmOutput, || json!({ "text": content }));
        }
        event.utterance(&turn.turn_id).into_iter().for_each(|message| self.scribe.record(message));
    }
}
