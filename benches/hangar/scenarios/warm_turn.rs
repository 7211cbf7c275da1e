//! One turn in a session that is already loaded.

use crate::report::{Row, Target};
use crate::rig::{Rig, Round, Side, milliseconds};

/// A new session each round keeps histories short: a long one slows the runtime and hides Hangar's share.
pub struct WarmTurns;

impl Round for WarmTurns {
    async fn sample(&self, side: &impl Side) -> Vec<f64> {
        let session = side.session().await;
        side.turn(&session).await;
        let mut samples = Vec::new();
        for _ in 0..20 {
            samples.push(milliseconds(side.turn(&session)).await);
        }
        samples
    }
}

pub async fn run(rig: &Rig) -> Vec<Row> {
    let (floor, hangar) = rig.medians(20, WarmTurns).await;
    vec![Row { measure: "Warm turn, median (ms)", floor: Some(floor), hangar, target: Some(Target::RatioAtMost(1.4)) }]
}
