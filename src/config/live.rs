//! The configuration in force, which a reload replaces whole.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::Config;

/// Its clones share one configuration.
#[derive(Clone)]
pub struct LiveConfig(Arc<ArcSwap<Config>>);

impl From<Config> for LiveConfig {
    fn from(config: Config) -> Self {
        Self(Arc::new(ArcSwap::from_pointee(config)))
    }
}

impl LiveConfig {
    /// Take it once for a piece of work, and keep it no longer.
    pub fn now(&self) -> Arc<Config> {
        self.0.load_full()
    }

    pub fn replace(&self, config: Arc<Config>) {
        self.0.store(config);
    }
}
