//! One provider as Hangar calls it: with its credentials, with brief retries, and with failures that name it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use serde_json::Value;

use super::api::{self, Dialect};
use super::reply::Reply;
use crate::config::Provider;
use crate::error::{Code, Problem};
use crate::net::{GuardedClient, Outbound, Reach, body_past, retry_after};
use crate::secret::Secrets;

/// Before each retry, unless the provider asks for another.
const PAUSES: [Duration; 2] = [Duration::from_millis(400), Duration::from_millis(1200)];
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const ERROR_BYTES_READ: usize = 16 << 10;
const ERROR_BYTES_SHOWN: usize = 500;

/// How OpenAI's chat completions, vLLM and llama.cpp refuse a prompt that is too long. The runtime knows none of these
/// wordings, and would leave the conversation stuck, so it is given one that it knows.
const OVERFLOW_SIGNS: [&str; 3] = ["context_length_exceeded", "maximum context length", "exceed_context_size_error"];
const OVERFLOW: &str =
    r#"{"error":{"code":"context_length_exceeded","message":"Your input exceeds the context window of this model."}}"#;

#[derive(Clone)]
pub struct Upstream {
    id: Arc<str>,
    provider: Arc<Provider>,
    /// Providers echo the key in their complaints, and the runtime writes complaints to its log.
    pub(super) secrets: Secrets,
}

/// Why a call has no reply.
pub struct Refusal {
    pub problem: Problem,
    /// The provider's status and body, where it objected to this request alone: a shorter one may pass.
    pub objection: Option<(StatusCode, Box<str>)>,
    /// Set where the same request may pass later.
    retry: Option<Retry>,
}

enum Retry {
    Once,
    Soon,
    After(Duration),
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        refusal.problem
    }
}

impl Upstream {
    pub fn new(id: &str, provider: &Arc<Provider>) -> Self {
        let secrets = Secrets::default();
        provider.secrets().for_each(|secret| secrets.add(secret));
        Self { id: id.into(), provider: provider.clone(), secrets }
    }

    pub fn dialect(&self) -> Dialect {
        Dialect::of(&self.provider)
    }

    /// Calls the model.
    pub async fn post(&self, client: &GuardedClient, headers: HeaderMap, body: Bytes) -> Result<Reply, Refusal> {
        let response = self.send(client, Method::POST, self.dialect().resource(), headers, body).await?;
        Ok(Reply::new(self.clone(), response))
    }

    /// Calls one of the API's resources, such as `models`.
    pub async fn send(
        &self,
        client: &GuardedClient,
        method: Method,
        resource: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, Refusal> {
        let mut retries = 0;
        loop {
            let request = self.outbound(method.clone(), resource, headers.clone(), body.clone());
            let refusal = match client.send(request).await {
                Ok(response) if response.status().is_success() => return Ok(response),
                Ok(response) => self.refused(response).await,
                Err(problem) => self.unreachable(problem),
            };
            let pause = match (&refusal.retry, PAUSES.get(retries)) {
                (Some(Retry::Once), Some(pause)) if retries == 0 => *pause,
                (Some(Retry::Soon), Some(pause)) => *pause,
                (Some(Retry::After(pause)), Some(_)) if *pause <= LONGEST_PAUSE => *pause,
                _ => return Err(refusal),
            };
            tracing::warn!(problem = %refusal.problem, ?pause, "a model call failed; trying again");
            tokio::time::sleep(pause).await;
            retries += 1;
        }
    }

    fn outbound(&self, method: Method, resource: &str, headers: HeaderMap, body: Bytes) -> Outbound {
        let provider = &self.provider;
        let reach = if provider.request.allow_private_network { Reach::Private } else { Reach::Public };
        let mut request = Outbound::new(method, api::url(provider, resource), reach).json(body);
        request.headers.extend(headers);
        if let Some((name, version)) = self.dialect().version_header() {
            request = request.with(HeaderName::from_static(name), version);
        }
        let configured = provider.headers.iter().map(|(name, value)| (name.as_str(), value.expose().to_owned()));
        for (name, value) in api::key_header(provider).into_iter().chain(configured) {
            // `Provider::check` has passed both.
            if let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                value.set_sensitive(true);
                request.credentials.insert(name, value);
            }
        }
        request
    }

    async fn refused(&self, response: Response) -> Refusal {
        let (status, wait) = (response.status(), retry_after(response.headers()));
        let body = body_past(ERROR_BYTES_READ, response).await.unwrap_or_default();
        let parsed = serde_json::from_slice::<Value>(&body).ok();
        // Written out again, since JSON has more than one way to spell a key.
        let body = parsed.as_ref().map_or_else(|| String::from_utf8_lossy(&body).into_owned(), Value::to_string);
        let body = self.secrets.mask(body);
        let said = parsed.as_ref().and_then(api::complaint).unwrap_or_else(|| body.clone());
        let status_line = format!("{} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
        let what = format!("answered {}", status_line.trim_end());
        let problem = |code| self.problem(code, &what, &said);
        let retry = Some(wait.map_or(Retry::Soon, Retry::After));
        let (problem, retry) = match (status.as_u16(), wait) {
            (401 | 403, _) => (problem(Code::ProviderUnauthorized), None),
            // OpenAI gives this status to an account that has no credit, too.
            (429, _) if body.contains("insufficient_quota") => (problem(Code::ProviderLimited), None),
            (429, Some(wait)) => {
                let hint = format!("The provider asks for a wait of {} seconds.", wait.as_secs());
                (problem(Code::ProviderLimited).hint(hint), retry)
            }
            (429, None) => (problem(Code::ProviderLimited), retry),
            (408 | 500 | 502..=504 | 520..=529, _) => (problem(Code::ProviderError), retry),
            _ => (problem(Code::ProviderError), None),
        };
        if status == StatusCode::BAD_REQUEST && OVERFLOW_SIGNS.iter().any(|sign| body.contains(sign)) {
            let hint = "Give the model's `contextWindow` (or --context-window), so that conversations are compacted in time, or send less.";
            return Refusal { problem: problem.hint(hint), objection: Some((status, OVERFLOW.into())), retry };
        }
        let objection = matches!(status.as_u16(), 400 | 413 | 415 | 422).then(|| (status, body.into()));
        Refusal { problem, objection, retry }
    }

    fn unreachable(&self, cause: Problem) -> Refusal {
        let (problem, retry) = match cause.code {
            Code::AddressRefused => {
                let hint = format!(
                    "Use a public HTTPS `baseUrl`, or for a server of your own set `models.providers.{}.request.allowPrivateNetwork: true`.",
                    self.id
                );
                (self.problem(cause.code, "was not called", &cause.detail).hint(hint), None)
            }
            // The server may have closed a kept connection just as it was used again.
            _ => (self.problem(Code::ProviderUnreachable, "cannot be reached", &cause.detail), Some(Retry::Once)),
        };
        Refusal { problem, objection: None, retry }
    }

    pub(super) fn problem(&self, code: Code, what: &str, cause: &str) -> Problem {
        let cause = self.secrets.mask(cause.trim().into());
        let cause = &cause[..cause.floor_char_boundary(ERROR_BYTES_SHOWN)];
        code.because(format!("the provider {} {what}: {cause}", self.id).trim_end_matches([':', ' ']))
    }
}
