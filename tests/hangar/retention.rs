//! What is removed unasked or along with something else, and what never is.

use std::fs;

use serde_json::{Value, json};

use crate::support::publications::{APP, published};
use crate::support::{Hangar, Session, text, until};

/// A fifth of a second.
const MOMENT: f64 = 0.2 / 86_400.0;

async fn child_of(hangar: &Hangar, parent: &Session) -> Value {
    parent.result_of("sessions_spawn", json!({ "task": "hello" })).await;
    hangar.list("/v1/sessions").await.remove(0)
}

async fn ids(hangar: &Hangar) -> Vec<String> {
    hangar.list("/v1/sessions").await.iter().rev().map(|session| text(&session["id"]).into()).collect()
}

fn count(hangar: &Hangar, folder: &str) -> usize {
    hangar.site.state().join(folder).read_dir().map_or(0, Iterator::count)
}

#[tokio::test]
async fn retention_removes_idle_sessions_and_their_mirrors_and_never_unpublished_work() {
    let mut hangar = Hangar::publishing().await;
    hangar.remote().private_repository("acme/done", &["bot"]);
    hangar.remote().commit("acme/done", "main", &[("README.md", "Done\n")]);
    let (edited, waiting, parent) = (hangar.changed(APP).await, hangar.session().await, hangar.session().await);
    waiting.call("exec", json!({ "command": "touch file" })).await.is("waiting");
    let child = child_of(&hangar, &parent).await;
    fs::write(format!("{}/notes", text(&child["workspace"]["path"])), "work").unwrap();
    let folder = hangar.site.write("mine/file", "mine");
    hangar.session_with(json!({ "workspacePath": folder.parent() })).await;
    child_of(&hangar, &hangar.session().await).await;
    published(hangar.publish(&hangar.changed("acme/done").await).await);

    hangar.site.reconfigure(json!({ "retention": { "sessionDays": 1, "mirrorDays": 1 } }));
    hangar.restart().await;
    assert_eq!((ids(&hangar).await.len(), count(&hangar, "mirrors")), (8, 2));
    hangar.site.reconfigure(json!({ "retention": { "sessionDays": MOMENT, "mirrorDays": MOMENT } }));
    hangar.restart().await;

    until("the unused mirror to go", async || count(&hangar, "mirrors") == 1).await;
    assert_eq!(ids(&hangar).await, [&edited.id, &waiting.id, &parent.id, text(&child["id"])]);
    let audit = hangar.list("/v1/audit").await;
    assert_eq!(audit.iter().filter(|entry| entry["action"] == "session.expired").count(), 4);
    assert!(folder.exists());
    published(hangar.publish(&edited).await);
    until("the last mirror to go", async || count(&hangar, "mirrors") == 0).await;
}

#[tokio::test]
async fn deleting_a_parent_deletes_its_children_and_minds_their_work() {
    let hangar = Hangar::start().await;
    let parent = hangar.session().await;
    let child = child_of(&hangar, &parent).await;
    fs::write(format!("{}/notes", text(&child["workspace"]["path"])), "work").unwrap();

    let refusal = hangar.delete(&parent.path("")).await.problem(409, "UNPUBLISHED_CHANGES");
    assert!(text(&refusal["detail"]).contains(text(&child["id"])));
    hangar.delete(&parent.path("?force=true")).await.expect(204);

    assert!(ids(&hangar).await.is_empty());
    until("the child's files to go", async || count(&hangar, "workspaces") == 0).await;
}

#[tokio::test]
async fn a_checkout_that_a_crash_orphaned_is_removed_and_a_folder_that_is_only_unknown_is_not() {
    let mut hangar = Hangar::publishing().await;
    let (kept, lost) = (hangar.changed(APP).await, hangar.changed(APP).await);
    // With the writer held up, the next checkout is made and its session is never stored.
    let database = hangar.site.database();
    database.execute("DELETE FROM sessions WHERE id = ?", [&lost.id]).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    let opening = hangar.request(reqwest::Method::POST, "/v1/sessions").json(&json!({ "repository": APP })).send();
    let opening = tokio::spawn(opening);
    until("the checkout", async || count(&hangar, "workspaces") == 3).await;
    hangar.kill().await;
    assert!(opening.await.unwrap().is_err());
    drop(database);

    hangar.start_again().await;
    until("the orphan to go", async || count(&hangar, "opening") == 0).await;
    assert_eq!((count(&hangar, "workspaces"), count(&hangar, "git")), (2, 2));
    assert!(kept.workspace.join("new.txt").exists() && lost.workspace.join("new.txt").exists());
}

#[tokio::test]
async fn a_temporary_session_is_kept_once_someone_has_gone_on_with_its_child() {
    let mut hangar = Hangar::start().await;
    let temporary = async || hangar.session_with(json!({ "temporary": true })).await;
    let parent = temporary().await;
    let child = child_of(&hangar, &parent).await;
    let turns = format!("/v1/sessions/{}/turns?wait=true", text(&child["id"]));
    assert_eq!(hangar.post(&turns, json!({ "prompt": "go on" })).await.json()["status"], "completed");
    child_of(&hangar, &temporary().await).await;

    hangar.site.reconfigure(json!({ "limits": { "temporarySessionSeconds": 0 } }));
    hangar.restart().await;

    let is_settled = async || hangar.list("/v1/sessions").await.iter().all(|it| it["temporary"] == false);
    until("no temporary session", is_settled).await;
    assert_eq!(ids(&hangar).await, [&parent.id, text(&child["id"])]);
}
