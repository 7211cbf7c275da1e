//! Stopping cleanly, and refusing to start on state that is not Hangar's to use.

use serde_json::json;

use crate::support::{Hangar, process, until};

#[tokio::test]
async fn sigterm_stops_admission_lets_the_running_turn_finish_and_keeps_the_queue() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    let mut stream = session.events().await;
    let running = session.submit("hold").await;
    let call = hangar.model().asked("hold").await;
    let queued = session.submit("queued").await;
    let runtime = hangar.runtime_pid().await;

    hangar.ask_to_stop();
    until("readiness to end", async || hangar.get("/readyz").await.status == 503).await;
    let late = hangar.post(&session.path("/turns"), json!({ "prompt": "late" })).await;
    late.problem(503, "SHUTTING_DOWN");
    assert!(late.header("retry-after").is_some());
    call.release();

    assert_eq!(stream.turns(1).await.pop().unwrap().data["status"], "completed");
    assert_eq!(hangar.exit().await.code(), Some(0));
    until("the runtime to end", async || !process::is_alive(runtime)).await;
    assert_eq!(hangar.model().prompts(), ["hold"]);

    hangar.start_again().await;
    running.now().await.is("completed");
    queued.ended().await.is("completed");
    assert_eq!(session.lines().await.len(), 4);
}

#[tokio::test]
async fn a_turn_that_outlasts_the_grace_period_is_interrupted() {
    let mut hangar = Hangar::configured(json!({ "limits": { "shutdownGraceSeconds": 1 } })).await;
    let turn = hangar.session().await.submit("hold").await;
    hangar.model().asked("hold").await;

    hangar.restart().await;

    turn.ended().await.is("interrupted").because("TURN_INTERRUPTED");
}

#[tokio::test]
async fn an_open_stream_does_not_delay_shutdown() {
    let mut hangar = Hangar::configured(json!({ "limits": { "shutdownGraceSeconds": 600 } })).await;
    let stream = hangar.session().await.events().await;

    hangar.terminate().await;

    assert_eq!(stream.rest().await, []);
}

#[tokio::test]
async fn a_second_hangar_on_the_same_state_is_refused_and_disturbs_nothing() {
    let hangar = Hangar::start().await;
    let turn = hangar.session().await.submit("hold").await;
    let call = hangar.model().asked("hold").await;

    hangar.site.refuses_to_serve("STATE_LOCKED").await;

    call.release();
    turn.ended().await.is("completed");
    let url = std::fs::read_to_string(hangar.site.state().join("url")).unwrap();
    assert_eq!(url.trim(), hangar.url());
}

#[tokio::test]
async fn a_database_from_a_newer_version_is_refused_and_left_alone() {
    let mut hangar = Hangar::start().await;
    hangar.terminate().await;
    let database = hangar.site.database();
    database.pragma_update(None, "user_version", 9999).unwrap();

    hangar.site.refuses_to_serve("DATABASE_TOO_NEW").await;

    assert_eq!(database.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(9999));
}
