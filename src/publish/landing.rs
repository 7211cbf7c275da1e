//! What is done to a pull request once it exists: inspecting, rewording, marking ready, merging and closing.
//!
//! Each acts only on the pull request that a publication recorded. An action reads before it writes and again after,
//! so one whose reply was lost can simply be repeated.

use serde_json::json;

use super::text;
use crate::access::{Caller, Scope};
use crate::error::{Code, Result};
use crate::github::pulls::{Pull, Pulls};
use crate::github::{Publisher, Verified};
use crate::messages::Core;
use crate::records::{
    Inspection, Landing, LandingAction, Publication, PublicationId, PublishAs, PullRequestText, PullState,
};
use crate::store::{Connection, audit, publications, sessions, users};

/// A recorded pull request, with the shared account that reaches it.
struct Recorded<'a> {
    core: &'a Core,
    caller: Caller,
    scope: Scope,
    publication: Publication,
    number: u64,
    account: Verified,
}

/// Asks the store, because the caller's rights may have changed since they were let in.
fn check_rights(connection: &Connection, core: &Core, caller: &Caller, scope: Scope, it: &Publication) -> Result<()> {
    let caller = users::caller(connection, caller.token.as_ref(), &core.config().gateway.roles)?;
    caller.require(scope)?;
    caller.write_in(sessions::get(connection, &it.session_id)?).map(drop)
}

/// The publication's pull request, where the shared account made it.
fn number_of(publication: &Publication) -> Result<u64> {
    let refuse = |why, hint| Err(Code::LandingRefused.because(format!("{} {why}", publication.id)).hint(hint));
    match (&publication.result.pull_request, publication.account) {
        (None, _) => refuse("has no pull request", "Name a publication whose status is `published`."),
        (_, PublishAs::Personal) => refuse("used a personal account", "Its owner can do this on GitHub."),
        (Some(pull_request), PublishAs::Shared) => Ok(pull_request.number),
    }
}

pub fn may_land(connection: &Connection, core: &Core, caller: &Caller, it: &Publication) -> bool {
    number_of(it).is_ok() && check_rights(connection, core, caller, Scope::Write, it).is_ok()
}

impl<'a> Recorded<'a> {
    async fn find(core: &'a Core, caller: Caller, scope: Scope, id: PublicationId) -> Result<Self> {
        let (shared, asker) = (core.clone(), caller.clone());
        let found = core.db.read(move |connection| {
            let publication = publications::get(connection, &id)?;
            check_rights(connection, &shared, &asker, scope, &publication)?;
            Ok((sessions::get(connection, &publication.session_id)?.agent, publication))
        });
        let (agent, publication) = found.await?;
        let number = number_of(&publication)?;
        let account = core.github.verified(Publisher::Shared(&agent)).await?;
        Ok(Self { core, caller, scope, publication, number, account })
    }

    fn pulls(&self) -> Pulls<'_> {
        Pulls { api: self.core.github.api(), token: &self.account.token, repository: &self.publication.notes.target }
    }

    /// Checks the caller's rights once more and records the intent, in one commit.
    async fn intend(&self, action: String, head: Option<&str>) -> Result<()> {
        let (core, caller, scope, it) = (self.core.clone(), self.caller.clone(), self.scope, self.publication.clone());
        let details = json!({ "publicationId": it.id, "pullRequest": it.result.pull_request, "headCommit": head });
        let intent = self.core.db.write(move |tx| {
            check_rights(tx, &core, &caller, scope, &it)?;
            audit::record(tx, &caller.id, &format!("pull_request.{action}"), &details)
        });
        intent.await
    }

    async fn require_latest(&self) -> Result<()> {
        let Publication { id, session_id, .. } = self.publication.clone();
        let newer = self.core.db.read(move |connection| {
            let latest = publications::last_shared(connection, &session_id)?.filter(|latest| latest.id != id);
            Ok(latest.or(publications::open(connection, &session_id)?.pop()))
        });
        match newer.await? {
            Some(newer) => {
                Err(Code::PublicationChanged.because(format!("the session has a newer publication, {}", newer.id)))
            }
            None => Ok(()),
        }
    }

    fn show(&self, pull: &Pull) -> Inspection {
        Inspection {
            request_id: self.publication.id.clone(),
            pull_request: pull.record(),
            state: pull.state(),
            draft: pull.draft,
            head_commit: pull.head.sha.clone(),
            mergeable: pull.mergeable,
            checks: None,
            reviews: None,
        }
    }
}

pub async fn inspect(core: &Core, caller: Caller, id: PublicationId) -> Result<Inspection> {
    let recorded = Recorded::find(core, caller, Scope::Write, id).await?;
    let pulls = recorded.pulls();
    let pull = pulls.get(recorded.number).await?;
    let (checks, reviews) = tokio::try_join!(pulls.checks(&pull), pulls.reviews(&pull))?;
    Ok(Inspection { checks, reviews, ..recorded.show(&pull) })
}

pub async fn edit(core: &Core, caller: Caller, id: PublicationId, text: PullRequestText) -> Result<()> {
    let text = text::tidy(text, &core.secrets)?;
    if text.title.is_none() && text.body.is_none() {
        return Err(Code::InvalidRequest.because("give a `title`, a `body` or both"));
    }
    let recorded = Recorded::find(core, caller, Scope::SessionsWrite, id).await?;
    recorded.intend("edit".into(), None).await?;
    recorded.pulls().edit(recorded.number, &text).await.map(drop)
}

pub async fn land(
    core: &Core,
    caller: Caller,
    id: PublicationId,
    action: LandingAction,
    how: Landing,
) -> Result<Inspection> {
    let merge_method = how.merge_method.filter(|_| action == LandingAction::Merge);
    if action == LandingAction::Merge && merge_method.is_none() {
        return Err(Code::InvalidRequest.because("a merge needs a `mergeMethod`: merge, squash or rebase"));
    }
    let recorded = Recorded::find(core, caller, Scope::Write, id).await?;
    let pulls = recorded.pulls();
    let pull = pulls.get(recorded.number).await?;
    recorded.require_latest().await?;
    if pull.head.sha != how.expected_head_commit {
        return Err(Code::PublicationChanged.because("the pull request's head is not `expectedHeadCommit`"));
    }
    if !is_needed(action, &pull)? {
        return Ok(recorded.show(&pull));
    }
    recorded.intend(action.to_string(), Some(&pull.head.sha)).await?;
    let written = match (action, merge_method) {
        (_, Some(method)) => pulls.merge(&pull, method).await,
        (LandingAction::Ready, None) => pulls.mark_ready(&pull).await,
        (_, None) => pulls.close(&pull).await,
    };
    match (written, pulls.get(recorded.number).await) {
        (Ok(()), now) => Ok(recorded.show(&now?)),
        (Err(_), Ok(now)) if is_needed(action, &now) == Ok(false) => Ok(recorded.show(&now)),
        (Err(problem), _) => Err(problem),
    }
}

/// A pull request that has ended stays as it is: nothing reopens one.
fn is_needed(action: LandingAction, pull: &Pull) -> Result<bool> {
    match (action, pull.state()) {
        (_, PullState::Merged | PullState::Closed) => Ok(false),
        (LandingAction::Ready, PullState::Open) => Ok(pull.draft),
        (LandingAction::Merge, PullState::Open) if pull.draft => {
            Err(Code::LandingRefused.because("the pull request is still a draft").hint("Mark it `ready` first."))
        }
        (_, PullState::Open) => Ok(true),
    }
}
