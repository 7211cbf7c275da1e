//! Who may ask for a publication, confirm one and cancel one.

use std::sync::LazyLock;

use super::text;
use crate::access::{Caller, Scope, Writable};
use crate::error::{Code, Result};
use crate::github::Github;
use crate::messages::Core;
use crate::records::{
    Checkout, Consent, Idempotency, IdentityState, NewPublication, Publication, PublicationId, PublicationStatus,
    PublishAs, Session, TurnId, UserId,
};
use crate::store::publications::{self, Request};
use crate::store::sessions;

/// Differs each time that Hangar starts.
static RUN: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().to_string());

pub enum Origin {
    Api(Option<Idempotency>),
    Tool { turn: TurnId, follow_up: Option<String> },
}

/// The session's checkout, where that has a repository on GitHub.
pub fn checkout_of(session: &Session) -> Result<&Checkout> {
    let checkout = session.workspace.checkout.as_deref().filter(|checkout| checkout.repository.is_some());
    checkout.ok_or_else(|| Code::PublishingUnavailable.because("this session has no checkout of a GitHub repository"))
}

/// Goes by the last check of the identity, and never waits. An outage hides nothing, since a publication outlasts one.
pub fn has_shared_account(github: &Github, session: &Session) -> bool {
    use IdentityState::*;
    !matches!(github.prepared(&session.agent).state, Missing | ConfiguredUnavailable | ReconnectRequired)
}

pub(super) fn consent(github: &Github, person: &UserId) -> Result<Consent> {
    let unconnected = || Code::GithubCredentialMissing.because("the requester has no personal GitHub connection");
    Ok(Consent { run: RUN.clone(), connection: github.connection_of(person).ok_or_else(unconnected)? })
}

/// What publishing through the account takes from the caller, if they may use it.
pub fn consent_to(core: &Core, caller: &Caller, account: PublishAs) -> Result<Option<Consent>> {
    match account {
        PublishAs::Shared => Ok(None),
        PublishAs::Personal => caller.require(Scope::Write).and_then(|()| consent(&core.github, &caller.id)).map(Some),
    }
}

/// Makes a request ready to store.
pub fn admit(core: &Core, target: Writable, request: NewPublication, origin: Origin) -> Result<Request> {
    checkout_of(&target.session)?;
    let consent = consent_to(core, &target.caller, request.account)?;
    let (turn, follow_up, idempotency) = match origin {
        Origin::Api(idempotency) => (None, None, idempotency),
        Origin::Tool { turn, follow_up } => (Some(turn), follow_up.filter(|prompt| !prompt.trim().is_empty()), None),
    };
    follow_up.iter().try_for_each(|prompt| core.config().limits.check_prompt(prompt))?;
    let text = text::tidy_request(request, &core.secrets)?;
    let follow_up = follow_up.map(|prompt| core.secrets.mask(prompt));
    Ok(Request { target, text, turn, follow_up, consent, idempotency })
}

pub async fn confirm(core: &Core, caller: Caller, id: PublicationId) -> Result<Publication> {
    let github = core.github.clone();
    let confirmed = core.db.write(move |tx| {
        let mut it = publications::get(tx, &id)?;
        if it.account != PublishAs::Personal || it.requested_by != caller.id {
            let hint = "If it is waiting for an approval, decide that.";
            return Err(Code::Forbidden
                .because("only a personal publication is confirmed, and only by its owner")
                .hint(hint));
        }
        if it.status != PublicationStatus::NeedsConfirmation {
            return Err(Code::AlreadySettled.because(format!("{id} needs no confirmation")));
        }
        it.notes.consent = Some(consent(&github, &caller.id)?);
        publications::confirm(tx, it, &caller.id)?;
        publications::get(tx, &id)
    });
    confirmed.await
}

pub async fn cancel(core: &Core, caller: Caller, id: PublicationId) -> Result<Publication> {
    let cancelled = core.db.write(move |tx| {
        let it = publications::get(tx, &id)?;
        caller.write_in(sessions::get(tx, &it.session_id)?)?;
        let cancelled = publications::cancel(tx, it, &format!("{} cancelled it", caller.id))?;
        cancelled.ok_or_else(|| Code::AlreadySettled.because(format!("{id} is running or has ended")))
    });
    cancelled.await
}
