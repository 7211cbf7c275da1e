//! Connecting and disconnecting GitHub accounts, and reading their status.

use actix_web::web::{Json, Path, Query};
use actix_web::{HttpResponse, delete, get, post};
use serde::{Deserialize, Serialize, Serializer};
use utoipa::{IntoParams, ToSchema};

use super::auth::{Allowed, to};
use super::request::{Body, IdempotencyKey, Wait};
use super::table::Table;
use super::{App, Hangar};
use crate::access::{Caller, Scope};
use crate::error::{Code, Problem, Result};
use crate::github::{Connect, Flow};
use crate::records::{AgentId, ConnectionId, ConnectionScope, ConnectionSlot, GithubStatus, RequestDigests, SignIn};
use crate::secret::{Secret, digest};

pub fn routes(table: &mut Table) {
    table.add(connect).add(disconnect).add(get_sign_in).add(cancel_sign_in).add(github_status);
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum ScopeName {
    System,
    Agent,
    Personal,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewConnection {
    /// By default `agent` where one is named, else `system` for an administrator and `personal` for anyone else.
    scope: Option<ScopeName>,
    agent: Option<AgentId>,
    /// A personal access token. Without one, the device flow starts.
    #[schema(value_type = Option<String>)]
    #[serde(serialize_with = "fingerprint")]
    token: Option<Secret>,
}

fn fingerprint<S: Serializer>(token: &Option<Secret>, to: S) -> Result<S::Ok, S::Error> {
    token.as_ref().map(Secret::fingerprint).serialize(to)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Target {
    /// With the same default as for connecting.
    #[param(inline)]
    scope: Option<ScopeName>,
    agent: Option<AgentId>,
    /// In place of the others: a profile's name, whether or not `tools.github.profileId` still pins it.
    profile: Option<String>,
}

/// The scope that a caller means, if they may change it.
fn choose(caller: &Caller, name: Option<ScopeName>, agent: Option<AgentId>) -> Result<ConnectionScope> {
    let usual = if caller.has(Scope::Admin) { ScopeName::System } else { ScopeName::Personal };
    let shared = match (name.unwrap_or(if agent.is_some() { ScopeName::Agent } else { usual }), agent) {
        (ScopeName::Personal, None) => return Ok(ConnectionScope::Personal(caller.id.clone())),
        (ScopeName::System, None) => ConnectionScope::System,
        (ScopeName::Agent, Some(agent)) => ConnectionScope::Agent(agent),
        _ => return Err(Code::InvalidRequest.because("`agent` goes with the scope `agent`, and with no other")),
    };
    caller.require(Scope::Admin).map(|()| shared)
}

/// Connect a GitHub account
///
/// The `system` and `agent` scopes are for administrators. The new connection replaces the scope's present one.
#[utoipa::path(tag = "GitHub", params(IdempotencyKey), request_body = NewConnection, responses((status = CREATED, description = "The sign-in", body = SignIn)))]
#[post("/v1/github/connections")]
async fn connect(who: Allowed<to::Write>, app: Hangar, body: Body<NewConnection>) -> Result<HttpResponse> {
    let by = who.caller.id.clone();
    let digests =
        body.idempotency()?.map(|it| RequestDigests { key: digest([by.as_str(), &it.key]), body: it.body_digest });
    let scope = choose(&who.caller, body.value.scope, body.value.agent)?;
    if let ConnectionScope::Agent(agent) = &scope {
        app.core.config().agents.get(agent)?;
    }
    let sign_in = app.core.github.connect(Connect { scope, by, token: body.value.token, digests }).await?;
    Ok(HttpResponse::Created().json(sign_in))
}

/// Disconnect a GitHub account
///
/// Deletes Hangar's refresh token, and revokes nothing at GitHub.
#[utoipa::path(tag = "GitHub", params(Target), responses((status = NO_CONTENT, description = "It is gone")))]
#[delete("/v1/github/connections")]
async fn disconnect(who: Allowed<to::Write>, app: Hangar, target: Query<Target>) -> Result<HttpResponse> {
    let (github, by) = (&app.core.github, who.caller.id.clone());
    let was_connected = match target.into_inner() {
        Target { scope, agent, profile: None } => github.disconnect(choose(&who.caller, scope, agent)?, by).await?,
        Target { scope: None, agent: None, profile: Some(name) } => {
            who.caller.require(Scope::Admin)?;
            github.empty(ConnectionSlot::Profile(name), by).await?
        }
        _ => return Err(Code::InvalidRequest.because("`profile` goes with neither `scope` nor `agent`")),
    };
    match was_connected {
        true => Ok(HttpResponse::NoContent().finish()),
        false => {
            Err(Code::NotFound.because("nothing is connected there").hint("`hangar github status` shows what is."))
        }
    }
}

/// Whoever enters a flow's code becomes the connection, so only the person who started it sees it.
fn own_flow(app: &App, caller: &Caller, id: &ConnectionId) -> Option<Flow> {
    app.core.github.flow(id).filter(|flow| flow.by == caller.id)
}

fn not_found(id: &ConnectionId) -> Problem {
    let hint = "A sign-in ends when another replaces it, or Hangar restarts. Connect again.";
    Code::NotFound.because(format!("there is no sign-in {id}")).hint(hint)
}

/// Follow a sign-in
#[utoipa::path(tag = "GitHub", params(Wait), responses((status = OK, description = "The sign-in", body = SignIn)))]
#[get("/v1/github/connections/{id}")]
async fn get_sign_in(
    who: Allowed<to::Write>,
    app: Hangar,
    id: Path<ConnectionId>,
    query: Query<Wait>,
) -> Result<Json<SignIn>> {
    if let Some(flow) = own_flow(&app, &who.caller, &id) {
        if query.wait {
            app.draining.run_until_cancelled(flow.ended()).await;
        }
        return Ok(Json(flow.progress.borrow().clone()));
    }
    let visible = app.core.github.connected(&id).filter(|(_, slot)| match slot {
        ConnectionSlot::Scope(ConnectionScope::Personal(owner)) => *owner == who.caller.id,
        _ => who.caller.has(Scope::Admin),
    });
    visible.map(|(sign_in, _)| Json(sign_in)).ok_or_else(|| not_found(&id))
}

/// Cancel a sign-in
#[utoipa::path(tag = "GitHub", responses((status = OK, description = "The sign-in, as it ended", body = SignIn)))]
#[post("/v1/github/connections/{id}/cancel")]
async fn cancel_sign_in(who: Allowed<to::Write>, app: Hangar, id: Path<ConnectionId>) -> Result<Json<SignIn>> {
    let flow = own_flow(&app, &who.caller, &id).ok_or_else(|| not_found(&id))?;
    app.core.github.cancel(&flow).await;
    Ok(Json(flow.progress.borrow().clone()))
}

#[derive(Deserialize, IntoParams)]
pub(super) struct Whose {
    /// By default `main`.
    agent: Option<AgentId>,
}

impl Whose {
    /// The agent, if it exists and the caller may use it.
    pub(super) fn agent(&self, caller: &Caller, app: &App) -> Result<AgentId> {
        let agent = self.agent.clone().filter(|id| !id.as_str().is_empty()).unwrap_or_else(AgentId::main);
        caller.require_agent(&agent)?;
        app.core.config().agents.get(&agent)?;
        Ok(agent)
    }
}

/// Read an agent's GitHub identity
#[utoipa::path(tag = "GitHub", params(Whose), responses((status = OK, description = "The effective identity, and each scope that has one", body = GithubStatus)))]
#[get("/v1/github/status")]
async fn github_status(who: Allowed<to::See>, app: Hangar, query: Query<Whose>) -> Result<Json<GithubStatus>> {
    let agent = query.agent(&who.caller, &app)?;
    Ok(Json(app.core.github.status(&agent, Some(&who.caller.id)).await))
}
