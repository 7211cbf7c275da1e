//! Every tool that a model can call, and the one gate that each call passes.

mod catalogue;
mod context;
mod exec;
mod jobs;
mod process;
mod shell;
mod tool;

pub use catalogue::Toolbox;
pub use context::{Call, Gate, TurnContext};
pub use tool::*;
