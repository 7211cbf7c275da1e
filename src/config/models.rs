//! Model providers, and how a `provider/id` name picks one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use url::Url;

use crate::error::{Code, Result};
use crate::secret::Secret;

pub const COPILOT: &str = "github-copilot";

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Models {
    pub mode: ModelsMode,
    pub providers: BTreeMap<String, Arc<Provider>>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelsMode {
    /// Keeps the Copilot subscription beside the custom providers.
    #[default]
    Merge,
    Replace,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Provider {
    pub base_url: Url,
    pub api: Api,
    pub api_key: Option<Secret>,
    /// Sends the key as a bearer token instead of in the API's own header.
    #[serde(default)]
    pub auth_header: bool,
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    #[serde(default)]
    pub request: RequestSettings,
    #[serde(default)]
    pub models: Vec<ModelEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    OpenaiCompletions,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RequestSettings {
    pub allow_private_network: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ModelEntry {
    pub id: String,
    pub name: Option<String>,
    pub context_window: Option<u64>,
    pub max_tokens: Option<u64>,
    /// What the model takes, such as `text` and `image`.
    #[serde(default)]
    pub input: Vec<String>,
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
}

impl Models {
    /// A provider's list of models only adds their limits: its server decides which ids exist.
    pub fn choose(&self, name: &str) -> Result<ModelChoice> {
        let unknown = |why: &str| Code::ModelUnknown.because(format!("the model {name:?} {why}"));
        let parts = name.split_once('/').filter(|(_, id)| !id.is_empty());
        let (provider_id, id) = parts.ok_or_else(|| unknown("is not written as provider/id"))?;
        let provider = self.providers.get(provider_id).cloned();
        match (&provider, provider_id, &self.mode) {
            (Some(_), _, _) | (None, COPILOT, ModelsMode::Merge) => {}
            (None, COPILOT, _) => return Err(unknown("is switched off by `models.mode: \"replace\"`")),
            (None, _, _) => return Err(unknown("names a provider that is not configured")),
        }
        let listed = provider.iter().flat_map(|provider| &provider.models).find(|model| model.id == id);
        let model = listed.cloned().unwrap_or_else(|| ModelEntry { id: id.into(), ..ModelEntry::default() });
        Ok(ModelChoice { provider_id: provider_id.into(), provider, model })
    }
}

impl Provider {
    /// Hides this provider's credentials in text that it sent back.
    pub fn mask(&self, text: String) -> String {
        self.api_key.iter().chain(self.headers.values()).fold(text, |text, secret| secret.mask(text))
    }
}
