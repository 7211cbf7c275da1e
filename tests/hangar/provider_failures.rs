//! A custom provider that refuses, fails or breaks off.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Hangar, PROVIDER_KEY, Reply, Site};

/// Left to its own retries, the runtime takes over twenty seconds.
const PROMPTLY: Duration = Duration::from_secs(12);

fn complaint(status: u16, words: &str) -> Reply {
    Reply::status(status, json!({ "error": { "message": format!("{words}, for {PROVIDER_KEY}") } }))
}

/// Answers the prompt `fail` with `reply`. Expects a prompt error after so many calls, the same from a side question,
/// and a session that goes on.
async fn fails(api: &str, reply: fn() -> Reply, code: &str, cause: &str, calls: usize) {
    let site =
        Site::scripted(move |request| if request.prompt().ends_with("fail") { reply() } else { Reply::text("fine") });
    let hangar = site.config(json!({ "models": { "providers": { "fake": { "api": api } } } })).serve().await;
    let session = hangar.session().await;
    let began = Instant::now();

    let error = session.ask("fail").await.is("failed").because(code);

    assert!(began.elapsed() < PROMPTLY, "{error} took {:?}", began.elapsed());
    assert!(error.contains("provider fake") && error.contains(cause), "{cause} in {error}");
    assert_eq!(hangar.model().requests().len(), calls, "{error}");
    let aside = session.ask("/btw fail").await.is("failed").because(code);
    assert!(aside.contains(cause), "{cause} in {aside}");
    assert_eq!(session.say("next").await, "fine");
    hangar.site.assert_in_no_file(PROVIDER_KEY);
}

#[tokio::test]
async fn what_cannot_pass_is_not_tried_again() {
    let api = "openai-completions";
    fails(api, || complaint(401, "bad key"), "PROVIDER_UNAUTHORIZED", "401 Unauthorized: bad key", 1).await;
    fails(api, || complaint(404, "no such model"), "PROVIDER_ERROR", "404 Not Found: no such model", 1).await;
    fails(api, || complaint(400, "no tools"), "PROVIDER_ERROR", "400 Bad Request: no tools", 1).await;
    fails(api, || complaint(429, "insufficient_quota"), "PROVIDER_LIMITED", "insufficient_quota", 1).await;
    fails(api, || complaint(429, "slow").header("retry-after", "3600"), "PROVIDER_LIMITED", "3600 seconds", 1).await;
}

#[tokio::test]
async fn what_may_pass_is_tried_again_briefly() {
    fails("openai-responses", || complaint(429, "slow"), "PROVIDER_LIMITED", "429 Too Many Requests: slow", 3).await;
    fails("ollama", || Reply::status(500, json!({ "error": "no memory" })), "PROVIDER_ERROR", "Error: no memory", 3)
        .await;
    fails("anthropic-messages", || complaint(529, "busy"), "PROVIDER_ERROR", "529: busy", 3).await;
}

async fn a_broken_stream_is_named(api: &str) {
    fails(api, || Reply::numbered(3).cut_after(1), "PROVIDER_ERROR", "cut its reply short", 2).await;
    fails(api, || Reply::numbered(3).ended_after(1), "PROVIDER_ERROR", "cut its reply short", 2).await;
    let echo = || Reply::numbered(3).error_after(1, format!("lost {PROVIDER_KEY}"));
    fails(api, echo, "PROVIDER_ERROR", "lost [secret]", 2).await;
}

#[tokio::test]
async fn a_broken_stream_of_completions_is_named() {
    a_broken_stream_is_named("openai-completions").await;
}

#[tokio::test]
async fn a_broken_stream_of_responses_is_named() {
    a_broken_stream_is_named("openai-responses").await;
}

#[tokio::test]
async fn a_broken_stream_of_messages_is_named() {
    a_broken_stream_is_named("anthropic-messages").await;
}

#[tokio::test]
async fn a_web_page_is_not_taken_for_an_answer() {
    let page = || Reply::status(200, json!("<html>")).header("content-type", "text/html");
    fails("openai-completions", page, "PROVIDER_ERROR", "text/html", 2).await;
}

#[tokio::test]
async fn a_turn_outlasts_a_short_wait_and_one_cut_stream() {
    let calls = AtomicUsize::new(0);
    let site = Site::scripted(move |_| match calls.fetch_add(1, Ordering::Relaxed) {
        0 => complaint(429, "slow").header("retry-after", "3"),
        1 => Reply::numbered(3).cut_after(1),
        _ => Reply::numbered(3),
    });
    let hangar = site.serve().await;
    let session = hangar.session().await;
    let began = Instant::now();

    session.say("hello").await;

    assert!(began.elapsed() >= Duration::from_secs(3));
    assert_eq!(session.lines().await, ["user: hello", "assistant: [0][1][2]"]);
}

#[tokio::test]
async fn the_runtime_still_recovers_from_a_prompt_that_is_too_long() {
    let refusals = AtomicUsize::new(0);
    let site = Site::scripted(move |request| {
        let message =
            "This model's maximum context length is 4096 tokens. However, your messages resulted in 5000 tokens.";
        if request.prompt() == "overflow" && refusals.fetch_add(1, Ordering::Relaxed) == 0 {
            return Reply::status(400, json!({ "error": { "code": "context_length_exceeded", "message": message } }));
        }
        Reply::text("fine")
    });
    let hangar = site.serve().await;
    let session = hangar.session().await;
    for _ in 0..4 {
        session.say(&"many words ".repeat(500)).await;
    }

    assert_eq!(session.say("overflow").await, "fine");

    let sizes: Vec<_> = hangar.model().requests().iter().map(|request| request.body.len()).collect();
    assert!(sizes.last() < sizes.get(4), "{sizes:?}");
}

#[tokio::test]
async fn a_provider_that_is_down_fails_the_turn_by_name() {
    // Bound but not listening: it refuses connections, and no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let down = json!({ "baseUrl": url, "api": "ollama", "request": { "allowPrivateNetwork": true } });
    let hangar = Hangar::configured(json!({ "models": { "providers": { "down": down } } })).await;
    let session = hangar.session().await;
    let began = Instant::now();

    let turn = session.submit_with(json!({ "prompt": "hello", "model": "down/model" })).await.ended().await;

    let error = turn.is("failed").because("PROVIDER_UNREACHABLE");
    assert!(error.contains("provider down") && error.contains("refused") && began.elapsed() < PROMPTLY, "{error}");
    session.say("next").await;
}
