//! Scopes, and the roles that bundle them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Code, Result};
use crate::records::AgentId;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ToSchema, strum::Display)]
pub enum Scope {
    /// Reading the sessions that one made or is a member of. It comes with the next three, and is never granted alone.
    #[serde(skip)]
    #[strum(serialize = "operator.read or operator.sessions.write")]
    SessionsRead,
    #[serde(rename = "operator.read")]
    #[strum(serialize = "operator.read")]
    Read,
    /// Writing in one's own sessions.
    #[serde(rename = "operator.sessions.write")]
    #[strum(serialize = "operator.sessions.write")]
    SessionsWrite,
    /// Writing in anyone's session.
    #[serde(rename = "operator.write")]
    #[strum(serialize = "operator.write")]
    Write,
    #[serde(rename = "operator.approvals")]
    #[strum(serialize = "operator.approvals")]
    Approvals,
    #[serde(rename = "operator.metrics")]
    #[strum(serialize = "operator.metrics")]
    Metrics,
    #[serde(rename = "operator.admin")]
    #[strum(serialize = "operator.admin")]
    Admin,
}

impl Scope {
    pub(super) fn includes(self, other: Self) -> bool {
        use Scope::*;
        self == other
            || matches!(
                (self, other),
                (Admin, _) | (Write, Read | SessionsWrite) | (Read | SessionsWrite | Write, SessionsRead)
            )
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rights {
    pub scopes: Vec<Scope>,
    /// The agents that it may use. Null for all.
    pub agents: Option<Vec<AgentId>>,
    #[serde(default)]
    pub sandbox: SandboxRule,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxRule {
    #[default]
    Inherit,
    /// Works only in private workspaces, and never runs a command on the host.
    Required,
}

/// `gateway.roles`, beside the built-in ones.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "BTreeMap<String, Rights>")]
pub struct Roles(BTreeMap<String, Rights>);

fn built_in(name: &str) -> Option<Rights> {
    use Scope::*;
    let of = |scopes: &[Scope]| Rights { scopes: scopes.into(), ..Rights::default() };
    Some(match name {
        "monitor" => of(&[Metrics]),
        "viewer" => of(&[Read, Metrics]),
        "guest" => {
            Rights { agents: Some(vec![AgentId::main()]), sandbox: SandboxRule::Required, ..of(&[SessionsWrite]) }
        }
        "maintainer" => of(&[Read, Write, Approvals, Metrics]),
        "admin" => of(&[Admin]),
        _ => return None,
    })
}

impl Roles {
    pub fn get(&self, name: &str) -> Result<Rights> {
        let hint = "Use monitor, viewer, guest, maintainer, admin, or a role from `gateway.roles`.";
        built_in(name)
            .or_else(|| self.0.get(name).cloned())
            .ok_or_else(|| Code::InvalidRequest.because(format!("there is no role {name:?}")).hint(hint))
    }
}

impl TryFrom<BTreeMap<String, Rights>> for Roles {
    type Error = String;

    fn try_from(roles: BTreeMap<String, Rights>) -> Result<Self, String> {
        match roles.keys().find(|name| built_in(name).is_some()) {
            Some(name) => Err(format!("{name} is a built-in role; give yours another name")),
            None => Ok(Self(roles)),
        }
    }
}
