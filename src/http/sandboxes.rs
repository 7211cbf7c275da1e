//! Listing sandboxes, and removing them so that they are made afresh.

use actix_web::web::{Json, Query};
use actix_web::{get, post};
use serde_json::json;

use super::Hangar;
use super::auth::{Allowed, to};
use super::request::Body;
use super::table::Table;
use crate::error::Result;
use crate::records::{Page, Paging, SandboxChoice, SandboxInfo};
use crate::store::audit;

pub fn routes(table: &mut Table) {
    table.add(list_sandboxes).add(recreate_sandboxes);
}

/// List the running sandboxes
#[utoipa::path(tag = "Operations", params(Paging), responses((status = OK, description = "A page", body = Page<SandboxInfo>)))]
#[get("/v1/sandboxes")]
async fn list_sandboxes(_: Allowed<to::Administer>, app: Hangar, paging: Query<Paging>) -> Json<Page<SandboxInfo>> {
    Json(app.core.sandboxes.list(&app.core.config(), *paging))
}

/// Recreate sandboxes
///
/// It removes their containers, which ends the commands in them. Workspaces stay, and the next command starts a new one.
#[utoipa::path(tag = "Operations", request_body = SandboxChoice, responses((status = OK, description = "Those removed", body = Page<SandboxInfo>)))]
#[post("/v1/sandboxes/recreate")]
async fn recreate_sandboxes(
    who: Allowed<to::Administer>,
    app: Hangar,
    body: Body<SandboxChoice>,
) -> Result<Json<Page<SandboxInfo>>> {
    let (choice, config) = (body.value, app.core.config());
    choice.agent.as_ref().map(|agent| config.agents.get(agent)).transpose()?;
    let details = json!(choice);
    app.core.db.write(move |tx| audit::record(tx, &who.caller.id, "sandbox.recreate", &details)).await?;
    Ok(Json(Page { items: app.core.sandboxes.remove(&choice, &config).await, next: None }))
}
