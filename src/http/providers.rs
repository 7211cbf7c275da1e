//! Listing the models that each provider offers.

use actix_web::get;
use actix_web::web::{Json, Query};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Hangar;
use super::auth::{Allowed, to};
use crate::error::Result;
use crate::messages::Ask;
use crate::messages::pool::ListOffers;
use crate::records::{AgentId, Page, ProviderOffer};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ForAgent {
    /// Whose Copilot credential to ask with. By default, `main`.
    agent: Option<AgentId>,
}

/// List providers and their models
///
/// Each is asked now. One that does not answer carries an `error`.
#[utoipa::path(tag = "Models", params(ForAgent), responses((status = OK, description = "Every provider", body = Page<ProviderOffer>)))]
#[get("/v1/providers")]
pub async fn list_providers(
    _: Allowed<to::Read>,
    app: Hangar,
    query: Query<ForAgent>,
) -> Result<Json<Page<ProviderOffer>>> {
    let agent = query.into_inner().agent.unwrap_or_else(AgentId::main);
    Ok(Json(Page { items: app.pool.ask(ListOffers { agent }).await?, next: None }))
}
