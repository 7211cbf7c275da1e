//! The five APIs of custom providers, and the ways to set one up.

use serde_json::{Value, json};

use crate::support::model::Request;
use crate::support::model::reply::{INPUT_TOKENS, OUTPUT_TOKENS};
use crate::support::{Hangar, PROVIDER_KEY, Site, Tap, runtime_path, text};

/// An API, the path and key header that it wants, and the field that holds its conversation.
const APIS: [(&str, &str, &str, &str); 5] = [
    ("anthropic-messages", "/v1/messages", "x-api-key", "messages"),
    ("azure-openai-responses", "/openai/v1/responses", "api-key", "input"),
    ("ollama", "/v1/chat/completions", "authorization", "messages"),
    ("openai-completions", "/v1/chat/completions", "authorization", "messages"),
    ("openai-responses", "/v1/responses", "authorization", "input"),
];

/// Has a provider for each API, named `my-<api>`.
fn with_every_api(mut site: Site, auth_header: bool) -> Site {
    for (api, ..) in APIS {
        let base_url = if api.starts_with("openai") { site.model.base_url() } else { site.model.origin().into() };
        site.reconfigure(json!({ "models": { "providers": { format!("my-{api}"): {
            "baseUrl": base_url, "api": api, "apiKey": PROVIDER_KEY, "authHeader": auth_header,
            "headers": { "X-Team": "blue" }, "request": { "allowPrivateNetwork": true },
        } } } }));
    }
    site
}

#[track_caller]
fn assert_key_only_in(request: &Request, header: &str) {
    for name in ["authorization", "x-api-key", "api-key"] {
        let value = format!("{}{PROVIDER_KEY}", if name == "authorization" { "Bearer " } else { "" });
        assert_eq!(request.header(name), (name == header).then_some(&*value), "{name} at {}", request.path);
    }
}

#[tokio::test]
async fn each_api_carries_a_turn_with_a_tool_call_and_a_side_question() {
    let mut site = with_every_api(Site::new(), false);
    let tap = Tap::install(&mut site);
    let hangar = site.serve().await;
    for (api, path, key_header, conversation) in APIS {
        let session = hangar.session_with(json!({ "model": format!("my-{api}/org/model") })).await;
        std::fs::write(session.workspace.join("note"), format!("a note for {api}")).unwrap();
        let before = hangar.model().requests().len();

        let turn = session.call("read", json!({ "path": "note" })).await;

        assert!(turn.is("completed").text().contains(&format!("a note for {api}")), "{}", turn.json);
        let usage = &turn.json["usage"];
        assert_eq!([&usage["inputTokens"], &usage["outputTokens"]], [2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS], "{api}");

        let aside = hangar.post(&session.path("/btw"), json!({ "question": "which note?" })).await.expect(200);

        assert!(text(&aside["text"]).contains(&format!("a note for {api}")), "{aside}");
        assert_eq!([&aside["usage"]["inputTokens"], &aside["usage"]["outputTokens"]], [INPUT_TOKENS, OUTPUT_TOKENS]);
        let requests = hangar.model().requests().split_off(before);
        let can_read: Vec<_> = requests.iter().map(|request| request.tool_names().contains(&"read")).collect();
        assert_eq!((can_read, requests[2].json().get("tools")), (vec![true, true, false], None), "{api}");
        for request in requests {
            assert_eq!((&*request.path, request.header("x-team")), (path, Some("blue")));
            assert_key_only_in(&request, key_header);
            assert_eq!(request.header("anthropic-version").is_some(), api == "anthropic-messages");
            assert_eq!((&request.json()["model"], &request.json()["stream"]), (&json!("org/model"), &json!(true)));
            assert!(request.json()[conversation].is_array() && request.said_by("system")[0].contains("coding agent"));
        }
    }
    assert!(tap.calls("session.create").iter().all(|call| call["provider"]["type"] != "azure"));
    assert!(!tap.frames().contains(PROVIDER_KEY));
}

#[tokio::test]
async fn auth_header_sends_the_key_as_a_bearer_token_in_every_api() {
    let hangar = with_every_api(Site::new(), true).serve().await;
    for (api, ..) in APIS {
        hangar.session_with(json!({ "model": format!("my-{api}/model") })).await.say(api).await;
        assert_key_only_in(&*hangar.model().asked(api).await, "authorization");
    }
}

#[tokio::test]
async fn a_model_entry_from_openclaw_loads_and_may_have_its_own_api_and_headers() {
    let runtime = json!({ "id": "copilot" });
    let entry = json!({
        "id": "claude", "name": "Claude", "api": "anthropic-messages", "headers": { "x-team": "red" },
        "reasoning": true, "input": ["text", "image"], "contextWindow": 200_000, "maxTokens": 4000,
        "cost": { "input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75 }, "compat": { "supportsStore": false },
    });
    let fake =
        json!({ "auth": "api-key", "agentRuntime": runtime, "headers": { "X-Team": "blue" }, "models": [entry] });
    let defaults =
        json!({ "model": { "primary": "fake/claude" }, "models": { "fake/claude": { "agentRuntime": runtime } } });
    let hangar =
        Hangar::configured(json!({ "agents": { "defaults": defaults }, "models": { "providers": { "fake": fake } } }))
            .await;

    hangar.session().await.say("hello").await;

    let request = hangar.model().request(0).await;
    assert_eq!((&*request.path, request.header("x-team")), ("/v1/messages", Some("red")));
    assert_eq!(request.json()["max_tokens"], 4000);
}

#[tokio::test]
async fn a_reserved_id_another_api_and_another_runtime_are_refused_by_name() {
    let provider = |id: &str, settings: Value| json!({ "models": { "providers": { id: settings } } });
    let (whole, codex) =
        (json!({ "baseUrl": "https://a.test", "api": "ollama" }), json!({ "agentRuntime": { "id": "codex" } }));
    let reserved =
        ["openai", "anthropic", "google", "ollama"].map(|id| (provider(id, whole.clone()), [id, "another id"]));
    for (patch, said) in reserved.into_iter().chain([
        (
            provider("fake", json!({ "api": "bedrock-converse-stream" })),
            ["bedrock-converse-stream", "openai-responses"],
        ),
        (provider("fake", codex.clone()), ["fake.agentRuntime.id", "codex"]),
        (
            json!({ "agents": { "defaults": { "models": { "fake/model": codex } } } }),
            ["model.agentRuntime.id", "codex"],
        ),
    ]) {
        let error = Site::new().config(patch).refuses_to_serve("CONFIG_INVALID").await;
        assert!(said.iter().all(|part| error.contains(part)), "{said:?} in {error}");
    }
}

fn unconfigured() -> Site {
    Site::new().without_env("HANGAR_CONFIG").env("HANGAR_RUNTIME_PATH", runtime_path())
}

#[tokio::test]
async fn two_flags_reach_a_local_server_with_no_configuration() {
    let site = unconfigured();
    let address = site.model.origin().trim_start_matches("http://");

    let outcome = site.run(&["run", "--model-url", address, "--model", "org/small:1b", "hello"]).await;

    assert!(outcome.success && outcome.stdout.contains("echo: hello"), "{outcome:#?}");
    let request = site.model.request(0).await;
    assert_eq!((&*request.path, request.header("authorization")), ("/v1/chat/completions", None));
    assert_eq!(request.json()["model"], "org/small:1b");
}

#[tokio::test]
async fn a_server_takes_its_model_from_variables_and_is_not_mistaken_for_another() {
    let site = unconfigured();
    let url = site.model.base_url();
    let hangar = site.env("HANGAR_MODEL_URL", url).env("HANGAR_MODEL", "small").serve().await;
    let other = Site::new();

    assert!(hangar.session().await.say("hello").await.starts_with("echo: hello"));
    assert!(hangar.site.run(&["run", "again"]).await.success);
    let elsewhere = hangar.site.run(&["run", "--model-url", other.model.origin(), "elsewhere"]).await;

    assert!(elsewhere.stderr.contains("MODEL_UNKNOWN") && elsewhere.stderr.contains("--model-url"), "{elsewhere:#?}");
    assert_eq!(hangar.model().prompts(), ["hello", "again"]);
}

#[test]
fn the_documented_set_ups_load() {
    let examples = include_str!("../../docs/models.md").split("```json5").skip(1);
    let apis = examples.map(|example| {
        let config =
            hangar::config::Config::parse(example.split("```").next().unwrap(), &|_| Some("key".into())).unwrap();
        let model = config.models.choose(config.agents.defaults.model.as_ref().expect("a default model")).unwrap();
        model.provider.map_or("Copilot", |provider| provider.api.into())
    });
    let expected = ["Copilot", "AnthropicMessages", "AzureOpenaiResponses", "OpenaiResponses", "Ollama"];
    assert_eq!(apis.collect::<Vec<_>>(), expected);
}
