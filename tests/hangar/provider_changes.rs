//! A conversation whose provider changes, or whose state in the runtime is spoilt.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Hangar, PROVIDER_KEY, Session, Site, Tap, process};

fn fake(settings: Value) -> Value {
    json!({ "models": { "providers": { "fake": settings } } })
}

async fn rebounds(session: &Session) -> usize {
    let events = session.events_after(0).await.turns(session.turns().await.len()).await;
    events.iter().filter(|event| event.name == "session.rebound").count()
}

/// Expects the model to be reminded of the first answer.
async fn recall(hangar: &Hangar, session: &Session, prompt: &str) {
    session.say(prompt).await;
    assert!(hangar.model().asked(prompt).await.mentions("echo: remember 42"), "{prompt}");
}

#[tokio::test]
async fn a_new_key_header_or_api_starts_a_new_runtime_session_and_keeps_the_conversation() {
    const NEW_KEY: &str = "sk-the-rotated-provider-key";
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.say("remember 42").await;
    let changes = [
        json!({}),
        json!({ "apiKey": NEW_KEY }),
        json!({ "headers": { "a": "b" } }),
        json!({ "api": "openai-responses" }),
    ];

    for (count, change) in changes.into_iter().enumerate() {
        hangar.site.reconfigure(fake(change));
        hangar.restart().await;
        recall(&hangar, &session, &format!("after change {count}")).await;
        assert_eq!(rebounds(&session).await, count);
    }

    let request = hangar.model().asked("after change 1").await;
    assert_eq!(request.header("authorization"), Some(&*format!("Bearer {NEW_KEY}")));
    hangar.site.assert_in_no_file(PROVIDER_KEY);
    hangar.site.assert_in_no_file(NEW_KEY);
}

#[tokio::test]
async fn a_key_from_the_environment_reaches_no_runtime_process() {
    let hangar = Site::new().env("MY_KEY", PROVIDER_KEY).config(fake(json!({ "apiKey": "${MY_KEY}" }))).serve().await;

    hangar.session().await.say("hello").await;

    let runtime = hangar.runtime_pid().await;
    assert!(![process::environment(runtime), process::arguments(runtime)].concat().concat().contains(PROVIDER_KEY));
}

#[tokio::test]
async fn spoilt_runtime_state_keeps_the_conversation() {
    let spoilers: [fn(&str) -> String; 4] = [
        |_| "\0not JSON\n".into(),
        |_| String::new(),
        |log| log.replace("echo: remember 42", "\n\0"),
        |log| log.split_inclusive('\n').take(1).collect(),
    ];
    let mut hangar = Hangar::start().await;
    for (index, spoil) in spoilers.into_iter().enumerate() {
        let session = hangar.session().await;
        session.say("remember 42").await;
        hangar.terminate().await;
        for log in hangar.site.event_logs("main") {
            fs::write(&log, spoil(&fs::read_to_string(&log).unwrap())).unwrap();
        }
        hangar.start_again().await;

        recall(&hangar, &session, &format!("after spoiler {index}")).await;
        assert_eq!(rebounds(&session).await, 1);
    }
}

#[tokio::test]
async fn a_torn_last_line_costs_the_runtime_nothing() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.say("remember 42").await;
    hangar.terminate().await;
    let log = hangar.site.event_logs("main").remove(0);
    fs::write(&log, fs::read_to_string(&log).unwrap() + r#"{"type":"user.mes"#).unwrap();

    hangar.start_again().await;
    recall(&hangar, &session, "once").await;
    hangar.restart().await;
    recall(&hangar, &session, "twice").await;

    assert_eq!(rebounds(&session).await, 0);
}

#[tokio::test]
async fn a_custom_providers_runtime_session_is_never_resumed_without_it() {
    let mut site = Site::new().env("COPILOT_GITHUB_TOKEN", "gho_token");
    let tap = Tap::install(&mut site);
    let mut hangar = site.serve().await;
    let session = hangar.session().await;
    session.say("remember 42").await;
    hangar.restart().await;
    session.say("resumed").await;

    let turn = session.submit_with(json!({ "prompt": "subscribed", "model": "github-copilot/gpt-test" })).await;
    turn.ended().await.is("completed");
    recall(&hangar, &session, "and back").await;

    let resumes = tap.calls("session.resume");
    assert!(matches!(&resumes[..], [one] if one["provider"]["baseUrl"].is_string()), "{resumes:?}");
    assert_eq!(rebounds(&session).await, 2);
}

#[tokio::test]
async fn the_seed_fits_a_small_context_window() {
    let models = json!([{ "id": "model", "contextWindow": 1_000_000 }, { "id": "small", "contextWindow": 8192 }]);
    let hangar = Hangar::configured(fake(json!({ "models": models }))).await;
    let session = hangar.session().await;
    for number in 0..8 {
        session.say(&format!("part {number}: {}", "word ".repeat(2000))).await;
    }

    let turn = session.submit_with(json!({ "prompt": "sum up", "model": "fake/small" })).await;

    turn.ended().await.is("completed");
    let request = hangar.model().asked("sum up").await;
    assert!(request.prompt().len() < 9000 && request.prompt().contains("echo: part 7"), "{}", request.prompt().len());
}
