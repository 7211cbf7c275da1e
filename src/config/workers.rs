//! The `workers` section: the profiles that a session can be placed on, and who may use each.

use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

use super::kubernetes::is_dns_label;
use super::load::invalid;
use super::{Agent, Config, Kubernetes, PublicUrl, Seconds};
use crate::access::{Caller, Scope};
use crate::error::{Code, Result};
use crate::secret::Secret;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Workers {
    /// Where workers reach this Hangar. By default, `gateway.publicUrl`.
    pub gateway_url: Option<PublicUrl>,
    /// Lets workers on other machines dial an http:// address.
    pub allow_private_network: bool,
    /// The profile for the sessions of roles that require a sandbox.
    pub for_sandboxed: Option<String>,
    /// The ways to start a worker, by name.
    pub profiles: BTreeMap<String, Arc<WorkerProfile>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct WorkerProfile {
    /// A program and its arguments, which run `hangar worker` and pass their standard input on to it.
    pub command: Option<Vec<String>>,
    /// Starts each worker as a Job, in place of `command`.
    pub kubernetes: Option<Kubernetes>,
    /// Variables for `command`, or for the Job's container.
    pub env: BTreeMap<String, Secret>,
    /// Gives each turn the agent's shared GitHub identity. It needs `roles`.
    pub github: bool,
    /// The only roles that may use the profile.
    pub roles: Option<Vec<String>>,
    /// Confines commands on the worker as on the host.
    pub confine: bool,
    /// Folders on the worker that commands may also write.
    pub caches: Vec<PathBuf>,
    /// Files and folders on the worker that commands may also read.
    pub readable: Vec<PathBuf>,
    /// Past this many, the longest idle worker gives way.
    pub max_workers: NonZeroUsize,
    /// The most that one reconciliation takes from a worker.
    pub change_bytes: NonZeroU64,
    /// How long a worker has to dial in, which is how long its credential lasts.
    pub start_seconds: Seconds,
    /// How long a worker is kept after its session's last turn.
    pub idle_seconds: Seconds,
    /// How often a worker is checked, and its token renewed.
    pub heartbeat_seconds: Seconds,
    /// A worker that takes longer to answer a heartbeat is lost.
    pub silence_seconds: Seconds,
}

impl Default for WorkerProfile {
    fn default() -> Self {
        Self {
            command: None,
            kubernetes: None,
            env: BTreeMap::new(),
            github: false,
            roles: None,
            confine: true,
            caches: Vec::new(),
            readable: Vec::new(),
            max_workers: const { NonZeroUsize::new(100).unwrap() },
            change_bytes: const { NonZeroU64::new(512 << 20).unwrap() },
            start_seconds: Seconds::of(300),
            idle_seconds: Seconds::of(600),
            heartbeat_seconds: Seconds::of(10),
            silence_seconds: Seconds::of(60),
        }
    }
}

impl Workers {
    pub fn kubeconfigs(&self) -> impl Iterator<Item = &PathBuf> {
        self.profiles.values().filter_map(|profile| profile.kubernetes.as_ref()?.kubeconfig.as_ref())
    }

    /// The profile for a new session: the one that was asked for, or else the operator's choice. None is the gateway.
    pub fn place(&self, asked: Option<String>, agent: Agent, creator: &Caller) -> Result<Option<String>> {
        let for_sandboxed = self.for_sandboxed.as_ref().filter(|_| creator.requires_sandbox());
        let usual = for_sandboxed.or(agent.setting(|agent| &agent.worker));
        let Some(name) = asked.or(usual.cloned()) else { return Ok(None) };
        if self.open_to(&name, creator, creator.requires_sandbox())?.roles.is_none() && usual != Some(&name) {
            creator.require(Scope::Write)?;
        }
        Ok(Some(name))
    }

    /// The profile, if the caller may work on it.
    pub fn open_to(&self, name: &str, caller: &Caller, needs_sandbox: bool) -> Result<&Arc<WorkerProfile>> {
        let unknown = || Code::WorkerProfileUnknown.because(format!("there is no worker profile {name:.100?}"));
        let profile = self.profiles.get(name).ok_or_else(unknown)?;
        let refused = |why: String| Err(Code::Forbidden.because(format!("the worker profile {name} {why}")));
        if profile.roles.as_ref().is_some_and(|roles| !roles.contains(&caller.role)) {
            return refused(format!("is not open to the role {}", caller.role));
        }
        if profile.github && needs_sandbox {
            return refused("has a GitHub credential, and so cannot stand for a sandbox".into());
        }
        Ok(profile)
    }
}

impl WorkerProfile {
    pub fn is_same_as(&self, other: &Self) -> bool {
        // A secret prints as nothing.
        format!("{self:?}") == format!("{other:?}")
            && self.env.values().map(Secret::expose).eq(other.env.values().map(Secret::expose))
    }

    fn check_launcher(&self) -> Result<(), (&'static str, &'static str)> {
        match (self.command.as_ref().map(|words| words.first()), &self.kubernetes) {
            (None, Some(kubernetes)) => kubernetes.check(),
            (None, None) | (Some(_), Some(_)) => Err(("", "expected a launcher: either `command` or `kubernetes`")),
            (Some(Some(program)), _) if Path::new(program).is_absolute() || !program.contains('/') => Ok(()),
            _ => Err((".command", "expected a program's name or absolute path, and then its arguments")),
        }
    }

    fn check(&self, config: &Config) -> Result<(), (&'static str, &'static str)> {
        self.check_launcher()?;
        if self.github && self.roles.is_none() {
            return Err((".roles", "a profile with `github: true` lists the roles that may use it"));
        }
        if self.roles.iter().flatten().any(|role| config.gateway.roles.get(role).is_err()) {
            return Err((".roles", "expected built-in roles, or those of `gateway.roles`"));
        }
        if !self.caches.iter().chain(&self.readable).all(|path| path.is_absolute()) {
            return Err(("", "`caches` and `readable` take absolute paths on the worker"));
        }
        match [self.start_seconds, self.heartbeat_seconds, self.silence_seconds].iter().any(|time| time.0.is_zero()) {
            true => Err(("", "`startSeconds`, `heartbeatSeconds` and `silenceSeconds` are above 0")),
            false => Ok(()),
        }
    }
}

impl Config {
    pub(super) fn check_workers(&self) -> Result<()> {
        let Workers { gateway_url, allow_private_network, for_sandboxed, profiles } = &self.workers;
        for (name, profile) in profiles {
            let key = format!("workers.profiles.{name}");
            if !is_dns_label(name) {
                return Err(invalid(&key, "a profile's name is 1 to 63 small letters and digits, with `-` between"));
            }
            profile.check(self).map_err(|(rest, why)| invalid(&(key + rest), why))?;
        }
        let entries = self.agents.entries.iter().map(|(id, agent)| (format!("agents.entries.{id}.worker"), agent));
        let agents = entries.chain([("agents.defaults.worker".into(), &self.agents.defaults)]);
        let named = agents.map(|(key, agent)| (key, &agent.worker));
        for (key, name) in named.chain([("workers.forSandboxed".into(), for_sandboxed)]) {
            if name.as_ref().is_some_and(|name| !profiles.contains_key(name)) {
                return Err(invalid(&key, "expected a key of `workers.profiles`"));
            }
        }
        if for_sandboxed.as_ref().is_some_and(|name| profiles[name].github) {
            return Err(invalid("workers.forSandboxed", "a profile with `github: true` cannot stand for a sandbox"));
        }
        let url = gateway_url.as_ref().or(self.gateway.public_url.as_ref());
        if !profiles.is_empty() && !allow_private_network && url.is_some_and(is_in_the_clear) {
            let why = "workers would send code and tokens over http://; use https://, or `allowPrivateNetwork: true`";
            return Err(invalid("workers.gatewayUrl", why));
        }
        Ok(())
    }
}

fn is_in_the_clear(url: &PublicUrl) -> bool {
    Url::parse(url.as_str()).is_ok_and(|url| match url.host().filter(|_| url.scheme() == "http") {
        Some(Host::Domain(name)) => name != "localhost",
        Some(Host::Ipv4(address)) => !address.is_loopback(),
        Some(Host::Ipv6(address)) => !address.is_loopback(),
        None => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_refused_at_the_start() {
        let profile = |rest| format!("{{workers: {{profiles: {{a: {{command: ['ssh'], {rest}}}}}}}}}");
        let section = |rest| {
            format!("{{workers: {{{rest}, profiles: {{a: {{command: ['ssh'], github: true, roles: ['admin']}}}}}}}}")
        };
        let job = |settings| format!("{{workers: {{profiles: {{a: {{kubernetes: {{{settings}}}}}}}}}}}");
        let cases = [
            (profile("kubernetes: {}"), "either `command` or `kubernetes`"),
            (job("namespace: 'n'"), "`workers.profiles.a.kubernetes.image`"),
            (job("image: 'i', namespace: '../n'"), "`workers.profiles.a.kubernetes.namespace`"),
            (job("image: 'i', namespace: 'n', kubeconfig: 'k'"), "an absolute path"),
            (job("image: 'i', namespace: 'n', context: 'c'"), "needs a `kubeconfig`"),
            ("{workers: {profiles: {a: {}}}}".into(), "`workers.profiles.a`: expected a launcher"),
            ("{workers: {profiles: {a: {command: []}}}}".into(), "`workers.profiles.a.command`"),
            ("{agents: {defaults: {worker: 'a'}}}".into(), "`agents.defaults.worker`"),
            (profile("github: true"), "lists the roles"),
            (profile("roles: ['amdin']"), "`workers.profiles.a.roles`"),
            (profile("heartbeatSeconds: 0"), "above 0"),
            (section("forSandboxed: 'a'"), "cannot stand for a sandbox"),
            (section("gatewayUrl: 'http://hangar.test'"), "allowPrivateNetwork"),
        ];
        for (text, words) in cases {
            let detail = Config::parse(&text, &|_| None).unwrap_err().detail;
            assert!(detail.contains(words), "{detail}");
        }
    }
}
