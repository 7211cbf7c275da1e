//! What the gate and the session tools need from the turn that runs them.

use std::any::Any;

use async_trait::async_trait;

use super::ToolSpec;
use super::github_publish::Publishing;
use crate::error::Result;
use crate::records::{CallOutcome, ProposedRule, Question, ToolCall, Usage, Wait, WaitStatus};

#[async_trait(?Send)]
pub trait Host: Publishing {
    /// Records the intent, durably where the call has effects. An error forbids the launch.
    /// The call counts as running for as long as the returned value lives.
    async fn begin(&self, call: &ToolCall, tool: &ToolSpec) -> Result<Box<dyn Any>>;
    fn end(&self, call: &ToolCall, outcome: CallOutcome);

    /// None where a standing rule already covers the call.
    async fn seek_approval(&self, call: &ToolCall, reason: String, rule: Option<ProposedRule>) -> Result<Option<Wait>>;
    async fn ask(&self, call: &ToolCall, question: Question) -> Result<Wait>;
    /// Runs a task in a child session, to its end.
    async fn delegate(
        &self,
        call: &ToolCall,
        task: String,
        title: Option<String>,
        repository: Option<String>,
    ) -> Result<Wait>;
    /// The configuration in force, which a reload may have made newer than the turn's.
    fn config(&self) -> std::sync::Arc<crate::config::Config>;

    /// The tokens that this turn has used so far.
    fn usage(&self) -> Usage;
}

/// What the model is told of a wait that did not end in a call's launch.
pub fn report(wait: &Wait) -> super::ToolResult {
    let response = wait.response.as_deref();
    match wait.status {
        WaitStatus::Answered => Ok(response.unwrap_or_default().into()),
        WaitStatus::Denied => {
            let reason = response.map(|reason| format!(" Reason: {reason}")).unwrap_or_default();
            Err(format!("Denied, and not run. Do not retry it or work around the denial.{reason}").into())
        }
        _ => Err(format!(
            "No answer: {}. Go on without one, or stop and say what you need.",
            response.unwrap_or_default()
        )
        .into()),
    }
}
