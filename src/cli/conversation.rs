//! What `run` and `chat` share: opening a session, and following a turn in it.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use futures_util::StreamExt;
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::{Value, json};

use super::Local;
use super::attendant::{Attendant, Unattended};
use super::client::{self, Client, printable};
use super::model_flags::ModelFlags;
use super::output::Output;
use super::signals::StopSignals;
use crate::error::{Code, OrProblem, Problem, Result};
use crate::messages::Duty;
use crate::records::{ModelRequest, NewSession, NewTurn, Session, SessionId, Turn, TurnStatus, title_of};

/// What a shell reports for a program that SIGINT ended.
pub const ABORTED: u8 = 130;

#[derive(Args)]
pub struct SessionFlags {
    #[command(flatten)]
    pub model: ModelFlags,
    /// The agent [default: main]
    #[arg(long, conflicts_with = "session")]
    agent: Option<String>,
    /// Go on with an earlier session
    #[arg(long, value_name = "ID", group = "checkout", value_parser = client::id)]
    pub session: Option<String>,
    /// Work in the agent's own or a private folder, not the current one
    #[arg(long, group = "checkout")]
    scratch: bool,
    /// Work in a private checkout of this GitHub repository
    #[arg(long, value_name = "OWNER/NAME", group = "checkout")]
    repo: Option<String>,
    /// The branch to start from [default: the repository's own]
    #[arg(long, value_name = "BRANCH", requires = "repo")]
    base: Option<String>,
    /// Run commands and file tools on this worker profile, in a checkout or an empty folder
    #[arg(long, value_name = "NAME", conflicts_with = "session")]
    worker: Option<String>,
}

impl SessionFlags {
    /// The named session, or a new one with its title from the prompt.
    pub async fn open(&self, client: &Client, prompt: &str) -> Result<SessionId> {
        if let Some(id) = &self.session {
            return Ok(id.as_str().into());
        }
        let is_here = !self.scratch && self.repo.is_none() && self.worker.is_none() && client.is_local();
        let here = is_here.then(std::env::current_dir).transpose();
        let request = NewSession {
            agent: self.agent.as_deref().map(Into::into),
            model: self.model.name(),
            title: Some(title_of(prompt)),
            repository: self.repo.clone(),
            base: self.base.clone(),
            workspace_path: here.or_problem(Code::WorkspaceRefused, "cannot find the current folder")?,
            worker: self.worker.clone(),
            temporary: false,
        };
        let _progress = self.repo.as_ref().map(|repository| {
            // It draws only on a terminal.
            let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
            eprintln!("Checking out {}", printable(repository));
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        match client.post::<Session>("/v1/sessions", &request).await {
            Err(problem @ Problem { code: Code::WorkspaceRefused, .. }) => {
                Err(problem.hint("Run it in a project's folder, or add --scratch."))
            }
            session => Ok(session?.id),
        }
    }

    pub fn turn(&self, prompt: String) -> NewTurn {
        NewTurn { prompt, model: self.model.name().map(ModelRequest::Name), ..NewTurn::default() }
    }
}

/// A server, and the person at the terminal.
pub struct Conversation<'a> {
    pub client: &'a Client,
    pub attendant: Attendant<'a>,
    pub signals: &'a mut StopSignals,
    pub output: Output,
    /// The session and model that were last named to the person.
    announced: String,
}

impl Conversation<'_> {
    /// Runs a command against whichever server there is.
    pub(super) async fn with(
        local: &Local,
        model: &ModelFlags,
        output: Output,
        command: impl AsyncFnOnce(&mut Conversation) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        let mut signals = StopSignals::catch()?;
        let (client, service) = Client::find_or_start(local, model, Duty::OneConversation).await?;
        let attendant = Attendant::new(&client, if service.is_some() { Unattended::Refuse } else { Unattended::Wait });
        let announced = String::new();
        let result =
            command(&mut Conversation { client: &client, attendant, signals: &mut signals, output, announced }).await;
        drop(client);
        if let Some(service) = service {
            // Another command may have found this process through the state folder, and have a turn running in it.
            service.stop(signals.next()).await;
        }
        result
    }

    /// Sends a turn and shows it as it goes. A signal aborts it.
    pub async fn send(&mut self, session: &SessionId, request: &NewTurn) -> Result<Turn> {
        let Self { client, attendant, signals, output, announced } = self;
        let mut events = client.events(session).await?;
        let turn: Turn = client.post(&format!("/v1/sessions/{session}/turns"), request).await?;
        let path = format!("/v1/sessions/{session}/turns/{}", turn.id);
        let place = format!("{} in session {session}", turn.model);
        if std::mem::replace(announced, place) != *announced {
            eprintln!("{}", printable(announced));
        }

        let mut draft = Draft::default();
        let follow = async {
            // An earlier turn that still waits for a person would hold this one up unseen.
            for wait in client.pending(Some(session.as_str())).await? {
                attendant.put(wait).await?;
            }
            while let Some(event) = attendant.until(events.next()).await? {
                let data: Value = serde_json::from_str(&event.data)?;
                let own = data["turnId"] == turn.id.as_str();
                match event.event.as_str() {
                    "message.delta" if own => draft.add(data["text"].as_str().unwrap_or_default()),
                    "turn.finished" if own => break,
                    "message" => draft.end_message(),
                    kind => attendant.notice(kind, data).await?,
                }
            }
            client.get::<Turn>(&format!("{path}?wait=true")).await
        };
        let turn = tokio::select! {
            turn = follow => turn?,
            () = signals.next() => {
                eprintln!();
                serde_json::from_value(client.post::<Value>(&format!("{path}/cancel"), &json!({})).await?["turn"].take())?
            }
        };
        attendant.withdraw_all();
        draft.end_message();
        if !output.json {
            draft.conclude(&turn.text);
        }
        Ok(turn)
    }

    /// Says how a turn ended, and gives the exit code that goes with that.
    pub fn report(&self, turn: &Turn) -> Result<u8> {
        let stopped = || Code::ShuttingDown.because("the server stopped first; the turn goes on at its next start");
        let code = match turn.status {
            TurnStatus::Completed => 0,
            TurnStatus::Aborted => {
                eprintln!("The turn was aborted.");
                ABORTED
            }
            _ => super::complain(turn.error.as_ref().ok_or_else(stopped)?),
        };
        self.output.show(turn, |_| String::new()).map(|()| code)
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

    fn conclude(self, answer: &str) {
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
