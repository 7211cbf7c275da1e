//! The process that stands between Hangar and a command, so that nothing which the command starts outlives it.
//!
//! A process group misses daemons, and a parent-death signal misses grandchildren. The keeper adopts every orphan
//! below it, and holds a pipe from Hangar. When the command exits or the pipe closes, as it does however Hangar dies,
//! the keeper ends them all. It stays outside the confinement, so the command cannot signal it.
//!
//! It is a fork with no `exec`, since the library may be part of any program. Hangar has threads, so the code that
//! runs there only makes system calls: it neither allocates nor takes a lock.

use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Resource, Signal, WaitOptions, getrlimit, kill_process, kill_process_group, setsid, wait};
use tokio::process::{Child, Command};

use super::confinement::Confinement;
use crate::exec::Process;

/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// A process of another user, or one stuck in the kernel, may never go.
const GIVE_UP: Duration = Duration::from_secs(10);

pub struct Keeper {
    pub child: Child,
    lifeline: Option<PipeWriter>,
}

impl Keeper {
    pub fn spawn(mut command: Command, confinement: Option<Confinement>) -> io::Result<Self> {
        let (watched, lifeline) = io::pipe()?;
        let divide = move || {
            setsid()?;
            #[cfg(target_os = "linux")]
            rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
            // SAFETY: this process has one thread, and both sides go on with system calls alone.
            match unsafe { libc::fork() } {
                ..0 => Err(io::Error::last_os_error()),
                id => match Pid::from_raw(id) {
                    Some(command) => keep(command, watched.as_raw_fd()),
                    None => {
                        setsid()?;
                        #[cfg(target_os = "linux")]
                        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
                        confinement.as_ref().map_or(Ok(()), Confinement::enter)
                    }
                },
            }
        };
        // SAFETY: the closure neither allocates nor takes a lock.
        let child = unsafe { command.pre_exec(divide) }.spawn()?;
        Ok(Self { child, lifeline: Some(lifeline) })
    }
}

#[async_trait]
impl Process for Keeper {
    fn stop(&mut self) {
        self.lifeline = None;
    }

    async fn wait(&mut self) -> io::Result<i32> {
        self.child.wait().await?.code().ok_or_else(|| io::Error::other("the keeper was killed"))
    }
}

/// The keeper's whole life. It exits with the command's code.
fn keep(command: Pid, lifeline: RawFd) -> ! {
    detach(lifeline);
    let mut tree = Tree { command, code: None };
    while tree.reap() && tree.code.is_none() && child_changed() {}
    tree.end();
    // SAFETY: it runs none of Hangar's exit handlers.
    unsafe { libc::_exit(tree.code.unwrap_or(1)) }
}

/// Blocks every signal, and closes all of Hangar's descriptors but the lifeline, which becomes descriptor 0.
fn detach(lifeline: RawFd) {
    extern "C" fn wake(_: libc::c_int) {}
    // SAFETY: the set is filled before it is read, and nothing in this process uses the closed descriptors again.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const all, null_mut());
        libc::signal(libc::SIGCHLD, wake as *const () as libc::sighandler_t);
        libc::dup2(lifeline, 0);
        #[cfg(target_os = "linux")]
        {
            // So that `killall -9 hangar` leaves the keepers to clear up.
            rustix::thread::set_name(c"keeper").ok();
            if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) == 0 {
                return;
            }
        }
        for descriptor in 1..getrlimit(Resource::Nofile).current.unwrap_or(1 << 20) {
            libc::close(descriptor as RawFd);
        }
    }
}

/// Sleeps until a child ends, which gives true, or until the lifeline closes.
fn child_changed() -> bool {
    // SAFETY: both sets are valid when zeroed, and outlive the call.
    let ready = unsafe {
        let (mut lifeline, mut blocked) = (std::mem::zeroed(), std::mem::zeroed());
        libc::FD_SET(0, &raw mut lifeline);
        libc::sigfillset(&raw mut blocked);
        libc::sigdelset(&raw mut blocked, libc::SIGCHLD);
        libc::pselect(1, &raw mut lifeline, null_mut(), null_mut(), std::ptr::null(), &raw const blocked)
    };
    ready < 0 && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
}

struct Tree {
    command: Pid,
    code: Option<i32>,
}

impl Tree {
    /// Collects the children that have ended, and says whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((child, status))) if child == self.command => {
                    self.code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    /// The children of each process that dies become the keeper's, so the rounds reach every depth.
    fn end(&mut self) {
        let start = Instant::now();
        self.signal(Signal::TERM);
        while self.reap() && start.elapsed() < GIVE_UP {
            if start.elapsed() > GRACE {
                self.signal(Signal::KILL);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Signals the command's group, and each child outside it. What does not fit the buffer waits for the next round.
    fn signal(&self, signal: Signal) {
        kill_process_group(self.command, signal).ok();
        let mut buffer = [0; 8192];
        let file = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
        let length = file.and_then(|file| rustix::io::read(file, &mut buffer)).unwrap_or(0);
        let list = str::from_utf8(&buffer[..length]).unwrap_or_default();
        // A space ends each id, so one that was cut short is left out.
        let children = list.split_inclusive(' ').filter_map(|id| Pid::from_raw(id.strip_suffix(' ')?.parse().ok()?));
        for child in children.filter(|&child| rustix::process::getpgid(Some(child)) != Ok(self.command)) {
            kill_process(child, signal).ok();
        }
    }
}
