//! The supervisor's promises, on a toy actor and a paused clock.

use std::cell::RefCell;
use std::rc::Rc;

use actix::{Handler, Message};

use super::*;
use crate::error::{Code, Result};
use crate::messages::Ask;
use crate::messages::supervisor::Tree;

/// Counts its messages, and notes its name when it is dropped.
struct Counter(u32, &'static str, Rc<RefCell<Vec<&'static str>>>);

#[derive(Message)]
#[rtype("Result<u32>")]
enum Count {
    Up,
    Panic,
}

impl Actor for Counter {
    type Context = Context<Self>;
}

impl Child for Counter {
    const NAME: &'static str = "Counter";
    const CAPACITY: usize = 4;
}

impl Handler<Count> for Counter {
    type Result = Result<u32>;

    fn handle(&mut self, count: Count, _: &mut Context<Self>) -> Result<u32> {
        self.0 += 1;
        assert!(matches!(count, Count::Up), "told to");
        Ok(self.0)
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        self.2.borrow_mut().push(self.1);
        assert_ne!(self.1, "fragile");
    }
}

#[actix::test]
async fn queued_messages_reach_a_fresh_actor_and_a_full_mailbox_refuses() {
    let root = Node::root();
    let counter = supervise(&root, None, |_| Counter(0, "fragile", Rc::default()));
    let replies = [Count::Up, Count::Panic, Count::Up, Count::Up, Count::Up].map(|count| counter.ask(count));
    let results: Vec<_> = futures_util::future::join_all(replies)
        .await
        .into_iter()
        .map(|result| result.map_err(|problem| problem.code))
        .collect();
    assert_eq!(results, [Ok(1), Err(Code::OutcomeUnknown), Ok(1), Ok(2), Err(Code::Overloaded)]);
    let report = root.report().children.remove(0);
    assert_eq!((report.restarts, report.last_failure.unwrap().message.as_str()), (1, "panicked: told to"));
    root.stop_children().await;
}

#[actix::test]
async fn a_spent_budget_closes_the_mailbox_and_fails_the_tree() {
    tokio::time::pause();
    let root = Node::root();
    let counter = supervise::<Counter>(&root, None, |_| panic!("cannot be built"));
    root.failed.cancelled().await;
    assert_eq!(counter.ask(Count::Up).await.unwrap_err().code, Code::ShuttingDown);
    assert_eq!(root.report().last_failure.unwrap().message, "its child Counter panicked: cannot be built");
}

#[actix::test]
async fn children_stop_in_reverse_order() {
    let (root, dropped) = (Node::root(), Rc::<RefCell<Vec<_>>>::default());
    for name in ["first", "second"] {
        let dropped = dropped.clone();
        supervise(&root, None, move |_| Counter(0, name, dropped.clone())).ask(Count::Up).await.unwrap();
    }
    root.stop_children().await;
    assert_eq!(*dropped.borrow(), ["second", "first"]);
}

#[test]
fn the_budget_returns_as_its_window_slides() {
    let (mut budget, start) = (Budget::default(), Instant::now());
    assert_eq!(std::iter::from_fn(|| budget.spend(start)).count(), 20);
    assert_eq!(budget.spend(start + std::time::Duration::from_secs(30)), Some(std::time::Duration::from_millis(5)));
}
