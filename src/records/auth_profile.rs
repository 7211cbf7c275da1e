//! An auth profile: a Copilot token that Hangar stores under a name.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{GivenSecret, UserId};
use crate::error::{Code, Problem};

/// `github-copilot:<name>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(pattern = "^github-copilot:[A-Za-z0-9_.@-]{1,64}$")]
pub struct AuthProfileId(String);

impl AuthProfileId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Its name in a sentence, and the purpose that its token is sealed for.
    pub fn purpose(&self) -> String {
        format!("the auth profile {}", self.0)
    }

    /// For an agent that names it.
    pub fn missing(&self) -> Problem {
        let hint = format!("Store it with `PUT /v1/auth-profiles/{}`, or change the agent's `authProfile`.", self.0);
        Code::CopilotAuthMissing.because(format!("{} does not exist", self.purpose())).hint(hint)
    }
}

impl TryFrom<String> for AuthProfileId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
        match id.strip_prefix("github-copilot:") {
            Some(name) if (1..=64).contains(&name.len()) && name.chars().all(is_plain) => Ok(Self(id)),
            _ => Err("an auth profile's id is `github-copilot:` and 1 to 64 letters, digits, `-`, `_`, `.` and `@`"),
        }
    }
}

/// What an agent's `authProfile` names. A personal connection has no name here.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum AuthChoice {
    Stored(AuthProfileId),
    SystemConnection,
    AgentConnection,
}

impl TryFrom<String> for AuthChoice {
    type Error = String;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match name.as_str() {
            "github:system" => Ok(Self::SystemConnection),
            "github:agent" => Ok(Self::AgentConnection),
            _ => AuthProfileId::try_from(name)
                .map(Self::Stored)
                .map_err(|why| format!("expected `github:system`, `github:agent` or a stored profile; {why}")),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuthProfile {
    pub id: AuthProfileId,
    pub updated_by: UserId,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAuthProfile {
    /// It is stored encrypted, and never returned.
    pub token: GivenSecret,
}
