//! Whom a container is for, and what it sees of the host.

use std::path::{Path, PathBuf};

use crate::config::{Blueprint, Config, Mount, StateDir};
use crate::error::{Code, OrProblem, Result};
use crate::exec::host::furnish_home;
use crate::records::{AgentId, SandboxScope, Session, SessionId, UserId};
use crate::secret::digest;
use crate::{files, workspace};

pub const HOME: &str = "/hangar/home";
pub const TEMP: &str = "/hangar/tmp";
pub const PROFILE: &str = "/hangar/github";

/// The sessions that share containers and a home folder. With a person, only those which that person made.
#[derive(Clone, Debug, PartialEq)]
pub enum Tenant {
    Session(SessionId),
    Agent(AgentId, Option<UserId>),
    Shared(Option<UserId>),
}

/// What a command may reach. Whatever is mounted can be read, so each kind has a container of its own.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// No network, no credential and no right to write.
    Reading,
    Working,
    /// With this profile.
    Github(PathBuf),
}

#[derive(Clone)]
pub struct Layout {
    pub tenant: Tenant,
    pub access: Access,
    pub blueprint: Blueprint,
    /// Workspaces and their mirrors. Each has its path on the host, which git and the file tools also use.
    pub work: Vec<Mount>,
}

impl Tenant {
    pub fn of(session: &Session, scope: SandboxScope) -> Self {
        let creator = session.sandbox_required.then(|| session.created_by.clone());
        match scope {
            SandboxScope::Session => Self::Session(session.id.clone()),
            SandboxScope::Agent => Self::Agent(session.agent.clone(), creator),
            SandboxScope::Shared => Self::Shared(creator),
        }
    }

    pub fn scope(&self) -> SandboxScope {
        match self {
            Self::Session(_) => SandboxScope::Session,
            Self::Agent(..) => SandboxScope::Agent,
            Self::Shared(_) => SandboxScope::Shared,
        }
    }

    fn folder(&self, state: &StateDir) -> PathBuf {
        let (agent, person) = match self {
            Self::Session(id) => return state.scratch(id).join("sandbox"),
            Self::Agent(agent, person) => (agent.as_str(), person),
            Self::Shared(person) => ("", person),
        };
        state.sandboxes().join(digest([agent, person.as_ref().map_or("", UserId::as_str)]))
    }
}

impl Access {
    pub fn profile(&self) -> Option<&Path> {
        if let Self::Github(profile) = self { Some(profile) } else { None }
    }
}

impl Layout {
    pub fn network(&self) -> Option<&str> {
        self.blueprint.network.as_deref().filter(|_| self.access != Access::Reading)
    }

    /// Makes the tenant's folders, and checks every other.
    pub fn mounts(&self, config: &Config, state: &StateDir) -> Result<Vec<Mount>> {
        let folder = self.tenant.folder(state);
        let (home, temp) = (folder.join("home"), folder.join("tmp"));
        [&home, &temp].into_iter().try_for_each(|folder| files::create_private_dir(folder))?;
        furnish_home(&home)?;

        let mut mounts = vec![Mount { source: home, target: HOME.into(), writable: true }];
        for mount in &self.work {
            // Its path was resolved when it was chosen. A link that is there now could lead anywhere.
            if resolve(&mount.source)? != mount.source {
                return Err(Code::WorkspaceRefused.because(format!("{} has become a link", mount.source.display())));
            }
            mounts.push(mount.clone());
        }
        for mount in &self.blueprint.mounts {
            let source = resolve(&mount.source)?;
            if let Some(own) = workspace::holds_hangars_own(&source, config, state) {
                let detail = format!("`sandbox.mounts`: {} holds Hangar's {own}", source.display());
                return Err(Code::ConfigInvalid.because(detail));
            }
            mounts.push(Mount { source, ..mount.clone() });
        }
        mounts.iter_mut().for_each(|mount| mount.writable &= self.access != Access::Reading);
        mounts.push(Mount { source: temp, target: TEMP.into(), writable: true });
        let profile = self.access.profile();
        mounts.extend(profile.map(|profile| Mount { source: profile.into(), target: PROFILE.into(), writable: false }));
        Ok(mounts)
    }
}

fn resolve(path: &Path) -> Result<PathBuf> {
    path.canonicalize().or_problem(Code::CommandNotStarted, format_args!("cannot mount {}", path.display()))
}
