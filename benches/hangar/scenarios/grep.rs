//! The `grep` tool on a tree of 50,000 files, with ripgrep as the floor.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use serde_json::json;
use tokio::process::Command;

use crate::model::{Model, Reply};
use crate::report::{Row, Target};
use crate::rig::{Rig, median, milliseconds, scratch_folder};
use crate::service::Service;

const FILES: usize = 50_000;
/// So few files match that neither side can stop early.
const MATCHES: usize = 50;
const PATTERN: &str = r"fn rare_\w+";
const ROUNDS: usize = 15;

pub async fn run(_: &Rig) -> Vec<Row> {
    let rg = which::which("rg").expect("this scenario needs ripgrep: install it, and put `rg` on PATH");
    let tree = scratch_folder();
    plant(tree.path());
    let model = Model::start(|request| match (request.tool_results().pop(), request.prompt()) {
        (Some(result), _) => Reply::text(result),
        (None, "search") => Reply::tool("grep", json!({ "pattern": PATTERN })),
        (None, _) => Reply::tool("read", json!({ "path": ".gitignore" })),
    });
    let hangar = Service::start(&model).await;

    let (mut of_rg, mut of_search, mut of_idle) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let session = hangar.session_in(tree.path()).await;
        let idle = async || assert_eq!(hangar.say(&session, "idle").await, "1\t*.log");
        let search = async { assert_eq!(hangar.say(&session, "search").await.lines().count(), MATCHES) };
        idle().await;
        of_idle.push(milliseconds(idle()).await);
        of_search.push(milliseconds(search).await);
        of_rg.push(milliseconds(ripgrep(&rg, tree.path())).await);
    }
    hangar.stop().await;
    vec![Row {
        measure: "grep of 50,000 files, against ripgrep (ms)",
        floor: Some(median(of_rg)),
        hangar: median(of_search) - median(of_idle),
        target: Some(Target::RatioAtMost(1.2)),
    }]
}

/// Source files of about 4 KB, twenty to a folder.
pub fn plant(root: &Path) {
    plant_some(root, FILES);
}

pub fn plant_some(root: &Path, files: usize) {
    fs::create_dir_all(root.join(".git")).unwrap();
    fs::write(root.join(".gitignore"), "*.log\n").unwrap();
    for number in 0..files {
        let folder = root.join(format!("crate_{}/module_{}", number / 1000, number / 20));
        let name = if number % (FILES / MATCHES) == 0 { "rare" } else { "usual" };
        let body = format!("    let total = items.iter().map(|item| item.weight * {number}).sum();\n").repeat(60);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("file_{number}.rs")), format!("fn {name}_{number}() {{\n{body}}}\n")).unwrap();
    }
    // Otherwise the kernel would write the tree out during the rounds.
    rustix::fs::sync();
}

async fn ripgrep(rg: &Path, tree: &Path) {
    let mut command = Command::new(rg);
    command.args(["--no-config", "--no-ignore-parent", "--line-number", PATTERN, "."]).current_dir(tree);
    let output = command.stdin(Stdio::null()).output().await.expect("ripgrep starts");
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().count(), MATCHES);
}
