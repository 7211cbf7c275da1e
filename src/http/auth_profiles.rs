//! Storing, listing and deleting auth profiles.

use actix_web::web::{Json, Path, Query};
use actix_web::{HttpResponse, delete, get, put};

use super::Hangar;
use super::auth::{Allowed, to};
use super::request::Body;
use super::table::Table;
use crate::copilot::auth;
use crate::error::{Code, Result};
use crate::messages::Ask;
use crate::messages::pool::RetireProfile;
use crate::records::{AuthProfile, AuthProfileId, NewAuthProfile, Page, Paging};
use crate::store::auth_profiles;

pub fn routes(table: &mut Table) {
    table.add(put_auth_profile).add(list_auth_profiles).add(delete_auth_profile);
}

fn parse(id: Path<String>) -> Result<AuthProfileId> {
    id.into_inner().try_into().map_err(|why| Code::InvalidRequest.because(why))
}

/// Store or rotate a Copilot token
///
/// The id is `github-copilot:<name>`. An agent whose `authProfile` names it uses the token from its next turn.
#[utoipa::path(tag = "Models", params(("id" = AuthProfileId, Path)), request_body = NewAuthProfile, responses((status = OK, description = "The profile", body = AuthProfile)))]
#[put("/v1/auth-profiles/{id}")]
async fn put_auth_profile(
    who: Allowed<to::Administer>,
    app: Hangar,
    id: Path<String>,
    body: Body<NewAuthProfile>,
) -> Result<Json<AuthProfile>> {
    let id = parse(id)?;
    let token = app.core.vault.seal(&id.purpose(), &auth::usable(&body.value.token.0, "`token`")?);
    let profile = app.core.db.write(move |tx| auth_profiles::put(tx, id, &token, who.caller.id)).await?;
    app.pool.ask(RetireProfile(profile.id.clone())).await?;
    Ok(Json(profile))
}

/// List auth profiles, without their tokens
#[utoipa::path(tag = "Models", params(Paging), responses((status = OK, description = "A page", body = Page<AuthProfile>)))]
#[get("/v1/auth-profiles")]
async fn list_auth_profiles(
    _: Allowed<to::Administer>,
    app: Hangar,
    paging: Query<Paging>,
) -> Result<Json<Page<AuthProfile>>> {
    app.core.db.read(move |connection| auth_profiles::list(connection, *paging)).await.map(Json)
}

/// Delete an auth profile
#[utoipa::path(tag = "Models", responses((status = NO_CONTENT, description = "It is gone")))]
#[delete("/v1/auth-profiles/{id}")]
async fn delete_auth_profile(who: Allowed<to::Administer>, app: Hangar, id: Path<String>) -> Result<HttpResponse> {
    let id = parse(id).map_err(|problem| Code::NotFound.because(problem.detail))?;
    let retire = RetireProfile(id.clone());
    app.core.db.write(move |tx| auth_profiles::remove(tx, &id, &who.caller.id)).await?;
    app.pool.ask(retire).await?;
    Ok(HttpResponse::NoContent().finish())
}
