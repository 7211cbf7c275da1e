//! What an operator can see: metrics, the supervision tree and logs.

use serde_json::Value;

use crate::support::model::reply::{INPUT_TOKENS, OUTPUT_TOKENS};
use crate::support::{Hangar, TOKEN, text};

const ACTORS: [&str; 5] = ["Store", "TranscriptMirror", "ClientPool", "SessionRegistry", "Session"];

#[tokio::test]
async fn every_actor_is_measured_by_type_and_never_by_session() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let turn = session.ask("hello").await;

    let metrics = hangar.metrics().await;

    for actor in ACTORS {
        for name in ["messages_total", "queue_seconds_count", "handle_seconds_count"] {
            let selector = format!("hangar_actor_{name}{{actor=\"{actor}\"}}");
            assert!(hangar.metric(&selector).await >= 1.0, "{selector}");
        }
        for name in ["mailbox_depth", "restarts_total"] {
            let series = format!("hangar_actor_{name}{{actor=\"{actor}\"}}");
            assert!(metrics.contains(&series), "{series}");
            hangar.metric_becomes(&series, 0.0).await;
        }
        let alive = format!("hangar_actors_alive{{actor=\"{actor}\"}}");
        assert_eq!(hangar.metric(&alive).await, 1.0, "{alive}");
    }
    assert!(!metrics.contains(&session.id) && !metrics.contains(&turn.id));
}

#[tokio::test]
async fn turns_tokens_and_requests_are_counted() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.say("hello").await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    session.abort().await;

    for (selector, value) in [
        (r#"hangar_turns_total{status="completed"}"#, 1),
        (r#"hangar_turns_total{status="aborted"}"#, 1),
        (r#"hangar_tokens_total{kind="input"}"#, INPUT_TOKENS),
        (r#"hangar_tokens_total{kind="output"}"#, OUTPUT_TOKENS),
        ("hangar_time_to_first_token_seconds_count", 1),
    ] {
        hangar.metric_becomes(selector, value as f64).await;
    }
    assert!(hangar.metric("hangar_http_requests_total").await >= 4.0);
}

#[tokio::test]
async fn the_tree_shows_each_actor_under_its_supervisor() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.say("hello").await;

    let root = hangar.get("/v1/actors").await.expect(200);

    assert_eq!(root["name"], "Root");
    let child = |name: &str| {
        let mut children = root["children"].as_array().unwrap().iter();
        children.find(|child| child["name"] == name).expect(name)
    };
    for name in &ACTORS[..4] {
        assert_eq!(child(name)["state"], "running");
        assert!(child(name)["messages"].as_u64() > Some(0));
        assert!(child(name)["lastFailure"].is_null());
    }
    assert_eq!(child("ClientPool")["children"][0]["name"], "Runtime");
    assert_eq!(child("SessionRegistry")["children"][0]["label"], *session.id);
}

#[tokio::test]
async fn logs_off_a_terminal_are_json_with_ids_and_without_prompts_or_tokens() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    let turn = session.ask("a private matter").await;
    let answer = hangar.post(&session.path("/turns"), serde_json::json!({})).await;
    hangar.terminate().await;

    let log = hangar.log();

    for line in log.lines() {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(!text(&entry["level"]).is_empty());
    }
    assert!(log.lines().any(|line| line.contains(&session.id) && line.contains(&turn.id)));
    assert!(log.contains(answer.header("x-request-id").expect("a request id")));
    assert!(!log.contains("a private matter") && !log.contains(TOKEN));
}
