//! An agent's `sandbox` section, and `tools.sandbox`: whether commands run in a container, and what that is like.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::load::invalid;
use super::{Agent, Config, Profile, Seconds, ToolSettings};
use crate::error::Result;
use crate::records::{AgentId, Backend, SandboxScope};
use crate::secret::Secret;

const IMAGE: &str = "hangar-sandbox";
const NO_NETWORK: &str = "none";
const MEMORY_BYTES: u64 = 2 << 30;
/// Docker refuses more than the machine has.
static CPUS: LazyLock<f64> = LazyLock::new(|| available_parallelism().map_or(1, |cores| cores.get().min(2)) as f64);
const PROCESSES: u32 = 1024;
const IDLE: Seconds = Seconds::of(15 * 60);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct SandboxSettings {
    pub mode: Option<SandboxMode>,
    pub backend: Option<Backend>,
    pub scope: Option<SandboxScope>,
    /// It must have bash, and be in the engine already.
    pub image: Option<String>,
    /// One of the engine's networks, or `none`.
    pub network: Option<String>,
    pub memory_bytes: Option<NonZeroU64>,
    pub cpus: Option<f64>,
    pub processes: Option<NonZeroU32>,
    pub mounts: Option<Vec<Mount>>,
    pub env: Option<BTreeMap<String, Secret>>,
    pub idle_seconds: Option<Seconds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxMode {
    /// Only for the roles that require a sandbox.
    Off,
    All,
}

/// A file or folder of the host's, inside the container.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    #[serde(default)]
    pub writable: bool,
}

/// `tools.sandbox`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct InSandbox {
    pub tools: SandboxTools,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct SandboxTools {
    pub profile: Option<Profile>,
    /// In place of the usual set.
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub owner_only: Vec<String>,
}

impl From<&SandboxTools> for ToolSettings {
    fn from(tools: &SandboxTools) -> Self {
        let SandboxTools { profile, allow, deny, owner_only } = tools.clone();
        Self { profile, allow, deny, owner_only, ..Self::default() }
    }
}

/// All that the configuration fixes when a container starts. One that was made to another is stale.
#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    pub backend: Backend,
    pub image: String,
    pub network: Option<String>,
    pub memory_bytes: u64,
    pub cpus: f64,
    pub processes: u32,
    pub mounts: Vec<Mount>,
    /// The agent is opted in to its own GitHub identity, and its scope allows that.
    pub admits_github: bool,
}

impl Agent<'_> {
    pub fn sandboxes_all(self) -> bool {
        self.setting(|agent| &agent.sandbox.mode) == Some(&SandboxMode::All)
    }

    pub fn sandbox_scope(self) -> SandboxScope {
        self.setting(|agent| &agent.sandbox.scope).copied().unwrap_or_default()
    }

    pub fn sandbox_idle(self) -> Duration {
        self.setting(|agent| &agent.sandbox.idle_seconds).unwrap_or(&IDLE).0
    }

    pub fn allows_github_in_sandbox(self) -> bool {
        self.layers()[0].tools.github.allow_in_sandbox == Some(true)
    }

    /// None where no sandbox is set up for the agent.
    pub fn blueprint(self) -> Option<Blueprint> {
        let (backend, image) = (self.setting(|it| &it.sandbox.backend), self.setting(|it| &it.sandbox.image));
        (self.sandboxes_all() || backend.is_some() || image.is_some()).then(|| Blueprint {
            backend: backend.copied().unwrap_or_default(),
            image: image.map_or(IMAGE, String::as_str).into(),
            network: self.setting(|agent| &agent.sandbox.network).filter(|name| *name != NO_NETWORK).cloned(),
            memory_bytes: self.setting(|agent| &agent.sandbox.memory_bytes).map_or(MEMORY_BYTES, |bytes| bytes.get()),
            cpus: *self.setting(|agent| &agent.sandbox.cpus).unwrap_or_else(|| &*CPUS),
            processes: self.setting(|agent| &agent.sandbox.processes).map_or(PROCESSES, |count| count.get()),
            mounts: self.setting(|agent| &agent.sandbox.mounts).cloned().unwrap_or_default(),
            admits_github: self.allows_github_in_sandbox() && self.sandbox_scope() != SandboxScope::Shared,
        })
    }
}

impl SandboxSettings {
    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.mounts.iter_mut().flatten().map(|mount| &mut mount.source)
    }

    fn check(&self) -> Result<(), (&'static str, &'static str)> {
        let is_name = |name: &String| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(|c| c.is_ascii_graphic())
        };
        let is_variable = |name: &String| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let is_target = |Mount { target, .. }: &Mount| target.is_absolute() && !target.starts_with("/hangar");
        let is_plain = |(name, value): (_, &Secret)| is_variable(name) && !value.expose().contains('\0');
        let rules = [
            (self.image.iter().all(is_name), "image", "expected an image's name"),
            (self.network.iter().all(is_name), "network", "expected a network's name, or `none`"),
            (self.cpus.is_none_or(|cpus| cpus >= 0.01), "cpus", "expected 0.01 or more"),
            (self.mounts.iter().flatten().all(is_target), "mounts", "a `target` is an absolute path outside /hangar"),
            (self.env.iter().flatten().all(is_plain), "env", "expected names of letters, digits and `_`, and no NUL"),
        ];
        rules.into_iter().find(|(holds, ..)| !holds).map_or(Ok(()), |(_, key, why)| Err((key, why)))
    }
}

impl Config {
    /// The agents that have a sandbox, each with its blueprint.
    pub fn blueprints(&self) -> Vec<(AgentId, Blueprint)> {
        let of = |id: AgentId| self.agents.get(&id).ok()?.blueprint().map(|blueprint| (id, blueprint));
        self.agents.ids().into_iter().filter_map(of).collect()
    }

    pub(super) fn check_sandboxes(&self) -> Result<()> {
        for (place, tools) in [("", &self.tools), ("agents.defaults", &self.agents.defaults.tools)] {
            if tools.github.allow_in_sandbox.is_some() {
                let why = "it opts one agent in, so it belongs in `agents.entries.<id>.tools.github`";
                return Err(invalid(&format!("{place}.tools.github.allowInSandbox"), why));
            }
        }
        let entries = self.agents.entries.iter().map(|(id, own)| (format!("entries.{id}"), own));
        for (place, own) in entries.chain([("defaults".into(), &self.agents.defaults)]) {
            own.sandbox.check().map_err(|(key, why)| invalid(&format!("agents.{place}.sandbox.{key}"), why))?;
        }
        let mut sharing = self.blueprints();
        sharing.retain(|(id, _)| self.agents.get(id).is_ok_and(|agent| agent.sandbox_scope() == SandboxScope::Shared));
        for (id, blueprint) in &sharing {
            let (first, usual) = &sharing[0];
            if blueprint != usual {
                let why = format!("it shares a container with the agent {first}, so their settings must be the same");
                return Err(invalid(&format!("agents.entries.{id}.sandbox"), &why));
            }
            if self.agents.get(id)?.allows_github_in_sandbox() {
                tracing::warn!(agent = %id, "`allowInSandbox` is refused: no GitHub identity enters a `shared` sandbox");
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_refused_at_the_start() {
        let cases = [
            ("{tools: {github: {allowInSandbox: true}}}", "`tools.github.allowInSandbox`: it opts one agent in"),
            ("{agents: {defaults: {tools: {github: {allowInSandbox: true}}}}}", "it opts one agent in"),
            ("{agents: {defaults: {sandbox: {mode: 'non-main'}}}}", "`off` or `all`"),
            ("{agents: {defaults: {sandbox: {image: '--privileged'}}}}", "`agents.defaults.sandbox.image`"),
            ("{agents: {entries: {a: {sandbox: {cpus: 0}}}}}", "`agents.entries.a.sandbox.cpus`"),
            ("{agents: {defaults: {sandbox: {env: {'A=B': ''}}}}}", "letters, digits"),
            ("{agents: {defaults: {sandbox: {mounts: [{source: '/a', target: 'b'}]}}}}", "absolute path"),
            (
                "{agents: {defaults: {sandbox: {mode: 'all', scope: 'shared'}}, entries: {a: {sandbox: {network: 'host'}}}}}",
                "shares a container with the agent main",
            ),
        ];
        for (text, words) in cases {
            let detail = Config::parse(text, &|_| None).unwrap_err().detail;
            assert!(detail.contains(words), "{detail}");
        }
    }
}
