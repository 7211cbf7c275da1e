//! The settings that are read once, at the start, and that a reload therefore cannot change.

use super::Config;

impl Config {
    /// Takes those settings from `running`, so that no two parts disagree on one. Returns the keys that differed.
    pub fn keep_until_restart(&mut self, running: &Self) -> Vec<&'static str> {
        let mut differing = Vec::new();
        macro_rules! keep {
            ($($key:literal $($field:ident).+;)*) => {$(
                if self.$($field).+ != running.$($field).+ {
                    self.$($field).+.clone_from(&running.$($field).+);
                    differing.push($key);
                }
            )*};
        }
        keep! {
            "gateway.github.host" gateway.github.host;
            "gateway.github.endpoints.web" gateway.github.endpoints.web;
            "gateway.github.endpoints.api" gateway.github.endpoints.api;
            "limits.runningTurns" limits.running_turns;
            "limits.runningPublications" limits.running_publications;
            "limits.databaseBytes" limits.database_bytes;
            "runtime.path" runtime.path;
            "runtime.env" runtime.env;
            "runtime.autoInstall" runtime.auto_install;
            "runtime.pool.maxAgeSeconds" runtime.pool.max_age_seconds;
            "runtime.pool.maxMemoryBytes" runtime.pool.max_memory_bytes;
            "runtime.pool.hangSeconds" runtime.pool.hang_seconds;
        }
        differing
    }
}
