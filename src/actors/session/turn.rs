//! One turn, from its claim to its stored end: follows the runtime's events, and heeds aborts, steers and silence.

use std::collections::VecDeque;
use std::pin::pin;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep_until};

use super::SessionActor;
use super::conversation::Conversation;
use crate::copilot::events::{Body, RuntimeEvent};
use crate::error::{Code, Problem, Result};
use crate::messages::mirror::{CatchUp, Record};
use crate::messages::{Accepts, Ask, Reply};
use crate::metrics::METRICS;
use crate::records::{Ending, Outcome, Role, Turn, Usage, Utterance};
use crate::store::transcript;
use crate::store::turns::{self, Claim};

/// Enough for a conversation that crashes the runtime to be set apart, and then replaced.
const ATTEMPTS: usize = 4;

pub struct TurnRun<'a> {
    actor: &'a SessionActor,
    turn: &'a Turn,
    text: String,
    usage: Usage,
    /// Messages that the mirror has not yet answered for.
    unconfirmed: VecDeque<Reply<()>>,
    mirror_kept_up: bool,
    /// Prompts that the runtime has taken into the conversation. Until it takes one, trying again repeats nothing.
    prompts_taken: usize,
    /// Whether the runtime went idle by itself, so that every one of its messages has been seen.
    heard_everything: bool,
    awaiting_first_token: Option<Instant>,
}

impl<'a> TurnRun<'a> {
    pub fn new(actor: &'a SessionActor, turn: &'a Turn) -> Self {
        Self {
            actor,
            turn,
            text: String::new(),
            usage: Usage::default(),
            unconfirmed: VecDeque::new(),
            mirror_kept_up: true,
            prompts_taken: 0,
            heard_everything: false,
            awaiting_first_token: Some(Instant::now()),
        }
    }

    /// Returns whether the session has more turns queued.
    pub async fn run(mut self, claim: &Claim) -> bool {
        let (actor, turn) = (self.actor, self.turn);
        self.record(Utterance::prompt_of(turn));
        let mut aborts = actor.signals.abort.subscribe();
        // Dropping the conversation stops the runtime's work and cuts its model call.
        let ending = tokio::select! {
            biased;
            _ = aborts.wait_for(|aborted| aborted.as_ref() == Some(&turn.id)) => Ending::Aborted,
            () = actor.services.slots.out_of_time.cancelled() => {
                Ending::Interrupted(Code::TurnInterrupted.because("Hangar shut down, and the turn outlasted `limits.shutdownGraceSeconds`"))
            }
            result = self.converse(claim) => match result {
                Ok(()) => Ending::Completed,
                Err(problem @ Problem { code: Code::RuntimeCrashed, .. }) => Ending::Interrupted(problem),
                Err(problem) => Ending::Failed(problem),
            },
        };
        self.finish(ending).await
    }

    async fn converse(&mut self, claim: &Claim) -> Result<()> {
        let mut binding = claim.binding.clone();
        let mut attempts = 1..=ATTEMPTS;
        loop {
            let result = match Conversation::open(&self.actor.services, claim, &mut binding).await {
                Ok(conversation) => self.follow(conversation).await,
                Err(problem) => Err(problem),
            };
            let last = attempts.next() == Some(ATTEMPTS);
            match result {
                Err(problem) if !last && self.prompts_taken == 0 && is_worth_retrying(&problem) => {
                    tracing::warn!(%problem, "the turn did not begin; trying again")
                }
                result => return result,
            }
        }
    }

    async fn follow(&mut self, mut conversation: Conversation<'_>) -> Result<()> {
        let actor = self.actor;
        let patience = actor.services.core.config.limits.silence_seconds.0;
        let mut watchdog = pin!(tokio::time::sleep(patience));
        // Replies are awaited beside the events, since they come through the same pipe.
        let mut calls = FuturesUnordered::from_iter([conversation.begin()]);
        let (mut prompts_sent, mut failure) = (1, None);
        loop {
            tokio::select! {
                biased;
                Some(problem) = conversation.provider.lasting_fault() => return Err(problem),
                Some(reply) = calls.next() => drop(reply?),
                () = actor.signals.steer.notified(), if self.prompts_taken > 0 => {
                    let host = self.turn.clone();
                    for steer in actor.services.core.db.write_surely(move |tx| turns::join_steers(tx, &host)).await {
                        self.record(Utterance::prompt_of(&steer));
                        calls.push(conversation.steer(&steer.prompt));
                        prompts_sent += 1;
                    }
                }
                event = conversation.events.next() => match event? {
                    RuntimeEvent { body: Body::PromptTaken {}, .. } => {
                        self.prompts_taken += 1;
                        conversation.bind().await;
                    }
                    RuntimeEvent { body: Body::Failed(cause), .. } => failure = Some(conversation.explain(cause)),
                    // An idle that comes before a steer was taken belongs to the work before it.
                    RuntimeEvent { body: Body::Idle {}, .. } if self.prompts_taken >= prompts_sent => {
                        self.heard_everything = true;
                        conversation.end();
                        return failure.map_or(Ok(()), Err);
                    }
                    RuntimeEvent { body: Body::Idle {}, .. } => failure.take().map_or(Ok(()), Err)?,
                    event => self.take(&event).await,
                },
                () = &mut watchdog => match conversation.events.last_heard() + patience {
                    deadline if deadline > Instant::now() => watchdog.set(sleep_until(deadline)),
                    _ => return Err(Code::TurnSilent.because(format!("neither the model nor the runtime said anything for {patience:?}"))),
                },
            }
        }
    }

    /// Takes in what the model said or used.
    async fn take(&mut self, event: &RuntimeEvent) {
        match &event.body {
            Body::Delta { delta_content } => {
                // A reader gets each stored message before the deltas that follow it.
                self.confirm().await;
                self.awaiting_first_token
                    .take()
                    .inspect(|start| METRICS.time_to_first_token_seconds.observe(start.elapsed().as_secs_f64()));
                self.actor.services.core.streams.publish_delta(&self.turn.session_id, &self.turn.id, delta_content);
            }
            Body::Usage(usage) => self.usage += *usage,
            _ => event.utterance(&self.turn.id).into_iter().for_each(|message| self.record(message)),
        }
    }

    fn record(&mut self, message: Utterance) {
        if message.role == Role::Assistant {
            self.text = message.content.to_string();
        }
        self.unconfirmed
            .push_back(self.actor.services.mirror.ask(Record { session: self.turn.session_id.clone(), message }));
    }

    async fn confirm(&mut self) {
        while let Some(reply) = self.unconfirmed.front_mut() {
            self.mirror_kept_up &= reply.await.is_ok();
            self.unconfirmed.pop_front();
        }
    }

    /// Stores the turn's end, after its messages where the mirror is healthy. Returns whether more turns are queued.
    pub async fn finish(mut self, ending: Ending) -> bool {
        let (mirror, db) = (&self.actor.services.mirror, &self.actor.services.core.db);
        let ended = self.turn;
        let catch_up = || CatchUp { session: ended.session_id.clone(), turn: ended.id.clone() };
        self.confirm().await;
        if !(self.heard_everything && self.mirror_kept_up) {
            self.mirror_kept_up &= mirror.ask(catch_up()).await.is_ok();
        }
        tracing::info!(
            status = <&str>::from(ending.status()),
            error = ending.error().map(tracing::field::display),
            "a turn ended"
        );
        let outcome = Outcome { ending, text: self.text, usage: self.usage, mirrored: self.mirror_kept_up };
        let (turn, complete) =
            (self.turn.clone(), self.heard_everything || !self.mirror_kept_up && !outcome.text.is_empty());
        let more = db.write_surely(move |tx| {
            let text = if complete { outcome.text.clone() } else { transcript::last_answer(tx, &turn)? };
            turns::finish(
                tx,
                &turn.session_id,
                &turn.id,
                &Outcome { text, ending: outcome.ending.clone(), ..outcome },
            )?;
            turns::any_queued(tx, &turn.session_id)
        });
        let more = more.await;
        if !self.mirror_kept_up {
            // Only a replay of the ended turn clears its flag. If this message is lost too, the mirror's next start does it.
            mirror.post(catch_up(), None).ok();
        }
        more
    }
}

/// The process had died, or had dropped the conversation by itself, before anyone could know.
fn is_worth_retrying(problem: &Problem) -> bool {
    problem.code == Code::RuntimeCrashed
        || problem.code == Code::RuntimeError && problem.detail.contains("Session not found")
}
