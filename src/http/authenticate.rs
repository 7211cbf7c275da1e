//! Finds each request's caller before its body is read, and cuts the request off if their rights change while it is open.

use std::pin::Pin;
use std::task::{Context, Poll};

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{AUTHORIZATION, CONTENT_TYPE};
use actix_web::middleware::Next;
use actix_web::{HttpMessage, HttpRequest};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use serde_json::json;

use super::console::pass::{self, BrowserPass};
use super::{App, Hangar};
use crate::access::Caller;
use crate::error::{Code, Problem, Result};
use crate::secret::Secret;
use crate::store::{audit, users};

/// Resolves when the caller's token is revoked or their rights change.
#[derive(Clone)]
pub struct CutOff(Shared<LocalBoxFuture<'static, ()>>);

impl CutOff {
    /// Runs a wait for as long as the request's caller keeps the rights that they began it with.
    pub async fn guard<T>(request: &HttpRequest, wait: impl Future<Output = T>) -> Result<T> {
        let Some(Self(cut_off)) = request.extensions().get().cloned() else { return Ok(wait.await) };
        tokio::select! {
            biased;
            () = cut_off => Err(rights_changed()),
            value = wait => Ok(value),
        }
    }
}

fn rights_changed() -> Problem {
    Code::Unauthorized.because("the token was revoked, or its rights changed, during this request")
}

/// Leaves the caller, or the reason that there is none, for the handler's `Allowed` argument.
pub async fn authenticate(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let app = request.app_data::<Hangar>().expect("the server registers the app").clone();
    let credentials = request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
    let token = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| Secret::new(token.trim()));
    let (caller, cut_off) = match token {
        None => find_browser(&app, request.request()).await,
        Some(token) if app.owner.matches(&token) => (Ok(admit_owner(&app)), None),
        Some(token) if is_scrape(&app, &request, &token) => (Ok(Caller::scraper()), None),
        Some(token) => {
            // Watching before the store is read leaves no moment in which a revocation goes unseen.
            let cut_off = CutOff(app.core.streams.rights_change(token.fingerprint()).boxed_local().shared());
            request.extensions_mut().insert(cut_off.clone());
            (find_bearer(&app, token.fingerprint()).await, Some(cut_off))
        }
    };
    let caller = caller.and_then(|caller| app.rates.admit(caller, request.method(), &app.core.live_config));
    request.extensions_mut().insert(caller);
    let response = next.call(request).await?.map_into_boxed_body();
    Ok(response.map_body(|head, body| match cut_off {
        Some(cut_off) if body.size() == BodySize::Stream => {
            let is_events = head.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream");
            GuardedBody { body, cut_off, is_events }.boxed()
        }
        _ => body,
    }))
}

/// A signed-in browser is also cut off when it signs out, or its sign-in expires.
async fn find_browser(app: &App, request: &HttpRequest) -> (Result<Caller>, Option<CutOff>) {
    let Some(digest) = BrowserPass::of(request).map(|pass| pass.digest(&app.owner)) else {
        return (Err(Code::Unauthorized.because("the request has no bearer token")), None);
    };
    let change = app.core.streams.rights_change(digest.clone());
    let (caller, expires_at) = match pass::holder(app, digest).await {
        Ok(holder) => holder,
        Err(problem) => return (Err(problem), None),
    };
    let left = expires_at.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default();
    let cut_off = CutOff(tokio::time::timeout(left, change).map(drop).boxed_local().shared());
    request.extensions_mut().insert(cut_off.clone());
    (Ok(caller), Some(cut_off))
}

fn is_scrape(app: &App, request: &ServiceRequest, token: &Secret) -> bool {
    request.path() == "/metrics" && app.metrics_token.as_ref().is_some_and(|known| known.matches(token))
}

fn admit_owner(app: &App) -> Caller {
    let mut last = app.owner_signed_in.lock();
    if users::is_sign_in(*last) {
        *last = Some(jiff::Timestamp::now());
        app.core.db.write_soon(|tx| audit::record(tx, &Caller::owner().id, "signed_in", &json!({})));
    }
    Caller::owner()
}

async fn find_bearer(app: &App, digest: String) -> Result<Caller> {
    let found = app.core.db.read(move |connection| users::authenticate(connection, &digest)).await?;
    let (bearer, is_sign_in) = found.ok_or_else(|| Code::Unauthorized.because("the bearer token is not valid"))?;
    if is_sign_in {
        let bearer = bearer.clone();
        app.core.db.write_soon(move |tx| users::record_sign_in(tx, &bearer));
    }
    Ok(Caller::bearing(bearer, &app.core.config().gateway.roles))
}

struct GuardedBody {
    body: BoxBody,
    cut_off: CutOff,
    /// An event stream can just end. Anything else would then pass for whole.
    is_events: bool,
}

impl MessageBody for GuardedBody {
    type Error = Box<dyn std::error::Error>;

    fn size(&self) -> BodySize {
        BodySize::Stream
    }

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Result<Bytes, Self::Error>>> {
        // Read before the check, so that nothing which followed a revocation is sent.
        let next = Pin::new(&mut self.body).poll_next(task);
        match self.cut_off.0.poll_unpin(task) {
            Poll::Ready(()) => Poll::Ready((!self.is_events).then(|| Err(rights_changed().into()))),
            Poll::Pending => next,
        }
    }
}
