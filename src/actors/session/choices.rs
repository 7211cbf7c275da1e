//! Checks what a turn's request chose, and puts it in a form that can be stored.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::access::{Scope, Writable};
use crate::config::{Agent, Config, Limits, ModelChoice};
use crate::copilot::auth;
use crate::error::{Code, Result};
use crate::messages::Core;
use crate::records::{ModelObject, ModelRequest, NewTurn, Payer, Session, TurnSettings, TurnToken};
use crate::secret::Secret;

const PROVIDER_PURPOSE: &str = "the turn's `model`";

/// The model's name, and the rest of the turn's settings.
pub fn settle(
    core: &Core,
    Writable { session, caller, follows, .. }: &Writable,
    request: &NewTurn,
) -> Result<(String, TurnSettings)> {
    let config = core.config();
    let agent = config.agents.get(&session.agent)?;
    let (name, object) = match &request.model {
        Some(ModelRequest::Object(object)) => (format!("{}/{}", object.provider, object.id), Some(object)),
        Some(ModelRequest::Name(name)) => (name.clone(), None),
        None => (session.model.as_deref().unwrap_or(agent.model()).into(), None),
    };
    Limits::check_name("model", Some(&name))?;
    Limits::check_name("profileId", request.profile_id.as_deref())?;
    Limits::check_name("profileVersion", request.profile_version.as_deref())?;
    let NewTurn { use_logged_in_user, git_hub_token, copilot_home, .. } = request;
    let has_own_way =
        object.is_some() || use_logged_in_user.is_some() || git_hub_token.is_some() || copilot_home.is_some();
    let follows = follows.as_deref().filter(|last| last.has_own_way() && request.model.is_none() && !has_own_way);
    if has_own_way || follows.is_some() {
        caller.require(Scope::Admin)?;
    }
    let provider = object.map(|object| provider_settings(object)).transpose()?.flatten();
    let settings = TurnSettings {
        tools: request.tools.clone(),
        reasoning_effort: request.reasoning_effort,
        use_logged_in_user: *use_logged_in_user,
        publication: request.publication.clone(),
        token: token(core, request)?,
        copilot_home: copilot_home.as_ref().map(|home| apart_from_workspaces(core, session, home)).transpose()?,
        provider: provider.map(|provider| core.vault.seal(PROVIDER_PURPOSE, &provider)),
        instructions: request.instructions.clone(),
        fingerprint: request.fingerprint.clone(),
    };
    let settings = match follows.cloned() {
        Some(TurnSettings { use_logged_in_user, token, copilot_home, provider, .. }) => {
            TurnSettings { use_logged_in_user, token, copilot_home, provider, ..settings }
        }
        None => settings,
    };
    request.instructions.iter().try_for_each(|text| config.limits.check_instructions(text))?;
    config.limits.check_attachments(&request.attachments)?;
    let choice = model(core, &config, agent, &name, &settings)?;
    if name != agent.model()
        && !caller.has(Scope::Admin)
        && escapes_budget(core, &choice, &Payer::new(session, &caller.id))
    {
        return Err(Code::Forbidden
            .because(format!("{name} has no price, so a budget in dollars could not count it"))
            .hint("Choose another model, or have the operator give this one a `cost`."));
    }
    let can_see = choice.has_vision();
    match request.attachments.iter().find(|file| !can_see && file.label.mime_type.starts_with("image/")) {
        Some(image) => Err(Code::InvalidRequest
            .because(format!("{} is an image, which {name} cannot see", image.label.name))
            .hint("Choose another model, or give this one `input: [\"text\", \"image\"]` in its provider's `models`.")),
        None => Ok((name, settings)),
    }
}

pub fn model(core: &Core, config: &Config, agent: Agent, name: &str, settings: &TurnSettings) -> Result<ModelChoice> {
    let Some(sealed) = &settings.provider else { return Ok(agent.limit(config.models.choose(name)?)) };
    let choice = config.models.choose_with(name, &core.vault.open(PROVIDER_PURPOSE, sealed)?)?;
    choice.provider.iter().flat_map(|provider| provider.headers.values()).for_each(|value| core.secrets.add(value));
    Ok(agent.limit(choice))
}

/// A provider takes any id, such as an alias of a priced model, and one with no `cost` is counted as free.
fn escapes_budget(core: &Core, choice: &ModelChoice, payer: &Payer) -> bool {
    let charges = choice.provider.iter().flat_map(|provider| &provider.models).any(|model| model.cost.is_some());
    charges
        && choice.model.cost.is_none()
        && core.config().budgets.values().any(|budget| budget.limits_dollars_of(payer))
}

/// What the object says of its provider, as JSON, if anything.
fn provider_settings(object: &ModelObject) -> Result<Option<Secret>> {
    let ModelObject { provider, api, base_url, headers, auth_header, .. } = object;
    if provider.contains('/') {
        return Err(Code::InvalidRequest.because("`model.provider` cannot contain `/`"));
    }
    let is_plain = api.is_none() && base_url.is_none() && headers.is_none() && auth_header.is_none();
    let headers: serde_json::Map<_, _> =
        headers.iter().flatten().map(|(name, value)| (name.clone(), value.0.expose().into())).collect();
    let base_url = base_url.as_ref().map(|url| url.0.expose());
    let settings = json!({ "api": api, "baseUrl": base_url, "headers": headers, "authHeader": auth_header });
    Ok((!is_plain).then(|| Secret::new(settings.to_string())))
}

fn token(core: &Core, request: &NewTurn) -> Result<Option<TurnToken>> {
    match (&request.git_hub_token, request.profile_id.clone(), request.profile_version.clone()) {
        (None, None, None) => Ok(None),
        (Some(token), Some(profile_id), Some(profile_version))
            if !profile_id.is_empty() && !profile_version.is_empty() =>
        {
            let token = core.vault.seal(TurnToken::PURPOSE, &auth::usable(&token.0, "`gitHubToken`")?);
            Ok(Some(TurnToken { token, profile_id, profile_version }))
        }
        _ => Err(Code::InvalidRequest.because("`gitHubToken`, `profileId` and `profileVersion` go together")),
    }
}

/// The runtime trusts its home, so no agent's tools may reach it.
fn apart_from_workspaces(core: &Core, session: &Session, home: &Path) -> Result<PathBuf> {
    let config = core.config();
    let configured =
        config.agents.all().filter_map(|agent| agent.setting(|agent| &agent.workspace)?.canonicalize().ok());
    let mut workspaces = configured.chain([session.workspace.path.clone()]);
    let invalid = |why| Code::InvalidRequest.because(format!("`copilotHome` {why}"));
    let found =
        home.canonicalize().ok().filter(|found| home.is_absolute() && found.is_dir() && found.to_str().is_some());
    match found.ok_or_else(|| invalid("is not the absolute path of a folder"))? {
        home if workspaces.any(|workspace| home.starts_with(&workspace) || workspace.starts_with(&home)) => {
            Err(invalid("overlaps a workspace"))
        }
        home => Ok(home),
    }
}
