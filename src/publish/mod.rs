//! Publishing: a stored state machine that takes a checkout's work to a draft pull request, once.
//!
//! Every step can be repeated, and stores what it settled before the next begins. So an attempt is the same whether it
//! is the first, follows a passing fault, or follows a crash: it runs the stored step, and those after it.

pub mod guard;
pub mod landing;
pub mod requests;
mod steps;
pub mod text;

use std::time::Duration;

use crate::error::{Code, Problem, Result};
use crate::git::Repo;
use crate::messages::Core;
use crate::metrics::METRICS;
use crate::records::{Publication, PublicationId, PublicationStatus, PublishStep, Session};
use crate::store::{publications, sessions};
use crate::workers;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// The pauses double, so these span about four minutes.
const MOST_RETRIES: u32 = 10;

/// What is left to do after an attempt.
pub enum Next {
    Nothing,
    /// The session has a new turn in its queue.
    FollowUp,
    RetryIn(Duration),
}

/// Counts the passing faults that one publication has met.
#[derive(Default)]
pub struct Patience(u32);

impl Patience {
    /// None for a lasting fault, or a passing one that has not passed. A rate limit is always waited out.
    fn pause_after(&mut self, problem: &Problem) -> Option<Duration> {
        if let Some(seconds) = problem.retry_after {
            return Some(Duration::from_secs(seconds.into()));
        }
        let passing = matches!(problem.code, Code::GithubUnreachable | Code::GitUnreachable | Code::Overloaded);
        self.0 += 1;
        (passing && self.0 <= MOST_RETRIES).then(|| FIRST_PAUSE * (1 << (self.0 - 1)))
    }
}

/// Stores the head and the tree that every later step uses. The caller sees to it that no turn is running.
pub async fn freeze(core: &Core, mut publication: Publication) {
    let frozen = async {
        let session = session_of(core, &publication).await?;
        workers::settle(&session, &core.state).await?;
        Repo::of(&session, &core.state)?.freeze().await
    };
    match frozen.await {
        Ok(frozen) => {
            (publication.notes.frozen, publication.step) = (Some(frozen), Some(PublishStep::Check));
            save(core, &publication).await;
        }
        Err(problem) => _ = finish(core, publication, Err(problem)).await,
    }
}

/// Takes a running publication as far as it will go.
pub async fn attempt(core: &Core, mut publication: Publication, patience: &mut Patience) -> Next {
    let outcome = steps::run(core, &mut publication).await;
    if let Err(problem) = &outcome
        && let Some(pause) = patience.pause_after(problem)
    {
        tracing::warn!(%problem, publication_id = %publication.id, ?pause, "a publication will be tried again");
        METRICS.publication_retries.inc();
        save(core, &Publication { error: Some(problem.clone()), ..publication }).await;
        return Next::RetryIn(pause);
    }
    *patience = Patience::default();
    match outcome {
        Err(problem @ Problem { code: Code::ConfirmationNeeded, .. }) => {
            core.db.write_surely(move |tx| publications::hold(tx, publication.clone(), problem.clone())).await;
            Next::Nothing
        }
        outcome => finish(core, publication, outcome).await,
    }
}

/// The publication once it is at rest, or as it stands when Hangar stops.
pub async fn at_rest(core: &Core, id: &PublicationId) -> Result<Publication> {
    loop {
        let (rests, id) = (core.streams.publication_rests(id.clone()), id.clone());
        let publication = core.db.read(move |connection| publications::get(connection, &id)).await?;
        if publication.status.is_at_rest() || !rests.await {
            return Ok(publication);
        }
    }
}

async fn session_of(core: &Core, publication: &Publication) -> Result<Session> {
    let id = publication.session_id.clone();
    core.db.read(move |connection| sessions::get(connection, &id)).await
}

async fn save(core: &Core, publication: &Publication) {
    let publication = publication.clone();
    core.db.write_surely(move |tx| publications::save(tx, publication.clone())).await;
}

async fn finish(core: &Core, publication: Publication, outcome: Result<PublicationStatus>) -> Next {
    let outcome = outcome.map_err(|problem| Problem { detail: core.secrets.mask(problem.detail), ..problem });
    let error = outcome.as_ref().err().map(Problem::to_string);
    tracing::info!(publication_id = %publication.id, error, "a publication is ending");
    let config = core.config();
    let queued = core
        .db
        .write_surely(move |tx| publications::finish(tx, publication.clone(), outcome.clone(), &config.gateway.roles));
    if queued.await { Next::FollowUp } else { Next::Nothing }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passing_fault_is_given_up_on_in_the_end_and_a_rate_limit_never() {
        let mut patience = Patience::default();
        let pauses: Vec<_> = (0..99).map_while(|_| patience.pause_after(&Code::GitUnreachable.because(""))).collect();
        assert_eq!((pauses.len(), pauses.iter().sum::<Duration>().as_secs()), (10, 255));
        let limited = crate::github::Fault::RateLimited { wait: Duration::from_secs(7) };
        assert_eq!(patience.pause_after(&limited.into()), Some(Duration::from_secs(7)));
        assert_eq!(Patience::default().pause_after(&Code::PushRejected.because("")), None);
    }
}
