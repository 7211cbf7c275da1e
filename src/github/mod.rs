//! GitHub identities: which one an agent has, and the handle through which its token is reached.
//!
//! The connections are loaded before anything runs and are then kept in memory, so choosing an identity waits on
//! nothing, and a managed one can never be mistaken for the native one.

mod api;
mod credential;
mod managed;
mod measure;
mod memo;
mod native;
mod oauth;
mod previews;
pub mod profile;
pub mod pulls;
mod refresh;
pub mod repositories;
mod sign_in;
mod status;
mod threads;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use api::{Api, Fault, Token};
pub use credential::{Credential, Pinned, Publisher, Verified};
pub use managed::Hold;
use managed::Managed;
pub use native::TOKEN_VARIABLES;
use oauth::Holder;
pub use previews::{FoundRepository, Preview};
pub use sign_in::{Connect, Flow};

use crate::config::{GithubHost, LiveConfig, StateDir};
use crate::error::{Code, OrProblem, Problem, Result};
use crate::net::GuardedClient;
use crate::records::{AgentId, ConnectionId, ConnectionScope, ConnectionSlot, GithubAccount, GithubConnection, UserId};
use crate::secret::{Secret, Secrets};
use crate::store::{Job, Tx};
use crate::vault::Vault;

pub type Environment = Box<dyn Fn(&str) -> Option<Secret> + Send + Sync>;

/// What the identities need from outside.
pub struct Setup {
    pub config: LiveConfig,
    pub state: StateDir,
    pub client: GuardedClient,
    pub vault: Vault,
    pub secrets: Secrets,
    /// Hands a write to the store.
    pub commit: Box<dyn Fn(Job) -> Result<()> + Send + Sync>,
    /// The wall clock.
    pub clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    /// Reads the variables that may hold a native token.
    pub environment: Environment,
}

#[derive(Clone)]
pub struct Github(Arc<Shared>);

struct Shared {
    setup: Setup,
    api: Api,
    connections: RwLock<HashMap<ConnectionSlot, Arc<Managed>>>,
    native: native::Native,
    holders: memo::Memo<Holder, Fault>,
    previews: memo::Memo<Preview, Fault>,
    sign_ins: sign_in::SignIns,
    /// A refresh may have become due.
    wake: Arc<Notify>,
    reselected: Notify,
    stopping: CancellationToken,
    /// For work that must outlast its caller's thread.
    runtime: tokio::runtime::Handle,
}

/// Whether a lookup from the last minute will do.
#[derive(Clone, Copy)]
enum Freshness {
    Recent,
    Now,
}

/// A scope that has a managed identity, usable or not.
#[derive(Clone)]
struct Selection {
    scope: ConnectionScope,
    profile_id: Option<String>,
    /// None for a pinned profile that nobody has connected.
    managed: Option<Arc<Managed>>,
}

impl Selection {
    fn managed(&self) -> Result<&Arc<Managed>> {
        self.managed.as_ref().ok_or_else(|| not_connected(self.profile_id.as_deref().unwrap_or_default()))
    }
}

pub fn not_connected(profile: &str) -> Problem {
    Code::GithubIdentityUnavailable
        .because(format!("`tools.github.profileId` names the profile {profile}, which is not connected"))
        .hint("Fill it with `hangar github connect`, adding `--agent ID` for an agent's, or remove the setting.")
}

/// A connection's access token, if all that is stored of it is usable. GitHub is not asked.
pub fn stored_token(connection: &GithubConnection, state: &StateDir, vault: &Vault) -> Result<Secret> {
    connection.usable()?;
    for sealed in connection.refresh.iter().flat_map(|grant| &grant.token) {
        vault.open(&connection.purpose(), sealed)?;
    }
    profile::read(&state.github_profiles().join(connection.id.as_str()))
}

impl Github {
    /// Reads the stored connections' profiles, and removes the retired ones. It runs no program and calls no host.
    pub fn load(setup: Setup, stored: Vec<GithubConnection>) -> Self {
        let config = setup.config.now();
        let settings = &config.gateway.github;
        let api = Api::new(setup.client.clone(), settings.host.clone(), &settings.endpoints);
        profile::remove_retired(&setup.state.github_profiles(), |name| stored.iter().any(|it| it.id.as_str() == name));
        let github = Self(Arc::new(Shared {
            setup,
            api,
            connections: RwLock::default(),
            native: Default::default(),
            holders: Default::default(),
            previews: Default::default(),
            sign_ins: Default::default(),
            wake: Arc::default(),
            reselected: Notify::new(),
            stopping: CancellationToken::new(),
            runtime: tokio::runtime::Handle::current(),
        }));
        // Each token is masked from the start, not from its first use.
        github.environment_token();
        for record in stored {
            let managed = github.manage(record.clone(), Err(status::unchecked()));
            match profile::read(&managed.folder) {
                Ok(token) => managed.mask(&token, &github.0.setup.secrets),
                Err(problem) => managed.note(Err(problem)),
            }
            for sealed in record.refresh.iter().flat_map(|grant| grant.token.iter().chain(&grant.undelivered)) {
                if let Err(problem) = github.unseal(&managed, sealed) {
                    tracing::error!(%problem, hint = problem.hint, "cannot refresh a GitHub connection");
                }
            }
            github.retire_if_unused(&record.slot, &managed);
            github.0.connections.write().insert(record.slot, managed);
        }
        github
    }

    /// After a reload, which may have changed the agents and the profiles that they pin.
    pub fn reconsider(&self) {
        self.0.connections.read().iter().for_each(|(slot, managed)| self.retire_if_unused(slot, managed));
        self.note_selection();
    }

    fn retire_if_unused(&self, slot: &ConnectionSlot, managed: &Managed) {
        let is_unused = !self.0.setup.config.now().uses_github_slot(slot);
        if is_unused {
            let hint = "`hangar github disconnect` removes it.";
            tracing::warn!(?slot, hint, "the configuration no longer uses a GitHub connection");
        }
        managed.state.send_modify(|state| state.retired = is_unused);
    }

    pub fn api(&self) -> &Api {
        &self.0.api
    }

    /// The account that a person has proved to be theirs.
    pub fn account_of(&self, person: &UserId) -> Option<GithubAccount> {
        Some(self.selection(&ConnectionScope::Personal(person.clone()))?.managed?.record().account)
    }

    /// It changes when the person connects again.
    pub fn connection_of(&self, person: &UserId) -> Option<ConnectionId> {
        Some(self.selection(&ConnectionScope::Personal(person.clone()))?.managed?.record().id)
    }

    /// Where several people have proved the same account, the first to do so.
    pub fn person_with(&self, account_id: u64) -> Option<UserId> {
        let records = self.all().into_iter().map(|managed| managed.record());
        let owners = records.filter_map(|record| match record.slot {
            ConnectionSlot::Scope(ConnectionScope::Personal(person)) if record.account.id == account_id => {
                Some((record.id, person))
            }
            _ => None,
        });
        owners.min().map(|(_, person)| person)
    }

    /// None means the native identity.
    fn effective(&self, agent: &AgentId) -> Option<Selection> {
        self.selection(&ConnectionScope::Agent(agent.clone())).or_else(|| self.selection(&ConnectionScope::System))
    }

    fn selection(&self, scope: &ConnectionScope) -> Option<Selection> {
        let slot = self.slot(scope);
        let managed = self.0.connections.read().get(&slot).cloned();
        let profile_id = if let ConnectionSlot::Profile(id) = slot { Some(id) } else { None };
        (managed.is_some() || profile_id.is_some()).then(|| Selection { scope: scope.clone(), profile_id, managed })
    }

    fn selected(&self, scope: &ConnectionScope) -> Result<Selection> {
        self.selection(scope).ok_or_else(|| Code::GithubCredentialMissing.because("no account is connected there"))
    }

    fn slot(&self, scope: &ConnectionScope) -> ConnectionSlot {
        self.0.setup.config.now().github_slot(scope)
    }

    fn select(&self, slot: ConnectionSlot, managed: Option<Arc<Managed>>) {
        let old = match managed {
            Some(managed) => self.0.connections.write().insert(slot, managed),
            None => self.0.connections.write().remove(&slot),
        };
        old.inspect(|old| old.state.send_modify(|state| state.retired = true));
        self.note_selection();
    }

    fn note_selection(&self) {
        self.forget_lookups();
        self.0.wake.notify_one();
        self.0.reselected.notify_one();
    }

    fn manage(&self, record: GithubConnection, finding: Result<()>) -> Arc<Managed> {
        let folder = self.0.setup.state.github_profiles().join(record.id.as_str());
        Managed::new(record, folder, finding)
    }

    fn all(&self) -> Vec<Arc<Managed>> {
        self.0.connections.read().values().cloned().collect()
    }

    /// Connections are github.com's, and are of no use while Hangar works with another host.
    fn bound_host(&self) -> Result<()> {
        let host = self.api().host();
        if host.is_dotcom() {
            return Ok(());
        }
        let ([variable, _], host) = (host.token_variables(), host.as_str());
        let why = format!("a connection is for github.com, and `gateway.github.host` is {host}");
        let hint = format!("Leave it disconnected, and set {variable} or run `gh auth login --hostname {host}`.");
        Err(Code::GithubIdentityUnavailable.because(why).hint(hint))
    }

    async fn holder(&self, token: &Token, freshness: Freshness) -> Result<Holder, Fault> {
        let (api, key, token) = (self.api().clone(), token.secret.fingerprint(), token.clone());
        let lookup = async move { api.holder(&token).await };
        match freshness {
            Freshness::Recent => self.0.holders.get(key, lookup).await,
            Freshness::Now => lookup.await,
        }
    }

    fn forget_lookups(&self) {
        self.0.holders.clear();
        self.0.native.gh.clear();
    }

    async fn commit(&self, write: impl FnOnce(&mut Tx) -> Result<()> + Send + 'static) -> Result<()> {
        let (job, result) = Job::new(write);
        (self.0.setup.commit)(job)?;
        result.await.or_problem(Code::OutcomeUnknown, "the store stopped before it answered")?
    }

    fn now(&self) -> Timestamp {
        (self.0.setup.clock)()
    }
}

fn dotcom(secret: Secret) -> Token {
    Token { host: GithubHost::default(), secret }
}
