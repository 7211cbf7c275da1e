//! `hangar chat`: a conversation at the terminal, or one prompt for each line of a pipe.

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use serde_json::{Value, json};

use super::conversation::{ABORTED, Conversation, SessionFlags};
use super::keyboard::Keyboard;
use super::output::Output;
use super::{Local, complain, publish};
use crate::error::{Code, Result};
use crate::records::{PublishAs, Session, SessionId};

const HELP: &str = "\
/btw QUESTION     Ask beside the conversation
/compact          Replace the model's history with a summary
/publish [TITLE]  Open or update a draft pull request
/exit             Leave, as Ctrl-D does
Ctrl-C aborts a turn. A line that ends with \\ goes on to the next.";

/// Lines that come faster than this were pasted together.
const PASTE_GAP: Duration = Duration::from_millis(25);

#[derive(Args)]
pub struct Chat {
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    pub output: Output,
}

impl Chat {
    pub(super) async fn execute(self, local: &Local) -> Result<ExitCode> {
        let converse = async |conversation: &mut Conversation| {
            let mut session = None;
            if let Some(id) = &self.session.session {
                session = Some(conversation.client.get::<Session>(&format!("/v1/sessions/{id}")).await?.id);
            }
            let code = self.converse(conversation, &mut session).await;
            if let Some(session) = session.filter(|_| stdin().is_terminal()) {
                eprintln!("\nGo on with: hangar chat --session {session}");
            }
            code.map(Into::into)
        };
        Conversation::with(local, &self.session.model, self.output, converse).await
    }

    /// A person sees a failure and can go on. A script's later lines would build on it, so it ends there.
    async fn converse(&self, conversation: &mut Conversation<'_>, session: &mut Option<SessionId>) -> Result<u8> {
        let at_terminal = stdin().is_terminal();
        if at_terminal {
            eprintln!("/help lists the commands, and Ctrl-D leaves.");
        }
        let mut code = 0;
        while at_terminal || code == 0 {
            if conversation.signals.terminated {
                return Ok(ABORTED);
            }
            let message = tokio::select! {
                message = read_message(&mut conversation.attendant.keyboard, at_terminal) => message?,
                () = conversation.signals.next() => return Ok(ABORTED),
            };
            match message.as_deref().map(str::trim) {
                None | Some("/exit" | "/quit") => break,
                Some("") => {}
                Some("/help") => eprintln!("{HELP}"),
                Some(message) => match self.act(conversation, session, message).await {
                    Err(problem) if at_terminal => code = complain(&problem),
                    result => code = result?,
                },
            }
        }
        Ok(code)
    }

    async fn act(
        &self,
        conversation: &mut Conversation<'_>,
        session: &mut Option<SessionId>,
        message: &str,
    ) -> Result<u8> {
        let too_soon = || Code::InvalidRequest.because("the conversation has not begun").hint("Send a message first.");
        match message.split_once(' ').unwrap_or((message, "")) {
            ("/publish", title) => {
                let title = Some(title.trim().to_owned()).filter(|title| !title.is_empty());
                publish::request(conversation, session.as_ref().ok_or_else(too_soon)?, title, None, PublishAs::Shared)
                    .await
            }
            ("/compact", "") => {
                let (path, body) =
                    (format!("/v1/sessions/{}/compact", session.as_ref().ok_or_else(too_soon)?), json!({}));
                tokio::select! {
                    figures = conversation.client.post::<Value>(&path, &body) => {
                        let in_words = |figures: &Value| figures["reason"].as_str().unwrap_or("It is compacted.").into();
                        self.output.show(&figures?, in_words).map(|()| 0)
                    }
                    () = conversation.signals.next() => Ok(ABORTED),
                }
            }
            _ => {
                let session = match session {
                    Some(session) => session,
                    None => tokio::select! {
                        opened = self.session.open(conversation.client, message) => session.insert(opened?),
                        () = conversation.signals.next() => return Ok(ABORTED),
                    },
                };
                let turn = conversation.send(session, &self.session.turn(message.into())).await?;
                conversation.report(&turn)
            }
        }
    }
}

/// None once the input is closed.
async fn read_message(keyboard: &mut Keyboard, at_terminal: bool) -> Result<Option<String>> {
    if at_terminal {
        eprint!("\nyou> ");
    }
    let Some(mut message) = keyboard.line().await? else { return Ok(None) };
    loop {
        let pasted = match at_terminal {
            true => tokio::time::timeout(PASTE_GAP, keyboard.line()).await.unwrap_or(Ok(None))?,
            false => None,
        };
        let next = match pasted {
            None if message.ends_with('\\') => {
                message.pop();
                keyboard.line().await?
            }
            pasted => pasted,
        };
        let Some(next) = next else { return Ok(Some(message)) };
        message.extend(["\n", &next]);
    }
}
