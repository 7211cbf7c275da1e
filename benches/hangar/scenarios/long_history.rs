//! Hangar's share of a turn, which is its time less the floor's, with a short history and with a long one.

use crate::report::{Row, Target};
use crate::rig::{Rig, Side, median, milliseconds};

/// A turn adds two messages.
const SHORT_TURNS: usize = 10;
const LONG_TURNS: usize = 1000;
/// Turns timed in one session, which add little to a long history. The short one starts afresh after this many.
const TIMED_TURNS: usize = 5;
const ROUNDS: usize = 20;

async fn session_after(turns: usize, side: &impl Side) -> String {
    let session = side.session().await;
    for _ in 0..turns {
        side.turn(&session).await;
    }
    session
}

pub async fn run(rig: &Rig) -> Vec<Row> {
    let (floor, hangar) = (rig.floor().await, rig.hangar().await);
    let sessions_after = async |turns| tokio::join!(session_after(turns, &floor), session_after(turns, &hangar));
    // Each difference is between neighbouring turns at the same length of history.
    let shares = async |(on_floor, on_hangar): &(String, String)| {
        let mut shares = Vec::new();
        for _ in 0..TIMED_TURNS {
            let of_floor = milliseconds(floor.turn(on_floor)).await;
            shares.push(milliseconds(hangar.turn(on_hangar)).await - of_floor);
        }
        shares
    };

    let long = sessions_after(LONG_TURNS).await;
    let (mut when_short, mut when_long) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        when_short.extend(shares(&sessions_after(SHORT_TURNS).await).await);
        when_long.extend(shares(&long).await);
    }
    floor.stop().await;
    hangar.stop().await;

    let (short, long) = (median(when_short), median(when_long));
    vec![
        Row { measure: "Hangar's share of a turn, 20 messages (ms)", floor: None, hangar: short, target: None },
        Row {
            measure: "Hangar's share of a turn, 2,000 messages (ms)",
            floor: None,
            hangar: long,
            target: Some(Target::AtMost(short)),
        },
    ]
}
