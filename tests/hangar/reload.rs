//! SIGHUP: what a new configuration changes, and what a bad one does not.

use serde_json::{Value, json};

use crate::support::process::is_alive;
use crate::support::{Hangar, Model, Reply, Site, until};

const SAYS_ITS_PID: &str = r#"
const results = {
    initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "", version: "" } },
    "tools/list": { tools: [{ name: "pid", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: String(process.pid) }] },
};
require("readline").createInterface(process.stdin).on("line", line => {
    const { id, method } = JSON.parse(line);
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
});"#;

#[tokio::test]
async fn the_next_turn_has_the_new_agents_keys_hooks_and_budgets() {
    let mut hangar = Hangar::start().await;
    let (session, key) = (hangar.session().await, "sk-a-key-that-came-with-a-reload");
    session.say("before").await;

    hangar.reload(json!({ "agents": { "defaults": { "systemPrompt": "Be terse." }, "entries": { "new": {} } } })).await;
    session.say("after").await;
    assert!(hangar.model().asked("after").await.mentions("Be terse."));
    hangar.session_with(json!({ "agent": "new" })).await;

    hangar.reload(json!({ "models": { "providers": { "fake": { "apiKey": key } } } })).await;
    std::fs::write(session.workspace.join("notes"), key).unwrap();
    assert!(session.result_of("read", json!({ "path": "notes" })).await.contains("[secret]"));
    assert_eq!(hangar.model().requests().last().unwrap().header("authorization"), Some(&*format!("Bearer {key}")));

    let hook = hangar.site.program("etc/block", "#!/bin/sh\necho '{\"block\": true, \"blockReason\": \"not today\"}'");
    hangar
        .reload(json!({ "agents": { "defaults": { "hooks": { "before_tool_call": [{ "command": hook }] } } } }))
        .await;
    assert!(session.result_of("read", json!({ "path": "notes" })).await.contains("not today"));

    hangar.reload(json!({ "budgets": { "cap": { "tokens": 1 } } })).await;
    hangar.post(&session.path("/turns"), json!({ "prompt": "more" })).await.problem(402, "BUDGET_SPENT");
}

#[tokio::test]
async fn a_bad_file_changes_nothing_and_says_why() {
    let mut hangar = Site::new().config(json!({ "agents": { "entries": { "old": {} } } })).listen().await;
    let file = hangar.site.path("etc/hangar.json5");
    let cases = [
        (Some("{agents: {entries: {new: {}}}, tools: {exec: {mdoe: 'deny'}}}"), "the nearest known one is `mode`"),
        (Some("{agents: {entries: {new: {}}}, tools: {deny: ['exce']}}"), "the nearest is `exec`"),
        (Some("{agents: {entries: {new: {}}}, limits: {roles: {gest: {}}}}"), "`limits.roles.gest`"),
        (Some("{agents: {entr"), "not JSON5"),
        (Some(""), "the file is empty"),
        (None, "cannot read"),
    ];
    for (text, why) in cases {
        text.map_or_else(|| std::fs::remove_file(&file), |text| std::fs::write(&file, text)).unwrap();
        hangar.hang_up().await;
        assert!(hangar.log().contains(why), "{why}");
        assert_eq!(hangar.metric("hangar_config_refused").await, 1.0);
        hangar.post("/v1/sessions", json!({ "agent": "new" })).await.problem(422, "AGENT_UNKNOWN");
        hangar.session_with(json!({ "agent": "old" })).await;
    }
    hangar.reload(json!({})).await;
}

#[tokio::test]
async fn keys_that_need_a_restart_are_named_and_the_rest_apply() {
    let mut hangar = Site::new().listen().await;
    let waiting = "hangar_config_keys_awaiting_restart";
    hangar.reload(json!({ "limits": { "runningTurns": 1 } })).await;
    hangar.reload(json!({ "runtime": { "env": { "A": "b" } }, "agents": { "entries": { "new": {} } } })).await;
    assert!(hangar.log().contains("limits.runningTurns, runtime.env"));
    assert_eq!(hangar.metric(waiting).await, 2.0);
    hangar.session_with(json!({ "agent": "new" })).await;

    hangar.reload(json!({ "limits": null, "runtime": { "env": { "A": null } } })).await;
    assert_eq!(hangar.metric(waiting).await, 0.0);
}

#[tokio::test]
async fn the_model_flags_outlast_a_reload() {
    let own = Model::start(|_| Reply::text("from my own server"));
    let mut hangar = Site::new().env("HANGAR_MODEL_URL", own.base_url()).env("HANGAR_MODEL", "mine").serve().await;
    hangar.reload(json!({ "limits": { "queuedTurns": 5 } })).await;
    assert_eq!(hangar.session().await.say("hello").await, "from my own server");
}

#[tokio::test]
async fn a_tightened_policy_reaches_a_turn_that_is_under_way() {
    let site = Site::scripted(|request| match request.tool_results() {
        results if results.is_empty() => Reply::tool(request.prompt(), touch(request.prompt())).held(),
        results => Reply::text(results.join("\n")),
    });
    let mut hangar = site.config(json!({ "tools": { "exec": { "mode": "full" } } })).serve().await;
    let session = hangar.session().await;

    let turn = session.submit("write").await;
    let call = hangar.model().asked("write").await;
    hangar.reload(json!({ "tools": { "deny": ["write"] } })).await;
    call.release();
    assert!(turn.ended().await.text().contains("Not run: the operator"));

    let turn = session.submit("exec").await;
    let call = hangar.model().asked("exec").await;
    hangar.reload(json!({ "tools": { "exec": { "mode": "ask" } } })).await;
    call.release();
    let turn = turn.ended().await;
    turn.is("waiting");
    hangar.reload(json!({ "tools": { "exec": { "mode": "deny" } } })).await;
    assert!(turn.decide("allow-once").await.text().contains("Not run: the operator"));
    assert!(!session.workspace.join("made").exists());
}

fn touch(tool: &str) -> Value {
    if tool == "exec" { json!({ "command": "touch made" }) } else { json!({ "path": "made", "content": "" }) }
}

#[tokio::test]
async fn a_narrowed_role_ends_its_peoples_turns_and_streams_and_a_widened_one_does_not() {
    let role = |scopes: &[&str]| json!({ "gateway": { "roles": { "intern": { "scopes": scopes } } } });
    let mut hangar = Hangar::configured(role(&["operator.sessions.write"])).await;
    let intern = hangar.person("Ina", "intern").await;
    let session = intern.api.session().await;
    let (events, turn) = (session.events().await, session.submit("hold on").await);
    let call = hangar.model().asked("hold on").await;

    hangar.reload(role(&["operator.write"])).await;
    turn.now().await.is("running");

    hangar.reload(role(&["operator.read"])).await;
    call.hung_up().await;
    events.rest().await;
    turn.ended().await.is("aborted");
    intern.api.post("/v1/sessions", json!({})).await.problem(403, "FORBIDDEN");
}

#[tokio::test]
async fn only_the_mcp_servers_that_changed_are_restarted() {
    let mut hangar = Hangar::start().await;
    let (session, server) = (hangar.session().await, json!({ "command": "node", "args": ["-e", SAYS_ITS_PID] }));
    let pid = async |tool| session.result_of(tool, json!({})).await.parse::<u32>().unwrap();
    hangar.reload(json!({ "mcp": { "servers": { "same": server, "changed": server, "gone": server } } })).await;
    let [same, changed, gone] = [pid("same__pid").await, pid("changed__pid").await, pid("gone__pid").await];

    hangar.reload(json!({ "mcp": { "servers": { "changed": { "env": { "A": "b" } }, "gone": null } } })).await;
    until("the old servers to end", async || !is_alive(changed) && !is_alive(gone)).await;
    assert_eq!(pid("same__pid").await, same);
    assert_ne!(pid("changed__pid").await, changed);
    assert!(!hangar.model().requests().last().unwrap().tool_names().contains(&"gone__pid"));
}

#[tokio::test]
async fn a_new_agents_home_is_sealed_from_commands() {
    let site = Site::for_commands().config(json!({ "tools": { "exec": { "readable": ["../srv"] } } }));
    let command = json!({ "command": format!("cat {}", site.write("srv/home/login", "signed in").display()) });
    let mut hangar = site.serve().await;
    let session = hangar.session().await;
    assert!(session.result_of("exec", command.clone()).await.contains("signed in"));

    hangar.reload(json!({ "agents": { "entries": { "new": { "copilotHome": "../srv/home" } } } })).await;
    assert!(session.result_of("exec", command).await.contains("Permission denied"));
}
