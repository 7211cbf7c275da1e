//! Tools from the MCP servers in the configuration. All sessions share one connection to each.

mod link;
mod server;
mod tool;

pub use server::Server;
