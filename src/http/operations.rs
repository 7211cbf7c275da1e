//! Health, metrics, the supervision tree and the audit log.

use actix_web::web::{Json, Path, Query};
use actix_web::{HttpResponse, get, post};
use serde::Serialize;
use utoipa::ToSchema;

use super::Hangar;
use super::auth::{Allowed, to};
use super::table::Table;
use crate::error::{Code, Result};
use crate::files::off_thread;
use crate::messages::Ask;
use crate::messages::pool::CheckReady;
use crate::messages::supervisor::ActorReport;
use crate::metrics::METRICS;
use crate::records::{AuditEntry, Page, Paging};
use crate::store::audit;

pub fn routes(table: &mut Table) {
    table.add(health).add(readiness).add(metrics).add(actors).add(inject_panic).add(audit_log);
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
    version: &'static str,
}

const HEALTHY: Json<Health> = Json(Health { status: "ok", version: env!("CARGO_PKG_VERSION") });

/// Is the process alive?
#[utoipa::path(tag = "Operations", security(()), responses((status = OK, description = "It is", body = Health)))]
#[get("/healthz")]
async fn health() -> Json<Health> {
    HEALTHY
}

/// Can turns run?
///
/// If not, the answer is 503 with the reason.
#[utoipa::path(tag = "Operations", security(()), responses((status = OK, description = "They can", body = Health)))]
#[get("/readyz")]
async fn readiness(app: Hangar) -> Result<Json<Health>> {
    if app.draining.is_cancelled() {
        return Err(Code::ShuttingDown.because("Hangar is letting its running turns finish"));
    }
    app.pool.ask(CheckReady).await.map(|()| HEALTHY)
}

/// Read the Prometheus metrics
#[utoipa::path(tag = "Operations", responses((status = OK, description = "Prometheus text", body = String, content_type = "text/plain")))]
#[get("/metrics")]
async fn metrics(_: Allowed<to::Monitor>, app: Hangar) -> HttpResponse {
    app.core.github.measure();
    let state = app.core.state.clone();
    if let Ok(free) = off_thread(move || state.free_bytes()).await {
        METRICS.state_free_bytes.set(free.try_into().unwrap_or(i64::MAX));
    }
    HttpResponse::Ok().content_type("text/plain; version=0.0.4; charset=utf-8").body(METRICS.render())
}

/// Read the live supervision tree
#[utoipa::path(tag = "Operations", responses((status = OK, description = "The root", body = ActorReport)))]
#[get("/v1/actors")]
async fn actors(_: Allowed<to::Monitor>, app: Hangar) -> Json<ActorReport> {
    Json(app.tree.report())
}

/// Make an actor panic
///
/// For rehearsing failures. It needs `gateway.faultInjection: true`.
#[utoipa::path(tag = "Operations", responses((status = ACCEPTED, description = "The fault is in its mailbox")))]
#[post("/v1/actors/{id}/panic")]
async fn inject_panic(_: Allowed<to::Administer>, app: Hangar, id: Path<u64>) -> Result<HttpResponse> {
    if !app.core.config().gateway.fault_injection {
        return Err(Code::NotFound.because("fault injection is off").hint("Set `gateway.faultInjection: true`."));
    }
    app.tree.inject_panic(*id).map(|()| HttpResponse::Accepted().finish())
}

/// Read the audit log, newest first
#[utoipa::path(tag = "Operations", params(Paging), responses((status = OK, description = "A page", body = Page<AuditEntry>)))]
#[get("/v1/audit")]
async fn audit_log(_: Allowed<to::Administer>, app: Hangar, paging: Query<Paging>) -> Result<Json<Page<AuditEntry>>> {
    app.core.db.read(move |connection| audit::list(connection, *paging)).await.map(Json)
}
