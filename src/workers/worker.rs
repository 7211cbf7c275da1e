//! One worker as the gateway knows it, and a turn's lease on it.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Link;
use super::transfer::Manifest;
use crate::records::ObjectId;

pub struct Worker {
    pub link: Link,
    pub(super) has: tokio::sync::Mutex<Given>,
    /// The leases, and when the last one ended.
    usage: Mutex<(usize, Instant)>,
}

/// What the worker has of the gateway's workspace.
#[derive(Default)]
pub(super) struct Given {
    /// The gateway's files, as they were when the worker last had the same. None for a new worker.
    pub files: Option<Manifest>,
    pub tips: Vec<ObjectId>,
}

/// Keeps a worker from being removed as idle.
pub struct Lease(Arc<Worker>);

impl Worker {
    /// It has yet to dial in.
    pub fn expected() -> Arc<Self> {
        Arc::new(Self { link: Link::default(), has: Default::default(), usage: (0, Instant::now()).into() })
    }

    pub fn lease(self: &Arc<Self>) -> Lease {
        self.usage.lock().0 += 1;
        Lease(self.clone())
    }

    /// None while a turn has it.
    pub fn idle_for(&self) -> Option<Duration> {
        let (leases, since) = *self.usage.lock();
        (leases == 0).then(|| since.elapsed())
    }
}

impl Deref for Lease {
    type Target = Arc<Worker>;

    fn deref(&self) -> &Arc<Worker> {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut usage = self.0.usage.lock();
        *usage = (usage.0 - 1, Instant::now());
    }
}
