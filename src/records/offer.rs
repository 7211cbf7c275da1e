//! The models that a provider says it has.

use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Problem, Result};

#[derive(Debug, Serialize, ToSchema)]
pub struct ProviderOffer {
    pub id: String,
    pub models: Vec<OfferedModel>,
    /// Why the provider gave no list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfferedModel {
    /// `provider/id`, as a turn names it.
    pub id: String,
    pub name: Option<String>,
    pub context_window: Option<u64>,
    pub max_tokens: Option<u64>,
}

impl ProviderOffer {
    pub fn new(id: &str, models: Result<Vec<OfferedModel>>) -> Self {
        Self { id: id.into(), error: models.as_ref().err().cloned(), models: models.unwrap_or_default() }
    }
}
