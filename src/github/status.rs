//! What is known of each identity: as last prepared, for a turn, or checked now, for a person.

use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};

use super::{Freshness, Github, Selection};
use crate::error::{Code, Problem};
use crate::records::{AgentId, ConnectionScope, GithubStatus, Identity, IdentitySource, IdentityState, UserId};

/// How long status waits for GitHub before it says `unverified`.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn unchecked() -> Problem {
    Code::GithubUnreachable.because("GitHub has not yet confirmed the credential").hint("Look again in a moment.")
}

impl Github {
    /// The agent's effective identity, from memory.
    pub fn prepared(&self, agent: &AgentId) -> Identity {
        self.effective(agent).map_or_else(|| self.describe_native(agent), |selection| self.describe(&selection))
    }

    /// Checks every identity that some agent uses.
    pub async fn prepare(&self) {
        let agents = self.0.setup.config.now().agents.ids();
        join_all(agents.iter().map(|agent| self.check_effective(agent))).await;
    }

    /// Resolves after a connection has been made or removed.
    pub async fn selection_changed(&self) {
        self.0.reselected.notified().await;
    }

    pub async fn status(&self, agent: &AgentId, person: Option<&UserId>) -> GithubStatus {
        let configured = async |scope: Option<ConnectionScope>| {
            let selection = self.selection(&scope?)?;
            let in_time = tokio::time::timeout(PATIENCE, self.check_selection(&selection)).await.is_ok();
            Some(doubt(self.describe(&selection), in_time))
        };
        let native = self.effective(agent).is_none().then_some(async {
            let in_time = tokio::time::timeout(PATIENCE, self.check_effective(agent)).await.is_ok();
            doubt(self.describe_native(agent), in_time)
        });
        let (native, system, own, personal) = tokio::join!(
            OptionFuture::from(native),
            configured(Some(ConnectionScope::System)),
            configured(Some(ConnectionScope::Agent(agent.clone()))),
            configured(person.cloned().map(ConnectionScope::Personal)),
        );
        let effective = own.clone().or(system.clone()).or(native).unwrap_or_else(|| self.prepared(agent));
        GithubStatus { effective, system, agent: own, personal }
    }

    async fn check_effective(&self, agent: &AgentId) {
        match self.effective(agent) {
            Some(selection) => self.check_selection(&selection).await,
            None if self.check_native(Freshness::Recent).await.is_ok() => drop(self.git_author(agent).await),
            None => {}
        }
    }

    async fn check_selection(&self, selection: &Selection) {
        if let Some(managed) = &selection.managed {
            self.check(managed, Freshness::Recent).await.ok();
        }
    }

    pub(super) fn describe(&self, selection: &Selection) -> Identity {
        let source = match selection.scope {
            ConnectionScope::System => IdentitySource::System,
            ConnectionScope::Agent(_) => IdentitySource::Agent,
            ConnectionScope::Personal(_) => IdentitySource::Personal,
        };
        let state = selection.managed().map(|managed| managed.state.borrow());
        let health = state.as_ref().map_err(Problem::clone).and_then(|state| {
            self.bound_host().and_then(|()| state.record.usable()).and_then(|()| state.finding.clone())
        });
        let identity = Identity { profile_id: selection.profile_id.clone(), ..self.bare(source, health.err()) };
        let Ok(state) = state else { return identity };
        let record = &state.record;
        Identity {
            kind: Some(record.kind),
            login: Some(record.account.login.clone()),
            account_id: Some(record.account.id),
            expires_at: record.expires_at,
            refreshable: record.refresh.is_some(),
            scopes: record.scopes.clone(),
            author: Some(self.author(&selection.scope, &record.account)),
            problem: identity.problem.or_else(|| state.setback.as_ref().map(|setback| setback.problem.clone())),
            ..identity
        }
    }

    fn describe_native(&self, agent: &AgentId) -> Identity {
        let finding = self.0.native.finding.lock().clone();
        let Some(finding) = finding else { return self.bare(IdentitySource::Native, Some(unchecked())) };
        let identity =
            Identity { kind: finding.kind, ..self.bare(IdentitySource::Native, finding.holder.clone().err()) };
        let Ok(holder) = finding.holder else { return identity };
        let of_git = self.0.native.authors.lock().get(agent).cloned().flatten();
        Identity {
            author: Some(of_git.unwrap_or_else(|| holder.account.noreply_author())),
            login: Some(holder.account.login),
            account_id: Some(holder.account.id),
            expires_at: holder.expires_at,
            scopes: holder.scopes,
            ..identity
        }
    }

    fn bare(&self, source: IdentitySource, problem: Option<Problem>) -> Identity {
        let state = match problem.as_ref().map(|problem| problem.code) {
            None if source == IdentitySource::Native => IdentityState::Native,
            None => IdentityState::Connected,
            Some(Code::GithubCredentialMissing) => IdentityState::Missing,
            Some(Code::GithubIdentityUnavailable | Code::SecretKeyWrong) => IdentityState::ConfiguredUnavailable,
            Some(Code::GithubReconnectRequired) => IdentityState::ReconnectRequired,
            Some(Code::GithubRateLimited) => IdentityState::RateLimited,
            Some(_) => IdentityState::Unverified,
        };
        Identity {
            state,
            source,
            host: self.api().host().as_str().into(),
            kind: None,
            profile_id: None,
            login: None,
            account_id: None,
            expires_at: None,
            refreshable: false,
            scopes: Vec::new(),
            author: None,
            problem,
        }
    }
}

/// An earlier success is not passed off as this check's.
fn doubt(identity: Identity, checked_in_time: bool) -> Identity {
    match identity.state {
        IdentityState::Connected | IdentityState::Native if !checked_in_time => {
            Identity { state: IdentityState::Unverified, problem: Some(unchecked()), ..identity }
        }
        _ => identity,
    }
}
