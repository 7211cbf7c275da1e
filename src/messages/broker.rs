//! The ApprovalBroker's messages.

use actix::Message;

use super::mailbox;
use crate::access::Caller;
use crate::error::Result;
use crate::records::{Decision, RuleId, Wait, WaitId};

#[derive(Message)]
#[rtype("Result<Wait>")]
pub struct Decide {
    pub caller: Caller,
    pub approval: WaitId,
    /// None for a malformed one, which denies.
    pub decision: Option<Decision>,
    pub reason: Option<String>,
}

#[derive(Message)]
#[rtype("Result<Wait>")]
pub struct Answer {
    pub caller: Caller,
    pub question: WaitId,
    pub answer: String,
}

#[derive(Message)]
#[rtype("Result<()>")]
pub struct RevokeRule {
    pub caller: Caller,
    pub rule: RuleId,
}

/// The store has a new deadline.
#[derive(Message)]
#[rtype("()")]
pub struct WatchDeadlines;

mailbox!(BrokerMailbox: Decide, Answer, RevokeRule, WatchDeadlines);
