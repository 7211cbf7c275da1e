//! The publication's state machine. Each change commits together with its event, and one that has ended never changes.

use serde_json::json;

use super::{ROWS, RUNNABLE, get, open, read};
use crate::access::{Roles, Writable};
use crate::error::{Code, Problem, Result};
use crate::records::{
    Consent, Event, Idempotency, NewPublication, NewTurn, Notes, Publication, PublicationId,
    PublicationStatus as Status, PublishStep, Published, Role, SessionId, TokenId, ToolCall, Turn, TurnId, TurnKind,
    TurnRef, TurnSettings, TurnStatus, UserId, Utterance, Wait, WaitRequest, WaitStatus,
};
use crate::store::columns::{Fetch, Json, Time};
use crate::store::idempotency::Key;
use crate::store::turns::{self, Submission};
use crate::store::waits::NewWait;
use crate::store::{Tx, audit, events, sessions, transcript, users, waits};
use crate::streams::Notice;

const MOST_OPEN: usize = 16;
/// A model that answers each follow-up with another must meet a person in the end.
const LONGEST_CHAIN: u32 = 10;

pub struct Request {
    pub target: Writable,
    pub text: NewPublication,
    pub turn: Option<TurnId>,
    pub follow_up: Option<String>,
    pub consent: Option<Consent>,
    pub idempotency: Option<Idempotency>,
}

/// Queues a publication. A turn has one at most, so its second request rewords its first.
pub fn request(tx: &mut Tx, request: Request) -> Result<Publication> {
    let Request { target: Writable { session, caller, .. }, text, turn, follow_up, consent, idempotency } = request;
    sessions::get(tx, &session.id)?;
    // The token may have been revoked since the request was let in.
    caller.token.as_ref().map(|token| users::bearer(tx, token)).transpose()?;
    let target = format!("sessions/{}/publications", session.id);
    let key = Key { caller: &caller.id, target: &target, request: idempotency.as_ref() };
    if let Some(id) = key.spent_on(tx)? {
        return get(tx, &id);
    }
    let open = open(tx, &session.id)?;
    let id = match open.iter().find(|earlier| turn.is_some() && earlier.turn_id == turn) {
        Some(earlier) => earlier.id.clone(),
        None if open.len() < MOST_OPEN => PublicationId::generate(),
        None => {
            let detail = format!("this session already has {MOST_OPEN} publications that have not ended");
            return Err(Code::QueueFull.because(detail).hint("Wait for one to end, or cancel one."));
        }
    };
    let sql = "SELECT coalesce(max(depth) + 1, 0) FROM publications WHERE session_id = ? AND follow_up_turn_id = ?";
    let depth: u32 = tx.value(sql, (&session.id, &turn))?;
    if follow_up.is_some() && depth >= LONGEST_CHAIN {
        let detail = format!("{LONGEST_CHAIN} follow-ups have run with no word from a person");
        return Err(Code::QueueFull.because(detail).hint("Publish without `followUp`, and say what is left to do."));
    }
    key.spend(tx, &id, Some(&session.id))?;
    let (session, by, token) = (&session.id, &caller.id, caller.token);
    put(tx, Entry { id, session, turn, by, token, text, consent, follow_up, depth })
}

/// A request that has been let in.
struct Entry<'a> {
    id: PublicationId,
    session: &'a SessionId,
    turn: Option<TurnId>,
    by: &'a UserId,
    token: Option<TokenId>,
    text: NewPublication,
    consent: Option<Consent>,
    follow_up: Option<String>,
    depth: u32,
}

fn put(
    tx: &mut Tx,
    Entry { id, session, turn, by, token, text, consent, follow_up, depth }: Entry,
) -> Result<Publication> {
    let NewPublication { title, body, account } = text;
    let progress = Json((Published::default(), Notes { consent, ..Notes::default() }));
    tx.run(
        "INSERT INTO publications (id, session_id, turn_id, requested_by, token_id, account, status, step, progress,
                                   created_at, depth, title, body, follow_up)
         VALUES (?, ?, ?, ?, ?, ?, 'queued', 'freeze', ?, ?, ?, ?, ?, ?)
         ON CONFLICT (id) DO UPDATE SET title = excluded.title, body = excluded.body, follow_up = excluded.follow_up",
        (
            &id,
            session,
            turn,
            by,
            token,
            account,
            progress,
            Time(tx.now),
            depth,
            title,
            body.unwrap_or_default(),
            follow_up,
        ),
    )?;
    let details = json!({ "publicationId": id, "sessionId": session, "account": account });
    audit::record(tx, by, "publication.requested", &details)?;
    announce(tx, get(tx, &id)?)
}

fn announce(tx: &mut Tx, publication: Publication) -> Result<Publication> {
    events::append(tx, &publication.session_id, &Event::Publication(&publication))?;
    tx.announce(Notice::PublicationChanged(publication.clone().into()));
    Ok(publication)
}

/// Stores a publication's new state. Gives None where it has ended or gone meanwhile.
pub fn save(tx: &mut Tx, publication: Publication) -> Result<Option<Publication>> {
    let Publication { id, status, step, result, notes, error, finished_at, .. } = &publication;
    let sql = "UPDATE publications SET status = ?, step = ?, progress = ?, error = ?, finished_at = ?
               WHERE id = ? AND finished_at IS NULL";
    let changed =
        tx.run(sql, (status, step, Json((result, notes)), error.as_ref().map(Json), finished_at.map(Time), id))?;
    (changed > 0).then(|| announce(tx, publication)).transpose()
}

/// Starts, or goes on with, the session's next frozen publication. It overtakes those that wait for a person.
pub fn claim(tx: &mut Tx, session: &SessionId) -> Result<Option<Publication>> {
    let sql = format!("{ROWS} WHERE session_id = ? AND {RUNNABLE} ORDER BY ordinal");
    let Some(next) = tx.first(&sql, [session], read)? else { return Ok(None) };
    for waiting in open(tx, session)?.into_iter().take_while(|earlier| earlier.id != next.id) {
        cancel(tx, waiting, &format!("{} took its place", next.id))?;
    }
    match next.status {
        Status::Running => Ok(Some(next)),
        _ => save(tx, Publication { status: Status::Running, ..next }),
    }
}

/// Sets a publication aside for a person. One that the agent asked for needs an approval, of exactly its frozen work.
pub fn hold(tx: &mut Tx, mut publication: Publication, why: Problem) -> Result<()> {
    let Publication { id, session_id, turn_id, title, notes, .. } = publication.clone();
    if open(tx, &session_id)?.iter().all(|open| open.id != id) {
        return Ok(());
    }
    if let Some(turn_id) = turn_id {
        let arguments = json!({ "action": "publish", "title": title, "frozen": notes.frozen });
        let wait = NewWait {
            turn: TurnRef { session_id, turn_id },
            call: ToolCall { call_id: id.to_string(), tool: "github_publish".into(), arguments },
            request: WaitRequest::Approval { reason: format!("Publishing needs approval: {}.", why.detail) },
            timeout: None,
            rule: None,
        };
        publication.result.approval_id = Some(waits::open(tx, &wait)?.id);
    }
    save(tx, Publication { status: Status::NeedsConfirmation, error: Some(why), ..publication }).map(drop)
}

/// Queues or cancels the publication that waits for this approval, if one does.
pub(in crate::store) fn decided(tx: &mut Tx, approval: &Wait, by: &UserId) -> Result<()> {
    let waits_for_it = |it: &Publication| it.result.approval_id.as_ref() == Some(&approval.id);
    let Some(mut publication) = open(tx, &approval.session_id)?.into_iter().find(waits_for_it) else { return Ok(()) };
    if approval.status != WaitStatus::Allowed {
        return cancel(tx, publication, &format!("{by} denied its change to workflows")).map(drop);
    }
    publication.notes.workflows_approved = true;
    confirm(tx, publication, by)
}

pub fn confirm(tx: &mut Tx, publication: Publication, by: &UserId) -> Result<()> {
    audit::record(tx, by, "publication.confirmed", &json!({ "publicationId": publication.id }))?;
    save(tx, Publication { status: Status::Queued, error: None, ..publication }).map(drop)
}

/// Ends a publication, with its transcript entry and its audit entry.
fn end(tx: &mut Tx, publication: Publication, outcome: Result<Status>) -> Result<Option<Publication>> {
    let (status, error) = outcome.map_or_else(|problem| (Status::Failed, Some(problem)), |status| (status, None));
    let ended = Publication { status, error, step: None, finished_at: Some(tx.now), ..publication };
    let turn = ended.turn_id.clone().unwrap_or_else(|| ended.id.as_str().into());
    let Some(ended) = save(tx, ended)? else { return Ok(None) };
    ended
        .result
        .approval_id
        .iter()
        .try_for_each(|id| waits::withdraw_approval(tx, id, "the publication ended first"))?;
    let entry = Utterance { turn, role: Role::Tool, content: ended.report().into(), origin: ended.id.to_string() };
    transcript::append(tx, &ended.session_id, &entry)?;
    let details = json!({
        "publicationId": ended.id,
        "sessionId": ended.session_id,
        "status": status,
        "result": ended.result,
        "error": ended.error.as_ref().map(|error| error.code),
    });
    audit::record(tx, &ended.requested_by, "publication.ended", &details).map(|()| Some(ended))
}

/// Ends a publication that has run, and queues its follow-up. Returns whether it queued one.
pub fn finish(tx: &mut Tx, publication: Publication, outcome: Result<Status>, roles: &Roles) -> Result<bool> {
    let Some(ended) = end(tx, publication, outcome)? else { return Ok(false) };
    let follow_up: Option<String> = tx.value("SELECT follow_up FROM publications WHERE id = ?", [&ended.id])?;
    let (Some(follow_up), Some(turn)) = (follow_up, &ended.turn_id) else { return Ok(false) };
    let sender = match requester(tx, &ended, roles) {
        Ok(writable) => writable.caller,
        Err(Problem { code: Code::Unauthorized | Code::Forbidden | Code::NotFound, .. }) => return Ok(false),
        Err(problem) => return Err(problem),
    };
    let Turn { session_id: session, model, settings, .. } = turns::get(tx, &ended.session_id, turn)?;
    let request = NewTurn { prompt: format!("{follow_up}\n\n[From Hangar: {}]", ended.report()), ..NewTurn::default() };
    // No client has asked for this turn, so no retry may find it, or take it for a later completion.
    let settings = TurnSettings { fingerprint: None, ..settings };
    let submission = Submission {
        session,
        sender,
        kind: TurnKind::Prompt,
        request,
        model,
        settings,
        idempotency: None,
        traceparent: None,
    };
    let turn = turns::enqueue(tx, &submission)?;
    tx.run("UPDATE publications SET follow_up_turn_id = ? WHERE id = ?", (turn, &ended.id)).map(|_| true)
}

/// The requester as the store has them now, if they may still write in the session.
pub fn requester(connection: &rusqlite::Connection, publication: &Publication, roles: &Roles) -> Result<Writable> {
    let caller = users::caller(connection, publication.token.as_ref(), roles)?;
    caller.write_in(sessions::get(connection, &publication.session_id)?)
}

/// One that is running is left to finish: only it can know what GitHub has accepted.
pub fn cancel(tx: &mut Tx, publication: Publication, why: &str) -> Result<Option<Publication>> {
    match publication.status {
        Status::Queued | Status::NeedsConfirmation => {
            end(tx, publication, Err(Code::PublicationCancelled.because(why)))
        }
        _ => Ok(None),
    }
}

/// In the commit that ends the turn, so that the work is frozen before any other turn can add to it.
fn request_for(tx: &mut Tx, completed: &Turn, text: NewPublication) -> Result<()> {
    let Turn { id: turn, session_id: session, sender: by, .. } = completed;
    if open(tx, session)?.iter().any(|it| it.turn_id.as_ref() == Some(turn)) {
        return Ok(());
    }
    let token = tx.value("SELECT token_id FROM turns WHERE id = ?", [turn])?;
    let (id, turn) = (PublicationId::generate(), Some(turn.clone()));
    put(tx, Entry { id, session, turn, by, token, text, consent: None, follow_up: None, depth: 0 }).map(drop)
}

/// Cancels the request of a turn that did not complete, and makes the one that a completed turn was sent with.
pub(in crate::store) fn close_for(tx: &mut Tx, ended: &Turn) -> Result<()> {
    if ended.status == TurnStatus::Completed {
        return ended.settings.publication.clone().map_or(Ok(()), |text| request_for(tx, ended, text));
    }
    let is_its = |it: &Publication| it.turn_id.as_ref() == Some(&ended.id) && it.step == Some(PublishStep::Freeze);
    let request = open(tx, &ended.session_id)?.into_iter().find(is_its);
    request.map_or(Ok(()), |request| cancel(tx, request, "the turn that asked for it did not complete").map(drop))
}

/// Cancels what one of a person's tokens, or any of them, has queued.
pub(in crate::store) fn cut_off(tx: &mut Tx, person: &UserId, token: Option<&TokenId>) -> Result<()> {
    let sql = format!("{ROWS} WHERE finished_at IS NULL AND requested_by = ?1 AND (?2 IS NULL OR token_id = ?2)");
    let theirs = tx.all(&sql, (person, token), read)?;
    theirs.into_iter().try_for_each(|it| cancel(tx, it, "its requester's rights were changed or revoked").map(drop))
}
