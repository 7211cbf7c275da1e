//! How turns run, queue, join, stop and end.

use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use crate::support::model::reply::{INPUT_TOKENS, OUTPUT_TOKENS, numbered};
use crate::support::{Hangar, Reply, Site, text};

#[tokio::test]
async fn a_prompt_is_answered_and_the_next_one_remembers_it() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;

    let turn = session.ask("hello").await;
    assert_eq!(turn.is("completed").text(), "echo: hello");
    assert_eq!(turn.json["usage"]["inputTokens"], INPUT_TOKENS);
    assert_eq!(turn.json["usage"]["outputTokens"], OUTPUT_TOKENS);

    session.say("again").await;
    let request = hangar.model().asked("again").await;
    assert_eq!(request.said_by("user"), ["hello", "again"]);
    assert_eq!(request.said_by("assistant"), ["echo: hello"]);
}

#[tokio::test]
async fn followups_wait_and_run_in_order() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let first = session.submit("hold").await;
    let call = hangar.model().asked("hold").await;
    let second = session.submit("second").await;
    let third = session.submit("third").await;
    first.now().await.is("running");
    second.now().await.is("queued");

    call.release();

    assert_eq!(third.ended().await.text(), "echo: third");
    assert_eq!(second.now().await.text(), "echo: second");
    assert_eq!(hangar.model().prompts(), ["hold", "second", "third"]);
}

#[tokio::test]
async fn a_steer_joins_the_running_turn_ahead_of_the_queue() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let running = session.submit("hold").await;
    let call = hangar.model().asked("hold").await;
    let queued = session.submit("later").await;

    let steer = session.submit_with(json!({ "prompt": "use tabs", "mode": "steer" })).await;
    call.release();

    assert_eq!(steer.ended().await.is("completed").json["joinedTurnId"], *running.id);
    running.now().await.is("completed");
    queued.ended().await.is("completed");
    assert_eq!(hangar.model().prompts(), ["hold", "use tabs", "later"]);
    let lines = session.lines().await;
    assert_eq!(lines.iter().filter(|line| *line == "user: use tabs").count(), 1);
}

#[tokio::test]
async fn a_steer_with_nothing_to_join_is_an_ordinary_turn() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;

    let steer = session.submit_with(json!({ "prompt": "hi", "mode": "steer" })).await;

    let steer = steer.ended().await;
    assert_eq!(steer.is("completed").text(), "echo: hi");
    assert!(steer.json["joinedTurnId"].is_null());
}

#[tokio::test]
async fn an_interrupt_aborts_the_running_turn_and_goes_next() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let running = session.submit("hold").await;
    let call = hangar.model().asked("hold").await;
    let queued = session.submit("later").await;

    let urgent = session.submit_with(json!({ "prompt": "urgent", "mode": "interrupt" })).await;

    call.hung_up().await;
    running.ended().await.is("aborted");
    urgent.ended().await.is("completed");
    queued.ended().await.is("completed");
    assert_eq!(hangar.model().prompts(), ["hold", "urgent", "later"]);
}

#[tokio::test]
async fn a_cancelled_turn_never_reaches_the_model() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let running = session.submit("hold").await;
    let call = hangar.model().asked("hold").await;
    let regretted = session.submit("regretted").await;

    regretted.cancel().await.is("aborted");
    call.release();

    running.ended().await.is("completed");
    session.say("next").await;
    assert_eq!(hangar.model().prompts(), ["hold", "next"]);
}

#[tokio::test]
async fn abort_hangs_up_on_the_model_and_the_session_goes_on() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    assert!(session.abort().await.is_null());
    let turn = session.submit("hold").await;
    let call = hangar.model().asked("hold").await;

    let aborted = session.abort().await;

    assert_eq!(aborted["id"], *turn.id);
    assert_eq!(aborted["status"], "aborted");
    call.hung_up().await;
    assert_eq!(session.say("next").await, "echo: next");
}

#[tokio::test]
async fn a_turn_ends_once_however_an_abort_races_it() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let mut events = session.events().await;

    let mut ends = Vec::new();
    for round in 0..20 {
        let turn = session.submit(&format!("round {round}")).await;
        if round % 2 == 1 {
            hangar.model().asked(&format!("round {round}")).await;
        }
        session.abort().await;
        let status = turn.ended().await.json["status"].take();
        assert!(["aborted", "completed"].contains(&text(&status)), "{status}");
        ends.push(json!([turn.id, status]));
    }
    let last = session.ask("last").await;
    assert_eq!(last.text(), "echo: last");
    ends.push(json!([last.id, "completed"]));

    let announced: Vec<_> = (events.turns(ends.len()).await.iter())
        .filter(|event| event.name == "turn.finished")
        .map(|event| json!([event.data["turnId"], event.data["status"]]))
        .collect();
    assert_eq!(announced, ends);
}

#[tokio::test]
async fn a_busy_session_cannot_keep_the_only_slot_from_another() {
    let hangar = Hangar::configured(json!({ "limits": { "runningTurns": 1 } })).await;
    let (busy, other) = (hangar.session().await, hangar.session().await);
    busy.submit("hold").await;
    let call = hangar.model().asked("hold").await;
    busy.submit("busy 2").await;
    let last = busy.submit("busy 3").await;
    let waiting = other.submit("other").await;
    waiting.now().await.is("queued");

    call.release();

    last.ended().await.is("completed");
    assert_eq!(hangar.model().prompts(), ["hold", "other", "busy 2", "busy 3"]);
}

#[tokio::test]
async fn a_turn_aborted_while_it_waits_for_a_slot_leaks_none() {
    let hangar = Hangar::configured(json!({ "limits": { "runningTurns": 1 } })).await;
    let (busy, other) = (hangar.session().await, hangar.session().await);
    busy.submit("hold").await;
    let call = hangar.model().asked("hold").await;
    other.submit("regretted").await;

    assert_eq!(other.abort().await["status"], "aborted");
    call.release();

    busy.say("one").await;
    other.say("two").await;
    assert_eq!(hangar.model().prompts(), ["hold", "one", "two"]);
}

#[tokio::test]
async fn the_watchdog_ends_a_silent_turn() {
    let hangar = Hangar::configured(json!({ "limits": { "silenceSeconds": 2 } })).await;
    let session = hangar.session().await;

    session.ask("hold").await.is("failed").because("TURN_SILENT");

    hangar.model().asked("hold").await.hung_up().await;
    assert_eq!(session.say("next").await, "echo: next");
}

#[tokio::test]
async fn the_watchdog_spares_a_slow_turn_that_keeps_talking() {
    let hangar = Site::scripted(|_| Reply::numbered(35).paced(Duration::from_millis(100)))
        .config(json!({ "limits": { "silenceSeconds": 2 } }))
        .serve()
        .await;

    assert_eq!(hangar.session().await.say("go").await, numbered(35).concat());
}

#[tokio::test]
async fn a_client_that_leaves_does_not_stop_its_turn() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let request = hangar.request(Method::POST, &session.path("/turns?wait=true"));
    let client = tokio::spawn(request.json(&json!({ "prompt": "hold" })).send());
    let call = hangar.model().asked("hold").await;

    client.abort();
    assert!(client.await.unwrap_err().is_cancelled());
    let next = session.submit("next").await;
    call.release();

    next.ended().await.is("completed");
    assert_eq!(session.turns().await[0]["text"], "echo: hold");
}

#[tokio::test]
async fn an_unknown_agent_or_model_is_refused_by_name() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;

    for (path, body, code) in [
        ("/v1/sessions".into(), json!({ "agent": "nobody" }), "AGENT_UNKNOWN"),
        ("/v1/sessions".into(), json!({ "model": "nobody/x" }), "MODEL_UNKNOWN"),
        (session.path("/turns"), json!({ "prompt": "hi", "model": "nobody/x" }), "MODEL_UNKNOWN"),
    ] {
        let answer = hangar.post(&path, body).await;
        assert!((400..500).contains(&answer.status), "{}", answer.text);
        assert!(text(&answer.problem(answer.status, code)["detail"]).contains("nobody"));
    }
}
