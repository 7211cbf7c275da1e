//! Commands run, report, and end with all that they started.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::process::is_alive;
use crate::support::{PROVIDER_KEY, Reply, Site, eventually, until};

/// Starts a grandchild, a daemon and a daemon's child, which all ignore SIGTERM, and notes every process id.
const FAMILY: &str = "trap '' TERM; echo $$ >> pids
    (sleep 300 & echo $! >> pids; wait) &
    (setsid bash -c 'sleep 300 & echo $$ $! >> pids; wait' &)
    until [ $(wc -w < pids) = 4 ]; do sleep 0.01; done";

async fn family(workspace: &Path) -> Vec<u32> {
    eventually("the processes to start", async || {
        let text = fs::read_to_string(workspace.join("pids")).ok()?;
        let pids: Vec<_> = text.split_whitespace().map(|pid| pid.parse().unwrap()).collect();
        (pids.len() == 4).then_some(pids)
    })
    .await
}

async fn all_gone(pids: &[u32]) {
    until("the processes to end", async || !pids.iter().copied().any(is_alive)).await;
}

#[tokio::test]
async fn a_model_finds_a_bug_fixes_it_and_sees_the_tests_pass() {
    let site = Site::scripted(|request| match request.tool_results()[..] {
        [] | [_, _, _, _] => Reply::tool("exec", json!({ "command": "cargo test --offline --lib" })),
        [_] => Reply::tool("grep", json!({ "pattern": "fn mean" })),
        [_, found] => Reply::tool("read", json!({ "path": found.split([':', '\n']).next() })),
        [_, _, _] => Reply::tool("edit", json!({ "path": "src/lib.rs", "oldText": "(n + 1)", "newText": "n" })),
        [before, .., after] => Reply::text(format!("{before}\0{after}")),
    });
    let site = site.with_toolchains().config(json!({ "tools": { "exec": { "allowlist": ["cargo test *"] } } }));
    site.write("stats/Cargo.toml", "[package]\nname = 'stats'\nedition = '2021'\n");
    site.write(
        "stats/src/lib.rs",
        "pub fn mean(all: &[usize]) -> usize { let n = all.len(); all.iter().sum::<usize>() / (n + 1) }
         #[test] fn of_two() { assert_eq!(mean(&[2, 4]), 3); }",
    );
    let hangar = site.serve().await;
    let session = hangar.session_with(json!({ "workspacePath": hangar.site.path("stats") })).await;

    let answer = session.say("Fix the failing test.").await;

    let (before, after) = answer.split_once('\0').unwrap();
    assert!(before.contains("1 failed") && before.ends_with("[Exit code 101]"), "{before}");
    assert!(after.contains("ok. 1 passed") && after.ends_with("[Exit code 0]"), "{after}");
}

#[tokio::test]
async fn a_result_has_both_streams_in_order_and_the_exit_code_and_no_secret() {
    let hangar = Site::for_commands().serve().await;
    let session = hangar.session().await;

    assert_eq!(session.exec("echo a; echo b >&2; cat; printf c; exit 3").await, "a\nb\nc\n[Exit code 3]");
    assert_eq!(session.exec("kill -9 $$").await, "[Exit code 137]");
    assert_eq!(session.output_of(r"printf '\xff\0é'").await, "\u{fffd}\u{fffd}é");
    assert_eq!(session.output_of("yes | head -1").await, "y");
    fs::write(session.workspace.join("key"), PROVIDER_KEY).unwrap();
    assert_eq!(session.output_of("cat key").await, "[secret]");
    assert!(session.exec(&"x".repeat(100_001)).await.contains("Write it to a file"));
}

#[tokio::test]
async fn a_command_that_prints_for_ever_times_out_in_bounded_memory() {
    let hangar = Site::for_commands().serve().await;
    let session = hangar.session().await;
    let peak_kibibytes = || {
        let status = fs::read_to_string(format!("/proc/{}/status", hangar.pid())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap()
    };
    session.output_of("true").await;
    let before = peak_kibibytes();

    let command = "echo first; head -c 40M /dev/zero; touch much; yes";
    let result = session.result_of("exec", json!({ "command": command, "timeoutSeconds": 8 })).await;

    assert!(result.starts_with("first\n") && result.contains("bytes left out") && result.len() < 50_000);
    assert!(result.contains("y\n[Timed out after 8 s") && session.workspace.join("much").exists());
    assert!(peak_kibibytes() - before < 16 << 10);
}

#[tokio::test]
async fn a_timeout_asks_first_and_then_kills_what_ignores_it() {
    let hangar = Site::for_commands().serve().await;
    let session = hangar.session().await;
    let command = format!("{FAMILY}; trap 'echo asked' TERM; while :; do sleep 1; done");

    let result = session.result_of("exec", json!({ "command": command, "timeoutSeconds": 2 })).await;

    assert!(result.contains("asked\n[Timed out after 2 s"), "{result}");
    assert!(!family(&session.workspace).await.into_iter().any(is_alive));
}

#[tokio::test]
async fn a_command_that_exits_takes_its_daemons_with_it() {
    let hangar = Site::for_commands().serve().await;
    let session = hangar.session().await;

    session.output_of(FAMILY).await;

    assert!(!family(&session.workspace).await.into_iter().any(is_alive));
}

#[tokio::test]
async fn an_abort_ends_the_running_command_and_those_in_the_background() {
    let hangar = Site::for_commands().serve().await;
    let session = hangar.session().await;
    session.in_background(&format!("mkdir back; cd back; {FAMILY}; wait")).await;
    let turn = session.submit(&format!("call {}", json!([["exec", { "command": format!("{FAMILY}; wait") }]]))).await;
    let pids = [family(&session.workspace).await, family(&session.workspace.join("back")).await].concat();
    assert!(pids.iter().copied().all(is_alive));

    session.abort().await;

    turn.ended().await.is("aborted");
    all_gone(&pids).await;
}

#[tokio::test]
async fn no_process_outlives_hangar_however_it_ends() {
    for killed in [true, false] {
        let mut hangar = Site::for_commands().serve().await;
        let session = hangar.session().await;
        session.in_background(&format!("{FAMILY}; wait")).await;
        let pids = family(&session.workspace).await;
        assert!(pids.iter().copied().all(is_alive));

        if killed {
            hangar.kill().await;
            // What is still clearing up holds neither the lock nor the port.
            hangar.start_again().await;
        } else {
            hangar.terminate().await;
        }

        all_gone(&pids).await;
    }
}

#[tokio::test]
async fn deleting_a_session_ends_its_commands_and_removes_its_home() {
    let hangar = Site::for_commands().serve().await;
    let session = hangar.session().await;
    let home = session.output_of("echo ~").await;
    session.in_background(&format!("{FAMILY}; wait")).await;
    let pids = family(&session.workspace).await;

    assert_eq!(hangar.delete(&session.path("?force=true")).await.status, 204);

    all_gone(&pids).await;
    assert!(!Path::new(&home).exists());
}

#[tokio::test]
async fn a_background_command_is_fed_polled_and_killed_by_its_own_session_only() {
    let hangar = Site::for_commands().serve().await;
    let (session, other) = (hangar.session().await, hangar.session().await);
    let (sorter, sleeper) = (session.in_background("sort").await, session.in_background("sleep 300").await);
    let process = async |arguments| session.result_of("process", arguments).await;

    let fed = process(json!({ "action": "write", "id": sorter, "input": "b\n", "waitSeconds": 0 })).await;
    assert_eq!(fed, format!("[Running as process {sorter}]"));
    process(json!({ "action": "write", "id": sorter, "input": "a\n", "waitSeconds": 0 })).await;
    let closed = process(json!({ "action": "write", "id": sorter, "closeInput": true, "waitSeconds": 60 })).await;
    assert_eq!(closed, "a\nb\n[Exit code 0]");
    assert!(process(json!({ "action": "poll", "id": sorter })).await.contains("No process"));

    assert!(other.result_of("process", json!({ "action": "kill", "id": sleeper })).await.contains("No process"));
    assert!(process(json!({ "action": "list" })).await.ends_with("sleep 300"));
    assert_eq!(process(json!({ "action": "kill", "id": sleeper })).await, "[Killed]");
    assert_eq!(process(json!({ "action": "list" })).await, "No background commands.");
}

#[tokio::test]
async fn the_allowlist_mode_runs_what_qualifies_and_refuses_the_rest() {
    let settings = json!({ "mode": "allowlist", "allowlist": ["git init -q", "git config *", "bash"] });
    let hangar = Site::for_commands().config(json!({ "tools": { "exec": settings } })).serve().await;
    let session = hangar.session().await;

    session.output_of("git init -q && git config core.fsmonitor 'touch $TMPDIR/ran; false'").await;
    assert_eq!(session.output_of("git status --short").await, "");
    assert_eq!(session.output_of("ls $TMPDIR").await, "");

    assert!(session.exec("ls && touch x").await.contains("Not run: `touch x` is neither"));
    let shell = session.in_background("bash").await;
    let fed = session.result_of("process", json!({ "action": "write", "id": shell, "input": "touch x\n" })).await;
    assert!(fed.contains("cannot be checked") && !session.workspace.join("x").exists(), "{fed}");
}

#[tokio::test]
async fn by_default_a_command_that_acts_asks_and_so_does_its_input() {
    let hangar = Site::new().serve().await;
    let session = hangar.session().await;
    assert_eq!(session.output_of("ls -A | wc -l").await, "0");

    let turn = session.call("exec", json!({ "command": "bash", "background": true })).await;
    let shell = turn.decide("allow-once").await.text().replace("[Running as process ", "").replace(']', "");
    let input = json!({ "action": "write", "id": shell, "input": "touch x; exit\n", "waitSeconds": 60 });
    let turn = session.call("process", input).await;
    assert!(!session.workspace.join("x").exists());

    assert_eq!(turn.decide("allow-once").await.text(), "[Exit code 0]");
    assert!(session.workspace.join("x").exists());
}

#[tokio::test]
async fn removing_a_person_ends_the_commands_that_they_left_running() {
    let hangar = Site::for_commands().serve().await;
    let (person, session) = (hangar.person("Mai", "maintainer").await, hangar.session().await);
    let others = session.in_background("sleep 300").await;
    session.seen_by(&person.api).in_background(&format!("{FAMILY}; wait")).await;
    let pids = family(&session.workspace).await;
    assert!(pids.iter().copied().all(is_alive));

    assert_eq!(hangar.delete(&format!("/v1/users/{}", person.id)).await.status, 204);

    all_gone(&pids).await;
    let poll = json!({ "action": "poll", "id": others, "waitSeconds": 0 });
    assert!(session.result_of("process", poll).await.contains("Running"));
}
