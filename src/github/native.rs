//! The native identity: the token and git author that the service's own user already has.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::memo::Memo;
use super::oauth::Holder;
use super::{Freshness, Github, Token, profile};
use crate::child::OwnedChild;
use crate::config::GithubHost;
use crate::error::{Code, Problem, Result};
use crate::records::{AgentId, CredentialKind, GitAuthor};
use crate::secret::Secret;

/// A locked keyring can keep `gh` waiting for ever.
const PATIENCE: Duration = Duration::from_secs(5);
/// All that a command gives a `gh` that hung the last time.
const SECOND_CHANCE: Duration = Duration::from_millis(250);
const MOST_BYTES: u64 = 64 << 10;
/// All that `gh` takes a token from.
pub const TOKEN_VARIABLES: [&str; 4] = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

#[derive(Default)]
pub struct Native {
    pub gh: Memo<Secret, Problem>,
    gh_hung: AtomicBool,
    git: Memo<Option<GitAuthor>, Infallible>,
    /// None until the first check.
    pub finding: Mutex<Option<Finding>>,
    /// What git last said in each agent's workspace.
    pub authors: Mutex<HashMap<AgentId, Option<GitAuthor>>>,
}

#[derive(Clone, PartialEq)]
pub struct Finding {
    /// None where there is no token.
    pub kind: Option<CredentialKind>,
    pub holder: Result<Holder>,
}

impl Github {
    pub(super) fn environment_token(&self) -> Option<Token> {
        let service = &self.0.setup.config.now().gateway.control_ui.github;
        let mut variables = self.api().host().token_variables().into_iter().filter(|name| !service.reserves(name));
        variables.find_map(|name| (self.0.setup.environment)(name)).map(|secret| self.native(secret))
    }

    pub(super) async fn native_token(&self, freshness: Freshness) -> Result<(CredentialKind, Token)> {
        if let Some(token) = self.environment_token() {
            return Ok((CredentialKind::Environment, token));
        }
        let github = self.clone();
        let lookup = async move {
            let started = Instant::now();
            let found = ask_gh(github.api().host().clone()).await;
            github.0.native.gh_hung.store(started.elapsed() >= PATIENCE, Ordering::Relaxed);
            found
        };
        let secret = match freshness {
            Freshness::Recent => self.0.native.gh.get(String::new(), lookup).await,
            Freshness::Now => lookup.await,
        };
        Ok((CredentialKind::Gh, self.native(secret?)))
    }

    /// A lookup that a command gives up on goes on, and serves the next command if it succeeds.
    pub(super) async fn native_token_for_command(&self) -> Option<Token> {
        let patience = if self.0.native.gh_hung.load(Ordering::Relaxed) { SECOND_CHANCE } else { Duration::MAX };
        let (_, token) = tokio::time::timeout(patience, self.native_token(Freshness::Recent)).await.ok()?.ok()?;
        Some(token)
    }

    fn native(&self, secret: Secret) -> Token {
        self.0.setup.secrets.add(&secret);
        Token { host: self.api().host().clone(), secret }
    }

    pub(super) async fn check_native(&self, freshness: Freshness) -> Result<(Token, Holder)> {
        let found = self.native_token(freshness).await;
        let kind = found.as_ref().ok().map(|(kind, _)| *kind);
        let checked = async {
            let (_, token) = found?;
            let holder = self.holder(&token, freshness).await?;
            Ok((token, holder))
        };
        let checked: Result<_> = checked.await;
        *self.0.native.finding.lock() = Some(Finding { kind, holder: checked.clone().map(|(_, holder)| holder) });
        checked
    }

    /// The author that git has for the agent's own workspace, or else for the service's user.
    pub(super) async fn git_author(&self, id: &AgentId) -> Option<GitAuthor> {
        let workspace = self.0.setup.config.now().agents.get(id).ok()?.setting(|agent| &agent.workspace).cloned();
        let Ok(author) = self.0.native.git.get(format!("{workspace:?}"), async { Ok(ask_git(workspace).await) }).await;
        self.0.native.authors.lock().insert(id.clone(), author.clone());
        author
    }
}

async fn ask_gh(host: GithubHost) -> Result<Secret> {
    let missing = || {
        let ([variable, _], host) = (host.token_variables(), host.as_str());
        Code::GithubCredentialMissing.because(format!("{variable} is unset, and `gh` has no login for {host}"))
    };
    // Looking is far cheaper than a fork that fails, and a machine without `gh` comes here for each command.
    let mut gh = Command::new(which::which("gh").map_err(|_| missing())?);
    gh.args(["auth", "token", "--hostname", host.as_str()]).current_dir("/");
    gh.env("GH_TELEMETRY", "false").env("GH_NO_UPDATE_NOTIFIER", "1");
    // `gh` would print one of these, even one that is meant for another host or purpose.
    for name in TOKEN_VARIABLES {
        gh.env_remove(name);
    }
    let token = output(gh).await.map(|text| Secret::new(text.trim())).filter(|token| profile::is_token(token.expose()));
    token.ok_or_else(missing)
}

/// Reading settings runs nothing that they name.
async fn ask_git(workspace: Option<PathBuf>) -> Option<GitAuthor> {
    let mut git = Command::new("git");
    git.args(["config", "--null", "--get-regexp", r"^user\.(name|email)$"]);
    git.current_dir(workspace.unwrap_or("/".into())).env_remove("GIT_DIR");
    let text = output(git).await?;
    let last = |key| text.rsplit('\0').find_map(|entry| entry.strip_prefix(key)).map(String::from);
    Some(GitAuthor { name: last("user.name\n")?, email: last("user.email\n")? }).filter(GitAuthor::is_valid)
}

/// What a program prints if it succeeds. Its diagnostics can hold tokens and paths, so they are not even read.
async fn output(mut command: Command) -> Option<String> {
    let mut owned =
        OwnedChild::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null())).ok()?;
    let run = async {
        let mut text = String::new();
        owned.child.stdout.take()?.take(MOST_BYTES).read_to_string(&mut text).await.ok()?;
        owned.child.wait().await.ok()?.success().then_some(text)
    };
    tokio::time::timeout(PATIENCE, run).await.ok()?
}
