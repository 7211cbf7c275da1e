//! The Copilot subscription: its models, its credentials and its refusals.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::model::copilot::ROUTED;
use crate::support::{Hangar, Reply, Site, Tap, process, text, until};

const FIRST: &str = "gho_the_first_token_of_all";
const SECOND: &str = "gho_the_token_that_came_next";
const PROFILE: &str = "/v1/auth-profiles/github-copilot:work";

/// With the default model.
fn subscribed(site: Site) -> Site {
    site.config(json!({ "agents": { "defaults": { "model": null } } }))
}

fn with_profile() -> Site {
    subscribed(Site::new()).config(json!({ "agents": { "defaults": { "authProfile": "github-copilot:work" } } }))
}

fn with_token(token: &str, version: &str) -> Value {
    json!({ "prompt": version, "gitHubToken": token, "profileId": "ada", "profileVersion": version })
}

async fn store(hangar: &Hangar, token: &str) -> Value {
    hangar.send(hangar.request(Method::PUT, PROFILE).json(&json!({ "token": token }))).await.expect(200)
}

/// The token of the latest call to the model.
fn last_token(hangar: &Hangar) -> String {
    let request = hangar.model().requests().pop().unwrap();
    request.header("authorization").unwrap().trim_start_matches("Bearer ").into()
}

#[tokio::test]
async fn the_default_model_is_routed_by_copilot_and_calls_tools() {
    let site = Site::scripted(|request| match request.tool_results().pop() {
        Some(result) => Reply::text(result),
        None => Reply::tool("read", json!({ "path": "note" })),
    });
    let site = subscribed(site).config(json!({ "agents": { "defaults": { "thinkingDefault": "high" } } }));
    let hangar = site.env("HANGAR_GITHUB_TOKEN", "").env("GH_TOKEN", FIRST).serve().await;
    let session = hangar.session().await;
    std::fs::create_dir_all(&session.workspace).unwrap();
    std::fs::write(session.workspace.join("note"), "hello").unwrap();

    let turn = session.ask("read the note").await;

    assert_eq!(turn.is("completed").text(), "1\thello");
    assert_eq!(turn.json["model"], "github-copilot/auto");
    assert_eq!(hangar.model().request(0).await.json()["model"], ROUTED);
    assert_eq!(last_token(&hangar), FIRST);
}

#[tokio::test]
async fn a_rotated_profile_gets_a_new_process_and_the_conversation_goes_on() {
    let mut site = with_profile().env("GH_TOKEN", "gho_ambient");
    let tap = Tap::install(&mut site);
    let hangar = site.serve().await;
    let session = hangar.session().await;
    assert!(session.ask("too early").await.is("failed").because("COPILOT_AUTH_MISSING").contains(PROFILE));
    let holder = async |token: &str| {
        let mut pids = hangar.runtime_pids().await.into_iter().filter(|pid| process::is_alive(*pid));
        pids.find(|pid| process::environment(*pid).iter().any(|variable| variable.ends_with(token)))
    };

    let stored = store(&hangar, FIRST).await;
    session.say("remember heron").await;
    let old = holder(FIRST).await.unwrap();
    store(&hangar, SECOND).await;
    until("the old process to end", async || !process::is_alive(old)).await;
    session.say("which bird?").await;

    assert_eq!(last_token(&hangar), SECOND);
    assert!(hangar.model().request(1).await.said_by("assistant")[0].contains("heron"));
    let new = holder(SECOND).await.unwrap();
    assert_eq!(tap.calls("session.create")[0]["gitHubToken"], FIRST);
    assert_eq!(tap.calls("session.resume")[0]["gitHubToken"], SECOND);
    let listed = hangar.list("/v1/auth-profiles").await;
    assert_eq!(listed.len(), 1);
    assert!(!format!("{stored}{listed:?}").contains("gho_"));
    hangar.site.assert_in_no_file(FIRST);
    hangar.site.assert_in_no_file(SECOND);

    hangar.delete(PROFILE).await.expect(204);
    until("the deleted token's process to end", async || !process::is_alive(new)).await;
    hangar.delete(PROFILE).await.problem(404, "NOT_FOUND");
    session.ask("too late").await.is("failed").because("COPILOT_AUTH_MISSING");
}

#[tokio::test]
async fn a_stored_token_is_masked_after_a_restart_before_any_use() {
    let mut hangar = Hangar::start().await;
    store(&hangar, FIRST).await;
    hangar.restart().await;
    let session = hangar.session().await;
    session.say("hello").await;
    let key = std::fs::read_to_string(hangar.site.state().join("secret-key")).unwrap();
    std::fs::write(session.workspace.join("leak"), format!("{FIRST} {key}")).unwrap();

    assert_eq!(session.result_of("read", json!({ "path": "leak" })).await, "1\t[secret] [secret]");
}

#[tokio::test]
async fn with_another_secret_key_a_profile_is_refused_until_it_is_stored_again() {
    let mut hangar = with_profile().serve().await;
    store(&hangar, FIRST).await;
    hangar.site.write("var/state/secret-key", &"k".repeat(32));
    hangar.restart().await;
    let session = hangar.session().await;

    assert!(session.ask("hello").await.is("failed").because("SECRET_KEY_WRONG").contains("github-copilot:work"));
    store(&hangar, FIRST).await;
    session.say("hello").await;
}

#[tokio::test]
async fn a_secret_key_in_the_environment_must_be_long_and_leaves_no_file() {
    let site = with_profile().env("HANGAR_SECRET_KEY", "short");
    assert!(site.refuses_to_serve("CONFIG_INVALID").await.contains("HANGAR_SECRET_KEY"));
    let mut hangar = site.env("HANGAR_SECRET_KEY", "k".repeat(32)).serve().await;

    store(&hangar, FIRST).await;
    hangar.restart().await;

    hangar.session().await.say("hello").await;
    assert!(!hangar.site.state().join("secret-key").exists());
}

#[tokio::test]
async fn a_queued_turns_token_outlasts_a_crash_and_is_never_in_the_clear() {
    let mut hangar = subscribed(Site::new()).env("GH_TOKEN", FIRST).serve().await;
    let session = hangar.session().await;
    session.submit("hold").await;
    hangar.model().request(0).await;
    let (path, body) = (session.path("/turns"), with_token(SECOND, "1"));
    let queued = hangar.post_with_key(&path, "key", body.clone()).await.expect(202);
    hangar.post_with_key(&path, "key", with_token(FIRST, "1")).await.problem(409, "IDEMPOTENCY_CONFLICT");

    hangar.kill().await;
    hangar.start_again().await;

    let turn = hangar.get(&format!("{path}/{}?wait=true", text(&queued["id"]))).await;
    assert_eq!(turn.expect(200)["status"], "completed");
    assert_eq!(last_token(&hangar), SECOND);
    assert!(!turn.text.contains(SECOND));
    hangar.site.assert_in_no_file(SECOND);
}

#[tokio::test]
async fn a_child_session_uses_its_parents_token() {
    let site =
        Site::scripted(|request| match request.prompt().starts_with("parent") && request.tool_results().is_empty() {
            true => Reply::tool("sessions_spawn", json!({ "task": "child" })),
            false => Reply::text("done"),
        });
    let hangar = subscribed(site).env("GH_TOKEN", FIRST).serve().await;

    hangar.session().await.submit_with(with_token(SECOND, "parent")).await;

    let child = hangar.model().request(1).await;
    assert!(child.prompt().starts_with("child"), "{}", child.prompt());
    assert_eq!(child.header("authorization"), Some(&*format!("Bearer {SECOND}")));
}

#[tokio::test]
async fn a_rate_limit_is_named() {
    let limited = json!({ "error": { "message": "Slow down", "code": "rate_limited" } });
    let site = Site::scripted(move |_| Reply::status(429, limited.clone()).header("retry-after", "86400"));
    let hangar = subscribed(site).env("GH_TOKEN", FIRST).serve().await;

    hangar.session().await.ask("hi").await.is("failed").because("COPILOT_RATE_LIMITED");
}

#[tokio::test]
async fn a_rate_limit_that_names_no_wait_is_retried_once() {
    let site = Site::scripted(|request| match request.prompt().ends_with("more") {
        true => Reply::status(429, json!({ "error": { "message": "Slow down", "code": "rate_limited" } })),
        false => Reply::text("fine"),
    });
    let hangar = subscribed(site).env("GH_TOKEN", FIRST).serve().await;
    let (session, other) = (hangar.session().await, hangar.session().await);
    let named = hangar.session_with(json!({ "model": format!("github-copilot/{ROUTED}") })).await;

    let (turn, routed, direct) = tokio::join!(session.ask("more"), other.ask("/btw more"), named.ask("/btw more"));

    for limited in [turn, routed, direct] {
        assert!(limited.is("failed").because("COPILOT_RATE_LIMITED").contains("Slow down"));
    }
    assert_eq!(hangar.model().requests().len(), 6);
    assert_eq!(session.say("later").await, "fine");
}

#[tokio::test]
async fn the_logged_in_user_comes_first_and_no_token_is_set() {
    let mut site = subscribed(Site::new()).env("GH_TOKEN", FIRST);
    let user = json!({ "host": "https://github.com", "login": "octocat" });
    let tokens = json!({ "https://github.com:octocat": "gho_logged_in" });
    let login = json!({ "loggedInUsers": [user], "lastLoggedInUser": user, "copilotTokens": tokens });
    site.write("ada/config.json", &login.to_string());
    let tap = Tap::install(&mut site);
    let hangar = site.serve().await;
    let mut body = with_token(SECOND, "1");
    body["useLoggedInUser"] = true.into();
    body["copilotHome"] = json!(hangar.site.path("ada"));

    hangar.session().await.submit_with(body).await.ended().await.is("completed");

    assert_eq!(last_token(&hangar), "gho_logged_in");
    assert!(!tap.frames().contains("gitHubToken"));
}

#[tokio::test]
async fn only_an_administrator_chooses_a_credential_or_an_endpoint() {
    let hangar = Hangar::start().await;
    let maintainer = hangar.person("ada", "maintainer").await.api;
    let session = maintainer.session().await;
    for body in [
        with_token(FIRST, "1"),
        json!({ "prompt": "hi", "useLoggedInUser": true }),
        json!({ "prompt": "hi", "copilotHome": hangar.site.folder("ada") }),
        json!({ "prompt": "hi", "model": { "provider": "fake", "id": "model" } }),
    ] {
        maintainer.post(&session.path("/turns"), body).await.problem(403, "FORBIDDEN");
    }
}

#[tokio::test]
async fn an_unusable_credential_is_refused_before_it_is_stored() {
    let hangar = Hangar::start().await;
    let session = hangar.session_with(json!({ "workspacePath": hangar.site.folder("work") })).await;
    for (body, status, code) in [
        (json!({ "prompt": "hi", "gitHubToken": FIRST }), 400, "INVALID_REQUEST"),
        (json!({ "prompt": "hi", "copilotHome": "." }), 400, "INVALID_REQUEST"),
        (json!({ "prompt": "hi", "copilotHome": hangar.site.folder("work/home") }), 400, "INVALID_REQUEST"),
        (with_token(" ", "1"), 400, "INVALID_REQUEST"),
        (with_token("ghp_classic", "1"), 422, "COPILOT_TOKEN_CLASSIC"),
    ] {
        hangar.post(&session.path("/turns"), body).await.problem(status, code);
    }
    let put = |path, token| hangar.send(hangar.request(Method::PUT, path).json(&json!({ "token": token })));
    put(PROFILE, "ghp_classic").await.problem(422, "COPILOT_TOKEN_CLASSIC");
    put("/v1/auth-profiles/work", FIRST).await.problem(400, "INVALID_REQUEST");

    assert!(session.turns().await.is_empty() && hangar.list("/v1/auth-profiles").await.is_empty());
}

#[tokio::test]
async fn each_refused_account_has_its_own_error_and_the_conversation_is_kept() {
    let hangar = subscribed(Site::new()).env("GH_TOKEN", "ghp_classic").serve().await;
    let session = hangar.session().await;
    assert!(session.ask("hi").await.is("failed").because("COPILOT_TOKEN_CLASSIC").contains("env:GH_TOKEN"));
    session.submit_with(with_token(FIRST, "1")).await.ended().await.is("completed");

    for (token, code) in [
        ("gho_revoked", "COPILOT_TOKEN_REFUSED"),
        ("gho_stranger", "COPILOT_NO_SUBSCRIPTION"),
        ("gho_unlicensed", "COPILOT_NO_SUBSCRIPTION"),
    ] {
        for model in ["auto", ROUTED] {
            let mut body = with_token(token, "2");
            body["model"] = format!("github-copilot/{model}").into();
            for session in [&session, &hangar.session().await] {
                session.submit_with(body.clone()).await.ended().await.is("failed").because(code);
            }
        }
    }

    session.submit_with(with_token(FIRST, "3")).await.ended().await.is("completed");
    assert_eq!(hangar.model().requests().pop().unwrap().said_by("assistant").len(), 1);
}

#[tokio::test]
async fn an_unknown_model_and_an_exhausted_quota_have_their_own_errors() {
    let site = Site::scripted(|request| match request.prompt().contains("spend") {
        true => Reply::status(402, json!({ "error": { "message": "You have no quota", "code": "quota_exceeded" } })),
        false => Reply::text("fine"),
    });
    let hangar = subscribed(site).env("GH_TOKEN", FIRST).serve().await;
    let session = hangar.session().await;

    let unknown = session.submit_with(json!({ "prompt": "hi", "model": "github-copilot/nope" })).await.ended().await;
    let error = unknown.is("failed").because("MODEL_UNKNOWN");
    assert!(error.contains("nope") && error.contains("/v1/providers"), "{error}");

    session.ask("spend").await.is("failed").because("COPILOT_QUOTA_EXHAUSTED");
    assert_eq!(hangar.model().requests().len(), 1);

    let too_hard = json!({ "prompt": "hi", "model": format!("github-copilot/{ROUTED}"), "reasoningEffort": "xhigh" });
    assert!(session.submit_with(too_hard).await.ended().await.because("INVALID_REQUEST").contains("xhigh"));
    assert_eq!(session.say("hello").await, "fine");
}

#[tokio::test]
async fn the_providers_list_what_they_really_offer() {
    let site = Site::scripted(|_| Reply::status(200, json!({ "data": [{ "id": "model" }, { "id": "unlisted" }] })));
    let agents = json!({ "entries": { "other": { "authProfile": "github-copilot:none" } } });
    let hangar = site.config(json!({ "agents": agents })).env("GH_TOKEN", FIRST).serve().await;

    let providers = hangar.list("/v1/providers").await;

    let models: Vec<_> = providers.iter().flat_map(|provider| provider["models"].as_array().unwrap()).collect();
    let ids: Vec<_> = models.iter().map(|model| text(&model["id"])).collect();
    assert_eq!(ids, ["github-copilot/auto", "github-copilot/gpt-test", "fake/model", "fake/unlisted"]);
    assert_eq!([&models[1]["contextWindow"], &models[2]["maxTokens"]], [128_000, 8192]);
    assert_eq!(hangar.model().request(0).await.path, "/v1/models");
    let providers = hangar.list("/v1/providers?agent=other").await;
    assert_eq!(providers[0]["error"]["code"], "COPILOT_AUTH_MISSING");
    assert_eq!(providers[1]["models"][0]["id"], "fake/model");
    hangar.get("/v1/providers?agent=nobody").await.problem(422, "AGENT_UNKNOWN");
}

#[tokio::test]
#[ignore = "set HANGAR_LIVE_TOKEN to run a turn on GitHub's own service"]
async fn the_real_service_answers() {
    let token = std::env::var("HANGAR_LIVE_TOKEN").expect("HANGAR_LIVE_TOKEN is set");
    let mut site = subscribed(Site::new()).config(json!({ "runtime": { "env": null } })).env("GH_TOKEN", token);
    for (name, value) in std::env::vars().filter(|(name, _)| name.ends_with("_PROXY") || name.starts_with("SSL_")) {
        site = site.env(&name, value);
    }
    let hangar = site.serve().await;

    let answer = hangar.session().await.say("What is 19 + 23? Answer with the number alone.").await;

    assert!(answer.contains("42"), "{answer}");
}

#[tokio::test]
async fn an_enterprise_hosts_token_does_not_go_to_github_coms_copilot() {
    let config = json!({
        "agents": { "defaults": { "model": "github-copilot/gpt-test" } },
        "gateway": { "github": { "host": "acme.ghe.com" } },
    });
    let hangar = Site::new().config(config).env("GH_TOKEN", "gho_of_the_enterprise").serve().await;

    hangar.session().await.ask("hello").await.is("failed").because("COPILOT_AUTH_MISSING");
}
