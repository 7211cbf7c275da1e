//! Which credential a runtime process gets.

use serde_json::json;

use super::connection::Connection;
use crate::error::{Code, Problem, Result};
use crate::records::AuthChoice;
use crate::secret::Secret;

pub const TOKEN_VARIABLES: [&str; 5] =
    ["HANGAR_GITHUB_TOKEN", "OPENCLAW_GITHUB_TOKEN", "COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"];

const LONGEST_TOKEN: usize = 4096;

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

/// What a turn and its agent say about the credential.
pub struct Wishes<'a> {
    pub use_logged_in_user: bool,
    pub token: Option<Auth>,
    pub profile: Option<&'a AuthChoice>,
}

pub enum Source<'a> {
    Ready(Auth),
    /// Its token is still to be looked up.
    Profile(&'a AuthChoice),
}

impl<'a> Wishes<'a> {
    /// The first source that applies. If it then fails, no later one is tried: that would bill another account.
    pub fn choose(self, environment: impl Fn(&str) -> Option<String>) -> Source<'a> {
        let from_variable = |name| {
            let token = environment(name).filter(|value| !value.trim().is_empty())?;
            Some(Auth::of_profile(format!("env:{name}"), Secret::new(token.trim())))
        };
        match self {
            Self { use_logged_in_user: true, .. } => Source::Ready(Auth::LoggedInUser),
            Self { token: Some(token), .. } => Source::Ready(token),
            Self { profile: Some(profile), .. } => Source::Profile(profile),
            _ => Source::Ready(TOKEN_VARIABLES.into_iter().find_map(from_variable).unwrap_or(Auth::LoggedInUser)),
        }
    }
}

/// The token without the space around it, if it is of a kind that Copilot takes.
pub fn usable(token: &Secret, source: &str) -> Result<Secret> {
    let token = token.expose().trim();
    if token.starts_with("ghp_") {
        return Err(Code::CopilotTokenClassic.because(format!("{source} is a classic personal access token")));
    }
    if !(1..=LONGEST_TOKEN).contains(&token.len()) || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Code::InvalidRequest.because(format!("{source} is empty, or not a GitHub token")));
    }
    Ok(Secret::new(token))
}

pub fn nobody_logged_in() -> Problem {
    Code::CopilotAuthMissing.because("no GitHub token applies, and nobody is logged in to Copilot for this agent")
}

impl Auth {
    /// The version is the token's fingerprint.
    pub fn of_profile(profile_id: String, token: Secret) -> Self {
        Self::Token { profile_id, profile_version: token.fingerprint(), token }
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

    /// Only a running process can say whether anyone is logged in.
    pub async fn confirm(&self, connection: &Connection) -> Result<()> {
        if matches!(self, Self::LoggedInUser)
            && connection.call("auth.getStatus", json!({})).await?["isAuthenticated"] != true
        {
            return Err(nobody_logged_in());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_source_that_applies_is_chosen() {
        let all = ["a", "b", "c", "d", "e"].map(Some);
        // Logged-in user wanted, token given, profile named, the variables in order; then the choice.
        let cases = [
            (true, true, true, all, "logged-in"),
            (false, true, true, all, "given t"),
            (false, false, true, all, "the profile"),
            (false, false, false, all, "env:HANGAR_GITHUB_TOKEN a"),
            (false, false, false, [None, Some("b"), Some("c"), None, None], "env:OPENCLAW_GITHUB_TOKEN b"),
            (false, false, false, [Some(""), None, Some("c\n"), Some("d"), None], "env:COPILOT_GITHUB_TOKEN c"),
            (false, false, false, [None, Some(" "), Some(""), Some("d"), Some("e")], "env:GH_TOKEN d"),
            (false, false, false, [None, None, None, Some("\n"), Some("e")], "env:GITHUB_TOKEN e"),
            (false, false, false, [Some(""); 5], "logged-in"),
            (false, false, false, [None; 5], "logged-in"),
        ];
        let work = AuthChoice::try_from("github-copilot:work".to_owned()).unwrap();
        for (use_logged_in_user, token, profile, values, expected) in cases {
            let token = token.then(|| Auth::of_profile("given".into(), Secret::new("t")));
            let environment =
                |name: &str| values[TOKEN_VARIABLES.iter().position(|known| *known == name)?].map(String::from);
            let wishes = Wishes { use_logged_in_user, token, profile: profile.then_some(&work) };
            let chosen = match wishes.choose(environment) {
                Source::Profile(_) => "the profile".into(),
                Source::Ready(Auth::Token { token, profile_id, profile_version }) => {
                    assert_eq!(profile_version, token.fingerprint());
                    format!("{profile_id} {}", token.expose())
                }
                Source::Ready(other) => other.identity().0.into(),
            };
            assert_eq!(chosen, expected);
        }
    }
}
