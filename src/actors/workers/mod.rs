//! The WorkerPool: holds at most one worker for each session, and lets in only the one that it last started.

mod attendant;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;

use self::attendant::{Attendant, Held};
use super::supervisor::{Child, Node, supervise};
use crate::error::{Code, Result};
use crate::messages::workers::{AdmitWorker, DismissWorker, HasWorker, LeaseWorker};
use crate::messages::{Core, Duty};
use crate::records::SessionId;
use crate::store::workers;
use crate::workers::{Lease, Socket, launcher};

const BETWEEN_SWEEPS: Duration = Duration::from_mins(1);

/// The children, which a restart of the pool leaves running.
type Roll = Rc<RefCell<HashMap<SessionId, Rc<Held>>>>;

pub struct WorkerPool {
    core: Core,
    node: Arc<Node>,
    roll: Roll,
}

impl WorkerPool {
    pub fn factory(core: Core) -> impl FnMut(&Arc<Node>) -> Self {
        let roll = Roll::default();
        move |node| Self { core: core.clone(), node: node.clone(), roll: roll.clone() }
    }

    /// At the limit, the worker that has been idle longest gives way.
    fn make_room(&self, LeaseWorker { name, profile, .. }: &LeaseWorker) -> Result<()> {
        let roll = self.roll.borrow();
        let others = || roll.values().filter(|held| held.order.name == *name && held.worker.link.loss().is_none());
        if others().count() < profile.max_workers.get() {
            return Ok(());
        }
        let idle = others().filter(|held| held.worker.idle_for().is_some()).max_by_key(|held| held.worker.idle_for());
        let full = || {
            let problem = Code::Overloaded.because(format!("every worker of the profile {name} is busy"));
            problem.hint("Try again later, or raise the profile's `maxWorkers`.")
        };
        idle.ok_or_else(full)?.worker.link.close("gave way to another session's");
        Ok(())
    }
}

async fn sweep(core: Core, roll: Roll) {
    let is_held = |name: &str| roll.borrow().values().any(|held| held.name() == name);
    loop {
        let profiles = core.config().workers.profiles.clone();
        for (name, profile) in profiles {
            if let Err(problem) =
                async { launcher::of(&name, &profile, &core.state)?.remove_orphans(&is_held).await }.await
            {
                tracing::warn!(%problem, profile = name, "cannot look for orphaned workers");
            }
        }
        tokio::time::sleep(BETWEEN_SWEEPS).await;
    }
}

impl Actor for WorkerPool {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        if self.core.duty == Duty::Everything {
            context.spawn(sweep(self.core.clone(), self.roll.clone()).into_actor(self));
        }
    }
}

impl Child for WorkerPool {
    const NAME: &'static str = "WorkerPool";
}

impl Handler<LeaseWorker> for WorkerPool {
    type Result = Result<Lease>;

    fn handle(&mut self, order: LeaseWorker, _: &mut Context<Self>) -> Result<Lease> {
        if let Some(held) = self.roll.borrow().get(&order.session) {
            // A reload must not send a token to a machine that was chosen for having none.
            if !held.order.profile.is_same_as(&order.profile) {
                held.worker.link.close("was dismissed when its profile changed");
            }
            if held.worker.link.loss().is_none() {
                return Ok(held.worker.lease());
            }
        }
        self.make_room(&order)?;
        let held = Held::new(order);
        let (session, lease) = (held.order.session.clone(), held.worker.lease());
        self.roll.borrow_mut().insert(session.clone(), held.clone());
        let mut attendant = Some(Attendant { core: self.core.clone(), roll: self.roll.clone(), held });
        supervise(&self.node, Some(session.to_string()), move |_| {
            attendant.take().expect("a temporary child is built once")
        });
        Ok(lease)
    }
}

impl Handler<HasWorker> for WorkerPool {
    type Result = Result<bool>;

    fn handle(&mut self, HasWorker(session): HasWorker, _: &mut Context<Self>) -> Result<bool> {
        Ok(self.roll.borrow().get(&session).is_some_and(|held| held.worker.link.loss().is_none()))
    }
}

impl Handler<AdmitWorker> for WorkerPool {
    type Result = ResponseFuture<Result<Socket>>;

    fn handle(&mut self, AdmitWorker(token): AdmitWorker, _: &mut Context<Self>) -> Self::Result {
        let (db, roll, digest) = (self.core.db.clone(), self.roll.clone(), token.fingerprint());
        let refused = || Code::WorkerRefused.because("the worker's credential is used, expired, replaced or unknown");
        Box::pin(async move {
            if !db.read(move |connection| workers::is_known(connection, &token.fingerprint())).await? {
                return Err(refused());
            }
            let (session, epoch) = db.write(move |tx| workers::redeem(tx, &digest)).await?.ok_or_else(refused)?;
            let roll = roll.borrow();
            let awaited = roll.get(&session).filter(|held| held.epoch.get() == epoch);
            awaited.and_then(|held| held.worker.link.connect()).ok_or_else(refused)
        })
    }
}

impl Handler<DismissWorker> for WorkerPool {
    type Result = Result<()>;

    fn handle(&mut self, DismissWorker(session): DismissWorker, _: &mut Context<Self>) -> Result<()> {
        self.roll.borrow().get(&session).map(|held| held.worker.link.close("was dismissed with its session"));
        Ok(())
    }
}
