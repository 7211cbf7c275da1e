//! Launching a command, and looking after it until it ends. Whether it may run is decided above, in `tools`.

mod binding;
mod host;
mod job;
mod launcher;
mod output;
mod sandbox;

pub use host::{Host, can_confine, can_confine_sockets, fence};
pub use job::{Ending, Job};
pub use launcher::{Launch, Launcher, Process, Running, Standing};
pub use sandbox::{Engine, Sandbox, Sandboxes};
