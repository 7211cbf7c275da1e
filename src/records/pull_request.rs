//! A pull request as Hangar records it, its live state, and what can be done to it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::PublicationId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PullState {
    Open,
    Closed,
    Merged,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inspection {
    /// The publication.
    pub request_id: PublicationId,
    #[serde(flatten)]
    pub pull_request: PullRequest,
    pub state: PullState,
    pub draft: bool,
    pub head_commit: String,
    /// Null while GitHub works it out.
    pub mergeable: Option<bool>,
    /// Check runs and commit statuses. Null where the token may not read them, and in the reply to an action.
    pub checks: Option<Vec<CheckResult>>,
    /// Each reviewer's standing verdict. Null as for `checks`.
    pub reviews: Option<Vec<ReviewVerdict>>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct CheckResult {
    pub name: String,
    /// Its conclusion, or its status until it has one.
    pub state: String,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ReviewVerdict {
    pub login: String,
    pub state: String,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum LandingAction {
    Ready,
    Merge,
    Close,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Landing {
    /// The `headCommit` that was inspected.
    pub expected_head_commit: String,
    /// For a merge.
    pub merge_method: Option<MergeMethod>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MergeMethod {
    Merge,
    Squash,
    Rebase,
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PullRequestText {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}
