//! Hooks that only watch. They run beside the turn, from a bounded queue.

use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{envelope, handler};
use crate::config::{Hook, HookEvent};
use crate::tools::TurnContext;

const QUEUE_BYTES: u32 = 64 << 20;
/// So that the queue holds at most 1,024 events.
const LEAST_BYTES: u32 = 64 << 10;

static QUEUE: Semaphore = Semaphore::const_new(QUEUE_BYTES as usize);
static RUNNING: Semaphore = Semaphore::const_new(32);

/// Returns at once. `details` is called only if a hook wants the event.
pub fn observe(turn: &TurnContext, event: HookEvent, details: impl FnOnce() -> Value) {
    let hooks: Vec<_> = turn.agent().hooks(event).cloned().collect();
    if !hooks.is_empty() {
        tell(hooks, turn, envelope(turn, event, details()));
    }
}

pub(super) fn tell(hooks: Vec<Hook>, turn: &TurnContext, event: String) {
    let Ok(place) = QUEUE.try_acquire_many(event.len().try_into().unwrap_or(u32::MAX).max(LEAST_BYTES)) else {
        return tracing::warn!(session = %turn.session.id, "dropped an event, because its hooks are too far behind");
    };
    let turn = turn.clone();
    tokio::spawn(async move {
        let _held = (place, RUNNING.acquire().await);
        let told = hooks.iter().map(|hook| handler::ask::<IgnoredAny>(hook, &turn, &event));
        futures_util::future::join_all(told).await;
    });
}

/// Gives the observers that are still at work a last chance, before Hangar stops.
pub async fn finish_observing() {
    drop(tokio::time::timeout(handler::PATIENCE.0, QUEUE.acquire_many(QUEUE_BYTES)).await);
}
