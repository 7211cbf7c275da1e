//! What survives when Hangar or a runtime is killed, hangs, or loses its state.

use std::fs;

use serde_json::json;

use crate::support::process::{self, Signal};
use crate::support::{Hangar, Site, Tap, stored_ids, text, until};

#[tokio::test]
async fn after_sigkill_queued_turns_run_and_the_conversation_and_its_stream_go_on() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    let mut stream = session.events().await;
    session.say("remember 42").await;
    let mut seen = stream.turns(1).await;
    let running = session.submit("hold").await;
    hangar.model().asked("hold").await;
    seen.extend(stream.through("message").await);
    let queued = session.submit("queued").await;

    hangar.kill().await;
    seen.extend(stream.rest().await);
    hangar.start_again().await;

    running.ended().await.is("interrupted").because("TURN_INTERRUPTED");
    assert_eq!(queued.ended().await.is("completed").text(), "echo: queued");
    assert_eq!(hangar.model().prompts(), ["remember 42", "hold", "queued"]);
    assert!(hangar.model().asked("queued").await.mentions("echo: remember 42"));
    assert_eq!(
        session.lines().await,
        ["user: remember 42", "assistant: echo: remember 42", "user: hold", "user: queued", "assistant: echo: queued",]
    );
    let cursor = stored_ids(&seen).pop().unwrap();
    seen.extend(session.events_after(cursor).await.turns(2).await);
    let whole = session.events_after(0).await.turns(3).await;
    assert_eq!(stored_ids(&seen), stored_ids(&whole));
}

#[tokio::test]
async fn no_child_outlives_a_killed_hangar() {
    let mut hangar = Hangar::configured(json!({ "agents": { "entries": { "other": {} } } })).await;
    // A stopped runtime cannot notice that its input has closed.
    let stopped = hangar.runtime_pid().await;
    let session = hangar.session_with(json!({ "agent": "other" })).await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    let children = process::descendants(hangar.pid());
    assert!(children.len() >= 2 && children.contains(&stopped), "{children:?}");
    process::signal(stopped, Signal::STOP);

    hangar.kill().await;

    until("every child to die", async || !children.iter().any(|&pid| process::is_alive(pid))).await;
}

#[tokio::test]
async fn a_killed_runtime_costs_only_the_turns_running_on_it() {
    let hangar = Hangar::configured(json!({ "agents": { "entries": { "other": {} } } })).await;
    let doomed = hangar.runtime_pid().await;
    let (busy, idle) = (hangar.session().await, hangar.session().await);
    let elsewhere = hangar.session_with(json!({ "agent": "other" })).await;
    busy.say("remember 42").await;
    idle.say("remember 43").await;
    let running = busy.submit("hold here").await;
    let queued = busy.submit("queued").await;
    let unaffected = elsewhere.submit("hold elsewhere").await;
    hangar.model().asked("hold here").await;
    let call = hangar.model().asked("hold elsewhere").await;

    process::signal(doomed, Signal::KILL);

    running.ended().await.is("interrupted").because("RUNTIME_CRASHED");
    queued.ended().await.is("completed");
    assert!(hangar.model().asked("queued").await.mentions("echo: remember 42"));
    idle.say("awake?").await;
    assert!(hangar.model().asked("awake?").await.mentions("echo: remember 43"));
    call.release();
    unaffected.ended().await.is("completed");
}

#[tokio::test]
async fn a_crash_in_the_very_first_turn_does_not_lose_its_prompt() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let turn = session.submit("hold this thought").await;
    hangar.model().asked("hold this thought").await;

    process::signal(hangar.runtime_pid().await, Signal::KILL);

    turn.ended().await.is("interrupted");
    session.say("go on").await;
    assert!(hangar.model().asked("go on").await.mentions("hold this thought"));
}

#[tokio::test]
async fn a_hung_runtime_is_killed_and_replaced() {
    let hangar = Hangar::configured(json!({ "runtime": { "pool": { "hangSeconds": 2 } } })).await;
    let session = hangar.session().await;
    session.say("hello").await;
    let turn = session.submit("hold").await;
    hangar.model().asked("hold").await;
    let hung = hangar.runtime_pid().await;

    process::signal(hung, Signal::STOP);

    turn.ended().await.is("interrupted").because("RUNTIME_CRASHED");
    until("the hung runtime to die", async || !process::is_alive(hung)).await;
    assert_eq!(session.say("next").await, "echo: next");
}

#[tokio::test]
async fn a_session_that_keeps_crashing_the_runtime_is_set_apart_and_then_rebuilt() {
    let mut site = Site::new();
    let tap = Tap::install(&mut site);
    let mut hangar = site.serve().await;
    let (poisoned, neighbour) = (hangar.session().await, hangar.session().await);
    poisoned.say("hello").await;
    tap.withhold_resumes_of(text(&tap.calls("session.create")[0]["sessionId"]));
    hangar.restart().await;
    let troubled = poisoned.submit("again").await;
    process::signal(tap.stuck_process(0).await, Signal::KILL);
    let second = tap.stuck_process(1).await;
    let innocent = neighbour.submit("hold").await;
    let call = hangar.model().asked("hold").await;

    process::signal(second, Signal::KILL);
    process::signal(tap.stuck_process(2).await, Signal::KILL);

    troubled.ended().await.is("completed");
    assert!(hangar.model().asked("again").await.mentions("echo: hello"));
    call.release();
    innocent.ended().await.is("completed");
}

#[tokio::test]
async fn a_session_whose_runtime_state_is_lost_is_rebound_and_seeded_from_its_transcript() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.say("remember 42").await;
    hangar.terminate().await;
    let old = hangar.site.event_logs("main").pop().expect("the runtime's state");
    assert!(!old.to_str().unwrap().contains(&session.id), "the runtime has Hangar's id");

    fs::remove_dir_all(old.parent().unwrap()).unwrap();
    hangar.start_again().await;
    session.say("which number?").await;

    assert!(hangar.model().asked("which number?").await.mentions("echo: remember 42"));
    let events = session.events_after(0).await.turns(2).await;
    assert_eq!(events.iter().filter(|e| e.name == "session.rebound").count(), 1);
    let lines = session.lines().await;
    assert_eq!((lines.len(), &*lines[2]), (4, "user: which number?"), "{lines:?}");

    hangar.restart().await;
    session.say("still there?").await;
    assert!(hangar.model().asked("still there?").await.mentions("echo: remember 42"));
    assert_eq!(hangar.site.event_logs("main").len(), 1, "the new binding was not kept");
}
