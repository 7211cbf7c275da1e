//! The launcher that runs commands on Hangar's own machine.

#[cfg_attr(not(target_os = "linux"), path = "no_landlock.rs")]
mod confinement;
mod environment;
mod keeper;
mod reach;
mod toolchains;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use tokio::net::unix::pipe;
use tokio::process::Command;

use self::confinement::Confinement;
pub(super) use self::environment::UNATTENDED;
use self::keeper::Keeper;
use self::reach::{Grants, Reach};
use self::toolchains::Toolchains;
use super::{Launch, Launcher, Running, Standing};
use crate::config::{LiveConfig, StateDir};
use crate::error::{Code, OrProblem, Result};
use crate::files;

/// Git refuses to commit for nobody. A repository's own settings, and the environment, come before these.
const GIT_IDENTITY: &str = "[user]\n\tname = Hangar\n\temail = hangar@localhost\n";

#[derive(Clone)]
pub struct Host {
    machine: Arc<Machine>,
    confine: bool,
}

struct Machine {
    state: StateDir,
    reach: Reach,
    can_confine: bool,
    /// Found once, before the first command can change what there is to find.
    toolchains: OnceLock<Toolchains>,
}

/// What a session's commands have in place of the user's own folders.
struct Scratch {
    home: PathBuf,
    temp: PathBuf,
    /// The bound profile, or else a folder that stays empty.
    gh_config: PathBuf,
}

impl Host {
    pub fn new(config: &LiveConfig, state: &StateDir) -> Self {
        let machine = Machine {
            state: state.clone(),
            reach: Reach::new(config, state),
            can_confine: Confinement::is_available(),
            toolchains: OnceLock::new(),
        };
        Self { machine: Arc::new(machine), confine: true }
    }

    pub fn unconfined(&self) -> Self {
        Self { confine: false, ..self.clone() }
    }

    fn confines(&self) -> bool {
        self.confine && self.machine.can_confine
    }

    fn start(&self, launch: &Launch) -> Result<Running> {
        let Machine { state, reach, toolchains, .. } = &*self.machine;
        let toolchains = toolchains.get_or_init(Toolchains::find);
        let scratch = Scratch::prepare(state, launch)?;
        let confinement = self.confines().then(|| {
            Confinement::new(&reach.grants(launch, &scratch, toolchains), launch.standing)
                .or_problem(Code::CommandNotStarted, "cannot confine the command")
        });
        let bash = toolchains.bash.as_ref().ok_or_else(|| Code::CommandNotStarted.because("bash is not on PATH"))?;
        let mut command = Command::new(bash);
        command.arg0("bash").args(["--noprofile", "--norc", "-c", "--", &launch.script]);
        command.current_dir(&launch.workspace).env_clear().envs(environment::of(launch, &scratch, toolchains));
        spawn(command, confinement.transpose()?)
            .or_problem(Code::CommandNotStarted, format_args!("cannot run bash in {}", launch.workspace.display()))
    }
}

#[async_trait(?Send)]
impl Launcher for Host {
    fn name(&self) -> &str {
        if self.confines() { "host" } else { "unconfined host" }
    }

    fn lacks_confinement(&self) -> bool {
        self.confine && !self.machine.can_confine
    }

    async fn launch(&self, launch: Launch) -> Result<Running> {
        let host = self.clone();
        files::off_thread(move || host.start(&launch)).await
    }
}

impl Scratch {
    fn prepare(state: &StateDir, launch: &Launch) -> Result<Self> {
        let root = state.scratch(&launch.session);
        let (empty, profile) = (root.join("gh"), launch.binding().and_then(|binding| binding.profile.clone()));
        let scratch =
            Self { home: root.join("home"), temp: root.join("tmp"), gh_config: profile.unwrap_or(empty.clone()) };
        let folders = [&scratch.home, &scratch.temp, &empty].into_iter().chain(&launch.writable);
        folders.filter(|folder| !folder.exists()).try_for_each(|folder| files::create_private_dir(folder))?;
        furnish_home(&scratch.home).map(|()| scratch)
    }
}

pub(super) fn furnish_home(home: &Path) -> Result<()> {
    // Only ever as a new file, since a command may have left a link in its place.
    let Ok(mut file) = File::create_new(home.join(".gitconfig")) else { return Ok(()) };
    file.write_all(GIT_IDENTITY.as_bytes()).or_problem(Code::StorageFailed, "cannot write a .gitconfig")
}

pub fn can_confine() -> bool {
    Confinement::is_available()
}

/// Whether a confined command is also kept from the Unix sockets outside the folders that it may write.
pub fn can_confine_sockets() -> bool {
    Confinement::covers_sockets()
}

/// Keeps one of Hangar's own programs to these folders and the system's, where the kernel can.
pub fn fence(command: &mut Command, read: Vec<PathBuf>, write: Vec<PathBuf>) -> io::Result<()> {
    if Confinement::is_available() {
        let confinement = Confinement::new(&Grants::beside_the_system(read, write), Standing::Permitted)?;
        // SAFETY: the closure neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || confinement.enter()) };
    }
    Ok(())
}

/// Pipes a command's input, and gives its two outputs as one.
pub(super) fn join_output(command: &mut Command) -> io::Result<pipe::Receiver> {
    let (output, writer) = io::pipe()?;
    command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
    pipe::Receiver::from_owned_fd(output.into())
}

fn spawn(mut command: Command, confinement: Option<Confinement>) -> io::Result<Running> {
    let output = join_output(&mut command)?;
    let mut keeper = Keeper::spawn(command, confinement)?;
    let input = keeper.child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    Ok(Running { input: Box::new(input), output: Box::new(output), process: Box::new(keeper) })
}
