//! Whether the stored credentials can be opened and have time left, and whether each agent has one for Copilot.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};

use super::{Finding, or_ok};
use crate::config::{Agent, Config, StateDir};
use crate::copilot::auth::{self, Auth, Source, Wishes};
use crate::copilot::process::{Process, ProcessSpec};
use crate::error::{Code, Problem, Result};
use crate::github;
use crate::records::{AuthChoice, AuthProfileId, ConnectionScope, ConnectionSlot, GithubConnection};
use crate::secret::Secret;
use crate::store::{Connection, auth_profiles, connections};
use crate::vault::{Sealed, Vault};

const SOON: SignedDuration = SignedDuration::from_hours(7 * 24);

pub struct Credentials<'a> {
    config: &'a Config,
    state: &'a StateDir,
    vault: Vault,
    profiles: Vec<(AuthProfileId, Sealed)>,
    connections: Vec<GithubConnection>,
    runtime: Option<PathBuf>,
}

impl<'a> Credentials<'a> {
    pub fn read(
        config: &'a Config,
        state: &'a StateDir,
        database: Option<&Connection>,
        runtime: Option<PathBuf>,
    ) -> Result<Self> {
        let profiles = database.map(auth_profiles::tokens).transpose()?.unwrap_or_default();
        let connections = database.map(connections::all).transpose()?.unwrap_or_default();
        Ok(Self { config, state, vault: Vault::peek(&state.secret_key_file())?, profiles, connections, runtime })
    }

    pub async fn check(&self) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.connections.iter().map(|connection| self.connection(connection)));
        findings.extend(self.profiles.iter().filter_map(|(id, _)| Some(self.profile(id).err()?.into())));
        for agent in self.config.agents.all() {
            if self.config.models.choose(agent.model()).is_ok_and(|model| model.provider.is_none()) {
                findings.push(match self.for_copilot(agent).await {
                    Ok(source) => Finding::ok(format!("the agent {} reaches Copilot with {source}", agent.id)),
                    Err(problem) => Finding::error(format!("the agent {}: {}", agent.id, problem.detail), problem.hint),
                });
            }
        }
        for scope in self.config.shared_scopes() {
            if let (ConnectionSlot::Profile(name), None) = (self.config.github_slot(&scope), self.serving(&scope)) {
                findings.push(github::not_connected(&name).into());
            }
        }
        or_ok(findings, "no stored credential is at fault")
    }

    /// Names the credential that the agent's next turn on the subscription would get.
    pub async fn for_copilot(&self, agent: Agent<'_>) -> Result<String> {
        let use_logged_in_user = agent.setting(|agent| &agent.use_logged_in_user) == Some(&true);
        let wishes = Wishes { use_logged_in_user, token: None, profile: agent.setting(|agent| &agent.auth_profile) };
        let (source, token) = match wishes.choose(|name| std::env::var(name).ok()) {
            Source::Ready(Auth::Token { token, profile_id, .. }) => (format!("the token {profile_id}"), token),
            Source::Ready(_) => return self.login(agent).await.map(|()| "the login in its `copilotHome`".into()),
            Source::Profile(AuthChoice::Stored(id)) => (id.purpose(), self.profile(id)?),
            Source::Profile(AuthChoice::SystemConnection) => self.connected(&ConnectionScope::System)?,
            Source::Profile(AuthChoice::AgentConnection) => {
                self.connected(&ConnectionScope::Agent(agent.id.clone()))?
            }
        };
        auth::usable(&token, &source).map(|_| source)
    }

    async fn login(&self, agent: Agent<'_>) -> Result<()> {
        let spec = ProcessSpec { home: agent.copilot_home(self.state), auth: Auth::LoggedInUser, only_for: None };
        if !spec.home.is_dir() {
            return Err(auth::nobody_logged_in());
        }
        let unasked = || Code::CopilotSdkMissing.because("only a working runtime can say whether anyone is logged in");
        let process = Process::start(self.runtime.as_ref().ok_or_else(unasked)?, &spec, &self.config.runtime).await?;
        let confirmed = spec.auth.confirm(&process.connection).await;
        process.stop().await;
        confirmed
    }

    fn profile(&self, id: &AuthProfileId) -> Result<Secret> {
        let (_, sealed) = self.profiles.iter().find(|(stored, _)| stored == id).ok_or_else(|| id.missing())?;
        self.vault.open(&id.purpose(), sealed)
    }

    fn serving(&self, scope: &ConnectionScope) -> Option<&GithubConnection> {
        let slot = self.config.github_slot(scope);
        self.connections.iter().find(|connection| connection.slot == slot)
    }

    fn connected(&self, scope: &ConnectionScope) -> Result<(String, Secret)> {
        let missing = || Code::GithubCredentialMissing.because("its `authProfile` names a connection that is not made");
        let connection = self.serving(scope).ok_or_else(missing)?;
        Ok((name_of(connection), github::stored_token(connection, self.state, &self.vault)?))
    }

    fn connection(&self, connection: &GithubConnection) -> Finding {
        let name = name_of(connection);
        if !self.config.uses_github_slot(&connection.slot) {
            let hint = "Remove it with `hangar github disconnect`, or put its setting back.";
            return Finding::warning(format!("the configuration no longer uses {name}"), hint);
        }
        if let Err(Problem { detail, hint, .. }) = github::stored_token(connection, self.state, &self.vault) {
            return Finding::error(format!("{name}: {detail}"), hint);
        }
        expiry(&name, connection.expires_at, connection.refresh.is_some(), Timestamp::now())
    }
}

fn expiry(name: &str, expires_at: Option<Timestamp>, refreshable: bool, now: Timestamp) -> Finding {
    let Some(end) = expires_at else { return Finding::ok(format!("{name} has no expiry")) };
    let tense = if end <= now { "expired" } else { "expires" };
    let detail = format!("{name} {tense} at {}", end.strftime("%F %R UTC"));
    let reconnect = "Connect it again with `hangar github connect`.";
    match (refreshable, end.duration_since(now)) {
        (true, left) if left.is_positive() => Finding::ok(format!("{detail}, and is refreshed before then")),
        (true, _) => Finding::warning(detail, "Run `hangar github status`, which refreshes it or says why it cannot."),
        (false, left) if left > SOON => Finding::ok(detail),
        (false, left) if left.is_positive() => Finding::warning(detail, reconnect),
        (false, _) => Finding::error(detail, reconnect),
    }
}

fn name_of(connection: &GithubConnection) -> String {
    let place = match &connection.slot {
        ConnectionSlot::Scope(ConnectionScope::System) => "the system connection".into(),
        ConnectionSlot::Scope(ConnectionScope::Agent(agent)) => format!("the connection of the agent {agent}"),
        ConnectionSlot::Scope(ConnectionScope::Personal(person)) => format!("the personal connection of {person}"),
        ConnectionSlot::Profile(name) => format!("the connection in the profile {name}"),
    };
    format!("{place} ({})", connection.account.login)
}

#[cfg(test)]
mod tests {
    use super::super::Severity::{Error, Ok, Warning};
    use super::{SignedDuration, Timestamp, expiry};

    #[test]
    fn only_a_token_that_cannot_be_refreshed_is_warned_of_in_advance() {
        let now = Timestamp::UNIX_EPOCH;
        let severities = |refreshable| {
            [200, 1, 0]
                .map(|hours| expiry("", Some(now + SignedDuration::from_hours(hours)), refreshable, now).severity)
        };
        assert_eq!((severities(true), severities(false)), ([Ok, Ok, Warning], [Ok, Warning, Error]));
    }
}
