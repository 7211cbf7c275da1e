//! Refreshing a connection's token.
//!
//! GitHub kills the old pair as it sends the new one, so its reply is the only copy. A refresh therefore runs in a task
//! that no caller can cancel, and stores the pair before it does anything else. Whatever follows can be done again from
//! that record, after a fault or a crash.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use tokio::time::Instant;

use super::managed::{Managed, Setback};
use super::oauth::Answer;
use super::{Fault, Github, profile};
use crate::error::{Code, Problem, Result};
use crate::files::off_thread;
use crate::metrics::METRICS;
use crate::records::{GithubConnection, RefreshGrant};
use crate::secret::Secret;
use crate::store::connections;
use crate::vault::Sealed;

/// Expiry goes by the wall clock, which can jump while a timer runs.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// As long as a request may take: GitHub has spent the old pair, and its reply holds the only new one.
const LONGEST_WAIT_AT_STOP: Duration = Duration::from_secs(31);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Any other error may pass, and giving up cannot be undone.
const FINAL_REFUSALS: [&str; 5] =
    ["bad_refresh_token", "invalid_grant", "expired_token", "incorrect_client_credentials", "unauthorized_client"];

enum Failure {
    /// With the least wait that GitHub asks for.
    Passing(Problem, Duration),
    Final(String),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Passing(problem, Duration::ZERO)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let wait = if let Fault::RateLimited { wait } = fault { wait } else { Duration::ZERO };
        Self::Passing(fault.into(), wait)
    }
}

impl Github {
    /// Starts each refresh that is due. Then waits until another may be.
    pub async fn refresh_and_rest(&self) {
        tokio::time::timeout(self.refresh_due(), self.0.wake.notified()).await.ok();
    }

    /// Starts each refresh that is due, and says when to look again.
    pub fn refresh_due(&self) -> Duration {
        self.all().iter().filter_map(|managed| self.refresh_if_due(managed)).fold(LONGEST_SLEEP, Duration::min)
    }

    /// Resolves once every refresh that was under way has ended.
    pub async fn settled(&self) {
        for managed in self.all() {
            managed.settled().await;
        }
    }

    /// Starts no more refreshes, and waits for those under way to be stored.
    pub async fn stop(&self) {
        self.0.stopping.cancel();
        tokio::time::timeout(LONGEST_WAIT_AT_STOP, self.settled()).await.ok();
    }

    /// Returns the time left, if the refresh is yet to come.
    pub(super) fn refresh_if_due(&self, managed: &Arc<Managed>) -> Option<Duration> {
        // A turn can outlive its connection, whose refresh token must then stay unused.
        if managed.state.borrow().retired || self.0.stopping.is_cancelled() || self.bound_host().is_err() {
            return None;
        }
        let (now, mut left) = (self.now(), None);
        let starts = managed.state.send_if_modified(|state| {
            let due = state.due_at(now, managed.is_held()).filter(|_| state.refreshing_since.is_none());
            match due {
                Some(due) if due <= now => state.refreshing_since = Some(Instant::now()),
                _ => left = due.map(|due| due.duration_since(now).unsigned_abs()),
            }
            due.is_some() && left.is_none()
        });
        if starts {
            self.0.runtime.spawn(self.clone().attempt(managed.clone()));
        }
        left
    }

    async fn attempt(self, managed: Arc<Managed>) {
        let renewal = self.renew(&managed).await;
        let outcome = match renewal {
            Ok(()) => "refreshed",
            Err(Failure::Passing(..)) => "failed",
            Err(Failure::Final(_)) => "lost",
        };
        METRICS.github_refreshes.get_or_create(&[("outcome", outcome)]).inc();
        let setback = match renewal {
            Ok(()) => None,
            Err(Failure::Passing(problem, wait)) => {
                let count = managed.state.borrow().setback.as_ref().map_or(0, |setback| setback.count) + 1;
                let pause = Duration::from_millis(500 << count.min(7)).min(LONGEST_PAUSE).max(wait);
                tracing::warn!(connection = %managed.record().id, %problem, ?pause, "a GitHub token was not refreshed");
                Some(Setback {
                    problem,
                    count,
                    at: self.now(),
                    pause: SignedDuration::from_secs_f64(pause.as_secs_f64()),
                })
            }
            Err(Failure::Final(why)) => {
                tracing::warn!(connection = %managed.record().id, why, "a GitHub connection has to be made again");
                self.save(&managed, GithubConnection { refresh: None, lost: Some(why), ..managed.record() }).await;
                None
            }
        };
        managed.state.send_modify(|state| (state.setback, state.refreshing_since) = (setback, None));
        self.0.wake.notify_one();
    }

    async fn renew(&self, managed: &Managed) -> Result<(), Failure> {
        let Some(grant) = managed.record().refresh else { return Ok(()) };
        if let Some(sealed) = &grant.undelivered {
            // An outage may have outlasted it, and then it takes another.
            if self.deliver(managed, self.unseal(managed, sealed)?).await? {
                return Ok(());
            }
        }
        let token = self.exchange(managed, grant).await?;
        self.deliver(managed, token).await?.then_some(()).ok_or(Fault::Unauthorized.into())
    }

    async fn exchange(&self, managed: &Managed, grant: RefreshGrant) -> Result<Secret, Failure> {
        let sealed = grant.token.ok_or_else(|| Failure::Final("GitHub gave no further refresh token".into()))?;
        let issued_at = self.now();
        let new = match self.api().refresh(&grant.client_id, &self.unseal(managed, &sealed)?).await? {
            Answer::Given(new) => new,
            Answer::Refusal { error, .. } => {
                let why = format!("GitHub refused the refresh token ({error:.60})");
                let is_final = FINAL_REFUSALS.contains(&&*error);
                return Err(if is_final { Failure::Final(why) } else { Code::GithubRefused.because(why).into() });
            }
        };
        let refresh = Some(RefreshGrant {
            client_id: grant.client_id,
            token: new.refresh_token.as_ref().map(|token| self.seal(managed, token)),
            undelivered: Some(self.seal(managed, &new.access_token)),
        });
        let (old, expires_at) = (managed.record(), new.expiry(issued_at));
        self.save(managed, GithubConnection { issued_at, expires_at, refresh, ..old }).await;
        Ok(new.access_token)
    }

    /// Puts a new token in the profile, once it is known to be the same account's. False if GitHub rejects it.
    async fn deliver(&self, managed: &Managed, token: Secret) -> Result<bool, Failure> {
        let account = match self.api().holder(&super::dotcom(token.clone())).await {
            Err(Fault::Unauthorized) => return Ok(false),
            holder => holder?.account,
        };
        let old = managed.record();
        if account.id != old.account.id {
            return Err(Failure::Final(format!("the refreshed token is not {}'s", old.account.login)));
        }
        let (folder, login) = (managed.folder.clone(), account.login.clone());
        off_thread(move || profile::write(&folder, &login, &token)).await?;
        let refresh = old.refresh.clone().map(|grant| RefreshGrant { undelivered: None, ..grant });
        self.save(managed, GithubConnection { account, refresh, version: old.version + 1, ..old }).await;
        managed.state.send_modify(|state| (state.finding, state.rejected) = (Ok(()), false));
        self.forget_lookups();
        Ok(true)
    }

    /// Tries until it is stored, since what it holds cannot be had again.
    async fn save(&self, managed: &Managed, record: GithubConnection) {
        loop {
            let changed = record.clone();
            match self.commit(move |tx| connections::update(tx, &changed)).await {
                Ok(()) => return managed.state.send_modify(|state| state.record = record),
                Err(problem) => {
                    tracing::error!(%problem, "a GitHub connection was not stored, and will be tried again")
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub(super) fn seal(&self, managed: &Managed, token: &Secret) -> Sealed {
        managed.mask(token, &self.0.setup.secrets);
        self.0.setup.vault.seal(&managed.record().purpose(), token)
    }

    pub(super) fn unseal(&self, managed: &Managed, sealed: &Sealed) -> Result<Secret> {
        self.0
            .setup
            .vault
            .open(&managed.record().purpose(), sealed)
            .inspect(|token| managed.mask(token, &self.0.setup.secrets))
    }
}
