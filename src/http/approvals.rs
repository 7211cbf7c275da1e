//! Approvals, their standing rules, and questions.

use actix_web::web::{Json, Path, Query};
use actix_web::{HttpResponse, delete, get, post};
use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::Hangar;
use super::auth::{Allowed, Needs, to};
use super::request::Body;
use super::table::Table;
use crate::error::Result;
use crate::messages::broker::{Answer, Decide, RevokeRule};
use crate::messages::publisher::Publish;
use crate::messages::{Accepts, Ask};
use crate::records::{Decision, Page, Paging, Rule, RuleId, SessionId, Wait, WaitId, WaitKind, WaitStatus};
use crate::store::{rules, waits};

pub fn routes(table: &mut Table) {
    table.add(list_approvals).add(get_approval).add(decide).add(list_rules).add(revoke_rule);
    table.add(list_questions).add(get_question).add(answer_question);
}

#[derive(Deserialize, IntoParams)]
struct Filter {
    status: Option<WaitStatus>,
    /// Those of this session and its children.
    session: Option<SessionId>,
}

async fn list(
    who: Allowed<to::See>,
    app: &Hangar,
    kind: WaitKind,
    filter: Query<Filter>,
    paging: Query<Paging>,
) -> Result<Json<Page<Wait>>> {
    app.core
        .db
        .read(move |connection| {
            waits::list(
                connection,
                kind,
                filter.status,
                filter.session.as_ref(),
                who.caller.limited_to().as_ref(),
                *paging,
            )
        })
        .await
        .map(Json)
}

async fn read(who: &Allowed<impl Needs>, app: &Hangar, kind: WaitKind, id: &WaitId) -> Result<Json<Wait>> {
    let id = id.clone();
    let wait = app.core.db.read(move |connection| waits::get(connection, kind, &id)).await?;
    who.session(app, &wait.session_id).await.map(|_| Json(wait))
}

/// List approvals, oldest first
#[utoipa::path(tag = "Approvals", params(Filter, Paging), responses((status = OK, description = "A page", body = Page<Wait>)))]
#[get("/v1/approvals")]
async fn list_approvals(
    who: Allowed<to::See>,
    app: Hangar,
    filter: Query<Filter>,
    paging: Query<Paging>,
) -> Result<Json<Page<Wait>>> {
    list(who, &app, WaitKind::Approval, filter, paging).await
}

/// Read an approval
#[utoipa::path(tag = "Approvals", responses((status = OK, description = "The approval", body = Wait)))]
#[get("/v1/approvals/{id}")]
async fn get_approval(who: Allowed<to::See>, app: Hangar, id: Path<WaitId>) -> Result<Json<Wait>> {
    read(&who, &app, WaitKind::Approval, &id).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewDecision {
    /// Any other value denies.
    #[schema(value_type = Decision)]
    decision: Value,
    /// A denial's reason is passed to the model.
    reason: Option<String>,
}

/// Decide an approval
///
/// The first decision wins. Repeating it is harmless, and a different one is 409.
#[utoipa::path(tag = "Approvals", request_body = NewDecision, responses((status = OK, description = "The approval, decided", body = Wait)))]
#[post("/v1/approvals/{id}/decision")]
async fn decide(
    who: Allowed<to::Approve>,
    app: Hangar,
    id: Path<WaitId>,
    body: Body<NewDecision>,
) -> Result<Json<Wait>> {
    read(&who, &app, WaitKind::Approval, &id).await?;
    let (decision, reason) = (Decision::deserialize(&body.value.decision).ok(), body.value.reason);
    app.core.config().limits.check_size("reason", reason.as_deref().unwrap_or_default())?;
    let approval = app.broker.ask(Decide { caller: who.caller, approval: id.into_inner(), decision, reason }).await?;
    // It may have been a publication's. If this is lost, the coordinator's sweep finds that.
    if approval.call.tool == "github_publish" {
        app.publisher.post(Publish(approval.session_id.clone()), None).ok();
    }
    Ok(Json(approval))
}

/// List standing consents
#[utoipa::path(tag = "Approvals", params(Paging), responses((status = OK, description = "A page", body = Page<Rule>)))]
#[get("/v1/approval-rules")]
async fn list_rules(_: Allowed<to::Approve>, app: Hangar, paging: Query<Paging>) -> Result<Json<Page<Rule>>> {
    app.core.db.read(move |connection| rules::list(connection, *paging)).await.map(Json)
}

/// Revoke a standing consent
#[utoipa::path(tag = "Approvals", responses((status = NO_CONTENT, description = "The next such call asks again")))]
#[delete("/v1/approval-rules/{id}")]
async fn revoke_rule(who: Allowed<to::Approve>, app: Hangar, id: Path<RuleId>) -> Result<HttpResponse> {
    app.broker.ask(RevokeRule { caller: who.caller, rule: id.into_inner() }).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// List questions, oldest first
#[utoipa::path(tag = "Questions", params(Filter, Paging), responses((status = OK, description = "A page", body = Page<Wait>)))]
#[get("/v1/questions")]
async fn list_questions(
    who: Allowed<to::See>,
    app: Hangar,
    filter: Query<Filter>,
    paging: Query<Paging>,
) -> Result<Json<Page<Wait>>> {
    list(who, &app, WaitKind::Question, filter, paging).await
}

/// Read a question
#[utoipa::path(tag = "Questions", responses((status = OK, description = "The question", body = Wait)))]
#[get("/v1/questions/{id}")]
async fn get_question(who: Allowed<to::See>, app: Hangar, id: Path<WaitId>) -> Result<Json<Wait>> {
    read(&who, &app, WaitKind::Question, &id).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewAnswer {
    /// A choice's label in any letter case, its number from 1, or free text where that is allowed.
    answer: String,
}

/// Answer a question
///
/// The session's next prompt answers it too.
#[utoipa::path(tag = "Questions", request_body = NewAnswer, responses((status = OK, description = "The question, answered", body = Wait)))]
#[post("/v1/questions/{id}/answer")]
async fn answer_question(
    who: Allowed<to::Write>,
    app: Hangar,
    id: Path<WaitId>,
    body: Body<NewAnswer>,
) -> Result<Json<Wait>> {
    read(&who, &app, WaitKind::Question, &id).await?;
    app.core.config().limits.check_size("answer", &body.value.answer)?;
    app.broker.ask(Answer { caller: who.caller, question: id.into_inner(), answer: body.value.answer }).await.map(Json)
}
