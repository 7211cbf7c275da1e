//! The `tools.exec` section: which commands run, and how they are confined.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Seconds;
use crate::secret::Secret;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ExecSettings {
    /// Which commands run, and which need approval.
    pub mode: Option<ExecMode>,
    /// Commands that run unasked.
    pub allowlist: Option<Vec<CommandPattern>>,
    /// For a command that names no limit of its own.
    pub timeout_seconds: Option<Seconds>,
    /// False lets commands reach all that Hangar's user can.
    pub confine: Option<bool>,
    /// Folders that commands may also write.
    pub caches: Option<Vec<PathBuf>>,
    /// Files and folders that commands may also read.
    pub readable: Option<Vec<PathBuf>>,
    /// Added to commands' environment.
    pub env: Option<BTreeMap<String, Secret>>,
}

impl ExecSettings {
    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.caches.iter_mut().chain(&mut self.readable).flatten()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExecMode {
    Deny,
    Allowlist,
    #[default]
    Ask,
    Full,
}

/// A command's exact words, such as `npm test`, or its first words, such as `cargo test *`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct CommandPattern {
    pub words: Vec<String>,
    pub open_ended: bool,
}

impl TryFrom<String> for CommandPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut words = shlex::split(&text).ok_or("a quotation mark is never closed")?;
        let open_ended = words.pop_if(|last| last == "*").is_some();
        if words.is_empty() || words.iter().any(|word| word.contains(['*', '&', '|', ';', '<', '>'])) {
            return Err("expected the words of one command, and `*` only as a last word, as in `cargo test *`");
        }
        Ok(Self { words, open_ended })
    }
}
