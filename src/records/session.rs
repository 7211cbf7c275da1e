//! A session: one conversation with one agent, in one workspace.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AgentId, Checkout, RuntimeSessionId, SessionId, TurnRef, UserId};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub id: SessionId,
    pub agent: AgentId,
    /// Absent where the session follows its agent's model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub workspace: Workspace,
    /// The turn that started this session with `sessions_spawn`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<TurnRef>,
    /// Its creator's role required a sandbox, so nothing in it ever runs on the host.
    pub sandbox_required: bool,
    /// It is due to be deleted by itself.
    #[serde(default)]
    pub temporary: bool,
    /// The worker profile that its tools run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    pub created_by: UserId,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Workspace {
    pub kind: WorkspaceKind,
    #[schema(value_type = String)]
    pub path: PathBuf,
    #[serde(flatten)]
    pub checkout: Option<Box<Checkout>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WorkspaceKind {
    /// Made for the session, and removed with it.
    Private,
    /// A private one that holds a repository, on the session's own branch.
    Checkout,
    /// A person's folder, which Hangar never removes.
    InPlace,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewSession {
    /// `main` by default.
    pub agent: Option<AgentId>,
    /// `provider/id`.
    pub model: Option<String>,
    pub title: Option<String>,
    /// `owner/name`: the session gets a private checkout of it.
    #[schema(pattern = "^[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+$")]
    pub repository: Option<String>,
    /// The branch to start from, and to open pull requests against. By default, the repository's default branch.
    pub base: Option<String>,
    /// An absolute path on the server, used in place. For administrators.
    #[schema(value_type = Option<String>)]
    pub workspace_path: Option<PathBuf>,
    /// A key of `workers.profiles`: the session's commands and file tools run there. By default, the agent's `worker`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    /// Deletes the session once it has been idle for `limits.temporarySessionSeconds`, unless it has a second turn, a
    /// publication or files that exist nowhere else.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub temporary: bool,
}

/// The first line of a prompt, short enough for a title.
pub fn title_of(prompt: &str) -> String {
    prompt.trim().lines().next().unwrap_or_default().chars().take(80).collect()
}

/// Where the runtime keeps its side of a session's conversation.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub runtime_id: RuntimeSessionId,
    pub home: PathBuf,
    /// Of the provider that the conversation was held with. It is resumed with no other.
    pub fingerprint: String,
    /// Times that the runtime died while resuming this conversation.
    pub resume_crashes: u32,
}
