//! Hands out tokens: to a turn's commands, to a publication and to the Copilot runtime.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::managed::{Hold, Managed};
use super::{Fault, Freshness, Github, Selection, Token, profile};
use crate::config::Config;
use crate::error::{Code, Result};
use crate::files::off_thread;
use crate::records::{AgentId, ConnectionScope, GitAuthor, GithubAccount, UserId};
use crate::secret::Secret;

/// A refresh is about to kill the token in the profile, so its first moments are worth waiting out.
const PROMPT_REFRESH: Duration = Duration::from_secs(2);

/// An agent's identity as it was when a turn began. Later selections do not change it.
#[derive(Clone)]
pub struct Pinned {
    github: Github,
    agent: AgentId,
    selection: Option<Selection>,
    hold: Hold,
    /// The turn began as another account, and was parked.
    is_replacement: bool,
}

/// What a command is launched with.
#[derive(Clone)]
pub struct Credential {
    pub token: Token,
    /// None for the native identity.
    pub profile: Option<PathBuf>,
    pub author: Option<GitAuthor>,
    pub hold: Hold,
}

#[derive(Clone, Copy)]
pub enum Publisher<'a> {
    Shared(&'a AgentId),
    Personal(&'a UserId),
}

/// A token that GitHub has just accepted as this account's.
pub struct Verified {
    pub token: Token,
    pub account: GithubAccount,
    pub author: GitAuthor,
    pub hold: Hold,
}

impl Pinned {
    /// Tells accounts apart, and outlasts a refresh or a reconnection.
    pub fn account(&self) -> String {
        match &self.selection {
            None => "native".into(),
            Some(it) => it.managed.as_ref().map(|managed| managed.record().account.id.to_string()).unwrap_or_default(),
        }
    }

    /// For a turn that has already acted as this account, if as any.
    pub fn following(self, account: Option<&str>) -> Self {
        Self { is_replacement: account.is_some_and(|account| account != self.account()), ..self }
    }

    pub fn is_managed(&self) -> bool {
        self.selection.is_some()
    }

    /// Whether it is the agent's own override, and not an identity that other agents have too.
    pub fn is_agents_own(&self, config: &Config) -> bool {
        let own = config.agents.entries.get(&self.agent).and_then(|own| own.tools.github.profile_id.as_ref());
        let is_own = |it: &Selection| it.scope != ConnectionScope::System && it.profile_id.as_ref() == own;
        self.selection.as_ref().is_some_and(is_own)
    }

    /// Reads and checks the profile now, without asking GitHub. None where the native identity has no token.
    pub async fn credential(&self) -> Result<Option<Credential>> {
        if self.is_replacement {
            let problem =
                Code::GithubIdentityUnavailable.because("the agent's GitHub account changed while this turn waited");
            return Err(problem.hint("End the turn. The next one acts as the new account."));
        }
        let Some(selection) = &self.selection else { return Ok(self.native().await) };
        let managed = selection.managed()?;
        let token = self.github.live_token(managed).await?;
        let author = Some(self.github.author(&selection.scope, &managed.record().account));
        Ok(Some(Credential { token, profile: Some(managed.folder.clone()), author, hold: self.hold.clone() }))
    }

    async fn native(&self) -> Option<Credential> {
        let token = self.github.native_token_for_command().await?;
        let of_account = || Some(self.github.0.native.finding.lock().clone()?.holder.ok()?.account.noreply_author());
        let author = self.github.git_author(&self.agent).await.or_else(of_account);
        Some(Credential { token, profile: None, author, hold: Hold::default() })
    }
}

impl Github {
    pub fn pin(&self, agent: &AgentId) -> Pinned {
        let selection = self.effective(agent);
        Pinned {
            github: self.clone(),
            agent: agent.clone(),
            hold: self.hold_selected(selection.as_ref()),
            selection,
            is_replacement: false,
        }
    }

    /// Holds whatever is connected to the scope now.
    pub fn hold(&self, scope: &ConnectionScope) -> Hold {
        self.hold_selected(self.selection(scope).as_ref())
    }

    fn hold_selected(&self, selection: Option<&Selection>) -> Hold {
        let managed = selection.and_then(|selection| selection.managed.as_ref());
        managed.map(|managed| Hold::on(managed, &self.0.wake)).unwrap_or_default()
    }

    /// Looks the credential up afresh, and has GitHub confirm whose it is.
    pub async fn verified(&self, publisher: Publisher<'_>) -> Result<Verified> {
        let selection = match publisher {
            Publisher::Personal(person) => self.selected(&ConnectionScope::Personal(person.clone()))?,
            Publisher::Shared(agent) => match self.effective(agent) {
                Some(selection) => selection,
                None => return self.verified_native(agent).await,
            },
        };
        let managed = selection.managed()?;
        // A refresh that is due goes first, or the hold would put it off into the middle of the work.
        self.refresh_if_due(managed);
        let hold = Hold::on(managed, &self.0.wake);
        let (token, account) = self.check(managed, Freshness::Now).await?;
        let author = self.author(&selection.scope, &account);
        Ok(Verified { token, account, author, hold })
    }

    async fn verified_native(&self, agent: &AgentId) -> Result<Verified> {
        let (token, holder) = self.check_native(Freshness::Now).await?;
        let author = self.git_author(agent).await.unwrap_or_else(|| holder.account.noreply_author());
        Ok(Verified { token, account: holder.account, author, hold: Hold::default() })
    }

    /// A shared connection's token, and a version that changes whenever the token does.
    pub async fn current_token(&self, scope: &ConnectionScope) -> Result<(Secret, String)> {
        if matches!(scope, ConnectionScope::Personal(_)) {
            return Err(Code::Forbidden.because("a personal connection serves only its owner's publications"));
        }
        let Token { secret, .. } = self.live_token(self.selected(scope)?.managed()?).await?;
        let version = secret.fingerprint();
        Ok((secret, version))
    }

    async fn live_token(&self, managed: &Arc<Managed>) -> Result<Token> {
        self.refresh_if_due(managed);
        let first_try = {
            let state = managed.state.borrow();
            state.refreshing_since.filter(|_| state.setback.is_none())
        };
        if let Some(since) = first_try {
            tokio::time::timeout_at(since + PROMPT_REFRESH, managed.settled()).await.ok();
        }
        self.read(managed).await
    }

    /// The token in the profile.
    pub(super) async fn read(&self, managed: &Managed) -> Result<Token> {
        self.bound_host()?;
        managed.state.borrow().record.usable()?;
        let folder = managed.folder.clone();
        let read = off_thread(move || profile::read(&folder)).await;
        let secret = read.inspect_err(|problem| managed.note(Err(problem.clone())))?;
        managed.mask(&secret, &self.0.setup.secrets);
        Ok(super::dotcom(secret))
    }

    /// Asks GitHub whose the profile's token is. One that it rejects is refreshed, and tried once more.
    pub(super) async fn check(&self, managed: &Arc<Managed>, freshness: Freshness) -> Result<(Token, GithubAccount)> {
        let mut checked = self.check_once(managed, freshness).await;
        if checked.as_ref().is_err_and(|problem| problem.code == Code::GithubUnauthorized) {
            checked = self.check_once(managed, freshness).await;
        }
        managed.note(checked.clone().map(drop));
        checked
    }

    async fn check_once(&self, managed: &Arc<Managed>, freshness: Freshness) -> Result<(Token, GithubAccount)> {
        self.refresh_if_due(managed);
        managed.settled().await;
        let record = managed.record();
        let token = self.read(managed).await?;
        let reconnect = |why| Err(Code::GithubReconnectRequired.because(format!("{}'s {why}", record.account.login)));
        match self.holder(&token, freshness).await {
            Ok(holder) if holder.account.id == record.account.id => Ok((token, holder.account)),
            Ok(_) => reconnect("profile holds another account's token"),
            Err(Fault::Unauthorized) if record.refresh.is_none() => reconnect("token has expired or been revoked"),
            Err(Fault::Unauthorized) => {
                managed.state.send_modify(|state| state.rejected |= state.record.version == record.version);
                self.0.wake.notify_one();
                let setback = managed.state.borrow().setback.as_ref().map(|setback| setback.problem.clone());
                Err(setback.unwrap_or_else(|| Fault::Unauthorized.into()))
            }
            Err(fault) => Err(fault.into()),
        }
    }

    pub(super) fn author(&self, scope: &ConnectionScope, account: &GithubAccount) -> GitAuthor {
        let config = self.0.setup.config.now();
        let configured = config.github_setting(scope, |tools| &tools.git_author);
        configured.cloned().unwrap_or_else(|| account.noreply_author())
    }
}
