//! All that differs between the five APIs: addresses, key headers, and the three dialects that they speak.

use serde_json::{Value, json};
use url::Url;

use crate::config::{Api, ModelEntry, Provider};
use crate::records::Usage;

/// Anthropic's API demands a limit. This is the runtime's own default.
const USUAL_OUTPUT_TOKENS: u64 = 8192;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Completions,
    Responses,
    Messages,
}

/// The address of a resource such as `models`. Each API's `baseUrl` is written in more than one way.
pub(super) fn url(provider: &Provider, resource: &str) -> Url {
    let mut url = provider.base_url.clone();
    let base = provider.base_url.path().trim_end_matches('/');
    let version = match (provider.api, base) {
        (Api::AnthropicMessages | Api::Ollama, _) if !base.ends_with("/v1") => "/v1",
        (Api::AzureOpenaiResponses, "") => "/openai/v1",
        // An `api-version` in the query selects Azure's older routes, which have no `/v1`.
        (Api::AzureOpenaiResponses, "/openai") if url.query().is_none() => "/v1",
        _ => "",
    };
    url.set_path(&format!("{base}{version}/{resource}"));
    url
}

pub(super) fn key_header(provider: &Provider) -> Option<(&'static str, String)> {
    let key = provider.api_key.as_ref()?.expose();
    Some(match (provider.api, provider.auth_header) {
        (Api::AnthropicMessages, false) => ("x-api-key", key.into()),
        (Api::AzureOpenaiResponses, false) => ("api-key", key.into()),
        _ => ("authorization", format!("Bearer {key}")),
    })
}

/// The message of an error, whether it is a whole body or one event of a stream.
pub(super) fn complaint(body: &Value) -> Option<String> {
    let nested = [&body["error"], &body["response"]["error"]].into_iter().find(|error| !error.is_null());
    let error = nested.or((body["type"] == "error" || body["object"] == "error").then_some(body))?;
    Some(error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned))
}

impl Dialect {
    pub fn of(provider: &Provider) -> Self {
        match provider.api {
            Api::OpenaiCompletions | Api::Ollama => Self::Completions,
            Api::OpenaiResponses | Api::AzureOpenaiResponses => Self::Responses,
            Api::AnthropicMessages => Self::Messages,
        }
    }

    /// What the runtime is told of a provider at `url`. It is never told of Azure: given that type and no key, it asks
    /// the machine's metadata service for an identity.
    pub fn for_runtime(self, url: &str) -> Value {
        match self {
            Self::Completions => json!({ "type": "openai", "wireApi": "completions", "baseUrl": url }),
            Self::Responses => json!({ "type": "openai", "wireApi": "responses", "baseUrl": url }),
            Self::Messages => json!({ "type": "anthropic", "baseUrl": url }),
        }
    }

    /// The path that the runtime adds to the address it was given.
    pub fn runtime_path(self) -> &'static str {
        match self {
            Self::Completions => "chat/completions",
            Self::Responses => "responses",
            Self::Messages => "v1/messages",
        }
    }

    pub(super) fn resource(self) -> &'static str {
        self.runtime_path().trim_start_matches("v1/")
    }

    pub(super) fn version_header(self) -> Option<(&'static str, &'static str)> {
        (self == Self::Messages).then_some(("anthropic-version", "2023-06-01"))
    }

    /// A request for a streamed answer, with no tools.
    pub(super) fn question(self, model: &ModelEntry, system: &str, message: &str) -> Value {
        let opening = (self == Self::Completions).then_some(("system", system));
        let messages: Vec<_> = opening
            .into_iter()
            .chain([("user", message)])
            .map(|(role, text)| json!({ "role": role, "content": text }))
            .collect();
        let (mut body, limit) = match self {
            Self::Completions => {
                (json!({ "messages": messages, "stream_options": { "include_usage": true } }), "max_tokens")
            }
            Self::Responses => {
                (json!({ "instructions": system, "input": messages, "store": false }), "max_output_tokens")
            }
            Self::Messages => {
                (json!({ "system": system, "messages": messages, "max_tokens": USUAL_OUTPUT_TOKENS }), "max_tokens")
            }
        };
        body["model"] = model.id.as_str().into();
        body["stream"] = true.into();
        model.max_tokens.into_iter().for_each(|tokens| body[limit] = tokens.into());
        body
    }

    /// The part of the answer that an event holds.
    pub(super) fn text(self, event: &Value) -> Option<&str> {
        match self {
            Self::Completions => event["choices"][0]["delta"]["content"].as_str(),
            Self::Responses => event["delta"].as_str().filter(|_| event["type"] == "response.output_text.delta"),
            Self::Messages => event["delta"]["text"].as_str(),
        }
    }

    /// Whether an event says that the answer is whole.
    pub(super) fn finishes(self, event: &Value) -> bool {
        match self {
            Self::Completions => event["choices"][0]["finish_reason"].as_str().is_some_and(|why| !why.is_empty()),
            Self::Responses => event["type"] == "response.completed" || event["type"] == "response.incomplete",
            Self::Messages => event["type"] == "message_stop",
        }
    }

    /// Takes in an event's figures, which are running totals. Input counts cached tokens too, as the runtime's does.
    pub fn count(self, event: &Value, usage: &mut Usage) {
        let reports = [&event["usage"], &event["response"]["usage"], &event["message"]["usage"]];
        let Some(report) = reports.into_iter().find(|report| report.is_object()) else { return };
        let figure = |pointer| report.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        let [input, output, read] = match self {
            Self::Completions => ["/prompt_tokens", "/completion_tokens", "/prompt_tokens_details/cached_tokens"],
            Self::Responses => ["/input_tokens", "/output_tokens", "/input_tokens_details/cached_tokens"],
            Self::Messages => ["/input_tokens", "/output_tokens", "/cache_read_input_tokens"],
        }
        .map(figure);
        let written = figure("/cache_creation_input_tokens");
        let input = if self == Self::Messages { input.saturating_add(read).saturating_add(written) } else { input };
        usage.input_tokens = usage.input_tokens.max(input);
        usage.output_tokens = usage.output_tokens.max(output);
        usage.cache_read_tokens = usage.cache_read_tokens.max(read);
        usage.cache_write_tokens = usage.cache_write_tokens.max(written);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_is_understood_as_people_write_it() {
        let cases = [
            (Api::AnthropicMessages, "", "/v1/messages"),
            (Api::AnthropicMessages, "/v1/", "/v1/messages"),
            (Api::AnthropicMessages, "/anthropic", "/anthropic/v1/messages"),
            (Api::AzureOpenaiResponses, "/", "/openai/v1/responses"),
            (Api::AzureOpenaiResponses, "/openai", "/openai/v1/responses"),
            (Api::AzureOpenaiResponses, "/openai/v1/", "/openai/v1/responses"),
            (Api::AzureOpenaiResponses, "/openai?api-version=1", "/openai/responses?api-version=1"),
            (Api::Ollama, "", "/v1/chat/completions"),
            (Api::Ollama, "/v1", "/v1/chat/completions"),
            (Api::OpenaiCompletions, "/api/v4/", "/api/v4/chat/completions"),
            (Api::OpenaiResponses, "/v1", "/v1/responses"),
        ];
        for (api, base, path) in cases {
            let provider = Provider::new(format!("https://a.test{base}").parse().unwrap(), api);
            assert_eq!(url(&provider, Dialect::of(&provider).resource()).as_str(), format!("https://a.test{path}"));
        }
    }
}
