//! Follows a turn until it ends or waits for a person, and words that as a completion or as a stream of chunks.

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::super::authenticate::CutOff;
use super::super::events::{self, COMMENT, KEEP_ALIVE};
use super::Refusal;
use super::request::Chat;
use super::retries::Owed;
use crate::error::{Code, Problem, Result};
use crate::records::{AgentId, SessionId, Turn, TurnId, TurnKind, TurnStatus, Usage, WaitKind, WaitRequest, WaitingOn};
use crate::store::{turns, waits};
use crate::streams::{self, Reader, TurnWatch};

#[derive(Serialize, ToSchema)]
pub struct Completion {
    /// `chatcmpl-` and the turn's id.
    id: String,
    object: &'static str,
    created: i64,
    model: AgentId,
    /// Exactly one.
    #[schema(value_type = Vec<Object>)]
    choices: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    usage: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hangar: Option<Whereabouts>,
}

/// Where the turn is in Hangar.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Whereabouts {
    session_id: SessionId,
    turn_id: TurnId,
    status: TurnStatus,
    /// It may hold up a turn ahead of this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting_on: Option<WaitingOn>,
    /// The session's page in the console.
    link: String,
}

pub struct Reply {
    owed: Owed,
    model: AgentId,
    streamed: bool,
    usage_streamed: bool,
    turn: Arc<Turn>,
    /// What the turn ahead of this one waits on.
    held_up_by: Option<WaitingOn>,
    watch: TurnWatch,
    /// None where the client takes only the whole answer, or has missed its beginning.
    deltas: Option<Reader>,
    /// What has been sent of the agent's latest message.
    sent: String,
    /// The next words begin another message.
    needs_gap: bool,
}

impl Reply {
    pub fn new(
        owed: Owed,
        chat: &Chat,
        turn: Turn,
        ahead: Option<Turn>,
        watch: TurnWatch,
        deltas: Option<Reader>,
    ) -> Self {
        let ahead = ahead.filter(|ahead| ahead.id != turn.id && turn.status == TurnStatus::Queued);
        Self {
            owed,
            model: chat.model.clone(),
            streamed: chat.is_streamed(),
            usage_streamed: chat.wants_usage_streamed(),
            turn: turn.into(),
            held_up_by: ahead.and_then(|ahead| ahead.waiting_on),
            watch,
            deltas,
            sent: String::new(),
            needs_gap: false,
        }
    }

    pub async fn rejoin(owed: Owed, chat: &Chat) -> Result<Self> {
        let (core, it) = (&owed.app.core, owed.turn.clone());
        let watch = core.streams.watch_turns(&it.session_id);
        let read = core.db.read(move |connection| {
            Ok((turns::get(connection, &it.session_id, &it.turn_id)?, turns::running(connection, &it.session_id)?))
        });
        let (turn, ahead) = read.await?;
        Ok(Self::new(owed, chat, turn, ahead, watch, None))
    }

    pub async fn respond(mut self, request: &HttpRequest) -> Result<HttpResponse> {
        if !self.streamed {
            CutOff::guard(request, self.next_words()).await?;
            let content = self.conclude().await?;
            let choice =
                json!({ "index": 0, "message": { "role": "assistant", "content": content }, "finish_reason": "stop" });
            let completion = Completion { object: "chat.completion", ..self.last_chunk(json!([choice])) };
            return Ok(HttpResponse::Ok().json(Completion { usage: Some(usage(self.turn.usage)), ..completion }));
        }
        // The head waits for the first words, so that an early failure has a status of its own.
        let (first, ended) = CutOff::guard(request, self.next_frames()).await??;
        let opening = self.delta(json!({ "role": "assistant", "content": "" })) + &first;
        let rest = stream::unfold((!ended).then_some(self), async |reply| {
            let mut reply = reply?;
            let (frames, ended) =
                reply.next_frames().await.unwrap_or_else(|problem| (frame(&Refusal::from(&problem)), true));
            Some((frames, (!ended).then_some(reply)))
        });
        Ok(events::response()
            .streaming(stream::iter([opening]).chain(rest).map(|frames| Ok::<_, Problem>(Bytes::from(frames)))))
    }

    /// The next of the stream, and whether that ends it.
    async fn next_frames(&mut self) -> Result<(String, bool)> {
        match tokio::time::timeout(KEEP_ALIVE, self.next_words()).await {
            Err(_) => return Ok((String::from_utf8_lossy(&COMMENT).into(), false)),
            Ok(Some(words)) => return Ok((self.delta(json!({ "content": words })), false)),
            Ok(None) => {}
        }
        let answer = self.conclude().await?;
        // Deltas are provisional. Where they were not the answer's beginning, all of it follows them.
        let rest = answer.strip_prefix(&self.sent).unwrap_or_else(|| {
            self.needs_gap = true;
            &answer
        });
        let mut frames = match rest {
            "" => String::new(),
            _ => self.delta(json!({ "content": format!("{}{rest}", if self.needs_gap { "\n\n" } else { "" }) })),
        };
        frames += &frame(&self.last_chunk(json!([{ "index": 0, "delta": {}, "finish_reason": "stop" }])));
        if self.usage_streamed {
            frames += &frame(&Completion { usage: Some(usage(self.turn.usage)), ..self.chunk(json!([])) });
        }
        Ok((frames + "data: [DONE]\n\n", true))
    }

    /// None once the turn is at rest, or Hangar stops.
    async fn next_words(&mut self) -> Option<String> {
        while !self.turn.is_at_rest() && self.held_up_by.is_none() {
            tokio::select! {
                biased;
                Some(frames) = OptionFuture::from(self.deltas.as_ref().map(|deltas| deltas.next(0))) => match frames {
                    Some(frames) => match self.words_in(&frames) {
                        words if words.is_empty() => {}
                        words => return Some(words),
                    },
                    None => self.deltas = None,
                },
                change = self.watch.change() => match change? {
                    turn if turn.id == self.turn.id => self.turn = turn,
                    _ if self.turn.kind == TurnKind::SideQuestion => {}
                    ahead => self.held_up_by = ahead.waiting_on.clone(),
                },
            }
        }
        None
    }

    fn words_in(&mut self, frames: &[u8]) -> String {
        let mut words = String::new();
        for (kind, data) in streams::decode(frames).filter(|(kind, _)| matches!(*kind, "message" | "message.delta")) {
            let data: Value = serde_json::from_str(data).unwrap_or_default();
            match data["text"].as_str() {
                _ if data["turnId"] != self.turn.id.as_str() => {}
                Some(text) if kind == "message.delta" => {
                    words += if std::mem::take(&mut self.needs_gap) { "\n\n" } else { "" };
                    words += text;
                    self.sent += text;
                }
                _ if data["role"] == "tool" => self.needs_gap |= !std::mem::take(&mut self.sent).is_empty(),
                _ => {}
            }
        }
        words
    }

    fn waiting_on(&self) -> Option<WaitingOn> {
        self.turn.waiting_on.clone().or(self.held_up_by.clone())
    }

    /// The answer, or the note that stands in for it.
    async fn conclude(&mut self) -> Result<String> {
        let (core, turn) = (self.owed.app.core.clone(), self.turn.clone());
        if turn.status.is_final() {
            self.owed.settle().await?;
            let aborted = || Code::TurnInterrupted.because("the turn was aborted");
            return match turn.status {
                TurnStatus::Completed => Ok(turn.text.clone()),
                _ => Err(turn.error.clone().unwrap_or_else(aborted)),
            };
        }
        let stopped = || Code::ShuttingDown.because("Hangar stopped, or the session was deleted, before the answer");
        let WaitingOn { kind, id } = self.waiting_on().ok_or_else(stopped)?;
        let wait = core.db.read(move |connection| waits::get(connection, kind, &id)).await?;
        let link = core.session_link(&turn.session_id);
        Ok(match wait.request {
            WaitRequest::Question(question) if turn.waiting_on.is_some() => {
                // The next message is the answer, even where it is the same as the last.
                self.owed.settle().await?;
                let asked = [vec![question.question.clone()], question.numbered_choices()].concat().join("\n");
                format!("{asked}\n\nThe agent is waiting for your answer. Reply here, or at {link}")
            }
            _ => {
                self.owed.promise().await?;
                let what = if kind == WaitKind::Question {
                    "answer a question".into()
                } else {
                    format!("approve `{}`", wait.call.tool)
                };
                let queued = if turn.waiting_on.is_some() { "" } else { " Your message is queued behind that." };
                format!(
                    "The agent is waiting for a person to {what} at {link}\n\nAfter that, send the same request again for the answer.{queued}"
                )
            }
        })
    }

    fn chunk(&self, choices: Value) -> Completion {
        Completion {
            id: format!("chatcmpl-{}", self.turn.id),
            object: "chat.completion.chunk",
            created: self.turn.created_at.as_second(),
            model: self.model.clone(),
            choices,
            usage: None,
            hangar: None,
        }
    }

    fn last_chunk(&self, choices: Value) -> Completion {
        let Turn { id, session_id, status, .. } = &*self.turn;
        let hangar = Whereabouts {
            session_id: session_id.clone(),
            turn_id: id.clone(),
            status: *status,
            waiting_on: self.waiting_on(),
            link: self.owed.app.core.session_link(session_id),
        };
        Completion { hangar: Some(hangar), ..self.chunk(choices) }
    }

    fn delta(&self, delta: Value) -> String {
        frame(&self.chunk(json!([{ "index": 0, "delta": delta, "finish_reason": null }])))
    }
}

fn frame(data: &impl Serialize) -> String {
    format!("data: {}\n\n", serde_json::to_string(data).expect("a chunk has only strings for keys"))
}

fn usage(Usage { input_tokens, output_tokens, cache_read_tokens, .. }: Usage) -> Value {
    json!({
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens.saturating_add(output_tokens),
        "prompt_tokens_details": { "cached_tokens": cache_read_tokens },
    })
}
