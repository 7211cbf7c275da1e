//! A client for Hangar's own REST API, and how a command finds the server to use.

use std::process::ExitCode;
use std::time::Duration;

use eventsource_stream::{Event, Eventsource};
use futures_util::{Stream, StreamExt};
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Local;
use super::model_flags::ModelFlags;
use crate::access::OwnerToken;
use crate::config::StateDir;
use crate::error::{Code, OrProblem, Problem, Result};
use crate::messages::Duty;
use crate::records::{Page, SessionId, Wait};
use crate::secret::Secret;
use crate::service::Service;

pub struct Client {
    http: reqwest::Client,
    url: String,
    token: Secret,
}

impl Client {
    pub fn new(url: &str, token: OwnerToken) -> Result<Self> {
        let mut builder = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if url.starts_with("http://") {
            // A proxy would see the token in the clear, and plain HTTP needs no CA bundle.
            builder = builder.no_proxy().tls_certs_only([]);
        }
        let http = builder.build().or_problem(Code::ConfigInvalid, "cannot set up HTTPS")?;
        Ok(Self { http, url: url.trim().trim_end_matches('/').into(), token: token.0 })
    }

    /// Uses `HANGAR_URL`, or the server that has the state folder, or else runs the service in this process.
    pub(super) async fn find_or_start(
        local: &Local,
        model: &ModelFlags,
        duty: Duty,
    ) -> Result<(Self, Option<Service>)> {
        let state = local.state()?;
        if let Some(url) = named_url() {
            return Ok((Self::with_known_token(&url, &state)?, None));
        }
        // A server that has just taken the lock needs a moment to say where it listens.
        for _ in 0..100 {
            let start = |()| Service::start(model.apply(local.config()?)?, state.clone(), "127.0.0.1:0", duty);
            match state.lock().map(drop).and_then(start) {
                Ok(service) => return Ok((Self::new(&service.url, service.token.clone())?, Some(service))),
                Err(Problem { code: Code::StateLocked, .. }) => {}
                Err(problem) => return Err(problem),
            }
            if let Some(url) = state.server_url() {
                return Ok((Self::with_known_token(&url, &state)?, None));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Err(Code::ServerUnreachable.because(format!("a Hangar has {}, and is not listening", state.root().display())))
    }

    /// Runs a command against whichever server there is.
    pub(super) async fn with(local: &Local, command: impl AsyncFnOnce(&Self) -> Result<()>) -> Result<ExitCode> {
        let (client, service) = Self::find_or_start(local, &ModelFlags::default(), Duty::OnlyRequests).await?;
        let result = command(&client).await;
        drop(client);
        if let Some(service) = service {
            // Status may have begun a refresh, whose reply is the only copy of the new tokens.
            tokio::time::timeout(Duration::from_mins(1), service.core.github.settled()).await.ok();
            let grace = service.core.config().limits.shutdown_grace_seconds.0;
            service.stop(tokio::time::sleep(grace)).await;
        }
        result.map(|()| ExitCode::SUCCESS)
    }

    /// For a command whose result is no use once the server has gone.
    pub(super) fn find_running(local: &Local) -> Result<Self> {
        let state = local.state()?;
        let url = named_url().or_else(|| state.server_url());
        let stopped = || Code::ServerUnreachable.because("no Hangar is running").hint("Start one with `hangar serve`.");
        Self::with_known_token(&url.ok_or_else(stopped)?, &state)
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    /// The state folder's token opens this machine's Hangar, so no other server is shown it.
    fn with_known_token(url: &str, state: &StateDir) -> Result<Self> {
        let missing = || Code::Unauthorized.because(format!("there is no token for {url}")).hint("Set HANGAR_TOKEN.");
        let is_own = state.server_url().is_some_and(|own| is_same_server(url, &own));
        let token = if is_own { OwnerToken::find(&state.token_file()) } else { OwnerToken::given() };
        Self::new(url, token?.ok_or_else(missing)?)
    }

    /// Whether the server is on this machine, and so can see this machine's folders.
    pub fn is_local(&self) -> bool {
        self.url.parse().is_ok_and(|url| crate::config::is_loopback(&url))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.json(self.request(Method::GET, path)).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.json(self.request(Method::POST, path).json(body)).await
    }

    /// Makes a call whose reply does not matter.
    pub async fn call(&self, method: Method, path: &str, body: &impl Serialize) -> Result<()> {
        self.send(self.request(method, path).json(body)).await.map(drop)
    }

    /// Every page of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        self.list_up_to(path, usize::MAX).await
    }

    pub async fn list_up_to<T: DeserializeOwned>(&self, path: &str, most: usize) -> Result<Vec<T>> {
        let (mut page, joint): (Page<T>, _) = (self.get(path).await?, if path.contains('?') { '&' } else { '?' });
        while let Some(after) = page.next.take().filter(|_| page.items.len() < most) {
            let more: Page<T> = self.get(&format!("{path}{joint}after={after}")).await?;
            page.items.extend(more.items);
            page.next = more.next;
        }
        page.items.truncate(most);
        Ok(page.items)
    }

    /// The approvals and then the questions that wait for a person.
    pub async fn pending(&self, session: Option<&str>) -> Result<Vec<Wait>> {
        let filter = session.map(|session| format!("&session={session}")).unwrap_or_default();
        let mut waits = self.list(&format!("/v1/approvals?status=pending{filter}")).await?;
        waits.extend(self.list(&format!("/v1/questions?status=pending{filter}")).await?);
        Ok(waits)
    }

    /// Follows a session from now on. The stream ends when the connection does.
    pub async fn events(&self, session: &SessionId) -> Result<impl Stream<Item = Event> + Unpin + use<>> {
        let response = self.send(self.request(Method::GET, &format!("/v1/sessions/{session}/events"))).await?;
        Ok(response.bytes_stream().eventsource().scan((), |(), event| std::future::ready(event.ok())))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(self.token.expose())
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response =
            request.send().await.or_problem(Code::ServerUnreachable, format_args!("cannot reach {}", self.url))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(response
                .json()
                .await
                .unwrap_or_else(|_| Code::ServerUnreachable.because(format!("{} answered {status}", self.url)))),
        }
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.send(request)
            .await?
            .json()
            .await
            .or_problem(Code::ServerUnreachable, format_args!("cannot read the reply from {}", self.url))
    }
}

fn named_url() -> Option<String> {
    std::env::var("HANGAR_URL").ok().filter(|url| !url.is_empty())
}

fn is_same_server(one: &str, other: &str) -> bool {
    let origin =
        |url: &str| url::Url::parse(&url.replace("://localhost:", "://127.0.0.1:")).ok().map(|url| url.origin());
    origin(one).is_some_and(|one| Some(one) == origin(other))
}

/// Reads an argument that goes into a path, where other characters could make it another call.
pub fn id(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_plain.then(|| text.into()).ok_or("an id has only letters, digits and `_`")
}

/// Text without the control characters through which it could command a terminal.
pub fn printable(text: &str) -> String {
    text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}
