//! `hangar health`: asks the running service whether it is ready, for a container's health check. It never starts one.

use std::process::ExitCode;

use serde::de::IgnoredAny;

use super::Local;
use super::client::Client;
use crate::error::Result;

pub(super) async fn execute(local: &Local) -> Result<ExitCode> {
    Client::find_running(local)?.get::<IgnoredAny>("/readyz").await?;
    println!("ready");
    Ok(ExitCode::SUCCESS)
}
