//! A command in a warm sandbox, with the engine's own `exec` in the same container as the floor. It needs root.

use serde_json::json;

use crate::containers::{base_image, podman};
use crate::model::{Model, Reply};
use crate::report::{Row, Target};
use crate::rig::{Rig, Side, median, milliseconds};
use crate::service::Service;

const COMMAND: &str = "echo ran";
const ROUNDS: usize = 30;

pub async fn run(_: &Rig) -> Vec<Row> {
    if !rustix::process::geteuid().is_root() {
        eprintln!("left out: it needs root, for podman");
        return Vec::new();
    }
    let model = Model::start(|request| match (request.tool_results().pop(), request.prompt()) {
        (Some(result), _) => Reply::text(result),
        (None, "run") => Reply::tool("exec", json!({ "command": COMMAND })),
        (None, _) => Reply::tool("session_status", json!({})),
    });
    let agents = json!({ "entries": { "main": { "sandbox": { "mode": "all", "image": base_image() } } } });
    let hangar = Service::start_with(&model, json!({ "agents": agents })).await;
    let session = hangar.session().await;
    let command = async || assert_eq!(hangar.say(&session, "run").await, "ran\n[Exit code 0]");
    command().await;
    let listed = hangar.get("/v1/sandboxes").await;
    let container = listed["items"][0]["name"].as_str().expect("a warm sandbox");

    let (mut of_engine, mut of_command, mut of_idle) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let exec = async { assert_eq!(podman(&["exec", container, "bash", "-c", COMMAND]), "ran") };
        of_engine.push(milliseconds(exec).await);
        of_idle.push(milliseconds(async { drop(hangar.say(&session, "idle").await) }).await);
        of_command.push(milliseconds(command()).await);
    }
    hangar.stop().await;
    vec![Row {
        measure: "Sandboxed command, against podman exec (ms)",
        floor: Some(median(of_engine)),
        hangar: median(of_command) - median(of_idle),
        target: Some(Target::RatioAtMost(1.2)),
    }]
}
