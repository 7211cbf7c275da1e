//! What the runtime is told about a session, at creation and again at every resume.
//!
//! Left alone, the runtime behaves like the interactive CLI: it runs a repository's hook files, starts its MCP servers
//! and offers its own tools. All of that is switched off here, by name.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::process::{ProcessSpec, empty_folder};
use super::provider::Dialect;
use crate::config::ModelChoice;
use crate::records::Attachment;

pub struct SessionOptions<'a> {
    pub process: &'a ProcessSpec,
    pub model: &'a ModelChoice,
    pub system_prompt: &'a str,
    /// Whether the runtime is to call back at each of its native hooks.
    pub hooks: bool,
    /// The proxy's route for this session, where the model is a custom provider's.
    pub provider_url: Option<&'a str>,
}

impl SessionOptions<'_> {
    /// The parameters of `session.create` and `session.resume`, less the tools. They hold the Copilot token.
    pub fn to_params(&self) -> Value {
        let mut params = json!({
            "model": self.model.model.id,
            "clientName": "hangar",
            "streaming": true,
            "systemMessage": { "mode": "replace", "content": self.system_prompt },
            "workingDirectory": empty_folder(&self.process.home).to_string_lossy(),
            "availableTools": ["custom:*"],
            "requestPermission": true,
            // Otherwise a long result is written to a file in /tmp, which no tool of Hangar's can read.
            "largeOutput": { "enabled": false },
            // Hangar has its own, behind the gate.
            "toolSearch": { "enabled": false },
            "continuePendingWork": false,
            "customAgentsLocalOnly": true,
            "embeddingCacheStorage": "in-memory",
            "enableConfigDiscovery": false,
            "enableFileHooks": false,
            "enableHostGitOperations": false,
            "enableOnDemandInstructionDiscovery": false,
            "enableSessionStore": false,
            "enableSessionTelemetry": false,
            "enableSkills": false,
            "hooks": self.hooks,
            "isExperimentalMode": false,
            "mcpOAuthTokenStorage": "in-memory",
            "memory": { "enabled": false },
            "skipEmbeddingRetrieval": true,
        });
        if let Some(token) = self.process.auth.token() {
            params["gitHubToken"] = token.expose().into();
        }
        if let (Some(provider), Some(url)) = (&self.model.provider, self.provider_url) {
            params["provider"] = Dialect::of(provider).for_runtime(url);
            params["modelCapabilities"] = json!({ "supports": { "vision": self.model.has_vision() } });
            let model = &self.model.model;
            let limits = [
                ("maxContextWindowTokens", model.window()),
                // The runtime compacts by the prompt's budget, which it does not derive from the window.
                ("maxPromptTokens", model.prompt_budget()),
                ("maxOutputTokens", model.max_tokens),
            ];
            for (name, limit) in limits {
                if let Some(limit) = limit {
                    params["provider"][name] = limit.into();
                }
            }
        }
        params
    }
}

/// A tool that the runtime hands back to Hangar, whose gate alone decides.
pub fn bridged_tool(name: &str, description: &str, parameters: &Value) -> Value {
    json!({ "name": name, "description": description, "parameters": parameters, "overridesBuiltInTool": true, "skipPermission": true })
}

/// An attachment goes by value: given a path, the runtime would read it with Hangar's authority.
pub fn blob(Attachment { label, content }: &Attachment) -> Value {
    json!({ "type": "blob", "displayName": label.name, "mimeType": label.mime_type, "data": BASE64_STANDARD.encode(content) })
}

/// The switches that only `session.options.update` takes. Only its null clears an earlier turn's effort.
pub fn late_params(params: &Value) -> Value {
    json!({
        "coauthorEnabled": false,
        "customAgentsLocalOnly": true,
        "includedBuiltinSkills": [],
        "installedPlugins": [],
        "manageScheduleEnabled": false,
        "reasoningEffort": params["reasoningEffort"],
        "skipCustomInstructions": true,
    })
}
