//! The `mcp` and `httpTools` sections: tools that an operator adds.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::endpoint::with_endpoint;
use super::{Endpoint, Remote, Seconds};
use crate::secret::Secret;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Mcp {
    /// By name, which starts each of its tools' names.
    pub servers: BTreeMap<String, McpServer>,
}

with_endpoint! {
    pub struct McpServer {
        pub enabled: Option<bool>,
        transport: Option<Transport>,
        /// How long it may take to start.
        pub connection_timeout_ms: Option<NonZeroU32>,
        /// How long a call may take.
        pub request_timeout_ms: Option<NonZeroU32>,
        /// Has a person approve each call.
        pub require_approval: bool,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Transport {
    Stdio,
    StreamableHttp,
}

impl McpServer {
    pub(super) fn check(&self, name: &str) -> Result<(), String> {
        check_name(name, 32)?;
        match (self.transport, self.endpoint()?) {
            (Some(Transport::Stdio), Endpoint::Remote(_)) => Err("the transport `stdio` needs `command`".into()),
            (Some(Transport::StreamableHttp), Endpoint::Program(_)) => Err("that transport needs `url`".into()),
            (_, endpoint) => endpoint.check(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HttpToolSettings {
    /// What the model is told of the tool.
    pub description: String,
    /// A path segment written `{name}` takes that argument.
    url: Url,
    #[serde(default)]
    pub method: HttpMethod,
    /// A JSON Schema.
    #[serde(default)]
    pub parameters: Map<String, Value>,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    /// Lets `url` be a private address, or plain HTTP.
    #[serde(default)]
    allow_private_network: bool,
    pub timeout_seconds: Option<Seconds>,
    /// Has a person approve each call.
    #[serde(default)]
    pub require_approval: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum HttpMethod {
    Get,
    #[default]
    Post,
    Put,
    Patch,
    Delete,
}

impl HttpToolSettings {
    pub fn remote(&self) -> Remote<'_> {
        Remote { url: &self.url, headers: &self.headers, allow_private_network: self.allow_private_network }
    }

    pub fn takes(&self, argument: &str) -> bool {
        self.parameters.get("properties").and_then(|properties| properties.get(argument)).is_some()
    }

    /// The argument that a segment of the URL's path stands for. Parsing has escaped its braces.
    pub fn placeholder(segment: &str) -> Option<&str> {
        segment.strip_prefix("%7B")?.strip_suffix("%7D")
    }

    pub(super) fn check(&self, name: &str) -> Result<(), String> {
        check_name(name, 64)?;
        let is_stray = |segment: &str| {
            segment.contains("%7B") && !Self::placeholder(segment).is_some_and(|argument| self.takes(argument))
        };
        if self.url.path().split('/').any(is_stray) || self.url.as_str().contains('{') {
            return Err("a `{name}` in `url` must be a whole path segment, and one of `parameters.properties`".into());
        }
        Endpoint::Remote(self.remote()).check()
    }
}

/// `__` parts a server's name from its tool's, so no two tools can come to share a name.
fn check_name(name: &str, longest: usize) -> Result<(), String> {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    match name.len() <= longest && name.split('_').all(is_word) {
        true => Ok(()),
        false => Err(format!("a name is 1 to {longest} letters, digits and `-`, with single `_` between them")),
    }
}
