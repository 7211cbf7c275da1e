//! `ask_user`: how a question is answered, and what it outlasts.

use serde_json::{Value, json};

use crate::support::process::{self, Signal};
use crate::support::{Hangar, text, until};

fn colours() -> Value {
    json!({ "question": "Which colour?", "choices": ["Red", "Blue"], "allowFreeform": false })
}

#[tokio::test]
async fn a_question_is_answered_through_its_endpoint_and_an_unusable_answer_is_refused() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let turn = session.call("ask_user", colours()).await;
    let path = format!("{}/answer", turn.wait_path());
    assert_eq!(hangar.list("/v1/questions?status=pending").await[0]["choices"], json!(["Red", "Blue"]));

    let refusal = hangar.post(&path, json!({ "answer": "green" })).await.problem(422, "ANSWER_UNUSABLE");
    assert_eq!(refusal["detail"], "the choices are 1. Red; 2. Blue");
    hangar.post(&path, json!({ "answer": "2" })).await.expect(200);

    assert_eq!(turn.ended().await.is("completed").text(), "Blue");
    hangar.post(&path, json!({ "answer": "blue" })).await.expect(200);
    hangar.post(&path, json!({ "answer": "red" })).await.problem(409, "ALREADY_SETTLED");
}

#[tokio::test]
async fn the_next_message_answers_a_question_and_returns_that_turn() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let asked = session.call("ask_user", colours()).await;
    hangar.post(&session.path("/turns"), json!({ "prompt": "3" })).await.problem(422, "ANSWER_UNUSABLE");

    let answered = session.ask("RED").await;

    assert_eq!((answered.id.as_str(), answered.is("completed").text()), (asked.id.as_str(), "Red"));
    assert_eq!(session.turns().await.len(), 1);
}

#[tokio::test]
async fn a_question_outlasts_a_killed_hangar() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.say("remember 42").await;
    let turn = session.call("ask_user", colours()).await;

    hangar.kill().await;
    hangar.start_again().await;
    let path = format!("{}/answer", turn.now().await.wait_path());
    for _ in 0..2 {
        hangar.post(&path, json!({ "answer": "blue" })).await.expect(200);
    }

    assert!(turn.ended().await.is("completed").text().contains(r#""result":"Blue""#));
    let requests = hangar.model().requests();
    assert!(requests.len() == 3 && requests[2].mentions("remember 42"));
    assert_eq!(session.lines().await.iter().filter(|line| *line == "tool: Blue").count(), 1);
}

#[tokio::test]
async fn a_question_outlasts_a_killed_runtime_even_in_a_first_turn() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let turn = session.call("ask_user", colours()).await;

    process::signal(hangar.runtime_pid().await, Signal::KILL);
    until("the turn is parked", async || hangar.log().contains("parked a waiting turn")).await;
    turn.now().await.is("waiting");

    let answer = session.say("1").await;
    assert!(answer.contains(r#""result":"Red""#) && answer.contains("Which colour?"), "{answer}");
}

#[tokio::test]
async fn a_waiting_turn_holds_no_slot_gives_back_its_seat_and_does_not_delay_shutdown() {
    let limits = json!({ "runningTurns": 1, "shutdownGraceSeconds": 3600, "silenceSeconds": 3600 });
    let pool = json!({ "maxProcesses": 1, "sessionsPerProcess": 1, "idleSeconds": 0.3 });
    let mut hangar = Hangar::configured(json!({ "limits": limits, "runtime": { "pool": pool } })).await;
    let session = hangar.session().await;
    let turn = session.call("ask_user", colours()).await;

    assert_eq!(hangar.session().await.say("meanwhile").await, "echo: meanwhile");
    hangar.session().await.call("ask_user", colours()).await.is("waiting");
    hangar.restart().await;

    turn.now().await.is("waiting");
    assert!(session.say("red").await.contains("Red"));
}

#[tokio::test]
async fn abort_and_timeout_cancel_a_question() {
    let agents = json!({ "entries": { "hasty": { "tools": { "questionTimeoutSeconds": 0.1 } } } });
    let mut hangar = Hangar::configured(json!({ "agents": agents })).await;
    let session = hangar.session().await;
    for restart in [false, true] {
        let turn = session.call("ask_user", colours()).await;
        if restart {
            hangar.restart().await;
        }
        assert_eq!(session.abort().await["status"], "aborted");
        assert_eq!(hangar.get(&turn.wait_path()).await.json()["status"], "cancelled");
    }
    assert_eq!(session.say("still there?").await, "echo: still there?");

    let hasty = hangar.session_with(json!({ "agent": "hasty" })).await;
    let mut events = hasty.events().await;
    hasty.call("ask_user", colours()).await;
    let ending = events.turns(1).await.pop().unwrap().data;
    assert!(text(&ending["text"]).starts_with("No answer: nobody responded in time"), "{ending}");
}
