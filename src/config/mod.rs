//! Settings: the shape of the configuration file, and its defaults.

mod agents;
mod limits;
mod load;
mod models;
mod runtime;
mod state_dir;

use std::path::PathBuf;

use serde::Deserialize;

pub use agents::{Agent, AgentSettings, Agents};
pub use limits::{Limits, Seconds};
pub use models::{Api, ModelChoice, ModelEntry, Models, Provider};
pub use runtime::{PoolSettings, RuntimeSettings};
pub use state_dir::{StateDir, StateLock};

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Config {
    pub agents: Agents,
    pub models: Models,
    pub gateway: Gateway,
    pub runtime: RuntimeSettings,
    pub limits: Limits,
    /// The file that these settings came from.
    #[serde(skip)]
    pub source: Option<PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Gateway {
    /// Lets an administrator make any actor panic, to rehearse failures.
    pub fault_injection: bool,
}
