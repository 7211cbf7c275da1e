//! Files that other users of the machine can read or change.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{Finding, Repair, or_ok};
use crate::access::OwnerToken;
use crate::config::{Config, StateDir};

const ANYONE_ELSE: u32 = 0o077;
const OTHERS: u32 = 0o007;
const OTHERS_WRITE: u32 = 0o002;

pub fn check(config: Option<&Config>, state: &StateDir, repair: Repair) -> Vec<Finding> {
    let own = private_paths(config, state).into_iter().filter_map(|path| keep_private(&path, state, repair));
    // The operator's own files are often shared with the service through a group.
    let token = OwnerToken::named_file().and_then(|file| operators(&file, OTHERS, "can be read by every user"));
    let source = config.and_then(|config| config.source.as_deref());
    let source = source.and_then(|file| operators(file, OTHERS_WRITE, "can be changed by every user"));
    or_ok(own.chain(token).chain(source), "Hangar's files are private")
}

fn private_paths(config: Option<&Config>, state: &StateDir) -> Vec<PathBuf> {
    let within = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths = vec![state.root().to_owned(), state.token_file(), state.secret_key_file()];
    paths.extend(["db", "db-wal", "db-shm"].map(|extension| state.database().with_extension(extension)));
    for profile in within(&state.github_profiles()) {
        paths.extend([profile.clone()].into_iter().chain(within(&profile)));
    }
    if let Some(Config { agents, .. }) = config {
        paths.extend(agents.all().map(|agent| agent.copilot_home(state)));
    }
    paths
}

fn keep_private(path: &Path, state: &StateDir, repair: Repair) -> Option<Finding> {
    let mode = path.metadata().ok()?.mode() & 0o7777;
    if mode & ANYONE_ELSE == 0 {
        return None;
    }
    let detail = format!("{} is open to other users, with mode {mode:04o}", path.display());
    // A link may lead to a file that something else needs as it is.
    if path.is_symlink() {
        return Some(Finding::error(detail, chmod("go=", path)));
    }
    let private = mode & !ANYONE_ELSE;
    Some(match repair {
        Repair::WhatIsSafe => match fs::set_permissions(path, Permissions::from_mode(private)) {
            Ok(()) => Finding::fixed(format!("{} had mode {mode:04o}, and now has {private:04o}", path.display())),
            Err(error) => Finding::error(format!("{detail}, and cannot be changed: {error}"), chmod("go=", path)),
        },
        // What is secret in it has a mode of its own.
        Repair::Nothing if path == state.root() && mode & OTHERS_WRITE == 0 => {
            Finding::warning(detail, "Run `hangar doctor --fix`.")
        }
        Repair::Nothing => {
            Finding::error(detail, "Run `hangar doctor --fix`, and replace any credential that others may have read.")
        }
    })
}

fn operators(path: &Path, forbidden: u32, what: &str) -> Option<Finding> {
    let is_loose = path.metadata().is_ok_and(|file| file.is_file() && file.mode() & forbidden != 0);
    let change = if forbidden == OTHERS { "o=" } else { "o-w" };
    is_loose.then(|| Finding::error(format!("{} {what}", path.display()), chmod(change, path)))
}

fn chmod(change: &str, path: &Path) -> String {
    format!("As its owner, run `chmod {change} {}`.", shlex::try_quote(&path.to_string_lossy()).unwrap_or_default())
}
