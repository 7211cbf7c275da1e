//! How sessions share runtime processes, and when a process or a session is let go.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Hangar, process, until};

async fn with_pool(pool: Value) -> Hangar {
    Hangar::configured(json!({
        "runtime": { "pool": pool },
        "agents": { "entries": { "other": {} } },
    }))
    .await
}

#[tokio::test]
async fn the_first_turn_finds_a_warm_process() {
    let hangar = Hangar::start().await;
    let warm = hangar.runtime_pid().await;

    hangar.session().await.say("hello").await;

    assert_eq!(hangar.runtime_pids().await, [warm]);
    assert_eq!(hangar.metric("hangar_pool_spawns_total").await, 1.0);
}

#[tokio::test]
async fn racing_sessions_of_a_cold_agent_start_one_process() {
    let hangar = with_pool(json!({})).await;
    hangar.runtime_pid().await;
    let sessions = (0..8).map(|_| hangar.session_with(json!({ "agent": "other" })));
    let sessions = join_all(sessions).await;

    join_all(sessions.iter().map(|session| session.say("hello"))).await;

    assert_eq!(hangar.metric("hangar_pool_spawns_total").await, 2.0);
    assert_eq!(hangar.metric("hangar_pool_processes").await, 2.0);
    assert_eq!(hangar.metric("hangar_pool_sessions").await, 8.0);
}

#[tokio::test]
async fn a_full_process_gets_a_sibling() {
    let hangar = with_pool(json!({ "sessionsPerProcess": 2 })).await;

    for prompt in ["hold 1", "hold 2", "hold 3"] {
        hangar.session().await.submit(prompt).await;
        hangar.model().asked(prompt).await;
    }

    assert_eq!(hangar.runtime_pids().await.len(), 2);
}

#[tokio::test]
async fn a_full_pool_makes_room_by_unloading_idle_sessions() {
    let hangar = with_pool(json!({ "maxProcesses": 1, "sessionsPerProcess": 1 })).await;
    let first = hangar.session().await;
    first.say("remember 42").await;

    hangar.session().await.say("same agent").await;
    hangar.session_with(json!({ "agent": "other" })).await.say("another agent").await;
    first.say("back").await;

    assert!(hangar.model().asked("back").await.mentions("echo: remember 42"));
    hangar.metric_becomes("hangar_pool_processes", 1.0).await;
    hangar.metric_becomes("hangar_pool_sessions", 1.0).await;
}

#[tokio::test]
async fn a_turn_waits_for_room_when_every_session_in_the_pool_is_busy() {
    let hangar = with_pool(json!({ "maxProcesses": 1, "sessionsPerProcess": 1 })).await;
    let busy = hangar.session().await.submit("hold").await;
    let call = hangar.model().asked("hold").await;
    let waiting = hangar.session().await.submit("patient").await;

    call.release();

    busy.ended().await.is("completed");
    waiting.ended().await.is("completed");
    assert_eq!(hangar.metric("hangar_pool_spawns_total").await, 1.0);
}

#[tokio::test]
async fn an_idle_session_is_unloaded_and_resumed_on_demand() {
    let hangar = with_pool(json!({ "idleSeconds": 1 })).await;
    let session = hangar.session().await;
    let mut stream = session.events().await;
    session.say("one").await;

    hangar.metric_becomes("hangar_pool_sessions", 0.0).await;
    session.say("two").await;

    assert_eq!(hangar.model().asked("two").await.said_by("user"), ["one", "two"]);
    let events = stream.turns(2).await;
    assert_eq!(events[..5].len(), events[5..].len(), "a resume doubled events: {events:?}");
}

async fn is_drained_and_replaced(pool: Value) {
    let hangar = with_pool(pool).await;
    let session = hangar.session().await;
    let turn = session.submit("hold").await;
    let call = hangar.model().asked("hold").await;
    let old = hangar.runtime_pids().await;
    let spawns = hangar.metric("hangar_pool_spawns_total").await;

    until("new sessions to go to a new process", async || {
        hangar.session().await.say("hello").await;
        hangar.metric("hangar_pool_spawns_total").await > spawns
    })
    .await;
    call.release();

    turn.ended().await.is("completed");
    until("the old process to end", async || !old.iter().any(|&pid| process::is_alive(pid))).await;
    session.say("next").await;
    assert!(hangar.model().asked("next").await.mentions("echo: hold"));
}

#[tokio::test]
async fn a_process_that_is_too_old_finishes_its_turn_and_is_replaced() {
    is_drained_and_replaced(json!({ "maxAgeSeconds": 1, "sessionsPerProcess": 10_000 })).await;
}

#[tokio::test]
async fn a_process_that_is_too_large_finishes_its_turn_and_is_replaced() {
    let pool = json!({ "maxMemoryBytes": 1 << 20, "sessionsPerProcess": 10_000 });
    is_drained_and_replaced(pool).await;
}
