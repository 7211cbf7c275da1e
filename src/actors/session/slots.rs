//! The limits on running turns and side questions, and the way that they are wound down at shutdown.
//!
//! A session waits for one slot at a time, in one first-come queue, so a session with many turns cannot crowd out the rest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::access::Caller;
use crate::config::Limits;
use crate::error::{Code, Result};
use crate::metrics::{Counted, METRICS};
use crate::records::UserId;

/// How long interrupted turns get to store their end. A full disk could keep them for ever.
const TIME_TO_STOP: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Slots {
    free: Arc<Semaphore>,
    asides: Asides,
    held: TaskTracker,
    /// Cancelled when the grace period is over.
    pub out_of_time: CancellationToken,
}

pub struct Slot {
    _permit: OwnedSemaphorePermit,
    _held: TaskTrackerToken,
    _counted: Counted,
}

/// How many side questions each person is having answered.
type Asides = Arc<Mutex<HashMap<UserId, u32>>>;

pub struct Aside {
    asides: Asides,
    person: UserId,
    _held: TaskTrackerToken,
}

impl Drop for Aside {
    fn drop(&mut self) {
        let mut asides = self.asides.lock();
        if let Some(count @ 2..) = asides.remove(&self.person) {
            asides.insert(self.person.clone(), count - 1);
        }
    }
}

impl Slots {
    pub fn new(limits: &Limits) -> Self {
        Self {
            free: Semaphore::new(limits.running_turns.get() as usize).into(),
            asides: Asides::default(),
            held: TaskTracker::new(),
            out_of_time: CancellationToken::new(),
        }
    }

    /// Refuses once shutdown has begun.
    pub fn admit(&self) -> Result<()> {
        match self.free.is_closed() {
            true => {
                Err(Code::ShuttingDown.because("Hangar is letting its running turns finish, and takes no new work"))
            }
            false => Ok(()),
        }
    }

    pub fn try_take(&self) -> Option<Slot> {
        self.free.clone().try_acquire_owned().ok().map(|permit| self.slot(permit))
    }

    /// Never resolves once shutdown has begun.
    pub async fn take(&self) -> Slot {
        match self.free.clone().acquire_owned().await {
            Ok(permit) => self.slot(permit),
            Err(_) => std::future::pending().await,
        }
    }

    /// A side question has a limit of its own and never waits for it. Shutdown waits for it as for a turn.
    pub fn take_aside(&self, caller: &Caller, limits: &Limits) -> Result<Aside> {
        let (most, mut asides) = (limits.allowance(caller).side_questions, self.asides.lock());
        let count = asides.entry(caller.id.clone()).or_default();
        if *count >= most.get() {
            let detail = format!("`limits.sideQuestions` is {most} for you, and as many are being answered");
            return Err(Code::RateLimited.because(detail));
        }
        *count += 1;
        Ok(Aside { asides: self.asides.clone(), person: caller.id.clone(), _held: self.held.token() })
    }

    fn slot(&self, permit: OwnedSemaphorePermit) -> Slot {
        Slot { _permit: permit, _held: self.held.token(), _counted: Counted::within(&METRICS.turns_running) }
    }

    /// Starts no more turns, and interrupts those that are still running when `grace` resolves.
    pub async fn drain(&self, grace: impl Future) {
        self.free.close();
        self.held.close();
        tokio::select! {
            () = self.held.wait() => {}
            _ = grace => self.out_of_time.cancel(),
        }
        tokio::time::timeout(TIME_TO_STOP, self.held.wait()).await.ok();
    }
}
