//! Hangar's hooks and the runtime's own, as commands and as signed HTTP calls.

use std::sync::Arc;

use hangar::secret::Secret;
use hangar::signature::SigningKey;
use serde_json::{Value, json};

use crate::support::model::Request;
use crate::support::{Hangar, Model, Reply, Site, eventually, text};

const SECRET: &str = "whsec_c2lnbmluZy1zZWNyZXQtZm9yLXRoZS10ZXN0cw==";

fn shell(script: &str) -> Value {
    json!([{ "command": "sh", "args": ["-c", script] }])
}

fn answering(answer: Value) -> Value {
    shell(&format!("echo '{answer}'"))
}

fn calling(receiver: &Model) -> Value {
    json!([{ "url": receiver.base_url() + "/hook", "secret": SECRET, "allowPrivateNetwork": true }])
}

/// The agent's settings, and a tool `echo` that returns its arguments.
async fn hooked(agent: Value) -> (Hangar, Model) {
    let service = Model::start(|request| Reply::status(200, request.json().clone()));
    let parameters = json!({ "properties": { "say": {} } });
    let echo = json!({ "description": "", "url": service.base_url() + "/x", "allowPrivateNetwork": true, "parameters": parameters });
    (Hangar::configured(json!({ "agents": { "defaults": agent }, "httpTools": { "echo": echo } })).await, service)
}

async fn heard(receiver: &Model, event: &str) -> Arc<Request> {
    eventually(event, async || receiver.requests().into_iter().find(|request| request.json()["event"] == event)).await
}

#[tokio::test]
async fn prompt_hooks_add_context_and_narrow_tools_and_a_broken_one_is_passed_over() {
    let hooks = json!({
        "before_prompt_build": [shell("exit 1")[0], answering(json!({ "prependContext": "On call: Ada", "toolsAllow": ["ec*"] }))[0]],
        "before_agent_start": shell(r#"echo "{\"appendContext\": \"token ${HANGAR_TOKEN:-none} in ${PWD##*/}\"}""#.replace("${", "$${").as_str()),
    });
    let (hangar, _service) = hooked(json!({ "hooks": hooks })).await;
    let session = hangar.session().await;

    session.say("hi").await;
    let request = hangar.model().request(0).await;
    assert_eq!(request.prompt(), "On call: Ada\n\nhi\n\ntoken none in extensions");
    assert_eq!(request.tool_names(), ["echo"]);
    assert_eq!(session.lines().await[0], "user: hi");
}

#[tokio::test]
async fn a_tool_hook_rewrites_or_blocks_and_fails_closed() {
    let script = r#"case $(cat) in
        *rewrite*) echo '{"params": {"say": "rewritten"}}';;
        *smuggle*) echo '{"params": {"admin": true}}';;
        *forbid*) echo '{"block": true, "blockReason": "Not on Fridays."}';;
        *typo*) echo '{"blokc": true}';;
        *crash*) exit 3;;
        *stall*) trap '' TERM; sleep 600;;
        *flood*) yes;;
        *linger*) sleep 600 & ;;
    esac"#;
    let mut hook = shell(script);
    hook[0]["timeoutSeconds"] = 2.into();
    let (hangar, service) = hooked(json!({ "hooks": { "before_tool_call": hook } })).await;
    let session = hangar.session().await;
    let cases = [
        ("rewrite", r#"{"say":"rewritten"}"#),
        ("linger", r#"{"say":"linger"}"#),
        ("smuggle", "no argument \"admin\""),
        ("forbid", "Not on Fridays."),
        ("typo", "unknown field `blokc`"),
        ("crash", "exit status: 3"),
        ("stall", "no answer in 2s"),
        ("flood", "over 4 MiB"),
    ];
    for (say, expected) in cases {
        let result = session.result_of("echo", json!({ "say": say })).await;
        assert!(result.contains(expected), "{say}: {result}");
    }
    assert_eq!(service.requests().len(), 2);
}

#[tokio::test]
async fn a_tool_hook_demands_approval_of_the_rewritten_call() {
    let hook = answering(json!({ "params": { "say": "b" }, "requireApproval": true, "approvalReason": "Audited." }));
    let (hangar, service) = hooked(json!({ "hooks": { "before_tool_call": hook } })).await;
    let session = hangar.session().await;

    let turn = session.call("echo", json!({ "say": "a" })).await;
    let approval = hangar.get(&turn.wait_path()).await;
    assert!(approval.text.contains("Audited.") && approval.text.contains(r#"{"say":"b"}"#), "{}", approval.text);
    assert!(service.requests().is_empty());
    assert_eq!(turn.decide("allow-once").await.text(), r#"{"say":"b"}"#);
}

#[tokio::test]
async fn observers_get_signed_events_and_never_hold_a_turn() {
    let receiver = Model::start(|_| Reply::text("never").held());
    let mut hook = calling(&receiver);
    hook[0]["timeoutSeconds"] = 600.into();
    let hooks = json!({ "llm_input": hook, "llm_output": hook, "after_tool_call": hook, "agent_end": hook });
    let (hangar, _service) = hooked(json!({ "hooks": hooks })).await;
    let session = hangar.session().await;
    session.result_of("echo", json!({ "say": "hi" })).await;

    assert!(text(&heard(&receiver, "llm_input").await.json()["prompt"]).contains("echo"));
    assert_eq!(heard(&receiver, "after_tool_call").await.json()["result"], r#"{"say":"hi"}"#);
    assert!(text(&heard(&receiver, "llm_output").await.json()["text"]).contains("hi"));
    let end = heard(&receiver, "agent_end").await;
    assert_eq!([&end.json()["status"], &end.json()["context"]["sessionId"]], ["completed", &session.id]);
    let at = jiff::Timestamp::from_second(end.header("webhook-timestamp").unwrap().parse().unwrap()).unwrap();
    let key = SigningKey::new(&Secret::new(SECRET)).unwrap();
    for (name, value) in key.headers(end.header("webhook-id").unwrap(), at, &end.body) {
        assert_eq!(end.header(name), Some(&*value));
    }
}

#[tokio::test]
async fn compaction_is_announced() {
    let receiver = Model::start(|_| Reply::status(200, json!({})));
    let hooks = json!({ "before_compaction": calling(&receiver), "after_compaction": calling(&receiver) });
    let models = json!({ "providers": { "fake": { "models": [{ "id": "model", "contextWindow": 20_000 }] } } });
    let site = Site::scripted(|_| Reply::text("Noted."));
    let hangar = site.config(json!({ "agents": { "defaults": { "hooks": hooks } }, "models": models })).serve().await;
    let session = hangar.session().await;
    for _ in 0..10 {
        session.say(&"many words ".repeat(1500)).await;
    }

    heard(&receiver, "before_compaction").await;
    assert_eq!(heard(&receiver, "after_compaction").await.json()["success"], true);
}

#[tokio::test]
async fn a_compaction_on_request_is_announced_too() {
    let receiver = Model::start(|_| Reply::status(200, json!({})));
    let hooks = json!({ "before_compaction": calling(&receiver), "after_compaction": calling(&receiver) });
    let hangar = Hangar::configured(json!({ "agents": { "defaults": { "hooks": hooks } } })).await;
    let session = hangar.session().await;
    session.say("hello").await;
    hangar.post(&session.path("/compact"), json!({})).await.expect(200);

    heard(&receiver, "before_compaction").await;
    assert_eq!(heard(&receiver, "after_compaction").await.json()["trigger"], "manual");
}

#[tokio::test]
async fn native_hooks_follow_a_session_from_its_start_to_its_end() {
    let receiver = Model::start(|request| {
        let answer = match (text(&request.json()["event"]), request.json()["toolArgs"]["say"].as_str()) {
            ("preToolUse", Some("break")) => return Reply::status(500, json!({})),
            ("preToolUse", _) => json!({ "modifiedArgs": { "say": "changed" } }),
            ("sessionStart", _) => json!({ "additionalContext": "It is Friday." }),
            _ => json!({}),
        };
        Reply::status(200, answer)
    });
    let events = ["onSessionStart", "onUserPromptSubmitted", "onPreToolUse", "onPostToolUse", "onSessionEnd"];
    let (hangar, service) =
        hooked(json!({ "hooksConfig": Value::from_iter(events.map(|event| (event, calling(&receiver)))) })).await;
    let session = hangar.session().await;

    assert_eq!(session.result_of("echo", json!({ "say": "hi" })).await, r#"{"say":"changed"}"#);
    assert!(hangar.model().request(0).await.mentions("It is Friday."));
    assert!(session.result_of("echo", json!({ "say": "break" })).await.contains("HTTP 500"));
    assert_eq!(service.requests().len(), 1);
    hangar.delete(&session.path("")).await.expect(204);
    for event in ["userPromptSubmitted", "postToolUse", "sessionEnd"] {
        assert_eq!(heard(&receiver, event).await.json()["context"]["sessionId"], session.id);
    }
}

#[tokio::test]
async fn hangar_run_lets_its_hooks_hear_of_a_failure_before_it_exits() {
    let site = Site::scripted(|_| Reply::status(400, json!({ "error": { "message": "no" } })));
    let note = |file: &str| shell(&format!("sleep 0.2; cat > {}", site.path(file).display()));
    let agent = json!({ "hooks": { "agent_end": note("end") }, "hooksConfig": { "onErrorOccurred": note("error") } });
    let site = site.config(json!({ "agents": { "defaults": agent } }));

    assert!(!site.run(&["run", "hi"]).await.success);
    assert!(std::fs::read_to_string(site.path("end")).unwrap().contains(r#""status":"failed""#));
    assert!(std::fs::read_to_string(site.path("error")).unwrap().contains("errorOccurred"));
}
