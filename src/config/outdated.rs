//! The one place for keys that a file may still have and the settings no longer do.
//!
//! Loading takes them out of the tree before anything else reads it, and `hangar doctor` lists them. A key that a
//! release renames or drops is moved or removed here too, so that an old file goes on working unedited.

use serde_json::{Map, Value};

/// Sections of an OpenClaw configuration that describe things Hangar does not have.
pub(super) const OPENCLAW_SECTIONS: &[&str] = &[
    "acp",
    "approvals",
    "audio",
    "auth",
    "bindings",
    "broadcast",
    "browser",
    "canvasHost",
    "channels",
    "cli",
    "commands",
    "cron",
    "diagnostics",
    "discovery",
    "env",
    "hooks",
    "logging",
    "media",
    "memory",
    "messages",
    "meta",
    "nodeHost",
    "plugins",
    "secrets",
    "session",
    "skills",
    "talk",
    "telemetry",
    "ui",
    "update",
    "web",
    "wizard",
];

#[derive(Debug)]
pub struct Outdated {
    pub key: &'static str,
    /// What loading did with it.
    pub fate: &'static str,
    pub advice: &'static str,
}

pub(super) fn migrate(sections: &mut Map<String, Value>) -> Vec<Outdated> {
    // It is for editors.
    sections.shift_remove("$schema");
    let skipped: Vec<_> = OPENCLAW_SECTIONS.iter().filter(|name| sections.shift_remove(**name).is_some()).collect();
    if !skipped.is_empty() {
        tracing::warn!(sections = ?skipped, "skipped configuration sections that only OpenClaw uses");
    }
    let (fate, advice) = ("is skipped: only OpenClaw uses it", "Remove it, unless OpenClaw reads this file too.");
    skipped.into_iter().map(|key| Outdated { key, fate, advice }).collect()
}
