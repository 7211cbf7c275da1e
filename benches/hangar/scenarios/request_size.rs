//! What a session's first model request weighs. The floor's shows that both sides were given the same.

use crate::report::Row;
use crate::rig::Rig;

pub async fn run(rig: &Rig) -> Vec<Row> {
    vec![Row {
        measure: "First model request (KB)",
        floor: Some(rig.floor_request.body.len() as f64 / 1e3),
        hangar: rig.hangar_request.body.len() as f64 / 1e3,
        target: None,
    }]
}
