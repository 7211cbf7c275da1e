//! Requests past a limit, and a full disk, are refused at once and break nothing.

use serde_json::json;

use crate::support::{Hangar, Reply, Site, text};

#[tokio::test]
async fn the_default_limit_admits_a_prompt_of_one_mebibyte_and_no_more() {
    let hangar = Site::scripted(|_| Reply::text("read")).serve().await;
    let session = hangar.session().await;
    // Escaping makes the request larger than the prompt, which is what the limit is about.
    let prompt = "a \"b\" c\n".repeat((1 << 20) / 8);

    assert_eq!(session.say(&prompt).await, "read");

    let over = hangar.post(&session.path("/turns"), json!({ "prompt": prompt + "x" })).await;
    over.problem(413, "PAYLOAD_TOO_LARGE");
}

#[tokio::test]
async fn the_prompt_limit_is_configurable_counts_bytes_and_names_its_setting() {
    let hangar = Hangar::configured(json!({ "limits": { "promptBytes": 10 } })).await;
    let session = hangar.session().await;

    let over = hangar.post(&session.path("/turns"), json!({ "prompt": "日本語日" })).await;

    assert!(over.problem(413, "PAYLOAD_TOO_LARGE").to_string().contains("promptBytes"));
    assert!(session.turns().await.is_empty());
}

#[tokio::test]
async fn a_full_queue_refuses_with_retry_after_until_it_has_room() {
    let hangar = Hangar::configured(json!({ "limits": { "queuedTurns": 2 } })).await;
    let session = hangar.session().await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    let first = session.submit("first").await;
    session.submit("second").await;

    let refused = hangar.post(&session.path("/turns"), json!({ "prompt": "third" })).await;

    refused.problem(429, "QUEUE_FULL");
    assert!(refused.header("retry-after").is_some());
    hangar.session().await.say("another session").await;
    first.cancel().await;
    session.submit("third").await.is("queued");
}

#[tokio::test]
async fn a_full_disk_refuses_new_work_and_loses_nothing_that_was_accepted() {
    let mut hangar = Hangar::configured(json!({ "limits": { "databaseBytes": 1 << 20 } })).await;
    let session = hangar.session().await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    let (path, body) = (session.path("/turns"), json!({ "prompt": "word ".repeat(30_000) }));

    let mut accepted = Vec::new();
    let refusal = loop {
        let answer = hangar.post(&path, body.clone()).await;
        if answer.status != 202 {
            break answer;
        }
        accepted.push(answer.json()["id"].take());
    };

    refusal.problem(507, "STORAGE_FULL");
    assert!(!accepted.is_empty());
    assert_eq!(session.turns().await.len(), 1 + accepted.len());

    hangar.kill().await;
    let check = hangar.site.database().query_row("PRAGMA integrity_check", [], |row| row.get(0));
    assert_eq!(check, Ok("ok".to_owned()));
    hangar.site.reconfigure(json!({ "limits": null }));
    hangar.start_again().await;
    session.say("room again").await;
    for id in accepted {
        let turn = hangar.get(&format!("{path}/{}", text(&id))).await.expect(200);
        assert_eq!(turn["status"], "completed");
    }
}
