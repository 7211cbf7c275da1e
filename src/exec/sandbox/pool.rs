//! All of this Hangar's containers: which one a command gets, and which ones go.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::container::{Container, Lease};
use super::engine::Engine;
use super::layout::Layout;
use crate::config::{Config, StateDir};
use crate::error::{Code, Result};
use crate::files::off_thread;
use crate::records::{AgentId, Backend, Page, Paging, SandboxChoice, SandboxInfo, Session, SessionId};

/// Of workspaces and mirrors in one container. Those that joined first are left out of the next.
const MOST_MOUNTS: usize = 128;

#[derive(Clone)]
pub struct Sandboxes(Arc<Shared>);

struct Shared {
    state: StateDir,
    /// What marks a container as this Hangar's.
    owner: OnceCell<String>,
    podman: OnceCell<Engine>,
    docker: OnceCell<Engine>,
    /// The most lately used is last.
    containers: Mutex<Vec<Arc<Container>>>,
    made: AtomicI64,
}

impl Sandboxes {
    pub fn new(state: StateDir) -> Self {
        let (owner, podman, docker, containers, made) = Default::default();
        Self(Arc::new(Shared { state, owner, podman, docker, containers, made }))
    }

    /// Removes what an earlier run left in the engines that the configuration names.
    pub async fn remove_orphans(self, config: Arc<Config>) {
        for (agent, blueprint) in config.blueprints() {
            if let Err(problem) = self.engine(blueprint.backend).await {
                tracing::warn!(%agent, %problem, hint = problem.hint, "sandboxed commands will be refused");
            }
        }
    }

    /// No container starts before this has answered, so each that it finds is an orphan.
    pub(super) async fn engine(&self, backend: Backend) -> Result<Engine> {
        let first_use = async || {
            let engine = Engine::find(backend).await?;
            // One program may stand in for the other, and then lists its containers too.
            let is_live = |name: &str| self.all().iter().any(|container| container.name == name);
            for name in engine.containers_of(self.owner().await?).await?.iter().filter(|name| !is_live(name)) {
                if let Err(problem) = engine.remove(name).await {
                    tracing::warn!(name, %problem, "an orphaned container may be left");
                }
            }
            Ok(engine)
        };
        let cell = if backend == Backend::Podman { &self.0.podman } else { &self.0.docker };
        cell.get_or_try_init(first_use).await.copied()
    }

    async fn owner(&self) -> Result<&String> {
        let state = self.0.state.clone();
        self.0.owner.get_or_try_init(|| off_thread(move || state.owner_mark())).await
    }

    /// A running container with at least what is wanted.
    pub(super) async fn lend(
        &self,
        engine: Engine,
        wanted: Layout,
        session: &Session,
        config: &Arc<Config>,
    ) -> Result<Lease> {
        let (owner, idle) = (self.owner().await?.clone(), config.agents.get(&session.agent)?.sandbox_idle());
        let (lease, new) = self.choose(wanted, session, config.limits.sandboxes.get())?;
        if let Some(container) = new {
            let (config, state) = (config.clone(), self.0.state.clone());
            tokio::spawn(async move {
                let layout = container.layout.clone();
                let run = async {
                    let mounts = off_thread(move || layout.mounts(&config, &state)).await?;
                    Ok(engine.run(&container.name, &owner, &container.layout, &mounts))
                };
                container.live(engine, run, idle).await;
            });
        }
        lease.started().await.map(|()| lease)
    }

    /// Also returns the container if it has yet to be started.
    fn choose(&self, mut wanted: Layout, session: &Session, most: usize) -> Result<(Lease, Option<Arc<Container>>)> {
        let mut all = self.0.containers.lock();
        all.retain(|container| !container.gone.is_cancelled());
        let note_user =
            |container: &Container| _ = container.users.lock().insert((session.agent.clone(), session.id.clone()));
        let tenants: Vec<_> =
            all.iter().filter(|it| it.is_open() && it.layout.tenant == wanted.tenant).cloned().collect();
        if let Some(stale) = tenants.iter().find(|container| container.layout.blueprint != wanted.blueprint) {
            // So that the command in the hint finds them all.
            tenants.iter().for_each(|container| note_user(container));
            return Err(Code::SandboxStale
                .because(format!(
                    "the container {} no longer matches the configuration's mounts or settings",
                    stale.name
                ))
                .hint(format!("An administrator can run `hangar sandbox recreate --agent {}`.", session.agent)));
        }
        let current = tenants.into_iter().find(|container| container.layout.access == wanted.access);
        let (container, is_new) = match current {
            Some(current) if wanted.work.iter().all(|mount| current.layout.work.contains(mount)) => (current, false),
            outgrown => {
                // An engine cannot add a mount to a running container.
                if let Some(outgrown) = &outgrown {
                    let others = outgrown.layout.work.iter().filter(|mount| !wanted.work.contains(mount));
                    wanted.work = wanted.work.iter().chain(others).take(MOST_MOUNTS).cloned().collect();
                }
                make_room(&all, outgrown.as_deref(), most)?;
                let container = Container::new(self.0.made.fetch_add(1, Ordering::Relaxed), wanted);
                if let Some(outgrown) = outgrown {
                    container.users.lock().clone_from(&outgrown.users.lock());
                    outgrown.retire();
                }
                (container, true)
            }
        };
        note_user(&container);
        all.retain(|other| !Arc::ptr_eq(other, &container));
        all.push(container.clone());
        Ok((container.lease(), is_new.then_some(container)))
    }

    /// The oldest first.
    pub fn list(&self, config: &Config, paging: Paging) -> Page<SandboxInfo> {
        let mut all = self.all();
        all.retain(|container| !container.is_closing() && Some(container.ordinal) > paging.after);
        all.sort_by_key(|container| container.ordinal);
        let page = &all[..all.len().min(paging.limit.0 as usize)];
        Page {
            items: page.iter().map(|container| describe(container, config)).collect(),
            next: page.last().filter(|_| page.len() < all.len()).map(|last| last.ordinal.to_string()),
        }
    }

    /// Ends containers with whatever runs in them. The next command starts a new one.
    pub async fn remove(&self, choice: &SandboxChoice, config: &Config) -> Vec<SandboxInfo> {
        let mut chosen = self.used_by(choice);
        chosen.retain(|container| !container.is_closing());
        let described = chosen.iter().map(|container| describe(container, config)).collect();
        chosen.iter().for_each(|container| container.close());
        closed(chosen).await;
        described
    }

    /// After a session's commands were stopped: whatever escaped them goes with the container. Where that runs
    /// another session's command, it goes when that ends.
    pub async fn release(&self, session: &SessionId) {
        let used = self.used_by(&SandboxChoice { session: Some(session.clone()), agent: None });
        used.iter().for_each(|container| container.retire());
        closed(used).await;
    }

    pub async fn stop(&self) {
        self.all().iter().for_each(|container| container.close());
        closed(self.all()).await;
    }

    fn all(&self) -> Vec<Arc<Container>> {
        self.0.containers.lock().clone()
    }

    fn used_by(&self, choice: &SandboxChoice) -> Vec<Arc<Container>> {
        let is_chosen = |(agent, session): &(AgentId, SessionId)| {
            choice.agent.as_ref().is_none_or(|it| it == agent) && choice.session.as_ref().is_none_or(|it| it == session)
        };
        self.all().into_iter().filter(|container| container.users.lock().iter().any(is_chosen)).collect()
    }
}

/// At the limit, an idle container gives way: the one to be replaced, or else the least lately used.
fn make_room(all: &[Arc<Container>], outgrown: Option<&Container>, most: usize) -> Result<()> {
    let running: Vec<_> = all.iter().map(Arc::as_ref).filter(|container| !container.is_closing()).collect();
    if running.len() >= most {
        let full = || Code::SandboxesBusy.because(format!("{} sandboxes are running commands", running.len()));
        outgrown.iter().chain(&running).find(|container| container.commands() == 0).ok_or_else(full)?.close();
    }
    Ok(())
}

fn describe(container: &Container, config: &Config) -> SandboxInfo {
    let blueprint = |agent| config.agents.get(agent).ok()?.blueprint();
    let users = container.users.lock().clone();
    container.describe(users.iter().any(|(agent, _)| blueprint(agent).as_ref() != Some(&container.layout.blueprint)))
}

/// Waits for those that are closing.
async fn closed(containers: Vec<Arc<Container>>) {
    for container in containers.iter().filter(|container| container.is_closing()) {
        container.gone.cancelled().await;
    }
}
