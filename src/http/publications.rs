//! Asking for a publication, following it, and landing its pull request.

use actix_web::http::StatusCode;
use actix_web::web::{Json, Path, Query};
use actix_web::{HttpRequest, HttpResponse, get, patch, post, put};

use super::auth::{Allowed, Needs, SignedIn, to};
use super::authenticate::CutOff;
use super::request::{Body, IdempotencyKey, Wait};
use super::table::Table;
use super::{App, Hangar};
use crate::access::Caller;
use crate::error::{Code, Result};
use crate::messages::Ask;
use crate::messages::publisher::{
    CancelPublication, ConfirmPublication, EditPullRequest, InspectPullRequest, LandPullRequest,
};
use crate::messages::session::RequestPublication;
use crate::records::{
    Credit, Inspection, Landing, LandingAction, NewPublication, Page, Paging, Publication, PublicationId,
    PullRequestText, SessionId,
};
use crate::store::publications;

pub fn routes(table: &mut Table) {
    table.add(publish).add(list_publications).add(get_publication);
    table.add(confirm_publication).add(cancel_publication).add(get_credit).add(set_credit);
    table.add(inspect).add(edit).add(ready).add(merge).add(close);
}

/// The publication, if the caller may see its session.
async fn visible(who: &Allowed<impl Needs>, app: &App, id: &PublicationId) -> Result<Publication> {
    let wanted = id.clone();
    let publication = app.core.db.read(move |connection| publications::get(connection, &wanted)).await?;
    match who.session(app, &publication.session_id).await {
        Err(problem) if problem.code == Code::NotFound => Err(publications::missing(id)),
        seen => seen.map(|_| publication),
    }
}

/// A shutdown can end a wait early, which the status then shows.
async fn respond(
    app: &App,
    request: &HttpRequest,
    wait: &Wait,
    it: Publication,
    now: StatusCode,
) -> Result<HttpResponse> {
    if !wait.wait {
        return Ok(HttpResponse::build(now).json(it));
    }
    let it = CutOff::guard(request, crate::publish::at_rest(&app.core, &it.id)).await??;
    Ok(HttpResponse::build(if it.status.is_at_rest() { StatusCode::OK } else { StatusCode::ACCEPTED }).json(it))
}

/// Publish a session's work as a draft pull request
///
/// The work is taken as it is once no turn is running.
#[utoipa::path(
    tag = "Publishing",
    params(Wait, IdempotencyKey),
    request_body = NewPublication,
    responses((status = OK, description = "It has ended or needs confirmation", body = Publication), (status = ACCEPTED, description = "It is stored", body = Publication))
)]
#[post("/v1/sessions/{id}/publications")]
async fn publish(
    who: Allowed<to::Write>,
    app: Hangar,
    id: Path<SessionId>,
    query: Query<Wait>,
    request: HttpRequest,
    body: Body<NewPublication>,
) -> Result<HttpResponse> {
    let target = who.writable(&app, &id).await?;
    let message = RequestPublication { target, idempotency: body.idempotency()?, request: body.value };
    respond(&app, &request, &query, app.registry.ask(message).await?, StatusCode::ACCEPTED).await
}

/// List a session's publications, oldest first
#[utoipa::path(tag = "Publishing", params(Paging), responses((status = OK, description = "A page", body = Page<Publication>)))]
#[get("/v1/sessions/{id}/publications")]
async fn list_publications(
    who: Allowed<to::See>,
    app: Hangar,
    id: Path<SessionId>,
    paging: Query<Paging>,
) -> Result<Json<Page<Publication>>> {
    let session = who.session(&app, &id).await?;
    app.core.db.read(move |connection| publications::list(connection, &session.id, *paging)).await.map(Json)
}

/// Read a publication
#[utoipa::path(
    tag = "Publishing",
    params(Wait),
    responses((status = OK, description = "The publication", body = Publication), (status = ACCEPTED, description = "Hangar stopped during the wait", body = Publication))
)]
#[get("/v1/publications/{id}")]
async fn get_publication(
    who: Allowed<to::See>,
    app: Hangar,
    id: Path<PublicationId>,
    query: Query<Wait>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    respond(&app, &request, &query, visible(&who, &app, &id).await?, StatusCode::OK).await
}

/// Let your personal publication go on, after a restart or a reconnection
#[utoipa::path(
    tag = "Publishing",
    params(Wait),
    responses((status = OK, description = "It has ended or needs confirmation", body = Publication), (status = ACCEPTED, description = "It is queued", body = Publication))
)]
#[post("/v1/publications/{id}/confirm")]
async fn confirm_publication(
    who: Allowed<to::WriteAnywhere>,
    app: Hangar,
    id: Path<PublicationId>,
    query: Query<Wait>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let message = ConfirmPublication { publication: visible(&who, &app, &id).await?.id, caller: who.caller };
    respond(&app, &request, &query, app.publisher.ask(message).await?, StatusCode::ACCEPTED).await
}

/// Cancel a publication that is queued or needs confirmation
#[utoipa::path(tag = "Publishing", responses((status = OK, description = "It has ended", body = Publication)))]
#[post("/v1/publications/{id}/cancel")]
async fn cancel_publication(
    who: Allowed<to::Write>,
    app: Hangar,
    id: Path<PublicationId>,
) -> Result<Json<Publication>> {
    let message = CancelPublication { publication: visible(&who, &app, &id).await?.id, caller: who.caller };
    app.publisher.ask(message).await.map(Json)
}

/// Inspect a publication's pull request on GitHub
#[utoipa::path(tag = "Publishing", responses((status = OK, description = "Its live state", body = Inspection)))]
#[get("/v1/publications/{id}/pull-request")]
async fn inspect(who: Allowed<to::WriteAnywhere>, app: Hangar, id: Path<PublicationId>) -> Result<Json<Inspection>> {
    app.publisher.ask(InspectPullRequest { caller: who.caller, publication: id.into_inner() }).await.map(Json)
}

/// Change a pull request's title or body
#[utoipa::path(tag = "Publishing", request_body = PullRequestText, responses((status = NO_CONTENT, description = "Changed")))]
#[patch("/v1/publications/{id}/pull-request")]
async fn edit(
    who: Allowed<to::Write>,
    app: Hangar,
    id: Path<PublicationId>,
    body: Body<PullRequestText>,
) -> Result<HttpResponse> {
    let publication = visible(&who, &app, &id).await?.id;
    app.publisher.ask(EditPullRequest { caller: who.caller, publication, text: body.value }).await?;
    Ok(HttpResponse::NoContent().finish())
}

async fn land(
    app: &App,
    caller: Caller,
    id: &PublicationId,
    action: LandingAction,
    how: Landing,
) -> Result<Json<Inspection>> {
    app.publisher.ask(LandPullRequest { caller, publication: id.clone(), action, how }).await.map(Json)
}

/// Mark a pull request ready for review
#[utoipa::path(tag = "Publishing", request_body = Landing, responses((status = OK, description = "Its state now", body = Inspection)))]
#[post("/v1/publications/{id}/ready")]
async fn ready(
    who: Allowed<to::WriteAnywhere>,
    app: Hangar,
    id: Path<PublicationId>,
    body: Body<Landing>,
) -> Result<Json<Inspection>> {
    land(&app, who.caller, &id, LandingAction::Ready, body.value).await
}

/// Merge a pull request
#[utoipa::path(tag = "Publishing", request_body = Landing, responses((status = OK, description = "Its state now", body = Inspection)))]
#[post("/v1/publications/{id}/merge")]
async fn merge(
    who: Allowed<to::WriteAnywhere>,
    app: Hangar,
    id: Path<PublicationId>,
    body: Body<Landing>,
) -> Result<Json<Inspection>> {
    land(&app, who.caller, &id, LandingAction::Merge, body.value).await
}

/// Close a pull request without merging it
#[utoipa::path(tag = "Publishing", request_body = Landing, responses((status = OK, description = "Its state now", body = Inspection)))]
#[post("/v1/publications/{id}/close")]
async fn close(
    who: Allowed<to::WriteAnywhere>,
    app: Hangar,
    id: Path<PublicationId>,
    body: Body<Landing>,
) -> Result<Json<Inspection>> {
    land(&app, who.caller, &id, LandingAction::Close, body.value).await
}

/// See whether commits credit you as a co-author
#[utoipa::path(tag = "Publishing", responses((status = OK, description = "Your choice", body = Credit)))]
#[get("/v1/me/credit")]
async fn get_credit(SignedIn(caller): SignedIn, app: Hangar) -> Result<Json<Credit>> {
    let co_author = app.core.db.read(move |connection| publications::is_credited(connection, &caller.id)).await?;
    Ok(Json(Credit { co_author }))
}

/// Choose whether commits credit you as a co-author
#[utoipa::path(tag = "Publishing", request_body = Credit, responses((status = OK, description = "Your choice", body = Credit)))]
#[put("/v1/me/credit")]
async fn set_credit(SignedIn(caller): SignedIn, app: Hangar, body: Body<Credit>) -> Result<Json<Credit>> {
    let credit = body.value;
    app.core
        .db
        .write(move |tx| publications::set_credited(tx, &caller.id, credit.co_author).map(|()| Json(credit)))
        .await
}
