//! A session's server-sent events: the stored ones after a cursor, then the live ones.

use std::time::Duration;

use actix_web::http::header::CACHE_CONTROL;
use actix_web::web::{Path, Query};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, get};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Hangar;
use super::auth::{Allowed, to};
use crate::error::{Code, Result};
use crate::messages::store::Db;
use crate::records::SessionId;
use crate::store::events;
use crate::streams::{self, Reader};

/// Proxies close a connection that stays quiet for long.
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);
pub const COMMENT: Bytes = Bytes::from_static(b":\n\n");

#[derive(Deserialize, IntoParams)]
pub struct Cursor {
    /// The same as `Last-Event-ID`, which wins, for clients that cannot set a header.
    after: Option<u64>,
}

/// Follow a session's events
///
/// With no cursor the stream starts from now, and with 0 from the beginning. `message.delta` is live only, and has no id.
#[utoipa::path(
    tag = "Turns",
    params(Cursor, ("Last-Event-ID" = Option<u64>, Header, description = "The id of the last event received")),
    responses((status = OK, description = "Server-sent events", body = String, content_type = "text/event-stream"))
)]
#[get("/v1/sessions/{id}/events")]
pub async fn stream_events(
    who: Allowed<to::See>,
    app: Hangar,
    id: Path<SessionId>,
    query: Query<Cursor>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let session = who.session(&app, &id).await?.id;
    let parse = |header: &actix_web::http::header::HeaderValue| header.to_str().ok()?.parse::<u64>().ok();
    let header = request
        .headers()
        .get("last-event-id")
        .map(|header| parse(header).ok_or_else(|| Code::InvalidRequest.because("Last-Event-ID is not a number")));
    let cursor = header.transpose()?.or(query.after).map(|cursor| cursor.try_into().unwrap_or(i64::MAX));

    // Subscribed before the store is read, so that an event is in one or both, and never in neither.
    let (live, db) = (app.core.streams.subscribe(&session), app.core.db.clone());
    let (sent, stored) = match cursor {
        None => (0, 0),
        Some(cursor) => {
            let session = session.clone();
            let stored = db.read(move |connection| events::last_seq(connection, &session)).await?;
            (cursor.min(stored), stored)
        }
    };
    let events = stream::try_unfold(Feed { db, session, live, sent, stored }, Feed::next);
    Ok(response().streaming(stream::iter([Ok(COMMENT)]).chain(events)))
}

/// The head of a stream of server-sent events.
pub fn response() -> HttpResponseBuilder {
    let mut response = HttpResponse::Ok();
    response
        .content_type("text/event-stream")
        .insert_header((CACHE_CONTROL, "no-store"))
        .insert_header(("x-accel-buffering", "no"));
    response
}

struct Feed {
    db: Db,
    session: SessionId,
    live: Reader,
    /// The last event replayed, and the last that has to be.
    sent: i64,
    stored: i64,
}

impl Feed {
    async fn next(mut self) -> Result<Option<(Bytes, Self)>> {
        if self.sent >= self.stored {
            let chunk = tokio::time::timeout(KEEP_ALIVE, self.live.next(self.sent)).await.unwrap_or(Some(COMMENT));
            return Ok(chunk.map(|chunk| (chunk, self)));
        }
        let (session, cursor) = (self.session.clone(), self.sent);
        let mut page = self.db.read(move |connection| events::after(connection, &session, cursor)).await?;
        // Later ones come live, in their place among the deltas.
        page.retain(|event| event.seq <= self.stored);
        let Some(last) = page.last() else { return Ok(None) };
        self.sent = last.seq;
        Ok(Some((page.iter().map(streams::encode).collect::<String>().into(), self)))
    }
}
