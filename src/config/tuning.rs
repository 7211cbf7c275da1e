//! An agent's settings for how its model thinks, and how much it reads and writes.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Agent, AgentSettings, ModelChoice};
use crate::records::ReasoningEffort;

/// OpenClaw's scale.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ThinkingLevel {
    Off,
    Adaptive,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl ThinkingLevel {
    fn effort(self) -> Option<ReasoningEffort> {
        match self {
            // A model that does not reason may refuse any effort at all.
            Self::Off | Self::Adaptive => None,
            Self::Minimal | Self::Low => Some(ReasoningEffort::Low),
            Self::Medium => Some(ReasoningEffort::Medium),
            Self::High => Some(ReasoningEffort::High),
            Self::Xhigh | Self::Max => Some(ReasoningEffort::Xhigh),
        }
    }
}

/// The runtime's automatic compaction. The defaults are the runtime's own.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct InfiniteSessions {
    enabled: bool,
    background_compaction_threshold: Share,
    buffer_exhaustion_threshold: Share,
}

impl Default for InfiniteSessions {
    fn default() -> Self {
        Self { enabled: true, background_compaction_threshold: Share(0.8), buffer_exhaustion_threshold: Share(0.95) }
    }
}

/// A part of the context window.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
struct Share(f64);

impl TryFrom<f64> for Share {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        (0.0..=1.0).contains(&share).then_some(Self(share)).ok_or("expected a number from 0 to 1")
    }
}

impl Agent<'_> {
    pub fn reasoning_effort(self) -> Option<ReasoningEffort> {
        let chosen = |layer: &AgentSettings| {
            layer.reasoning_effort.map(Some).or(layer.thinking_default.map(ThinkingLevel::effort))
        };
        self.layers().into_iter().find_map(chosen).flatten()
    }

    /// Lowers the model's limits to the agent's.
    pub fn limit(self, mut choice: ModelChoice) -> ModelChoice {
        let lower = |limit: &mut Option<u64>, own: Option<&NonZeroU64>| {
            *limit = limit.iter().copied().chain(own.map(|own| own.get())).min();
        };
        lower(&mut choice.model.context_tokens, self.setting(|agent| &agent.context_tokens));
        lower(&mut choice.model.max_tokens, self.setting(|agent| &agent.max_tokens));
        choice
    }
}
