//! A panic in any actor is survived, counted and shown.

use serde_json::json;

use crate::support::{Hangar, process, text, until};

async fn fragile() -> Hangar {
    Hangar::configured(json!({ "gateway": { "faultInjection": true } })).await
}

async fn survives_a_panic_at_rest(name: &str) -> Hangar {
    let hangar = fragile().await;
    let session = hangar.session().await;
    session.say("before").await;

    hangar.crash(name).await;

    assert_eq!(session.say("after").await, "echo: after");
    assert!(hangar.model().asked("after").await.mentions("echo: before"));
    assert_eq!(
        session.lines().await,
        ["user: before", "assistant: echo: before", "user: after", "assistant: echo: after"]
    );
    assert_eq!(hangar.session().await.say("new").await, "echo: new");
    hangar
}

/// Returns how the running turn ended. The one queued behind it must complete.
async fn survives_a_panic_in_a_turn(name: &str) -> String {
    let hangar = fragile().await;
    let session = hangar.session().await;
    session.say("hello").await;
    let running = session.submit("hold").await;
    let call = hangar.model().asked("hold").await;
    let queued = session.submit("queued").await;

    hangar.crash(name).await;
    call.release();

    assert_eq!(queued.ended().await.is("completed").text(), "echo: queued");
    assert_eq!(hangar.model().prompts(), ["hello", "hold", "queued"]);
    text(&running.now().await.json["status"]).into()
}

async fn shows_one_failure(hangar: &Hangar, name: &str) {
    let actor = hangar.actor(name).await;
    assert_eq!(actor["restarts"], 1, "{actor}");
    assert!(!text(&actor["lastFailure"]["message"]).is_empty());
    assert!(!actor["lastFailure"]["at"].is_null());
}

#[tokio::test]
async fn the_store_survives_a_panic() {
    shows_one_failure(&survives_a_panic_at_rest("Store").await, "Store").await;
    assert_eq!(survives_a_panic_in_a_turn("Store").await, "completed");
}

#[tokio::test]
async fn the_mirror_survives_a_panic() {
    let name = "TranscriptMirror";
    shows_one_failure(&survives_a_panic_at_rest(name).await, name).await;
    assert_eq!(survives_a_panic_in_a_turn(name).await, "completed");
}

#[tokio::test]
async fn the_pool_survives_a_panic_and_leaks_no_process() {
    let hangar = survives_a_panic_at_rest("ClientPool").await;
    shows_one_failure(&hangar, "ClientPool").await;
    until("every live runtime to be in the tree", async || {
        let known = hangar.runtime_pids().await;
        let mut children = process::descendants(hangar.pid()).into_iter();
        children.all(|pid| known.contains(&pid) || !process::is_alive(pid))
    })
    .await;
    let status = survives_a_panic_in_a_turn("ClientPool").await;
    assert!(["completed", "interrupted"].contains(&&*status), "{status}");
}

#[tokio::test]
async fn the_registry_survives_a_panic() {
    let name = "SessionRegistry";
    shows_one_failure(&survives_a_panic_at_rest(name).await, name).await;
    let status = survives_a_panic_in_a_turn(name).await;
    assert!(["completed", "interrupted"].contains(&&*status), "{status}");
}

#[tokio::test]
async fn a_session_survives_a_panic() {
    survives_a_panic_at_rest("Session").await;
    assert_eq!(survives_a_panic_in_a_turn("Session").await, "interrupted");
}

#[tokio::test]
async fn a_panic_in_a_runtime_actor_ends_its_process_and_the_next_turn_gets_another() {
    let hangar = fragile().await;
    let session = hangar.session().await;
    session.say("hello").await;
    let turn = session.submit("hold").await;
    hangar.model().asked("hold").await;
    let pid = hangar.runtime_pid().await;

    hangar.crash("Runtime").await;

    turn.ended().await.is("interrupted");
    until("the process to end", async || !process::is_alive(pid)).await;
    assert_eq!(session.say("next").await, "echo: next");
}

#[tokio::test]
async fn nobody_can_make_an_actor_panic_unless_that_is_switched_on() {
    let hangar = Hangar::start().await;
    let id = hangar.actor("Store").await["id"].to_string();

    let path = format!("/v1/actors/{}/panic", id.trim_matches('"'));
    let answer = hangar.post(&path, json!({})).await;

    assert!([403, 404].contains(&answer.status), "{}", answer.text);
    assert_eq!(hangar.actor("Store").await["restarts"], 0);
}
