//! How a wait opens and settles. Each change commits with its event, and with its turn's move into or out of `waiting`.

use std::time::Duration;

use serde_json::json;

use super::{get, read, untaken};
use crate::access::{Caller, Scope};
use crate::error::{Code, Result};
use crate::records::{
    Decision, Event, ProposedRule, ToolCall, Turn, TurnRef, TurnStatus, UserId, Wait, WaitId, WaitKind, WaitRequest,
    WaitStatus, WaitingOn,
};
use crate::store::columns::{Fetch, Json, Time};
use crate::store::{Tx, audit, events, publications, rules, sessions, turns};

#[derive(Clone)]
pub struct NewWait {
    pub turn: TurnRef,
    pub call: ToolCall,
    pub request: WaitRequest,
    pub timeout: Option<Duration>,
    pub rule: Option<ProposedRule>,
}

pub fn open(tx: &mut Tx, NewWait { turn, call, request, timeout, rule }: &NewWait) -> Result<Wait> {
    let (id, kind, lineage) = (WaitId::generate(), request.kind(), sessions::lineage(tx, turn)?);
    let expires_at = timeout.map(|timeout| Time(tx.now + timeout));
    tx.run(
        "INSERT INTO waits (id, kind, status, session_id, turn_id, lineage, created_at, expires_at, rule, call, request)
         VALUES (?, ?, 'pending', ?, ?, ?, ?, ?, ?, ?, ?)",
        (&id, kind, &turn.session_id, &turn.turn_id, Json(&lineage), Time(tx.now), expires_at, rule.as_ref().map(Json), Json(call), Json(request)),
    )?;
    announce(tx, get(tx, kind, &id)?)
}

/// Tells the turn and its ancestors, and sets each one's status by what it still waits for.
fn announce(tx: &mut Tx, wait: Wait) -> Result<Wait> {
    let event = match (wait.request.kind(), wait.status) {
        (WaitKind::Approval, WaitStatus::Pending) => Some(Event::ApprovalRequested(&wait)),
        (WaitKind::Approval, _) => Some(Event::ApprovalResolved(&wait)),
        (WaitKind::Question, WaitStatus::Pending) => Some(Event::QuestionAsked(&wait)),
        (WaitKind::Question, _) => Some(Event::QuestionResolved(&wait)),
        (WaitKind::Child, _) => None,
    };
    let Json(lineage): Json<Vec<TurnRef>> = tx.value("SELECT lineage FROM waits WHERE id = ?", [&wait.id])?;
    for turn in lineage {
        let sql = "SELECT kind, waits.id FROM waits, json_each(lineage)
                   WHERE status = 'pending' AND kind != 'child' AND value ->> 'turnId' = ? ORDER BY ordinal";
        let waiting_on = tx.first(sql, [&turn.turn_id], |row| Ok(WaitingOn { kind: row.get(0)?, id: row.get(1)? }))?;
        if turns::set_waiting(tx, &turn, waiting_on.as_ref())? {
            event.iter().try_for_each(|event| events::append(tx, &turn.session_id, event))?;
        }
    }
    Ok(wait)
}

fn settle(tx: &mut Tx, wait: Wait) -> Result<Wait> {
    let Wait { id, status, decision, response, settled_by, .. } = &wait;
    tx.run(
        "UPDATE waits SET status = ?, decision = ?, response = ?, settled_by = ? WHERE id = ?",
        (status, decision, response, settled_by, id),
    )?;
    announce(tx, wait)
}

/// Settles a wait that nobody answered: an approval is denied, and anything else cancelled.
fn withdraw(tx: &mut Tx, wait: Wait, why: &str) -> Result<()> {
    let (status, decision) = match wait.request {
        WaitRequest::Approval { .. } => (WaitStatus::Denied, Some(Decision::Deny)),
        _ => (WaitStatus::Cancelled, None),
    };
    settle(tx, Wait { status, decision, response: Some(why.into()), ..wait }).map(drop)
}

pub(in crate::store) fn withdraw_approval(tx: &mut Tx, id: &WaitId, why: &str) -> Result<()> {
    let pending = tx.first("SELECT * FROM waits WHERE id = ? AND status = 'pending'", [id], read)?;
    pending.map_or(Ok(()), |wait| withdraw(tx, wait, why))
}

pub fn expire(tx: &mut Tx) -> Result<()> {
    let overdue = tx.all("SELECT * FROM waits WHERE status = 'pending' AND expires_at <= ?", [Time(tx.now)], read)?;
    overdue.into_iter().try_for_each(|wait| withdraw(tx, wait, "nobody responded in time"))
}

/// The first decision wins. Repeating it changes nothing.
pub fn decide(tx: &mut Tx, id: &WaitId, decision: Decision, reason: Option<String>, by: &UserId) -> Result<Wait> {
    expire(tx)?;
    let wait = get(tx, WaitKind::Approval, id)?;
    match wait.decision {
        Some(first) if first == decision => return Ok(wait),
        Some(first) => {
            return Err(Code::AlreadySettled.because(format!("this approval's decision is {}", <&str>::from(first))));
        }
        None => {}
    }
    let rule: Option<Json<ProposedRule>> = tx.value("SELECT rule FROM waits WHERE id = ?", [id])?;
    match (decision, rule) {
        (Decision::AllowAlways, Some(Json(rule))) => rules::add(tx, &rule.scope, None, by)?,
        (Decision::AllowOnce, Some(Json(rule))) if rule.lasts_the_session => {
            rules::add(tx, &rule.scope, Some(&wait.session_id), by)?
        }
        _ => {}
    }
    let details = json!({ "approvalId": id, "sessionId": wait.session_id, "call": wait.call, "decision": decision, "reason": reason });
    audit::record(tx, by, "approval.decided", &details)?;
    let status = if decision == Decision::Deny { WaitStatus::Denied } else { WaitStatus::Allowed };
    let wait =
        settle(tx, Wait { status, decision: Some(decision), response: reason, settled_by: Some(by.clone()), ..wait })?;
    publications::decided(tx, &wait, by).map(|()| wait)
}

pub fn may_answer(caller: &Caller, turn: &Turn) -> bool {
    caller.id == turn.sender || caller.has(Scope::Write)
}

pub fn answer(tx: &mut Tx, id: &WaitId, reply: &str, by: &Caller) -> Result<Wait> {
    expire(tx)?;
    let wait = get(tx, WaitKind::Question, id)?;
    let WaitRequest::Question(question) = &wait.request else { unreachable!("it was fetched as a question") };
    if !may_answer(by, &turns::get(tx, &wait.session_id, &wait.turn_id)?) {
        return Err(Code::Forbidden.because("only the turn's sender or a full writer answers its question"));
    }
    let answer = question.interpret(reply);
    match wait.status {
        WaitStatus::Pending => settle(
            tx,
            Wait { status: WaitStatus::Answered, response: Some(answer?), settled_by: Some(by.id.clone()), ..wait },
        ),
        WaitStatus::Answered if answer.ok() == wait.response => Ok(wait),
        status => Err(Code::AlreadySettled.because(format!("this question is {}", <&str>::from(status)))),
    }
}

/// From here on a crash interrupts the turn, and never repeats what the wait allowed.
pub fn take(tx: &mut Tx, id: &WaitId) -> Result<()> {
    tx.run("UPDATE waits SET taken = 1 WHERE id = ?", [id]).map(drop)
}

/// A turn has ended: its own waits go with it, and its parent gets its result.
pub(in crate::store) fn close_for(tx: &mut Tx, ended: &Turn) -> Result<()> {
    for wait in untaken(tx, &ended.id)?.into_iter().filter(|wait| wait.status == WaitStatus::Pending) {
        let request = wait.request.clone();
        withdraw(tx, wait, "the turn ended first")?;
        if let WaitRequest::Child { child } = request {
            turns::abort(tx, &child.session_id, Some(&child.turn_id))?;
        }
    }
    let sql = "SELECT * FROM waits WHERE status = 'pending' AND kind = 'child' AND request ->> '$.child.turnId' = ?";
    let Some(wait) = tx.first(sql, [&ended.id], read)? else { return Ok(()) };
    match (ended.status, &ended.error) {
        (TurnStatus::Completed, _) => {
            let mut answer = ended.text.clone();
            if publications::next_to_freeze(tx, &ended.session_id)?.is_some() {
                answer += &format!("\n\n[The child, {}, is now publishing its work.]", ended.session_id);
            }
            settle(tx, Wait { status: WaitStatus::Answered, response: Some(answer), ..wait }).map(drop)
        }
        (_, Some(problem)) => withdraw(tx, wait, &problem.detail),
        (_, None) => withdraw(tx, wait, "it was aborted"),
    }
}
