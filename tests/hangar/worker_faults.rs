//! Losing a worker, its line or the gateway: no workspace is half applied, no command runs twice, no stale worker gets in.

use std::fs;

use futures_util::{SinkExt, StreamExt};
use hangar::workers::protocol::{Frame, NOTICE, PATH, Request, VERSION, VERSION_HEADER};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::support::process::{Signal, is_alive, signal};
use crate::support::workers::{Launch, Line};
use crate::support::{Hangar, Session, Site, in_time, until};

async fn start(profile: Value) -> (Hangar, Line, Session) {
    let (site, line) = Site::for_commands().with_workers(profile).on_a_line().await;
    let hangar = site.config(json!({ "gateway": { "faultInjection": true } })).serve().await;
    let session = hangar.session().await;
    fs::write(session.workspace.join("a"), "old").unwrap();
    (hangar, line, session)
}

/// Loses the worker during the first of a turn's two commands.
async fn survives(profile: Value, fault: impl AsyncFnOnce(&Hangar, &Line)) -> String {
    let (hangar, line, session) = start(profile).await;
    let edit = format!("printf new > a; printf new > b; {}", hangar.site.pause());
    let turn = session.submit_commands(&[&edit, "cat a; printf next > c"]).await;
    let command = hangar.site.paused().await[0];

    fault(&hangar, &line).await;

    let answer = turn.ended().await.is("completed").text().to_owned();
    assert!(answer.contains("may or may not have run") && answer.ends_with("old\n[Exit code 0]"), "{answer}");
    assert_eq!(session.accepted(), "a=old c=next");
    until("the lost worker's command to end", async || !is_alive(command)).await;
    until("its folder to go", async || hangar.site.worker_folders().len() == 1).await;
    assert_eq!((hangar.site.paused().await.len(), hangar.site.launches().len()), (1, 2));
    answer
}

#[tokio::test]
async fn a_killed_worker_fails_its_call_and_is_replaced_for_the_next() {
    survives(json!({}), async |hangar, _| signal(hangar.site.launch(0).await.pid, Signal::KILL)).await;
}

#[tokio::test]
async fn so_is_one_whose_line_is_cut() {
    assert!(survives(json!({}), async |_, line| line.cut()).await.contains("disconnected"));
}

#[tokio::test]
async fn so_is_one_whose_line_goes_dead() {
    let profile = json!({ "heartbeatSeconds": 0.05, "silenceSeconds": 4 });
    assert!(survives(profile, async |_, line| line.go_dead()).await.contains("no answer in 4 s"));
}

#[tokio::test]
async fn so_is_one_whose_actor_panics_and_the_pools_panic_costs_nothing() {
    survives(json!({}), async |hangar, _| {
        hangar.crash("WorkerPool").await;
        assert_eq!(hangar.metric("hangar_workers_connected").await, 1.0);
        hangar.crash("Worker").await;
    })
    .await;
}

#[tokio::test]
async fn a_line_cut_while_the_changes_cross_applies_none_and_fails_the_turn() {
    let (hangar, line, session) = start(json!({})).await;
    line.allowance.send_replace(2_500_000);

    let turn = session.call("exec", json!({ "command": "printf new > a; head -c 4000000 /dev/zero > z" })).await;

    turn.is("failed").because("WORKER_LOST");
    assert!(hangar.metric("hangar_worker_bytes_received_total").await > 0.0);
    assert_eq!(session.accepted(), "a=old");
    assert_eq!(session.output_of("cat a").await, "old");
}

#[tokio::test]
async fn a_gateway_killed_mid_turn_keeps_the_last_workspace_and_runs_nothing_again() {
    let (mut hangar, _line, session) = start(json!({})).await;
    let turn = session.submit_commands(&[&format!("printf new > a; {}", hangar.site.pause())]).await;
    let command = hangar.site.paused().await[0];

    hangar.kill().await;
    hangar.site.workers_have_left().await;
    hangar.start_again().await;

    turn.ended().await.is("interrupted");
    assert!(!is_alive(command));
    assert_eq!(session.output_of("cat a").await, "old");
    assert_eq!(hangar.site.paused().await.len(), 1);
}

#[tokio::test]
async fn a_gateway_killed_while_it_applies_changes_finishes_them_when_it_starts() {
    let (mut hangar, _line, session) = start(json!({})).await;
    let turn = session.submit_commands(&["rm a; seq 3000 | xargs touch"]).await;

    // Removals come first, and the rest follows too soon for a poll with pauses.
    in_time("the changes to begin", async {
        while session.workspace.join("a").exists() {
            tokio::task::yield_now().await;
        }
    })
    .await;
    hangar.kill().await;
    hangar.start_again().await;

    assert_eq!(fs::read_dir(&session.workspace).unwrap().count(), 3000);
    turn.ended().await;
    assert_eq!(hangar.site.launches().len(), 1);
}

#[tokio::test]
async fn work_before_an_approval_outlasts_a_restart_during_the_wait() {
    let mut hangar = Site::new().with_workers(json!({})).serve().await;
    let session = hangar.session().await;
    let calls = json!([["write", { "path": "a", "content": "1" }], ["exec", { "command": "cp a b" }]]);
    let turn = session.ask(&format!("call {calls}")).await;
    turn.is("waiting");

    hangar.kill().await;
    hangar.start_again().await;

    turn.decide("allow-once").await.is("completed");
    assert_eq!(session.accepted(), "a=1 b=1");
}

async fn is_refused(hangar: &Hangar, token: &str) {
    let mut worker = hangar.site.command(&["worker", "--dir", hangar.site.path("stale").to_str().unwrap()]);
    let url = fs::read_to_string(hangar.site.state().join("url")).unwrap();
    let output = worker.env("HANGAR_WORKER_URL", url).env("HANGAR_WORKER_TOKEN", token).output();
    let complaint = String::from_utf8(in_time("the worker to end", output).await.unwrap().stderr).unwrap();
    assert!(complaint.contains("WORKER_REFUSED"), "{complaint}");
}

#[tokio::test]
async fn a_stale_worker_is_refused() {
    let (mut hangar, _line, session) = start(json!({})).await;
    let stall = hangar.site.write("machine/stall", "");
    let stalled =
        async |hangar: &Hangar, index| (session.submit_commands(&["true"]).await, hangar.site.launch(index).await);

    // One from before a restart, and one that a later epoch has replaced.
    let (_, forgotten) = stalled(&hangar, 0).await;
    hangar.kill().await;
    signal(forgotten.pid, Signal::KILL);
    hangar.start_again().await;
    is_refused(&hangar, &forgotten.token).await;
    let (turn, replaced) = stalled(&hangar, 1).await;
    signal(replaced.pid, Signal::KILL);
    turn.ended().await;
    let (turn, current) = stalled(&hangar, 2).await;
    is_refused(&hangar, &replaced.token).await;
    is_refused(&hangar, crate::support::TOKEN).await;
    hangar.with_token(&current.token).get("/v1/sessions").await.expect(401);
    fs::remove_file(&stall).unwrap();
    assert_eq!(turn.ended().await.text(), "[Exit code 0]");

    // One that has been used, and one that has expired.
    is_refused(&hangar, &current.token).await;
    session.output_of("true").await;
    hangar.site.write("machine/stall", "");
    hangar.session().await.submit_commands(&["true"]).await;
    let late = hangar.site.launch(3).await;
    hangar.site.database().execute("UPDATE workers SET expires_at = 0", []).unwrap();
    is_refused(&hangar, &late.token).await;
    signal(late.pid, Signal::KILL);
}

/// Takes a worker's place. It agrees to everything, and offers this as its changes.
async fn impersonate(Launch { url, token, .. }: Launch, offered: u64, parcel: Vec<u8>) {
    let mut request = format!("{}{PATH}", url.replace("http", "ws")).into_client_request().unwrap();
    request.headers_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    request.headers_mut().insert(VERSION_HEADER, VERSION.parse().unwrap());
    let stream = TcpStream::connect(url.replace("http://", "")).await.unwrap();
    let (mut socket, _) = tokio_tungstenite::client_async(request, stream).await.unwrap();
    while let Some(Ok(Message::Binary(message))) = socket.next().await {
        let Frame { id, json, .. } = Frame::decode(message).unwrap();
        let (answer, payload) = match serde_json::from_slice(&json).unwrap() {
            Request::Tool { .. } => (json!({ "Ok": "Done" }), &[][..]),
            Request::Collect(_) => (json!({ "bytes": offered }), &[][..]),
            Request::Download(_) => (Value::Null, &parcel[..]),
            _ => (Value::Null, &[][..]),
        };
        if id != NOTICE {
            socket.send(Message::Binary(Frame::encode(id, &json!({ "Ok": answer }), payload).unwrap())).await.ok();
        }
    }
}

#[tokio::test]
async fn what_a_worker_sends_is_checked_and_bounded() {
    let hangar = Site::new().with_workers(json!({})).serve().await;
    hangar.site.write("machine/stall", "");
    let entry = |name: &str| [&b"f\0"[..], &[name.len() as u8], &1_u64.to_be_bytes(), name.as_bytes(), b"x"].concat();
    let with = |name| [entry("fine"), entry(name)].concat();
    let cases = [
        (with("../escaped"), None, "WORKER_CHANGES_REFUSED", "inside the workspace"),
        (with(".git/hooks/pre-push"), None, "WORKER_CHANGES_REFUSED", "belongs to git"),
        (with("more"), Some(u64::MAX), "WORKER_LOST", "changeBytes"),
        (with("more"), Some(16), "WORKER_LOST", "other than it had offered"),
        (vec![0; 7 << 20], None, "WORKER_LOST", "more than it may"),
    ];
    for (index, (parcel, offered, code, why)) in cases.into_iter().enumerate() {
        let session = hangar.session().await;
        let turn = session.submit(r#"call [["write", {"path": "a", "content": ""}]]"#).await;
        tokio::spawn(impersonate(hangar.site.launch(index).await, offered.unwrap_or(parcel.len() as u64), parcel));
        let detail = turn.ended().await.is("failed").because(code);
        assert!(detail.contains(why), "{detail}");
        assert_eq!(hangar.site.files("var/state/workspaces"), [""; 0].map(std::path::PathBuf::from));
    }
    hangar.site.launches().iter().for_each(|launch| signal(launch.pid, Signal::KILL));
}
