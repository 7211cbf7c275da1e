//! The ApprovalBroker: takes decisions and answers, and keeps their deadlines.
//!
//! It holds nothing that the store does not. A turn learns of a settlement from the commit, so a decision needs neither
//! this actor nor that turn's runtime to have lived since the question was asked.

use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;
use jiff::Timestamp;
use tokio::sync::Notify;

use super::supervisor::Child;
use crate::error::{Code, Result};
use crate::messages::broker::{Answer, Decide, RevokeRule, WatchDeadlines};
use crate::messages::store::Db;
use crate::metrics::METRICS;
use crate::records::{Decision, Wait};
use crate::store::{Tx, rules, waits};

/// Deadlines go by the wall clock, which can jump while a timer runs.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

pub struct ApprovalBroker {
    db: Db,
    changed: Rc<Notify>,
}

impl ApprovalBroker {
    pub fn new(db: Db) -> Self {
        Self { db, changed: Rc::default() }
    }

    fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> ResponseFuture<Result<T>> {
        let written = self.db.write(write);
        self.changed.notify_one();
        Box::pin(written)
    }
}

async fn keep_deadlines(db: Db, changed: Rc<Notify>) {
    loop {
        let pending = db.write_surely(|tx| waits::expire(tx).and_then(|()| waits::pending(tx))).await;
        METRICS.waits_pending.get_or_create(&[("kind", "approval")]).set(pending.approvals);
        METRICS.waits_pending.get_or_create(&[("kind", "question")]).set(pending.questions);
        let left = |deadline: Timestamp| deadline.duration_since(Timestamp::now()).try_into().unwrap_or(Duration::ZERO);
        tokio::time::timeout(pending.next_deadline.map_or(LONGEST_SLEEP, left).min(LONGEST_SLEEP), changed.notified())
            .await
            .ok();
    }
}

impl Actor for ApprovalBroker {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(keep_deadlines(self.db.clone(), self.changed.clone()).into_actor(self));
    }
}

impl Child for ApprovalBroker {
    const NAME: &'static str = "ApprovalBroker";
}

impl Handler<Decide> for ApprovalBroker {
    type Result = ResponseFuture<Result<Wait>>;

    fn handle(&mut self, Decide { caller, approval, decision, reason }: Decide, _: &mut Context<Self>) -> Self::Result {
        let reason = if decision.is_some() { reason } else { Some("the decision was malformed".into()) };
        let decided =
            self.write(move |tx| waits::decide(tx, &approval, decision.unwrap_or(Decision::Deny), reason, &caller.id));
        Box::pin(async move {
            let approval = decided.await?;
            let malformed = "`decision` is not allow-once, allow-always or deny, so the call was denied";
            decision.map(|_| approval).ok_or_else(|| Code::InvalidRequest.because(malformed))
        })
    }
}

impl Handler<Answer> for ApprovalBroker {
    type Result = ResponseFuture<Result<Wait>>;

    fn handle(&mut self, Answer { caller, question, answer }: Answer, _: &mut Context<Self>) -> Self::Result {
        self.write(move |tx| waits::answer(tx, &question, &answer, &caller))
    }
}

impl Handler<RevokeRule> for ApprovalBroker {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, RevokeRule { caller, rule }: RevokeRule, _: &mut Context<Self>) -> Self::Result {
        self.write(move |tx| rules::revoke(tx, &rule, &caller.id))
    }
}

impl Handler<WatchDeadlines> for ApprovalBroker {
    type Result = ();

    fn handle(&mut self, _: WatchDeadlines, _: &mut Context<Self>) {
        self.changed.notify_one();
    }
}
