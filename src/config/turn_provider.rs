//! The provider that an administrator's turn describes, over the configured one of that id if there is one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use url::Url;

use super::{Api, ModelChoice, ModelEntry, Models, Provider};
use crate::error::{Code, Result};
use crate::secret::Secret;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Overrides {
    api: Option<Api>,
    base_url: Option<String>,
    headers: BTreeMap<String, Secret>,
    auth_header: Option<bool>,
}

impl Models {
    /// As [`Self::choose`], with the fields of the model's object form as JSON.
    pub fn choose_with(&self, name: &str, overrides: &Secret) -> Result<ModelChoice> {
        let invalid = |why: String| Code::InvalidRequest.because(format!("`model`: {why}"));
        let Overrides { api, base_url, headers, auth_header } =
            serde_json::from_str(overrides.expose()).map_err(|error| invalid(error.to_string()))?;
        let base_url = base_url.as_deref().map(Url::parse).transpose();
        let base_url = base_url.map_err(|error| invalid(format!("`baseUrl` is not a URL: {error}")))?;
        let parts = name.split_once('/').filter(|(_, id)| !id.is_empty());
        let (provider_id, id) = parts.ok_or_else(|| invalid("`id` is empty".into()))?;
        let (model, configured) = match self.choose(name) {
            Ok(choice) => (choice.model, choice.provider),
            Err(_) => (ModelEntry { id: id.into(), ..ModelEntry::default() }, None),
        };
        let api = api.or(configured.as_ref().map(|provider| provider.api));
        let base_url = base_url.or(configured.as_ref().map(|provider| provider.base_url.clone()));
        let (api, base_url) = api.zip(base_url).ok_or_else(|| {
            invalid("a provider that is not in `models.providers` needs both `api` and `baseUrl`".into())
        })?;
        // The configured key, headers and admission to a private network belong to the configured origin.
        let mut provider = match configured.filter(|provider| provider.base_url.origin() == base_url.origin()) {
            Some(provider) => Provider { api, base_url, ..Arc::unwrap_or_clone(provider) },
            None => Provider::new(base_url, api),
        };
        provider.auth_header = auth_header.unwrap_or(provider.auth_header);
        provider.set_headers(headers);
        provider.check(provider_id).map_err(|(key, why)| invalid(format!("{provider_id}{key}: {why}")))?;
        Ok(ModelChoice { provider_id: provider_id.into(), provider: Some(provider.into()), model })
    }
}
