//! Gathers what the credential order needs from the turn, the agent and the store, and says which process fits.

use crate::config::{Agent, ModelChoice};
use crate::copilot::auth::{self, Auth, Source, Wishes};
use crate::copilot::process::ProcessSpec;
use crate::error::{Problem, Result};
use crate::files::off_thread;
use crate::github::Hold;
use crate::messages::Core;
use crate::records::{AuthChoice, AuthProfileId, ConnectionScope, TurnSettings, TurnToken};
use crate::secret::{Secret, digest};
use crate::store::{Connection, auth_profiles};
use crate::vault::Vault;

const SYSTEM_CONNECTION: &str = "github:system";
const AGENT_CONNECTION: &str = "github:agent";

pub async fn for_model(
    core: &Core,
    agent: Agent<'_>,
    settings: &TurnSettings,
    model: &ModelChoice,
) -> Result<ProcessSpec> {
    if let Some(home) = settings.copilot_home.clone() {
        let state = core.state.clone();
        off_thread(move || state.note_turn_home(&home)).await?;
    }
    match model.provider {
        Some(_) => Ok(offline(core, agent, settings)),
        None => subscribed(core, agent, settings).await,
    }
}

/// The process for the agent's custom providers.
pub fn offline(core: &Core, agent: Agent, settings: &TurnSettings) -> ProcessSpec {
    let home = settings.copilot_home.clone().unwrap_or_else(|| agent.copilot_home(&core.state));
    ProcessSpec { home, auth: Auth::Offline, only_for: None }
}

/// The process for the agent's Copilot subscription.
pub async fn subscribed(core: &Core, agent: Agent<'_>, settings: &TurnSettings) -> Result<ProcessSpec> {
    let token = settings.token.as_ref().map(|given| turn_token(core, given)).transpose()?;
    let agent_is_logged_in = token.is_none() && agent.setting(|agent| &agent.use_logged_in_user) == Some(&true);
    let wishes = Wishes {
        use_logged_in_user: settings.use_logged_in_user.unwrap_or(agent_is_logged_in),
        token,
        profile: agent.setting(|agent| &agent.auth_profile),
    };
    let config = core.config();
    // On GitHub Enterprise Cloud, `gh`'s variables hold that host's token, which github.com's Copilot must not get.
    let host = &config.gateway.github.host;
    let is_elsewhere =
        host.is_enterprise_cloud() && !config.runtime.env.values().any(|it| it.expose().contains(host.as_str()));
    let is_foreign = |name: &str| is_elsewhere && matches!(name, "GH_TOKEN" | "GITHUB_TOKEN");
    let auth = match wishes.choose(|name| std::env::var(name).ok().filter(|_| !is_foreign(name))) {
        Source::Ready(auth) => auth,
        Source::Profile(AuthChoice::Stored(id)) => Auth::of_profile(id.as_str().into(), profile_token(core, id).await?),
        Source::Profile(AuthChoice::SystemConnection) => {
            connected(core, SYSTEM_CONNECTION, ConnectionScope::System).await?
        }
        Source::Profile(AuthChoice::AgentConnection) => {
            connected(core, AGENT_CONNECTION, ConnectionScope::Agent(agent.id.clone())).await?
        }
    };
    if let Auth::Token { token, profile_id, .. } = &auth {
        auth::usable(token, &format!("the token {profile_id}"))?;
    }
    Ok(ProcessSpec { auth, ..offline(core, agent, settings) })
}

fn turn_token(core: &Core, given: &TurnToken) -> Result<Auth> {
    let token = core.vault.open(TurnToken::PURPOSE, &given.token)?;
    // Two tokens never share a process, whatever versions their senders give them.
    let profile_version = digest([&given.profile_version, token.expose()]);
    Ok(Auth::Token { token, profile_id: given.profile_id.clone(), profile_version })
}

/// A refresh changes the version, so the next turn gets a process with the new token.
async fn connected(core: &Core, name: &str, scope: ConnectionScope) -> Result<Auth> {
    let (token, profile_version) = core.github.current_token(&scope).await.map_err(|problem| Problem {
        detail: format!("the agent's `authProfile` is {name}: {}", problem.detail),
        ..problem
    })?;
    Ok(Auth::Token { token, profile_id: name.into(), profile_version })
}

/// Holds the connection that a process signs in with, which need not be the one that the agent acts as.
pub fn hold(core: &Core, agent: Agent, process: &ProcessSpec) -> Option<Hold> {
    let Auth::Token { profile_id, .. } = &process.auth else { return None };
    match profile_id.as_str() {
        SYSTEM_CONNECTION => Some(core.github.hold(&ConnectionScope::System)),
        AGENT_CONNECTION => Some(core.github.hold(&ConnectionScope::Agent(agent.id.clone()))),
        _ => None,
    }
}

async fn profile_token(core: &Core, id: &AuthProfileId) -> Result<Secret> {
    let wanted = id.clone();
    let sealed =
        core.db.read(move |connection| auth_profiles::token(connection, &wanted)).await?.ok_or_else(|| id.missing())?;
    core.vault.open(&id.purpose(), &sealed)
}

/// Opens each stored token, so that it is masked before its first use. With a wrong key, the rest of Hangar still works.
pub fn mask_stored(connection: &Connection, vault: &Vault) -> Result<()> {
    for (id, sealed) in auth_profiles::tokens(connection)? {
        if let Err(problem) = vault.open(&id.purpose(), &sealed) {
            tracing::error!(%problem, hint = problem.hint, "cannot use an auth profile");
        }
    }
    Ok(())
}
