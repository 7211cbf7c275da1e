//! Every tool that a model can call, and the one gate that each call passes.

mod ask_user;
mod catalogue;
mod context;
mod exec;
mod gate;
pub mod host;
mod jobs;
mod loops;
mod policy;
mod process;
mod session_status;
mod sessions_spawn;
mod shell;
mod tool;

pub use catalogue::Toolbox;
pub use context::{Call, Gate, TurnContext};
pub use gate::TurnGate;
pub use tool::*;
