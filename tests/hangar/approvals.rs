//! Approvals: one decision, one run, through any crash.

use std::fs;

use serde_json::{Value, json};

use crate::support::PROVIDER_KEY;
use crate::support::Session;
use crate::support::process::{self, Signal};
use crate::support::{Hangar, text, until};

fn tally() -> Value {
    json!({ "command": "echo ran >> tally && echo counted" })
}

fn runs(session: &Session) -> usize {
    fs::read_to_string(session.workspace.join("tally")).unwrap_or_default().lines().count()
}

#[tokio::test]
async fn a_command_waits_for_its_approval_and_the_first_decision_wins() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let turn = session.call("exec", tally()).await;
    let pending = hangar.list("/v1/approvals?status=pending").await;
    assert_eq!((&pending[0]["tool"], &pending[0]["arguments"], runs(&session)), (&json!("exec"), &tally(), 0));

    assert!(turn.decide("allow-once").await.is("completed").text().contains("counted"));

    let path = format!("{}/decision", turn.wait_path());
    hangar.post(&path, json!({ "decision": "allow-once" })).await.expect(200);
    hangar.post(&path, json!({ "decision": "deny" })).await.problem(409, "ALREADY_SETTLED");
    assert_eq!(runs(&session), 1);
    let audit = hangar.list("/v1/audit").await;
    assert_eq!(
        audit.iter().filter(|entry| entry["action"] == "approval.decided" && entry["actor"] == "owner").count(),
        1
    );
    session.call("exec", tally()).await.is("waiting");
}

#[tokio::test]
async fn a_denial_a_malformed_decision_an_abort_and_a_timeout_all_deny() {
    let agents = json!({ "entries": { "hasty": { "tools": { "approvalTimeoutSeconds": 0.1 } } } });
    let hangar = Hangar::configured(json!({ "agents": agents })).await;
    let session = hangar.session().await;

    let turn = session.call("exec", tally()).await;
    hangar
        .post(&format!("{}/decision", turn.wait_path()), json!({ "decision": "deny", "reason": "use make" }))
        .await
        .expect(200);
    assert!(turn.ended().await.is("completed").text().ends_with("Reason: use make"));

    let turn = session.call("exec", tally()).await;
    hangar
        .post(&format!("{}/decision", turn.wait_path()), json!({ "decision": true }))
        .await
        .problem(400, "INVALID_REQUEST");
    assert!(turn.ended().await.is("completed").text().starts_with("Denied"));

    session.call("exec", tally()).await.is("waiting");
    session.abort().await;

    let hasty = hangar.session_with(json!({ "agent": "hasty" })).await;
    let mut events = hasty.events().await;
    hasty.call("exec", tally()).await;
    assert!(text(&events.turns(1).await.pop().unwrap().data["text"]).ends_with("nobody responded in time"));

    assert_eq!((hangar.list("/v1/approvals?status=denied").await.len(), runs(&session) + runs(&hasty)), (4, 0));
}

#[tokio::test]
async fn allow_always_covers_that_command_agent_and_folder_until_it_is_revoked() {
    let hangar = Hangar::configured(json!({ "agents": { "entries": { "other": {} } } })).await;
    let (here, there) = (hangar.site.folder("here"), hangar.site.folder("there"));
    let session = hangar.session_with(json!({ "workspacePath": here })).await;
    session.call("exec", tally()).await.decide("allow-always").await.is("completed");

    hangar.session_with(json!({ "workspacePath": here })).await.result_of("exec", tally()).await;
    for other in [json!({ "workspacePath": there }), json!({ "workspacePath": here, "agent": "other" })] {
        hangar.session_with(other).await.call("exec", tally()).await.is("waiting");
    }
    session.call("exec", json!({ "command": "echo ran >> tally" })).await.decide("deny").await;

    let rule = hangar.list("/v1/approval-rules").await.remove(0);
    assert_eq!(rule["subject"], tally()["command"]);
    assert_eq!(hangar.delete(&format!("/v1/approval-rules/{}", text(&rule["id"]))).await.status, 204);
    session.call("exec", tally()).await.is("waiting");
    assert_eq!(runs(&session), 2);
}

#[tokio::test]
async fn an_approval_outlasts_a_killed_hangar_and_allowing_twice_runs_the_command_once() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    let turn = session.call("exec", tally()).await;

    hangar.kill().await;
    hangar.start_again().await;
    let path = format!("{}/decision", turn.now().await.wait_path());
    let allow = async || hangar.post(&path, json!({ "decision": "allow-once" })).await.expect(200);
    tokio::join!(allow(), allow());

    assert!(turn.ended().await.is("completed").text().contains(r#""result":"counted"#));
    assert_eq!((runs(&session), session.turns().await.len()), (1, 1));
}

#[tokio::test]
async fn an_approval_outlasts_a_killed_runtime_and_a_panic_in_the_broker_and_the_session() {
    let hangar = Hangar::configured(json!({ "gateway": { "faultInjection": true } })).await;
    let session = hangar.session().await;
    session.say("hello").await;
    let turn = session.call("exec", tally()).await;

    process::signal(hangar.runtime_pid().await, Signal::KILL);
    for actor in ["ApprovalBroker", "Session"] {
        hangar.crash(actor).await;
    }

    turn.now().await.decide("allow-once").await.is("completed");
    assert_eq!(runs(&session), 1);
}

#[tokio::test]
async fn a_crash_after_the_launch_never_repeats_the_command() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    let turn = session.call("exec", json!({ "command": "echo ran >> tally; sleep 600" })).await;
    let path = format!("{}/decision", turn.wait_path());
    hangar.post(&path, json!({ "decision": "allow-once" })).await.expect(200);
    until("the command has run", async || runs(&session) == 1).await;

    hangar.kill().await;
    hangar.start_again().await;
    hangar.post(&path, json!({ "decision": "allow-once" })).await.expect(200);

    turn.ended().await.is("interrupted");
    assert_eq!(session.events_after(0).await.through("tool.finished").await.pop().unwrap().data["outcome"], "unknown");
    assert_eq!((session.say("next").await.ends_with("next"), runs(&session)), (true, 1));
}

#[tokio::test]
async fn an_approval_shows_no_secret() {
    let hangar = Hangar::start().await;

    let turn = hangar.session().await.call("exec", json!({ "command": format!("echo {PROVIDER_KEY} > key") })).await;

    let approval = hangar.get(&turn.wait_path()).await;
    assert!(
        approval.text.contains("echo [secret] > key") && !approval.text.contains(PROVIDER_KEY),
        "{}",
        approval.text
    );
}

#[tokio::test]
async fn a_crash_after_the_launch_interrupts_a_turn_that_also_waits_for_a_child() {
    let mut hangar = Hangar::configured(json!({ "tools": { "exec": { "mode": "full" } } })).await;
    let session = hangar.session().await;
    let calls =
        json!([["exec", { "command": "echo ran >> tally; sleep 600" }], ["sessions_spawn", { "task": "hold" }]]);
    let turn = session.submit(&format!("call {calls}")).await;
    until("both have begun", async || runs(&session) == 1 && hangar.model().prompts().contains(&"hold".into())).await;

    hangar.kill().await;
    hangar.start_again().await;

    turn.ended().await.is("interrupted");
}

#[tokio::test]
async fn a_steer_sent_during_a_wait_reaches_the_model_after_a_restart() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.say("hello").await;
    let turn = session.call("exec", tally()).await;
    let steer = session.submit_with(json!({ "prompt": "and be quick", "mode": "steer" })).await;
    steer.ended().await.is("waiting");

    hangar.restart().await;
    turn.decide("allow-once").await.is("completed");

    assert!(hangar.model().requests().pop().unwrap().mentions("and be quick"));
}
