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

impl Rights {
    pub(super) fn has(&self, wanted: Scope) -> bool {
        self.scopes.iter().any(|scope| scope.includes(wanted))
    }

    pub(super) fn may_use(&self, agent: &AgentId) -> bool {
        self.agents.as_ref().is_none_or(|agents| agents.contains(agent))
    }

    fn include(&self, other: &Self) -> bool {
        other.scopes.iter().all(|scope| self.has(*scope))
            && other.agents.as_ref().map_or(self.agents.is_none(), |agents| agents.iter().all(|it| self.may_use(it)))
            && (self.sandbox == other.sandbox || self.sandbox == SandboxRule::Inherit)
    }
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

    /// The roles that lose any right in `new`.
    pub fn narrowed_in(&self, new: &Self) -> Vec<String> {
        let is_kept = |name: &str, old: &Rights| new.get(name).is_ok_and(|new| new.include(old));
        self.0.iter().filter(|(name, old)| !is_kept(name, old)).map(|(name, _)| name.clone()).collect()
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_role_is_narrowed_by_any_loss_and_by_no_gain() {
        let roles = |role: &Value| from_value::<Roles>(json!({ "intern": role })).unwrap();
        let widening = [
            json!({ "scopes": ["operator.read"], "agents": ["a"], "sandbox": "required" }),
            json!({ "scopes": ["operator.write"], "agents": ["a"], "sandbox": "required" }),
            json!({ "scopes": ["operator.write"], "agents": ["a", "b"], "sandbox": "required" }),
            json!({ "scopes": ["operator.write"], "sandbox": "required" }),
            json!({ "scopes": ["operator.write"] }),
        ];
        for (from, old) in widening.iter().map(roles).enumerate() {
            assert_eq!(old.narrowed_in(&Roles::default()), ["intern"]);
            for (to, new) in widening.iter().map(roles).enumerate() {
                assert_eq!(old.narrowed_in(&new).is_empty(), to >= from, "from {from} to {to}");
            }
        }
    }
}
