//! Deletes temporary sessions once they have been idle for long enough. One that has become more than that is kept.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::access::Caller;
use crate::error::{Code, Problem, Result};
use crate::messages::registry::RegistryMailbox;
use crate::messages::session::DeleteSession;
use crate::messages::{Ask, Core};
use crate::store::sessions;

pub async fn keep_deleting(core: Core, registry: Arc<dyn RegistryMailbox>) {
    loop {
        let life = core.config().limits.temporary_session_seconds.0;
        tokio::time::sleep(life.clamp(Duration::from_millis(100), Duration::from_mins(1))).await;
        if let Err(problem) = delete_idle(&core, &*registry, Timestamp::now() - life).await {
            tracing::error!(%problem, "cannot delete the temporary sessions");
        }
    }
}

async fn delete_idle(core: &Core, registry: &dyn RegistryMailbox, since: Timestamp) -> Result<()> {
    for id in core.db.read(move |connection| sessions::idle_temporary(connection, since)).await? {
        let wanted = id.clone();
        if let Some(session) = core.db.read(move |connection| sessions::unless_taken_up(connection, &wanted)).await? {
            match registry.ask(DeleteSession { target: Caller::owner().write_in(session)?, force: false }).await {
                Ok(()) => continue,
                Err(Problem { code: Code::UnpublishedChanges, .. }) => {}
                Err(problem) => return Err(problem),
            }
        }
        core.db.write(move |tx| sessions::keep(tx, &id)).await?;
    }
    Ok(())
}
