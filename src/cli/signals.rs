//! The signals that ask Hangar to stop, and the one that asks it to reload.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::{Code, OrProblem, Result};

pub fn catch(kind: SignalKind) -> Result<Signal> {
    signal(kind).or_problem(Code::Internal, "cannot catch signals")
}

/// Catches SIGTERM and SIGINT from the moment that it is made.
pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
    /// SIGTERM has come, which ends more than the work at hand.
    pub terminated: bool,
}

impl StopSignals {
    pub fn catch() -> Result<Self> {
        Ok(Self {
            terminate: catch(SignalKind::terminate())?,
            interrupt: catch(SignalKind::interrupt())?,
            terminated: false,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => self.terminated = true,
            _ = self.interrupt.recv() => {}
        }
    }
}
