//! Previewing issues and pull requests, and finding repositories.

use actix_web::get;
use actix_web::web::{Json, Path, Query};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Hangar;
use super::auth::{Allowed, to};
use super::github::Whose;
use super::table::Table;
use crate::error::Result;
use crate::github::{FoundRepository, Preview};
use crate::records::Page;

pub fn routes(table: &mut Table) {
    table.add(preview_issue).add(find_repositories);
}

/// Preview a public issue or pull request
#[utoipa::path(tag = "GitHub", params(Whose), responses((status = OK, description = "The preview", body = Preview)))]
#[get("/v1/github/repositories/{owner}/{name}/issues/{number}")]
async fn preview_issue(
    who: Allowed<to::See>,
    app: Hangar,
    path: Path<(String, String, u64)>,
    query: Query<Whose>,
) -> Result<Json<Preview>> {
    let ((owner, name, number), agent) = (path.into_inner(), query.agent(&who.caller, &app)?);
    app.core.github.preview(&agent, &owner, &name, number).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
struct Words {
    /// Part of a name. Without it, the service credential's own are listed.
    #[serde(default)]
    #[param(max_length = 256)]
    q: String,
}

/// Find repositories
///
/// The first hundred that the service credential can see, private ones included.
#[utoipa::path(tag = "GitHub", params(Words), responses((status = OK, description = "One page", body = Page<FoundRepository>)))]
#[get("/v1/github/repositories")]
async fn find_repositories(
    _: Allowed<to::WriteAnywhere>,
    app: Hangar,
    query: Query<Words>,
) -> Result<Json<Page<FoundRepository>>> {
    Ok(Json(Page { items: app.core.github.find_repositories(&query.q).await?, next: None }))
}
