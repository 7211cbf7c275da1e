//! Deleting a session with those that it started, on request or when it has expired.
//!
//! One commit hides them all. Each one's own worker then removes its files and rows.

use actix::prelude::*;
use jiff::Timestamp;
use serde_json::json;

use super::SessionActor;
use crate::access::Writable;
use crate::checkouts;
use crate::error::{Code, Result};
use crate::messages::session::{DeleteSession, ExpireSession};
use crate::records::{Session, SessionId};
use crate::store::{Connection, Tx, audit, families, publications, sessions, turns};

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Regardless,
    NothingIsLost,
    /// And nothing is lost.
    IdleSince(Timestamp),
}

impl SessionActor {
    async fn delete(self, target: Writable, condition: Condition) -> Result<()> {
        let core = &self.services.core;
        if condition != Condition::Regardless {
            let target = target.clone();
            for session in core.db.read(move |connection| family(connection, &target, condition)).await? {
                if checkouts::holds_work(&session, &core.state).await? {
                    let whose = if session.id == self.id { "" } else { ", a child session's," };
                    let path = session.workspace.path.display();
                    return Err(
                        Code::UnpublishedChanges.because(format!("{path}{whose} has files that exist nowhere else"))
                    );
                }
            }
        }
        let hidden = core.db.write(move |tx| hide(tx, &target, condition)).await?;
        self.signals.wake.notify_one();
        hidden.into_iter().filter(|id| *id != self.id).for_each(|child| self.services.wake(child));
        self.signals.deleted.cancelled().await;
        Ok(())
    }
}

/// The session and its descendants, if what is stored of them meets the condition. A child that the caller could not
/// delete by itself is another person's, and stays.
fn family(connection: &Connection, target: &Writable, condition: Condition) -> Result<Vec<Session>> {
    let mut family = families::descendants(connection, &target.session.id)?;
    family.retain(|child| target.caller.write_in(child.clone()).is_ok());
    family.insert(0, target.session.clone());
    for Session { id, .. } in family.iter().filter(|_| condition != Condition::Regardless) {
        if let Some(publication) = publications::open(connection, id)?.first() {
            let hint = "Wait for it, cancel it, or add `?force=true`.";
            return Err(Code::UnpublishedChanges.because(format!("{} has not ended", publication.id)).hint(hint));
        }
        if let Condition::IdleSince(since) = condition
            && !families::is_idle(connection, id, since)?
        {
            return Err(Code::UnpublishedChanges.because(format!("{id} has been used since {since}")));
        }
    }
    Ok(family)
}

fn hide(tx: &mut Tx, target: &Writable, condition: Condition) -> Result<Vec<SessionId>> {
    let family = family(tx, target, condition)?;
    for Session { id, .. } in &family {
        turns::abort_all(tx, id)?;
        sessions::begin_deleting(tx, id)?;
        if matches!(condition, Condition::IdleSince(_)) && !target.session.temporary {
            audit::record(tx, &"hangar".into(), "session.expired", &json!({ "sessionId": id }))?;
        }
    }
    Ok(family.into_iter().map(|session| session.id).collect())
}

impl Handler<DeleteSession> for SessionActor {
    type Result = ResponseActFuture<Self, Result<()>>;

    fn handle(&mut self, DeleteSession { target, force }: DeleteSession, _: &mut Context<Self>) -> Self::Result {
        self.answer(self.clone().delete(target, if force { Condition::Regardless } else { Condition::NothingIsLost }))
    }
}

impl Handler<ExpireSession> for SessionActor {
    type Result = ResponseActFuture<Self, Result<()>>;

    fn handle(&mut self, ExpireSession { target, idle_since }: ExpireSession, _: &mut Context<Self>) -> Self::Result {
        self.answer(self.clone().delete(target, Condition::IdleSince(idle_since)))
    }
}
