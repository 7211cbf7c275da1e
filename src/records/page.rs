//! One page of a list, and the request for it.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub const LARGEST_PAGE: u32 = 1000;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass this as `after` for the next page. Null on the last page.
    pub next: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The most items to return. A page of very long items may hold fewer.
    #[param(value_type = u32, minimum = 1, maximum = 1000, default = 100)]
    pub limit: PageSize,
    /// The `next` of the page before.
    pub after: Option<i64>,
}

impl Default for Paging {
    fn default() -> Self {
        Self { limit: PageSize(100), after: None }
    }
}

impl Paging {
    pub fn largest(after: Option<i64>) -> Self {
        Self { limit: PageSize(LARGEST_PAGE), after }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
pub struct PageSize(pub u32);

impl TryFrom<u32> for PageSize {
    type Error = String;

    fn try_from(size: u32) -> Result<Self, String> {
        match size {
            1..=LARGEST_PAGE => Ok(Self(size)),
            _ => Err(format!("`limit` must be from 1 to {LARGEST_PAGE}")),
        }
    }
}
