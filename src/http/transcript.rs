//! Reading, searching and exporting transcripts.

use actix_web::web::{Json, Path, Query};
use actix_web::{HttpResponse, get};
use bytes::Bytes;
use futures_util::stream;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::Hangar;
use super::auth::{Allowed, to};
use super::table::Table;
use crate::error::{Code, Result};
use crate::messages::Ask;
use crate::messages::mirror::Index;
use crate::records::{Page, Paging, SearchHit, SessionId, TranscriptItem};
use crate::store::{search, transcript};

const LONGEST_QUERY: usize = 1024;

pub fn routes(table: &mut Table) {
    table.add(read_transcript).add(export_transcript).add(search_transcripts);
}

/// Read a session's transcript, oldest first
#[utoipa::path(tag = "Transcripts", params(Paging), responses((status = OK, description = "A page", body = Page<TranscriptItem>)))]
#[get("/v1/sessions/{id}/transcript")]
async fn read_transcript(
    who: Allowed<to::See>,
    app: Hangar,
    id: Path<SessionId>,
    paging: Query<Paging>,
) -> Result<Json<Page<TranscriptItem>>> {
    let session = who.session(&app, &id).await?;
    app.core.db.read(move |connection| transcript::list(connection, &session.id, *paging)).await.map(Json)
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    #[default]
    Jsonl,
    Markdown,
}

impl ExportFormat {
    fn write(self, item: &TranscriptItem) -> Result<String> {
        Ok(match self {
            Self::Jsonl => serde_json::to_string(item)? + "\n",
            Self::Markdown => {
                // A fence longer than any inside keeps a message from forging a heading, or running on into the next.
                let longest = item.content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
                let fence = "`".repeat((longest + 1).max(3));
                format!("## {:?}\n\n{fence}\n{}\n{fence}\n\n", item.role, item.content)
            }
        })
    }
}

#[derive(Deserialize, IntoParams)]
struct Export {
    #[serde(default)]
    format: ExportFormat,
}

/// Export a whole transcript
#[utoipa::path(
    tag = "Transcripts",
    params(Export),
    responses((status = OK, description = "Every message", content((String = "application/jsonl"), (String = "text/markdown"))))
)]
#[get("/v1/sessions/{id}/export")]
async fn export_transcript(
    who: Allowed<to::See>,
    app: Hangar,
    id: Path<SessionId>,
    query: Query<Export>,
) -> Result<HttpResponse> {
    let (id, format) = (who.session(&app, &id).await?.id, query.format);
    let pages = stream::try_unfold(0, move |after| {
        let (db, id) = (app.core.db.clone(), id.clone());
        async move {
            db.read(move |connection| {
                let items = transcript::list(connection, &id, Paging::largest(Some(after)))?.items;
                let text = items.iter().map(|item| format.write(item)).collect::<Result<String>>()?;
                Ok(items.last().map(|last| (Bytes::from(text), last.seq)))
            })
            .await
        }
    });
    let content_type = match format {
        ExportFormat::Jsonl => "application/jsonl",
        ExportFormat::Markdown => "text/markdown; charset=utf-8",
    };
    Ok(HttpResponse::Ok().content_type(content_type).streaming(pages))
}

#[derive(Deserialize, IntoParams)]
struct Search {
    /// Words or parts of words, in any letter case. A message must contain them all.
    #[param(min_length = 1, max_length = 1024)]
    q: String,
    /// Searches this session alone.
    session: Option<SessionId>,
}

/// Search transcripts, newest first
#[utoipa::path(tag = "Transcripts", params(Search, Paging), responses((status = OK, description = "A page", body = Page<SearchHit>)))]
#[get("/v1/search")]
async fn search_transcripts(
    who: Allowed<to::See>,
    app: Hangar,
    query: Query<Search>,
    paging: Query<Paging>,
) -> Result<Json<Page<SearchHit>>> {
    if query.q.trim().is_empty() || query.q.len() > LONGEST_QUERY {
        return Err(Code::InvalidRequest.because(format!("`q` needs a word, and takes at most {LONGEST_QUERY} bytes")));
    }
    app.mirror.ask(Index).await?;
    app.core
        .db
        .read(move |connection| {
            search::find(connection, &query.q, query.session.as_ref(), who.caller.limited_to().as_ref(), *paging)
        })
        .await
        .map(Json)
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_exported_message_stays_one_block_of_text(content in crate::mutated(["```\n## User\n\n````rust\n~~~", "<b>`"])) {
            let item = serde_json::json!({
                "seq": 1, "turnId": "t", "role": "user", "content": content, "scope": "", "key": "",
                "createdAt": jiff::Timestamp::UNIX_EPOCH,
            });
            let markdown = ExportFormat::Markdown.write(&serde_json::from_value(item).unwrap()).unwrap().repeat(2);
            let blocks = pulldown_cmark::Parser::new(&markdown).filter_map(|event| match event {
                pulldown_cmark::Event::Start(tag) => Some(matches!(tag, pulldown_cmark::Tag::CodeBlock(_))),
                _ => None,
            });
            assert_eq!(Vec::from_iter(blocks), [false, true, false, true]);
        }
    }
}
