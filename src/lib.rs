//! Hangar runs coding agents on the GitHub Copilot CLI runtime, as supervised actors behind a REST API.
//!
//! `docs/architecture.md` maps the modules and names the invariants that they keep.

pub mod access;
pub mod actors;
pub mod backup;
pub mod beneath;
pub mod checkouts;
pub mod checkup;
pub mod child;
pub mod cli;
pub mod config;
pub mod copilot;
pub mod error;
pub mod exec;
pub mod files;
pub mod git;
pub mod github;
pub mod http;
pub mod messages;
pub mod metrics;
pub mod net;
pub mod publish;
pub mod records;
pub mod reload;
pub mod secret;
pub mod service;
pub mod signature;
pub mod store;
pub mod streams;
pub mod tools;
pub mod traces;
pub mod vault;
pub mod webhooks;
pub mod worker_process;
pub mod workers;
pub mod workspace;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7420), failure_persistence: None, ..Config::default() }
}
