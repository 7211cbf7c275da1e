//! Making a session: who may, where it works, and its checkout.

use jiff::Timestamp;

use crate::access::Scope;
use crate::checkouts::{self, Source};
use crate::config::Limits;
use crate::error::{Code, Result};
use crate::files::off_thread;
use crate::messages::Core;
use crate::messages::registry::CreateSession;
use crate::records::{AgentId, Idempotency, Session, SessionId, WorkspaceKind};
use crate::store::{Created, sessions};
use crate::{git, workspace};

pub async fn create(core: Core, CreateSession { caller, request, idempotency }: CreateSession) -> Result<Session> {
    if request.workspace_path.is_some() {
        caller.require(Scope::Admin)?;
    }
    Limits::check_name("title", request.title.as_deref())?;
    Limits::check_name("model", request.model.as_deref())?;
    if request.workspace_path.is_some() && request.repository.is_some() {
        return Err(Code::InvalidRequest.because("give `repository` or `workspacePath`, not both"));
    }
    let (config, state, base) = (core.config(), core.state.clone(), request.base.clone());
    let planned = off_thread(move || {
        let (id, agent_id) = (SessionId::generate(), request.agent.unwrap_or_else(AgentId::main));
        caller.require_agent(&agent_id)?;
        let agent = config.agents.get(&agent_id)?;
        request.model.as_deref().map(|model| config.models.choose(model)).transpose()?;
        let named = request.repository.as_deref().map(|name| Source::named(name, &caller, agent)).transpose()?;
        let home = agent.setting(|agent| &agent.workspace).filter(|_| request.workspace_path.is_none());
        let home = home.filter(|folder| git::is_checkout(folder)).and_then(|folder| folder.canonicalize().ok());
        let workspace = match caller.requires_sandbox() || named.is_some() || home.is_some() {
            true => workspace::private(&id, &state),
            false => workspace::choose(&id, request.workspace_path.as_deref(), agent, &config, &state)?,
        };
        let worker = config.workers.place(request.worker, agent, &caller)?;
        if worker.is_some() && workspace.kind == WorkspaceKind::InPlace {
            let problem = Code::WorkspaceRefused.because("a worker cannot use a folder of the gateway's in place");
            return Err(problem.hint("Give a `repository`, or use an agent with no `worker`."));
        }
        let session = Session {
            id,
            agent: agent_id,
            model: request.model,
            title: request.title,
            workspace,
            parent: None,
            sandbox_required: caller.requires_sandbox(),
            temporary: request.temporary,
            worker,
            created_by: caller.id,
            created_at: Timestamp::now(),
        };
        Ok((session, named, home))
    });
    let (session, source) = match planned.await? {
        (session, Some(named), _) => (session, named),
        (session, None, Some(home)) => (session, Source::behind(&home, &core.github).await?),
        _ if base.is_some() => return Err(Code::InvalidRequest.because("`base` needs a `repository`")),
        (session, None, None) => {
            let session = core.db.write(move |tx| sessions::create(tx, &session, idempotency.as_ref())).await?;
            let session = session.into_inner();
            return off_thread(move || workspace::ensure(&session.workspace).map(|()| session)).await;
        }
    };
    create_with_checkout(core, session, source, base, idempotency).await
}

/// The checkout comes first, so that no stored session lacks one.
async fn create_with_checkout(
    Core { state, db, github, .. }: Core,
    mut session: Session,
    source: Source,
    base: Option<String>,
    idempotency: Option<Idempotency>,
) -> Result<Session> {
    if let Some(key) = idempotency.clone() {
        let caller = session.created_by.clone();
        if let Some(earlier) = db.write(move |tx| sessions::made_by(tx, &caller, Some(&key))).await? {
            return Ok(earlier);
        }
    }
    session.workspace = checkouts::open(&github, &state, &session, source, base).await?;
    let new = session.clone();
    let stored = db.write(move |tx| sessions::create(tx, &new, idempotency.as_ref())).await.map(Created::into_inner);
    match &stored {
        Ok(stored) if stored.id == session.id => checkouts::keep(&session.id, &state).await,
        Err(problem) if problem.code == Code::OutcomeUnknown => {}
        _ => checkouts::discard(&session.id, &state).await?,
    }
    stored
}
