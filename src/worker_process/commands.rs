//! A worker's commands, and the GitHub profile that they share for the length of a turn.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use super::Folder;
use super::folder::Janitor;
use crate::config::{Config, GithubHost};
use crate::error::{Code, OrProblem, Result};
use crate::exec::{Host, Launch, Launcher, Running, Standing};
use crate::files::{self, off_thread};
use crate::github::{Credential, Hold, Token, profile};
use crate::secret::{Secret, Secrets};
use crate::workers::protocol::{Command, CommandId, Identity};

const READ_BYTES: usize = 64 << 10;
/// GitHub takes any name beside a token.
const LOGIN: &str = "x-access-token";

pub struct Commands {
    host: Host,
    workspace: PathBuf,
    profile: PathBuf,
    janitor: OnceCell<Janitor>,
    secrets: Secrets,
    granted: RefCell<Option<Credential>>,
    started: RefCell<HashMap<CommandId, Rc<Started>>>,
}

pub struct Started {
    is_bound: bool,
    input: Mutex<Option<Box<dyn AsyncWrite + Send + Unpin>>>,
    output: Mutex<Box<dyn AsyncRead + Send + Unpin>>,
    stop: CancellationToken,
    /// Closed with no code where the launcher cannot say how it ended.
    code: watch::Receiver<Option<i32>>,
}

impl Commands {
    pub fn new(folder: &Folder, secrets: Secrets) -> Self {
        Self {
            host: Host::new(&Config::default().into(), &folder.state),
            workspace: folder.workspace(),
            profile: folder.profile(),
            janitor: OnceCell::new(),
            secrets,
            granted: RefCell::default(),
            started: RefCell::default(),
        }
    }

    pub fn has_identity(&self) -> bool {
        self.granted.borrow().is_some()
    }

    pub async fn grant(&self, identity: Option<Identity>) -> Result<()> {
        let folder = self.profile.clone();
        let Some(Identity { host, token, author }) = identity else {
            self.granted.take();
            self.stop(|command| command.is_bound).await;
            return off_thread(move || files::remove_tree(&folder)).await;
        };
        let host = GithubHost::try_from(host).map_err(|why| Code::ConfigInvalid.because(why))?;
        let token = Token { host, secret: Secret::new(token) };
        self.secrets.add(&token.secret);
        if self.janitor.get().is_none() {
            self.janitor.set(Janitor::of(&folder)?).ok();
        }
        let Token { host, secret } = token.clone();
        off_thread(move || match profile::read_for(&folder, &host) {
            Ok(written) if written.expose() == secret.expose() => Ok(()),
            _ => profile::write_for(&folder, &host, LOGIN, &secret),
        })
        .await?;
        self.granted.replace(Some(Credential {
            token,
            profile: Some(self.profile.clone()),
            author,
            hold: Hold::default(),
        }));
        Ok(())
    }

    pub async fn launch(&self, id: CommandId, command: Command) -> Result<()> {
        let Command { script, is_read_only, is_bound, confine, variables, readable, writable } = command;
        let host = if confine { self.host.clone() } else { self.host.unconfined() };
        if host.lacks_confinement() {
            let why = "this machine cannot confine commands, and the worker's profile does not have `confine: false`";
            return Err(Code::CommandNotStarted.because(why));
        }
        let withdrawn = || Code::GithubCredentialMissing.because("the turn no longer has a GitHub identity");
        let launch = Launch {
            script,
            session: "commands".into(),
            workspace: self.workspace.clone(),
            mirror: None,
            standing: if is_read_only { Standing::ReadOnly } else { Standing::Permitted },
            github: is_bound.then(|| self.granted.borrow().clone().ok_or_else(withdrawn)).transpose()?,
            variables: variables.into_iter().map(|(name, value)| (name, Secret::new(value))).collect(),
            readable,
            writable,
        };
        let Running { input, output, mut process } = host.launch(launch).await?;
        let (stop, (announce, code)) = (CancellationToken::new(), watch::channel(None));
        let stopped = stop.clone();
        tokio::spawn(async move {
            let ended = match stopped.run_until_cancelled(process.wait()).await {
                Some(ended) => ended,
                None => {
                    process.stop();
                    process.wait().await
                }
            };
            announce.send_replace(ended.ok());
        });
        let started = Started { is_bound, input: Some(input).into(), output: output.into(), stop, code };
        self.started.borrow_mut().insert(id, started.into());
        Ok(())
    }

    pub fn get(&self, id: CommandId) -> Result<Rc<Started>> {
        self.started.borrow().get(&id).cloned().ok_or_else(|| Code::NotFound.because("there is no such command"))
    }

    /// One that is still going is kept, so that [`Self::stop`] can wait for it.
    pub fn forget(&self, id: CommandId) -> Result<()> {
        self.get(id)?.stop();
        let is_going = |command: &Started| command.code.has_changed().is_ok();
        self.started.borrow_mut().retain(|other, command| *other != id || is_going(command));
        Ok(())
    }

    /// Returns when they have all gone.
    pub async fn stop(&self, which: impl Fn(&Started) -> bool) {
        let chosen: Vec<_> = self.started.borrow().values().filter(|command| which(command)).cloned().collect();
        chosen.iter().for_each(|command| command.stop());
        for command in chosen {
            command.wait().await.ok();
        }
    }
}

impl Started {
    pub async fn read(&self) -> Vec<u8> {
        let mut chunk = Vec::with_capacity(READ_BYTES);
        self.output.lock().await.read_buf(&mut chunk).await.ok();
        chunk
    }

    /// An empty write closes the input.
    pub async fn write(&self, bytes: &[u8]) -> Result<()> {
        let mut input = self.input.lock().await;
        let written = match input.as_mut() {
            Some(open) if !bytes.is_empty() => open.write_all(bytes).await,
            _ => input.take().map(drop).ok_or(io::ErrorKind::BrokenPipe.into()),
        };
        written.or_problem(Code::InvalidRequest, "cannot write to the command")
    }

    pub async fn wait(&self) -> Result<i32> {
        let code = self.code.clone().wait_for(Option::is_some).await.ok().and_then(|code| *code);
        code.ok_or_else(|| Code::OutcomeUnknown.because("the command's end is unknown"))
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }
}
