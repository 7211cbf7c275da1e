//! Memory at rest after one turn: Hangar's own process, and everything that each side runs.

use std::fs;

use crate::report::{Row, Target};
use crate::rig::{Rig, Side};

pub async fn run(rig: &Rig) -> Vec<Row> {
    // One side at a time: two runtimes share pages, which would flatter the PSS of both.
    let floor = rig.floor().await;
    floor.turn(&floor.session().await).await;
    let floor_tree = tree_pss(floor.pid());
    floor.stop().await;

    let hangar = rig.hangar().await;
    hangar.turn(&hangar.session().await).await;
    let own = |measure, field| Row {
        measure,
        floor: None,
        hangar: mebibytes(hangar.pid(), field),
        target: Some(Target::Under(30.0)),
    };
    let rows = vec![
        own("Hangar's own idle memory, PSS (MiB)", "Pss:"),
        own("Hangar's own idle memory, RSS (MiB)", "Rss:"),
        Row {
            measure: "Idle memory with the runtime, PSS (MiB)",
            floor: Some(floor_tree),
            hangar: tree_pss(hangar.pid()),
            target: None,
        },
    ];
    hangar.stop().await;
    rows
}

pub fn tree_pss(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("procfs").flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = children.split_whitespace().map(|child| tree_pss(child.parse().unwrap()));
    mebibytes(pid, "Pss:") + children.sum::<f64>()
}

pub fn mebibytes(pid: u32, field: &str) -> f64 {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).expect("procfs");
    let line = rollup.lines().find_map(|line| line.strip_prefix(field)).expect(field);
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}
