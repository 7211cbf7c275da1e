//! A custom provider and its models, as the configuration describes them.

use std::collections::BTreeMap;

use reqwest::header::{HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::models::COPILOT;
use crate::secret::Secret;

/// OpenClaw gives these ids to runtimes of its own, so a configuration that uses one means something else there.
const RESERVED_IDS: [&str; 4] = ["openai", "anthropic", "google", "ollama"];
/// Headers that frame a request. A wrong one breaks every call, or sends the key to another site on the same server.
const FRAMING_HEADERS: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Provider {
    /// Such as `https://api.example.com/v1`.
    pub base_url: Url,
    /// The protocol that it speaks.
    pub api: Api,
    /// Best written as `${NAME}`, which reads the environment.
    pub api_key: Option<Secret>,
    pub auth: Option<AuthMode>,
    /// Sends the key as a bearer token instead of in the API's own header.
    #[serde(default)]
    pub auth_header: bool,
    /// Sent with each call.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    #[serde(default)]
    pub request: RequestSettings,
    /// Limits and prices. The server decides which ids exist.
    #[serde(default)]
    pub models: Vec<ModelEntry>,
    pub agent_runtime: Option<AgentRuntime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    AnthropicMessages,
    AzureOpenaiResponses,
    Ollama,
    OpenaiCompletions,
    OpenaiResponses,
}

/// The one of OpenClaw's ways to sign in that Hangar has.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AuthMode {
    ApiKey,
}

/// OpenClaw's choice of agent loop. Hangar has one, and refuses the others by name.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentRuntime {
    pub id: Option<RuntimeId>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeId {
    Copilot,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RequestSettings {
    /// Lets `baseUrl` be a private address.
    pub allow_private_network: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ModelEntry {
    pub id: String,
    pub name: Option<String>,
    pub context_window: Option<u64>,
    /// Uses less of the window than the model has.
    pub context_tokens: Option<u64>,
    pub max_tokens: Option<u64>,
    /// What the model takes, such as `text` and `image`.
    #[serde(default)]
    pub input: Vec<String>,
    pub cost: Option<Cost>,
    /// In place of the provider's.
    pub api: Option<Api>,
    /// Beside the provider's.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    pub agent_runtime: Option<AgentRuntime>,
    /// This and `compat` tell OpenClaw how to shape a request, which here is the runtime's work.
    pub reasoning: Option<bool>,
    #[schemars(with = "Option<serde_json::Value>")]
    pub compat: Option<IgnoredAny>,
}

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Cost {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

/// The key that is wrong, from the provider down, and why.
type Mistake = (String, &'static str);

fn require(holds: bool, key: &str, why: &'static str) -> Result<(), Mistake> {
    holds.then_some(()).ok_or_else(|| (key.into(), why))
}

impl Provider {
    /// A public server that wants no key.
    pub fn new(base_url: Url, api: Api) -> Self {
        let (headers, request, models) = Default::default();
        Self {
            base_url,
            api,
            api_key: None,
            auth: None,
            auth_header: false,
            headers,
            request,
            models,
            agent_runtime: None,
        }
    }

    /// Adds headers, each in place of any of its name in another letter case.
    pub(super) fn set_headers(&mut self, headers: BTreeMap<String, Secret>) {
        self.headers.retain(|name, _| !headers.keys().any(|given| given.eq_ignore_ascii_case(name)));
        self.headers.extend(headers);
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let of_models = self.models.iter().flat_map(|model| model.headers.values());
        self.api_key.iter().chain(self.headers.values().chain(of_models).filter(|value| !super::is_place(value)))
    }

    pub fn check(&self, id: &str) -> Result<(), Mistake> {
        let is_usable = id != COPILOT && !id.is_empty() && !id.contains('/');
        require(is_usable, "", "a provider's id cannot be empty, contain `/` or be `github-copilot`")?;
        let is_reserved = RESERVED_IDS.iter().any(|reserved| id.eq_ignore_ascii_case(reserved));
        require(!is_reserved, "", "this id is reserved for a native runtime; use another id, such as `my-provider`")?;
        let url = &self.base_url;
        let is_plain =
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none();
        require(is_plain, ".baseUrl", "expected an http:// or https:// URL with no credentials in it")?;
        let is_key =
            |key: &Secret| !key.expose().is_empty() && key.expose().bytes().all(|byte| byte.is_ascii_graphic());
        require(self.api_key.iter().all(is_key), ".apiKey", "a key is printable ASCII, with no space or line break")?;
        check_headers(&self.headers)?;
        self.models.iter().enumerate().try_for_each(|(index, model)| {
            let is_first = self.models[..index].iter().all(|earlier| earlier.id != model.id);
            let checked = require(is_first, ".id", "this model is listed twice").and_then(|()| model.check());
            checked.map_err(|(key, why)| (format!(".models[{index}]{key}"), why))
        })
    }
}

impl ModelEntry {
    pub fn window(&self) -> Option<u64> {
        self.context_window.into_iter().chain(self.context_tokens).min()
    }

    /// The tokens that a prompt may take, leaving room for the answer.
    pub fn prompt_budget(&self) -> Option<u64> {
        self.window().map(|window| window - self.max_tokens.unwrap_or(0).min(window / 2))
    }

    fn check(&self) -> Result<(), Mistake> {
        require(self.window() != Some(0) && self.max_tokens != Some(0), "", "a limit in tokens cannot be 0")?;
        let Cost { input, output, cache_read, cache_write } = self.cost.unwrap_or_default();
        let is_price = [input, output, cache_read, cache_write].iter().all(|price| *price >= 0.0);
        require(is_price, ".cost", "a price cannot be negative")?;
        check_headers(&self.headers)
    }
}

fn check_headers(headers: &BTreeMap<String, Secret>) -> Result<(), Mistake> {
    headers.iter().try_for_each(|(name, value)| {
        let is_free = HeaderName::try_from(name).is_ok_and(|name| !FRAMING_HEADERS.contains(&name.as_str()));
        let is_valid = is_free && HeaderValue::try_from(value.expose()).is_ok();
        require(is_valid, &format!(".headers.{name}"), "not an HTTP header that can be set")
    })
}
