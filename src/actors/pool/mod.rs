//! The ClientPool: shares runtime processes between sessions, and keeps their number and age bounded.

mod offers;
mod runtime;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use tokio::sync::Mutex;

use super::credentials;
use super::supervisor::{Child, Node};
use crate::copilot::lease::{Lease, Seat};
use crate::copilot::locate::Locator;
use crate::copilot::process::ProcessSpec;
use crate::error::{Code, Result};
use crate::messages::pool::{Acquire, CheckReady, RetireProfile, Unload};
use crate::messages::{Core, Duty};
use crate::records::{AgentId, SessionId, TurnSettings};
use runtime::Member;

const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// The pool's children and their sessions, which a restart of the pool leaves running.
#[derive(Default)]
pub struct Roster {
    members: Vec<Rc<Member>>,
    places: HashMap<SessionId, Place>,
}

struct Place {
    member: Rc<Member>,
    seat: Arc<Mutex<Seat>>,
    last_used: Instant,
    /// Its conversation is being unloaded, so it no longer counts against its process.
    vacated: bool,
}

impl Place {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.seat) == 1
    }

    fn vacate(&mut self) -> impl Future<Output = ()> + use<> {
        self.vacated = true;
        let seat = self.seat.clone();
        async move { seat.lock().await.unload().await }
    }
}

pub struct ClientPool {
    core: Core,
    node: Arc<Node>,
    locator: Rc<Locator>,
    roster: Rc<RefCell<Roster>>,
    /// How the latest start of a process went.
    readiness: Result<()>,
}

impl ClientPool {
    pub fn factory(core: Core) -> impl FnMut(&Arc<Node>) -> Self {
        let (locator, roster) =
            (Rc::new(Locator::new(&core.config().runtime, &core.state)), Rc::<RefCell<Roster>>::default());
        move |node| {
            let readiness = Err(Code::Starting.because("the Copilot runtime is being installed or started"));
            Self { core: core.clone(), node: node.clone(), locator: locator.clone(), roster: roster.clone(), readiness }
        }
    }

    /// Has a process ready for the default agent's first turn.
    fn warm(&mut self, context: &mut Context<Self>) {
        if self.core.duty == Duty::OnlyRequests {
            return;
        }
        let core = self.core.clone();
        let process = async move {
            let (config, main, settings) = (core.config(), AgentId::main(), TurnSettings::default());
            let agent = config.agents.get(&main).expect("the agent `main` always exists");
            let chosen =
                async { credentials::for_model(&core, agent, &settings, &config.models.choose(agent.model())?).await };
            // A bad credential is for a turn to report. Any process shows whether the runtime starts.
            chosen.await.unwrap_or_else(|_| credentials::offline(&core, agent, &settings))
        };
        context.spawn(process.into_actor(self).map(|process, pool, context| drop(pool.find_room(&process, context))));
    }

    /// A process that can take one more session: one with a free seat, one with an idle session to unload, or a new one.
    fn find_room(&mut self, spec: &ProcessSpec, context: &mut Context<Self>) -> Option<Rc<Member>> {
        let limits = self.core.config().runtime.pool;
        let Roster { members, places } = &mut *self.roster.borrow_mut();
        members.retain(|member| !member.has_ended());
        members.iter().filter(|member| spec.supersedes(&member.spec)).for_each(|member| member.retire());

        for member in members.iter().filter(|member| member.serves(spec)) {
            let seated: Vec<_> =
                places.values_mut().filter(|place| !place.vacated && Rc::ptr_eq(&place.member, member)).collect();
            if seated.len() < limits.sessions_per_process.get() {
                return Some(member.clone());
            }
            if let Some(place) = seated.into_iter().filter(|place| place.is_idle()).min_by_key(|place| place.last_used)
            {
                actix::spawn(place.vacate());
                return Some(member.clone());
            }
        }
        if members.len() >= limits.max_processes.get() {
            // One that is closed and unused is about to make room. One that is closed and busy may take hours.
            if members.iter().all(|member| member.is_open() || member.is_busy()) {
                let draining = members.iter().any(|member| !member.is_open());
                let others =
                    members.iter().filter(|member| !(member.spec.same_as(spec) || draining && member.is_busy()));
                others
                    .min_by_key(|member| (member.is_busy(), member.last_used.get()))
                    .inspect(|member| member.retire());
            }
            return None;
        }
        let member = Member::start(spec.clone(), self.core.config(), self.locator.clone(), self.node.clone());
        members.push(member.clone());
        self.watch_start(&member, context);
        Some(member)
    }

    fn watch_start(&self, member: &Member, context: &mut Context<Self>) {
        context.spawn(member.connection().into_actor(self).map(|started, pool, _| pool.readiness = started.map(drop)));
    }

    /// Unloads idle sessions, and forgets those that are unloaded.
    fn sweep(&mut self, _: &mut Context<Self>) {
        let idle_after = self.core.config().runtime.pool.idle_seconds.0;
        let Roster { members, places } = &mut *self.roster.borrow_mut();
        places.retain(|_, place| !(place.vacated && place.is_idle()));
        for place in places.values_mut().filter(|place| !place.vacated) {
            if !place.is_idle() {
                place.last_used = Instant::now();
            } else if place.last_used.elapsed() >= idle_after || place.member.has_ended() {
                actix::spawn(place.vacate());
            }
        }
        // Only the roster holds a process that has no session. The oldest stays, to be warm for the next turn.
        let unused =
            |member: &&Rc<Member>| Rc::strong_count(member) == 1 && member.last_used.get().elapsed() >= idle_after;
        members.iter().filter(|member| member.is_open()).skip(1).filter(unused).for_each(|member| member.retire());
    }
}

impl Actor for ClientPool {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.roster.borrow().members.iter().for_each(|member| self.watch_start(member, context));
        self.warm(context);
        let interval =
            self.core.config().runtime.pool.idle_seconds.0.clamp(Duration::from_millis(100), LONGEST_SWEEP_INTERVAL);
        context.run_interval(interval, Self::sweep);
    }
}

impl Child for ClientPool {
    const NAME: &'static str = "ClientPool";
}

impl Handler<Acquire> for ClientPool {
    type Result = ResponseFuture<Result<Option<Lease>>>;

    fn handle(&mut self, Acquire { session, process }: Acquire, context: &mut Context<Self>) -> Self::Result {
        let present = |place: &Place| (!place.vacated && place.member.serves(&process)).then(|| place.member.clone());
        let present = self.roster.borrow().places.get(&session).and_then(present);
        let Some(member) = present.or_else(|| self.find_room(&process, context)) else {
            return Box::pin(async { Ok(None) });
        };

        let places = &mut self.roster.borrow_mut().places;
        let seat = places.remove(&session).map_or_else(Seat::empty, |place| place.seat);
        places.insert(
            session,
            Place { member: member.clone(), seat: seat.clone(), last_used: Instant::now(), vacated: false },
        );
        let (connection, in_use) = (member.connection(), member.begin_use());
        Box::pin(async move { Ok(Some(Lease::new(connection.await?, seat.lock_owned().await, in_use))) })
    }
}

impl Handler<Unload> for ClientPool {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, Unload(session): Unload, _: &mut Context<Self>) -> Self::Result {
        let unload = self.roster.borrow_mut().places.get_mut(&session).map(Place::vacate);
        Box::pin(async {
            futures_util::future::OptionFuture::from(unload).await;
            Ok(())
        })
    }
}

impl Handler<RetireProfile> for ClientPool {
    type Result = Result<()>;

    fn handle(&mut self, RetireProfile(id): RetireProfile, _: &mut Context<Self>) -> Result<()> {
        let members = &self.roster.borrow().members;
        members.iter().filter(|member| member.spec.auth.identity().1 == id.as_str()).for_each(|member| member.retire());
        Ok(())
    }
}

impl Handler<CheckReady> for ClientPool {
    type Result = Result<()>;

    fn handle(&mut self, _: CheckReady, context: &mut Context<Self>) -> Result<()> {
        // The operator may have installed a runtime since.
        if self.readiness.is_err() {
            self.warm(context);
        }
        self.readiness.clone()
    }
}
