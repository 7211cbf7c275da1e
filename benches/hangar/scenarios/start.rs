//! From launch on an empty state folder until a turn could be sent.

use crate::report::{Row, Target};
use crate::rig::{Rig, median};

pub async fn run(rig: &Rig) -> Vec<Row> {
    let (mut of_floor, mut of_hangar) = (Vec::new(), Vec::new());
    for _ in 0..15 {
        let floor = rig.floor().await;
        of_floor.push(floor.startup.as_secs_f64() * 1e3);
        floor.stop().await;
        let hangar = rig.hangar().await;
        of_hangar.push(hangar.startup.as_secs_f64() * 1e3);
        hangar.stop().await;
    }
    vec![Row {
        measure: "Start to ready, median (ms)",
        floor: Some(median(of_floor)),
        hangar: median(of_hangar),
        target: Some(Target::RatioAtMost(5.0)),
    }]
}
