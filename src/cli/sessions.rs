//! `hangar sessions`: listing, reading, stopping and deleting them.

use clap::Subcommand;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{self, Client};
use super::output::Output;
use crate::error::{Code, Problem, Result};
use crate::records::{LARGEST_PAGE, Session, TranscriptItem};

#[derive(Subcommand)]
pub enum Sessions {
    /// List sessions, newest first [default]
    List {
        /// The most to list
        #[arg(long, value_name = "COUNT")]
        limit: Option<usize>,
    },
    /// Print a session's transcript
    Show {
        #[arg(value_parser = client::id)]
        id: String,
    },
    /// Abort a session's present turn
    Abort {
        #[arg(value_parser = client::id)]
        id: String,
    },
    /// Delete a session, with its transcript and private workspace
    Delete {
        #[arg(value_parser = client::id)]
        id: String,
        /// Discard work that exists nowhere else
        #[arg(long)]
        force: bool,
    },
}

impl Sessions {
    pub(super) async fn execute(command: Option<Self>, client: &Client, output: Output) -> Result<()> {
        match command.unwrap_or(Self::List { limit: None }) {
            Self::List { limit } => {
                let path = format!("/v1/sessions?limit={LARGEST_PAGE}");
                output.list(&client.list_up_to(&path, limit.unwrap_or(usize::MAX)).await?, describe)
            }
            Self::Show { id } => {
                let transcript = client.list(&format!("/v1/sessions/{id}/transcript?limit={LARGEST_PAGE}")).await?;
                // Indented, so that no message can pass for two.
                output.list(&transcript, |item: &TranscriptItem| {
                    format!("{}:\n  {}\n", <&str>::from(item.role), item.content.trim_end().replace('\n', "\n  "))
                })
            }
            Self::Abort { id } => {
                let aborted: Value = client.post(&format!("/v1/sessions/{id}/abort"), &json!({})).await?;
                output.show(&aborted, |aborted| {
                    aborted["turn"]["id"]
                        .as_str()
                        .map_or("Nothing was running.".into(), |turn| format!("Aborted {turn}"))
                })
            }
            Self::Delete { id, force } => {
                match client.call(Method::DELETE, &format!("/v1/sessions/{id}?force={force}"), &json!({})).await {
                    Err(problem @ Problem { code: Code::UnpublishedChanges, .. }) => {
                        Err(problem.hint("Publish or copy the work first, or add --force to discard it."))
                    }
                    deleted => deleted.and_then(|()| output.done()),
                }
            }
        }
    }
}

fn describe(session: &Session) -> String {
    let title = session.title.as_deref().unwrap_or_default().replace(['\n', '\t'], " ");
    format!("{}\t{:.0}\t{}\t{title}", session.id, session.created_at, session.agent)
}
