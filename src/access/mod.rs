//! Who is calling, and what they may do.

mod owner;
mod roles;

use serde::Serialize;
use utoipa::ToSchema;

pub use owner::OwnerToken;
pub use roles::{Rights, Roles, SandboxRule, Scope};

use crate::error::{Code, Result};
use crate::records::{AgentId, Bearer, Session, TokenId, TurnSettings, UserId, WorkspaceKind};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Caller {
    pub id: UserId,
    pub role: String,
    #[serde(flatten)]
    rights: Rights,
    /// None for the owner.
    #[serde(skip)]
    pub token: Option<TokenId>,
}

impl Caller {
    pub fn owner() -> Self {
        Self {
            id: "owner".into(),
            role: "admin".into(),
            rights: Rights { scopes: vec![Scope::Admin], ..Rights::default() },
            token: None,
        }
    }

    /// The bearer of `HANGAR_METRICS_TOKEN`, who is not a person.
    pub fn scraper() -> Self {
        let rights = Rights { scopes: vec![Scope::Metrics], ..Rights::default() };
        Self { id: "scraper".into(), role: "monitor".into(), rights, token: Some("scraper".into()) }
    }

    /// A role that the configuration no longer has grants nothing.
    pub fn bearing(Bearer { user, role, token }: Bearer, roles: &Roles) -> Self {
        Self { id: user, rights: roles.get(&role).unwrap_or_default(), role, token: Some(token) }
    }

    pub fn is_owner(&self) -> bool {
        self.token.is_none()
    }

    /// Whether a webhook acts for this person. Strangers' text then drives the turn, with nobody watching.
    pub fn is_relayed(&self) -> bool {
        self.token.as_ref().is_some_and(|token| token.relayed_for().is_some())
    }

    /// A webhook never has more than session-only write, and so no landing, no change to workflows and no token.
    pub fn has(&self, wanted: Scope) -> bool {
        self.role_has(wanted) && (!self.is_relayed() || Scope::SessionsWrite.includes(wanted))
    }

    /// For where a person may work, which is the same through a webhook. What they may do there is [`Self::has`].
    pub fn role_has(&self, wanted: Scope) -> bool {
        self.rights.has(wanted)
    }

    pub fn require(&self, scope: Scope) -> Result<()> {
        match self.has(scope) {
            true => Ok(()),
            false => Err(Code::Forbidden.because(format!("this needs the scope {scope}"))),
        }
    }

    pub fn requires_sandbox(&self) -> bool {
        self.rights.sandbox == SandboxRule::Required
    }

    /// The person whose own and shared sessions are all that this caller sees. None where the caller sees every session.
    pub fn limited_to(&self) -> Option<UserId> {
        (!self.has(Scope::Read)).then(|| self.id.clone())
    }

    pub fn require_agent(&self, agent: &AgentId) -> Result<()> {
        match self.rights.may_use(agent) {
            true => Ok(()),
            false => Err(Code::Forbidden.because(format!("the role {} may not use the agent {agent}", self.role))),
        }
    }

    pub fn require_creator(&self, session: &Session) -> Result<()> {
        match session.created_by == self.id || self.has(Scope::Admin) {
            true => Ok(()),
            false => Err(Code::Forbidden.because("only the session's creator or an administrator may do this")),
        }
    }

    pub fn write_in(&self, session: Session) -> Result<Writable> {
        let is_at_home = session.created_by == self.id || self.role_has(Scope::Write);
        self.require(if is_at_home { Scope::SessionsWrite } else { Scope::Write })?;
        self.require_agent(&session.agent)?;
        if self.requires_sandbox() && session.workspace.kind == WorkspaceKind::InPlace {
            return Err(Code::Forbidden.because(format!("the role {} works only in private workspaces", self.role)));
        }
        Ok(Writable { session, caller: self.clone(), follows: None })
    }
}

/// Proof that a caller may write in a session. Every message that changes a session demands one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Writable {
    pub session: Session,
    pub caller: Caller,
    /// For work on the conversation so far: the settings of the turn that last added to it.
    pub follows: Option<Box<TurnSettings>>,
}
