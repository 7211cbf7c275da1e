//! Files that go to a model with a prompt, and files that come back from the workspace.

use std::fs;
use std::os::unix::fs::symlink;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Hangar, Site};

const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn file(name: &str, content: impl AsRef<[u8]>) -> Value {
    json!({ "name": name, "data": BASE64_STANDARD.encode(content) })
}

#[tokio::test]
async fn attachments_outlast_a_crash_and_reach_the_model_once_by_value() {
    let fake = json!({ "models": [{ "id": "model", "input": ["text", "image"] }] });
    let mut hangar = Site::new().config(json!({ "models": { "providers": { "fake": fake } } })).serve().await;
    let private = hangar.site.write("private.txt", "not for the model");
    let session = hangar.session().await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    let files = [json!({ "name": "dot.png", "data": PNG }), file(private.to_str().unwrap(), "\u{feff}the notes")];
    let queued = session.submit_with(json!({ "prompt": "look", "mode": "steer", "attachments": files })).await;

    hangar.kill().await;
    hangar.start_again().await;

    let turn = queued.ended().await;
    assert_eq!(
        turn.is("completed").json["attachments"][0],
        json!({ "name": "dot.png", "mimeType": "image/png", "bytes": 70 })
    );
    session.say("next").await;
    let request = hangar.model().request(2).await;
    assert_eq!(String::from_utf8_lossy(&request.body).matches("\\nthe notes").count(), 1);
    assert!(request.mentions(PNG) && !request.mentions("not for the model"));
    hangar.delete(&session.path("")).await.expect(204);
    assert_eq!(hangar.site.database().query_row("SELECT count(*) FROM attachments", [], |row| row.get(0)), Ok(0));
}

#[tokio::test]
async fn an_attachment_that_the_model_cannot_take_is_refused_by_name() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    for (attachment, cause) in [
        (json!({ "name": "dot.png", "data": PNG }), "cannot see"),
        (file("a.zip", b"PK\x03\x04\0"), "a.zip is not"),
        (file("a.txt", ""), "a.txt is empty"),
        (json!({ "name": "a.txt", "data": "?" }), "not base64"),
        (json!({ "name": "a.txt", "path": "a.txt" }), "unknown field"),
    ] {
        let refused =
            hangar.post(&session.path("/turns"), json!({ "prompt": "hi", "attachments": [attachment] })).await;
        assert!(refused.problem(400, "INVALID_REQUEST").to_string().contains(cause), "{}", refused.text);
    }
}

#[tokio::test]
async fn the_default_limit_admits_twenty_mebibytes_of_attachments_and_no_more() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.submit("hold").await;
    let large = file("large", vec![b'a'; 20 << 20]);

    session.submit_with(json!({ "prompt": "hi", "attachments": [large] })).await.is("queued");

    let over =
        hangar.post(&session.path("/turns"), json!({ "prompt": "hi", "attachments": [large, file("b", "b")] })).await;
    assert!(over.problem(413, "PAYLOAD_TOO_LARGE").to_string().contains("attachmentBytes"));
}

#[tokio::test]
async fn a_file_that_the_agent_wrote_is_downloaded_and_never_rendered() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.result_of("write", json!({ "path": "out/é \"1\".html", "content": "<script>1</script>" })).await;

    let download = hangar.get(&session.path("/files/out/%C3%A9%20%221%22.html")).await;

    assert_eq!(download.text, "<script>1</script>");
    assert_eq!(download.header("content-type"), Some("application/octet-stream"));
    assert_eq!(download.header("x-content-type-options"), Some("nosniff"));
    assert_eq!(download.header("content-disposition"), Some("attachment; filename*=UTF-8''%C3%A9%20%221%22.html"));
}

#[tokio::test]
async fn a_download_stays_inside_the_workspace() {
    let hangar = Hangar::start().await;
    let session = hangar.session_with(json!({ "workspacePath": hangar.site.folder("work") })).await;
    let outside = hangar.site.write("outside", "private");
    symlink(&outside, session.workspace.join("link")).unwrap();
    fs::create_dir(session.workspace.join("folder")).unwrap();

    for path in ["link", "..%2Foutside", outside.to_str().unwrap(), "folder", "missing", ""] {
        hangar.get(&session.path(&format!("/files/{path}"))).await.problem(404, "NOT_FOUND");
    }
}
