//! What an agent and a turn may choose about the model, and how that reaches the runtime.

use serde_json::{Value, json};

use crate::support::{Hangar, PROVIDER_KEY, Reply, Site, Tap, until};

#[tokio::test]
async fn effort_comes_from_the_turn_or_the_agent_and_does_not_linger() {
    let entries = json!({ "plain": { "thinkingDefault": "off" }, "keen": { "thinkingDefault": "max" } });
    let agents = json!({ "defaults": { "reasoningEffort": "low" }, "entries": entries });
    let hangar = Hangar::configured(json!({ "agents": agents })).await;

    for (agent, usual) in [("main", json!("low")), ("keen", json!("xhigh")), ("plain", Value::Null)] {
        let session = hangar.session_with(json!({ "agent": agent })).await;
        for (asked, sent) in [(Value::Null, &usual), (json!("high"), &json!("high")), (Value::Null, &usual)] {
            session
                .submit_with(json!({ "prompt": "hi", "reasoningEffort": asked }))
                .await
                .ended()
                .await
                .is("completed");
            assert_eq!(&hangar.model().requests().pop().unwrap().json()["reasoning_effort"], sent, "{agent}");
        }
    }
}

#[tokio::test]
async fn an_agents_limits_compaction_and_telemetry_reach_the_runtime() {
    let tuned = json!({
        "contextTokens": 50_000,
        "maxTokens": 1000,
        "enableSessionTelemetry": true,
        "infiniteSessionConfig": { "backgroundCompactionThreshold": 0.5 },
    });
    let mut site = Site::new().config(json!({ "agents": { "entries": { "tuned": tuned } } })).env("GH_TOKEN", "gho_a");
    let tap = Tap::install(&mut site);
    let hangar = site.serve().await;

    for (agent, model) in [("main", "fake/model"), ("tuned", "fake/model"), ("tuned", "github-copilot/gpt-test")] {
        hangar.session_with(json!({ "agent": agent, "model": model })).await.say("hi").await;
    }

    let [usual, custom, subscribed] = &tap.calls("session.create")[..] else { panic!("{}", tap.frames()) };
    assert_eq!([&usual["enableSessionTelemetry"], &custom["enableSessionTelemetry"]], [false, true]);
    assert_eq!(custom["infiniteSessions"]["backgroundCompactionThreshold"], 0.5);
    assert_eq!([&custom["provider"]["maxPromptTokens"], &custom["provider"]["maxOutputTokens"]], [49_000, 1000]);
    assert_eq!(subscribed["modelCapabilities"]["limits"]["max_prompt_tokens"], 49_000);
}

#[tokio::test]
async fn a_model_object_outlasts_a_restart_and_its_headers_are_never_in_the_clear() {
    const HEADER: &str = "a-header-for-this-turn-alone";
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    let model = json!({ "provider": "fake", "id": "other", "headers": { "X-Team": HEADER } });
    let queued = session.submit_with(json!({ "prompt": "hi", "model": model })).await;

    hangar.kill().await;
    hangar.start_again().await;

    assert_eq!(queued.ended().await.is("completed").json["model"], "fake/other");
    let request = hangar.model().request(1).await;
    assert_eq!(request.json()["model"], "other");
    assert_eq!(request.header("x-team"), Some(HEADER));
    assert_eq!(request.header("authorization"), Some(&*format!("Bearer {PROVIDER_KEY}")));
    hangar.site.assert_in_no_file(HEADER);
}

#[tokio::test]
async fn a_model_object_is_checked_and_cannot_open_another_private_address() {
    let (hangar, elsewhere) = (Hangar::start().await, Site::new());
    let (session, url) = (hangar.session().await, elsewhere.model.base_url());
    for (model, cause) in [
        (json!({ "provider": "new", "id": "m", "baseUrl": url }), "`api`"),
        (json!({ "provider": "openai", "id": "m", "baseUrl": url, "api": "ollama" }), "reserved"),
        (json!({ "provider": "fake", "id": "m", "api": "smoke-signals" }), "smoke-signals"),
        (json!({ "provider": "fake", "id": "m", "apikey": "x" }), "apikey"),
        (json!({ "provider": "fake", "id": "m", "headers": "Bearer x" }), "a string, where a map"),
    ] {
        let refused = hangar.post(&session.path("/turns"), json!({ "prompt": "hi", "model": model })).await;
        assert!(refused.problem(400, "INVALID_REQUEST").to_string().contains(cause), "{}", refused.text);
    }

    let moved = json!({ "prompt": "hi", "model": { "provider": "fake", "id": "m", "baseUrl": url } });

    session.submit_with(moved).await.ended().await.is("failed").because("ADDRESS_REFUSED");
    assert!(elsewhere.model.requests().is_empty());
}

#[tokio::test]
async fn an_answer_that_the_output_limit_cut_is_whole_and_apart_from_what_came_before() {
    let site = Site::scripted(|request| match request.said_by("assistant").last().map(|said| &**said) {
        None => Reply::text("Before the steer.").held(),
        Some("Before the steer.") => Reply::text("One, t").out_of_tokens(),
        Some("One, t") => Reply::text("wo, th").out_of_tokens(),
        _ => Reply::text("ree."),
    });
    let hangar = site.serve().await;
    let session = hangar.session().await;
    let turn = session.submit("begin").await;
    let held = hangar.model().request(0).await;
    session.submit_with(json!({ "prompt": "count", "mode": "steer" })).await;
    until("the steer to join", async || session.lines().await.len() == 2).await;

    held.release();

    assert_eq!(turn.ended().await.is("completed").text(), "One, two, three.");
}

#[tokio::test]
async fn an_output_limit_too_small_for_claude_is_named() {
    let models = json!([{ "id": "claude-sonnet-4.5", "maxTokens": 500 }]);
    let providers = json!({ "fake": { "api": "anthropic-messages", "models": models } });
    let hangar = Hangar::configured(json!({ "models": { "providers": providers } })).await;
    let session = hangar.session_with(json!({ "model": "fake/claude-sonnet-4.5" })).await;

    assert!(session.ask("hi").await.is("failed").because("INVALID_REQUEST").contains("`maxTokens`"));
}
