//! Puts a new configuration in force: all of it that can change while Hangar runs, or else none.

use std::sync::Arc;

use crate::config::Config;
use crate::error::Result;
use crate::metrics::METRICS;
use crate::service::Service;
use crate::store::users;

impl Service {
    /// Takes the outcome of reading the file again, and says what came of it in the log and the metrics.
    pub async fn reload(&self, read: Result<Config>) {
        let outcome = async { self.put_in_force(read?).await }.await;
        match &outcome {
            Ok(waiting) if waiting.is_empty() => tracing::info!("reloaded the configuration"),
            Ok(waiting) => {
                let keys = waiting.join(", ");
                tracing::warn!(keys, "reloaded the configuration, but these keys keep their values until a restart");
            }
            Err(problem) => {
                let (error, hint) = (self.core.secrets.mask(problem.to_string()), &problem.hint);
                tracing::error!(error, hint, "refused the new configuration; the old one stays in force");
            }
        }
        outcome.iter().for_each(|waiting| _ = METRICS.config_keys_awaiting_restart.set(waiting.len() as i64));
        METRICS.config_refused.set(outcome.is_err().into());
        METRICS.config_reloads.inc();
    }

    /// Returns the keys that need a restart.
    async fn put_in_force(&self, mut config: Config) -> Result<Vec<&'static str>> {
        let (core, old) = (&self.core, self.core.config());
        config.secrets().for_each(|secret| core.secrets.add(secret));
        let waiting = config.keep_until_restart(&old);
        // The last step that can refuse. No turn runs between it and the replacement, since they share this thread.
        self.toolbox.reconfigure(&config)?;
        let narrowed = old.gateway.roles.narrowed_in(&config.gateway.roles);
        core.live_config.replace(Arc::new(config));
        core.github.reconsider();
        if !narrowed.is_empty() {
            core.db.write_surely(move |tx| narrowed.iter().try_for_each(|role| users::cut_off_role(tx, role))).await;
        }
        Ok(waiting)
    }
}
