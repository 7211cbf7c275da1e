//! A publication: one request to turn a checkout's work into a draft pull request, and how far it has come.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ConnectionId, Frozen, GitAuthor, ObjectId, Observed, PublicationId, PullRequest, SessionId, TokenId, TurnId,
    UserId, WaitId,
};
use crate::error::Problem;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Publication {
    pub id: PublicationId,
    pub session_id: SessionId,
    /// The turn that asked for it with `github_publish`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<TurnId>,
    pub status: PublicationStatus,
    /// The step that is next or under way. Absent once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<PublishStep>,
    pub title: String,
    pub account: PublishAs,
    #[serde(flatten)]
    pub result: Published,
    /// Why it failed, what it needs confirmed, or the passing fault that it is waiting out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
    pub requested_by: UserId,
    #[serde(skip)]
    pub token: Option<TokenId>,
    #[serde(skip)]
    pub notes: Notes,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
}

/// What a publication shows of its work. Each part appears once a step has settled it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Published {
    /// The GitHub account that it acts as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<String>,
    /// Where the branch is pushed, by its present name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_commit: Option<ObjectId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequest>,
    /// The approval that it asked for, where the agent changed workflows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<WaitId>,
}

/// What one step leaves for the later ones, so that a retry decides nothing a second time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    pub frozen: Option<Frozen>,
    pub account_id: Option<u64>,
    /// The repository that the pull request is in.
    pub target: String,
    /// The push goes ahead only while the remote branch is still as it was then.
    pub observed: Option<Observed>,
    pub author: Option<GitAuthor>,
    pub co_authors: Vec<String>,
    /// The refusal for a requester without full write, where the work changes workflows.
    pub workflow_change: Option<Problem>,
    pub consent: Option<Consent>,
    pub workflows_approved: bool,
    /// An earlier publication's commit that the checkout's branch never moved to. It becomes a second parent.
    pub left_behind: Option<ObjectId>,
    pub pushed: bool,
    /// Whether the checkout's branch moved to the commit.
    pub adopted: bool,
}

/// A person's leave to use their own account. It lasts for one run of Hangar and one connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    pub run: String,
    pub connection: ConnectionId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PublicationStatus {
    Queued,
    Running,
    NeedsConfirmation,
    Published,
    NoChanges,
    Failed,
}

impl PublicationStatus {
    /// Whether only a person can move it on, if anyone can.
    pub fn is_at_rest(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PublishStep {
    Freeze,
    Check,
    Commit,
    Push,
    PullRequest,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PublishAs {
    /// The agent's GitHub identity.
    #[default]
    Shared,
    /// The caller's own connection.
    Personal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPublication {
    /// Of the commit and the pull request.
    #[schema(min_length = 1)]
    pub title: String,
    pub body: Option<String>,
    #[serde(default)]
    pub account: PublishAs,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Credit {
    /// Whether commits name this person, where they prompted the session and have connected their GitHub account.
    pub co_author: bool,
}

impl Publication {
    /// The result in words, for the transcript and the model.
    pub fn report(&self) -> String {
        let Self { id, result: Published { pull_request, head_commit, .. }, .. } = self;
        match (&self.error, pull_request, head_commit) {
            (Some(Problem { code, detail, hint, .. }), ..) => {
                format!("Publication {id} failed. {code}: {detail}. {hint}")
            }
            (None, Some(PullRequest { url, .. }), Some(commit)) => {
                format!("Publication {id} pushed {commit} to the pull request {url}. It merged nothing.")
            }
            _ => format!("Publication {id} found no changes to propose."),
        }
    }
}
