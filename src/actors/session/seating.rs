//! A turn's seat on a worker: whether it may have one, renewing its token, and what its end does to the turn's.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Services;
use super::host::TurnHost;
use crate::access::{Caller, Scope};
use crate::config::{Config, WorkerProfile};
use crate::error::{Code, Problem, Result};
use crate::github::Pinned;
use crate::messages::Ask;
use crate::messages::workers::{HasWorker, LeaseWorker, WorkersMailbox};
use crate::records::{Ending, Session};
use crate::store::{sessions, users};
use crate::workers::{Lease, Seat, Supply};

/// How long a turn that outlasts the shutdown's grace still has to bring its files home.
const LAST_CHANCE: Duration = Duration::from_secs(3);

struct FromPool(Arc<dyn WorkersMailbox>, LeaseWorker);

#[async_trait]
impl Supply for FromPool {
    async fn lease(&self) -> Result<Lease> {
        self.0.ask(self.1.clone()).await
    }

    async fn has_worker(&self) -> Result<bool> {
        self.0.ask(HasWorker(self.1.session.clone())).await
    }
}

/// None for a session on the gateway.
fn profile_for(config: &Config, session: &Session, sender: &Caller) -> Result<Option<(String, Arc<WorkerProfile>)>> {
    let Some(name) = &session.worker else { return Ok(None) };
    let profile = config.workers.open_to(name, sender, session.sandbox_required || sender.requires_sandbox())?;
    Ok(Some((name.clone(), profile.clone())))
}

fn gives_token(profile: &WorkerProfile, sender: &Caller) -> bool {
    profile.github && sender.has(Scope::Write)
}

pub fn seat(
    services: &Services,
    config: &Config,
    session: &Session,
    sender: &Caller,
    identity: &Pinned,
) -> Result<Option<Arc<Seat>>> {
    let core = &services.core;
    let Some((name, profile)) = profile_for(config, session, sender)? else { return Ok(None) };
    let order = LeaseWorker { session: session.id.clone(), name: name.clone(), profile: profile.clone() };
    let (identity, supply) =
        (gives_token(&profile, sender).then(|| identity.clone()), FromPool(services.workers.clone(), order));
    Ok(Some(Seat::new((name, profile), session, &core.state, &core.github, identity, Box::new(supply))))
}

impl TurnHost {
    /// Renews the worker's token for as long as the turn keeps its right to one.
    pub(super) async fn keep_seat(&self) -> Infallible {
        while let Some(seat) = self.context.worker.as_ref().filter(|seat| seat.has_identity()) {
            tokio::time::sleep(seat.profile.heartbeat_seconds.0).await;
            let renewed = match self.keeps_authority().await {
                Ok(true) => seat.renew().await,
                Ok(false) => {
                    seat.withdraw().await;
                    Ok(())
                }
                Err(problem) => Err(problem),
            };
            renewed.unwrap_or_else(|problem| tracing::warn!(%problem, "cannot renew a worker's token"));
        }
        std::future::pending().await
    }

    async fn keeps_authority(&self) -> Result<bool> {
        let core = &self.services.core;
        let (config, id, token) = (core.config(), self.context.session.id.clone(), self.context.sender.token.clone());
        let check = move |connection: &_| {
            let sender = users::caller(connection, token.as_ref(), &config.gateway.roles)?;
            let session = sender.write_in(sessions::get(connection, &id)?)?.session;
            Ok(profile_for(&config, &session, &sender)?.is_some_and(|(_, profile)| gives_token(&profile, &sender)))
        };
        match core.db.read(check).await {
            Err(problem) if problem.status < 500 => Ok(false),
            kept => kept,
        }
    }

    /// A wait outlasts a restart, so the work that led up to it must too. The turn's end tries again, and tells.
    pub(super) async fn save_seat(&self) {
        if let Some(seat) = &self.context.worker {
            seat.reconcile().await.unwrap_or_else(|problem| tracing::warn!(%problem, "cannot reconcile before a wait"));
        }
    }

    /// A turn completes, and so its publication runs, only once the gateway has its files.
    pub(super) async fn leave_seat(&self, ending: Ending) -> Ending {
        let Some(seat) = &self.context.worker else { return ending };
        if ending == Ending::Aborted {
            self.services.toolbox.release(&self.context.session.id).await;
        }
        let out_of_time = async {
            self.services.slots.out_of_time.cancelled().await;
            tokio::time::sleep(LAST_CHANCE).await;
        };
        let left = tokio::select! {
            left = seat.leave() => left,
            () = out_of_time => {
                seat.abandon();
                Err(Code::TurnInterrupted.because("Hangar shut down before it had the worker's changes"))
            }
        };
        match left.map_err(|problem| Problem { detail: self.context.secrets.mask(problem.detail), ..problem }) {
            Err(problem) if ending == Ending::Completed => super::turn::ending_for(problem),
            Err(problem) => {
                tracing::warn!(%problem, "an unfinished turn's changes were not reconciled");
                ending
            }
            Ok(()) => ending,
        }
    }
}
