//! The ErrandRunner: works on every errand from GitHub that the store holds and that has not ended.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use actix::prelude::*;
use tokio::sync::Semaphore;
use tracing::Instrument;

use super::supervisor::Child;
use crate::messages::Core;
use crate::messages::registry::RegistryMailbox;
use crate::records::ErrandId;
use crate::store::errands;
use crate::webhooks::github::errand::Runner;

const TALKING_TO_GITHUB: usize = 8;

pub struct ErrandRunner {
    runner: Rc<Runner>,
    running: HashSet<ErrandId>,
}

impl ErrandRunner {
    pub fn new(core: Core, registry: Arc<dyn RegistryMailbox>) -> Self {
        let runner = Rc::new(Runner { core, registry, slots: Semaphore::new(TALKING_TO_GITHUB) });
        Self { runner, running: HashSet::new() }
    }

    /// Starts those that are not running, and does so again when another arrives.
    fn take_up(&mut self, context: &mut Context<Self>) {
        let core = self.runner.core.clone();
        let received = core.streams.errand_received.clone();
        let open = async move { core.db.write_surely(|tx| errands::open(tx)).await };
        context.spawn(open.into_actor(self).map(|open, actor, context| {
            // One that has ended is forgotten only here, so that a list from before its end cannot start it again.
            let earlier = std::mem::replace(&mut actor.running, open.iter().cloned().collect());
            for id in open.into_iter().filter(|id| !earlier.contains(id)) {
                let (runner, span) =
                    (actor.runner.clone(), tracing::info_span!(parent: None, "errand", errand_id = %id));
                context.spawn(async move { Box::pin(runner.run(id)).await }.instrument(span).into_actor(actor));
            }
            let another = async move { received.notified().await };
            context.spawn(another.into_actor(actor).map(|(), actor, context| actor.take_up(context)));
        }));
    }
}

impl Actor for ErrandRunner {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.take_up(context);
    }
}

impl Child for ErrandRunner {
    const NAME: &'static str = "ErrandRunner";
}
