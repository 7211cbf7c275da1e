//! Reading a checkout's changes, and bringing it up to date.

use std::sync::LazyLock;

use actix_web::web::{Json, Path, Query};
use actix_web::{HttpResponse, get, post};
use serde::Deserialize;
use subtle::ConstantTimeEq;
use utoipa::IntoParams;

use super::Hangar;
use super::auth::{Allowed, to};
use super::table::Table;
use crate::checkouts;
use crate::error::{Code, Result};
use crate::git::{Repo, Span};
use crate::records::{ChangedFile, Changes, Frozen, PageSize, SessionId, Synced};
use crate::secret::{Secret, digest};
use crate::store::turns;

pub fn routes(table: &mut Table) {
    table.add(list_changes).add(get_diff).add(sync_checkout);
}

/// A reader may see only the spans that Hangar listed: other ids would open the whole repository and its history.
static SNAPSHOT_KEY: LazyLock<Secret> = LazyLock::new(|| Secret::generate(""));

fn snapshot_of(session: &SessionId, Span { since, frozen: Frozen { head, tree, .. } }: &Span) -> String {
    let ids = format!("{since}.{head}.{tree}");
    format!("{ids}.{}", digest([session.as_str(), &ids, SNAPSHOT_KEY.expose()]))
}

#[derive(Deserialize, IntoParams)]
struct Moment {
    /// From an earlier list of changes. It lasts until Hangar restarts. By default, the checkout as it is now.
    snapshot: Option<String>,
}

impl Moment {
    async fn span(&self, session: &SessionId, repo: &Repo) -> Result<Span> {
        let Some(snapshot) = &self.snapshot else { return repo.span().await };
        let mut ids = snapshot.split('.').map_while(|id| id.parse().ok());
        let mut read = || {
            Some(Span { since: ids.next()?, frozen: Frozen { head: ids.next()?, tree: ids.next()?, builds_on: None } })
        };
        let unknown = || Code::NotFound.because("there is no such snapshot").hint("List the changes again.");
        read()
            .filter(|span| snapshot_of(session, span).as_bytes().ct_eq(snapshot.as_bytes()).into())
            .ok_or_else(unknown)
    }
}

#[derive(Deserialize, IntoParams)]
struct Part {
    /// The most files to return. By default, all.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Option<PageSize>,
    /// The `next` of the page before.
    after: Option<u32>,
}

/// List the files that differ from the base
#[utoipa::path(tag = "Checkouts", params(Moment, Part), responses((status = OK, description = "Committed or not", body = Changes)))]
#[get("/v1/sessions/{id}/changes")]
async fn list_changes(
    who: Allowed<to::See>,
    app: Hangar,
    id: Path<SessionId>,
    moment: Query<Moment>,
    part: Query<Part>,
) -> Result<Json<Changes>> {
    let repo = Repo::of(&who.session(&app, &id).await?, &app.core.state)?;
    let span = moment.span(&id, &repo).await?;
    let all = repo.changes(&span).await?;
    let (total, start) = (all.len(), part.after.unwrap_or(0) as usize);
    let files = all.into_iter().skip(start).take(part.limit.map_or(total, |limit| limit.0 as usize));
    let files: Vec<_> = files.map(|file| ChangedFile { path: app.core.secrets.mask(file.path), ..file }).collect();
    let next = Some(start + files.len()).filter(|end| *end < total).map(|end| end.to_string());
    Ok(Json(Changes {
        snapshot: snapshot_of(&id, &span),
        since: span.since,
        head: span.frozen.head,
        total,
        files,
        next,
    }))
}

#[derive(Deserialize, IntoParams)]
struct Only {
    /// One file or folder, in place of everything.
    path: Option<String>,
}

/// Read the diff against the base
#[utoipa::path(tag = "Checkouts", params(Moment, Only), responses((status = OK, description = "A unified diff, to 16 MiB", body = String, content_type = "text/plain")))]
#[get("/v1/sessions/{id}/diff")]
async fn get_diff(
    who: Allowed<to::See>,
    app: Hangar,
    id: Path<SessionId>,
    moment: Query<Moment>,
    only: Query<Only>,
) -> Result<HttpResponse> {
    let repo = Repo::of(&who.session(&app, &id).await?, &app.core.state)?;
    let diff = repo.diff(&moment.span(&id, &repo).await?, only.path.as_deref()).await?;
    Ok(HttpResponse::Ok().content_type("text/plain; charset=utf-8").body(app.core.secrets.mask(diff)))
}

/// Fetch the base and the session's branch
///
/// They become `origin/*` in the checkout, which is fast-forwarded where nothing can be lost.
#[utoipa::path(tag = "Checkouts", responses((status = OK, description = "Where things stand", body = Synced)))]
#[post("/v1/sessions/{id}/sync")]
async fn sync_checkout(who: Allowed<to::Write>, app: Hangar, id: Path<SessionId>) -> Result<Json<Synced>> {
    let session = who.writable(&app, &id).await?.session;
    let (db, id, has_worker) = (app.core.db.clone(), session.id.clone(), session.worker.is_some());
    // What the worker then sent back could undo part of what was fetched. A turn may begin during the fetch.
    let no_worker_is_busy = async move {
        match has_worker && db.read(move |connection| turns::running(connection, &id)).await?.is_some() {
            true => Err(Code::WorkerBusy.because("a turn is running on the session's worker")),
            false => Ok(()),
        }
    };
    checkouts::sync(&app.core.github, &app.core.state, &session, no_worker_is_busy).await.map(Json)
}
