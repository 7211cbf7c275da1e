//! Gives each request an id, a log line and its metrics.

use std::time::Instant;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{HeaderName, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use actix_web::middleware::Next;
use tracing::Instrument;

use crate::metrics::METRICS;

const KNOWN_METHODS: [&str; 6] = ["GET", "POST", "DELETE", "PUT", "PATCH", "HEAD"];

pub async fn observe(
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let (started, id) = (Instant::now(), uuid::Uuid::now_v7().simple().to_string());
    let span = tracing::info_span!(parent: None, "request", request_id = id);
    let mut response = next.call(request).instrument(span.clone()).await?;

    let (request, status, seconds) = (response.request(), response.status().as_u16(), started.elapsed().as_secs_f64());
    // Labels hold only what a caller cannot make up.
    let route = request.match_pattern().unwrap_or_else(|| "unknown".into());
    let method = KNOWN_METHODS.into_iter().find(|known| request.method() == *known).unwrap_or("other");
    if !matches!(route.as_str(), "/healthz" | "/readyz" | "/metrics" | "/v1/actors" | "/console/api/inbox") {
        let error = response.response().error().map(tracing::field::display);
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
