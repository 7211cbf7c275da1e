//! Reading the sums of tokens and cost.

use actix_web::get;
use actix_web::web::{Json, Query};

use super::Hangar;
use super::auth::{Allowed, to};
use crate::error::Result;
use crate::records::{Page, Paging, UsageQuery, UsageSum};
use crate::store::usage;

/// Sum tokens and cost by session, agent, person or day
///
/// Newest first. Side questions and compactions count, and so do sessions that have been deleted.
#[utoipa::path(tag = "Usage", params(UsageQuery, Paging), responses((status = OK, description = "A page", body = Page<UsageSum>)))]
#[get("/v1/usage")]
pub async fn sum_usage(
    _: Allowed<to::Read>,
    app: Hangar,
    query: Query<UsageQuery>,
    paging: Query<Paging>,
) -> Result<Json<Page<UsageSum>>> {
    app.core.db.read(move |connection| usage::sums(connection, &query, *paging)).await.map(Json)
}
