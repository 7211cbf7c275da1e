//! Commands, in the words that the stories use.

use serde_json::json;

use super::{Session, Site};

impl Site {
    /// Runs every command unasked.
    pub fn for_commands() -> Self {
        Self::new().with_toolchains().config(json!({ "tools": { "exec": { "mode": "full" } } }))
    }

    /// The site's home folder is empty, so this says where the developer's Rust is.
    pub fn with_toolchains(self) -> Self {
        let known = ["RUSTUP_HOME", "RUSTUP_TOOLCHAIN"].map(|name| Some((name, std::env::var_os(name)?)));
        known.into_iter().flatten().fold(self, |site, (name, value)| site.env(name, value))
    }
}

impl Session {
    pub async fn exec(&self, command: &str) -> String {
        self.result_of("exec", json!({ "command": command })).await
    }

    /// Expects the command to succeed, and returns its output.
    pub async fn output_of(&self, command: &str) -> String {
        let result = self.exec(command).await;
        result.strip_suffix("[Exit code 0]").unwrap_or_else(|| panic!("{command}: {result}")).trim_end().into()
    }

    /// Returns the id for `process`.
    pub async fn in_background(&self, command: &str) -> String {
        let result = self.result_of("exec", json!({ "command": command, "background": true })).await;
        result.strip_prefix("[Running as process ").unwrap_or_else(|| panic!("{result}")).trim_end_matches(']').into()
    }
}
