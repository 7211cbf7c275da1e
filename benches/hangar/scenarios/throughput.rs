//! Turns a second when sixteen sessions each send their next prompt as soon as they can.

use futures_util::future::join_all;

use crate::report::{Row, Target};
use crate::rig::{Rig, Round, Side, milliseconds};

const SESSIONS: usize = 16;

pub struct Crowd {
    pub turns: usize,
}

impl Round for Crowd {
    async fn sample(&self, side: &impl Side) -> Vec<f64> {
        let sessions = join_all((0..SESSIONS).map(|_| side.session())).await;
        join_all(sessions.iter().map(|session| side.turn(session))).await;
        let conversations = sessions.iter().map(async |session| {
            for _ in 0..self.turns {
                side.turn(session).await;
            }
        });
        let elapsed = milliseconds(async { drop(join_all(conversations).await) }).await;
        vec![(SESSIONS * self.turns) as f64 / elapsed * 1e3]
    }
}

pub async fn run(rig: &Rig) -> Vec<Row> {
    let (floor, hangar) = rig.medians(5, Crowd { turns: 20 }).await;
    vec![Row {
        measure: "Turns a second, 16 sessions",
        floor: Some(floor),
        hangar,
        target: Some(Target::RatioAtLeast(0.7)),
    }]
}
