//! The layout of the state folder, and the lock that gives it to one Hangar.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use crate::error::{Code, OrProblem, Result};
use crate::files;
use crate::records::{AgentId, SessionId};
use crate::secret::digest;

const TURN_HOMES: &str = "turn-homes";

#[derive(Clone, Debug)]
pub struct StateDir(PathBuf);

/// The kernel releases it when the process ends, however that happens.
pub struct StateLock {
    _file: File,
}

impl StateDir {
    /// Opens the given folder or the platform's own, making it private if it is new.
    pub fn open(path: Option<PathBuf>) -> Result<Self> {
        let platform = || directories::ProjectDirs::from("", "", "hangar").map(|dirs| dirs.data_dir().to_owned());
        let homeless = || Code::ConfigInvalid.because("this user has no home folder").hint("Give --state-dir.");
        let path = path.or_else(platform).ok_or_else(homeless)?;
        if !path.is_dir() {
            files::create_private_dir(&path)?;
        }
        path.canonicalize().map(Self).or_problem(Code::StorageFailed, format_args!("cannot open {}", path.display()))
    }

    pub fn lock(&self) -> Result<StateLock> {
        let doing = format!("cannot lock {}", self.0.display());
        let file = File::create(self.0.join("lock")).or_problem(Code::StorageFailed, &doing)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Code::StateLocked.because(format!("another Hangar is using {}", self.0.display())))
            }
            result => result.map(|()| StateLock { _file: file }).or_problem(Code::StorageFailed, doing),
        }
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("hangar.db")
    }

    pub fn token_file(&self) -> PathBuf {
        self.0.join("token")
    }

    pub fn secret_key_file(&self) -> PathBuf {
        self.0.join("secret-key")
    }

    /// Holds the base URL of the Hangar that has the lock.
    pub fn url_file(&self) -> PathBuf {
        self.0.join("url")
    }

    pub fn runtimes(&self) -> PathBuf {
        self.0.join("runtime")
    }

    /// The home and working folder of MCP servers and hook commands.
    pub fn extensions(&self) -> PathBuf {
        self.0.join("extensions")
    }

    /// Remembers a `copilotHome` that a turn chose. Its login and conversations outlast the turn, and Hangar's process.
    pub fn note_turn_home(&self, home: &Path) -> Result<()> {
        let (folder, home) = (self.0.join(TURN_HOMES), home.to_string_lossy());
        let note = folder.join(digest([&*home]));
        if note.exists() {
            return Ok(());
        }
        files::create_private_dir(&folder)?;
        files::replace_private_file(&note, home.as_bytes())
    }

    pub fn turn_homes(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let notes = self.0.join(TURN_HOMES).read_dir().into_iter().flatten().flatten();
        notes.flat_map(|note| std::fs::read_to_string(note.path())).map(PathBuf::from)
    }

    pub fn github_profiles(&self) -> PathBuf {
        self.0.join("github").join("profiles")
    }

    pub fn agent(&self, id: &AgentId) -> PathBuf {
        self.0.join("agents").join(id.as_str())
    }

    /// What a session's commands have in place of the user's home and temp folders. It is removed with the session.
    pub fn scratch(&self, id: &SessionId) -> PathBuf {
        self.0.join("scratch").join(id.as_str())
    }

    /// The home and temp folders of the sandboxes that several sessions share.
    pub fn sandboxes(&self) -> PathBuf {
        self.0.join("sandboxes")
    }

    pub fn mirror(&self, key: &str) -> PathBuf {
        self.0.join("mirrors").join(key)
    }

    /// Hangar's own git folder for a session, which the agent cannot reach.
    pub fn git(&self, id: &SessionId) -> PathBuf {
        self.0.join("git").join(id.as_str())
    }

    pub fn workspace(&self, id: &SessionId) -> PathBuf {
        self.0.join("workspaces").join(id.as_str())
    }
}
