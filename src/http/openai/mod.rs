//! OpenAI's chat completions and models, over the same messages as the REST API.

mod reply;
mod request;
mod retries;

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{Json, Path};
use actix_web::{HttpRequest, HttpResponse, get, post};
use serde::Serialize;
use utoipa::ToSchema;

pub use retries::Unanswered;

use super::auth::{Allowed, to};
use super::request::{Body, IdempotencyKey};
use super::table::Table;
use super::{App, Hangar};
use crate::access::{Caller, Writable};
use crate::error::{Code, OrProblem, Problem, Result};
use crate::messages::Ask;
use crate::messages::registry::CreateSession;
use crate::messages::session::SubmitTurn;
use crate::records::{AgentId, Idempotency, NewSession, Turn, TurnStatus, title_of};
use crate::secret::digest;
use crate::store::{sessions, turns};
use reply::{Completion, Reply};
use request::{Chat, History};
use retries::Owed;

const SESSION_HEADER: &str = "x-hangar-session";

pub fn routes(table: &mut Table) {
    table.add(complete_chat).add(list_models).add(get_model);
}

/// Complete a chat, in OpenAI's form
///
/// `model` is an agent. `user` or the header picks a lasting session; with neither, the messages are the history.
#[utoipa::path(
    tag = "OpenAI",
    params(IdempotencyKey, ("X-Hangar-Session" = Option<String>, Header, description = "A name for a lasting session, or a session's id")),
    request_body = Chat,
    responses(
        (status = OK, description = "The answer, or a note that the turn waits for a person", content((Completion = "application/json"), (String = "text/event-stream"))),
        (status = "default", description = "What went wrong", body = Refusal)
    )
)]
#[post("/v1/chat/completions", wrap = "from_fn(in_openai_form)")]
async fn complete_chat(
    who: Allowed<to::Write>,
    app: Hangar,
    http: HttpRequest,
    body: Body<Chat>,
) -> Result<HttpResponse> {
    let (key, mut chat) = (body.idempotency()?, body.value);
    chat.refuse_unsupported()?;
    model(&app, &who.caller, &chat.model)?;
    let header = http.headers().get(SESSION_HEADER).map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned());
    chat.user = header.into_iter().chain(chat.user).find(|name| !name.is_empty());
    let fingerprint = digest([who.caller.id.as_str().as_bytes(), &serde_json::to_vec(&chat)?]);
    let reply = match retries::earlier_turn(&app, &http, &fingerprint).await?.filter(|_| key.is_none()) {
        Some(earlier) => {
            who.writable(&app, &earlier.session_id).await?;
            Reply::rejoin(Owed::again(&app, fingerprint, earlier), &chat).await?
        }
        None => submit(&who, app, &chat, fingerprint, key).await?,
    };
    reply.respond(&http).await
}

async fn submit(
    who: &Allowed<to::Write>,
    app: Hangar,
    chat: &Chat,
    fingerprint: String,
    key: Option<Idempotency>,
) -> Result<Reply> {
    let (lasting, history, ahead) = find_session(who, &app, chat).await?;
    let mut request = chat.to_turn(history)?;
    request.fingerprint = Some(fingerprint.clone());
    let target = match lasting {
        Some(target) if request.side_question().is_some() => who.conversation(&app, &target.session.id).await?,
        Some(target) => target,
        None => create_session(&who.caller, &app, chat, key.clone()).await?,
    };
    app.unanswered.forget(&target.session.id);
    let streams = &app.core.streams;
    let watch = streams.watch_turns(&target.session.id);
    let deltas = chat.is_streamed().then(|| streams.subscribe(&target.session.id));
    let may_repeat = key.is_some();
    // In a task of its own, so that the turn is noted even where the client leaves at this moment.
    let submitted = actix_web::rt::spawn(async move {
        let turn = app.registry.ask(SubmitTurn { target, request, idempotency: key }).await?;
        Ok::<_, Problem>((Owed::new(&app, fingerprint, turn.reference()), turn))
    });
    let (owed, turn) = submitted.await.or_problem(Code::OutcomeUnknown, "the turn's submission ended early")??;
    let deltas = deltas.filter(|_| !may_repeat || turn.status == TurnStatus::Queued);
    Ok(Reply::new(owed, chat, turn, ahead, watch, deltas))
}

/// The lasting session if it exists, whether it needs the history, and the turn that has it now. It takes one read.
async fn find_session(
    who: &Allowed<to::Write>,
    app: &App,
    chat: &Chat,
) -> Result<(Option<Writable>, History, Option<Turn>)> {
    let Some(name) = chat.user.clone() else { return Ok((None, History::Needed, None)) };
    let (caller, key) = (who.caller.clone(), lasting_key(&chat.model, &name));
    let found = app.core.db.read(move |connection| {
        let session = match name.starts_with("ses_") {
            true => Some(sessions::get_visible(connection, &name.as_str().into(), caller.limited_to().as_ref())?),
            false => sessions::made_by(connection, &caller.id, Some(&key))?,
        };
        let Some(session) = session else { return Ok((None, History::Needed, None)) };
        let history = if turns::any(connection, &session.id)? { History::Known } else { History::Needed };
        let ahead = turns::running(connection, &session.id)?;
        Ok((Some(caller.write_in(session)?), history, ahead))
    });
    match found.await? {
        (Some(Writable { session, .. }), ..) if session.agent != chat.model => {
            Err(Code::InvalidRequest.because(format!("`model` must be {}, the agent of {}", session.agent, session.id)))
        }
        found => Ok(found),
    }
}

/// A name is the key of the request that made its session: it belongs to one caller, has one winner in a race, and lasts
/// as long as the session. No header can hold the line break, so no other key is the same.
fn lasting_key(agent: &AgentId, name: &str) -> Idempotency {
    Idempotency { key: format!("chat\n{}", digest([agent.as_str(), name])), body_digest: String::new() }
}

async fn create_session(caller: &Caller, app: &App, chat: &Chat, key: Option<Idempotency>) -> Result<Writable> {
    let request = NewSession {
        agent: Some(chat.model.clone()),
        title: Some(title_of(&chat.last_words())),
        temporary: chat.user.is_none(),
        ..NewSession::default()
    };
    let idempotency = chat.user.as_ref().map(|name| lasting_key(&chat.model, name)).or(key);
    caller.write_in(app.registry.ask(CreateSession { caller: caller.clone(), request, idempotency }).await?)
}

/// An agent.
#[derive(Serialize, ToSchema)]
#[schema(as = OpenaiModel)]
struct Model {
    id: AgentId,
    object: &'static str,
    created: i64,
    owned_by: &'static str,
}

#[derive(Serialize, ToSchema)]
#[schema(as = OpenaiModels)]
struct Models {
    object: &'static str,
    data: Vec<Model>,
}

fn model(app: &App, caller: &Caller, id: &AgentId) -> Result<Model> {
    match app.core.config().agents.get(id).is_ok() && caller.require_agent(id).is_ok() {
        true => Ok(Model { id: id.clone(), object: "model", created: 0, owned_by: "hangar" }),
        false => Err(Code::NotFound
            .because(format!("there is no model {:.80?}", id.as_str()))
            .hint("Each agent is a model, such as `main`. GET /v1/models lists them.")),
    }
}

/// List the agents that you may use, as OpenAI's models
#[utoipa::path(
    tag = "OpenAI",
    responses((status = OK, description = "The agents", body = Models), (status = "default", description = "What went wrong", body = Refusal))
)]
#[get("/v1/models", wrap = "from_fn(in_openai_form)")]
async fn list_models(who: Allowed<to::See>, app: Hangar) -> Json<Models> {
    let data = app.core.config().agents.ids().iter().flat_map(|id| model(&app, &who.caller, id)).collect();
    Json(Models { object: "list", data })
}

/// Read an agent, as one of OpenAI's models
#[utoipa::path(
    tag = "OpenAI",
    responses((status = OK, description = "The agent", body = Model), (status = "default", description = "What went wrong", body = Refusal))
)]
#[get("/v1/models/{id}", wrap = "from_fn(in_openai_form)")]
async fn get_model(who: Allowed<to::See>, app: Hangar, id: Path<AgentId>) -> Result<Json<Model>> {
    model(&app, &who.caller, &id).map(Json)
}

/// A problem, in the form that OpenAI's clients show.
#[derive(Serialize, ToSchema)]
#[schema(as = OpenaiError)]
struct Refusal {
    #[schema(inline)]
    error: Cause,
}

#[derive(Serialize, ToSchema)]
struct Cause {
    /// The problem's `detail` and `hint`.
    message: String,
    r#type: &'static str,
    code: Code,
    param: Option<String>,
}

impl From<&Problem> for Refusal {
    fn from(Problem { code, status, detail, hint, .. }: &Problem) -> Self {
        let r#type = match status {
            401 => "authentication_error",
            402 => "insufficient_quota",
            403 => "permission_error",
            429 => "rate_limit_error",
            ..500 => "invalid_request_error",
            _ => "server_error",
        };
        Self { error: Cause { message: format!("{detail}. {hint}"), r#type, code: *code, param: None } }
    }
}

async fn in_openai_form(request: ServiceRequest, next: Next<BoxBody>) -> actix_web::Result<ServiceResponse> {
    let response = next.call(request).await?;
    let Some(problem) = response.response().error().and_then(|error| error.as_error::<Problem>()) else {
        return Ok(response);
    };
    // Unless they are told not to, OpenAI's libraries repeat a request at any 5xx, and its turn may have run commands.
    let may_retry =
        problem.status == 429 || matches!(problem.code, Code::Overloaded | Code::Starting | Code::ShuttingDown);
    let body = serde_json::to_string(&Refusal::from(problem))?;
    Ok(response.map_body(|head, _| {
        let may_retry = HeaderValue::from_static(if may_retry { "true" } else { "false" });
        head.headers.insert(HeaderName::from_static("x-should-retry"), may_retry);
        head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        BoxBody::new(body)
    }))
}
