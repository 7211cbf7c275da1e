//! The two ways to a model: a custom provider behind Hangar's proxy, and the Copilot subscription.

use serde_json::json;

use crate::support::{Hangar, PROVIDER_KEY, Reply, Site, Tap, deltas, process, text};

fn subscription() -> Site {
    Site::new().config(json!({ "agents": { "defaults": { "model": "github-copilot/gpt-test" } } }))
}

#[tokio::test]
async fn the_proxy_adds_the_key_and_headers_which_the_runtime_never_sees() {
    let fake = json!({ "headers": { "X-Team": "secret-header" } });
    let mut site = Site::new().config(json!({ "models": { "providers": { "fake": fake } } }));
    let tap = Tap::install(&mut site);
    let hangar = site.serve().await;

    hangar.session().await.say("hello").await;

    let request = hangar.model().request(0).await;
    assert_eq!(request.path, "/v1/chat/completions");
    assert_eq!(request.json()["model"], "model");
    assert_eq!(request.header("authorization"), Some(&*format!("Bearer {PROVIDER_KEY}")));
    assert_eq!(request.header("x-team"), Some("secret-header"));
    assert_eq!(tap.calls("session.create").len(), 1);
    for secret in [PROVIDER_KEY, "secret-header", &hangar.model().base_url()] {
        assert!(!tap.frames().contains(secret), "the runtime was told {secret}");
    }
    hangar.site.assert_in_no_file(PROVIDER_KEY);
}

#[tokio::test]
async fn a_proxy_route_is_open_only_during_its_sessions_turn_and_only_for_the_apis_paths() {
    let mut site = Site::new();
    let tap = Tap::install(&mut site);
    let hangar = site.serve().await;
    let (idle, busy) = (hangar.session().await, hangar.session().await);
    idle.say("hello").await;
    let turn = busy.submit("hold").await;
    let call = hangar.model().asked("hold").await;
    let created = tap.calls("session.create");
    let route = |index: usize| hangar.at(text(&created[index]["provider"]["baseUrl"]));
    let status = async |index, path| {
        let body = json!({ "messages": [{ "role": "user", "content": "direct" }] });
        route(index).post(path, body).await.status
    };

    assert_eq!(status(1, "/chat/completions").await, 200);
    assert!((400..500).contains(&status(1, "/files").await));
    assert!((400..500).contains(&status(0, "/chat/completions").await));
    call.release();
    turn.ended().await.is("completed");
    assert!((400..500).contains(&status(1, "/chat/completions").await));

    assert_eq!(hangar.model().prompts(), ["hello", "hold", "direct"]);
}

#[tokio::test]
async fn the_proxy_passes_a_delta_on_before_the_reply_has_ended() {
    let hangar = Site::scripted(|_| Reply::numbered(2).held_after(1)).serve().await;
    let session = hangar.session().await;
    let mut stream = session.events().await;

    let turn = session.submit("go").await;

    assert_eq!(deltas(&stream.through("message.delta").await), ["[0]"]);
    hangar.model().request(0).await.release();
    assert_eq!(turn.ended().await.text(), "[0][1]");
}

#[tokio::test]
async fn the_proxy_reuses_its_connections() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;

    for _ in 0..10 {
        session.say("hello").await;
    }

    let mut ports: Vec<_> = hangar.model().requests().iter().map(|r| r.port).collect();
    ports.sort_unstable();
    ports.dedup();
    assert!(ports.len() <= 3, "ten calls took {} connections", ports.len());
}

#[tokio::test]
async fn a_subscription_turn_carries_the_token_from_the_environment() {
    const GITHUB_TOKEN: &str = "gho_subscription_token";
    let hangar = subscription().env("COPILOT_GITHUB_TOKEN", GITHUB_TOKEN).serve().await;

    let answer = hangar.session().await.say("hello").await;

    assert!(answer.starts_with("echo: hello"), "{answer}");
    let request = hangar.model().request(0).await;
    assert_eq!(request.path, "/chat/completions");
    assert_eq!(request.json()["model"], "gpt-test");
    assert_eq!(request.header("authorization"), Some(&*format!("Bearer {GITHUB_TOKEN}")));
    assert!(!process::arguments(hangar.runtime_pid().await).concat().contains(GITHUB_TOKEN));
    hangar.site.assert_in_no_file(GITHUB_TOKEN);
}

#[tokio::test]
async fn the_subscription_and_a_custom_provider_never_share_a_process() {
    let hangar = subscription().env("COPILOT_GITHUB_TOKEN", "gho_token").serve().await;

    hangar.session().await.say("subscribed").await;
    hangar.session_with(json!({ "model": "fake/model" })).await.say("custom").await;

    let offline = |pid: &u32| process::environment(*pid).contains(&"COPILOT_OFFLINE=true".into());
    let mut modes: Vec<_> = hangar.runtime_pids().await.iter().map(offline).collect();
    modes.sort_unstable();
    assert_eq!(modes, [false, true]);
}

#[tokio::test]
async fn with_no_credential_a_subscription_turn_says_how_to_get_one() {
    let hangar = subscription().listen().await;

    let turn = hangar.session().await.ask("hello").await;

    assert!(turn.is("failed").because("COPILOT_AUTH_MISSING").contains("COPILOT_GITHUB_TOKEN"));
    assert!(hangar.model().requests().is_empty());
}
