//! Sending, reading and aborting turns.

use actix_web::http::StatusCode;
use actix_web::web::{Json, Path, Query};
use actix_web::{HttpRequest, HttpResponse, get, post};
use serde::Serialize;
use utoipa::ToSchema;

use super::Hangar;
use super::auth::{Allowed, to};
use super::authenticate::CutOff;
use super::request::{Body, IdempotencyKey, Wait};
use super::table::Table;
use crate::error::Result;
use crate::messages::Ask;
use crate::messages::session::{AbortTurn, SubmitTurn};
use crate::records::{NewTurn, Page, Paging, SessionId, Turn, TurnId};
use crate::store::turns;
use crate::streams::TurnWatch;

pub fn routes(table: &mut Table) {
    table.add(send_turn).add(list_turns).add(get_turn).add(cancel_turn).add(abort);
}

/// Waits for the turn where a watch is given. A shutdown can end the wait early, which `otherwise` then shows.
async fn respond(
    request: &HttpRequest,
    turn: Turn,
    watch: Option<TurnWatch>,
    otherwise: StatusCode,
) -> Result<HttpResponse> {
    let Some(watch) = watch else { return Ok(HttpResponse::build(otherwise).json(turn)) };
    let turn = CutOff::guard(request, watch.until(turn, Turn::is_at_rest)).await?;
    Ok(HttpResponse::build(if turn.is_at_rest() { StatusCode::OK } else { StatusCode::ACCEPTED }).json(turn))
}

/// Send a prompt
///
/// The turn is stored before any answer, and runs whether or not the client stays.
#[utoipa::path(
    tag = "Turns",
    params(Wait, IdempotencyKey),
    request_body = NewTurn,
    responses((status = OK, description = "The turn, ended or waiting for a person", body = Turn), (status = ACCEPTED, description = "The turn, stored", body = Turn))
)]
#[post("/v1/sessions/{id}/turns")]
async fn send_turn(
    who: Allowed<to::Write>,
    app: Hangar,
    id: Path<SessionId>,
    query: Query<Wait>,
    request: HttpRequest,
    body: Body<NewTurn>,
) -> Result<HttpResponse> {
    let target = match body.value.side_question() {
        Some(_) => who.conversation(&app, &id).await?,
        None => who.writable(&app, &id).await?,
    };
    let watch = query.wait.then(|| app.core.streams.watch_turns(&id));
    let turn = app.registry.ask(SubmitTurn { target, idempotency: body.idempotency()?, request: body.value }).await?;
    respond(&request, turn, watch, StatusCode::ACCEPTED).await
}

/// List a session's turns, oldest first
#[utoipa::path(tag = "Turns", params(Paging), responses((status = OK, description = "A page", body = Page<Turn>)))]
#[get("/v1/sessions/{id}/turns")]
async fn list_turns(
    who: Allowed<to::See>,
    app: Hangar,
    id: Path<SessionId>,
    paging: Query<Paging>,
) -> Result<Json<Page<Turn>>> {
    let session = who.session(&app, &id).await?;
    app.core.db.read(move |connection| turns::list(connection, &session.id, *paging)).await.map(Json)
}

/// Read a turn
#[utoipa::path(
    tag = "Turns",
    params(Wait),
    responses((status = OK, description = "The turn", body = Turn), (status = ACCEPTED, description = "Hangar stopped during the wait", body = Turn))
)]
#[get("/v1/sessions/{id}/turns/{turnId}")]
async fn get_turn(
    who: Allowed<to::See>,
    app: Hangar,
    path: Path<(SessionId, TurnId)>,
    query: Query<Wait>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let session = who.session(&app, &path.0).await?;
    let watch = query.wait.then(|| app.core.streams.watch_turns(&session.id));
    let turn = app.core.db.read(move |connection| turns::get(connection, &session.id, &path.1)).await?;
    respond(&request, turn, watch, StatusCode::OK).await
}

#[derive(Serialize, ToSchema)]
struct Aborted {
    /// The turn as it ended. Null where the session had nothing to abort.
    turn: Option<Turn>,
}

/// Cancel one turn, queued or running
#[utoipa::path(tag = "Turns", responses((status = OK, description = "It has ended", body = Aborted)))]
#[post("/v1/sessions/{id}/turns/{turnId}/cancel")]
async fn cancel_turn(who: Allowed<to::Write>, app: Hangar, path: Path<(SessionId, TurnId)>) -> Result<Json<Aborted>> {
    let message = AbortTurn { target: who.writable(&app, &path.0).await?, turn: Some(path.1.clone()) };
    Ok(Json(Aborted { turn: app.registry.ask(message).await? }))
}

/// Abort the session's present turn
///
/// The turns queued behind it go on.
#[utoipa::path(tag = "Turns", responses((status = OK, description = "It has ended", body = Aborted)))]
#[post("/v1/sessions/{id}/abort")]
async fn abort(who: Allowed<to::Write>, app: Hangar, id: Path<SessionId>) -> Result<Json<Aborted>> {
    let message = AbortTurn { target: who.writable(&app, &id).await?, turn: None };
    Ok(Json(Aborted { turn: app.registry.ask(message).await? }))
}
