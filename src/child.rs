//! Child processes that do not outlive Hangar.

use std::io;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// A child in a process group of its own. Dropping it kills the group, and on Linux the kernel kills the child when Hangar dies.
pub struct OwnedChild {
    pub child: Child,
    group: Option<Pid>,
}

impl OwnedChild {
    /// Call it from a thread that lasts, never from the blocking pool: the kernel watches the thread, not the process.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?));
        }
        let child = command.process_group(0).spawn()?;
        Ok(Self { group: child.id().and_then(|id| Pid::from_raw(id.cast_signed())), child })
    }
}

impl Drop for OwnedChild {
    fn drop(&mut self) {
        if let Some(group) = self.group {
            // It fails where the group has already gone.
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}
