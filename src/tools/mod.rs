//! Every tool that a model can call, and the one gate that each call passes.

mod ask_user;
mod blocking;
mod catalogue;
mod context;
mod excerpt;
mod exec;
mod fs;
mod gate;
pub mod host;
mod jobs;
mod loops;
mod page_text;
mod policy;
mod process;
mod session_status;
mod sessions_spawn;
mod shell;
mod tool;
mod web_fetch;

pub use catalogue::Toolbox;
pub use context::{Call, Gate, TurnContext};
pub use gate::TurnGate;
pub use tool::*;
