//! Passes a turn's words on to the readers and the mirror, and knows how much of them has been stored.

use std::collections::VecDeque;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::Services;
use crate::messages::mirror::{CatchUp, Record};
use crate::messages::{Accepts, Ask, Reply};
use crate::metrics::METRICS;
use crate::records::{Role, Turn, TurnKind, Utterance};

pub struct Scribe<'a> {
    services: &'a Services,
    pub turn: &'a Turn,
    last_answer: Option<String>,
    /// The model has had no tool result or prompt since that answer. If it says more, the output limit had cut it off.
    pub may_continue: bool,
    /// Messages that the mirror has not yet answered for.
    unconfirmed: VecDeque<(Utterance, Reply<()>)>,
    pub mirror_kept_up: bool,
    /// Whether the runtime went idle by itself, so that every one of its messages has been seen.
    pub heard_everything: bool,
    awaiting_first_token: Option<Instant>,
}

impl<'a> Scribe<'a> {
    pub fn new(services: &'a Services, turn: &'a Turn) -> Self {
        let (unconfirmed, awaiting_first_token) = (VecDeque::new(), Some(Instant::now()));
        Self {
            services,
            turn,
            last_answer: None,
            may_continue: false,
            unconfirmed,
            mirror_kept_up: true,
            heard_everything: false,
            awaiting_first_token,
        }
    }

    pub async fn delta(&mut self, text: &str) {
        // A reader gets each stored message before the deltas that follow it.
        if !self.unconfirmed.is_empty() && self.services.core.streams.has_readers(&self.turn.session_id) {
            self.confirm().await;
        }
        if let Some(start) = self.awaiting_first_token.take() {
            METRICS.time_to_first_token_seconds.observe(start.elapsed().as_secs_f64());
        }
        self.services.core.streams.publish_delta(&self.turn.session_id, &self.turn.id, text);
    }

    pub fn record(&mut self, message: Utterance) {
        if message.role == Role::Assistant {
            let beginning = self.last_answer.take().filter(|_| self.may_continue).unwrap_or_default();
            (self.last_answer, self.may_continue) = (Some(beginning + &message.content), true);
        }
        self.note_confirmed();
        let reply =
            self.services.mirror.ask(Record { session: self.turn.session_id.clone(), message: message.clone() });
        self.unconfirmed.push_back((message, reply));
    }

    fn note_confirmed(&mut self) {
        while let Some(result) = self.unconfirmed.front_mut().and_then(|(_, reply)| reply.now_or_never()) {
            self.mirror_kept_up &= result.is_ok();
            self.unconfirmed.pop_front();
        }
    }

    async fn confirm(&mut self) {
        while let Some((_, reply)) = self.unconfirmed.front_mut() {
            drop(self.services.core.db.flush());
            self.mirror_kept_up &= reply.await.is_ok();
            self.unconfirmed.pop_front();
        }
    }

    /// The messages still on their way through a healthy mirror. Storing one twice is harmless, so the turn's end can
    /// take them into its own commit instead of waiting for theirs.
    pub fn in_flight(&mut self) -> Option<Vec<Utterance>> {
        self.note_confirmed();
        (self.heard_everything && self.mirror_kept_up)
            .then(|| self.unconfirmed.iter().map(|(message, _)| message.clone()).collect())
    }

    /// Gives the mirror one try at whatever it may lack.
    pub async fn catch_up(&mut self) {
        self.confirm().await;
        if self.turn.kind == TurnKind::Prompt && !(self.heard_everything && self.mirror_kept_up) {
            self.mirror_kept_up &= self.services.mirror.ask(self.replay()).await.is_ok();
        }
    }

    /// The agent's last answer, unless the transcript knows better.
    pub fn answer(&self) -> Option<String> {
        self.last_answer.clone().filter(|_| self.heard_everything || !self.mirror_kept_up)
    }

    /// Only a replay of the ended turn clears its flag. If this message is lost too, the mirror's next start does it.
    pub fn close(self) {
        if !self.mirror_kept_up {
            self.services.mirror.post(self.replay(), None).ok();
        }
    }

    fn replay(&self) -> CatchUp {
        CatchUp { session: self.turn.session_id.clone(), turn: self.turn.id.clone() }
    }
}
