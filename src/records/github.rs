//! GitHub accounts, the connections to them, and what status says of each.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AgentId, ConnectionId, UserId};
use crate::error::{Code, Problem};
use crate::vault::Sealed;

/// Whom a connection serves.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConnectionScope {
    System,
    Agent(AgentId),
    Personal(UserId),
}

/// The place that a connection fills. Scopes that pin the same `profileId` share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConnectionSlot {
    Scope(ConnectionScope),
    Profile(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GithubAccount {
    pub id: u64,
    pub login: String,
}

impl GithubAccount {
    pub fn noreply_author(&self) -> GitAuthor {
        GitAuthor { name: self.login.clone(), email: format!("{}+{}@users.noreply.github.com", self.id, self.login) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GitAuthor {
    pub name: String,
    pub email: String,
}

impl GitAuthor {
    /// Whether it can stand in a commit's header as it is.
    pub fn is_valid(&self) -> bool {
        let fits = |text: &str| !text.trim().is_empty() && !text.contains(|c: char| c.is_control() || "<>".contains(c));
        fits(&self.name) && fits(&self.email)
    }
}

/// A connection as it is stored. Its access token is in its profile.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GithubConnection {
    pub id: ConnectionId,
    pub slot: ConnectionSlot,
    pub kind: CredentialKind,
    pub account: GithubAccount,
    pub scopes: Vec<String>,
    /// Rises with each refresh.
    pub version: u64,
    pub issued_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub refresh: Option<RefreshGrant>,
    /// Why it has to be made again.
    pub lost: Option<String>,
    pub request: Option<RequestDigests>,
}

impl GithubConnection {
    /// What its tokens are sealed for.
    pub fn purpose(&self) -> String {
        format!("the GitHub connection {}", self.id)
    }

    pub fn usable(&self) -> Result<(), Problem> {
        self.lost.as_ref().map_or(Ok(()), |why| Err(Code::GithubReconnectRequired.because(why)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RefreshGrant {
    /// The app that issued it, which the configuration may no longer name.
    pub client_id: String,
    /// None after a refresh that brought no other.
    pub token: Option<Sealed>,
    /// A new access token that has yet to be checked and written to the profile.
    pub undelivered: Option<Sealed>,
}

/// Recognises a repeat of the request that made a connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestDigests {
    pub key: String,
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CredentialKind {
    Oauth,
    Token,
    Environment,
    Gh,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IdentityState {
    Connected,
    Native,
    Missing,
    ConfiguredUnavailable,
    ReconnectRequired,
    Unverified,
    RateLimited,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IdentitySource {
    Agent,
    System,
    Native,
    Personal,
}

/// What is known of one identity. It says nothing of access to any repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub state: IdentityState,
    pub source: IdentitySource,
    pub host: String,
    pub kind: Option<CredentialKind>,
    /// Set where the configuration pins one.
    pub profile_id: Option<String>,
    pub login: Option<String>,
    pub account_id: Option<u64>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    pub refreshable: bool,
    /// Empty where GitHub states none, as for a fine-grained token.
    pub scopes: Vec<String>,
    pub author: Option<GitAuthor>,
    /// What is wrong with it, or with its last refresh.
    pub problem: Option<Problem>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct GithubStatus {
    /// The identity that the agent's next turn gets.
    pub effective: Identity,
    pub system: Option<Identity>,
    pub agent: Option<Identity>,
    /// The caller's own.
    pub personal: Option<Identity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SignInStatus {
    Pending,
    Connected,
    Denied,
    Expired,
    Cancelled,
    Failed,
}

/// One attempt to make a connection.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignIn {
    pub id: ConnectionId,
    pub status: SignInStatus,
    /// To be entered at `verificationUri`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification_uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
}
