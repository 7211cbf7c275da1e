//! The turn's state machine. Each change commits together with its event, and a final status never changes.

use std::sync::Arc;

use super::{OPEN, get, next_queued, read, running};
use crate::access::{Caller, Roles};
use crate::error::{Code, Result};
use crate::records::{
    Binding, Ending, Event, Idempotency, NewTurn, Outcome, Publication, Session, SessionId, TokenId, Turn, TurnId,
    TurnKind, TurnMode, TurnRef, TurnSettings, TurnStatus, Usage, Wait, WaitKind, WaitStatus, WaitingOn,
};
use crate::store::columns::{Fetch, Json, Time};
use crate::store::idempotency::Key;
use crate::store::{Created, Tx, attachments, bindings, calls, events, publications, sessions, users, waits};
use crate::streams::Notice;

pub struct Submission {
    pub session: SessionId,
    pub sender: Caller,
    pub kind: TurnKind,
    pub request: NewTurn,
    /// The model that the request, the session or the agent chose.
    pub model: String,
    pub settings: TurnSettings,
    pub idempotency: Option<Idempotency>,
    pub traceparent: Option<String>,
}

/// Queues a turn, unless the prompt answers the running turn's question: then it returns that turn.
/// A side question starts at once.
pub fn accept(tx: &mut Tx, submission: &Submission, most_queued: u32) -> Result<Created<Turn>> {
    let Submission { session, sender, kind, request, idempotency, .. } = submission;
    sessions::get(tx, session)?;
    // The token may have been revoked since the request was let in.
    sender.token.as_ref().map(|token| users::bearer(tx, token)).transpose()?;
    let path = if *kind == TurnKind::Compaction { "compact" } else { "turns" };
    let key = Key { caller: &sender.id, target: &format!("sessions/{session}/{path}"), request: idempotency.as_ref() };
    if let Some(id) = key.spent_on(tx)? {
        return get(tx, session, &id).map(Created::Earlier);
    }
    let current = running(tx, session)?.filter(|_| *kind == TurnKind::Prompt);
    if let Some(turn @ Turn { waiting_on: Some(WaitingOn { kind: WaitKind::Question, id: question }), .. }) = &current
        && request.mode != TurnMode::Interrupt
        && waits::may_answer(sender, turn)
        && !sender.is_relayed()
    {
        if !request.attachments.is_empty() {
            return Err(
                Code::AnswerUnusable.because("this prompt answers a question, and an answer has no attachments")
            );
        }
        waits::answer(tx, question, &request.prompt, sender)?;
        key.spend(tx, &turn.id, Some(session))?;
        return get(tx, session, &turn.id).map(Created::Now);
    }
    if let Some(turn) = current.filter(|_| request.mode == TurnMode::Interrupt) {
        abort(tx, session, Some(&turn.id))?;
    }
    let queued: u32 = tx.value(&format!("SELECT count(*) FROM {OPEN} AND status = 'queued'"), [session])?;
    let aside = *kind == TurnKind::SideQuestion;
    if queued >= most_queued && !aside {
        return Err(Code::QueueFull.because(format!("this session already has {most_queued} queued turns")));
    }
    let id = enqueue(tx, submission)?;
    key.spend(tx, &id, Some(session))?;
    let turn = get(tx, session, &id)?;
    Ok(Created::Now(if aside { start(tx, turn, None)? } else { turn }))
}

/// Adds a turn to the queue, whatever else is there.
pub(in crate::store) fn enqueue(tx: &mut Tx, submission: &Submission) -> Result<TurnId> {
    let Submission { session, sender, kind, request, model, settings, .. } = submission;
    let id = TurnId::generate();
    tx.run(
        "INSERT INTO turns
           (id, session_id, status, mode, model, sender, created_at, prompt, settings, kind, token_id, traceparent)
         VALUES (?, ?, 'queued', ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            &id,
            session,
            request.mode,
            model,
            &sender.id,
            Time(tx.now),
            &request.prompt,
            Json(settings),
            kind,
            &sender.token,
            &submission.traceparent,
        ),
    )?;
    attachments::add(tx, &id, &request.attachments)?;
    Ok(id)
}

/// What a session's actor should do next.
pub enum Work {
    Run(Box<Claim>),
    Delete(Box<Session>),
    /// No turn is running, and none may start until this has its work.
    Freeze(Box<Publication>),
    /// The store says that this turn is running, so whatever ran it has died.
    Recover(Box<Turn>),
    NeedsSlot,
    /// The session's turn waits for a person or a child, with no conversation loaded.
    Parked,
    Nothing,
}

pub struct Claim {
    pub turn: Turn,
    pub session: Session,
    pub binding: Option<Binding>,
    /// Who sent it, as the store has them now.
    pub sender: Result<Caller>,
    /// What a parked turn was waiting for. Empty for a new turn.
    pub settled: Vec<Wait>,
    /// The prompts that joined a parked turn. The runtime may have held them only in memory.
    pub steers: Vec<String>,
    /// The GitHub account that a parked turn had.
    pub acts_as: Option<String>,
}

/// Finds the session's next work. A turn that it returns is `running`.
pub fn claim(tx: &mut Tx, session: &SessionId, has_slot: bool, roles: &Roles) -> Result<Work> {
    let (turn, settled) = match (running(tx, session)?, sessions::being_deleted(tx, session)?) {
        (Some(turn), _) => match waits::resumable(tx, &turn.id)? {
            waits if waits.is_empty() || turn.abort_requested => return Ok(Work::Recover(turn.into())),
            waits if waits.iter().any(|wait| wait.status == WaitStatus::Pending) => return Ok(Work::Parked),
            settled => (Some(turn), settled),
        },
        (None, Some(session)) => return Ok(Work::Delete(session.into())),
        (None, None) => match publications::next_to_freeze(tx, session)? {
            Some(publication) => return Ok(Work::Freeze(publication.into())),
            None => (next_queued(tx, session)?, Vec::new()),
        },
    };
    let turn = match turn {
        None => return Ok(Work::Nothing),
        Some(_) if !has_slot => return Ok(Work::NeedsSlot),
        Some(turn) if settled.is_empty() => start(tx, turn, None)?,
        Some(turn) => turn,
    };
    let (binding, session) = (bindings::current(tx, session)?, sessions::get(tx, session)?);
    let sql = format!("SELECT prompt FROM {OPEN} AND joined_turn_id = ?2 ORDER BY ordinal");
    let steers = tx.all(&sql, (&session.id, &turn.id), |row| row.get(0))?;
    let mut stored = tx.prepare_cached("SELECT token_id, acts_as FROM turns WHERE id = ?")?;
    let (token, acts_as): (Option<_>, _) = stored.query_one([&turn.id], |row| row.try_into())?;
    let sender = users::caller(tx, token.as_ref(), roles);
    Ok(Work::Run(Claim { steers, turn, session, binding, sender, settled, acts_as }.into()))
}

/// Only a turn's first account counts.
pub fn note_account(tx: &mut Tx, turn: &TurnId, account: &str) -> Result<()> {
    tx.run("UPDATE turns SET acts_as = ? WHERE id = ? AND acts_as IS NULL", (account, turn)).map(drop)
}

/// Joins the queued steers to a running turn. One with attachments, or another sender, model or settings, stays queued.
/// So does any steer of a webhook's turn, which has fewer rights than its person.
pub fn join_steers(tx: &mut Tx, host: &Turn) -> Result<Vec<Turn>> {
    let sql = format!(
        "SELECT * FROM {OPEN} AND status = 'queued' AND mode = 'steer' AND sender = ?2 AND model = ?3 AND settings = ?4
         AND attachments = '[]' AND NOT EXISTS (SELECT 1 FROM turns AS host WHERE host.id = ?5 AND host.token_id = ?6)
         ORDER BY ordinal"
    );
    let Turn { session_id, sender, model, settings, id, .. } = host;
    let steers = tx.all(&sql, (session_id, sender, model, Json(settings), id, TokenId::relayed(sender)), read)?;
    let joined = steers.into_iter().map(|steer| start(tx, steer, Some(host.id.clone()))).collect::<Result<_>>()?;
    if let Some(waiting_on) = get(tx, &host.session_id, &host.id)?.waiting_on {
        set_waiting(tx, &host.reference(), Some(&waiting_on))?;
    }
    Ok(joined)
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
            waiting_on: None,
            error: outcome.ending.error().cloned(),
            finished_at: Some(tx.now),
            ..turn
        };
        let Turn { id, status, text, usage, error, .. } = &turn;
        tx.run(
            "UPDATE turns SET status = ?, text = ?, waiting_on = NULL, error = ?, finished_at = ?, mirrored = ? WHERE id = ?",
            (status, text, error.as_ref().map(Json), Time(tx.now), outcome.mirrored, id),
        )?;
        calls::abandon_all(tx, &turn.reference())?;
        waits::close_for(tx, &turn)?;
        publications::close_for(tx, &turn)?;
        events::append(
            tx,
            session,
            &Event::TurnFinished { turn_id: id, status: *status, text, usage: *usage, error: error.as_ref() },
        )?;
        tx.announce(Notice::TurnChanged(Arc::new(turn)));
    }
    Ok(())
}

/// Aborts the named turn, or else the one at the head of the session, and returns it as it now is.
/// A queued turn ends here. One that has started is flagged, and its worker ends it.
pub fn abort(tx: &mut Tx, session: &SessionId, id: Option<&TurnId>) -> Result<Option<Turn>> {
    let turn = match id {
        Some(id) => Some(get(tx, session, id)?),
        None => running(tx, session)?.or(next_queued(tx, session)?),
    };
    let Some(turn) = turn else { return Ok(None) };
    if turn.status == TurnStatus::Queued {
        finish(tx, session, &turn.id, &Ending::Aborted.into())?;
    } else if !turn.status.is_final() {
        let sql = "UPDATE turns SET abort_requested = 1 WHERE id = ? RETURNING *";
        let flagged = tx.all(sql, [turn.joined_turn_id.as_ref().unwrap_or(&turn.id)], read)?;
        flagged.into_iter().for_each(|turn| tx.announce(Notice::TurnChanged(turn.into())));
    }
    get(tx, session, &turn.id).map(Some)
}

pub fn abort_all(tx: &mut Tx, session: &SessionId) -> Result<()> {
    let open = tx.all(&format!("SELECT id FROM {OPEN}"), [session], |row| row.get(0))?;
    open.iter().try_for_each(|id| abort(tx, session, Some(id)).map(drop))
}

/// Moves a started turn, and those that joined it, into or out of `waiting`. Returns whether the turn is still there.
pub(in crate::store) fn set_waiting(tx: &mut Tx, turn: &TurnRef, waiting_on: Option<&WaitingOn>) -> Result<bool> {
    let status = if waiting_on.is_some() { TurnStatus::Waiting } else { TurnStatus::Running };
    let sql = format!(
        "UPDATE turns SET status = ?3, waiting_on = ?4
         WHERE id IN (SELECT id FROM {OPEN} AND ?2 IN (id, joined_turn_id)) RETURNING *"
    );
    for changed in tx.all(&sql, (&turn.session_id, &turn.turn_id, status, waiting_on.map(Json)), read)? {
        tx.announce(Notice::TurnChanged(changed.into()));
    }
    tx.value("SELECT EXISTS (SELECT 1 FROM turns WHERE id = ?)", [&turn.turn_id])
}

pub fn set_usage(tx: &mut Tx, id: &TurnId, usage: Usage) -> Result<()> {
    tx.run("UPDATE turns SET usage = ? WHERE id = ?", (Json(usage), id)).map(drop)
}

pub fn mark_mirrored(tx: &mut Tx, id: &TurnId) -> Result<()> {
    tx.run("UPDATE turns SET mirrored = 1 WHERE id = ? AND finished_at IS NOT NULL", [id]).map(drop)
}
