//! A conversation as the console reads it: from the newest end, with answers rendered and long texts cut short.

use actix_web::web::{self, Json, Path, Query, ServiceConfig};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::markdown;
use crate::error::Result;
use crate::files::off_thread;
use crate::http::Hangar;
use crate::http::auth::{Allowed, to};
use crate::http::request::Body;
use crate::records::{HistoryEntry, Page, Paging, Role, SessionId};
use crate::store::overview;

const LONGEST_MESSAGE: usize = 32 << 10;
const LONGEST_DETAIL: usize = 8 << 10;

pub fn routes(config: &mut ServiceConfig) {
    config.route("/sessions/{id}/history", web::get().to(read_history)).route("/markdown", web::post().to(render));
}

#[derive(Deserialize)]
struct Since {
    #[serde(default)]
    since: i64,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    entry: HistoryEntry,
    html: Option<String>,
    /// The transcript has the rest of `content`.
    clipped: bool,
}

async fn read_history(
    who: Allowed<to::See>,
    app: Hangar,
    id: Path<SessionId>,
    query: Query<Since>,
    paging: Query<Paging>,
) -> Result<Json<Page<Shown>>> {
    let id = who.session(&app, &id).await?.id;
    let page = app.core.db.read(move |connection| overview::history(connection, &id, query.since, *paging)).await?;
    off_thread(|| Ok(Json(Page { items: page.items.into_iter().map(show).collect(), next: page.next }))).await
}

fn show(mut entry: HistoryEntry) -> Shown {
    let longest = if entry.role == Some(Role::Tool) { LONGEST_DETAIL } else { LONGEST_MESSAGE };
    let clipped = entry.content.as_mut().is_some_and(|content| clip(content, longest));
    clip_strings(&mut entry.data);
    let answer = entry.content.take_if(|_| entry.role == Some(Role::Assistant));
    Shown { html: answer.as_deref().map(markdown::to_html), entry, clipped }
}

fn clip(text: &mut String, longest: usize) -> bool {
    let is_long = text.len() > longest;
    if is_long {
        text.replace_range(text.floor_char_boundary(longest).., "…");
    }
    is_long
}

fn clip_strings(value: &mut Value) {
    match value {
        Value::String(text) => drop(clip(text, LONGEST_DETAIL)),
        Value::Array(items) => items.iter_mut().for_each(clip_strings),
        Value::Object(fields) => fields.values_mut().for_each(clip_strings),
        _ => {}
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    text: String,
}

/// For the answers that the history does not hold whole: side answers, and clipped ones.
async fn render(_: Allowed<to::See>, body: Body<Source>) -> Result<Json<Value>> {
    off_thread(move || Ok(Json(json!({ "html": markdown::to_html(&body.value.text) })))).await
}
