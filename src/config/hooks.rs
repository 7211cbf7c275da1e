//! An agent's `hooks` and `hooksConfig` sections.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::endpoint::with_endpoint;
use super::{Agent, AgentSettings, Endpoint, Seconds};
use crate::secret::Secret;
use crate::signature::SigningKey;

pub type Hooks<Event> = BTreeMap<Event, Vec<Hook>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HookEvent {
    BeforePromptBuild,
    // An older name for `before_prompt_build`. As an alias, one list would silently replace the other.
    BeforeAgentStart,
    LlmInput,
    LlmOutput,
    AgentEnd,
    BeforeToolCall,
    AfterToolCall,
    BeforeCompaction,
    AfterCompaction,
}

/// The runtime's own hooks: its SDK's names in the configuration, and its protocol's names as text.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, strum::Display, strum::EnumString,
)]
#[strum(serialize_all = "camelCase")]
pub enum NativeEvent {
    #[serde(rename = "onPreToolUse")]
    PreToolUse,
    #[serde(rename = "onPreMcpToolCall")]
    PreMcpToolCall,
    #[serde(rename = "onPostToolUse")]
    PostToolUse,
    #[serde(rename = "onPostToolUseFailure")]
    PostToolUseFailure,
    #[serde(rename = "onUserPromptSubmitted")]
    UserPromptSubmitted,
    #[serde(rename = "onSessionStart")]
    SessionStart,
    #[serde(rename = "onSessionEnd")]
    SessionEnd,
    #[serde(rename = "onErrorOccurred")]
    ErrorOccurred,
}

with_endpoint! {
    pub struct Hook {
        /// Signs the calls to `url`.
        pub secret: Option<Secret>,
        pub timeout_seconds: Option<Seconds>,
    }
}

impl Hook {
    pub(super) fn check(&self) -> Result<(), String> {
        let endpoint = self.endpoint()?;
        if let Endpoint::Remote(_) = endpoint {
            SigningKey::new(self.secret.as_ref().ok_or("a hook with a `url` needs a `secret` to sign with")?)?;
        }
        endpoint.check()
    }
}

impl AgentSettings {
    /// Each hook of either section, with its key.
    pub(super) fn all_hooks(&self) -> impl Iterator<Item = (String, &Hook)> {
        let own = self.hooks.iter().map(|(event, hooks)| (format!("hooks.{event}"), hooks));
        let native = self.hooks_config.values().map(|hooks| ("hooksConfig".to_owned(), hooks));
        own.chain(native).flat_map(|(key, hooks)| hooks.iter().map(move |hook| (key.clone(), hook)))
    }
}

impl<'a> Agent<'a> {
    pub fn hooks(self, event: HookEvent) -> impl Iterator<Item = &'a Hook> {
        self.hook_layers().filter_map(move |layer| layer.hooks.get(&event)).flatten()
    }

    pub fn native_hooks(self, event: NativeEvent) -> impl Iterator<Item = &'a Hook> {
        self.hook_layers().filter_map(move |layer| layer.hooks_config.get(&event)).flatten()
    }

    pub fn has_native_hooks(self) -> bool {
        self.hook_layers().any(|layer| !layer.hooks_config.is_empty())
    }

    /// An agent adds to the default hooks, and cannot drop one.
    fn hook_layers(self) -> impl Iterator<Item = &'a AgentSettings> {
        let [own, defaults] = self.layers();
        [defaults].into_iter().chain((!std::ptr::eq(own, defaults)).then_some(own))
    }
}
