//! One connection while Hangar runs: who holds its token, how its checks went, and when it is due for a refresh.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::error::{Problem, Result};
use crate::records::GithubConnection;
use crate::secret::{Secret, Secrets};

/// The access and refresh tokens of this refresh and the two before. Older ones are long dead.
const MASKED: usize = 6;
/// A clock that is further behind a token's issue has been set back, so the token's age is unknown.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_mins(1);

pub struct Managed {
    pub folder: PathBuf,
    pub state: watch::Sender<State>,
    holds: AtomicUsize,
    masked: Mutex<VecDeque<Secret>>,
}

pub struct State {
    pub record: GithubConnection,
    /// How the last check went.
    pub finding: Result<()>,
    /// GitHub has refused this access token before its time.
    pub rejected: bool,
    /// It has been replaced or removed, or the configuration no longer uses it.
    pub retired: bool,
    pub refreshing_since: Option<Instant>,
    pub setback: Option<Setback>,
}

/// The last of a run of failed refreshes.
pub struct Setback {
    pub problem: Problem,
    pub count: u32,
    pub at: Timestamp,
    pub pause: SignedDuration,
}

impl Managed {
    pub fn new(record: GithubConnection, folder: PathBuf, finding: Result<()>) -> Arc<Self> {
        let state = State { record, finding, rejected: false, retired: false, refreshing_since: None, setback: None };
        Arc::new(Self { folder, state: watch::Sender::new(state), holds: 0.into(), masked: Mutex::default() })
    }

    pub fn record(&self) -> GithubConnection {
        self.state.borrow().record.clone()
    }

    pub fn note(&self, finding: Result<()>) {
        self.state.send_modify(|state| state.finding = finding);
    }

    pub fn is_held(&self) -> bool {
        self.holds.load(Ordering::SeqCst) > 0
    }

    /// Resolves once no refresh is under way.
    pub async fn settled(&self) {
        self.state.subscribe().wait_for(|state| state.refreshing_since.is_none()).await.ok();
    }

    /// Masks a token, in place of this connection's oldest.
    pub fn mask(&self, token: &Secret, secrets: &Secrets) {
        let mut masked = self.masked.lock();
        if masked.iter().all(|known| known.expose() != token.expose()) {
            secrets.add(token);
            masked.push_back(token.clone());
        }
        if masked.len() > MASKED {
            masked.pop_front().inspect(|dead| secrets.remove(dead));
        }
    }
}

impl State {
    /// A refresh is due in the token's last quarter or hour. While the token is held it waits, though not beyond the
    /// last tenth or five minutes.
    pub fn due_at(&self, now: Timestamp, held: bool) -> Option<Timestamp> {
        let GithubConnection { issued_at, expires_at, refresh, .. } = &self.record;
        let is_urgent =
            refresh.as_ref()?.undelivered.is_some() || self.rejected || issued_at.duration_since(now) > CLOCK_SLACK;
        let planned = if is_urgent {
            now
        } else {
            let (share, minutes) = if held { (10, 5) } else { (4, 60) };
            let expiry = (*expires_at)?;
            expiry - (expiry.duration_since(*issued_at) / share).min(SignedDuration::from_mins(minutes))
        };
        let setback = self.setback.as_ref().filter(|setback| setback.at <= now);
        Some(setback.map_or(planned, |setback| planned.max(setback.at + setback.pause)))
    }
}

/// Asks the refresher to leave a token alone for as long as it can. The default holds nothing.
#[derive(Clone, Default)]
pub struct Hold {
    _claim: Option<Arc<Claim>>,
}

struct Claim {
    managed: Arc<Managed>,
    wake: Arc<Notify>,
}

impl Hold {
    pub(super) fn on(managed: &Arc<Managed>, wake: &Arc<Notify>) -> Self {
        managed.holds.fetch_add(1, Ordering::SeqCst);
        Self { _claim: Some(Arc::new(Claim { managed: managed.clone(), wake: wake.clone() })) }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.managed.holds.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.wake.notify_one();
        }
    }
}
