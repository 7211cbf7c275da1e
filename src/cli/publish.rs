//! The end of `hangar run --publish`: asks for a draft pull request, and shows its progress.

use eventsource_stream::Event;
use futures_util::{Stream, StreamExt};
use serde_json::{Value, json};

use super::attendant::Attendant;
use super::client::{Client, printable};
use crate::error::{Code, Problem, Result};
use crate::records::Turn;

/// The first line of a prompt, short enough for a title.
pub fn title_of(prompt: &str) -> String {
    prompt.trim().lines().next().unwrap_or_default().chars().take(80).collect()
}

/// Publishes what a turn left, unless the agent has asked for that itself, and prints the pull request's URL.
pub async fn publish(
    client: &Client,
    attendant: &mut Attendant<'_>,
    turn: &Turn,
    events: &mut (impl Stream<Item = Event> + Unpin),
) -> Result<()> {
    let path = format!("/v1/sessions/{}/publications", turn.session_id);
    let own =
        client.list::<Value>(&path).await?.into_iter().find(|publication| publication["turnId"] == turn.id.as_str());
    let mut publication = match own {
        Some(publication) => publication,
        None => client.post(&path, &json!({ "title": title_of(&turn.prompt), "body": turn.text })).await?,
    };
    while publication["finishedAt"].is_null() {
        let stopped =
            || Code::ShuttingDown.because("the server stopped first; the publication goes on at its next start");
        if let Some(approval) =
            publication["approvalId"].as_str().filter(|_| publication["status"] == "needs_confirmation")
        {
            attendant.put(client.get(&format!("/v1/approvals/{approval}")).await?).await?;
        }
        let event = attendant.until(events.next()).await?.ok_or_else(stopped)?;
        let data: Value = serde_json::from_str(&event.data)?;
        if event.event == "publication" && data["id"] == publication["id"] {
            show_progress(&data);
            publication = data;
        }
    }
    match publication["pullRequest"]["url"].as_str() {
        _ if publication["status"] == "failed" => {
            let problem: Problem = serde_json::from_value(publication["error"].take())?;
            let hint = format!("{} The work is kept: go on with --session {}.", problem.hint, turn.session_id);
            return Err(problem.hint(hint));
        }
        Some(url) => println!("{}", printable(url)),
        None => eprintln!("There is nothing to publish."),
    }
    Ok(())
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
