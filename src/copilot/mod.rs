//! The doorway to the Copilot runtime: installing it, running it and speaking its protocol.

pub mod auth;
pub mod binding;
pub mod connection;
pub mod event_log;
pub mod events;
mod frames;
pub mod install;
pub mod lease;
pub mod locate;
pub mod offers;
pub mod options;
pub mod process;
pub mod prompt;
pub mod provider;
pub mod proxy;
pub mod refusal;
pub mod tuning;
