//! Finds the runtime: the configured path, then the pinned install, then `copilot` on PATH.

use std::path::PathBuf;

use tokio::sync::OnceCell;

use super::install;
use crate::config::{RuntimeSettings, StateDir};
use crate::error::{Code, Result};
use crate::files::off_thread;

pub struct Locator {
    configured: Option<PathBuf>,
    auto_install: bool,
    state: StateDir,
    /// Hangar tries to install once. After a failure it only looks again, and so finds what the operator installs.
    installed: OnceCell<Result<PathBuf>>,
}

impl Locator {
    pub fn new(settings: &RuntimeSettings, state: &StateDir) -> Self {
        Self {
            configured: settings.path.clone(),
            auto_install: settings.auto_install,
            state: state.clone(),
            installed: OnceCell::new(),
        }
    }

    /// Installs nothing.
    pub async fn find(&self) -> Result<Option<PathBuf>> {
        if let Some(path) = &self.configured {
            // The process starts in another folder.
            return Ok(Some(std::path::absolute(path).unwrap_or_else(|_| path.clone())));
        }
        let pinned = install::pinned_path(&self.state);
        off_thread(move || Ok(Some(pinned).filter(|path| path.is_file()).or_else(|| which::which("copilot").ok())))
            .await
    }

    pub async fn program(&self) -> Result<PathBuf> {
        if let Some(program) = self.find().await? {
            return Ok(program);
        }
        let missing = "no Copilot runtime is installed, and there is no `copilot` on PATH";
        if !self.auto_install {
            return Err(Code::CopilotSdkMissing.because(missing));
        }
        let installed = self.installed.get_or_init(|| install::install(&self.state)).await.clone();
        installed.map_err(|problem| Code::CopilotSdkMissing.because(format!("{missing}; {}", problem.detail)))
    }
}
