//! Each call that reads the store, with 100,000 sessions against with 100.

use crate::chat::TOKEN;
use crate::history::Seeded;
use crate::report::{Row, Target};
use crate::rig::{Rig, Side, median, milliseconds};

#[derive(Clone, Copy)]
enum Asker {
    Owner,
    /// Every session is theirs.
    Member,
    /// None is.
    Newcomer,
}

use Asker::{Member, Newcomer, Owner};

const READS: &[(&str, Asker, &str)] = &[
    ("List sessions (ms)", Owner, "/v1/sessions?limit=50"),
    ("List sessions, as their creator (ms)", Member, "/v1/sessions?limit=50"),
    ("List sessions, as a newcomer (ms)", Newcomer, "/v1/sessions?limit=50"),
    ("The console's sessions, as their creator (ms)", Member, "/console/api/sessions?limit=50"),
    ("The console's sessions, as a newcomer (ms)", Newcomer, "/console/api/sessions?limit=50"),
    ("The oldest page of sessions (ms)", Member, "/v1/sessions?limit=50&after=60"),
    ("Read a transcript (ms)", Member, "/v1/sessions/copy-42/transcript"),
    ("List turns (ms)", Member, "/v1/sessions/copy-42/turns"),
    ("Export a session (ms)", Member, "/v1/sessions/copy-42/export"),
    ("Search for a common word (ms)", Member, "/v1/search?q=hello&limit=50"),
    ("Search for a rare word (ms)", Member, "/v1/search?q=ticket-42.&limit=50"),
    ("Search one session (ms)", Member, "/v1/search?q=hello&session=copy-42"),
    ("Search, as a newcomer (ms)", Newcomer, "/v1/search?q=hello"),
    ("Search for two letters that are nowhere (ms)", Member, "/v1/search?q=zq"),
    ("Pending approvals (ms)", Member, "/v1/approvals?status=pending"),
    ("Usage by session (ms)", Owner, "/v1/usage?by=session&limit=50"),
    ("Metrics (ms)", Owner, "/metrics"),
];

async fn read(store: &Seeded, asker: Asker, path: &str) -> f64 {
    let token = match asker {
        Owner => TOKEN,
        Member => &store.member,
        Newcomer => &store.newcomer,
    };
    milliseconds(store.hangar.fetch(token, path)).await
}

fn row(measure: &'static str, samples: Vec<(f64, f64)>) -> Row {
    let (small, large) = samples.into_iter().unzip();
    Row { measure, floor: Some(median(small)), hangar: median(large), target: Some(Target::RatioAtMost(2.0)) }
}

pub async fn run(rig: &Rig) -> Vec<Row> {
    let (small, large) = (Seeded::new(rig, 100).await, Seeded::large(rig).await);
    let mut rows = Vec::new();
    for &(measure, asker, path) in READS {
        let mut samples = Vec::new();
        for _ in 0..21 {
            samples.push((read(&small, asker, path).await, read(&large, asker, path).await));
        }
        rows.push(row(measure, samples));
    }
    let mut resumes = Vec::new();
    for (on_small, on_large) in small.real.iter().zip(&large.real) {
        resumes
            .push((milliseconds(small.hangar.turn(on_small)).await, milliseconds(large.hangar.turn(on_large)).await));
    }
    rows.push(row("Resume a session and take a turn (ms)", resumes));
    small.hangar.stop().await;
    large.hangar.stop().await;
    rows
}
