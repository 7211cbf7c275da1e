//! Who is calling, and what they may do.

mod owner;

pub use owner::OwnerToken;

use crate::error::{Code, Result};
use crate::records::{Session, UserId};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Scope {
    #[strum(serialize = "operator.read")]
    Read,
    /// Writing in one's own sessions.
    #[strum(serialize = "operator.sessions.write")]
    SessionsWrite,
    /// Writing in anyone's session.
    #[strum(serialize = "operator.write")]
    Write,
    #[strum(serialize = "operator.approvals")]
    Approvals,
    #[strum(serialize = "operator.metrics")]
    Metrics,
    #[strum(serialize = "operator.admin")]
    Admin,
}

impl Scope {
    fn includes(self, other: Self) -> bool {
        self == other || self == Self::Admin || (self, other) == (Self::Write, Self::SessionsWrite)
    }
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub id: UserId,
    pub role: String,
    scopes: Vec<Scope>,
}

impl Caller {
    pub fn owner() -> Self {
        Self { id: "owner".into(), role: "admin".into(), scopes: vec![Scope::Admin] }
    }

    pub fn is_owner(&self) -> bool {
        self.id.as_str() == "owner"
    }

    pub fn has(&self, wanted: Scope) -> bool {
        self.scopes.iter().any(|scope| scope.includes(wanted))
    }

    pub fn require(&self, scope: Scope) -> Result<()> {
        match self.has(scope) {
            true => Ok(()),
            false => Err(Code::Forbidden.because(format!("this needs the scope {scope}"))),
        }
    }

    pub fn write_in(&self, session: Session) -> Result<Writable> {
        self.require(if session.created_by == self.id { Scope::SessionsWrite } else { Scope::Write })?;
        Ok(Writable { session, caller: self.clone() })
    }
}

/// Proof that a caller may write in a session. Every message that changes a session demands one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Writable {
    pub session: Session,
    pub caller: Caller,
}
