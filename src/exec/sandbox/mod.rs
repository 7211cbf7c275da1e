//! The launcher that runs commands in a podman or docker container.

mod command;
mod container;
mod engine;
mod layout;
mod pool;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

pub use self::engine::Engine;
use self::layout::{Access, HOME, Layout, PROFILE, TEMP, Tenant};
pub use self::pool::Sandboxes;
use super::host::UNATTENDED;
use super::{Launch, Launcher, Running, Standing};
use crate::config::{Blueprint, Config, Mount};
use crate::error::{Code, OrProblem, Result};
use crate::github::TOKEN_VARIABLES;
use crate::records::{SandboxScope, Session};
use crate::secret::Secret;

/// A session's sandbox, as one turn may use it.
pub struct Sandbox {
    pub pool: Sandboxes,
    pub config: Arc<Config>,
    pub session: Session,
    pub scope: SandboxScope,
    pub blueprint: Blueprint,
    /// The turn's commands act as the agent's own GitHub identity.
    pub has_github: bool,
}

#[async_trait(?Send)]
impl Launcher for Sandbox {
    fn name(&self) -> &str {
        match (self.blueprint.network.is_some(), self.has_github) {
            (false, false) => "sandbox",
            (true, false) => "sandbox with a network",
            (false, true) => "sandbox with a token",
            (true, true) => "sandbox with a network and a token",
        }
    }

    fn lacks_confinement(&self) -> bool {
        false
    }

    fn is_sealed(&self) -> bool {
        self.blueprint.network.is_none() && !self.has_github
    }

    async fn launch(&self, launch: Launch) -> Result<Running> {
        let engine = self.pool.engine(self.blueprint.backend).await?;
        let lease = self.pool.lend(engine, self.layout(&launch), &self.session, &self.config).await?;
        let running = command::start(engine, lease, &launch, &environment(&launch)).await;
        running.or_problem(Code::SandboxUnavailable, format_args!("cannot run {}", self.blueprint.backend))
    }
}

impl Sandbox {
    fn layout(&self, launch: &Launch) -> Layout {
        let access = match launch.binding().and_then(|binding| binding.profile.clone()) {
            Some(profile) => Access::Github(profile),
            None if launch.standing == Standing::ReadOnly && !self.is_sealed() => Access::Reading,
            None => Access::Working,
        };
        let in_place = |path: &Path, writable| Mount { source: path.into(), target: path.into(), writable };
        let mut work = vec![in_place(&launch.workspace, true)];
        work.extend(launch.mirror.as_deref().map(|mirror| in_place(mirror, false)));
        Layout { tenant: Tenant::of(&self.session, self.scope), access, blueprint: self.blueprint.clone(), work }
    }
}

/// What is set over the image's own variables.
fn environment(launch: &Launch) -> BTreeMap<String, Secret> {
    let blank = TOKEN_VARIABLES.map(|name| (name, ""));
    let usual = UNATTENDED.into_iter().chain(blank).chain([("HOME", HOME), ("TMPDIR", TEMP)]);
    let mut variables: BTreeMap<_, _> = usual.map(|(name, value)| (name.into(), Secret::new(value))).collect();
    variables.extend(launch.environment(Path::new(PROFILE)));
    if launch.binding().is_none() {
        variables.remove("GH_CONFIG_DIR");
    }
    variables
}
