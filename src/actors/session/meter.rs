//! Prices and stores what a turn's model calls use, and says when a budget is spent.

use std::cell::Cell;

use crate::config::ModelChoice;
use crate::error::Result;
use crate::messages::Core;
use crate::records::{Payer, TurnId, Usage};
use crate::store::{turns, usage};
use crate::tools::TurnContext;

pub struct Meter {
    core: Core,
    payer: Payer,
    turn: TurnId,
    model: ModelChoice,
    total: Cell<Usage>,
}

impl Meter {
    /// A parked turn goes on from what it had used.
    pub fn new(core: &Core, turn: &TurnContext, so_far: Usage) -> Self {
        Self {
            core: core.clone(),
            payer: Payer::new(&turn.session, &turn.sender.id),
            turn: turn.turn_id.clone(),
            model: turn.model.clone(),
            total: so_far.into(),
        }
    }

    pub fn total(&self) -> Usage {
        self.total.get()
    }

    /// Stored as it comes, so that a turn which is parked or interrupted keeps its figures.
    pub fn count(&self, call: Usage) {
        let call = Usage { cost_usd: self.price(call), ..call };
        let (mut total, turn, payer) = (self.total(), self.turn.clone(), self.payer.clone());
        total += call;
        self.total.set(total);
        self.core.db.write_soon(move |tx| {
            turns::set_usage(tx, &turn, total)?;
            usage::add(tx, &payer, call)
        });
    }

    fn price(&self, call: Usage) -> f64 {
        let Some(cost) = &self.model.model.cost else { return 0.0 };
        let uncached = call.input_tokens.saturating_sub(call.cache_read_tokens).saturating_sub(call.cache_write_tokens);
        let parts = [
            (uncached, cost.input),
            (call.output_tokens, cost.output),
            (call.cache_read_tokens, cost.cache_read),
            (call.cache_write_tokens, cost.cache_write),
        ];
        parts.into_iter().map(|(tokens, per_million)| tokens as f64 * per_million).sum::<f64>() / 1e6
    }

    pub async fn check_budgets(&self) -> Result<()> {
        if self.core.config().budgets.is_empty() {
            return Ok(());
        }
        let (config, payer) = (self.core.config(), self.payer.clone());
        // As a write, it sees every call that was counted before it.
        self.core.db.write(move |tx| usage::check_budgets(tx, &config.budgets, &payer)).await
    }
}
