//! Which credential a runtime process gets.

use crate::config::ModelChoice;
use crate::secret::Secret;

pub const TOKEN_VARIABLES: [&str; 5] =
    ["HANGAR_GITHUB_TOKEN", "OPENCLAW_GITHUB_TOKEN", "COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"];

#[derive(Clone, Debug)]
pub enum Auth {
    /// Custom providers only: the process has no credential and calls no GitHub service.
    Offline,
    /// Whoever is logged in under the agent's `copilotHome`.
    LoggedInUser,
    Token {
        token: Secret,
        profile_id: String,
        profile_version: String,
    },
}

impl Auth {
    pub fn choose(model: &ModelChoice, environment: impl Fn(&str) -> Option<Secret>) -> Self {
        if model.provider.is_some() {
            return Self::Offline;
        }
        let from_variable = |name| {
            let token = environment(name)?;
            Some(Self::Token { profile_id: format!("env:{name}"), profile_version: token.fingerprint(), token })
        };
        TOKEN_VARIABLES.into_iter().find_map(from_variable).unwrap_or(Self::LoggedInUser)
    }

    pub fn token(&self) -> Option<&Secret> {
        match self {
            Self::Token { token, .. } => Some(token),
            Self::Offline | Self::LoggedInUser => None,
        }
    }

    /// The mode, the profile and the profile's version.
    pub fn identity(&self) -> (&str, &str, &str) {
        match self {
            Self::Offline => ("offline", "", ""),
            Self::LoggedInUser => ("logged-in", "", ""),
            Self::Token { profile_id, profile_version, .. } => ("token", profile_id, profile_version),
        }
    }
}
