//! Tool calls: the intent before a launch, and the outcome after it.

use super::columns::Fetch;
use super::{Tx, events};
use crate::error::{Code, Result};
use crate::records::{CallOutcome, Event, ToolCall, TurnRef};

pub fn begin(tx: &mut Tx, turn: &TurnRef, call: &ToolCall, acts: bool) -> Result<()> {
    // A revocation flags the turn in its own commit, so this is the check at the point of effect.
    if tx.value("SELECT abort_requested FROM turns WHERE id = ?", [&turn.turn_id])? {
        return Err(Code::Forbidden.because("the turn is being aborted").hint("Stop."));
    }
    // A call that goes on after a restart has begun already.
    if tx.run(
        "INSERT OR IGNORE INTO open_calls (turn_id, call_id, tool, acts) VALUES (?, ?, ?, ?)",
        (&turn.turn_id, &call.call_id, &call.tool, acts),
    )? > 0
    {
        events::append(tx, &turn.session_id, &Event::ToolStarted { turn_id: &turn.turn_id, call })?;
    }
    Ok(())
}

pub fn end(tx: &mut Tx, turn: &TurnRef, call_id: &str, outcome: CallOutcome) -> Result<()> {
    let sql = "DELETE FROM open_calls WHERE turn_id = ? AND call_id = ? RETURNING tool";
    for tool in tx.all(sql, (&turn.turn_id, call_id), |row| row.get::<_, String>(0))? {
        events::append(
            tx,
            &turn.session_id,
            &Event::ToolFinished { turn_id: &turn.turn_id, call_id, tool: &tool, outcome },
        )?;
    }
    Ok(())
}

pub(super) fn abandon_all(tx: &mut Tx, turn: &TurnRef) -> Result<()> {
    let open =
        tx.all("SELECT call_id FROM open_calls WHERE turn_id = ?", [&turn.turn_id], |row| row.get::<_, String>(0))?;
    open.iter().try_for_each(|call_id| end(tx, turn, call_id, CallOutcome::Unknown))
}
