//! `hangar run`: one prompt, with the answer on standard output and progress on standard error.

use std::io::stdin;
use std::process::ExitCode;

use clap::Args;

use super::Local;
use super::conversation::{ABORTED, Conversation, SessionFlags};
use super::output::Output;
use super::publish;
use crate::error::{Code, OrProblem, Result};
use crate::records::TurnStatus;

#[derive(Args)]
pub struct Run {
    /// What to ask; `-` reads it from standard input
    prompt: String,
    #[command(flatten)]
    session: SessionFlags,
    /// Open a draft pull request with the result, and print its URL
    #[arg(long, requires = "checkout")]
    publish: bool,
    #[command(flatten)]
    pub output: Output,
}

impl Run {
    pub(super) async fn execute(self, local: &Local) -> Result<ExitCode> {
        let prompt = match self.prompt.as_str() {
            "-" => std::io::read_to_string(stdin()).or_problem(Code::InvalidRequest, "cannot read the prompt")?,
            _ => self.prompt,
        };
        let converse = async |conversation: &mut Conversation| {
            let session = tokio::select! {
                session = self.session.open(conversation.client, &prompt) => session?,
                () = conversation.signals.next() => return Ok(ABORTED.into()),
            };
            let turn = conversation.send(&session, &self.session.turn(prompt)).await?;
            let code = conversation.report(&turn)?;
            match turn.status {
                TurnStatus::Completed if self.publish => publish::after_turn(conversation, &turn).await.map(Into::into),
                _ => Ok(code.into()),
            }
        };
        Conversation::with(local, &self.session.model, self.output, converse).await
    }
}
