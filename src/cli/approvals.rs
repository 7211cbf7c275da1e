//! `hangar approvals`: what waits for a person, and responding to it.

use clap::Subcommand;
use serde_json::{Value, json};

use super::attendant::describe;
use super::client::{self, Client};
use super::output::Output;
use crate::error::Result;
use crate::records::{Decision, Wait};

#[derive(Subcommand)]
pub enum Approvals {
    /// List the approvals and questions that are waiting [default]
    List {
        /// Only those of this session and its children
        #[arg(long, value_name = "ID", value_parser = client::id)]
        session: Option<String>,
    },
    /// Let a call run
    Allow {
        #[arg(value_parser = client::id)]
        id: String,
        /// Allow the same call from now on too
        #[arg(long)]
        always: bool,
    },
    /// Refuse a call
    Deny {
        #[arg(value_parser = client::id)]
        id: String,
        /// Passed to the model
        #[arg(long)]
        reason: Option<String>,
    },
    /// Answer a question
    Answer {
        #[arg(value_parser = client::id)]
        id: String,
        /// A choice's number or label, or free text where that is allowed
        answer: String,
    },
}

impl Approvals {
    pub(super) async fn execute(command: Option<Self>, client: &Client, output: Output) -> Result<()> {
        let decide = |id, body: Value| (format!("/v1/approvals/{id}/decision"), body);
        let (path, body) = match command.unwrap_or(Self::List { session: None }) {
            Self::List { session } => {
                let pending = client.pending(session.as_deref()).await?;
                if pending.is_empty() && !output.json {
                    eprintln!("Nothing is waiting.");
                }
                let in_words = |wait: &Wait| {
                    format!("{} in {}\n  {}", wait.id, wait.session_id, describe(wait).replace('\n', "\n  "))
                };
                return output.list(&pending, in_words);
            }
            Self::Allow { id, always: true } => decide(id, json!({ "decision": Decision::AllowAlways })),
            Self::Allow { id, always: false } => decide(id, json!({ "decision": Decision::AllowOnce })),
            Self::Deny { id, reason } => decide(id, json!({ "decision": Decision::Deny, "reason": reason })),
            Self::Answer { id, answer } => (format!("/v1/questions/{id}/answer"), json!({ "answer": answer })),
        };
        let settled: Wait = client.post(&path, &body).await?;
        output.show(&settled, |wait| format!("{} is {}", wait.id, <&str>::from(wait.status)))
    }
}
