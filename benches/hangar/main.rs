//! Measures what Hangar adds to the bare Copilot runtime: `cargo bench [-- <part of a scenario's name>]`.
//!
//! Both sides run the same runtime, system prompt and tools against one model that answers at once.
//! They take turns in rounds, so that a noisy moment or a longer history falls on both alike.

mod chat;
#[path = "../../tests/hangar/support/containers.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod containers;
mod floor;
#[path = "../../tests/hangar/support/github/mod.rs"]
mod github;
mod history;
#[path = "../../tests/hangar/support/model.rs"]
mod model;
mod peer;
mod plot;
mod report;
mod rig;
#[path = "../../tests/hangar/support/runtime.rs"]
mod runtime;
mod scenarios;
mod service;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // Cargo passes `--bench`; anything else is the filter.
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    let mut chosen = scenarios::ALL.to_vec();
    chosen.retain(|(name, _)| name.contains(&filter));
    if chosen.is_empty() {
        let names: Vec<_> = scenarios::ALL.iter().map(|(name, _)| name).collect();
        eprintln!("No scenario matches {filter:?}. There are {names:?}.");
        std::process::exit(2);
    }

    let rig = rig::Rig::new().await;
    report::print_heading();
    for (name, scenario) in chosen {
        let rows = scenario(&rig).await;
        report::print(name, &rows);
        if name == "peer" && !rows.is_empty() {
            std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/performance.svg"), plot::svg(&rows)).unwrap();
        }
    }
}
