//! Budgets: named limits on what may be used, and when one is spent.

use std::collections::BTreeMap;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::records::{Account, Payer, Usage};

pub type Budgets = BTreeMap<String, Budget>;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "BudgetSettings")]
pub struct Budget(BudgetSettings);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct BudgetSettings {
    /// What each count is kept for.
    per: Account,
    /// The ids that it applies to, where not to all.
    only: Option<Vec<String>>,
    /// When the count starts again.
    period: Period,
    /// Input and output together.
    tokens: Option<u64>,
    /// At the prices in the models' `cost`.
    cost_usd: Option<f64>,
    /// Copilot's premium requests.
    premium_requests: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Period {
    Day,
    Month,
    #[default]
    Total,
}

impl TryFrom<BudgetSettings> for Budget {
    type Error = &'static str;

    fn try_from(settings: BudgetSettings) -> Result<Self, Self::Error> {
        let budget = Self(settings);
        let limits: Vec<_> = budget.measures(Usage::default()).map(|(_, _, limit)| limit).collect();
        if limits.is_empty() {
            Err("a budget needs `tokens`, `costUsd` or `premiumRequests`")
        } else if !limits.iter().all(|limit| (0.0..f64::INFINITY).contains(limit)) {
            Err("a budget's limits are numbers from 0 up")
        } else if budget.0.only.is_some() && budget.0.per == Account::Service {
            Err("`only` needs `per` to be `session`, `agent` or `person`")
        } else {
            Ok(budget)
        }
    }
}

impl Budget {
    /// The account that it limits, if it applies to this payer.
    pub fn account(&self, payer: &Payer) -> Option<Account> {
        let BudgetSettings { per, only, .. } = &self.0;
        only.as_ref().is_none_or(|ids| ids.iter().any(|id| id == payer.id(*per))).then_some(*per)
    }

    pub fn limits_dollars_of(&self, payer: &Payer) -> bool {
        self.0.cost_usd.is_some() && self.account(payer).is_some()
    }

    /// The first day that counts. None where all do.
    pub fn since(&self, today: Date) -> Option<Date> {
        match self.0.period {
            Period::Day => Some(today),
            Period::Month => Some(today.first_of_month()),
            Period::Total => None,
        }
    }

    /// Says which limit this usage has reached, if any.
    pub fn spent_by(&self, usage: Usage) -> Option<String> {
        let (unit, used, limit) = self.measures(usage).find(|(_, used, limit)| used >= limit)?;
        let period = match self.0.period {
            Period::Day => "today",
            Period::Month => "this month",
            Period::Total => "in all",
        };
        Some(format!("this {} has used {used} of {limit} {unit} {period}", <&str>::from(self.0.per)))
    }

    /// For each limit that is set: its unit, the amount used and the amount allowed.
    fn measures(&self, usage: Usage) -> impl Iterator<Item = (&'static str, f64, f64)> {
        let tokens = usage.input_tokens as f64 + usage.output_tokens as f64;
        let measures = [
            ("tokens", tokens, self.0.tokens.map(|tokens| tokens as f64)),
            ("dollars", usage.cost_usd, self.0.cost_usd),
            ("premium requests", usage.premium_requests, self.0.premium_requests),
        ];
        measures.into_iter().filter_map(|(unit, used, limit)| Some((unit, used, limit?)))
    }
}
