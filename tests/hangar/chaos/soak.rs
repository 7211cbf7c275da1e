//! Light work and every fault but Hangar's death, for long enough to show a leak.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::faults::Fault;
use super::{Run, setting};
use crate::support::{Hangar, process};

/// The least that was in use during a minute, which work under way does not raise and a leak does.
#[derive(Clone, Copy)]
struct Floor {
    heap: u64,
    resident: u64,
    descriptors: u64,
}

impl Floor {
    fn now(hangar: &Hangar) -> Self {
        let (heap, resident) = (process::memory(hangar.pid(), "RssAnon"), process::memory(hangar.pid(), "VmRSS"));
        Self { heap, resident, descriptors: process::descriptors(hangar.pid()).len() as u64 }
    }

    fn lowest(self, other: Self) -> Self {
        let (heap, resident) = (self.heap.min(other.heap), self.resident.min(other.resident));
        Self { heap, resident, descriptors: self.descriptors.min(other.descriptors) }
    }
}

#[tokio::test]
#[ignore = "it takes SOAK_MINUTES, by default 30"]
async fn memory_and_descriptors_stay_flat() {
    let minutes = setting("SOAK_MINUTES").unwrap_or(30) as usize;
    assert!(minutes >= 3, "a soak takes at least three minutes");
    let (run, mut saboteur) = Run::begin(Duration::from_secs(1)).await;
    let mut plan = Fault::shuffled(&mut saboteur.rng, minutes * 12).into_iter().filter(|it| *it != Fault::KillHangar);
    let (began, mut floors) = (Instant::now(), Vec::new());

    run.with_people(3, async {
        println!("minute  resident KiB  heap KiB  descriptors  runtimes KiB  turns  faults");
        for minute in 1..=minutes {
            let mut floor = None;
            for second in (minute - 1) * 60..minute * 60 {
                sleep_until(began + Duration::from_secs(second as u64 + 1)).await;
                let now = Floor::now(&saboteur.hangar);
                floor = Some(now.lowest(floor.unwrap_or(now)));
                if second % 10 == 0 {
                    saboteur.strike(plan.next().unwrap(), &run).await;
                    sleep(Duration::from_secs(1)).await;
                } else {
                    saboteur.mend();
                }
            }
            let floor @ Floor { heap, resident, descriptors } = floor.unwrap();
            let runtimes = process::descendants(saboteur.hangar.pid()).into_iter();
            let runtimes: u64 = runtimes.map(|pid| process::memory(pid, "VmRSS")).sum();
            let (turns, faults) = (run.tally.sum("turn"), run.tally.sum("fault"));
            println!(
                "{minute:>6}  {resident:>12}  {heap:>8}  {descriptors:>11}  {runtimes:>12}  {turns:>5}  {faults:>6}"
            );
            floors.push(floor);
        }
        saboteur.relent(&run).await;
    })
    .await;

    run.end(saboteur).await;
    // Caches and pools fill in the first third.
    let lowest = |floors: &[Floor]| floors.iter().copied().reduce(Floor::lowest).unwrap();
    let (middle, last) = (lowest(&floors[minutes / 3..minutes * 2 / 3]), lowest(&floors[minutes * 2 / 3..]));
    assert!(
        last.heap <= middle.heap + middle.heap / 10 + 1024,
        "the heap grew from {} to {} KiB",
        middle.heap,
        last.heap
    );
    assert!(
        last.descriptors <= middle.descriptors + 6,
        "descriptors grew from {} to {}",
        middle.descriptors,
        last.descriptors
    );
}
