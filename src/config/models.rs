//! Model providers, and how a `provider/id` name picks one.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::provider::{AgentRuntime, ModelEntry, Provider};
use crate::error::{Code, Result};
use crate::secret::{Secret, digest};

pub const COPILOT: &str = "github-copilot";

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Models {
    pub mode: ModelsMode,
    /// By id, which starts each of its models' names.
    pub providers: BTreeMap<String, Arc<Provider>>,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ModelsMode {
    /// Keeps the Copilot subscription beside the custom providers.
    #[default]
    Merge,
    Replace,
}

/// An entry of an agent's `models`. Only OpenClaw has a use for `alias`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AgentModel {
    pub agent_runtime: Option<AgentRuntime>,
    pub alias: Option<String>,
}

/// OpenClaw's form of `model`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Ranked {
    /// The model, as `provider/id`.
    primary: Option<String>,
    /// Skipped with a warning.
    #[serde(default)]
    fallbacks: Vec<String>,
}

pub(super) fn name_or_primary_schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "anyOf": [generator.subschema_for::<Option<String>>(), generator.subschema_for::<Ranked>()] })
}

/// Reads an agent's `model`: a name, or OpenClaw's `{primary, fallbacks}`.
pub(super) fn name_or_primary<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    if !value.is_object() {
        return Option::deserialize(value).map_err(Error::custom);
    }
    let Ranked { primary, fallbacks } = Ranked::deserialize(value).map_err(D::Error::custom)?;
    if !fallbacks.is_empty() {
        tracing::warn!(
            ?fallbacks,
            "skipped `model.fallbacks`: Hangar never moves a conversation to another model unasked"
        );
    }
    Ok(primary)
}

#[derive(Clone, Debug)]
pub struct ModelChoice {
    pub provider_id: String,
    /// None for the Copilot subscription.
    pub provider: Option<Arc<Provider>>,
    pub model: ModelEntry,
}

impl ModelChoice {
    /// The runtime knows what Copilot's models take, and leaves images out for those that cannot see.
    pub fn has_vision(&self) -> bool {
        self.provider.is_none() || self.model.input.iter().any(|kind| kind == "image")
    }

    /// Whether Copilot chooses the model, for each prompt.
    pub fn is_routed(&self) -> bool {
        self.provider.is_none() && self.model.id == "auto"
    }

    /// Changes with anything that decides who gets a conversation. All of the subscription's models share one.
    pub fn fingerprint(&self) -> String {
        let Some(provider) = &self.provider else { return COPILOT.into() };
        let key = provider.api_key.as_ref().map_or("", Secret::expose);
        let scheme = if provider.auth_header { "bearer" } else { "" };
        let parts = [&*self.provider_id, provider.api.into(), provider.base_url.as_str(), &self.model.id, scheme, key];
        digest(parts.into_iter().chain(provider.headers.iter().flat_map(|(name, value)| [name, value.expose()])))
    }
}

impl Models {
    /// A provider's list of models only adds their limits: its server decides which ids exist.
    pub fn choose(&self, name: &str) -> Result<ModelChoice> {
        let unknown = |why: &str| Code::ModelUnknown.because(format!("the model {name:?} {why}"));
        let parts = name.split_once('/').filter(|(_, id)| !id.is_empty());
        let (provider_id, id) = parts.ok_or_else(|| unknown("is not written as provider/id"))?;
        let mut provider = self.providers.get(provider_id).cloned();
        match (&provider, provider_id, &self.mode) {
            (Some(_), _, _) | (None, COPILOT, ModelsMode::Merge) => {}
            (None, COPILOT, _) => return Err(unknown("is switched off by `models.mode: \"replace\"`")),
            (None, _, _) => return Err(unknown("names a provider that is not configured")),
        }
        let listed = provider.iter().flat_map(|provider| &provider.models).find(|model| model.id == id);
        let model = listed.cloned().unwrap_or_else(|| ModelEntry { id: id.into(), ..ModelEntry::default() });
        if let Some(provider) = provider.as_mut().filter(|_| model.api.is_some() || !model.headers.is_empty()) {
            let provider = Arc::make_mut(provider);
            provider.api = model.api.unwrap_or(provider.api);
            provider.set_headers(model.headers.clone());
        }
        Ok(ModelChoice { provider_id: provider_id.into(), provider, model })
    }
}
