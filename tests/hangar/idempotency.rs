//! A retried request does its work once.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::Hangar;

#[tokio::test]
async fn eight_raced_retries_make_one_turn() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let path = session.path("/turns?wait=true");

    let retries = (0..8).map(|_| hangar.post_with_key(&path, "key", json!({ "prompt": "once" })));
    let answers = join_all(retries).await;

    let turns = session.turns().await;
    assert_eq!(turns.len(), 1);
    for answer in answers {
        assert_eq!(answer.expect(200), turns[0]);
    }
    assert_eq!(hangar.model().prompts(), ["once"]);
}

#[tokio::test]
async fn eight_raced_retries_make_one_session_and_one_workspace() {
    let hangar = Hangar::start().await;

    let retries = (0..8).map(|_| hangar.post_with_key("/v1/sessions", "key", json!({})));
    let answers = join_all(retries).await;

    let sessions = hangar.list("/v1/sessions").await;
    assert_eq!(sessions.len(), 1);
    assert!(answers.iter().all(|answer| answer.json()["id"] == sessions[0]["id"]));
    let workspaces = std::fs::read_dir(hangar.site.state().join("workspaces")).unwrap();
    assert_eq!(workspaces.count(), 1);
}

#[tokio::test]
async fn a_retry_after_a_crash_returns_the_turn_as_it_now_is() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    let (path, body) = (session.path("/turns"), json!({ "prompt": "hold" }));
    let first = hangar.post_with_key(&path, "key", body.clone()).await.expect(202);
    hangar.model().asked("hold").await;

    hangar.kill().await;
    hangar.start_again().await;
    let retry = hangar.post_with_key(&format!("{path}?wait=true"), "key", body).await.expect(200);

    assert_eq!(retry["id"], first["id"]);
    assert_eq!(retry["status"], "interrupted");
    assert_eq!(hangar.model().prompts(), ["hold"]);
}

#[tokio::test]
async fn a_key_used_with_another_body_is_a_conflict() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let path = session.path("/turns");
    hangar.post_with_key(&path, "key", json!({ "prompt": "one" })).await.expect(202);

    let answer = hangar.post_with_key(&path, "key", json!({ "prompt": "two" })).await;

    answer.problem(409, "IDEMPOTENCY_CONFLICT");
    assert_eq!(session.turns().await.len(), 1);
}

#[tokio::test]
async fn a_retried_interrupt_does_not_abort_itself() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let (path, body) = (session.path("/turns"), json!({ "prompt": "hold", "mode": "interrupt" }));
    hangar.post_with_key(&path, "key", body.clone()).await.expect(202);
    let call = hangar.model().asked("hold").await;

    assert_eq!(hangar.post_with_key(&path, "key", body).await.json()["status"], "running");

    call.release();
    session.say("next").await;
    assert_eq!(session.turns().await[0]["status"], "completed");
}

#[tokio::test]
async fn a_key_counts_for_one_path_and_issues_one_token() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    hangar.post_with_key(&session.path("/turns?wait=true"), "key", json!({ "prompt": "one" })).await.expect(200);
    hangar.post_with_key(&session.path("/compact"), "key", json!({})).await.expect(200);

    let path = format!("/v1/users/{}/tokens", hangar.person("Ada", "viewer").await.id);
    let first = hangar.post_with_key(&path, "key", json!({})).await.expect(201);
    let again = hangar.post_with_key(&path, "key", json!({})).await.expect(201);

    assert!(first["token"].is_string() && again["token"].is_null());
    assert_eq!(first["tokenId"], again["tokenId"]);
    assert_eq!(hangar.list(&path).await.len(), 2);
}
