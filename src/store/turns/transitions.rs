//! The turn's state machine. Each change commits together with its event, and a final status never changes.

use std::sync::Arc;

use super::{OPEN, get, next_queued, read, running};
use crate::error::{Code, Result};
use crate::records::{
    Binding, Ending, Event, Idempotency, NewTurn, Outcome, Session, SessionId, Turn, TurnId, TurnStatus, Usage, UserId,
};
use crate::store::columns::{Fetch, Json, Time};
use crate::store::idempotency::Key;
use crate::store::{Created, Tx, bindings, events, sessions};
use crate::streams::Notice;

pub struct Submission {
    pub session: SessionId,
    pub sender: UserId,
    pub request: NewTurn,
    /// The model that the request, the session or the agent chose.
    pub model: String,
    pub idempotency: Option<Idempotency>,
}

pub fn accept(tx: &mut Tx, submission: &Submission, most_queued: u32) -> Result<Created<Turn>> {
    let Submission { session, sender, request, model, idempotency } = submission;
    sessions::get(tx, session)?;
    let key = Key { caller: sender, target: &format!("sessions/{session}/turns"), request: idempotency.as_ref() };
    if let Some(id) = key.spent_on(tx)? {
        return get(tx, session, &id).map(Created::Earlier);
    }
    if tx.value::<u32>(&format!("SELECT count(*) FROM {OPEN} AND status = 'queued'"), [session])? >= most_queued {
        return Err(Code::QueueFull.because(format!("this session already has {most_queued} queued turns")));
    }
    let id = TurnId::generate();
    tx.run(
        "INSERT INTO turns (id, session_id, status, mode, model, sender, created_at, prompt) VALUES (?, ?, 'queued', ?, ?, ?, ?, ?)",
        (&id, session, request.mode, model, sender, Time(tx.now), &request.prompt),
    )?;
    key.spend(tx, &id, session)?;
    get(tx, session, &id).map(Created::Now)
}

/// What a session's actor should do next.
pub enum Work {
    Run(Box<Claim>),
    Delete(Session),
    /// The store says that this turn is running, so whatever ran it has died.
    Recover(Box<Turn>),
    NeedsSlot,
    Nothing,
}

pub struct Claim {
    pub turn: Turn,
    pub session: Session,
    pub binding: Option<Binding>,
}

/// Finds the session's next work. A turn that it returns is `running`.
pub fn claim(tx: &mut Tx, session: &SessionId, has_slot: bool) -> Result<Work> {
    if let Some(turn) = running(tx, session)? {
        return Ok(Work::Recover(turn.into()));
    }
    if let Some(session) = sessions::being_deleted(tx, session)? {
        return Ok(Work::Delete(session));
    }
    let Some(turn) = next_queued(tx, session)? else { return Ok(Work::Nothing) };
    if !has_slot {
        return Ok(Work::NeedsSlot);
    }
    let claim = Claim {
        turn: start(tx, turn, None)?,
        session: sessions::get(tx, session)?,
        binding: bindings::current(tx, session)?,
    };
    Ok(Work::Run(claim.into()))
}

/// Joins the queued steers to a running turn. One from another sender or for another model keeps its place in the queue.
pub fn join_steers(tx: &mut Tx, host: &Turn) -> Result<Vec<Turn>> {
    let sql = format!(
        "SELECT * FROM {OPEN} AND status = 'queued' AND mode = 'steer' AND sender = ?2 AND model = ?3 ORDER BY ordinal"
    );
    let steers = tx.all(&sql, (&host.session_id, &host.sender, &host.model), read)?;
    steers.into_iter().map(|steer| start(tx, steer, Some(host.id.clone()))).collect()
}

fn start(tx: &mut Tx, turn: Turn, joined_turn_id: Option<TurnId>) -> Result<Turn> {
    tx.run(
        "UPDATE turns SET status = 'running', started_at = ?, joined_turn_id = ? WHERE id = ?",
        (Time(tx.now), &joined_turn_id, &turn.id),
    )?;
    events::append(
        tx,
        &turn.session_id,
        &Event::TurnStarted { turn_id: &turn.id, joined_turn_id: joined_turn_id.as_ref() },
    )?;
    Ok(Turn { status: TurnStatus::Running, started_at: Some(tx.now), joined_turn_id, ..turn })
}

/// Ends a turn and those that joined it, unless it has ended already.
pub fn finish(tx: &mut Tx, session: &SessionId, id: &TurnId, outcome: &Outcome) -> Result<()> {
    let sql = format!("SELECT * FROM {OPEN} AND ?2 IN (id, joined_turn_id) ORDER BY joined_turn_id IS NULL, ordinal");
    for turn in tx.all(&sql, (session, id), read)? {
        let turn = Turn {
            status: outcome.ending.status(),
            text: outcome.text.clone(),
            usage: if turn.id == *id { outcome.usage } else { Usage::default() },
            error: outcome.ending.error().cloned(),
            finished_at: Some(tx.now),
            ..turn
        };
        let Turn { id, status, text, usage, error, .. } = &turn;
        tx.run(
            "UPDATE turns SET status = ?, text = ?, usage = ?, error = ?, finished_at = ?, mirrored = ? WHERE id = ?",
            (status, text, Json(usage), error.as_ref().map(Json), Time(tx.now), outcome.mirrored, id),
        )?;
        events::append(
            tx,
            session,
            &Event::TurnFinished { turn_id: id, status: *status, text, usage: *usage, error: error.as_ref() },
        )?;
        tx.announce(Notice::TurnChanged(Arc::new(turn)));
    }
    Ok(())
}

/// Aborts the named turn, or else the one at the head of the session, if it is still queued. Returns it as it now is.
pub fn cancel(tx: &mut Tx, session: &SessionId, id: Option<&TurnId>) -> Result<Option<Turn>> {
    let turn = match id {
        Some(id) => Some(get(tx, session, id)?),
        None => running(tx, session)?.or(next_queued(tx, session)?),
    };
    let Some(queued) = turn.as_ref().filter(|turn| turn.status == TurnStatus::Queued) else { return Ok(turn) };
    finish(tx, session, &queued.id, &Ending::Aborted.into())?;
    get(tx, session, &queued.id).map(Some)
}

pub fn cancel_all_queued(tx: &mut Tx, session: &SessionId) -> Result<()> {
    while let Some(turn) = next_queued(tx, session)? {
        finish(tx, session, &turn.id, &Ending::Aborted.into())?;
    }
    Ok(())
}

pub fn mark_mirrored(tx: &mut Tx, id: &TurnId) -> Result<()> {
    tx.run("UPDATE turns SET mirrored = 1 WHERE id = ? AND finished_at IS NOT NULL", [id]).map(drop)
}
