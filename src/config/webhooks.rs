//! `webhooks`: the endpoints that Hangar tells of events, and what it takes from GitHub.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::load::invalid;
use super::{Config, Endpoint, Remote, Seconds};
use crate::error::Result;
use crate::records::{AgentId, WebhookEvent};
use crate::secret::{SHORTEST_SECRET, Secret};
use crate::signature::SigningKey;

/// About three days in all.
pub const RETRY_PAUSES: [Seconds; 10] = {
    let of = Seconds::of;
    [of(1), of(5), of(30), of(300), of(1800), of(2 * 3600), of(5 * 3600), of(10 * 3600), of(24 * 3600), of(24 * 3600)]
};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Webhooks {
    /// The URLs that are told of events, each under a name of your choice.
    pub endpoints: BTreeMap<String, WebhookEndpoint>,
    /// Takes mentions, reviews and failed checks from GitHub.
    pub github: Option<GithubWebhook>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WebhookEndpoint {
    /// Each event is a POST to it.
    url: Url,
    /// Signs each delivery. Base64, with or without `whsec_`.
    pub secret: Secret,
    /// Every event, where it is unset.
    events: Option<Vec<WebhookEvent>>,
    /// Added to each request.
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    /// Allows private addresses and plain HTTP.
    #[serde(default)]
    allow_private_network: bool,
    /// For each attempt.
    pub timeout_seconds: Option<Seconds>,
    /// The pause before each further attempt.
    pub retry_seconds: Option<Vec<Seconds>>,
    /// Past this many, the oldest delivery fails.
    pub max_pending: Option<NonZeroU32>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GithubWebhook {
    /// The secret that the webhook has on GitHub.
    pub secret: Secret,
    /// The word that asks for work.
    #[serde(default = "usual_mention")]
    pub mention: String,
    /// The agent that answers mentions.
    #[serde(default = "AgentId::main")]
    pub agent: AgentId,
    /// How many checks and reviews each session follows up.
    #[serde(default = "usual_follow_ups")]
    pub max_follow_ups: u32,
}

fn usual_mention() -> String {
    "@hangar".into()
}

fn usual_follow_ups() -> u32 {
    5
}

impl WebhookEndpoint {
    pub fn remote(&self) -> Remote<'_> {
        Remote { url: &self.url, headers: &self.headers, allow_private_network: self.allow_private_network }
    }

    pub fn wants(&self, event: WebhookEvent) -> bool {
        self.events.as_ref().is_none_or(|events| events.contains(&event))
    }
}

impl Webhooks {
    pub(super) fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let outbound = self.endpoints.values().flat_map(|endpoint| endpoint.headers.values().chain([&endpoint.secret]));
        outbound.chain(self.github.iter().map(|github| &github.secret))
    }
}

impl Config {
    pub(super) fn check_webhooks(&self) -> Result<()> {
        for (name, endpoint) in &self.webhooks.endpoints {
            let key = format!("webhooks.endpoints.{name}");
            SigningKey::new(&endpoint.secret).map_err(|why| invalid(&format!("{key}.secret"), why))?;
            Endpoint::Remote(endpoint.remote()).check().map_err(|why| invalid(&key, &why))?;
        }
        let Some(GithubWebhook { secret, mention, agent, .. }) = &self.webhooks.github else { return Ok(()) };
        if secret.expose().len() < SHORTEST_SECRET {
            let why = "expected 16 characters or more; `openssl rand -hex 32` makes a secret";
            return Err(invalid("webhooks.github.secret", why));
        }
        let name = mention.strip_prefix(['@', '/']).unwrap_or_default();
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(invalid("webhooks.github.mention", "expected one word after `@` or `/`, such as @hangar"));
        }
        self.agents.get(agent).map(drop).map_err(|problem| invalid("webhooks.github.agent", &problem.detail))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_refused_at_the_start() {
        let cases = [
            ("endpoints: {a: {url: 'https://a.test'}}", "missing field `secret`"),
            ("endpoints: {a: {url: 'https://a.test', secret: 'x'}}", "`webhooks.endpoints.a.secret`"),
            ("endpoints: {a: {url: 'http://a.test', secret: KEY}}", "needs `allowPrivateNetwork: true`"),
            ("endpoints: {a: {url: 'https://a.test', secret: KEY, events: ['turn']}}", "`turn.finished`"),
            ("github: {}", "missing field `secret`"),
            ("github: {secret: 'short'}", "16 characters"),
            ("github: {secret: KEY, mention: 'hangar'}", "after `@`"),
            ("github: {secret: KEY, agent: 'nobody'}", "no agent \"nobody\""),
        ];
        for (section, words) in cases {
            let text = format!("{{webhooks: {{{section}}}}}").replace("KEY", &format!("'{}'", "a".repeat(32)));
            let detail = Config::parse(&text, &|_| None).unwrap_err().detail;
            assert!(detail.contains(words), "{detail}");
        }
    }
}
