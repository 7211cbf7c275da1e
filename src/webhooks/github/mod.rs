//! GitHub's webhook. A delivery is judged and stored without asking GitHub anything, so that it is answered at once.

pub mod errand;
mod payload;
mod words;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use crate::config::{Config, GithubWebhook};
use crate::error::{Code, Result};
use crate::messages::Core;
use crate::metrics::METRICS;
use crate::records::{Cause, Errand, ErrandId, Publication, PublishAs, Receipt};
use crate::secret::Secret;
use crate::store::{errands, publications, sessions};

/// A step's result, or the reason that there is nothing to do.
type Unless<T> = std::result::Result<T, &'static str>;

pub struct Received {
    pub event: String,
    pub delivery: String,
    pub signature: String,
    pub body: bytes::Bytes,
}

pub fn settings(config: &Config) -> Result<&GithubWebhook> {
    let off = || Code::NotFound.because("GitHub's webhook is off").hint("Set `webhooks.github.secret`.");
    config.webhooks.github.as_ref().ok_or_else(off)
}

pub async fn receive(core: &Core, received: Received) -> Result<Receipt> {
    let taken = take(core, received).await;
    let outcome = taken.as_ref().map_or("refused", |taken| if taken.is_ok() { "accepted" } else { "ignored" });
    METRICS.github_webhooks.get_or_create(&[("outcome", outcome)]).inc();
    taken.map(|taken| Receipt { accepted: taken.is_ok(), reason: taken.err().map(Into::into) })
}

async fn take(core: &Core, Received { event, delivery, signature, body }: Received) -> Result<Unless<()>> {
    let config = core.config();
    let settings = settings(&config)?;
    if !is_signed(&settings.secret, &body, &signature) {
        let hint = "Give the webhook on GitHub the secret that is in `webhooks.github.secret`.";
        return Err(Code::Unauthorized.because("X-Hub-Signature-256 is missing or wrong").hint(hint));
    }
    if event.is_empty() || !(1..=100).contains(&delivery.len()) {
        return Err(Code::InvalidRequest.because("a delivery has an X-GitHub-Event and an X-GitHub-Delivery"));
    }
    let errand = match payload::read(&event, &body, &settings.mention)? {
        Ok((repository, cause)) => assign(core, settings, delivery, repository, cause).await?,
        Err(reason) => Err(reason),
    };
    Ok(match errand {
        Ok(errand) => {
            core.db.write(move |tx| errands::add(tx, &errand)).await?.then_some(()).ok_or("Hangar already has it")
        }
        Err(reason) => Err(reason),
    })
}

/// Compares in constant time.
fn is_signed(secret: &Secret, body: &[u8], signature: &str) -> bool {
    let given = signature.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok());
    let mac = Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes()).expect("HMAC takes a key of any length");
    given.is_some_and(|given| mac.chain_update(body).verify_slice(&given).is_ok())
}

/// Finds whose errand it is. A stranger's is never stored.
async fn assign(
    core: &Core,
    settings: &GithubWebhook,
    delivery: String,
    repository: String,
    cause: Cause,
) -> Result<Unless<Errand>> {
    let (place, about) = (repository.clone(), cause.clone());
    let published = core.db.read(move |connection| {
        let found = match &about {
            Cause::Mention { .. } => None,
            Cause::Review { pull_request, .. } => publications::of_pull_request(connection, &place, *pull_request)?,
            Cause::FailedCheck { commit, .. } => publications::of_commit(connection, &place, commit)?,
        };
        found.map(|it| Ok((sessions::get(connection, &it.session_id)?.agent, it))).transpose()
    });
    let (agent, publication) = match (published.await?, &cause) {
        (None, Cause::Mention { .. }) => (settings.agent.clone(), None),
        (None, _) => return Ok(Err("it is about nothing that Hangar published")),
        (Some((_, Publication { account: PublishAs::Personal, .. })), _) => {
            return Ok(Err("a personal account published it, and only its owner may use that"));
        }
        (Some((agent, publication)), _) => (agent, Some(publication)),
    };
    let person = match cause.author() {
        Some(author) => core.github.person_with(author.id),
        None => publication.as_ref().map(|it| it.requested_by.clone()),
    };
    let Some(person) = person else { return Ok(Err("no Hangar user has connected the author's GitHub account")) };
    let (publication, session) = publication.map(|it| (it.id, it.session_id)).unzip();
    Ok(Ok(Errand {
        id: ErrandId::generate(),
        delivery,
        repository,
        cause,
        person,
        agent,
        publication,
        session,
        thread: None,
        prompt: None,
        turn: None,
        result: None,
        created_at: Timestamp::now(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn githubs_own_example_is_accepted_and_no_part_of_it() {
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let secret = Secret::new("It's a Secret to Everybody");
        assert!(is_signed(&secret, b"Hello, World!", signature));
        assert!(!is_signed(&secret, b"Hello, World?", signature));
        assert!((0..signature.len()).all(|end| !is_signed(&secret, b"Hello, World!", &signature[..end])));
    }
}
