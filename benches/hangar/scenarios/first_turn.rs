//! Creating a session and running its first turn, on a warm process.

use crate::report::Row;
use crate::rig::{Rig, Round, Side, milliseconds};

struct FirstTurns;

impl Round for FirstTurns {
    async fn sample(&self, side: &impl Side) -> Vec<f64> {
        let mut samples = Vec::new();
        for _ in 0..5 {
            samples.push(milliseconds(async { side.turn(&side.session().await).await }).await);
        }
        samples
    }
}

pub async fn run(rig: &Rig) -> Vec<Row> {
    let (floor, hangar) = rig.medians(10, FirstTurns).await;
    vec![Row { measure: "New session and its first turn, median (ms)", floor: Some(floor), hangar, target: None }]
}
