//! How much one person may ask of the service.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use super::load::invalid;
use super::{Config, Limits};
use crate::access::{Caller, Scope};
use crate::error::Result;

/// Limits for each person of one role, in place of those under `limits`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RoleLimits {
    /// Requests of any kind.
    requests_per_minute: Option<NonZeroU32>,
    /// Requests that change something.
    writes_per_minute: Option<NonZeroU32>,
    /// Side questions being answered at once.
    side_questions: Option<NonZeroU32>,
}

pub struct Allowance {
    pub requests_per_minute: NonZeroU32,
    pub writes_per_minute: NonZeroU32,
    pub side_questions: NonZeroU32,
}

const FOR_FULL_WRITERS: Allowance = Allowance::of(12_000, 3000, 32);
const FOR_OTHERS: Allowance = Allowance::of(1200, 120, 4);

impl Allowance {
    const fn of(requests: u32, writes: u32, side_questions: u32) -> Self {
        Self {
            requests_per_minute: NonZeroU32::new(requests).unwrap(),
            writes_per_minute: NonZeroU32::new(writes).unwrap(),
            side_questions: NonZeroU32::new(side_questions).unwrap(),
        }
    }
}

impl Limits {
    pub fn allowance(&self, caller: &Caller) -> Allowance {
        let usual = if caller.has(Scope::Write) { FOR_FULL_WRITERS } else { FOR_OTHERS };
        let role = self.roles.get(&caller.role);
        let of_role = |pick: fn(&RoleLimits) -> Option<NonZeroU32>| role.and_then(pick);
        let requests = of_role(|role| role.requests_per_minute).or(self.requests_per_minute);
        let writes = of_role(|role| role.writes_per_minute).or(self.writes_per_minute);
        let side_questions = of_role(|role| role.side_questions).or(self.side_questions);
        Allowance {
            requests_per_minute: requests.unwrap_or(usual.requests_per_minute),
            writes_per_minute: writes.unwrap_or(usual.writes_per_minute),
            side_questions: side_questions.unwrap_or(usual.side_questions),
        }
    }
}

impl Config {
    /// A mistyped role would limit nobody.
    pub(super) fn check_allowances(&self) -> Result<()> {
        self.limits.roles.keys().try_for_each(|name| {
            let role = self.gateway.roles.get(name).map(drop);
            role.map_err(|problem| invalid(&format!("limits.roles.{name}"), &problem.detail).hint(problem.hint))
        })
    }
}
