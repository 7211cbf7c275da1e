//! `hangar run`: one prompt, with the answer on standard output and progress on standard error.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use futures_util::StreamExt;
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::{Value, json};

use super::Local;
use super::attendant::{Attendant, Unattended};
use super::client::{Client, printable};
use super::model_flags::ModelFlags;
use super::publish;
use super::signals::StopSignals;
use crate::error::{Code, OrProblem, Problem, Result};
use crate::messages::Duty;
use crate::records::{ModelRequest, NewSession, NewTurn, Page, Session, SessionId, Turn, TurnStatus, Wait};

/// What a shell reports for a program that SIGINT ended.
const ABORTED: u8 = 130;

#[derive(Args)]
pub struct Run {
    /// What to ask; `-` reads it from standard input
    prompt: String,
    #[command(flatten)]
    model: ModelFlags,
    /// The agent [default: main]
    #[arg(long, conflicts_with = "session")]
    agent: Option<String>,
    /// Go on with an earlier session
    #[arg(long, value_name = "ID", group = "checkout")]
    session: Option<String>,
    /// Work in the agent's own or a private folder, not the current one
    #[arg(long, group = "checkout")]
    scratch: bool,
    /// Work in a private checkout of this GitHub repository
    #[arg(long, value_name = "OWNER/NAME", group = "checkout")]
    repo: Option<String>,
    /// The branch to start from [default: the repository's own]
    #[arg(long, value_name = "BRANCH", requires = "repo")]
    base: Option<String>,
    /// Open a draft pull request with the result, and print its URL
    #[arg(long, requires = "checkout")]
    publish: bool,
}

impl Run {
    pub(super) async fn execute(mut self, local: &Local) -> Result<ExitCode> {
        if self.prompt == "-" {
            self.prompt =
                std::io::read_to_string(stdin()).or_problem(Code::InvalidRequest, "cannot read the prompt")?;
        }
        let mut signals = StopSignals::catch()?;
        let (client, service) = Client::find_or_start(local, &self.model, Duty::Everything).await?;
        let unattended = if service.is_some() { Unattended::Refuse } else { Unattended::Wait };
        let result = self.converse(&client, unattended, &mut signals).await;
        drop(client);
        if let Some(service) = service {
            // Another command may have found this process through the state folder, and have a turn running in it.
            service.stop(signals.next()).await;
        }
        result
    }

    async fn open_session(&self, client: &Client) -> Result<SessionId> {
        if let Some(id) = &self.session {
            return Ok(id.as_str().into());
        }
        let here = (!self.scratch && self.repo.is_none() && client.is_local()).then(std::env::current_dir).transpose();
        let request = NewSession {
            agent: self.agent.as_deref().map(Into::into),
            model: self.model.name(),
            title: Some(publish::title_of(&self.prompt)),
            repository: self.repo.clone(),
            base: self.base.clone(),
            workspace_path: here.or_problem(Code::WorkspaceRefused, "cannot find the current folder")?,
            temporary: false,
        };
        let progress = self.repo.as_ref().map(|repository| {
            // It draws only on a terminal.
            let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
            eprintln!("Checking out {}", printable(repository));
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        let session = client.post::<Session>("/v1/sessions", &request).await;
        drop(progress);
        match session {
            Err(problem @ Problem { code: Code::WorkspaceRefused, .. }) => {
                Err(problem.hint("Run it in a project's folder, or add --scratch."))
            }
            session => Ok(session?.id),
        }
    }

    async fn converse(self, client: &Client, unattended: Unattended, signals: &mut StopSignals) -> Result<ExitCode> {
        let session = tokio::select! {
            session = self.open_session(client) => session?,
            () = signals.next() => return Ok(ABORTED.into()),
        };
        let mut events = client.events(&session).await?;
        let request =
            NewTurn { prompt: self.prompt, model: self.model.name().map(ModelRequest::Name), ..NewTurn::default() };
        let turn: Turn = client.post(&format!("/v1/sessions/{session}/turns"), &request).await?;
        let path = format!("/v1/sessions/{session}/turns/{}", turn.id);
        eprintln!("{} in session {session}", turn.model);

        let mut draft = Draft::default();
        let mut attendant = Attendant::new(client, unattended);
        let follow = async {
            // An earlier turn that still waits for a person would hold this one up unseen.
            for list in ["approvals", "questions"] {
                for wait in
                    client.get::<Page<Wait>>(&format!("/v1/{list}?status=pending&session={session}")).await?.items
                {
                    attendant.put(wait).await?;
                }
            }
            while let Some(event) = attendant.until(events.next()).await? {
                let data: Value = serde_json::from_str(&event.data)?;
                let own = data["turnId"] == turn.id.as_str();
                match event.event.as_str() {
                    "message.delta" if own => draft.add(data["text"].as_str().unwrap_or_default()),
                    "message" => draft.end_message(),
                    "tool.started" => Attendant::show_call(&data),
                    "approval.requested" | "question.asked" => attendant.put(serde_json::from_value(data)?).await?,
                    "approval.resolved" | "question.resolved" => {
                        attendant.withdraw(&serde_json::from_value::<Wait>(data)?.id)
                    }
                    "turn.finished" if own => break,
                    _ => {}
                }
            }
            client.get::<Turn>(&format!("{path}?wait=true")).await
        };
        let turn = tokio::select! {
            turn = follow => turn?,
            () = signals.next() => {
                client.post::<Value>(&format!("{path}/cancel"), &json!({})).await?;
                return Ok(ABORTED.into());
            }
        };
        draft.conclude(&turn.text);
        match (turn.status, turn.error.clone()) {
            (TurnStatus::Completed, _) if self.publish => tokio::select! {
                published = publish::publish(client, &mut attendant, &turn, &mut events) => published.map(|()| ExitCode::SUCCESS),
                () = signals.next() => Ok(ABORTED.into()),
            },
            (TurnStatus::Completed, _) => Ok(ExitCode::SUCCESS),
            (TurnStatus::Aborted, _) => {
                eprintln!("The turn was aborted.");
                Ok(ABORTED.into())
            }
            (_, error) => Err(error.unwrap_or_else(|| {
                Code::ShuttingDown.because("the server stopped first; the turn goes on at its next start")
            })),
        }
    }
}

/// The answer as it is written. Deltas are provisional, so only a terminal sees them; a pipe gets the final text alone.
#[derive(Default)]
struct Draft {
    writing: String,
    last_shown: String,
}

impl Draft {
    fn add(&mut self, delta: &str) {
        if stderr().is_terminal() {
            eprint!("{}", printable(delta));
            self.writing.push_str(delta);
        }
    }

    fn end_message(&mut self) {
        if !self.writing.is_empty() {
            eprintln!();
            self.last_shown = std::mem::take(&mut self.writing);
        }
    }

    fn conclude(mut self, answer: &str) {
        self.end_message();
        let mut out = stdout();
        // A closed pipe means that the reader has had enough.
        match out.is_terminal() {
            _ if answer.is_empty() => Ok(()),
            true if self.last_shown == answer => Ok(()),
            true => writeln!(out, "{}", printable(answer)),
            false => writeln!(out, "{answer}"),
        }
        .ok();
    }
}
