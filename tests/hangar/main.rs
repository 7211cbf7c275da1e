//! Whole stories told over HTTP to the real binary and the real Copilot runtime; only the model is fake.
//!
//! They share one test binary, since linking one for each topic would take longer than running them.

mod address_guard;
mod approvals;
mod architecture;
mod attachments;
mod code_mode;
mod commands;
mod compaction;
mod configuration;
mod confinement;
mod connections;
mod crashes;
mod file_tools;
mod gate;
mod hooks;
mod http;
mod http_tools;
mod idempotency;
mod isolation;
mod limits;
mod mcp;
mod model_settings;
mod observability;
mod people;
mod pool;
mod provider_apis;
mod provider_changes;
mod provider_failures;
mod providers;
mod questions;
mod refresh;
mod run_command;
mod runtime;
mod shutdown;
mod side_questions;
mod streams;
mod subscription;
mod supervision;
mod support;
mod tool_search;
mod transcript;
mod turns;
mod usage;
mod web_fetch;
mod workspaces;
