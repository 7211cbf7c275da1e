//! `hangar sandbox`: the containers that commands run in.

use clap::{ArgGroup, Subcommand};

use super::client::Client;
use super::output::Output;
use crate::error::Result;
use crate::records::{AgentId, Page, SandboxChoice, SandboxInfo};

#[derive(Subcommand)]
pub enum Sandbox {
    /// List the running containers
    List,
    /// Remove containers, with the commands in them; the next command starts a new one
    #[command(group = ArgGroup::new("which").required(true))]
    Recreate {
        /// One agent's
        #[arg(long, group = "which", value_name = "ID")]
        agent: Option<String>,
        /// One session's
        #[arg(long, group = "which", value_name = "ID")]
        session: Option<String>,
        /// Every one
        #[arg(long, group = "which")]
        all: bool,
    },
}

impl Sandbox {
    pub(super) async fn execute(self, client: &Client, output: Output) -> Result<()> {
        match self {
            Self::List => {
                let all = client.list::<SandboxInfo>("/v1/sandboxes").await?;
                if all.is_empty() {
                    eprintln!("No sandbox is running.");
                }
                output.list(&all, line)
            }
            Self::Recreate { agent, session, .. } => {
                let choice = SandboxChoice {
                    agent: agent.as_deref().map(Into::into),
                    session: session.as_deref().map(Into::into),
                };
                let removed: Page<SandboxInfo> = client.post("/v1/sandboxes/recreate", &choice).await?;
                if removed.items.is_empty() {
                    eprintln!("No such sandbox is running.");
                }
                output.list(&removed.items, |sandbox| format!("Removed {}", sandbox.name))
            }
        }
    }
}

fn line(sandbox: &SandboxInfo) -> String {
    let SandboxInfo { name, image, scope, .. } = sandbox;
    let state = match sandbox.running_commands {
        _ if sandbox.stale => "stale",
        0 => "idle",
        _ => "busy",
    };
    let agents = sandbox.agents.iter().map(AgentId::as_str).collect::<Vec<_>>().join(",");
    let sessions = match &sandbox.sessions[..] {
        [only] => only.to_string(),
        several => format!("{} sessions", several.len()),
    };
    format!("{name}\t{state}\t{agents}\t{scope}\t{sessions}\t{image}")
}
