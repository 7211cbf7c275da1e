//! Workers, as real `hangar worker` processes on this machine. A debug build runs each scenario small, as a trial.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::grep::plant_some;
use super::memory::mebibytes;
use crate::github::GitHub;
use crate::model::{Model, Reply};
use crate::report::{Row, Target};
use crate::rig::{Rig, Side, median, milliseconds, scratch_folder};
use crate::service::Service;

const IS_TRIAL: bool = cfg!(debug_assertions);
const FILES: usize = if IS_TRIAL { 500 } else { 50_000 };
const AT_ONCE: usize = if IS_TRIAL { 4 } else { 50 };
const RAMP: &[usize] = if IS_TRIAL { &[1, 3] } else { &[4, 16, 64, 128, 256, 512] };
const STEP: Duration = Duration::from_secs(if IS_TRIAL { 2 } else { 10 });
/// The ramp ends at the first step whose median turn is slower.
const SLOWEST_TURN_MS: f64 = 5000.0;
const ROUNDS: usize = 5;

/// Runs each prompt as a command, and answers with its result.
fn model() -> Model {
    let model = Model::start(|request| match request.tool_results().pop() {
        Some(result) => Reply::text(result),
        None => Reply::tool("exec", json!({ "command": request.prompt() })),
    });
    model.stop_recording();
    model
}

async fn start(model: &Model, machine: &Path, gateway: Value) -> Service {
    let command = json!([env!("CARGO_BIN_EXE_hangar"), "worker", "--dir", machine.join("workers")]);
    let profile = json!({ "command": command, "caches": [machine.join("shared")], "maxWorkers": 10_000 });
    let tools = json!({ "exec": { "mode": "full" } });
    fs::create_dir(machine.join("shared")).unwrap();
    let sections = json!({ "workers": { "profiles": { "local": profile } }, "tools": tools, "gateway": gateway });
    Service::start_with(model, sections).await
}

async fn run(hangar: &Service, session: &str, command: &str) {
    assert_eq!(hangar.say(session, command).await, "[Exit code 0]");
}

async fn placed(hangar: &Service) -> String {
    hangar.create_session(json!({ "worker": "local" })).await
}

fn figure(measure: impl Into<String>, hangar: f64) -> Row {
    Row { measure: measure.into().leak(), floor: None, hangar, target: None }
}

/// One changed file in a large checkout. The floors are the file's own size, and the same turn on the gateway.
pub async fn reconcile(_: &Rig) -> Vec<Row> {
    let (github, model, machine) = (GitHub::start(), model(), scratch_folder());
    github.private_repository("acme/app", &["alice"]);
    github.commit_with("acme/app", "main", |root| plant_some(root, FILES));
    let hangar = start(&model, machine.path(), json!({ "github": { "endpoints": github.endpoints() } })).await;
    hangar.post("/v1/github/connections", json!({ "scope": "system", "token": github.token("alice") })).await;
    let on_worker = hangar.post("/v1/sessions", json!({ "repository": "acme/app", "worker": "local" })).await;
    let (on_worker, checkout) = (on_worker["id"].as_str().unwrap(), on_worker["workspace"]["path"].as_str().unwrap());
    let on_gateway = hangar.create_session(json!({ "repository": "acme/app" })).await;
    run(&hangar, &on_gateway, "true").await;
    let first = milliseconds(run(&hangar, on_worker, "true")).await;

    let crossed = async || {
        hangar.metric("hangar_worker_bytes_received_total").await
            + hangar.metric("hangar_worker_bytes_sent_total").await
    };
    let (file, mut floor, mut own, mut bytes) = ("crate_0/module_0/file_1.rs", vec![], vec![], vec![]);
    for round in 0..ROUNDS {
        let (edit, before) = (format!("echo // {round} >> {file}"), crossed().await);
        floor.push(milliseconds(run(&hangar, &on_gateway, &edit)).await);
        own.push(milliseconds(run(&hangar, on_worker, &edit)).await);
        bytes.push(crossed().await - before);
    }
    let content = fs::read_to_string(Path::new(checkout).join(file)).unwrap();
    assert!(content.ends_with(&format!("// {}\n", ROUNDS - 1)));
    hangar.stop().await;
    vec![
        Row {
            floor: Some(content.len() as f64),
            target: Some(Target::RatioAtMost(1.1)),
            ..figure(format!("Reconciling 1 of {FILES} files, against it (B)"), bytes.into_iter().fold(0.0, f64::max))
        },
        Row { floor: Some(median(floor)), ..figure("That turn, against the gateway's own (ms)", median(own)) },
        figure("A new worker's first turn there (ms)", first),
    ]
}

/// Every session's command waits on one lock, which is released once they all do.
pub async fn crowd(_: &Rig) -> Vec<Row> {
    let (model, machine) = (model(), scratch_folder());
    let (hangar, shared) = (start(&model, machine.path(), json!({})).await, machine.path().join("shared"));
    let lock = File::create(shared.join("lock")).unwrap();
    lock.lock().unwrap();
    let sessions = join_all((0..AT_ONCE).map(|_| placed(&hangar))).await;
    run(&hangar, &hangar.session().await, "true").await;
    let (before, began) = (mebibytes(hangar.pid(), "Anonymous:"), Instant::now());

    let command = format!("touch made {0}/$$; flock --shared {0}/lock true", shared.display());
    let turns = join_all(sessions.iter().map(|session| run(&hangar, session, &command)));
    let (_, rows) = tokio::join!(turns, async {
        while fs::read_dir(&shared).unwrap().count() <= AT_ONCE {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let (elapsed, connected) = (began.elapsed(), hangar.metric("hangar_workers_connected").await);
        let holding = connected.min(hangar.metric("hangar_turns_running").await);
        let grown = mebibytes(hangar.pid(), "Anonymous:") - before;
        drop(lock);
        vec![
            Row { target: Some(Target::AtLeast(AT_ONCE as f64)), ..figure("Workers holding turns at once", holding) },
            figure("Until all of them did (ms)", elapsed.as_secs_f64() * 1e3),
            figure("The gateway's heap for each (MiB)", grown / AT_ONCE as f64),
        ]
    });
    hangar.stop().await;
    rows
}

/// More and more workers, each of which runs a command and changes a file in one turn after another.
///
/// Here the workers, the runtime and the model take most of the cores. So beside the rate that was reached, it gives
/// the rate at which the actors' one thread would be full, from that thread's own time.
pub async fn ceiling(_: &Rig) -> Vec<Row> {
    let (model, machine) = (model(), scratch_folder());
    let hangar = start(&model, machine.path(), json!({})).await;
    let (mut sessions, mut rows, mut best) = (Vec::new(), Vec::new(), (0.0, 0.0, 0.0));
    for &workers in RAMP {
        let started = stream::iter(sessions.len()..workers).map(async |_| {
            let session = placed(&hangar).await;
            run(&hangar, &session, "true").await;
            session
        });
        sessions.extend(started.buffered(16).collect::<Vec<_>>().await);
        let (before, began) = (processor_seconds(hangar.pid()), Instant::now());
        let turns = sessions.iter().map(async |session| {
            let mut samples = Vec::new();
            while began.elapsed() < STEP {
                samples.push(milliseconds(run(&hangar, session, "echo $$ > changed")).await);
            }
            samples
        });
        let samples = join_all(turns).await.concat();
        let (count, after) = (samples.len() as f64, processor_seconds(hangar.pid()));
        let (rate, turn) = (count / began.elapsed().as_secs_f64(), median(samples));
        rows.push(figure(format!("{workers} workers: turns a second"), rate));
        rows.push(figure(format!("{workers} workers: median turn (ms)"), turn));
        if rate > best.0 {
            best = (rate, (after[0] - before[0]) / count, (after[1] - before[1]) / count);
        }
        if turn > SLOWEST_TURN_MS {
            break;
        }
    }
    rows.push(figure("The gateway's heap at the end (MiB)", mebibytes(hangar.pid(), "Anonymous:")));
    rows.push(figure("Its CPU time a turn at the best rate (ms)", best.1 * 1e3));
    rows.push(figure("Turns a second that would fill its actors", 1.0 / best.2));
    hangar.stop().await;
    rows
}

/// Of the whole process without its children, and of its first thread, which runs the actors.
fn processor_seconds(pid: u32) -> [f64; 2] {
    const TICKS_A_SECOND: f64 = 100.0;
    [format!("/proc/{pid}/stat"), format!("/proc/{pid}/task/{pid}/stat")].map(|path| {
        let stat = fs::read_to_string(path).expect("procfs");
        let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
    })
}
