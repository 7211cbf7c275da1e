//! People, their tokens, and the members of a session.

use actix_web::web::{Json, Path, Query};
use actix_web::{HttpResponse, delete, get, patch, post, put};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::auth::{Allowed, SignedIn, to};
use super::request::{Body, IdempotencyKey};
use super::table::Table;
use super::{App, Hangar};
use crate::access::Caller;
use crate::error::Result;
use crate::records::{
    ConnectionScope, Idempotency, NewUser, Page, Paging, SessionId, TokenId, TokenInfo, User, UserId,
};
use crate::secret::Secret;
use crate::store::{Created, Tx, users};

pub fn routes(table: &mut Table) {
    table.add(me).add(create_user).add(list_users).add(set_role).add(remove_user);
    table.add(issue_token).add(list_tokens).add(revoke_token);
    table.add(list_members).add(add_member).add(remove_member);
}

/// See who the token belongs to, and its rights
#[utoipa::path(tag = "People", responses((status = OK, description = "The caller", body = Caller)))]
#[get("/v1/me")]
async fn me(SignedIn(caller): SignedIn) -> Json<Caller> {
    Json(caller)
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct UserWithToken {
    #[serde(flatten)]
    user: User,
    /// Shown this once. Null where the request repeats an earlier one.
    token: Option<String>,
    token_id: Option<TokenId>,
}

fn with_new_token(tx: &mut Tx, user: User, key: Option<&Idempotency>, by: &UserId) -> Result<UserWithToken> {
    let token = Secret::generate("hangar_");
    let added = users::add_token(tx, &user.id, &token.fingerprint(), key, by)?;
    let token = matches!(added, Created::Now(_)).then(|| token.expose().into());
    Ok(UserWithToken { user, token, token_id: Some(added.into_inner()) })
}

/// Add a person
#[utoipa::path(tag = "People", params(IdempotencyKey), request_body = NewUser, responses((status = CREATED, description = "The person", body = UserWithToken)))]
#[post("/v1/users")]
async fn create_user(who: Allowed<to::Administer>, app: Hangar, body: Body<NewUser>) -> Result<HttpResponse> {
    app.core.config().gateway.roles.get(&body.value.role)?;
    let (key, by) = (body.idempotency()?, who.caller.id);
    let created = app.core.db.write(move |tx| match users::create(tx, &body.value, key.as_ref(), &by)? {
        Created::Now(user) => with_new_token(tx, user, None, &by),
        Created::Earlier(user) => Ok(UserWithToken { user, token: None, token_id: None }),
    });
    Ok(HttpResponse::Created().json(created.await?))
}

/// List people, oldest first
#[utoipa::path(tag = "People", params(Paging), responses((status = OK, description = "A page", body = Page<User>)))]
#[get("/v1/users")]
async fn list_users(_: Allowed<to::Read>, app: Hangar, paging: Query<Paging>) -> Result<Json<Page<User>>> {
    app.core.db.read(move |connection| users::list(connection, *paging)).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewRole {
    role: String,
}

/// Change a person's role
///
/// Their open streams are closed, and their unfinished turns aborted.
#[utoipa::path(tag = "People", request_body = NewRole, responses((status = OK, description = "The person", body = User)))]
#[patch("/v1/users/{id}")]
async fn set_role(
    who: Allowed<to::Administer>,
    app: Hangar,
    id: Path<UserId>,
    body: Body<NewRole>,
) -> Result<Json<User>> {
    app.core.config().gateway.roles.get(&body.value.role)?;
    change_rights(&app, id.clone(), move |tx| users::set_role(tx, &id, &body.value.role, &who.caller.id))
        .await
        .map(Json)
}

/// The store ends a person's turns and streams. Their GitHub sign-ins are only in memory.
async fn change_rights<T: Send + 'static>(
    app: &App,
    person: UserId,
    change: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
) -> Result<T> {
    let changed = app.core.db.write(change).await?;
    app.core.github.cancel_all_by(&person).await;
    Ok(changed)
}

/// Remove a person, with their tokens and their GitHub connection
#[utoipa::path(tag = "People", responses((status = NO_CONTENT, description = "They are gone; their sessions stay")))]
#[delete("/v1/users/{id}")]
async fn remove_user(who: Allowed<to::Administer>, app: Hangar, id: Path<UserId>) -> Result<HttpResponse> {
    let person = id.clone();
    let person = app.core.db.read(move |connection| users::get(connection, &person)).await?;
    app.core.github.disconnect(ConnectionScope::Personal(person.id), who.caller.id.clone()).await?;
    change_rights(&app, id.clone(), move |tx| users::remove(tx, &id, &who.caller.id)).await?;
    Ok(HttpResponse::NoContent().finish())
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {}

/// Give a person another token
#[utoipa::path(tag = "People", params(IdempotencyKey), request_body = NewToken, responses((status = CREATED, description = "The person", body = UserWithToken)))]
#[post("/v1/users/{id}/tokens")]
async fn issue_token(
    who: Allowed<to::Administer>,
    app: Hangar,
    id: Path<UserId>,
    body: Body<NewToken>,
) -> Result<HttpResponse> {
    let key = body.idempotency()?;
    let issued = app.core.db.write(move |tx| with_new_token(tx, users::get(tx, &id)?, key.as_ref(), &who.caller.id));
    Ok(HttpResponse::Created().json(issued.await?))
}

/// List a person's tokens
#[utoipa::path(tag = "People", params(Paging), responses((status = OK, description = "A page", body = Page<TokenInfo>)))]
#[get("/v1/users/{id}/tokens")]
async fn list_tokens(
    _: Allowed<to::Administer>,
    app: Hangar,
    id: Path<UserId>,
    paging: Query<Paging>,
) -> Result<Json<Page<TokenInfo>>> {
    app.core.db.read(move |connection| users::tokens(connection, &id, *paging)).await.map(Json)
}

/// Revoke a token
///
/// Its open streams are closed, and its unfinished turns aborted.
#[utoipa::path(tag = "People", responses((status = NO_CONTENT, description = "It no longer works")))]
#[delete("/v1/users/{id}/tokens/{tokenId}")]
async fn revoke_token(
    who: Allowed<to::Administer>,
    app: Hangar,
    path: Path<(UserId, TokenId)>,
) -> Result<HttpResponse> {
    change_rights(&app, path.0.clone(), move |tx| users::revoke_token(tx, &path.0, &path.1, &who.caller.id)).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// List a session's members
#[utoipa::path(tag = "Sessions", params(Paging), responses((status = OK, description = "A page", body = Page<User>)))]
#[get("/v1/sessions/{id}/members")]
async fn list_members(
    who: Allowed<to::See>,
    app: Hangar,
    id: Path<SessionId>,
    paging: Query<Paging>,
) -> Result<Json<Page<User>>> {
    let session = who.session(&app, &id).await?;
    app.core.db.read(move |connection| users::members(connection, &session.id, *paging)).await.map(Json)
}

/// Let a person read a session
#[utoipa::path(tag = "Sessions", responses((status = NO_CONTENT, description = "They are a member")))]
#[put("/v1/sessions/{id}/members/{userId}")]
async fn add_member(who: Allowed<to::Write>, app: Hangar, path: Path<(SessionId, UserId)>) -> Result<HttpResponse> {
    who.caller.require_creator(&who.session(&app, &path.0).await?)?;
    app.core.db.write(move |tx| users::add_member(tx, &path.0, &path.1, &who.caller.id)).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Take a member off a session
#[utoipa::path(tag = "Sessions", responses((status = NO_CONTENT, description = "They are not a member")))]
#[delete("/v1/sessions/{id}/members/{userId}")]
async fn remove_member(who: Allowed<to::Write>, app: Hangar, path: Path<(SessionId, UserId)>) -> Result<HttpResponse> {
    who.caller.require_creator(&who.session(&app, &path.0).await?)?;
    app.core.db.write(move |tx| users::remove_member(tx, &path.0, &path.1, &who.caller.id)).await?;
    Ok(HttpResponse::NoContent().finish())
}
