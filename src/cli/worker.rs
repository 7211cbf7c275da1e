//! `hangar worker`: runs one session's tools for a gateway.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use tokio::signal::unix::SignalKind;

use super::signals::{self, StopSignals};
use crate::error::Result;
use crate::worker_process;
use crate::workers::launcher::Envelope;

#[derive(Args)]
#[command(after_help = "The gateway gives it an address and a credential: in HANGAR_WORKER_URL and \
    HANGAR_WORKER_TOKEN, or as a line on standard input.")]
pub struct Worker {
    /// Where it makes its own folder [default: the system's temp folder]
    #[arg(long, env = "HANGAR_WORKER_DIR", value_name = "DIR")]
    dir: Option<PathBuf>,
}

impl Worker {
    pub(super) async fn execute(self) -> Result<ExitCode> {
        let (envelope, mut signals) = (Envelope::receive()?, StopSignals::catch()?);
        // A login session sends it as it ends.
        let mut hangup = signals::catch(SignalKind::hangup())?;
        let stop = async {
            tokio::select! {
                () = signals.next() => {}
                _ = hangup.recv() => {}
            }
        };
        worker_process::run(envelope, &self.dir.unwrap_or_else(std::env::temp_dir), stop).await?;
        Ok(ExitCode::SUCCESS)
    }
}
