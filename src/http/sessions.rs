//! Creating, listing and deleting sessions.

use actix_web::web::{Json, Path, Query};
use actix_web::{HttpResponse, delete, get, post};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Hangar;
use super::auth::{Allowed, to};
use super::request::{Body, IdempotencyKey};
use super::table::Table;
use crate::error::Result;
use crate::messages::Ask;
use crate::messages::registry::CreateSession;
use crate::messages::session::DeleteSession;
use crate::records::{NewSession, Page, Paging, Session, SessionId};
use crate::store::sessions;

pub fn routes(table: &mut Table) {
    table.add(create_session).add(list_sessions).add(get_session).add(delete_session);
}

/// Create a session
#[utoipa::path(tag = "Sessions", params(IdempotencyKey), request_body = NewSession, responses((status = CREATED, description = "The session", body = Session)))]
#[post("/v1/sessions")]
async fn create_session(who: Allowed<to::Write>, app: Hangar, body: Body<NewSession>) -> Result<HttpResponse> {
    let session = app
        .registry
        .ask(CreateSession { caller: who.caller, idempotency: body.idempotency()?, request: body.value })
        .await?;
    Ok(HttpResponse::Created().json(session))
}

/// List sessions, newest first
#[utoipa::path(tag = "Sessions", params(Paging), responses((status = OK, description = "A page", body = Page<Session>)))]
#[get("/v1/sessions")]
async fn list_sessions(who: Allowed<to::See>, app: Hangar, paging: Query<Paging>) -> Result<Json<Page<Session>>> {
    app.core
        .db
        .read(move |connection| sessions::list(connection, who.caller.limited_to().as_ref(), *paging))
        .await
        .map(Json)
}

/// Read a session
#[utoipa::path(tag = "Sessions", responses((status = OK, description = "The session", body = Session)))]
#[get("/v1/sessions/{id}")]
async fn get_session(who: Allowed<to::See>, app: Hangar, id: Path<SessionId>) -> Result<Json<Session>> {
    who.session(&app, &id).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
struct Force {
    /// Deletes a private workspace that holds work.
    #[serde(default)]
    force: bool,
}

/// Delete a session
///
/// Aborts its turns, and removes its transcript, its runtime state and its private workspace. The sessions that it
/// started are deleted with it.
#[utoipa::path(tag = "Sessions", params(Force), responses((status = NO_CONTENT, description = "It is gone")))]
#[delete("/v1/sessions/{id}")]
async fn delete_session(
    who: Allowed<to::Write>,
    app: Hangar,
    id: Path<SessionId>,
    query: Query<Force>,
) -> Result<HttpResponse> {
    app.registry.ask(DeleteSession { target: who.writable(&app, &id).await?, force: query.force }).await?;
    Ok(HttpResponse::NoContent().finish())
}
