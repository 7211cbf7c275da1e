//! Which files a confined command may read and write.
//!
//! Landlock can only grant, and a grant covers all that lies below it. So a folder that holds something sealed is
//! granted entry by entry, around it.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Scratch, Toolchains};
use crate::access::OwnerToken;
use crate::config::{LiveConfig, StateDir};
use crate::exec::{Launch, Standing};

/// `/etc/resolv.conf` is often a link that leaves `/etc`. `/opt` and `/usr/src` are absent: people keep projects there.
const SYSTEM: &str = "/bin /sbin /lib /lib32 /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec \
    /usr/include /usr/share /usr/local /etc /etc/resolv.conf /proc /sys /nix/store /snap";
const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom";

const SYSTEM_CREDENTIALS: &str = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private \
    /etc/pki/tls/private /etc/letsencrypt /etc/kubernetes /etc/rancher /etc/credstore /etc/krb5.keytab \
    /etc/ssh/ssh_host_rsa_key /etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ed25519_key /etc/hangar \
    /etc/default/hangar /etc/systemd /var/run/secrets/kubernetes.io";
/// Under the user's home, which is not granted. They stay sealed where a toolchain or a setting covers them.
const USER_CREDENTIALS: &str = ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .npmrc .pypirc .copilot \
    .config/gh .config/gcloud .config/git/credentials .config/hangar .cargo/credentials .cargo/credentials.toml \
    .local/share/keyrings";

/// Toolchains look for these in every folder above the workspace, and fail on one that they cannot read.
const INHERITED_SETTINGS: &str =
    ".cargo/config.toml .cargo/config rust-toolchain.toml rust-toolchain .python-version .tool-versions";

#[derive(Debug)]
pub struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

impl Grants {
    /// These folders, and what any program needs of the system.
    pub fn beside_the_system(read: Vec<PathBuf>, write: Vec<PathBuf>) -> Self {
        let sealed: Vec<_> = paths(SYSTEM_CREDENTIALS).flat_map(fs::canonicalize).collect();
        let system = around(paths(SYSTEM).filter(|path| path != Path::new("/proc")), &sealed);
        Self { read: [system, read].concat(), write: paths(DEVICES).chain(write).collect() }
    }
}

pub struct Reach {
    sealed: Vec<PathBuf>,
    config: LiveConfig,
    state: StateDir,
}

impl Reach {
    pub fn new(config: &LiveConfig, state: &StateDir) -> Self {
        let mut sealed: Vec<_> = paths(SYSTEM_CREDENTIALS).chain([state.root().into()]).collect();
        sealed.extend(config.now().source.clone());
        sealed.extend(OwnerToken::named_file());
        if let Some(home) = std::env::home_dir() {
            sealed.extend(paths(USER_CREDENTIALS).map(|path| home.join(path)));
        }
        Self { sealed, config: config.clone(), state: state.clone() }
    }

    /// With the agents' folders and the kubeconfigs that there are now.
    fn sealed(&self) -> Vec<PathBuf> {
        let (config, mut sealed) = (self.config.now(), self.sealed.clone());
        for agent in config.agents.all() {
            sealed.push(agent.copilot_home(&self.state));
            sealed.extend(agent.setting(|agent| &agent.workspace).cloned());
        }
        sealed.extend(config.workers.kubeconfigs().cloned());
        sealed.into_iter().chain(self.state.turn_homes()).flat_map(fs::canonicalize).collect()
    }

    pub(super) fn grants(&self, launch: &Launch, scratch: &Scratch, toolchains: &Toolchains) -> Grants {
        let sealed = self.sealed();
        let shared = paths(SYSTEM).chain(toolchains.folders.iter().cloned()).chain(launch.readable.iter().cloned());
        let mut read = around(shared.chain(inherited_settings(&launch.workspace)), &sealed);
        read.extend(launch.mirror.clone());
        read.push(scratch.gh_config.clone());
        let mut write: Vec<_> = paths(DEVICES).chain([scratch.temp.clone()]).collect();
        let own = if launch.standing == Standing::ReadOnly { &mut read } else { &mut write };
        own.extend(around(launch.writable.iter().cloned(), &sealed));
        own.push(scratch.home.clone());
        // A workspace's path was resolved when it was chosen. One that has since become a link grants nothing.
        own.extend(launch.workspace.canonicalize().ok().filter(|path| *path == launch.workspace));
        Grants { read, write }
    }
}

fn paths(list: &str) -> impl Iterator<Item = PathBuf> {
    list.split_whitespace().map(PathBuf::from)
}

/// Cargo's file can hold a registry's token, and then stays unreadable.
fn inherited_settings(workspace: &Path) -> impl Iterator<Item = PathBuf> {
    let is_token = |line: &str| line.split_once('=').is_some_and(|(key, _)| key.trim().ends_with("token"));
    let files =
        workspace.ancestors().skip(1).flat_map(|folder| paths(INHERITED_SETTINGS).map(|name| folder.join(name)));
    files
        .filter(|file| file.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() < 1 << 20))
        .filter(move |file| fs::read_to_string(file).is_ok_and(|text| !text.lines().any(is_token)))
}

/// Paths that cover all of `roots` and nothing of `sealed`.
fn around(roots: impl Iterator<Item = PathBuf>, sealed: &[PathBuf]) -> Vec<PathBuf> {
    let (mut pending, mut granted): (Vec<_>, Vec<_>) = (roots.flat_map(fs::canonicalize).collect(), Vec::new());
    while let Some(path) = pending.pop() {
        if sealed.iter().any(|seal| path.starts_with(seal)) {
            continue;
        }
        if sealed.iter().any(|seal| seal.starts_with(&path)) {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            // Granting a link would grant its target.
            let plain = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
            pending.extend(plain.map(|entry| entry.path()));
        } else {
            granted.push(path);
        }
    }
    granted
}
