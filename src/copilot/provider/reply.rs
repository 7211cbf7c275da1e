//! Reads a provider's reply line by line as it comes, and notices when it is an error or ends early.

use std::io;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::{Upstream, api};
use crate::error::{Code, Problem, Result, root_cause};

/// One event can hold a whole answer, with an image.
const LONGEST_LINE: usize = 32 << 20;

type Chunks = BoxStream<'static, io::Result<Bytes>>;

pub struct Reply {
    pub content_type: String,
    upstream: Upstream,
    lines: FramedRead<StreamReader<Chunks, Bytes>, LinesCodec>,
    outcome: Option<Result<()>>,
}

pub struct Line {
    /// With no line break, and no credential.
    pub text: String,
    /// Null unless the line holds JSON.
    pub event: Value,
}

impl Reply {
    pub(super) fn new(upstream: Upstream, response: Response) -> Self {
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let content_type = content_type.unwrap_or("text/event-stream").to_owned();
        let body = response.bytes_stream().map_err(|error| io::Error::other(root_cause(&error).to_string())).boxed();
        Self::of(upstream, content_type, body)
    }

    fn of(upstream: Upstream, content_type: String, body: Chunks) -> Self {
        let lines = FramedRead::new(StreamReader::new(body), LinesCodec::new_with_max_length(LONGEST_LINE));
        Self { content_type, upstream, lines, outcome: None }
    }

    /// Whether the reply is one JSON document, and so has no last event.
    pub fn is_document(&self) -> bool {
        self.content_type.starts_with("application/json")
    }

    /// How the reply went, from the line that settles it. It is always known once there are no more lines.
    pub fn outcome(&self) -> Option<&Result<()>> {
        self.outcome.as_ref()
    }

    pub async fn next(&mut self) -> Option<Line> {
        let ending = match self.lines.next().await {
            Some(Ok(text)) => return Some(self.read(text)),
            Some(Err(error)) => Err(self.failure("cut its reply short", &error.to_string())),
            None if self.is_document() => Ok(()),
            None if self.content_type.starts_with("text/event-stream") => {
                Err(self.failure("cut its reply short", "the stream ended before the answer did"))
            }
            None => Err(self.failure("did not answer as a model server", &format!("it sent {}", self.content_type))),
        };
        self.outcome.get_or_insert(ending);
        None
    }

    fn read(&mut self, mut text: String) -> Line {
        let field = if text.starts_with("data:") { "data:" } else { "" };
        let data = text[field.len()..].trim_start();
        let event = if data.starts_with('{') { serde_json::from_str(data).unwrap_or_default() } else { Value::Null };
        if let Some(complaint) = api::complaint(&event) {
            self.outcome = Some(Err(self.failure("sent an error in its reply", &complaint)));
            // Written out again, since JSON has more than one way to spell a key.
            text = format!("{field} {event}");
        } else if self.upstream.dialect().finishes(&event) {
            self.outcome.get_or_insert(Ok(()));
        }
        Line { text: self.upstream.secrets.mask(text), event }
    }

    pub(super) fn failure(&self, what: &str, cause: &str) -> Problem {
        self.upstream.problem(Code::ProviderError, what, cause)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, stream};

    use super::*;
    use crate::config::{Api, Provider};
    use crate::secret::Secret;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_key_is_masked_however_a_stream_spells_and_splits_it(size in 1..90usize, slash in r"\\?/", end in "(\r?\n){0,2}") {
            let mut provider = Provider::new("https://a.test".parse().unwrap(), Api::Ollama);
            provider.api_key = Some(Secret::new("sk-0123456789/abcdef"));
            let body = format!(r#"data: {{"error":"é sk-0123456789{slash}abcdef"}}{end}"#);
            let chunks: Vec<_> = body.as_bytes().chunks(size).map(|chunk| Ok(Bytes::copy_from_slice(chunk))).collect();
            let mut reply = Reply::of(Upstream::new("mine", &provider.into()), String::new(), stream::iter(chunks).boxed());

            assert_eq!(reply.next().now_or_never().flatten().unwrap().text, r#"data: {"error":"é [secret]"}"#);
            let problem = reply.outcome().cloned().unwrap().unwrap_err();
            assert_eq!(problem.detail, "the provider mine sent an error in its reply: é [secret]");
        }
    }
}
