//! Once every session is deleted, no process and no descriptor may be left of them.

use super::PEOPLE;
use crate::support::{Hangar, process, until};

/// Connections that are kept alive: from the runtime, to the model and to GitHub.
const SPARE_SOCKETS: usize = 3 * PEOPLE;
/// The writer and eight readers have two each, and share one.
const OF_THE_DATABASE: usize = 19;
/// Three pipes and a handle on the process.
const OF_A_RUNTIME: usize = 4;

#[derive(Debug)]
pub struct Descriptors {
    sockets: usize,
    of_the_database: usize,
    others: Vec<String>,
    runtimes: usize,
}

impl Descriptors {
    pub async fn of(hangar: &Hangar) -> Self {
        let runtimes = hangar.runtime_pids().await.len();
        let mut others = process::descriptors(hangar.pid());
        let mut take = |part: &str| others.extract_if(.., |target| target.contains(part)).count();
        Self { sockets: take("socket:"), of_the_database: take("hangar.db"), others, runtimes }
    }

    fn are_within(&self, start: &Self) -> bool {
        self.sockets <= start.sockets + SPARE_SOCKETS
            && self.of_the_database <= OF_THE_DATABASE
            && self.others.len() + start.runtimes * OF_A_RUNTIME <= start.others.len() + self.runtimes * OF_A_RUNTIME
    }
}

/// Stops Hangar.
pub async fn none(hangar: &mut Hangar, at_start: &Descriptors) {
    until("Hangar's only children to be its runtimes", async || {
        let runtimes = hangar.runtime_pids().await;
        let theirs: Vec<_> = runtimes.iter().flat_map(|&pid| process::descendants(pid)).collect();
        process::descendants(hangar.pid()).iter().all(|pid| runtimes.contains(pid) || theirs.contains(pid))
    })
    .await;
    let what = format!("{:?} to come down to {at_start:?}", Descriptors::of(hangar).await);
    until(&what, async || Descriptors::of(hangar).await.are_within(at_start)).await;

    hangar.terminate().await;
    let strays = || process::working_in(&hangar.site.path(""));
    until(&format!("the processes {:?} to end", strays()), async || strays().is_empty()).await;
    let check = hangar.site.database().query_row("PRAGMA integrity_check", [], |row| row.get(0));
    assert_eq!(check, Ok("ok".to_owned()));
}
