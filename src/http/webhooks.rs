//! GitHub's webhook, and what an administrator sees of webhooks in both directions.

use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, get, post};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Hangar;
use super::auth::{Allowed, to};
use super::request::bytes_within;
use super::table::Table;
use crate::error::{Code, Result};
use crate::records::{Delivery, DeliveryId, DeliveryStatus, ErrandReport, Page, Paging, Receipt};
use crate::store::{deliveries, errands};
use crate::webhooks::github::{self, Received};

/// Anyone can send this much. It holds an issue and a comment of the greatest length, in any encoding.
const PAYLOAD_BYTES: usize = 2 << 20;

pub fn routes(table: &mut Table) {
    table.add(receive_from_github).add(list_errands).add(list_deliveries).add(retry_delivery);
}

/// Receive an event from GitHub
///
/// It needs no token, but the `X-Hub-Signature-256` of `webhooks.github.secret`.
#[utoipa::path(
    tag = "Webhooks",
    security(()),
    request_body(content = Object, description = "GitHub's payload"),
    responses((status = ACCEPTED, description = "It is stored", body = Receipt), (status = OK, description = "It starts nothing", body = Receipt))
)]
#[post("/v1/webhooks/github")]
async fn receive_from_github(app: Hangar, request: HttpRequest, payload: Payload) -> Result<HttpResponse> {
    github::settings(&app.core.config())?;
    let too_large = || {
        let hint = "Have the webhook send only the events that Hangar acts on.";
        Code::PayloadTooLarge.because(format!("the payload is over {PAYLOAD_BYTES} bytes")).hint(hint)
    };
    let body = bytes_within(&request, payload, PAYLOAD_BYTES, too_large).await?;
    let [event, delivery, signature] = ["x-github-event", "x-github-delivery", "x-hub-signature-256"]
        .map(|name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned());
    let receipt = github::receive(&app.core, Received { event, delivery, signature, body }).await?;
    Ok(if receipt.accepted { HttpResponse::Accepted() } else { HttpResponse::Ok() }.json(receipt))
}

/// List what GitHub's webhook has asked for, newest first
#[utoipa::path(tag = "Webhooks", params(Paging), responses((status = OK, description = "A page", body = Page<ErrandReport>)))]
#[get("/v1/webhooks/errands")]
async fn list_errands(
    _: Allowed<to::Administer>,
    app: Hangar,
    paging: Query<Paging>,
) -> Result<Json<Page<ErrandReport>>> {
    app.core.db.read(move |connection| errands::list(connection, *paging)).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct DeliveryFilter {
    #[param(inline)]
    status: Option<DeliveryStatus>,
}

/// List the deliveries that no endpoint has accepted, newest first
#[utoipa::path(tag = "Webhooks", params(DeliveryFilter, Paging), responses((status = OK, description = "A page", body = Page<Delivery>)))]
#[get("/v1/webhooks/deliveries")]
async fn list_deliveries(
    _: Allowed<to::Administer>,
    app: Hangar,
    filter: Query<DeliveryFilter>,
    paging: Query<Paging>,
) -> Result<Json<Page<Delivery>>> {
    app.core.db.read(move |connection| deliveries::list(connection, filter.status, *paging)).await.map(Json)
}

/// Try a delivery again, now
#[utoipa::path(tag = "Webhooks", responses((status = ACCEPTED, description = "It is pending", body = Delivery)))]
#[post("/v1/webhooks/deliveries/{id}/retry")]
async fn retry_delivery(who: Allowed<to::Administer>, app: Hangar, id: Path<DeliveryId>) -> Result<HttpResponse> {
    let delivery = app.core.db.write(move |tx| deliveries::retry(tx, &id, &who.caller.id)).await?;
    Ok(HttpResponse::Accepted().json(delivery))
}
