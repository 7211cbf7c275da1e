//! `hangar serve`: runs the service until it is told to stop, and reloads its configuration on SIGHUP.

use std::process::ExitCode;

use clap::Args;
use tokio::signal::unix::SignalKind;

use super::Local;
use super::model_flags::ModelFlags;
use super::signals::{self, StopSignals};
use crate::config::Config;
use crate::error::{Code, Result};
use crate::messages::Duty;
use crate::service::Service;
use crate::{files, traces};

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
        let mut hangups = signals::catch(SignalKind::hangup())?;
        let _traces = traces::Export::start()?;
        let service =
            Service::start(self.model.apply(local.config()?)?, local.state()?, &self.listen, Duty::Everything)?;
        tracing::info!(url = service.url, docs = format!("{}/docs/", service.url), state = %service.core.state.root().display(), "listening");
        super::console::invite(&service).await;
        let reloading = async {
            while hangups.recv().await.is_some() {
                // Once a file is in use, its loss is an error, and not a return to the defaults.
                let path = service.core.config().source.clone();
                let read = files::off_thread(move || Config::load(path)).await;
                service.reload(read.and_then(|config| self.model.apply(config))).await;
            }
            std::future::pending().await
        };
        let result = tokio::select! {
            never = reloading => never,
            () = signals.next() => Ok(ExitCode::SUCCESS),
            () = service.failed() => Err(Code::Internal.because("an actor kept failing, and has spent its restart budget")),
        };
        let grace = service.core.config().limits.shutdown_grace_seconds.0;
        tracing::info!(?grace, "stopping once running turns have finished; a second signal interrupts them");
        service.stop(tokio::time::timeout(grace, signals.next())).await;
        result
    }
}
