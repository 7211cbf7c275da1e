//! A session's one loop: ask the store for the next piece of work, and do it.

use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};
use tracing::Instrument;

use super::{SessionActor, spans, turn};
use crate::copilot::event_log;
use crate::error::{Code, Result};
use crate::files::{self, off_thread};
use crate::messages::Ask;
use crate::messages::pool::Unload;
use crate::messages::workers::DismissWorker;
use crate::records::{Ending, Session};
use crate::store::turns::{self, Work};
use crate::store::{bindings, sessions};
use crate::workspace;

impl SessionActor {
    pub(super) async fn work(self) {
        let (core, slots) = (&self.services.core, &self.services.slots);
        // Kept from one round to the next, so that a wake does not cost the session its place in line.
        let mut in_line = Box::pin(Fuse::terminated());
        let mut granted = None;
        let mut active = Some(self.activity.token());
        loop {
            self.signals.wake.notified().now_or_never();
            let mut changes = core.streams.watch_turns(&self.id);
            let mut slot = granted.take().or_else(|| slots.try_take());
            let (id, has_slot, config) = (self.id.clone(), slot.is_some(), core.config());
            let work = core.db.write_surely(move |tx| turns::claim(tx, &id, has_slot, &config.gateway.roles)).await;
            let (blocked, parked) = (matches!(work, Work::NeedsSlot), matches!(work, Work::Parked));
            if !blocked {
                in_line.set(Fuse::terminated());
            } else if in_line.is_terminated() {
                in_line.set(slots.take().fuse());
            }
            let more = match work {
                Work::Run(claim) => {
                    let span = tracing::info_span!("turn", turn_id = %claim.turn.id);
                    // Boxed, so that an idle session does not carry a turn's memory.
                    let running = Box::pin(turn::run(&self, &claim, slot.take(), &mut changes));
                    spans::of_turn(&claim).around(running).instrument(span).await
                }
                Work::Recover(turn) => {
                    let problem = Code::TurnInterrupted
                        .because("Hangar, or this session's actor, stopped while the turn was running");
                    let ending = if turn.abort_requested { Ending::Aborted } else { Ending::Interrupted(problem) };
                    turn::end(&self, super::scribe::Scribe::new(&self.services, &turn), ending, None).await
                }
                Work::Freeze(publication) => {
                    drop(slot.take());
                    Box::pin(self.freeze(*publication)).await;
                    true
                }
                Work::Delete(session) => {
                    self.remove(*session).await;
                    false
                }
                Work::NeedsSlot | Work::Parked | Work::Nothing => false,
            };
            drop(slot);
            if more {
                continue;
            }
            active.take_if(|_| !blocked && !parked);
            tokio::select! {
                slot = &mut in_line, if blocked => granted = Some(slot),
                _ = changes.next(), if blocked || parked => {}
                () = self.signals.wake.notified() => {}
            }
            active = Some(self.activity.token());
        }
    }

    /// Removes a hidden session: files first, since its rows say where they are.
    async fn remove(&self, session: Session) {
        if let Err(problem) = self.remove_files(session).await {
            tracing::error!(%problem, "left some of a deleted session's files");
        }
        let (db, id) = (&self.services.core.db, self.id.clone());
        let remove_some = move |tx: &mut crate::store::Tx| sessions::remove_some(tx, &id);
        while !db.write_surely(remove_some.clone()).await {}
        self.signals.deleted.cancel();
    }

    async fn remove_files(&self, Session { id, .. }: Session) -> Result<()> {
        self.services.toolbox.release(&id).await;
        self.services.core.sandboxes.release(&id).await;
        self.services.workers.ask(DismissWorker(id.clone())).await?;
        self.services.pool.ask(Unload(id.clone())).await?;
        let (state, session) = (self.services.core.state.clone(), id.clone());
        let bindings = self.services.core.db.read(move |connection| bindings::all(connection, &id)).await?;
        let remove = move || {
            bindings
                .iter()
                .try_for_each(event_log::remove)
                .and(workspace::remove(&session, &state))
                .and(files::remove_tree(&state.scratch(&session)))
        };
        off_thread(remove).await
    }
}
