//! Scripts that call the catalogue.

use serde_json::json;

use crate::support::process::{descendants, is_alive};
use crate::support::{Hangar, Model, Reply, until};

#[tokio::test]
async fn a_script_calls_tools_through_the_gate_and_waiting_costs_it_nothing() {
    let pause = std::time::Duration::from_millis(400);
    let service = Model::start(move |request| Reply::status(200, request.json().clone()).paced(pause));
    let parameters = json!({ "properties": { "n": {} } });
    let tool = json!({ "description": "", "url": service.base_url() + "/x", "allowPrivateNetwork": true, "parameters": parameters });
    let tools = json!({ "codeMode": { "enabled": true, "timeoutSeconds": 1 }, "deny": ["secret"] });
    let hangar = Hangar::configured(json!({ "httpTools": { "echo": tool, "secret": tool }, "tools": tools })).await;

    let code = "const all = await Promise.all([1, 2, 3, 4].map(n => tools.echo({ n })));
        await tools.echo({ m: 1 }).catch(error => console.log(error.message));
        console.log(typeof tools.secret, typeof tools.run_code, typeof fetch, typeof require, typeof std);
        return { sum: all.reduce((sum, text) => sum + JSON.parse(text).n, 0) };";
    let result = hangar.session().await.result_of("run_code", json!({ "code": code })).await;
    let lines = ["There is no argument \"m\". Leave it out.", &["undefined"; 5].join(" "), r#"{"sum":10}"#];
    assert_eq!(result, lines.join("\n"));
}

#[tokio::test]
async fn a_runaway_script_ends_with_the_reason() {
    let limits = json!({ "enabled": true, "timeoutSeconds": 1, "memoryBytes": 8 << 20 });
    let hangar = Hangar::configured(json!({ "tools": { "codeMode": limits } })).await;
    let session = hangar.session().await;
    let cases = [
        ("for (;;) try { for (;;); } catch {}", "stopped after 1s"),
        (
            "const fork = () => { Promise.resolve().then(fork); }; fork(); await new Promise(() => {})",
            "stopped after 1s",
        ),
        ("Array.prototype.reverse.call({ length: 2 ** 53 })", "stopped after 1s"),
        ("for (;;) console.log('x'.repeat(9999))", "Cut at 48 KiB"),
        ("const all = []; for (;;) all.push(new Array(1e5).fill(1))", "out of memory"),
        ("const f = () => f() + 1; f()", "stack"),
        ("await new Promise(() => {})", "nothing will resolve"),
        ("await import('os')", "could not load module"),
        ("return (", "The script failed"),
    ];
    for (code, why) in cases {
        let result = session.result_of("run_code", json!({ "code": code })).await;
        assert!(result.contains(why), "{code}: {result}");
    }
    until("only the runtime to be left", async || {
        descendants(hangar.pid()).into_iter().filter(|pid| is_alive(*pid)).count() == 1
    })
    .await;
}

#[tokio::test]
async fn a_call_from_a_script_waits_for_approval_like_any_other() {
    let hangar = Hangar::configured(json!({ "tools": { "codeMode": { "enabled": true } } })).await;
    let session = hangar.session().await;

    let code = "await tools.exec({ command: 'touch made' }); return 'done'";
    let turn = session.call("run_code", json!({ "code": code })).await;
    assert!(!session.workspace.join("made").exists());
    assert_eq!(turn.decide("allow-once").await.text(), "done");
    assert!(session.workspace.join("made").exists());
}

#[tokio::test]
async fn a_guest_runs_no_script_on_the_host() {
    let hangar = Hangar::configured(json!({ "tools": { "codeMode": { "enabled": true } } })).await;
    let (guest, script) = (hangar.person("Gus", "guest").await.api, json!({ "code": "return 6 * 7" }));

    assert_eq!(hangar.session().await.result_of("run_code", script.clone()).await, "42");
    assert!(guest.session().await.result_of("run_code", script).await.contains("run_code"));
}
