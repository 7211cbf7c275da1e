//! Webhooks: a delivery to one of the operator's endpoints, and an errand that GitHub has brought.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{AgentId, DeliveryId, ErrandId, Event, GithubAccount, PublicationId, SessionId, TurnId, UserId};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, schemars::JsonSchema)]
pub enum WebhookEvent {
    #[serde(rename = "turn.finished")]
    TurnFinished,
    #[serde(rename = "approval.requested")]
    ApprovalRequested,
    #[serde(rename = "approval.resolved")]
    ApprovalResolved,
    #[serde(rename = "question.asked")]
    QuestionAsked,
    #[serde(rename = "question.resolved")]
    QuestionResolved,
    #[serde(rename = "publication")]
    Publication,
}

impl WebhookEvent {
    /// None for an event of this session's stream that no endpoint is sent.
    pub fn of(event: &Event, session: &SessionId) -> Option<Self> {
        // A child's wait is in its ancestors' streams too.
        let (kind, wait) = match event {
            Event::TurnFinished { .. } => return Some(Self::TurnFinished),
            Event::Publication(it) => return it.status.is_at_rest().then_some(Self::Publication),
            Event::ApprovalRequested(wait) => (Self::ApprovalRequested, wait),
            Event::ApprovalResolved(wait) => (Self::ApprovalResolved, wait),
            Event::QuestionAsked(wait) => (Self::QuestionAsked, wait),
            Event::QuestionResolved(wait) => (Self::QuestionResolved, wait),
            _ => return None,
        };
        (wait.session_id == *session).then_some(kind)
    }
}

/// An event that an endpoint has not accepted yet.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// Its `webhook-id`.
    pub id: DeliveryId,
    pub endpoint: String,
    #[serde(rename = "type")]
    pub kind: WebhookEvent,
    pub session_id: SessionId,
    pub status: DeliveryStatus,
    pub attempts: u32,
    /// Why the last attempt failed.
    pub error: Option<String>,
    pub data: Value,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_attempt_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryStatus {
    Pending,
    Failed,
}

/// Work that an event on GitHub asks for, and how far it has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Errand {
    pub id: ErrandId,
    /// GitHub's id of the delivery.
    pub delivery: String,
    pub repository: String,
    pub cause: Cause,
    /// Under whose role it runs.
    pub person: UserId,
    pub agent: AgentId,
    /// For a follow-up.
    pub publication: Option<PublicationId>,
    pub session: Option<SessionId>,
    /// The issue or pull request to answer on. It is set once the errand is known to deserve an answer.
    pub thread: Option<u64>,
    /// Set once it is admitted.
    pub prompt: Option<String>,
    pub turn: Option<TurnId>,
    /// How it ended, or will have once that has been said on GitHub.
    pub result: Option<(ErrandStatus, String)>,
    pub created_at: Timestamp,
}

/// What happened on GitHub. Every text in it is untrusted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Cause {
    /// With no `comment`, it is in the issue's own text.
    Mention {
        by: GithubAccount,
        issue: Issue,
        comment: Option<Remark>,
    },
    Review {
        by: GithubAccount,
        pull_request: u64,
        state: String,
        review: Remark,
    },
    /// A check run has a `run`, and a commit status has none.
    FailedCheck {
        commit: String,
        run: Option<u64>,
        name: String,
        output: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub author: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remark {
    pub id: u64,
    pub body: String,
}

impl Cause {
    /// The person who has to have write access. A check has none.
    pub fn author(&self) -> Option<&GithubAccount> {
        match self {
            Self::Mention { by, .. } | Self::Review { by, .. } => Some(by),
            Self::FailedCheck { .. } => None,
        }
    }

    /// The same for two deliveries that ask for the same work, as a commit's several failed checks do.
    pub fn key(&self, repository: &str) -> String {
        match self {
            Self::Mention { comment: Some(comment), .. } => format!("comment {}", comment.id),
            Self::Mention { issue, .. } => format!("issue {repository}#{}", issue.number),
            Self::Review { review, .. } => format!("review {}", review.id),
            Self::FailedCheck { commit, .. } => format!("checks of {commit}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ErrandStatus {
    Running,
    Published,
    NoChanges,
    Failed,
    Ignored,
}

/// An errand, as an administrator sees it.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ErrandReport {
    pub id: ErrandId,
    /// GitHub's `X-GitHub-Delivery`.
    pub delivery: String,
    pub repository: String,
    pub cause: String,
    pub user_id: UserId,
    pub session_id: Option<SessionId>,
    pub status: ErrandStatus,
    pub detail: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

/// What became of a delivery from GitHub, which shows this among the webhook's recent deliveries.
#[derive(Debug, Serialize, ToSchema)]
pub struct Receipt {
    pub accepted: bool,
    /// Why it starts nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}
