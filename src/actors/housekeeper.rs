//! The Housekeeper: removes orphaned checkouts and temporary sessions, and applies `retention`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use jiff::Timestamp;

use super::supervisor::{Child, Node};
use super::temporary;
use crate::access::Caller;
use crate::config::{Days, Retention};
use crate::error::{Code, OrProblem, Result};
use crate::files::off_thread;
use crate::messages::registry::RegistryMailbox;
use crate::messages::session::ExpireSession;
use crate::messages::{Ask, Core};
use crate::records::SessionId;
use crate::store::{families, sessions};
use crate::{checkouts, git};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// Far longer than git is given. An opening this old was dropped by an aborted turn.
const LONGEST_OPENING: Duration = Duration::from_hours(6);

#[derive(Clone)]
pub struct Housekeeper {
    core: Core,
    registry: Arc<dyn RegistryMailbox>,
    /// The checkouts that the last process was still making when it ended.
    inherited: Arc<HashSet<SessionId>>,
}

impl Housekeeper {
    /// Call it before any session can be opened.
    pub fn factory(core: Core, registry: Arc<dyn RegistryMailbox>) -> impl FnMut(&Arc<Node>) -> Self {
        let inherited = Arc::new(core.state.openings().into_iter().flatten().collect());
        let housekeeper = Self { core, registry, inherited };
        move |_| housekeeper.clone()
    }

    async fn keep_house(self) {
        loop {
            let Retention { session_days, mirror_days } = self.core.config().retention;
            let mut outcomes = vec![self.remove_orphans().await];
            if let Some(Days(age)) = session_days {
                outcomes.push(self.expire_sessions(Timestamp::now() - age).await);
            }
            if let Some(Days(age)) = mirror_days {
                outcomes.push(git::remove_unused_mirrors(&self.core.state, age).await);
            }
            for problem in outcomes.into_iter().filter_map(Result::err) {
                tracing::error!(%problem, "housekeeping failed, and will be tried again");
            }
            let pause = [session_days, mirror_days].into_iter().flatten().map(|Days(age)| age / 4);
            tokio::time::sleep(pause.fold(LONGEST_PAUSE, Duration::min).max(SHORTEST_PAUSE)).await;
        }
    }

    /// Only a mark makes a folder an orphan. One that the database merely does not know may hold somebody's work.
    async fn remove_orphans(&self) -> Result<()> {
        let (state, inherited) = (self.core.state.clone(), self.inherited.clone());
        let abandoned = off_thread(move || {
            let age = |id: &SessionId| state.opening(id).metadata().ok()?.modified().ok()?.elapsed().ok();
            let mut openings = state.openings().or_problem(Code::StorageFailed, "cannot look for orphans")?;
            openings.retain(|id| inherited.contains(id) || age(id) > Some(LONGEST_OPENING));
            Ok(openings)
        });
        for id in abandoned.await? {
            let wanted = id.clone();
            match self.core.db.read(move |connection| sessions::exists(connection, &wanted)).await? {
                true => checkouts::keep(&id, &self.core.state).await,
                false => checkouts::discard(&id, &self.core.state).await?,
            }
        }
        Ok(())
    }

    async fn expire_sessions(&self, idle_since: Timestamp) -> Result<()> {
        for session in self.core.db.read(move |connection| families::idle_heads(connection, idle_since)).await? {
            let (session_id, target) = (session.id.clone(), Caller::owner().write_in(session)?);
            match self.registry.ask(ExpireSession { target, idle_since }).await {
                Ok(()) => tracing::info!(%session_id, "deleted an idle session"),
                Err(problem) => tracing::debug!(%session_id, %problem, "kept an idle session"),
            }
        }
        Ok(())
    }
}

impl Actor for Housekeeper {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(self.clone().keep_house().into_actor(self));
        context.spawn(temporary::keep_deleting(self.core.clone(), self.registry.clone()).into_actor(self));
    }
}

impl Child for Housekeeper {
    const NAME: &'static str = "Housekeeper";
}
