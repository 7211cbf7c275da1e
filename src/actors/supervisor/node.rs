//! An actor's place in the supervision tree: its health, its children, and the way to stop them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Restart;
use super::mailbox::Probe;
use crate::error::{Code, Result};
use crate::messages::supervisor::{ActorFailure, ActorReport, ActorState, Tree};

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

#[derive(Default)]
pub struct Node {
    id: u64,
    name: &'static str,
    pub(super) label: Option<String>,
    mailbox: Option<Box<dyn Probe>>,
    pub(super) messages: AtomicU64,
    health: Mutex<Health>,
    /// Ids rise, so this is the order in which they started.
    children: Mutex<BTreeMap<u64, Arc<Node>>>,
    /// Cancelling it stops the actor, children first.
    pub stop: CancellationToken,
    pub stopped: CancellationToken,
    /// Cancelled when a permanent child has spent its restart budget.
    pub failed: CancellationToken,
}

#[derive(Clone, Default)]
struct Health {
    state: ActorState,
    restarts: u64,
    last_failure: Option<ActorFailure>,
}

impl Node {
    pub fn root() -> Arc<Self> {
        Arc::new(Self { name: "Root", ..Self::default() })
    }

    pub(super) fn adopt(&self, name: &'static str, label: Option<String>, mailbox: Box<dyn Probe>) -> Arc<Self> {
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let child =
            Arc::new(Self { id, name, label, mailbox: Some(mailbox), failed: self.failed.clone(), ..Self::default() });
        self.children.lock().insert(id, child.clone());
        child
    }

    pub(super) fn release(&self, child: &Self) {
        self.children.lock().remove(&child.id);
        child.set_state(ActorState::Stopped);
        child.stopped.cancel();
    }

    /// Keeps the last failure of a child that will not be restarted.
    pub(super) fn lose_child(&self, child: &Self, restart: Restart) {
        let failure = child.health.lock().last_failure.clone();
        let told = |failure: ActorFailure| ActorFailure {
            message: format!("its child {} {}", child.name, failure.message),
            ..failure
        };
        self.health.lock().last_failure = failure.map(told);
        if restart == Restart::Permanent {
            self.failed.cancel();
        }
    }

    pub(super) fn record_failure(&self, message: String) {
        let mut health = self.health.lock();
        let last_failure = Some(ActorFailure { at: Timestamp::now(), message });
        *health = Health { state: ActorState::Restarting, restarts: health.restarts + 1, last_failure };
    }

    pub(super) fn set_state(&self, state: ActorState) {
        self.health.lock().state = state;
    }

    fn children(&self) -> Vec<Arc<Self>> {
        self.children.lock().values().cloned().collect()
    }

    /// Stops them in reverse order, so that each can still use those that started before it.
    pub async fn stop_children(&self) {
        for child in self.children().into_iter().rev() {
            child.stop.cancel();
            child.stopped.cancelled().await;
        }
    }

    fn find(&self, id: u64) -> Option<Arc<Self>> {
        self.children().into_iter().find_map(|child| if child.id == id { Some(child) } else { child.find(id) })
    }
}

impl Tree for Node {
    fn report(&self) -> ActorReport {
        let Health { state, restarts, last_failure } = self.health.lock().clone();
        ActorReport {
            id: self.id,
            name: self.name,
            label: self.label.clone(),
            state,
            mailbox_depth: self.mailbox.as_ref().map_or(0, |mailbox| mailbox.depth()),
            messages: self.messages.load(Ordering::Relaxed),
            restarts,
            last_failure,
            children: self.children().iter().map(|child| child.report()).collect(),
        }
    }

    fn inject_panic(&self, id: u64) -> Result<()> {
        let node = self.find(id);
        let mailbox = node.as_ref().and_then(|node| node.mailbox.as_ref());
        mailbox.ok_or_else(|| Code::NotFound.because(format!("there is no supervised actor {id}")))?.inject_panic()
    }
}
