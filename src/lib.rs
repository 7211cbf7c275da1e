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

/// Input for a parser: one of the samples with a few pieces cut, copied or put in, or else any text.
#[cfg(test)]
fn mutated<'a>(samples: impl IntoIterator<Item = &'a str>) -> proptest::strategy::BoxedStrategy<String> {
    use proptest::prelude::*;
    let samples = prop::sample::select(Vec::from_iter(samples.into_iter().map(String::from)));
    let edit = (any::<[prop::sample::Index; 2]>(), 0..4_usize, 0..12_usize, "[ -~\n\r\t\0]?|(?s:.)");
    let edited = (samples, prop::collection::vec(edit, 0..4)).prop_map(|(mut text, edits)| {
        for (places, cut, copied, added) in edits {
            let [at, from] = places.map(|place| place.index(text.len() + 1));
            let span = |start, length| text.floor_char_boundary(start)..text.floor_char_boundary(start + length);
            let (gap, piece) = (span(at, cut), if added.is_empty() { text[span(from, copied)].into() } else { added });
            text.replace_range(gap, &piece);
        }
        text
    });
    prop_oneof![7 => edited, 1 => "(?s).{0,60}"].boxed()
}
