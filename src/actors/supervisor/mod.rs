//! One generic supervisor, for every actor.
//!
//! actix's own `Supervisor` does not survive a panic, keeps the broken state when it restarts, and cannot bound or
//! measure a mailbox. This one owns the mailbox, so addresses and queued messages outlast the actor, and builds a new
//! actor and context for each restart. Only the message that caused a panic is lost. `stopped` is never called: an actor
//! cleans up in `Drop`.

mod budget;
mod mailbox;
mod node;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use actix::{Actor, ActorContext, AsyncContext, Context};
use futures_util::FutureExt;

use budget::Budget;
pub use mailbox::Address;
use mailbox::Delivery;
pub use node::Node;

use crate::messages::supervisor::ActorState;
use crate::metrics::{Counted, METRICS};

#[derive(Clone, Copy, PartialEq)]
pub enum Restart {
    /// Restarted however it ends. When its budget is spent, its parent fails too.
    Permanent,
    /// Restarted after a panic. When its budget is spent, it is dropped, and its parent may start it afresh.
    Transient,
    /// Never restarted.
    Temporary,
}

pub trait Child: Actor<Context = Context<Self>> {
    /// Its name in the tree, in metrics and in logs.
    const NAME: &'static str;
    const RESTART: Restart = Restart::Permanent;
    /// Messages that may wait. More are refused.
    const CAPACITY: usize = 16_384;
}

/// Starts a child on this thread. The factory gets the child's node, under which it can start children of its own.
pub fn supervise<A: Child>(
    parent: &Arc<Node>,
    label: Option<String>,
    factory: impl FnMut(&Arc<Node>) -> A + 'static,
) -> Address<A> {
    let (address, delivery) = mailbox::open(parent, label);
    actix::spawn(keep_alive(parent.clone(), address.node.clone(), delivery, factory));
    address
}

async fn keep_alive<A: Child>(
    parent: Arc<Node>,
    node: Arc<Node>,
    delivery: Delivery<A>,
    mut factory: impl FnMut(&Arc<Node>) -> A,
) {
    let restarts = METRICS.actor_restarts.get_or_create_owned(&[("actor", A::NAME)]);
    let mut budget = Budget::default();
    loop {
        let ending = match catch_unwind(AssertUnwindSafe(|| factory(&node))) {
            Ok(actor) => live(actor, &node, delivery.clone()).await,
            Err(panic) => Err(panic),
        };
        let failure = match ending {
            Err(panic) => describe(&*panic),
            Ok(()) if A::RESTART == Restart::Permanent && !node.stop.is_cancelled() => "stopped by itself".into(),
            Ok(()) => break,
        };
        tracing::error!(actor = A::NAME, label = node.label, failure, "an actor failed");
        restarts.inc();
        node.record_failure(failure);
        let Some(pause) = budget.spend(Instant::now()).filter(|_| A::RESTART != Restart::Temporary) else {
            parent.lose_child(&node, A::RESTART);
            break;
        };
        if node.stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
            break;
        }
        node.set_state(ActorState::Running);
    }
    drop(delivery);
    node.stop_children().await;
    parent.release(&node);
}

/// Runs one life of an actor, until it stops or panics.
async fn live<A: Child>(actor: A, node: &Node, delivery: Delivery<A>) -> std::thread::Result<()> {
    let _alive = Counted::within(&METRICS.actors_alive.get_or_create_owned(&[("actor", A::NAME)]));
    let mut context = Context::new();
    context.spawn(delivery);
    let mut actor = context.into_future(actor);
    let ending = tokio::select! {
        biased;
        () = node.stop.cancelled() => {
            node.stop_children().await;
            Ok(())
        }
        ending = AssertUnwindSafe(&mut actor).catch_unwind() => ending,
    };
    // Otherwise actix polls the broken actor once more as it drops it.
    actor.ctx().terminate();
    ending.and(catch_unwind(AssertUnwindSafe(|| drop(actor))))
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
    format!("panicked: {}", text.unwrap_or("with no message"))
}
