//! Reading a checkout's changes, and bringing it up to date.

use actix_web::web::{Json, Path};
use actix_web::{HttpResponse, get, post};
use utoipa_actix_web::service_config::ServiceConfig;

use super::Hangar;
use super::auth::{Allowed, to};
use crate::checkouts;
use crate::error::Result;
use crate::git::Repo;
use crate::records::{Changes, SessionId, Synced};

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_changes).service(get_diff).service(sync_checkout);
}

/// List the files that differ from the base
#[utoipa::path(tag = "Checkouts", responses((status = OK, description = "Committed or not", body = Changes)))]
#[get("/v1/sessions/{id}/changes")]
async fn list_changes(who: Allowed<to::See>, app: Hangar, id: Path<SessionId>) -> Result<Json<Changes>> {
    let mut changes = Repo::of(&who.session(&app, &id).await?, &app.core.state)?.changes().await?;
    changes.files.iter_mut().for_each(|file| file.path = app.core.secrets.mask(std::mem::take(&mut file.path)));
    Ok(Json(changes))
}

/// Read the diff against the base
#[utoipa::path(tag = "Checkouts", responses((status = OK, description = "A unified diff, to 16 MiB", body = String, content_type = "text/plain")))]
#[get("/v1/sessions/{id}/diff")]
async fn get_diff(who: Allowed<to::See>, app: Hangar, id: Path<SessionId>) -> Result<HttpResponse> {
    let diff = Repo::of(&who.session(&app, &id).await?, &app.core.state)?.diff().await?;
    let mut response = HttpResponse::Ok();
    response.content_type("text/plain; charset=utf-8").insert_header(("x-content-type-options", "nosniff"));
    Ok(response.body(app.core.secrets.mask(diff)))
}

/// Fetch the base and the session's branch
///
/// They become `origin/*` in the checkout, which is fast-forwarded where nothing can be lost.
#[utoipa::path(tag = "Checkouts", responses((status = OK, description = "Where things stand", body = Synced)))]
#[post("/v1/sessions/{id}/sync")]
async fn sync_checkout(who: Allowed<to::Write>, app: Hangar, id: Path<SessionId>) -> Result<Json<Synced>> {
    let session = who.writable(&app, &id).await?.session;
    checkouts::sync(&app.core.github, &app.core.state, &session).await.map(Json)
}
