//! `gateway.github`, which says where GitHub is, and `tools.github`, which says who acts there.

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::load::{check_id, invalid};
use super::urls::{is_bare, is_loopback};
use super::{Config, ToolSettings};
use crate::error::Result;
use crate::records::{AgentId, ConnectionScope, ConnectionSlot, GitAuthor};

const DOTCOM: &str = "github.com";

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct GithubSettings {
    pub host: GithubHost,
    /// The OAuth app for signing in with a device code.
    pub oauth_client_id: Option<String>,
    pub endpoints: GithubEndpoints,
}

/// Base URLs in place of the host's own.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct GithubEndpoints {
    pub web: Option<Url>,
    pub api: Option<Url>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct GithubTools {
    /// The stored connection to act as.
    pub profile_id: Option<String>,
    /// The author of commits.
    pub git_author: Option<GitAuthor>,
    /// Gives sandboxed commands the GitHub token.
    pub allow_in_sandbox: Option<bool>,
    /// Whether a person approves a merge, or a change to a workflow.
    pub approve_landing: Option<bool>,
}

/// A host's name in lower case, with its port if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct GithubHost(String);

impl Default for GithubHost {
    fn default() -> Self {
        Self(DOTCOM.into())
    }
}

impl TryFrom<String> for GithubHost {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-:".contains(c));
        match is_plain && Url::parse(&format!("https://{name}")).is_ok() {
            true => Ok(Self(name.to_ascii_lowercase())),
            false => Err("expected a host's name, such as github.com, with no scheme or path"),
        }
    }
}

impl GithubHost {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_dotcom(&self) -> bool {
        self.0 == DOTCOM
    }

    pub fn is_enterprise_cloud(&self) -> bool {
        self.0.ends_with(".ghe.com")
    }

    /// GitHub Enterprise Server, as against the hosts that GitHub runs.
    pub fn is_server(&self) -> bool {
        !self.is_dotcom() && !self.is_enterprise_cloud()
    }

    /// Where `gh` looks for this host's token, in its order.
    pub fn token_variables(&self) -> [&'static str; 2] {
        if self.is_server() { ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"] } else { ["GH_TOKEN", "GITHUB_TOKEN"] }
    }
}

impl Config {
    /// A setting under `tools.github`, as it applies to one scope. An agent takes nothing from the system's section.
    pub fn github_setting<T>(&self, scope: &ConnectionScope, pick: impl Fn(&GithubTools) -> &Option<T>) -> Option<&T> {
        let sections = match scope {
            ConnectionScope::System => vec![&self.tools],
            ConnectionScope::Agent(id) => {
                self.agents.entries.get(id).into_iter().chain([&self.agents.defaults]).map(|own| &own.tools).collect()
            }
            ConnectionScope::Personal(_) => Vec::new(),
        };
        sections.into_iter().find_map(|tools| pick(&tools.github).as_ref())
    }

    /// Whether a person must approve where the agent lands a pull request, or publishes a change to a workflow.
    pub fn approves_landing(&self, agent: &AgentId) -> bool {
        let scopes = [ConnectionScope::Agent(agent.clone()), ConnectionScope::System];
        scopes.iter().find_map(|scope| self.github_setting(scope, |tools| &tools.approve_landing)) != Some(&false)
    }

    /// The place that a scope's connection fills.
    pub fn github_slot(&self, scope: &ConnectionScope) -> ConnectionSlot {
        let pinned = self.github_setting(scope, |tools| &tools.profile_id);
        pinned.cloned().map_or_else(|| ConnectionSlot::Scope(scope.clone()), ConnectionSlot::Profile)
    }

    /// Each agent's, and the system's.
    pub fn shared_scopes(&self) -> impl Iterator<Item = ConnectionScope> + use<> {
        self.agents.ids().into_iter().map(ConnectionScope::Agent).chain([ConnectionScope::System])
    }

    /// A connection in any other is kept, since the configuration may be only mistaken.
    pub fn uses_github_slot(&self, slot: &ConnectionSlot) -> bool {
        matches!(slot, ConnectionSlot::Scope(ConnectionScope::Personal(_)))
            || self.shared_scopes().any(|scope| self.github_slot(&scope) == *slot)
    }

    pub(super) fn check_github(&self) -> Result<()> {
        let GithubEndpoints { web, api } = &self.gateway.github.endpoints;
        for (name, url) in [("web", web), ("api", api)] {
            if url.as_ref().is_some_and(|url| !is_safe_base(url)) {
                let why = "expected an https:// URL, or http:// on loopback, with no credentials or query";
                return Err(invalid(&format!("gateway.github.endpoints.{name}"), why));
            }
        }
        check_tools("", &self.tools)?;
        check_tools("agents.defaults", &self.agents.defaults.tools)?;
        self.agents.entries.iter().try_for_each(|(id, own)| check_tools(&format!("agents.entries.{id}"), &own.tools))
    }
}

fn is_safe_base(url: &Url) -> bool {
    is_bare(url) && (url.scheme() == "https" || url.scheme() == "http" && is_loopback(url))
}

fn check_tools(place: &str, ToolSettings { github, .. }: &ToolSettings) -> Result<()> {
    github.profile_id.iter().try_for_each(|id| check_id(&format!("{place}.tools.github.profileId"), id))?;
    if github.git_author.as_ref().is_some_and(|author| !author.is_valid()) {
        let why = "`name` and `email` are each one line of text, without `<` or `>`";
        return Err(invalid(&format!("{place}.tools.github.gitAuthor"), why));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_refused_at_the_start() {
        let cases = [
            ("{gateway: {github: {host: 'https://github.com'}}}", "no scheme or path"),
            ("{gateway: {github: {endpoints: {api: 'http://a.test'}}}}", "`gateway.github.endpoints.api`"),
            ("{gateway: {github: {endpoints: {web: 'https://me:pw@a.test'}}}}", "no credentials"),
            ("{tools: {github: {profileId: '../x'}}}", "`tools.github.profileId`"),
            ("{tools: {github: {token: 'x'}}}", "`tools.github.token`: unknown key"),
            ("{agents: {entries: {a: {tools: {github: {gitAuthor: {name: 'a\\nb', email: 'c'}}}}}}}", "one line"),
        ];
        for (text, words) in cases {
            let detail = Config::parse(text, &|_| None).unwrap_err().detail;
            assert!(detail.contains(words), "{detail}");
        }
    }
}
