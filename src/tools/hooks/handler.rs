//! Puts one event to one hook, and reads its answer.

use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::config::{Endpoint, Hook, Program, Remote, Seconds};
use crate::net::{Outbound, body_past};
use crate::records::DeliveryId;
use crate::tools::TurnContext;
use crate::tools::program::{self, Started};

pub const PATIENCE: Seconds = Seconds::of(15);
const ANSWER_BYTES: usize = 4 << 20;

/// An empty answer is the default one. A failure is logged, and returned in words that a model may see.
pub async fn ask<T: DeserializeOwned + Default>(hook: &Hook, turn: &TurnContext, event: &str) -> Result<T, String> {
    let exchange = async {
        let answer = match hook.endpoint()? {
            Endpoint::Program(settings) => run(settings, turn, event).await?,
            Endpoint::Remote(remote) => post(hook, remote, turn, event).await?,
        };
        parse(&within_limit(answer)?)
    };
    let patience = hook.timeout_seconds.unwrap_or(PATIENCE).0;
    let outcome = timeout(patience, exchange).await.unwrap_or_else(|_| Err(format!("no answer in {patience:?}")));
    outcome.map_err(|why| turn.secrets.mask(why)).inspect_err(|why| {
        let hook = match hook.endpoint() {
            Ok(Endpoint::Program(settings)) => settings.command.to_str(),
            Ok(Endpoint::Remote(remote)) => remote.url.host_str(),
            Err(_) => None,
        };
        tracing::warn!(hook, session = %turn.session.id, why, "a hook failed");
    })
}

fn within_limit(answer: Vec<u8>) -> Result<Vec<u8>, String> {
    if answer.len() > ANSWER_BYTES { Err(format!("its answer is over {} MiB", ANSWER_BYTES >> 20)) } else { Ok(answer) }
}

fn parse<T: DeserializeOwned + Default>(answer: &[u8]) -> Result<T, String> {
    match answer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(answer).trim_ascii() {
        b"" | b"null" => Ok(T::default()),
        answer @ [b'{', ..] => serde_json::from_slice(answer).map_err(|error| format!("its answer is bad: {error}")),
        _ => Err("its answer is not a JSON object".into()),
    }
}

async fn run(settings: Program<'_>, turn: &TurnContext, event: &str) -> Result<Vec<u8>, String> {
    let Started { mut child, mut stdin, stdout, stderr } = program::start(settings, turn).await?;
    let feed = async move {
        // A hook need not read its input.
        stdin.write_all(event.as_bytes()).await.ok();
        Ok(())
    };
    let read = async {
        let mut answer = Vec::new();
        stdout.take(ANSWER_BYTES as u64 + 1).read_to_end(&mut answer).await.map_err(|error| error.to_string())?;
        within_limit(answer)
    };
    // Dropping the child ends whatever it left behind, which would hold the pipes open.
    let exit = async move { child.child.wait().await.map_err(|error| error.to_string()) };
    let complaint = async { Ok(program::complaint(stderr.take(ANSWER_BYTES as u64), &turn.secrets).await) };
    let ((), answer, status, stderr) = tokio::try_join!(feed, read, exit, complaint)?;
    if !status.success() {
        tracing::warn!(hook = %settings.command.display(), stderr, "a hook complained");
        return Err(format!("it ended with {status}"));
    }
    Ok(answer)
}

async fn post(hook: &Hook, remote: Remote<'_>, turn: &TurnContext, event: &str) -> Result<Vec<u8>, String> {
    let secret = hook.secret.as_ref().ok_or("it has no secret")?;
    let request = Outbound::signed(remote, secret, DeliveryId::generate().as_str(), event.into())?;
    let response = turn.client.send(request).await.map_err(|problem| problem.detail)?;
    match response.status() {
        status if status.is_success() => body_past(ANSWER_BYTES, response).await,
        status => Err(format!("it answered HTTP {status}")),
    }
}
