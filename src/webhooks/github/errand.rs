//! Takes a stored errand to its end: admits it, sends its turn, waits for the publication, and answers on GitHub.
//!
//! Each step stores what it settled and can be repeated, so an attempt after a fault or a crash is like the first.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::payload::FAILURES;
use super::{Unless, settings, words};
use crate::access::Caller;
use crate::config::RETRY_PAUSES;
use crate::error::{Code, Problem, Result};
use crate::github::pulls::Pulls;
use crate::github::{Publisher, Verified};
use crate::messages::registry::{CreateSession, RegistryMailbox};
use crate::messages::session::SubmitTurn;
use crate::messages::{Ask, Core};
use crate::metrics::METRICS;
use crate::publish::{self, text};
use crate::records::{
    Cause, Errand, ErrandId, ErrandStatus, Idempotency, NewSession, NewTurn, Publication, PublicationId, PullState,
    SessionId, TokenId, Turn, TurnId, TurnStatus,
};
use crate::store::{errands, publications, sessions, turns, users};

pub struct Runner {
    pub core: Core,
    pub registry: Arc<dyn RegistryMailbox>,
    /// Held while an errand talks to GitHub, and not while it waits for its turn.
    pub slots: Semaphore,
}

/// Repeats a step for as long as its fault may pass.
async fn patiently<T>(mut step: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    use Code::*;
    let mut pauses = RETRY_PAUSES.iter();
    loop {
        let problem = match step().await {
            Ok(value) => return Ok(value),
            Err(problem) => problem,
        };
        let passing = matches!(
            problem.code,
            GithubUnreachable
                | GithubRateLimited
                | GitUnreachable
                | Overloaded
                | OutcomeUnknown
                | QueueFull
                | ShuttingDown
                | StorageFull
                | StorageFailed
        );
        let Some(pause) = pauses.next().filter(|_| passing) else { return Err(problem) };
        let pause = pause.0.max(Duration::from_secs(problem.retry_after.unwrap_or(0).into()));
        tracing::warn!(%problem, ?pause, "an errand from GitHub will be tried again");
        tokio::time::sleep(pause).await;
    }
}

impl Runner {
    pub async fn run(&self, id: ErrandId) {
        let db = &self.core.db;
        let mut it = db.write_surely(move |tx| errands::get(tx, &id)).await;
        let (status, mut detail) = match it.result.clone() {
            Some(result) => result,
            None => {
                let result = patiently(async || self.work(&mut it).await).await.unwrap_or_else(|problem| {
                    tracing::warn!(%problem, hint = problem.hint, "an errand from GitHub failed");
                    (ErrandStatus::Failed, words::failure(&problem))
                });
                it.result = Some(result.clone());
                self.save(&it).await;
                result
            }
        };
        if let Some(thread) = it.thread
            && let Err(problem) = patiently(async || self.answer(&it, thread, &detail).await).await
        {
            tracing::warn!(%problem, "cannot answer on GitHub");
            detail += &format!(" It could not say so on GitHub: {problem}");
        }
        it.result = Some((status, detail));
        db.write_surely(move |tx| errands::finish(tx, &it)).await;
        METRICS.github_errands.get_or_create(&[("status", status.into())]).inc();
    }

    async fn work(&self, it: &mut Errand) -> Result<(ErrandStatus, String)> {
        if it.prompt.is_none()
            && let Err(reason) = self.admit(it).await?
        {
            return Ok((ErrandStatus::Ignored, reason.into()));
        }
        let (session, turn) = match it.session.clone().zip(it.turn.clone()) {
            Some(started) => started,
            None => self.start(it).await?,
        };
        let turn = self.ended(session, turn).await?;
        // The turn and the publication have had their own retries, so their faults are results.
        let failed = |problem: &Problem| (ErrandStatus::Failed, words::failure(problem));
        if turn.status != TurnStatus::Completed {
            let aborted = (ErrandStatus::Failed, "Hangar's turn was aborted, and nothing was published.".into());
            return Ok(turn.error.as_ref().map_or(aborted, failed));
        }
        let id = self.core.db.read(move |connection| publications::of_turn(connection, &turn.id, &turn.session_id));
        let Publication { error, result, .. } = self.at_rest(&id.await?).await?;
        Ok(match (error, result.pull_request.zip(result.head_commit)) {
            (Some(problem), _) => failed(&problem),
            (None, Some((pull, _))) if it.publication.is_none() => {
                (ErrandStatus::Published, format!("Hangar opened a draft pull request: {}", pull.url))
            }
            (None, Some((_, commit))) if !self.is_where_it_was(it, commit.as_str()).await? => {
                (ErrandStatus::Published, format!("Hangar followed this up in {commit}."))
            }
            (None, _) => (ErrandStatus::NoChanges, "Hangar made no changes. Its session says why.".into()),
        })
    }

    /// Whether a follow-up left the pull request at the commit that it found.
    async fn is_where_it_was(&self, it: &Errand, commit: &str) -> Result<bool> {
        let Some(id) = it.publication.clone() else { return Ok(false) };
        let before = self.core.db.read(move |connection| publications::get(connection, &id)).await?;
        Ok(before.result.head_commit.is_some_and(|before| before.as_str() == commit))
    }

    /// Asks GitHub whether the errand should run, and stores its prompt if so.
    async fn admit(&self, it: &mut Errand) -> Result<Unless<()>> {
        let number = match (&it.cause, &it.publication) {
            (Cause::Mention { issue, .. }, _) => Some(issue.number),
            // A check can fail before the pull request has been opened, and in the fork that its branch is in.
            (_, Some(id)) => {
                let publication = self.at_rest(id).await?;
                it.repository = publication.notes.target;
                publication.result.pull_request.map(|pull| pull.number)
            }
            (_, None) => None,
        };
        let Some(number) = number else { return Ok(Err("the commit is in no pull request")) };
        match self.caller(it).await {
            Err(Problem { code: Code::Unauthorized, .. }) => return Ok(Err("the user's access has been revoked")),
            caller => caller?,
        };
        let _slot = self.slots.acquire().await;
        let account = self.account(it).await?;
        let pulls = Pulls { api: self.core.github.api(), token: &account.token, repository: &it.repository };
        let notes = match look_into(&pulls, &it.cause, number).await? {
            Ok(notes) => notes,
            Err(reason) => return Ok(Err(reason)),
        };
        it.thread = Some(number);
        let prompt = self.core.secrets.mask(words::prompt(it, number, notes));
        let (admitted, most) =
            (Errand { prompt: Some(prompt), ..it.clone() }, settings(&self.core.config())?.max_follow_ups);
        *it = self.core.db.write(move |tx| errands::admit(tx, &admitted, most).map(|()| admitted)).await?;
        Ok(Ok(()))
    }

    /// Sends the same messages as the REST API, so every rule of that holds.
    async fn start(&self, it: &mut Errand) -> Result<(SessionId, TurnId)> {
        let _slot = self.slots.acquire().await;
        let (caller, proposal) = (self.caller(it).await?, text::tidy_request(words::proposal(it), &self.core.secrets)?);
        let idempotency = Some(Idempotency { key: it.id.to_string(), body_digest: String::new() });
        let session = match it.session.clone() {
            Some(id) => self.core.db.read(move |connection| sessions::get(connection, &id)).await?,
            None => {
                let request = NewSession {
                    agent: Some(it.agent.clone()),
                    title: Some(proposal.title.clone()),
                    repository: Some(it.repository.clone()),
                    ..NewSession::default()
                };
                self.registry
                    .ask(CreateSession { caller: caller.clone(), request, idempotency: idempotency.clone() })
                    .await?
            }
        };
        it.session = Some(session.id.clone());
        let prompt = it.prompt.clone().unwrap_or_default();
        let request = NewTurn { prompt, publication: Some(proposal), ..NewTurn::default() };
        let turn = self.registry.ask(SubmitTurn { target: caller.write_in(session)?, request, idempotency }).await?;
        it.turn = Some(turn.id.clone());
        self.save(it).await;
        Ok((turn.session_id, turn.id))
    }

    async fn ended(&self, session: SessionId, id: TurnId) -> Result<Arc<Turn>> {
        let watch = self.core.streams.watch_turns(&session);
        let turn = self.core.db.read(move |connection| turns::get(connection, &session, &id)).await?;
        let turn = watch.until(turn, |turn| turn.status.is_final()).await;
        if turn.status.is_final() { Ok(turn) } else { Err(stopping()) }
    }

    async fn at_rest(&self, id: &PublicationId) -> Result<Publication> {
        Some(publish::at_rest(&self.core, id).await?).filter(|it| it.status.is_at_rest()).ok_or_else(stopping)
    }

    /// Looks before it writes, since an earlier attempt's comment may have arrived.
    async fn answer(&self, it: &Errand, thread: u64, words: &str) -> Result<()> {
        let _slot = self.slots.acquire().await;
        let (account, mark) = (self.account(it).await?, words::mark(it));
        let pulls = Pulls { api: self.core.github.api(), token: &account.token, repository: &it.repository };
        if pulls.has_comment(thread, &mark).await? {
            return Ok(());
        }
        let link = it.session.as_ref().map(|id| format!("\n\n[Open the session]({})", self.core.session_link(id)));
        pulls.comment(thread, &format!("{words}{}\n\n{mark}", link.unwrap_or_default())).await
    }

    /// The person as the store has them now, without the rights that a webhook never has.
    async fn caller(&self, it: &Errand) -> Result<Caller> {
        let (token, config) = (TokenId::relayed(&it.person), self.core.config());
        self.core.db.read(move |connection| users::caller(connection, Some(&token), &config.gateway.roles)).await
    }

    async fn account(&self, it: &Errand) -> Result<Verified> {
        self.core.github.verified(Publisher::Shared(&it.agent)).await
    }

    async fn save(&self, it: &Errand) {
        let it = it.clone();
        self.core.db.write_surely(move |tx| errands::save(tx, &it)).await;
    }
}

fn stopping() -> Problem {
    Code::ShuttingDown.because("Hangar is stopping, or the session is gone")
}

/// Checks that the cause stands, and fetches what its payload lacked.
async fn look_into(pulls: &Pulls<'_>, cause: &Cause, number: u64) -> Result<Unless<Vec<Value>>> {
    if let Some(author) = cause.author()
        && !pulls.is_writable_by(author).await?
    {
        return Ok(Err("the author has no write access to the repository"));
    }
    if let Cause::Mention { .. } = cause {
        return Ok(Ok(Vec::new()));
    }
    let pull = pulls.get(number).await?;
    Ok(match cause {
        _ if pull.state() != PullState::Open => Err("the pull request is closed"),
        Cause::Review { review, .. } => match pulls.review_comments(number, review.id).await? {
            comments if comments.is_empty() && review.body.trim().is_empty() => Err("the review has no words"),
            comments => Ok(comments),
        },
        Cause::FailedCheck { commit, run, name, .. } if *commit == pull.head.sha => {
            let checks = pulls.checks(&pull).await?.into_iter().flatten();
            let others = checks.filter(|check| check.name != *name && FAILURES.contains(&check.state.as_str()));
            let mut notes: Vec<_> = others.map(|check| json!({ "alsoFailed": check.name })).collect();
            if let Some(run) = run {
                notes.extend(pulls.annotations(*run).await?);
            }
            Ok(notes)
        }
        _ => Err("the pull request has moved on from that commit"),
    })
}
