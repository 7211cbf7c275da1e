//! What model calls used and cost, and whose sums they are added to.

use std::ops::AddAssign;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{AgentId, Session, SessionId, UserId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    /// Includes those read from and written to the provider's cache.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    /// Dollars, at the `cost` that a custom provider's model had then.
    pub cost_usd: f64,
    /// What the Copilot subscription was charged.
    pub premium_requests: f64,
}

/// Sums of fractions are kept to this many decimals, so that ten times 0.1 reaches a budget of 1.
pub const COST_DECIMALS: i32 = 12;

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        let scale = 10_f64.powi(COST_DECIMALS);
        let round = |sum: f64| (sum * scale).round() / scale;
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(more.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.cost_usd = round(self.cost_usd + more.cost_usd);
        self.premium_requests = round(self.premium_requests + more.premium_requests);
    }
}

/// A kind of thing that usage is summed for.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, strum::IntoStaticStr, strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Account {
    Session,
    Agent,
    Person,
    #[default]
    Service,
}

/// Whom a model call is charged to.
#[derive(Clone, Debug)]
pub struct Payer {
    session: SessionId,
    agent: AgentId,
    person: UserId,
}

impl Payer {
    pub fn new(session: &Session, sender: &UserId) -> Self {
        Self { session: session.id.clone(), agent: session.agent.clone(), person: sender.clone() }
    }

    pub fn id(&self, account: Account) -> &str {
        match account {
            Account::Session => self.session.as_str(),
            Account::Agent => self.agent.as_str(),
            Account::Person => self.person.as_str(),
            Account::Service => "",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    Session,
    Agent,
    Person,
    #[default]
    Day,
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// What each item is the sum for; `day` by default.
    #[serde(default)]
    #[param(inline)]
    pub by: Grouping,
    /// Only the item with this key.
    pub key: Option<String>,
    /// Only what was used on this day, in UTC.
    #[param(value_type = Option<String>, format = Date)]
    pub day: Option<Date>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct UsageSum {
    /// The id of the session, agent or person, or the date.
    pub key: String,
    #[serde(flatten)]
    pub usage: Usage,
}
