//! A worker's own folder, which is locked while it lives. One that a killed worker left is cleared by the next.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::{Child, Command};

use crate::config::{StateDir, StateLock};
use crate::error::{Code, OrProblem, Result};
use crate::files;

const PREFIX: &str = "hangar-worker-";

pub struct Folder {
    /// Commands reach nothing in it but what each is granted.
    pub state: StateDir,
    _lock: StateLock,
}

/// Removes a folder when its input closes, which it does however the worker ends.
pub struct Janitor {
    _process: Child,
}

impl Janitor {
    pub fn of(folder: &Path) -> Result<Self> {
        let mut command = Command::new("sh");
        command.args(["-c", r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$0""#]).arg(folder);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        // In a group of its own, it is spared what kills the worker's.
        command.current_dir("/").process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { _process: command.spawn().or_problem(Code::CommandNotStarted, "cannot run sh")? })
    }
}

impl Folder {
    pub fn make(parent: &Path) -> Result<Self> {
        let doing = format!("cannot make a folder in {}", parent.display());
        fs::create_dir_all(parent).or_problem(Code::StorageFailed, &doing)?;
        clear_abandoned(parent);
        // It takes its name only once it is locked, so that no other worker takes it for abandoned.
        let id = uuid::Uuid::new_v4().simple();
        let (draft, path) = (parent.join(format!(".{PREFIX}{id}")), parent.join(format!("{PREFIX}{id}")));
        let lock = StateDir::open(Some(draft.clone()))?.lock()?;
        fs::rename(draft, &path).or_problem(Code::StorageFailed, doing)?;
        let folder = Self { state: StateDir::open(Some(path))?, _lock: lock };
        files::create_private_dir(&folder.workspace()).map(|()| folder)
    }

    pub fn workspace(&self) -> PathBuf {
        self.state.root().join("workspace")
    }

    /// The turn's `gh` profile.
    pub fn profile(&self) -> PathBuf {
        self.state.root().join("github")
    }

    pub fn remove(&self) -> Result<()> {
        files::remove_tree(&self.profile()).and(files::remove_tree(self.state.root()))
    }
}

fn clear_abandoned(parent: &Path) {
    let is_own = |found: fs::Metadata| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw();
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(is_own)
            && let Ok(lock) = File::open(entry.path().join("lock"))
            && lock.try_lock().is_ok()
            && let Err(problem) = files::remove_tree(&entry.path())
        {
            tracing::warn!(%problem, "left an earlier worker's folder");
        }
    }
}
