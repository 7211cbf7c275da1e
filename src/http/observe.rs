//! Gives each request an id, a log line, a span and its metrics.

use std::time::Instant;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{HeaderName, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use actix_web::middleware::Next;
use tracing::Instrument;

use crate::metrics::METRICS;
use crate::traces::{Place, TRACEPARENT};

const KNOWN_METHODS: [&str; 6] = ["GET", "POST", "DELETE", "PUT", "PATCH", "HEAD"];
/// Polled so often that they would drown the log and the traces.
const PROBES: [&str; 5] = ["/healthz", "/readyz", "/metrics", "/v1/actors", "/console/api/inbox"];

pub async fn observe(
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let (started, id) = (Instant::now(), uuid::Uuid::now_v7().simple().to_string());
    let span = tracing::info_span!(parent: None, "request", request_id = id);
    let is_probe = PROBES.contains(&request.path());
    let traceparent = request.headers().get(TRACEPARENT).and_then(|header| header.to_str().ok());
    let traced = if is_probe { Place::default() } else { Place::named(traceparent) }.server_span("request");
    let mut response = traced.around(next.call(request)).instrument(span.clone()).await?;

    let (request, status, seconds) = (response.request(), response.status().as_u16(), started.elapsed().as_secs_f64());
    // Labels hold only what a caller cannot make up.
    let route = request.match_pattern().unwrap_or_else(|| "unknown".into());
    let method = KNOWN_METHODS.into_iter().find(|known| request.method() == *known).unwrap_or("other");
    traced.rename(format_args!("{method} {route}"));
    traced.label("http.request.method", method).label("http.route", &route).label("hangar.request.id", &id);
    traced.count("http.response.status_code", status.into());
    if status >= 500 {
        traced.fail(status);
    }
    if !is_probe {
        // An error may quote the request, however long that was.
        let error = response.response().error().map(|error| format!("{:.2000}", error.to_string()));
        span.in_scope(|| tracing::info!(method, path = request.path(), status, seconds, error, "answered a request"));
    }
    METRICS
        .http_requests
        .get_or_create(&[("method", method.into()), ("route", route.clone()), ("status", status.to_string())])
        .inc();
    METRICS.http_request_seconds.get_or_create(&[("route", route)]).observe(seconds);

    response.headers_mut().insert(HeaderName::from_static("x-request-id"), HeaderValue::try_from(id)?);
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}
