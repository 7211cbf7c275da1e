//! `hangar publish`, and the end of `hangar run --publish`: asks for a draft pull request, and shows its progress.

use std::process::ExitCode;

use clap::Args;
use futures_util::StreamExt;
use serde_json::Value;

use super::client::{self, printable};
use super::conversation::{ABORTED, Conversation};
use super::model_flags::ModelFlags;
use super::output::Output;
use super::{Local, complain};
use crate::error::{Code, Problem, Result};
use crate::records::{NewPublication, PublishAs, Session, SessionId, Turn, title_of};

#[derive(Args)]
pub struct Publish {
    /// A session on a repository; `hangar sessions` lists them
    #[arg(value_parser = client::id)]
    session: String,
    /// Of the commit and the pull request [default: the session's]
    #[arg(long)]
    title: Option<String>,
    /// The pull request's description
    #[arg(long)]
    body: Option<String>,
    /// Use your own GitHub connection, not the agent's
    #[arg(long)]
    personal: bool,
    #[command(flatten)]
    pub output: Output,
}

impl Publish {
    pub(super) async fn execute(self, local: &Local) -> Result<ExitCode> {
        let account = if self.personal { PublishAs::Personal } else { PublishAs::Shared };
        let publish = async |conversation: &mut Conversation| {
            request(conversation, &self.session.as_str().into(), self.title, self.body, account).await.map(Into::into)
        };
        Conversation::with(local, &ModelFlags::default(), self.output, publish).await
    }
}

/// Publishes what a turn left, unless the agent has asked for that itself.
pub async fn after_turn(conversation: &mut Conversation<'_>, turn: &Turn) -> Result<u8> {
    let session = &turn.session_id;
    let publications = conversation.client.list::<Value>(&format!("/v1/sessions/{session}/publications")).await?;
    match publications.iter().find(|publication| publication["turnId"] == turn.id.as_str()) {
        Some(own) => see_out(conversation, session, own).await,
        None => {
            request(conversation, session, Some(title_of(&turn.prompt)), Some(turn.text.clone()), PublishAs::Shared)
                .await
        }
    }
}

pub async fn request(
    conversation: &mut Conversation<'_>,
    session: &SessionId,
    title: Option<String>,
    body: Option<String>,
    account: PublishAs,
) -> Result<u8> {
    let (client, path) = (conversation.client, format!("/v1/sessions/{session}"));
    let untitled = || Code::InvalidRequest.because("the session has no title").hint("Give the publication one.");
    let title = match title {
        Some(title) => title,
        None => client.get::<Session>(&path).await?.title.ok_or_else(untitled)?,
    };
    let publication = client.post(&format!("{path}/publications"), &NewPublication { title, body, account }).await?;
    see_out(conversation, session, &publication).await
}

/// Prints the pull request's URL, and gives the exit code.
async fn see_out(conversation: &mut Conversation<'_>, session: &SessionId, publication: &Value) -> Result<u8> {
    let Conversation { client, attendant, signals, output, .. } = conversation;
    let follow = async {
        // Read again once the stream is open, so that no change falls between the two.
        let mut events = client.events(session).await?;
        let path = format!("/v1/publications/{}", publication["id"].as_str().unwrap_or_default());
        let mut publication: Value = client.get(&path).await?;
        show_progress(&publication);
        // It waits for a running turn, which may wait for a person.
        for wait in client.pending(Some(session.as_str())).await? {
            attendant.put(wait).await?;
        }
        let needs_confirming = |it: &Value| it["status"] == "needs_confirmation" && it["approvalId"].is_null();
        let stopped =
            || Code::ShuttingDown.because("the server stopped first; the publication goes on at its next start");
        while publication["finishedAt"].is_null() && !needs_confirming(&publication) {
            let event = attendant.until(events.next()).await?.ok_or_else(stopped)?;
            let data: Value = serde_json::from_str(&event.data)?;
            if event.event == "publication" && data["id"] == publication["id"] {
                if data["step"] != publication["step"]
                    || data["status"] != publication["status"]
                    || data["error"] != publication["error"]
                {
                    show_progress(&data);
                }
                publication = data;
            } else {
                attendant.notice(&event.event, data).await?;
            }
        }
        Ok::<_, Problem>(publication)
    };
    let publication = tokio::select! {
        publication = follow => publication?,
        () = signals.next() => {
            eprintln!("\nThe publication is stored, and goes on while a server runs.");
            return Ok(ABORTED);
        }
    };
    let url = publication["pullRequest"]["url"].as_str();
    let (code, url) = match publication["status"].as_str() {
        Some("published") => (0, url),
        Some("no_changes") => {
            eprintln!("There is nothing to publish.");
            (0, url)
        }
        _ => {
            let problem: Problem = serde_json::from_value(publication["error"].clone())?;
            let hint = format!("{} The work is kept: go on with --session {session}.", problem.hint);
            (complain(&problem.hint(hint)), None)
        }
    };
    output.show(&publication, |_| url.unwrap_or_default().into()).map(|()| code)
}

fn show_progress(publication: &Value) {
    let doing = match publication["step"].as_str().filter(|_| publication["status"] == "running") {
        Some("check") => "Checking the change",
        Some("commit") => "Committing",
        Some("push") => "Pushing",
        Some("pull_request") => "Opening a draft pull request",
        _ => return,
    };
    match publication["error"]["detail"].as_str() {
        Some(fault) => eprintln!("{doing} again soon: {}", printable(fault)),
        None => eprintln!("{doing}"),
    }
}
