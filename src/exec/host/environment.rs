//! A host command's environment, which has nothing of Hangar's but what is listed here.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

use super::{Scratch, Toolchains};
use crate::exec::{Launch, Standing};

const INHERITED: &str = "LANG LANGUAGE LC_ALL LC_CTYPE LC_COLLATE LC_MESSAGES TZ USER LOGNAME \
    RUSTUP_TOOLCHAIN PYENV_VERSION RBENV_VERSION \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy";

/// Nobody is at a terminal.
pub const UNATTENDED: [(&str, &str); 7] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GH_TELEMETRY", "false"),
];

pub(super) fn of(launch: &Launch, scratch: &Scratch, toolchains: &Toolchains) -> BTreeMap<String, OsString> {
    let mut variables = BTreeMap::new();
    let mut set = |name: &str, value: OsString| drop(variables.insert(name.to_owned(), value));
    for name in INHERITED.split_whitespace() {
        // A proxy's address may carry a password.
        if let Some(value) = env::var(name).ok().filter(|value| !(value.contains('@') && value.contains(':'))) {
            set(name, value.into());
        }
    }
    UNATTENDED.iter().for_each(|(name, value)| set(name, value.into()));
    toolchains.variables.iter().for_each(|(name, place)| set(name, place.into()));
    set("HOME", (&scratch.home).into());
    set("TMPDIR", (&scratch.temp).into());
    // Left unset, a `gh` with no token would find the user's session bus, and their own login in its keyring.
    set("DBUS_SESSION_BUS_ADDRESS", "unix:path=/dev/null".into());

    let mut path = toolchains.path.clone();
    if launch.standing == Standing::ReadOnly {
        // Otherwise the workspace could supply its own `ls`.
        path.retain(|folder| {
            let places = [folder.clone(), folder.canonicalize().unwrap_or_default()];
            !places.iter().any(|place| place.starts_with(&launch.workspace))
        });
    }
    set("PATH", env::join_paths(path).unwrap_or_default());
    launch.environment(&scratch.gh_config).iter().for_each(|(name, value)| set(name, value.expose().into()));
    variables
}
