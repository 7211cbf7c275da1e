//! The round trip of a tool that does nothing: from the model's call, through the tool, to the model's next request.

use crate::report::{Row, Target};
use crate::rig::{Rig, Round, Side, TOOL_CALLS, TOOL_PROMPT, milliseconds};

/// A turn with calls, less one without, for each call.
struct ToolCalls;

impl Round for ToolCalls {
    async fn sample(&self, side: &impl Side) -> Vec<f64> {
        let session = side.session().await;
        side.turn(&session).await;
        let plain = milliseconds(side.turn(&session)).await;
        vec![(milliseconds(side.turn_with(&session, TOOL_PROMPT)).await - plain) / TOOL_CALLS as f64]
    }
}

pub async fn run(rig: &Rig) -> Vec<Row> {
    let (floor, hangar) = rig.medians(60, ToolCalls).await;
    vec![Row {
        measure: "No-op tool round trip, median (ms)",
        floor: Some(floor),
        hangar,
        target: Some(Target::RatioAtMost(1.2)),
    }]
}
