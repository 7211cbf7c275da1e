//! `hangar console`: a one-time link that signs a browser in.

use std::io::{IsTerminal, stdout};
use std::process::ExitCode;

use serde::Deserialize;
use serde_json::json;

use super::Local;
use super::client::{Client, printable};
use crate::error::Result;
use crate::service::Service;

#[derive(Deserialize)]
struct Link {
    /// `gateway.publicUrl`. Without one, the address that this command reached is the best there is.
    base: Option<String>,
    path: String,
    minutes: u32,
}

async fn print_link(client: &Client) -> Result<()> {
    let Link { base, path, minutes } = client.post("/console/api/links", &json!({})).await?;
    eprintln!("Open the console with this link. It works once, within {minutes} minutes:");
    println!("{}", printable(&format!("{}{path}", base.as_deref().unwrap_or(client.url()))));
    Ok(())
}

pub(super) async fn execute(local: &Local) -> Result<ExitCode> {
    print_link(&Client::find_running(local)?).await.map(|()| ExitCode::SUCCESS)
}

/// Whoever opens the link first becomes the owner, so it goes to a terminal and never to a file or a log collector.
pub(super) async fn invite(service: &Service) {
    if !stdout().is_terminal() {
        return tracing::info!(url = service.url, "`hangar console` prints a sign-in link for the console");
    }
    if let Err(problem) = async { print_link(&Client::new(&service.url, service.token.clone())?).await }.await {
        tracing::warn!(%problem, "cannot make a sign-in link; `hangar console` tries again");
    }
}
