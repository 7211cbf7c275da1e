//! Deletes temporary sessions once they have been idle for long enough. One that has become more than that is kept.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::access::Caller;
use crate::error::{Code, Problem, Result};
use crate::messages::registry::RegistryMailbox;
use crate::messages::session::ExpireSession;
use crate::messages::{Ask, Core};
use crate::records::Session;
use crate::store::{families, sessions};

pub async fn keep_deleting(core: Core, registry: Arc<dyn RegistryMailbox>) {
    let complain = |problem: &Problem| tracing::error!(%problem, "cannot delete a temporary session");
    loop {
        let life = || core.config().limits.temporary_session_seconds.0;
        tokio::time::sleep(life().clamp(Duration::from_millis(100), Duration::from_mins(1))).await;
        let since = Timestamp::now() - life();
        let idle = core.db.read(move |connection| families::idle_temporary(connection, since)).await;
        for session in idle.inspect_err(complain).unwrap_or_default() {
            delete_or_keep(&core, &*registry, session, since).await.inspect_err(complain).ok();
        }
    }
}

async fn delete_or_keep(
    core: &Core,
    registry: &dyn RegistryMailbox,
    session: Session,
    idle_since: Timestamp,
) -> Result<()> {
    let (id, wanted) = (session.id.clone(), session.id.clone());
    if !core.db.read(move |connection| families::is_taken_up(connection, &wanted)).await? {
        // The commit that deletes it looks again, so a turn that has come meanwhile saves it.
        match registry.ask(ExpireSession { target: Caller::owner().write_in(session)?, idle_since }).await {
            Err(Problem { code: Code::UnpublishedChanges, .. }) => {}
            outcome => return outcome,
        }
    }
    core.db.write(move |tx| sessions::keep(tx, &id)).await
}
