//! Settings: the shape of the configuration file, and its defaults.

mod agents;
mod allowance;
mod budgets;
mod control_ui;
mod endpoint;
mod exec;
mod extensions;
mod external;
mod github;
mod hooks;
mod kubernetes;
mod limits;
mod live;
mod load;
mod models;
mod outdated;
mod provider;
mod public_url;
mod restart;
mod retention;
mod runtime;
mod sandbox;
mod schema;
mod state_dir;
mod strict;
mod tools;
mod tuning;
mod turn_provider;
mod urls;
mod web;
mod webhooks;
mod workers;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::secret::Secret;

pub use agents::{Agent, AgentSettings, Agents};
pub use budgets::Budgets;
pub use control_ui::{ControlUi, ServiceCredential};
pub use endpoint::{Endpoint, Program, Remote};
pub use exec::{CommandPattern, ExecMode, ExecSettings};
pub use external::{HttpMethod, HttpToolSettings, Mcp, McpServer};
pub use github::{GithubEndpoints, GithubHost, GithubSettings, GithubTools};
pub use hooks::{Hook, HookEvent, Hooks, NativeEvent};
pub use kubernetes::Kubernetes;
pub use limits::{Limits, Seconds};
pub use live::LiveConfig;
pub use models::{AgentModel, COPILOT, ModelChoice, Models};
pub use provider::{Api, ModelEntry, Provider};
pub use public_url::PublicUrl;
pub use retention::{Days, Retention};
pub use runtime::{PoolSettings, RuntimeSettings};
pub use sandbox::{Blueprint, InSandbox, Mount, SandboxSettings, SandboxTools};
pub use state_dir::{StateDir, StateLock};
pub use tools::{Profile, ToolSettings};
pub use urls::is_loopback;
pub use web::WebSettings;
pub use webhooks::{GithubWebhook, RETRY_PAUSES, WebhookEndpoint, Webhooks};
pub use workers::{WorkerProfile, Workers};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Config {
    /// Named settings for sessions. The agent `main` always exists.
    pub agents: Agents,
    /// Providers of your own, beside the Copilot subscription.
    pub models: Models,
    /// The tool policy for all agents.
    pub tools: ToolSettings,
    /// MCP servers, whose tools agents may call.
    pub mcp: Mcp,
    /// Tools that are each one HTTP request, by name.
    pub http_tools: std::collections::BTreeMap<String, HttpToolSettings>,
    /// The service itself: GitHub, roles and its address.
    pub gateway: Gateway,
    /// The Copilot runtime and its pool of processes.
    pub runtime: RuntimeSettings,
    /// Limits on requests, turns and people.
    pub limits: Limits,
    /// Limits on tokens and cost, each under a name of your choice.
    pub budgets: Budgets,
    /// How long idle sessions and unused mirrors are kept.
    pub retention: Retention,
    /// Other machines, on which a session's commands and file tools can run.
    pub workers: Workers,
    /// Endpoints that are told of events, and work that comes from GitHub.
    pub webhooks: Webhooks,
    /// The file that these settings came from.
    #[serde(skip)]
    pub source: Option<PathBuf>,
    #[serde(skip)]
    pub outdated: Vec<outdated::Outdated>,
    /// The environment variables that the file names, by name.
    #[serde(skip)]
    pub variables: std::collections::BTreeMap<String, Secret>,
}

/// Variables and headers also give paths and addresses, which a model has to see. A key in base64 can start with `/` too.
fn is_place(value: &Secret) -> bool {
    let top: PathBuf = Path::new(value.expose()).components().take(2).collect();
    top.is_absolute() && top.exists()
        || url::Url::parse(value.expose()).is_ok_and(|url| url.has_host() && url.password().is_none())
}

impl Config {
    /// Every value here that may be a credential.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let providers = self.models.providers.values().flat_map(|provider| provider.secrets());
        let values = self.variables.values().chain(self.runtime.env.values()).chain(self.extension_values());
        let values = values.chain(self.workers.profiles.values().flat_map(|profile| profile.env.values()));
        let providers = providers.chain(&self.gateway.control_ui.github.token).chain(self.webhooks.secrets());
        providers.chain(values.filter(|value| !is_place(value))).chain(self.signing_secrets())
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Gateway {
    /// Where people reach this Hangar, for links. By default, the address that it listens on.
    pub public_url: Option<PublicUrl>,
    /// Where GitHub is.
    pub github: GithubSettings,
    /// The service's own GitHub credential, for previews.
    pub control_ui: ControlUi,
    /// Lets an administrator make any actor panic, to rehearse failures.
    pub fault_injection: bool,
    /// Roles of your own, beside the built-in ones.
    pub roles: crate::access::Roles,
}
