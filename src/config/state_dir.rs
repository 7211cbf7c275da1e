//! The layout of the state folder, and the lock that gives it to one Hangar.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::error::{Code, OrProblem, Result};
use crate::files;
use crate::records::{AgentId, SessionId};
use crate::secret::digest;

const INCOMING: &str = ".incoming";
const LISTENER: &str = "listener";
const OPENING: &str = "opening";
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
        let state = Self::at(path)?;
        if !state.0.is_dir() {
            files::create_private_dir(&state.0)?;
        }
        state
            .0
            .canonicalize()
            .map(Self)
            .or_problem(Code::StorageFailed, format_args!("cannot open {}", state.0.display()))
    }

    /// Names the given folder or the platform's own, which need not exist.
    pub fn at(path: Option<PathBuf>) -> Result<Self> {
        let platform = || directories::ProjectDirs::from("", "", "hangar").map(|dirs| dirs.data_dir().to_owned());
        let homeless = || Code::ConfigInvalid.because("this user has no home folder").hint("Give --state-dir.");
        let path = path.or_else(platform).ok_or_else(homeless)?;
        let whole = path.canonicalize().or_else(|_| std::path::absolute(&path));
        whole.map(Self).or_problem(Code::StorageFailed, format_args!("cannot open {}", path.display()))
    }

    pub fn lock(&self) -> Result<StateLock> {
        let doing = format!("cannot lock {}", self.0.display());
        let file = File::create(self.lock_file()).or_problem(Code::StorageFailed, &doing)?;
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

    pub fn lock_file(&self) -> PathBuf {
        self.0.join("lock")
    }

    /// The folder itself or, before the first start, the one that it will be made under.
    pub fn nearest_existing(&self) -> &Path {
        self.0.ancestors().find(|folder| folder.exists()).unwrap_or(&self.0)
    }

    /// The room on its disk that is not kept for root.
    pub fn free_bytes(&self) -> Result<u64> {
        let disk = rustix::fs::statvfs(self.nearest_existing());
        let disk = disk.or_problem(Code::StorageFailed, "cannot measure the state folder's disk")?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Marks containers and Jobs as this Hangar's, and fits in a Kubernetes label. It takes both the folder's id and its
    /// path, since two Hangars may have the same path on two machines, and a copied folder has the same id.
    pub fn owner_mark(&self) -> Result<String> {
        static MAKING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let (_making, file) = (MAKING.lock(), self.0.join("id"));
        let id = files::read_text(&file).or_else(|_| {
            let id = uuid::Uuid::new_v4().to_string();
            files::replace_private_file(&file, id.as_bytes()).map(|()| id)
        })?;
        Ok(digest([id.as_bytes(), self.0.as_os_str().as_encoded_bytes()])[..32].into())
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

    /// Where the running server is. A killed one leaves its URL behind, and any program may then take the port.
    pub fn server_url(&self) -> Option<String> {
        let url = std::fs::read_to_string(self.url_file()).ok()?;
        matches!(File::open(self.lock_file()).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(url)
    }

    /// The URL does not say whether other machines can reach the server too.
    pub fn note_listener(&self, address: SocketAddr) -> Result<()> {
        std::fs::write(self.0.join(LISTENER), address.to_string())
            .or_problem(Code::StorageFailed, "cannot note the address")
    }

    /// The address of the server that is running, or that was when it was killed.
    pub fn listener(&self) -> Option<String> {
        std::fs::read_to_string(self.0.join(LISTENER)).ok().filter(|_| self.url_file().exists())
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

    pub fn mirrors(&self) -> PathBuf {
        self.0.join("mirrors")
    }

    pub fn mirror(&self, key: &str) -> PathBuf {
        self.mirrors().join(key)
    }

    /// Hangar's own git folder for a session, which the agent cannot reach.
    pub fn git(&self, id: &SessionId) -> PathBuf {
        self.0.join("git").join(id.as_str())
    }

    /// Holds each session's changes from its worker until they are in place, so it is on the workspaces' volume.
    pub fn incoming(&self) -> PathBuf {
        self.0.join("workspaces").join(INCOMING)
    }

    pub fn workspace(&self, id: &SessionId) -> PathBuf {
        self.0.join("workspaces").join(id.as_str())
    }

    /// A file that is there while a checkout is being made for a session that is not stored yet.
    pub fn opening(&self, id: &SessionId) -> PathBuf {
        self.0.join(OPENING).join(id.as_str())
    }

    pub fn openings(&self) -> io::Result<BTreeSet<SessionId>> {
        self.sessions_in(OPENING)
    }

    /// Those with a workspace or a git folder here, whatever the database says.
    pub fn sessions_with_folders(&self) -> io::Result<BTreeSet<SessionId>> {
        let mut sessions = &self.sessions_in("workspaces")? | &self.sessions_in("git")?;
        sessions.remove(&SessionId::from(INCOMING));
        Ok(sessions)
    }

    fn sessions_in(&self, folder: &str) -> io::Result<BTreeSet<SessionId>> {
        match self.0.join(folder).read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
            entries => entries?.map(|entry| Ok(SessionId::from(&*entry?.file_name().to_string_lossy()))).collect(),
        }
    }
}
