//! Starting with no configuration, a good one and a mistaken one.

use serde_json::json;

use crate::support::{Site, runtime_path};

#[tokio::test]
async fn serve_needs_no_configuration() {
    // A turn would go to Copilot's real service, so this story stops short of one; and the runtime
    // that is warmed at start is kept offline.
    let site = Site::new().without_env("HANGAR_CONFIG");
    let offline = format!("#!/bin/sh\nCOPILOT_OFFLINE=true exec '{}' \"$@\"\n", runtime_path().display());
    let runtime = site.program("bin/runtime", &offline);
    let hangar = site.env("HANGAR_RUNTIME_PATH", runtime).serve().await;

    let session = hangar.post("/v1/sessions", json!({})).await.expect(201);

    assert_eq!(session["agent"], "main");
}

#[tokio::test]
async fn json5_with_variables_a_byte_order_mark_and_foreign_sections_is_ordinary() {
    let site = Site::new().env("PROXY_KEY", "key-from-the-environment");
    let config = format!(
        "\u{feff}// Brought over from OpenClaw.
        {{
          plugins: {{ enabled: true }},
          channels: {{}},
          agents: {{ defaults: {{ model: 'proxy/llama' }} }},
          models: {{ mode: 'merge', providers: {{ proxy: {{
            baseUrl: '{}', apiKey: '${{PROXY_KEY}}', api: 'openai-completions',
            request: {{ allowPrivateNetwork: true }}, models: [{{ id: 'llama', name: 'Llama' }},],
          }} }} }},
          runtime: {{ path: '{}' }},
        }}",
        site.model.base_url(),
        runtime_path().display(),
    );
    site.write("etc/hangar.json5", &config.replace('\n', "\r\n"));
    let hangar = site.serve().await;

    hangar.session().await.say("hello").await;

    let request = hangar.model().request(0).await;
    assert_eq!(request.header("authorization"), Some("Bearer key-from-the-environment"));
    let log = hangar.log();
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("plugins")).collect();
    assert!(matches!(warnings[..], [one] if one.contains("channels")), "{warnings:?}");
}

#[tokio::test]
async fn an_agent_inherits_the_defaults_and_overrides_them() {
    let models = json!([{ "id": "model" }, { "id": "larger" }]);
    let site = Site::new().config(json!({
        "models": { "providers": { "fake": { "models": models } } },
        "agents": {
            "defaults": { "systemPrompt": "Be brief." },
            "entries": { "thinker": { "model": "fake/larger" } },
        },
    }));
    let hangar = site.serve().await;

    hangar.session_with(json!({ "agent": "thinker" })).await.say("hello").await;

    let request = hangar.model().request(0).await;
    assert_eq!(request.json()["model"], "larger");
    assert!(request.mentions("Be brief."));
}

#[tokio::test]
async fn a_mistake_stops_the_start_and_says_where_it_is() {
    let provider = |fake| json!({ "models": { "providers": { "fake": fake } } });
    for (patch, said) in [
        (
            provider(json!({ "request": { "allowPrivateNetwrok": false } })),
            &["models.providers.fake.request", "allowPrivateNetwrok", "allowPrivateNetwork"][..],
        ),
        (json!({ "agnets": {} }), &["agnets", "agents"]),
        (json!({ "limits": { "queuedTurns": "many" } }), &["limits.queuedTurns"]),
        (provider(json!({ "apiKey": "${UNSET_KEY}" })), &["UNSET_KEY"]),
    ] {
        let error = Site::new().config(patch).refuses_to_serve("CONFIG_INVALID").await;
        assert!(said.iter().all(|part| error.contains(part)), "{said:?} in {error}");
    }
}

#[test]
fn a_variable_is_a_secret_unless_it_gives_a_name_or_a_place() {
    let text = r#"{
        agents: { defaults: { repositories: ["acme/${REPOSITORY}"] } },
        tools: {
            github: { gitAuthor: { name: "Bot", email: "${EMAIL}@example.com" } },
            exec: { env: { name: "${KEY}", CACHE: "${FOLDER}", AWS: "${SLASHED}" } },
        },
        models: { providers: { own: {
            baseUrl: "https://a.test", api: "openai-completions", headers: { Referer: "https://b.test/app" }, models: [{ id: "m" }],
        } } },
    }"#;
    let value = |name: &str| match name {
        "FOLDER" => Some("/usr/not-made-yet".into()),
        "SLASHED" => Some("/wJalrXUtnFEMI/K7MDENG".into()),
        name => Some(name.to_lowercase()),
    };

    let config = hangar::config::Config::parse(text, &value).unwrap();

    assert_eq!(Vec::from_iter(config.secrets().map(|secret| secret.expose())), ["key", "/wJalrXUtnFEMI/K7MDENG"]);
}
