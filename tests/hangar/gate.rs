//! What every call passes: policy, loop detection and masking. And the tools that work on sessions.

use serde_json::{Value, json};

use crate::support::PROVIDER_KEY;
use crate::support::model::Reply;
use crate::support::{Hangar, Site, text};

fn calls(calls: Value) -> String {
    format!("call {calls}")
}

#[tokio::test]
async fn a_call_is_announced_answered_and_stored() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let mut events = session.events().await;

    let status: Value = serde_json::from_str(&session.result_of("session_status", json!({})).await).unwrap();

    assert_eq!((text(&status["session"]["id"]), text(&status["sender"]["role"])), (session.id.as_str(), "admin"));
    let events = events.turns(1).await;
    let stored: Vec<_> = events.iter().filter(|event| event.id.is_some()).map(|event| event.name.as_str()).collect();
    assert_eq!(
        stored,
        ["turn.started", "message", "tool.started", "tool.finished", "message", "message", "turn.finished"]
    );
    assert_eq!(session.transcript().await[1]["role"], "tool");
    assert!(hangar.model().request(0).await.body.len() < 18_000);
}

#[tokio::test]
async fn a_denied_tool_is_neither_shown_nor_callable_and_a_turn_can_only_narrow() {
    let hangar = Hangar::configured(json!({ "tools": { "deny": ["ask_user"] } })).await;
    let session = hangar.session().await;
    let prompt = calls(json!([["ask_user", { "question": "?" }]]));

    let turn =
        session.submit_with(json!({ "prompt": prompt, "tools": { "allow": ["ask_user", "session_status"] } })).await;
    turn.ended().await.is("completed");
    session.submit_with(json!({ "prompt": "bare", "tools": { "core": false } })).await.ended().await.is("completed");

    assert_eq!(hangar.model().request(0).await.tool_names(), ["session_status"]);
    assert_eq!(hangar.model().asked("bare").await.tool_names(), [""; 0]);
    assert_eq!(hangar.list("/v1/questions").await.len(), 0);
}

#[tokio::test]
async fn a_looping_model_is_warned_then_blocked_then_stopped() {
    let hangar = Site::scripted(|_| Reply::tool("ask_user", json!({ "question": "" }))).serve().await;

    hangar.session().await.ask("go").await.is("failed").because("TOOL_LOOP");

    let last = hangar.model().request(29).await;
    let first_with =
        |phrase| last.tool_results().iter().position(|result| result.contains(phrase)).map(|index| index + 1);
    assert_eq!((first_with("same call many times"), first_with("Blocked")), (Some(10), Some(20)));
}

#[tokio::test]
async fn a_secret_in_a_result_reaches_neither_the_model_nor_the_transcript() {
    let hangar = Hangar::start().await;
    let session = hangar.session_with(json!({ "title": format!("key {PROVIDER_KEY}") })).await;

    let result = session.result_of("session_status", json!({})).await;

    assert!(result.contains("key [secret]") && !session.lines().await.concat().contains(PROVIDER_KEY), "{result}");
}

#[tokio::test]
async fn children_run_in_their_own_workspaces_while_the_parent_holds_no_slot() {
    let hangar = Hangar::configured(json!({ "limits": { "runningTurns": 1, "childrenPerTurn": 2 } })).await;
    let parent = hangar.session().await;
    let spawn = |task| json!(["sessions_spawn", { "task": task }]);

    let prompt = calls(json!([spawn("one"), spawn("two"), spawn("three")]));
    let turn = parent.submit_with(json!({ "prompt": prompt, "tools": { "deny": ["ask_user"] } })).await.ended().await;

    let results = turn.is("completed").text();
    assert!(results.matches("echo: ").count() == 2 && results.contains("at most 2 children"), "{results}");
    let child = hangar.list("/v1/sessions").await.remove(0);
    assert_eq!(child["parent"], json!({ "sessionId": parent.id, "turnId": turn.id }));
    assert_ne!(child["workspace"]["path"], json!(parent.workspace));
    assert!(hangar.model().requests().iter().all(|request| !request.tool_names().contains(&"ask_user")));
}

#[tokio::test]
async fn children_stop_at_the_depth_limit() {
    let hangar = Hangar::configured(json!({ "limits": { "childDepth": 1 } })).await;
    let task = calls(json!([["sessions_spawn", { "task": "too deep" }]]));

    let result = hangar.session().await.result_of("sessions_spawn", json!({ "task": task })).await;

    assert!(result.contains("to a depth of 1"), "{result}");
    assert_eq!(hangar.list("/v1/sessions").await.len(), 2);
}

#[tokio::test]
async fn a_childs_wait_surfaces_on_its_parent_and_both_outlast_a_crash() {
    let mut hangar = Hangar::start().await;
    let parent = hangar.session().await;
    let mut events = parent.events().await;
    let task = calls(json!([["ask_user", { "question": "Which file?" }]]));

    let turn = parent.call("sessions_spawn", json!({ "task": task })).await;
    assert_eq!(events.through("question.asked").await.pop().unwrap().data["question"], "Which file?");
    hangar.kill().await;
    hangar.start_again().await;

    let done = parent.ask("main.rs").await;
    assert!(done.id == turn.id && done.is("completed").text().contains("main.rs"));
}

#[tokio::test]
async fn aborting_a_parent_aborts_its_child() {
    let hangar = Hangar::start().await;
    let parent = hangar.session().await;
    parent.submit(&calls(json!([["sessions_spawn", { "task": "hold on" }]]))).await;
    let childs_call = hangar.model().asked("hold on").await;

    parent.abort().await;

    childs_call.hung_up().await;
}

#[tokio::test]
async fn a_loop_is_stopped_when_its_tool_does_not_exist_or_its_calls_come_together() {
    let together = || Reply::tools(vec![("write", json!({ "path": "a", "content": "" })); 35]);
    let hangar =
        Site::scripted(
            move |request| if request.prompt() == "unknown" { Reply::tool("nothing", json!({})) } else { together() },
        )
        .serve()
        .await;

    for prompt in ["unknown", "together"] {
        let session = hangar.session().await;
        session.ask(prompt).await.is("failed").because("TOOL_LOOP");
        let events = session.events_after(0).await.turns(1).await;
        assert!(events.iter().filter(|event| event.name == "tool.started").count() <= 20);
    }
}

#[tokio::test]
async fn a_mistyped_policy_entry_is_refused() {
    let said = Site::new().config(json!({ "tools": { "deny": ["exce"] } })).refuses_to_serve("CONFIG_INVALID").await;
    assert!(said.contains("the nearest is `exec`"), "{said}");

    let hangar = Hangar::start().await;
    let body = json!({ "prompt": "hi", "tools": { "deny": ["group:runtimes"] } });
    hangar.post(&hangar.session().await.path("/turns"), body).await.problem(400, "INVALID_REQUEST");
}

#[tokio::test]
async fn a_parent_whose_first_child_has_ended_still_holds_no_slot() {
    let mut hangar = Hangar::configured(json!({ "limits": { "runningTurns": 1, "shutdownGraceSeconds": 3600 } })).await;
    let parent = hangar.session().await;
    let asks = calls(json!([["ask_user", { "question": "?" }]]));
    parent
        .ask(&calls(json!([["sessions_spawn", { "task": "quick" }], ["sessions_spawn", { "task": asks }]])))
        .await
        .is("waiting");
    hangar.model().asked("quick").await;

    assert_eq!(hangar.session().await.say("meanwhile").await, "echo: meanwhile");
    hangar.terminate().await;
}

#[tokio::test]
async fn a_child_keeps_its_senders_sandbox_rule_and_does_not_expire_by_itself() {
    let roles = json!({ "contractor": { "scopes": ["operator.write"], "sandbox": "required" } });
    let tools = json!({ "sandbox": { "tools": { "allow": ["sessions_spawn"] } } });
    let hangar = Hangar::configured(json!({ "gateway": { "roles": roles }, "tools": tools })).await;
    let parent = hangar.session_with(json!({ "temporary": true })).await;
    let contractor = hangar.person("Con", "contractor").await.api;

    parent.seen_by(&contractor).result_of("sessions_spawn", json!({ "task": "hello" })).await;

    let sessions = hangar.list("/v1/sessions").await;
    let flags: Vec<_> = sessions.iter().map(|it| json!([it["sandboxRequired"], it["temporary"]])).collect();
    assert_eq!(flags, [json!([true, false]), json!([false, true])]);
}

#[tokio::test]
async fn a_loop_is_stopped_inside_a_wrapper() {
    let script =
        |_: &_| Reply::tool("run_code", json!({ "code": "return await tools.write({ path: 'a', content: '' })" }));
    let hangar = Site::scripted(script).config(json!({ "tools": { "codeMode": { "enabled": true } } })).serve().await;
    let session = hangar.session().await;

    session.ask("go").await.is("failed").because("TOOL_LOOP");

    let events = session.events_after(0).await.turns(1).await;
    let writes = events.iter().filter(|event| event.name == "tool.started" && event.data["tool"] == "write").count();
    assert!((19..=20).contains(&writes), "{writes}");
}
