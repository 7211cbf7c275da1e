//! The steps after the freeze: check, commit, push and pull request, all with one verified credential.

use super::{guard, requests, save, session_of};
use crate::access::Scope;
use crate::checkouts;
use crate::error::{Code, Problem, Result};
use crate::git::{NewCommit, Remote, Repo};
use crate::github::pulls::{Head, Pulls};
use crate::github::{Publisher, Verified, repositories};
use crate::messages::Core;
use crate::records::{
    Checkout, Frozen, GitAuthor, Notes, ObjectId, Observed, Publication, PublicationStatus, PublishAs, PublishStep,
    PullState, Session,
};
use crate::store::publications;

const MARKER: &str = "Hangar-Publication";
const CO_AUTHOR: &str = "Co-authored-by";

enum Then {
    Step(PublishStep),
    End(PublicationStatus),
}

struct Attempt<'a> {
    core: &'a Core,
    session: &'a Session,
    checkout: &'a Checkout,
    repo: Repo,
    account: Verified,
    it: &'a mut Publication,
}

/// Runs the publication's stored step and those after it, and returns how it ends.
pub async fn run(core: &Core, it: &mut Publication) -> Result<PublicationStatus> {
    let session = session_of(core, it).await?;
    let publisher = match it.account {
        PublishAs::Shared => Publisher::Shared(&session.agent),
        PublishAs::Personal => Publisher::Personal(&it.requested_by),
    };
    let account = core.github.verified(publisher).await?;
    if *it.notes.account_id.get_or_insert(account.account.id) != account.account.id {
        let detail = format!("the GitHub account became {} part of the way through", account.account.login);
        return Err(Code::PublicationCancelled.because(detail));
    }
    it.result.login = Some(account.account.login.clone());
    let (checkout, repo) = (requests::checkout_of(&session)?, Repo::of(&session, &core.state)?);
    let mut attempt = Attempt { core, session: &session, checkout, repo, account, it };
    loop {
        let then = match settled(&attempt.it.step)? {
            PublishStep::Freeze | PublishStep::Check => attempt.check().await?,
            PublishStep::Commit => attempt.commit().await?,
            PublishStep::Push => attempt.push().await?,
            PublishStep::PullRequest => attempt.propose().await?,
        };
        match then {
            Then::End(status) => return Ok(status),
            Then::Step(step) => (attempt.it.step, attempt.it.error) = (Some(step), None),
        }
        save(core, attempt.it).await;
    }
}

fn settled<T>(note: &Option<T>) -> Result<&T> {
    note.as_ref().ok_or_else(|| Code::Internal.because("a publication lacks the result of an earlier step"))
}

impl Attempt<'_> {
    /// Reads GitHub and the frozen work, and changes neither.
    async fn check(&mut self) -> Result<Then> {
        self.authorize().await?;
        let (api, name) = (self.core.github.api(), settled(&self.checkout.repository)?);
        let origin = repositories::look_up(api, Some(&self.account.token), name).await?;
        let target = if self.checkout.parent.is_some() { origin.target() } else { &origin };
        origin.require_push().and(target.require_open())?;
        self.it.notes.target = target.full_name.clone();
        self.it.result.repository = Some(origin.full_name);
        self.it.result.branch = Some(self.checkout.branch.clone());

        let (it, observed) = (self.it.clone(), self.observe().await?);
        let history = self.core.db.read(move |connection| {
            Ok((publications::committed(connection, &it.session_id)?, publications::prompters(connection, &it)?))
        });
        let (earlier, prompters) = history.await?;
        let frozen = self.repo.on_top_of_worker(settled(&self.it.notes.frozen)?.clone(), &observed).await?;
        let frozen = self.on_top_of(frozen, &earlier)?;
        let left_behind = self.left_behind(&earlier, &frozen, &observed).await?;
        if left_behind.is_none() {
            self.repo.check_ancestry(&frozen, &observed).await?;
        }
        let proposal = self.repo.proposal(&frozen, &observed).await?;
        if !proposal.changes {
            return Ok(Then::End(PublicationStatus::NoChanges));
        }
        let (workflow_change, ()) = tokio::try_join!(
            guard::check_workflows(&self.repo, &frozen, &observed),
            self.repo.scan_secrets(&frozen, &observed, &self.core.secrets)
        )?;

        let accounts = prompters.iter().filter_map(|person| self.core.github.account_of(person));
        let mut co_authors: Vec<_> = accounts
            .filter(|account| account.id != self.account.account.id)
            .map(|account| account.noreply_author())
            .map(|GitAuthor { name, email }| format!("{name} <{email}>"))
            .collect();
        co_authors.sort();
        co_authors.dedup();
        let has =
            |key: &str, value: &str| proposal.trailers.iter().any(|it| it.0.eq_ignore_ascii_case(key) && it.1 == value);
        let is_marked = earlier.iter().any(|earlier| has(MARKER, earlier.id.as_str()));
        let is_complete = left_behind.is_none() && !proposal.uncommitted;
        if is_marked && is_complete && co_authors.iter().all(|author| has(CO_AUTHOR, author)) {
            self.it.result.head_commit = Some(frozen.head.clone());
        }
        let (frozen, observed, author) = (Some(frozen), Some(observed), Some(self.account.author.clone()));
        self.it.notes =
            Notes { frozen, observed, author, co_authors, workflow_change, left_behind, ..self.it.notes.clone() };
        Ok(Then::Step(PublishStep::Commit))
    }

    /// Work that was frozen while an earlier publication was under way goes on top of that one's commit.
    fn on_top_of(&self, mut frozen: Frozen, earlier: &[Publication]) -> Result<Frozen> {
        for earlier in earlier.iter().filter(|it| it.notes.pushed && it.finished_at >= Some(self.it.created_at)) {
            if settled(&earlier.notes.frozen)?.head == frozen.head {
                frozen.head = settled(&earlier.result.head_commit)?.clone();
            }
        }
        Ok(frozen)
    }

    /// The published commit, where the head lacks it only because the checkout went on while it was being published.
    ///
    /// The files already descend from it, so they stand. A merge would conflict, or bring back what was deleted since.
    async fn left_behind(
        &self,
        earlier: &[Publication],
        frozen: &Frozen,
        observed: &Observed,
    ) -> Result<Option<ObjectId>> {
        let Some(tip) = &observed.branch else { return Ok(None) };
        let from_tip = earlier.iter().rev().skip_while(|it| it.result.head_commit.as_ref() != Some(tip));
        for earlier in from_tip.take_while(|it| !it.notes.adopted) {
            if self.repo.is_ancestor(&settled(&earlier.notes.frozen)?.head, &frozen.head).await? {
                return Ok((!self.repo.is_ancestor(tip, &frozen.head).await?).then(|| tip.clone()));
            }
        }
        Ok(None)
    }

    /// Everything in the commit is stored, its time included, so making it again makes the same one.
    async fn commit(&mut self) -> Result<Then> {
        self.authorize().await?;
        let Publication { id, title, notes, result, created_at, .. } = &mut *self.it;
        if result.head_commit.is_none() {
            let credits = notes.co_authors.iter().map(|author| (CO_AUTHOR.into(), author.clone()));
            let commit = NewCommit {
                author: settled(&notes.author)?.clone(),
                time: *created_at,
                second_parent: notes.left_behind.clone(),
                // The body stays out, so that nothing a model wrote can pass for a trailer.
                message: title.clone(),
                trailers: [(MARKER.into(), id.to_string())].into_iter().chain(credits).collect(),
            };
            result.head_commit = Some(self.repo.commit(settled(&notes.frozen)?, &commit).await?);
        }
        Ok(Then::Step(PublishStep::Push))
    }

    /// The checkout's branch moves only once GitHub has the commit, so a refusal leaves the checkout as it was.
    async fn push(&mut self) -> Result<Then> {
        let commit = settled(&self.it.result.head_commit)?;
        if let Err(problem) = self.send(commit).await {
            // An earlier attempt may have got through, and someone may have built on it since.
            let may_be_there = !matches!(problem.code, Code::GitUnreachable | Code::ConfirmationNeeded);
            if !(may_be_there && self.is_on_remote(commit).await?) {
                return Err(problem);
            }
        }
        self.it.notes.adopted = match self.repo.adopt(settled(&self.it.notes.frozen)?, commit).await {
            // A later turn may have done anything to the checkout, and the push still needs its pull request.
            Err(Problem { code: Code::CheckoutUnusable, .. }) => false,
            adopted => adopted?,
        };
        self.it.notes.pushed = true;
        Ok(Then::Step(PublishStep::PullRequest))
    }

    async fn send(&self, commit: &ObjectId) -> Result<()> {
        let (observed, origin) = (settled(&self.it.notes.observed)?, self.origin()?);
        if observed.branch.as_ref() == Some(commit) {
            return Ok(());
        }
        self.authorize().await?;
        self.repo.upload_lfs(commit, observed, &origin).await?;
        self.authorize().await?;
        self.repo.push(commit, observed.branch.as_ref(), &origin).await
    }

    async fn is_on_remote(&self, commit: &ObjectId) -> Result<bool> {
        match self.observe().await?.branch {
            Some(head) => self.repo.is_ancestor(commit, &head).await,
            None => Ok(false),
        }
    }

    /// Looks before it asks for rights: what GitHub has accepted is recorded, whatever became of the requester.
    async fn propose(&mut self) -> Result<Then> {
        let Publication { id, session_id, title, notes, result, .. } = self.it.clone();
        let pulls = Pulls { api: self.core.github.api(), token: &self.account.token, repository: &notes.target };
        let head = Head { repository: settled(&result.repository)?, branch: &self.checkout.branch };
        let stored = self.core.db.read(move |connection| {
            Ok((publications::body(connection, &id)?, publications::last_published(connection, &session_id)?))
        });
        let ((body, last), known) = tokio::try_join!(stored, pulls.from(head))?;
        let (last, commit) = (last.and_then(|last| last.result.pull_request), settled(&result.head_commit)?);
        let at_commit = || known.iter().filter(|pull| pull.head.sha == commit.as_str());
        let open = known.iter().find(|pull| pull.state() == PullState::Open);
        // A closed one that no publication has recorded is an earlier attempt's, whose reply was lost.
        let found = open
            .or_else(|| at_commit().find(|pull| Some(pull.record().number) > last.as_ref().map(|last| last.number)));
        self.it.result.pull_request = match found {
            Some(pull) => Some(pull.record()),
            None if at_commit().any(|pull| pull.state() == PullState::Merged) => None,
            None => {
                self.authorize().await?;
                pulls.open_draft(head, &self.checkout.base, &title, &body).await?.map(|pull| pull.record())
            }
        };
        Ok(Then::End(match self.it.result.pull_request {
            Some(_) => PublicationStatus::Published,
            None => PublicationStatus::NoChanges,
        }))
    }

    /// Whether the requester, as the store has them now, may have this written.
    async fn authorize(&self) -> Result<()> {
        let (Core { db, github, .. }, Publication { notes, .. }) = (self.core, &*self.it);
        let config = self.core.config();
        let (it, shared) = (self.it.clone(), config.clone());
        let caller =
            db.read(move |connection| publications::requester(connection, &it, &shared.gateway.roles)).await?.caller;
        if self.it.account == PublishAs::Personal {
            caller.require(Scope::Write)?;
            if notes.consent != Some(requests::consent(github, &caller.id)?) {
                return Err(Code::ConfirmationNeeded.because(
                    "Hangar has restarted, or the personal account was reconnected, since this was asked for",
                ));
            }
        }
        let Some(change) = &notes.workflow_change else { return Ok(()) };
        if !caller.has(Scope::Write) {
            return Err(change.clone());
        }
        if self.it.turn_id.is_some() && !notes.workflows_approved && config.approves_landing(&self.session.agent) {
            let hint = "Read the session's diff, and decide the approval that `approvalId` names.";
            return Err(Code::ConfirmationNeeded
                .because(format!("the agent asked for it, and {}", change.detail))
                .hint(hint));
        }
        Ok(())
    }

    async fn observe(&self) -> Result<Observed> {
        self.repo.observe(&self.origin()?, &self.remote(&self.it.notes.target)?).await
    }

    fn origin(&self) -> Result<Remote> {
        self.remote(settled(&self.it.result.repository)?)
    }

    fn remote(&self, name: &str) -> Result<Remote> {
        checkouts::remote(&self.core.github, name, Some(&self.account.token))
    }
}
