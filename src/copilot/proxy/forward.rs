//! Forwards one model call, streams the reply, and tells the turn why a call failed.

use std::convert::Infallible;
use std::sync::Arc;

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, web};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::header::{HeaderName, HeaderValue};

use super::{Fault, LARGEST_REQUEST, Proxy, Route};
use crate::copilot::provider::{Refusal, Reply};
use crate::error::Result;

/// The runtime's other headers describe the runtime and its machine.
const PASSED_HEADERS: [&str; 2] = ["accept", "anthropic-beta"];

pub async fn forward(
    proxy: web::Data<Proxy>,
    request: HttpRequest,
    path: web::Path<(String, String)>,
    body: web::Payload,
) -> HttpResponse {
    let (name, path) = path.into_inner();
    let route = proxy.routes.lock().get(&name).cloned();
    let Some(route) = route.filter(|route| route.upstream.dialect().runtime_path() == path) else {
        return HttpResponse::NotFound().finish();
    };
    let Ok(Ok(body)) = body.to_bytes_limited(LARGEST_REQUEST).await else {
        return HttpResponse::PayloadTooLarge().finish();
    };
    let headers = PASSED_HEADERS.into_iter().filter_map(|name| {
        Some((HeaderName::from_static(name), HeaderValue::from_bytes(request.headers().get(name)?.as_bytes()).ok()?))
    });
    match route.closed.run_until_cancelled(route.upstream.post(&proxy.client, headers.collect(), body)).await {
        Some(Ok(reply)) => route.stream(reply),
        Some(Err(refusal)) => route.refuse(refusal),
        None => HttpResponse::NotFound().finish(),
    }
}

impl Route {
    fn stream(self: Arc<Self>, reply: Reply) -> HttpResponse {
        let mut response = HttpResponse::Ok();
        response.content_type(reply.content_type.as_str());
        let closed = self.closed.clone().cancelled_owned();
        let lines = stream::unfold((self, reply), |(route, mut reply)| async move {
            let was_open = reply.outcome().is_none();
            let line = reply.next().await;
            // Before the runtime has the line, since the turn may end on it.
            reply.outcome().filter(|_| was_open).into_iter().for_each(|outcome| route.settle(outcome));
            Some((Ok::<_, Infallible>(Bytes::from(line?.text + "\n")), (route, reply)))
        });
        response.streaming(lines.take_until(closed))
    }

    /// Only the runtime can take back half an answer, so it does the retrying here. It gets one try.
    fn settle(&self, outcome: &Result<()>) {
        self.fault.send_if_modified(|fault| {
            *fault = match (fault.take(), outcome.clone()) {
                (lasting @ Some(Fault::Lasting(_)), _) => lasting,
                (_, Ok(())) => None,
                (Some(Fault::Broken(_)), Err(problem)) => Some(Fault::Lasting(problem)),
                (_, Err(problem)) => Some(Fault::Broken(problem)),
            };
            fault.is_some()
        });
    }

    fn refuse(&self, Refusal { problem, objection, .. }: Refusal) -> HttpResponse {
        let Some((status, body)) = objection else {
            self.fault.send_replace(Some(Fault::Lasting(problem)));
            // A status that the runtime neither retries nor tries to mend.
            return HttpResponse::UnprocessableEntity().finish();
        };
        self.fault.send_replace(Some(Fault::Objection(problem)));
        let status = StatusCode::from_u16(status.as_u16()).unwrap_or(StatusCode::BAD_REQUEST);
        HttpResponse::build(status).content_type("application/json").body(body.into_string())
    }
}
