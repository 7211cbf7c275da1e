//! `hangar serve`: runs the service until it is told to stop.

use std::process::ExitCode;

use clap::Args;

use super::Local;
use super::model_flags::ModelFlags;
use super::signals::StopSignals;
use crate::error::{Code, Result};
use crate::messages::Duty;
use crate::service::Service;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:7420";

#[derive(Args)]
pub struct Serve {
    /// The address to listen on
    #[arg(long, env = "HANGAR_LISTEN", value_name = "ADDR", default_value = DEFAULT_LISTEN)]
    listen: String,
    #[command(flatten)]
    model: ModelFlags,
}

impl Serve {
    pub(super) async fn execute(self, local: &Local) -> Result<ExitCode> {
        let mut signals = StopSignals::catch()?;
        let service =
            Service::start(self.model.apply(local.config()?)?, local.state()?, &self.listen, Duty::Everything)?;
        tracing::info!(url = service.url, docs = format!("{}/docs/", service.url), state = %service.core.state.root().display(), "listening");
        super::console::invite(&service).await;
        let result = tokio::select! {
            () = signals.next() => Ok(ExitCode::SUCCESS),
            () = service.failed() => Err(Code::Internal.because("an actor kept failing, and has spent its restart budget")),
        };
        let grace = service.core.config().limits.shutdown_grace_seconds.0;
        tracing::info!(?grace, "stopping once running turns have finished; a second signal interrupts them");
        service.stop(tokio::time::timeout(grace, signals.next())).await;
        result
    }
}
