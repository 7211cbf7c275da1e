//! Compacting a conversation, and asking a question beside it.

use actix_web::http::header::ACCEPT;
use actix_web::web::{Json, Path};
use actix_web::{HttpRequest, HttpResponse, post};
use bytes::Bytes;
use futures_util::stream;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;
use utoipa::ToSchema;

use super::auth::{Allowed, to};
use super::authenticate::CutOff;
use super::request::{Body, IdempotencyKey};
use super::table::Table;
use super::{Hangar, events};
use crate::error::{Code, Problem, Result};
use crate::messages::Ask;
use crate::messages::session::{AskAside, Compact, SideReply};
use crate::records::{Compaction, SessionId, SideAnswer, TurnId, TurnStatus, Usage};

pub fn routes(table: &mut Table) {
    table.add(compact).add(ask_aside);
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewCompaction {}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Compacted {
    turn_id: TurnId,
    #[serde(flatten)]
    figures: Compaction,
    usage: Usage,
}

/// Compact the conversation
///
/// Replaces the model's history with a summary, and leaves the transcript whole. It waits its place as a turn of the
/// kind `compaction`, and runs whether or not the client stays.
#[utoipa::path(
    tag = "Turns",
    params(IdempotencyKey),
    request_body = NewCompaction,
    responses((status = OK, description = "Its figures", body = Compacted))
)]
#[post("/v1/sessions/{id}/compact")]
async fn compact(
    who: Allowed<to::Write>,
    app: Hangar,
    id: Path<SessionId>,
    body: Body<NewCompaction>,
    request: HttpRequest,
) -> Result<Json<Compacted>> {
    let (target, watch) = (who.conversation(&app, &id).await?, app.core.streams.watch_turns(&id));
    let turn = app.registry.ask(Compact { target, idempotency: body.idempotency()? }).await?;
    let turn = CutOff::guard(&request, watch.until(turn, |turn| turn.status.is_final())).await?;
    match (turn.status, turn.compaction.clone()) {
        (TurnStatus::Completed, Some(figures)) => {
            Ok(Json(Compacted { turn_id: turn.id.clone(), figures, usage: turn.usage }))
        }
        (status, _) if !status.is_final() => {
            Err(Code::ShuttingDown.because("the compaction runs at Hangar's next start"))
        }
        _ => Err(turn.error.clone().unwrap_or_else(|| Code::TurnInterrupted.because("the compaction was aborted"))),
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SideQuestion {
    #[schema(min_length = 1)]
    question: String,
}

/// Ask a side question
///
/// It is answered from the conversation so far, with no tools, even while a turn runs. Only its usage is kept. With
/// `Accept: text/event-stream` the reply is `message.delta` events, and then one `answer` or `error`.
#[utoipa::path(
    tag = "Turns",
    request_body = SideQuestion,
    responses((status = OK, description = "The answer", content((SideAnswer = "application/json"), (String = "text/event-stream"))))
)]
#[post("/v1/sessions/{id}/btw")]
async fn ask_aside(
    who: Allowed<to::Write>,
    app: Hangar,
    id: Path<SessionId>,
    body: Body<SideQuestion>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let message = AskAside { target: who.conversation(&app, &id).await?, question: body.value.question };
    let mut replies = app.registry.ask(message).await?;
    let accepts = request.headers().get_all(ACCEPT).filter_map(|accept| accept.to_str().ok());
    let streamed = accepts.into_iter().any(|accept| accept.to_ascii_lowercase().contains("text/event-stream"));
    loop {
        // Nothing is sent before the first reply, so that a refusal has its own status.
        match CutOff::guard(&request, next(&mut replies)).await? {
            SideReply::Ended(Err(problem)) => return Err(problem),
            first if streamed => return Ok(stream_from(first, replies)),
            SideReply::Ended(Ok(answer)) => return Ok(HttpResponse::Ok().json(answer)),
            SideReply::Delta(_) => {}
        }
    }
}

async fn next(replies: &mut mpsc::UnboundedReceiver<SideReply>) -> SideReply {
    let lost = || SideReply::Ended(Err(Code::TurnInterrupted.because("the session's actor stopped before the answer")));
    replies.recv().await.unwrap_or_else(lost)
}

fn stream_from(first: SideReply, replies: mpsc::UnboundedReceiver<SideReply>) -> HttpResponse {
    let frames = stream::unfold(Some((Some(first), replies)), async |state| {
        let (first, mut replies) = state?;
        let reply = match first {
            Some(first) => first,
            None => next(&mut replies).await,
        };
        let (name, data, rest) = match reply {
            SideReply::Delta(text) => ("message.delta", json!({ "text": text }), Some((None, replies))),
            SideReply::Ended(Ok(answer)) => ("answer", json!(answer), None),
            SideReply::Ended(Err(problem)) => ("error", json!(problem), None),
        };
        Some((Ok::<_, Problem>(Bytes::from(format!("event: {name}\ndata: {data}\n\n"))), rest))
    });
    events::response().streaming(frames)
}
