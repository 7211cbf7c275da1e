//! What every place that runs commands has in common.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::error::Result;
use crate::github::Credential;
use crate::records::SessionId;
use crate::secret::Secret;

#[async_trait(?Send)]
pub trait Launcher {
    /// Part of every remembered consent, which therefore covers no other launcher.
    fn name(&self) -> &str;

    /// Whether a command would run with less confinement than the operator expects. Then none runs unasked.
    fn lacks_confinement(&self) -> bool;

    /// Whether a command has neither a network nor a credential. Then it can do no more than the file tools can.
    fn is_sealed(&self) -> bool {
        false
    }

    async fn launch(&self, launch: Launch) -> Result<Running>;
}

pub struct Launch {
    /// For bash.
    pub script: String,
    pub session: SessionId,
    pub workspace: PathBuf,
    /// The store from which the workspace's git borrows objects. It can be read, and never written.
    pub mirror: Option<PathBuf>,
    pub standing: Standing,
    pub github: Option<Credential>,
    /// From the configuration. A launcher reads them through [`Self::environment`].
    pub variables: BTreeMap<String, Secret>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

/// Why a command may run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// Only because it seems to be read-only. It gets no credential, no network and no right to write.
    ReadOnly,
    /// A person, the allowlist or the mode permits it.
    Permitted,
}

pub struct Running {
    pub input: Box<dyn AsyncWrite + Send + Unpin>,
    /// Standard output and standard error, in the order written.
    pub output: Box<dyn AsyncRead + Send + Unpin>,
    pub process: Box<dyn Process>,
}

/// A command and everything that it starts. Dropping it stops them all, as does Hangar's death.
#[async_trait]
pub trait Process: Send {
    /// Sends SIGTERM now, and SIGKILL soon after.
    fn stop(&mut self);

    /// The command's exit code, once nothing that it started is left. It may be cancelled and called again.
    async fn wait(&mut self) -> io::Result<i32>;
}
