//! Settings for finding the Copilot runtime and pooling its processes.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Seconds;
use crate::secret::Secret;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RuntimeSettings {
    /// By default the pinned install, then `copilot` on PATH.
    pub path: Option<PathBuf>,
    /// Added to the runtime's otherwise scrubbed environment.
    pub env: BTreeMap<String, Secret>,
    /// Installs the pinned runtime when there is none.
    pub auto_install: bool,
    pub pool: PoolSettings,
}

impl Default for RuntimeSettings {
    fn default() -> Self {
        Self { path: None, env: BTreeMap::new(), auto_install: true, pool: PoolSettings::default() }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct PoolSettings {
    /// A turn waits if none has room.
    pub max_processes: NonZeroUsize,
    /// Past it, the longest idle one makes room.
    pub sessions_per_process: NonZeroUsize,
    /// After this an idle session is unloaded.
    pub idle_seconds: Seconds,
    /// Past it, a process finishes its turns and is replaced.
    pub max_age_seconds: Seconds,
    /// Past it, a process finishes its turns and is replaced.
    pub max_memory_bytes: u64,
    /// How long a process may leave a call unanswered.
    pub hang_seconds: Seconds,
}

impl Default for PoolSettings {
    fn default() -> Self {
        Self {
            max_processes: const { NonZeroUsize::new(8).unwrap() },
            sessions_per_process: const { NonZeroUsize::new(256).unwrap() },
            // The runtime forgets an idle session by itself after about half an hour.
            idle_seconds: Seconds::of(600),
            max_age_seconds: Seconds::of(24 * 3600),
            max_memory_bytes: 2 << 30,
            hang_seconds: Seconds::of(60),
        }
    }
}
