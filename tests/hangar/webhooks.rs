//! Outbound webhooks: what an endpoint is sent, and what happens when it does not take it.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::{Value, json};

use crate::support::github::Fault;
use crate::support::model::Request;
use crate::support::publications::published;
use crate::support::{GitHub, Hangar, Model, Reply, Site, eventually, text};

const SECRET: &str = "whsec_c2lnbmluZy1rZXktZm9yLXRoZXNlLXN0b3JpZXM=";
const LIBRARY: &str = "standardwebhooks==1.4.2";
const DELIVERIES: &str = "/v1/webhooks/deliveries";

fn endpoint(receiver: &Model, settings: Value) -> Value {
    let mut endpoint = json!({ "url": receiver.base_url() + "/hook", "secret": SECRET, "allowPrivateNetwork": true });
    endpoint.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    endpoint
}

fn config(endpoints: Value) -> Value {
    json!({ "webhooks": { "endpoints": endpoints } })
}

/// It answers with whatever the status then is.
fn receiver(status: u16) -> (Model, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(status));
    let now = status.clone();
    (Model::start(move |_| Reply::status(now.load(Ordering::SeqCst), json!({}))), status)
}

/// Whether the standard's own library accepts this body with the request's headers.
fn library_accepts(request: &Request, body: &[u8]) -> bool {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let folder = scratch.join(LIBRARY.replace("==", "-"));
    if !folder.exists() {
        let staging = tempfile::tempdir_in(scratch).unwrap();
        let mut pip = Command::new("python3");
        let output =
            pip.args(["-m", "pip", "install", "--no-deps", LIBRARY, "--target"]).arg(staging.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        std::fs::rename(staging.path(), &folder).unwrap();
    }
    let script = "import json, sys, standardwebhooks.webhooks as w
try: w.Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3])); print(True)
except w.WebhookVerificationError: print(False)";
    let headers = ["webhook-id", "webhook-timestamp", "webhook-signature"].map(|name| (name, request.header(name)));
    let arguments = ["-c", script, SECRET, str::from_utf8(body).unwrap(), &Value::from_iter(headers).to_string()];
    let output = Command::new("python3").env("PYTHONPATH", folder).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout == b"True\n"
}

async fn failed_deliveries(hangar: &Hangar, count: usize) -> Vec<Value> {
    let failed =
        async || Some(hangar.list(&format!("{DELIVERIES}?status=failed")).await).filter(|all| all.len() == count);
    eventually("deliveries to fail", failed).await
}

#[tokio::test]
async fn turns_approvals_questions_and_publications_are_each_told_once_and_signed() {
    let ((all, _), (few, _)) = (receiver(204), receiver(200));
    let endpoints =
        json!({ "all": endpoint(&all, json!({})), "few": endpoint(&few, json!({ "events": ["publication"] })) });
    let public = json!({ "gateway": { "publicUrl": "https://hangar.example" } });
    let hangar = Site::new().publishing().config(config(endpoints)).config(public).serve().await;
    let session = hangar.changed("acme/app").await;

    session.say("héllo").await;
    let first = all.request(0).await;
    let data = &first.json()["data"];
    assert_eq!([&first.json()["type"], &data["status"], &data["text"]], ["turn.finished", "completed", "echo: héllo"]);
    assert_eq!(data["url"], format!("https://hangar.example/#/sessions/{}", session.id));
    assert!(library_accepts(&first, &first.body));
    assert!(!library_accepts(&first, first.json().to_string().replace("echo", "ohce").as_bytes()));

    session.call("exec", json!({ "command": "touch x" })).await.decide("deny").await;
    let child = format!("call {}", json!([["ask_user", { "question": "Which?" }]]));
    session.call("sessions_spawn", json!({ "task": child })).await.is("waiting");
    session.abort().await;
    let publication = published(hangar.publish(&session).await);
    hangar.metric_becomes("hangar_webhook_attempts_total{outcome=\"delivered\"}", 10.0).await;

    let mut kinds: Vec<_> = all.requests().iter().map(|request| text(&request.json()["type"]).to_owned()).collect();
    kinds.sort();
    let waits = ["approval.requested", "approval.resolved", "publication", "question.asked", "question.resolved"];
    assert_eq!(kinds, [&waits[..], &["turn.finished"; 4]].concat());
    assert_eq!(few.request(0).await.json()["data"]["pullRequest"], publication["pullRequest"]);
    assert_eq!(hangar.list(DELIVERIES).await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_delivery_keeps_its_id_through_a_panic_and_a_kill() {
    // This fake can hold back even the status line.
    let (hanging, (healthy, _)) = (GitHub::start(), receiver(200));
    hanging.always("*", Fault::Hang);
    let slow = endpoint(&healthy, json!({ "url": hanging.origin(), "timeoutSeconds": 600 }));
    let endpoints = json!({ "a": slow, "b": endpoint(&healthy, json!({})) });
    let faults = json!({ "gateway": { "faultInjection": true } });
    let mut hangar = Site::new().config(config(endpoints)).config(faults).serve().await;
    let session = hangar.session().await;

    session.say("one").await;
    let first = hanging.request("*", 0).await;
    session.say("two").await;
    assert_eq!(healthy.request(1).await.json()["data"]["text"], "echo: two");

    hangar.crash("WebhookCourier").await;
    hanging.request("*", 2).await;
    hangar.kill().await;
    hangar.start_again().await;
    hanging.request("*", 4).await;
    let again = hanging.requests("*").into_iter().filter(|it| it.header("webhook-id") == first.header("webhook-id"));
    assert_eq!(again.map(|it| it.json()["data"]["text"].take()).collect::<Vec<_>>(), ["echo: one"; 3]);
    assert_eq!(hangar.metric("hangar_webhooks_pending").await, 2.0);
}

#[tokio::test]
async fn a_delivery_that_keeps_failing_is_shown_and_can_be_sent_again() {
    let ((broken, status), (gone, _)) = (receiver(500), receiver(410));
    let guarded = json!({ "url": gone.base_url().replace("http:", "https:"), "secret": SECRET, "retrySeconds": [] });
    let retried = endpoint(&broken, json!({ "retrySeconds": [0, 0.01] }));
    let endpoints = json!({ "broken": retried, "gone": endpoint(&gone, json!({})), "guarded": guarded });
    let hangar = Hangar::configured(config(endpoints)).await;
    hangar.session().await.say("hi").await;

    let failed = failed_deliveries(&hangar, 3).await;
    let outcomes: Vec<_> = failed.iter().map(|it| format!("{} {:.20}", it["attempts"], text(&it["error"]))).collect();
    assert_eq!(outcomes, ["1 ADDRESS_REFUSED: 127", "1 it answered HTTP 410", "3 it answered HTTP 500"]);

    status.store(200, Ordering::SeqCst);
    let id = text(&failed[2]["id"]);
    hangar.post(&format!("{DELIVERIES}/{id}/retry"), json!({})).await.expect(202);
    assert_eq!(broken.request(3).await.header("webhook-id"), Some(id));
    hangar.metric_becomes("hangar_webhook_attempts_total{outcome=\"delivered\"}", 1.0).await;
    assert_eq!(hangar.list(DELIVERIES).await.len(), 2);
}

#[tokio::test]
async fn a_full_outbox_gives_up_its_oldest_and_a_retry_waits_as_long_as_it_is_asked_to() {
    let busy = Model::start(|_| Reply::status(429, json!({})).header("retry-after", "7200"));
    let hangar = Hangar::configured(config(json!({ "busy": endpoint(&busy, json!({ "maxPending": 2 })) }))).await;
    let session = hangar.session().await;
    for (prompt, sent) in ["one", "two", "three"].into_iter().zip(1..) {
        session.say(prompt).await;
        hangar.metric_becomes("hangar_webhook_attempts_total{outcome=\"postponed\"}", sent.into()).await;
    }

    let failed = failed_deliveries(&hangar, 1).await;
    assert_eq!([&failed[0]["data"]["text"], &failed[0]["error"]], ["echo: one", "the outbox was full"]);
    let pending = hangar.list(&format!("{DELIVERIES}?status=pending")).await;
    let next: jiff::Timestamp = text(&pending[1]["nextAttemptAt"]).parse().unwrap();
    assert!(next.duration_since(jiff::Timestamp::now()).as_secs() > 3600);
    assert_eq!(hangar.metric("hangar_webhooks_overflowed_total").await, 1.0);
}
