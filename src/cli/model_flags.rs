//! The flags that choose a model, and that name a server of one's own with no configuration file.

use std::num::NonZeroU64;

use clap::Args;
use url::{Position, Url};

use crate::config::{Api, Config, ModelEntry, Provider};
use crate::error::{Code, Result};

#[derive(Args, Default)]
pub struct ModelFlags {
    /// The model, as provider/id; with --model-url, its id on that server
    #[arg(long, env = "HANGAR_MODEL")]
    model: Option<String>,
    /// A server of your own with OpenAI's chat completions, such as Ollama's http://127.0.0.1:11434
    #[arg(long, env = "HANGAR_MODEL_URL", value_name = "URL", requires = "model", value_parser = server_url, hide_env_values = true)]
    model_url: Option<Url>,
    /// The context window of the model at --model-url, so that long conversations are compacted in time
    #[arg(long, env = "HANGAR_CONTEXT_WINDOW", value_name = "TOKENS", requires = "model_url")]
    context_window: Option<NonZeroU64>,
}

/// Takes `localhost:11434` as well as a whole URL.
fn server_url(text: &str) -> Result<Url, url::ParseError> {
    let mut url: Url = if text.contains("://") { text.parse()? } else { format!("http://{text}").parse()? };
    if url.path() == "/" {
        url.set_path("/v1");
    }
    Ok(url)
}

impl ModelFlags {
    /// A server is known by its host and port, so a running Hangar that was given another cannot mistake the two.
    fn provider_id(&self) -> Option<&str> {
        self.model_url.as_ref().map(|url| &url[Position::BeforeHost..Position::AfterPort])
    }

    /// The model as `provider/id`.
    pub fn name(&self) -> Option<String> {
        let model = self.model.as_ref()?;
        Some(self.provider_id().map_or_else(|| model.clone(), |provider| format!("{provider}/{model}")))
    }

    /// Makes the model the agents' default. To name a server here is to admit its address.
    pub fn apply(&self, mut config: Config) -> Result<Config> {
        if let (Some(url), Some(provider_id), Some(id)) = (&self.model_url, self.provider_id(), &self.model) {
            let mut provider = Provider::new(url.clone(), Api::OpenaiCompletions);
            provider.request.allow_private_network = true;
            let context_window = self.context_window.map(NonZeroU64::get);
            provider.models.push(ModelEntry { id: id.clone(), context_window, ..ModelEntry::default() });
            let refused = |(_, why)| Code::ConfigInvalid.because(format!("--model-url: {why}"));
            provider.check(provider_id).map_err(refused)?;
            config.models.providers.insert(provider_id.into(), provider.into());
        }
        if let Some(name) = self.name() {
            config.models.choose(&name)?;
            config.agents.defaults.model = Some(name);
        }
        Ok(config)
    }
}
