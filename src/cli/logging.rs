//! Logs go to standard error: as text on a terminal, and as JSON anywhere else.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// `HANGAR_LOG` replaces the default filter.
pub fn start(default_filter: &str) {
    let chosen = std::env::var("HANGAR_LOG").ok().and_then(|filter| filter.parse::<Targets>().ok());
    let filter = chosen.or_else(|| default_filter.parse().ok());
    // Complaining about a failed write to standard error would panic.
    let layer = tracing_subscriber::fmt::layer().with_writer(stderr).log_internal_errors(false);
    let layer = match stderr().is_terminal() {
        true => layer.with_target(false).boxed(),
        false => layer.json().flatten_event(true).with_current_span(false).boxed(),
    };
    tracing_subscriber::registry().with(filter).with(layer).init();
    if tracing::enabled!(tracing::Level::ERROR) {
        std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "a panic")));
    }
}
