//! Every tool that a model can call, and the one gate that each call passes.

mod ask_user;
mod blocking;
mod catalogue;
pub mod code_mode;
mod context;
mod excerpt;
mod exec;
mod external;
mod fs;
mod gate;
mod github_identity;
pub mod github_publish;
pub mod hooks;
pub mod host;
mod http_tool;
mod jobs;
mod loops;
mod mcp;
mod page_text;
mod placement;
mod policy;
pub mod presentation;
mod process;
mod program;
mod schema;
mod search;
mod session_status;
mod sessions_spawn;
mod shell;
mod tool;
mod web_fetch;

pub use catalogue::Toolbox;
pub use context::{Call, Gate, TurnContext};
pub use fs::{Viewer, open_in_workspace, run_file_tool};
pub use gate::TurnGate;
pub use tool::*;
