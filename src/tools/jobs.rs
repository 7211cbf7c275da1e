//! The commands that each session has running, which `exec` starts and `process` attends to.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::ToolError;
use crate::exec::{Ending, Job, Launcher, Standing};
use crate::records::SessionId;

/// In the background of one session.
const MOST_RUNNING: usize = 8;
/// Past this, ended commands are forgotten with their output unread, the oldest first.
const MOST_KEPT: usize = 32;

pub struct Started {
    pub id: String,
    pub command: String,
    pub standing: Standing,
    /// It was given a GitHub token.
    pub is_bound: bool,
    pub launcher: Rc<dyn Launcher>,
    pub in_background: bool,
    pub job: Job,
}

#[derive(Default)]
pub struct Jobs(RefCell<HashMap<SessionId, Vec<Rc<Started>>>>);

impl Jobs {
    pub fn add(&self, session: &SessionId, started: Started) -> Rc<Started> {
        let (started, mut sessions) = (Rc::new(started), self.0.borrow_mut());
        let kept = sessions.entry(session.clone()).or_default();
        if kept.len() >= MOST_KEPT
            && let Some(oldest) = kept.iter().position(|old| old.job.ending().is_some())
        {
            kept.remove(oldest);
        }
        kept.push(started.clone());
        started
    }

    pub fn in_background(&self, session: &SessionId) -> Vec<Rc<Started>> {
        self.0.borrow().get(session).into_iter().flatten().filter(|started| started.in_background).cloned().collect()
    }

    pub fn check_room(&self, session: &SessionId) -> Result<(), ToolError> {
        match self.in_background(session).iter().filter(|started| started.job.ending().is_none()).count() {
            ..MOST_RUNNING => Ok(()),
            _ => Err(format!("{MOST_RUNNING} background commands are running. Kill one with `process` first.").into()),
        }
    }

    /// A command's new output and its state. One that has ended is then forgotten.
    pub fn report(&self, session: &SessionId, started: &Started) -> String {
        let (ending, output) = (started.job.ending(), started.job.take_output());
        let mut sessions = self.0.borrow_mut();
        if let Some(kept) = sessions.get_mut(session).filter(|_| ending.is_some()) {
            kept.retain(|other| other.id != started.id);
            if kept.is_empty() {
                sessions.remove(session);
            }
        }
        let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
        format!("{output}{gap}[{}]", started.state())
    }

    /// Returns when they have all gone.
    pub async fn stop_all(&self, session: &SessionId) {
        let all = self.0.borrow_mut().remove(session).unwrap_or_default();
        all.iter().for_each(|started| started.job.stop());
        for started in all {
            started.job.ended().await;
        }
    }
}

impl Started {
    pub fn state(&self) -> String {
        match self.job.ending() {
            None => format!("Running as process {}", self.id),
            Some(Ending::Exited(code)) => format!("Exit code {code}"),
            Some(Ending::TimedOut(limit)) => {
                format!("Timed out after {} s. If it needs longer, raise timeoutSeconds", limit.as_secs_f64())
            }
            Some(Ending::Stopped) => "Killed".into(),
            Some(Ending::Lost) => "Its outcome is unknown. Check what it did before you run it again".into(),
        }
    }
}
