//! Shows a turn's tool calls on standard error, and puts its approvals and questions to the person at the terminal.

use std::collections::{HashSet, VecDeque};
use std::io::{IsTerminal, stdin};

use serde_json::{Value, json};

use super::client::{Client, printable};
use super::keyboard::Keyboard;
use crate::error::{Code, Problem, Result};
use crate::records::{Decision, Wait, WaitId, WaitRequest};

const NOBODY: &str = "nobody is at a terminal to respond";

/// What to do with no terminal.
#[derive(Clone, Copy, PartialEq)]
pub enum Unattended {
    /// Someone can still respond through the server.
    Wait,
    Refuse,
}

pub struct Attendant<'a> {
    client: &'a Client,
    unattended: Unattended,
    seen: HashSet<WaitId>,
    /// The first is on the screen.
    pending: VecDeque<Wait>,
    pub keyboard: Keyboard,
}

impl<'a> Attendant<'a> {
    pub fn new(client: &'a Client, unattended: Unattended) -> Self {
        Self { client, unattended, seen: HashSet::new(), pending: VecDeque::new(), keyboard: Keyboard::default() }
    }

    /// Acts on an event of the session, if it concerns the person.
    pub async fn notice(&mut self, kind: &str, data: Value) -> Result<()> {
        match kind {
            "tool.started" => Self::show_call(&data),
            "approval.requested" | "question.asked" => self.put(serde_json::from_value(data)?).await?,
            "approval.resolved" | "question.resolved" => self.withdraw(&serde_json::from_value::<Wait>(data)?.id),
            _ => {}
        }
        Ok(())
    }

    fn show_call(call: &Value) {
        let arguments = &call["arguments"];
        let subject =
            ["command", "pattern", "path", "url", "task", "action"].into_iter().find_map(|key| arguments[key].as_str());
        let subject: String =
            subject.unwrap_or_default().lines().next().unwrap_or_default().chars().take(100).collect();
        eprintln!("• {}", printable(&format!("{} {subject}", call["tool"].as_str().unwrap_or_default())));
    }

    pub async fn put(&mut self, wait: Wait) -> Result<()> {
        if !self.seen.insert(wait.id.clone()) {
            return Ok(());
        }
        if stdin().is_terminal() {
            self.pending.push_back(wait);
            if self.pending.len() == 1 {
                self.prompt();
            }
            return Ok(());
        }
        eprintln!("{}", describe(&wait));
        if self.unattended == Unattended::Wait {
            let verb = if matches!(wait.request, WaitRequest::Question(_)) { "answer" } else { "allow|deny" };
            eprintln!("Waiting for: hangar approvals {verb} {}", wait.id);
            return Ok(());
        }
        eprintln!("Refused: {NOBODY}.");
        self.refuse(&wait).await
    }

    /// It was settled, here or elsewhere.
    fn withdraw(&mut self, id: &WaitId) {
        let on_screen = self.pending.front().is_some_and(|wait| wait.id == *id);
        self.pending.retain(|wait| wait.id != *id);
        if on_screen {
            self.prompt();
        }
    }

    /// Their turn has ended. Any that is still pending is put again with the next.
    pub fn withdraw_all(&mut self) {
        self.pending.clear();
        self.seen.clear();
    }

    fn prompt(&mut self) {
        let Some(wait) = self.pending.front() else { return };
        // What was typed before the question was shown is no answer to it.
        self.keyboard.discard_typed();
        let options = if matches!(wait.request, WaitRequest::Question(_)) {
            ">"
        } else {
            "Allow? [y]es, [a]lways, or no with any reason:"
        };
        eprint!("\n{}\n{options} ", describe(wait));
    }

    /// Takes the person's responses until something else happens.
    pub async fn until<T>(&mut self, happens: impl Future<Output = T>) -> Result<T> {
        let mut happens = std::pin::pin!(happens);
        loop {
            tokio::select! {
                happened = &mut happens => return Ok(happened),
                line = self.line() => self.respond(line?).await?,
            }
        }
    }

    /// The person's next line, once there is something to respond to. None where they have closed the input.
    async fn line(&mut self) -> Result<Option<String>> {
        match self.pending.is_empty() {
            true => std::future::pending().await,
            false => self.keyboard.line().await,
        }
    }

    async fn respond(&mut self, line: Option<String>) -> Result<()> {
        let Some(wait) = self.pending.front().cloned() else { return Ok(()) };
        let result = match (line.as_deref().map(str::trim), &wait.request) {
            (None, _) => self.refuse(&wait).await,
            (Some(answer), WaitRequest::Question(_)) => self.post(&wait, json!({ "answer": answer })).await,
            (Some(line), _) => {
                let (decision, reason) = match line.to_lowercase().as_str() {
                    "y" | "yes" => (Decision::AllowOnce, None),
                    "a" | "always" => (Decision::AllowAlways, None),
                    "" | "n" | "no" => (Decision::Deny, None),
                    _ => (Decision::Deny, Some(line)),
                };
                self.post(&wait, json!({ "decision": decision, "reason": reason })).await
            }
        };
        match result {
            Err(Problem { code: Code::AnswerUnusable, detail, .. }) => eprint!("{}\n> ", printable(&detail)),
            Ok(()) | Err(Problem { code: Code::AlreadySettled, .. }) => self.withdraw(&wait.id),
            Err(problem) => return Err(problem),
        }
        Ok(())
    }

    /// An approval is denied. A question cannot be, so its turn is aborted.
    async fn refuse(&self, wait: &Wait) -> Result<()> {
        match wait.request {
            WaitRequest::Question(_) => self
                .client
                .post::<Value>(&format!("/v1/sessions/{}/abort", wait.session_id), &json!({}))
                .await
                .map(drop),
            _ => self.post(wait, json!({ "decision": Decision::Deny, "reason": NOBODY })).await,
        }
    }

    async fn post(&self, wait: &Wait, body: Value) -> Result<()> {
        self.client.post::<Value>(&path(wait), &body).await.map(drop)
    }
}

fn path(wait: &Wait) -> String {
    match wait.request {
        WaitRequest::Question(_) => format!("/v1/questions/{}/answer", wait.id),
        _ => format!("/v1/approvals/{}/decision", wait.id),
    }
}

pub fn describe(wait: &Wait) -> String {
    match &wait.request {
        WaitRequest::Question(question) => {
            printable(&[vec![question.question.clone()], question.numbered_choices()].concat().join("\n  "))
        }
        WaitRequest::Approval { reason } => {
            let fields = wait.call.arguments.as_object().into_iter().flatten();
            let show = |(name, value): (&String, &Value)| {
                exactly(&format!("{name}: {}", value.as_str().map_or_else(|| value.to_string(), Into::into)))
            };
            let heading = exactly(&format!("{} needs approval. {reason}", wait.call.tool));
            [heading].into_iter().chain(fields.map(show)).collect::<Vec<_>>().join("\n  ")
        }
        WaitRequest::Child { .. } => String::new(),
    }
}

/// Spells out every character that a terminal would hide or obey, so that the person sees all of what they allow.
fn exactly(text: &str) -> String {
    let show = |c: char| match c {
        '\n' => "\n    │ ".into(),
        '\\' | '"' | '\'' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(show).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_in_a_command_is_hidden() {
        assert_eq!(super::exactly("ls \"é\"\r\u{1b}[2K\u{202e}\nrm"), "ls \"é\"\\r\\u{1b}[2K\\u{202e}\n    │ rm");
    }
}
