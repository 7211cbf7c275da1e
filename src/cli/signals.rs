//! The signals that ask Hangar to stop.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::{Code, OrProblem, Result};

/// Catches SIGTERM and SIGINT from the moment that it is made.
pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub fn catch() -> Result<Self> {
        let catch = |kind| signal(kind).or_problem(Code::Internal, "cannot catch signals");
        Ok(Self { terminate: catch(SignalKind::terminate())?, interrupt: catch(SignalKind::interrupt())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
