//! A connection's private `gh` profile: a folder that holds its access token, in the files that `gh` reads.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::Value;

use crate::config::GithubHost;
use crate::error::{Code, Result};
use crate::files;
use crate::secret::Secret;

const HOSTS: &str = "hosts.yml";
const SETTINGS: &str = "config.yml";
const MOST_BYTES: u64 = 64 << 10;

pub fn is_token(text: &str) -> bool {
    (1..=4096).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

pub fn write(folder: &Path, login: &str, token: &Secret) -> Result<()> {
    write_for(folder, &GithubHost::default(), login, token)
}

pub fn write_for(folder: &Path, host: &GithubHost, login: &str, token: &Secret) -> Result<()> {
    if !is_token(token.expose()) {
        return Err(Code::GithubRefused.because("GitHub gave something that is not a token"));
    }
    files::create_private_dir(folder)?;
    // Without a version, some releases of `gh` try to rewrite the profile.
    files::replace_private_file(&folder.join(SETTINGS), b"version: \"1\"\n")?;
    files::replace_private_file(&folder.join(HOSTS), hosts(host.as_str(), login, token.expose()).as_bytes())
}

fn hosts(host: &str, login: &str, token: &str) -> String {
    let login = Value::from(login);
    format!(
        "{host}:\n  user: {login}\n  oauth_token: {token}\n  git_protocol: https\n  users:\n    {login}:\n      oauth_token: {token}\n"
    )
}

pub fn read(folder: &Path) -> Result<Secret> {
    read_for(folder, &GithubHost::default())
}

/// The token, if the profile is whole and nobody else can read or change it.
pub fn read_for(folder: &Path, host: &GithubHost) -> Result<Secret> {
    let host = host.as_str();
    let checked = || {
        check(folder, "its folder", fs::Metadata::is_dir)?;
        for name in [HOSTS, SETTINGS] {
            check(&folder.join(name), name, |file| file.is_file() && file.len() <= MOST_BYTES)?;
        }
        let text = files::read_text(&folder.join(HOSTS)).map_err(|error| format!("cannot read {HOSTS}: {error}"))?;
        token_in(&text, host).map(Secret::new).ok_or_else(|| format!("{HOSTS} is corrupt, or has no token for {host}"))
    };
    checked().map_err(|why| Code::GithubIdentityUnavailable.because(format!("the GitHub profile is unusable: {why}")))
}

fn check(path: &Path, name: &str, is_right_kind: impl Fn(&fs::Metadata) -> bool) -> Result<(), String> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(format!("{name} is missing")),
        Err(error) => Err(format!("cannot read {name}: {error}")),
        Ok(found) if !is_right_kind(&found) => Err(format!("{name} is not what Hangar wrote")),
        Ok(found) if found.mode() & 0o077 != 0 || found.uid() != rustix::process::geteuid().as_raw() => {
            Err(format!("{name} is open to other users"))
        }
        Ok(_) => Ok(()),
    }
}

/// Reads the part of YAML that `gh` writes: nested maps, a key to a line.
fn token_in<'a>(text: &'a str, host: &str) -> Option<&'a str> {
    let (mut in_host, mut depth, mut token) = (false, None, None);
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#')) {
        let (key, value) = line.split_once(':')?;
        let indent = key.len() - key.trim_start().len();
        if indent == 0 {
            in_host = line.trim_end().strip_suffix(':') == Some(host);
        } else if in_host && indent == *depth.get_or_insert(indent) && key.trim() == "oauth_token" {
            token = Some(value.trim().trim_matches(['"', '\'']));
        }
    }
    token.filter(|token| is_token(token))
}

/// Removes the profiles that no connection uses. Only a start is sure that no command still reads one.
pub fn remove_retired(profiles: &Path, is_used: impl Fn(&str) -> bool) {
    let warn = |path: &Path, cause: std::io::Error| {
        if cause.kind() != ErrorKind::NotFound {
            tracing::warn!(path = %path.display(), %cause, "a retired GitHub profile was left in place");
        }
    };
    let Ok(entries) = profiles.read_dir().map_err(|cause| warn(profiles, cause)) else { return };
    for entry in entries.flatten().filter(|entry| !entry.file_name().to_str().is_some_and(&is_used)) {
        fs::remove_dir_all(entry.path()).unwrap_or_else(|cause| warn(&entry.path(), cause));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token_in(text: &str) -> Option<&str> {
        super::token_in(text, "github.com")
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_token_is_read_back_whatever_the_login(login in "(?s).{0,12}", token in "[a-z_.-]{1,20}") {
            let text = hosts("github.com", &login, &token);
            assert_eq!(token_in(&text), Some(&*token));
            assert_eq!(token_in(&text.replace('\n', "\r\n")), Some(&*token));
            assert_eq!(token_in(&text.replacen("github.com", "other.test", 1)), None);
            assert_eq!(token_in(&text.replacen("\n  oauth_token", "\n  other", 1)), None);
            assert_eq!(token_in(&format!("{text}{{{{")), None);
        }

        #[test]
        fn a_damaged_profile_never_yields_another_hosts_token(
            text in crate::mutated([&*(hosts("a.test", "ada", "foreign") + &hosts("github.com", "bob", "own"))]),
        ) {
            if text.starts_with(&hosts("a.test", "ada", "foreign")) {
                assert!(token_in(&text).is_none_or(|token| is_token(token) && token != "foreign"));
            }
            assert_eq!(token_in(&text.replace("github.com", "b.test")), None);
        }
    }
}
