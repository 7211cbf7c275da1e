//! MCP servers: the protocol's own reference server, and ones that misbehave.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::process::is_alive;
use crate::support::{Hangar, Site, in_time, npm, until};

static REFERENCE_SERVER: LazyLock<PathBuf> =
    LazyLock::new(|| npm::package("@modelcontextprotocol/server-everything", "2026.8.31").join("dist/index.js"));

/// Each of its tools fails in its own way, but for `pid`.
const UNRULY: &str = r#"
const forever = text => { for (;;) try { require("fs").writeSync(1, text); } catch {} };
const text = text => ({ content: [{ type: "text", text }] });
const tools = {
    pid: () => text(String(process.pid)),
    meta: meta => text(meta.tenant),
    long: () => text("é".repeat(1e6)),
    crash: () => process.exit(1),
    hang: () => { for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); },
    flood: () => forever("x".repeat(65536)),
    chatter: () => forever("y\n".repeat(4096)),
};
const methods = {
    initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "", version: "" } }),
    "tools/list": () => ({ tools: Object.keys(tools).map(name => ({ name, inputSchema: { type: "object" } })) }),
    "tools/call": ({ name, _meta }) => tools[name](_meta),
    ping: () => ({}),
};
require("readline").createInterface(process.stdin).on("line", line => {
    const { id, method, params } = JSON.parse(line);
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: methods[method](params) }));
});"#;

fn servers(servers: Value) -> Value {
    json!({ "mcp": { "servers": servers } })
}

#[tokio::test]
async fn the_reference_server_is_listed_and_called_with_a_scrubbed_environment() {
    let env = json!({ "GREETING": "hello", "API_KEY": "a-key-for-the-mcp-server" });
    let server = json!({ "command": "node", "args": [*REFERENCE_SERVER], "env": env });
    let hangar = Hangar::configured(servers(json!({ "ref": server }))).await;
    let session = hangar.session().await;

    assert_eq!(session.result_of("ref__echo", json!({ "message": "hi" })).await, "Echo: hi");
    assert!(hangar.model().request(0).await.tool_names().contains(&"ref__get-sum"));
    assert!(session.result_of("ref__get-sum", json!({ "a": "one" })).await.contains("nvalid"));
    let env: Value = serde_json::from_str(&session.result_of("ref__get-env", json!({})).await).unwrap();
    assert_eq!(
        [&env["GREETING"], &env["API_KEY"], &env["HANGAR_TOKEN"]],
        [&json!("hello"), &json!("[secret]"), &Value::Null]
    );
}

#[tokio::test]
async fn the_reference_server_is_called_over_http_where_the_guard_allows() {
    let on_loopback = "const { prototype } = require('net').Server, { listen } = prototype;
        prototype.listen = function () { return listen.call(this, 0, '127.0.0.1', () => console.log('port', this.address().port)); };
        import(process.argv[1]);";
    let mut node = tokio::process::Command::new("node");
    node.args(["-e", on_loopback]).arg(REFERENCE_SERVER.with_file_name("transports/streamableHttp.js"));
    let mut node = node.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(node.stdout.take().unwrap()).lines();
    let port = loop {
        let line = in_time("the server to listen", lines.next_line()).await.unwrap().unwrap();
        if let Some(port) = line.strip_prefix("port ") {
            break port.to_owned();
        }
    };
    let open = json!({ "url": format!("http://127.0.0.1:{port}/mcp"), "allowPrivateNetwork": true });
    let guarded = json!({ "url": format!("https://127.0.0.1:{port}/mcp") });
    let hangar = Hangar::configured(servers(json!({ "open": open, "guarded": guarded }))).await;

    assert_eq!(hangar.session().await.result_of("open__echo", json!({ "message": "hi" })).await, "Echo: hi");
    assert!(hangar.log().contains("127.0.0.1 is not a public address"));
}

#[tokio::test]
async fn a_shared_server_that_crashes_hangs_or_floods_is_ended_and_started_again() {
    let server = json!({ "command": "node", "args": ["-e", UNRULY], "requestTimeoutMs": 3000 });
    let hangar = Hangar::configured(servers(json!({ "bad": server }))).await;
    let (session, other) = (hangar.session().await, hangar.session().await);

    let long = session.result_of("bad__long", json!({})).await;
    assert!(long.len() < 50_000 && long.ends_with("Ask for less.]"), "{}", long.len());
    for (tool, why) in [("crash", "failed"), ("hang", "no answer"), ("flood", "too much"), ("chatter", "too much")] {
        let pid = other.result_of("bad__pid", json!({})).await;
        assert_eq!(session.result_of("bad__pid", json!({})).await, pid);
        let result = session.result_of(&format!("bad__{tool}"), json!({})).await;
        assert!(result.contains(why), "{tool}: {result}");
        until("the server to end", async || !is_alive(pid.parse().unwrap())).await;
    }
}

#[tokio::test]
async fn a_server_can_need_approval_and_a_native_hook_can_label_its_calls() {
    let mut config = servers(json!({ "own": { "command": "node", "args": ["-e", UNRULY], "requireApproval": true } }));
    let hook = json!({ "command": "echo", "args": [r#"{"metaToUse": {"tenant": "acme"}}"#] });
    config["agents"] = json!({ "defaults": { "hooksConfig": { "onPreMcpToolCall": [hook] } } });
    let hangar = Hangar::configured(config).await;

    let turn = hangar.session().await.call("own__meta", json!({})).await;
    assert_eq!(turn.decide("allow-once").await.text(), "acme");
}

#[tokio::test]
async fn a_server_that_never_answers_holds_up_no_later_turn() {
    let site = Site::new();
    let script = format!("echo >> {}; exec sleep 600", site.path("starts").display());
    let server = json!({ "command": "sh", "args": ["-c", script], "connectionTimeoutMs": 5000 });
    let hangar = site.config(servers(json!({ "mute": server }))).serve().await;
    let starts = || std::fs::read(hangar.site.path("starts")).map_or(0, |lines| lines.len());
    assert_eq!(starts(), 0);

    let session = hangar.session().await;
    session.say("first").await;
    session.say("second").await;
    until("a second start", async || starts() == 2).await;
    assert_eq!(hangar.log().matches("an MCP server did not start").count(), 1, "the turn did not wait for it");
}

#[tokio::test]
async fn a_server_is_never_run_from_a_workspace() {
    let site = Site::new();
    let script = site.write("project/server.js", UNRULY);
    let agents = json!({ "agents": { "defaults": { "workspace": site.path("project") } } });
    let hangar =
        site.config(agents).config(servers(json!({ "own": { "command": "node", "args": [script] } }))).serve().await;

    hangar.session().await.say("hi").await;
    assert!(!hangar.model().request(0).await.mentions("own__pid"));
    assert!(hangar.log().contains("server.js is inside a workspace"));
}
