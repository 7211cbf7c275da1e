//! What is particular to turns that are not prompts: compactions and side questions.

use jiff::Timestamp;

use super::{Claim, OPEN, Submission, finish};
use crate::access::Caller;
use crate::error::{Code, Result};
use crate::records::{Compaction, Ending, Event, Session, SessionId, Turn, TurnId, TurnStatus, Usage};
use crate::store::columns::{Fetch, Json};
use crate::store::{Tx, events};

pub fn note_compaction(tx: &mut Tx, session: &SessionId, id: &TurnId, figures: &Compaction) -> Result<()> {
    tx.run("UPDATE turns SET compaction = ? WHERE id = ?", (Json(figures), id))?;
    events::append(tx, session, &Event::Compaction { turn_id: id, figures })
}

/// Ends the side questions that a session's last actor was answering.
pub fn interrupt_side_questions(tx: &mut Tx, session: &SessionId) -> Result<()> {
    let cut_off = tx.all(&format!("SELECT id FROM {OPEN} AND kind = 'side_question'"), [session], |row| row.get(0))?;
    cut_off.iter().try_for_each(|id| {
        let problem = Code::TurnInterrupted.because("Hangar, or this session's actor, stopped before the answer");
        finish(tx, session, id, &Ending::Interrupted(problem).into())
    })
}

impl Claim {
    /// A side question has no use for the session's runtime conversation.
    pub fn aside(turn: Turn, session: Session, sender: Caller) -> Self {
        Self {
            turn,
            session,
            binding: None,
            sender: Ok(sender),
            settled: Vec::new(),
            steers: Vec::new(),
            acts_as: None,
        }
    }
}

impl Submission {
    /// The running turn that this would be, for a side question that leaves no record.
    pub fn unstored(&self) -> Turn {
        let now = Timestamp::now();
        Turn {
            id: TurnId::generate(),
            session_id: self.session.clone(),
            kind: self.kind,
            status: TurnStatus::Running,
            mode: self.request.mode,
            prompt: self.request.prompt.clone(),
            attachments: Vec::new(),
            model: self.model.clone(),
            text: String::new(),
            usage: Usage::default(),
            compaction: None,
            error: None,
            joined_turn_id: None,
            waiting_on: None,
            settings: self.settings.clone(),
            abort_requested: false,
            traceparent: self.traceparent.clone(),
            sender: self.sender.id.clone(),
            created_at: now,
            started_at: Some(now),
            finished_at: None,
        }
    }
}
