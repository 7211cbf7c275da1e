//! The spans of a turn and of its model calls, named as in OpenTelemetry's conventions for generative AI.

use std::time::SystemTime;

use crate::records::Usage;
use crate::store::turns::Claim;
use crate::tools::TurnContext;
use crate::traces::{Place, Span};

/// It joins the trace of the request that sent it, however long it was queued.
pub fn of_turn(Claim { turn, session, .. }: &Claim) -> Span {
    let span = Place::named(turn.traceparent.as_deref()).span(format_args!("invoke_agent {}", session.agent));
    span.label("gen_ai.operation.name", "invoke_agent").label("gen_ai.agent.name", &session.agent);
    span.label("gen_ai.conversation.id", &session.id).label("hangar.turn.id", &turn.id).label("user.id", &turn.sender);
    span
}

/// The runtime makes a model call unseen, so its span runs from the prompt, or the last tool result, to its usage.
pub struct ModelCalls<'a> {
    turn: &'a TurnContext,
    place: Place,
    since: Option<SystemTime>,
}

impl<'a> ModelCalls<'a> {
    pub fn of(turn: &'a TurnContext) -> Self {
        Self { turn, place: Place::current(), since: None }
    }

    pub fn begin(&mut self) {
        self.since = Some(SystemTime::now());
    }

    pub fn end(&mut self, usage: Usage) {
        if let Some(span) = self.take() {
            span.count("gen_ai.usage.input_tokens", usage.input_tokens);
            span.count("gen_ai.usage.output_tokens", usage.output_tokens);
        }
    }

    /// For an end that no usage marks.
    pub fn end_uncounted(&mut self) {
        self.take();
    }

    fn take(&mut self) -> Option<Span> {
        let (provider, model) = (&self.turn.model.provider_id, &self.turn.model.model.id);
        let span = self.place.client_span(format_args!("chat {model}"), self.since.take()?);
        span.label("gen_ai.operation.name", "chat");
        span.label("gen_ai.provider.name", provider).label("gen_ai.request.model", model);
        Some(span)
    }
}

impl Drop for ModelCalls<'_> {
    fn drop(&mut self) {
        self.take().inspect(|span| span.fail("unanswered"));
    }
}
