//! What a script can make the fake model do, and how that is played on the wire.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use bytes::Bytes;
use serde_json::{Value, json};

use super::Request;
use super::wire::{Part, Wire, Writer};

/// The usage that every finished reply reports.
pub const INPUT_TOKENS: u64 = 11;
pub const OUTPUT_TOKENS: u64 = 7;

pub struct Reply {
    status: StatusCode,
    headers: Vec<(&'static str, String)>,
    steps: VecDeque<Step>,
}

enum Step {
    Send(Bytes),
    Say(Part),
    Pause(Duration),
    Hold,
    Cut,
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self::deltas([text.into()])
    }

    pub fn deltas(pieces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::stream(pieces.into_iter().map(|piece| Part::Text(piece.into())))
    }

    /// `count` deltas that all differ, so that a lost or repeated one shows.
    pub fn numbered(count: usize) -> Self {
        Self::deltas(numbered(count))
    }

    pub fn tool(name: &str, arguments: Value) -> Self {
        Self::tools([(name, arguments)])
    }

    pub fn tools<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        Self::stream(calls.into_iter().map(|(name, arguments)| Part::Call {
            id: format!("call_{}", CALLS.fetch_add(1, Ordering::Relaxed)),
            name: name.into(),
            arguments: arguments.to_string(),
        }))
    }

    pub fn status(status: u16, body: Value) -> Self {
        Self {
            status: StatusCode::from_u16(status).expect("an HTTP status"),
            headers: vec![("content-type", "application/json".into())],
            steps: [Step::Send(body.to_string().into())].into(),
        }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Sends nothing until [`Request::release`]. Never released, this is a model that hangs.
    pub fn held(self) -> Self {
        self.held_after(0)
    }

    pub fn held_after(mut self, deltas: usize) -> Self {
        self.steps.insert(deltas, Step::Hold);
        self
    }

    /// Ends the response in good order, in the middle of the answer.
    pub fn ended_after(mut self, deltas: usize) -> Self {
        self.steps.truncate(deltas);
        self
    }

    /// Drops the connection in the middle of the stream.
    pub fn cut_after(self, deltas: usize) -> Self {
        self.ended_after(deltas).then(Step::Cut)
    }

    pub fn error_after(self, deltas: usize, message: String) -> Self {
        self.ended_after(deltas).then(Step::Say(Part::Error(message)))
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push_back(step);
        self
    }

    /// Reports this usage in place of the usual figures.
    pub fn using(self, usage: &Value) -> Self {
        self.finishing("stop", usage)
    }

    /// Ends as an answer does that has reached the output limit.
    pub fn out_of_tokens(self) -> Self {
        self.finishing("length", &Value::Null)
    }

    fn finishing(mut self, why: &str, usage: &Value) -> Self {
        let end =
            json!({ "id": "fake", "choices": [{ "index": 0, "delta": {}, "finish_reason": why }], "usage": usage });
        self.steps.pop_back();
        self.steps.push_back(Step::Send(format!("data: {end}\n\ndata: [DONE]\n\n").into()));
        self
    }

    pub fn paced(mut self, gap: Duration) -> Self {
        let steps = self.steps.into_iter();
        self.steps = steps.flat_map(|step| [Step::Pause(gap), step]).collect();
        self
    }

    fn stream(parts: impl Iterator<Item = Part>) -> Self {
        Self {
            status: StatusCode::OK,
            headers: vec![("content-type", "text/event-stream".into())],
            steps: parts.chain([Part::End]).map(Step::Say).collect(),
        }
    }

    pub(super) fn respond(self, request: Arc<Request>) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        for header in self.headers {
            response.insert_header(header);
        }
        let playback = Playback { writer: Writer::new(Wire::of(&request.path)), request, steps: self.steps };
        response.streaming(futures_util::stream::unfold(playback, Playback::next))
    }
}

/// The pieces of [`Reply::numbered`].
pub fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("[{n}]")).collect()
}

struct Playback {
    request: Arc<Request>,
    writer: Writer,
    steps: VecDeque<Step>,
}

impl Playback {
    async fn next(mut self) -> Option<(io::Result<Bytes>, Self)> {
        loop {
            match self.steps.pop_front()? {
                Step::Send(bytes) => return Some((Ok(bytes), self)),
                Step::Say(part) => return Some((Ok(self.writer.write(part).into()), self)),
                Step::Pause(gap) => tokio::time::sleep(gap).await,
                Step::Hold => {
                    let mut released = self.request.released.subscribe();
                    released.wait_for(|released| *released).await.ok()?;
                }
                Step::Cut => {
                    // An error discards what actix has buffered, so let it flush first.
                    tokio::task::yield_now().await;
                    return Some((Err(io::ErrorKind::ConnectionAborted.into()), self));
                }
            }
        }
    }
}

impl Drop for Playback {
    fn drop(&mut self) {
        self.request.abandoned.send_replace(!self.steps.is_empty());
    }
}
