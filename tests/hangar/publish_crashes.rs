//! Exactly once: a publication is cut off at every point where it can be, and each time ends as if it had not been.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::github::{Fault, Request};
use crate::support::publications::{APP, published};
use crate::support::{Hangar, Session, Site, text, until};

/// One commit, one push, one pull request, one line in the transcript and a clean checkout.
async fn assert_once(hangar: &Hangar, session: &Session, request: &Value, case: &str) {
    println!("{case}");
    let (done, github, branch) = (published(hangar.at_rest(request).await), hangar.remote(), session.branch_name());
    let commit = text(&done["headCommit"]);
    assert_eq!(github.git(APP, &["rev-list", &format!("main..{branch}")]), commit);
    assert_eq!(github.git(APP, &["show", &format!("{commit}:new.txt")]), session.id);
    assert_eq!(github.pushes(APP, &branch), 1);
    let pulls = github.pulls(APP).into_iter().filter(|pull| pull["head"]["ref"] == branch);
    assert_eq!(pulls.map(|pull| pull["number"].clone()).collect::<Vec<_>>(), [done["pullRequest"]["number"].clone()]);
    assert_eq!([session.run_git(&["rev-parse", "HEAD"]), session.run_git(&["status", "--porcelain"])], [commit, ""]);
    assert_eq!(session.lines().await.iter().filter(|line| line.contains(commit)).count(), 1);
}

/// A new session, once nothing in the background is left to ask GitHub anything.
async fn quiet_session(hangar: &Hangar) -> (Session, usize) {
    hangar.get("/v1/github/status").await.expect(200);
    (hangar.changed(APP).await, hangar.remote().requests("*").len())
}

/// Gives each request of a publication the fault in turn. Where the fault holds the request, Hangar is killed.
async fn at_every_request(fault: Fault) {
    let mut hangar = Hangar::publishing().await;
    let (session, before) = quiet_session(&hangar).await;
    published(hangar.publish(&session).await);
    let requests = hangar.remote().requests("*").len() - before;
    assert!(requests >= 6, "{requests}");

    for index in 0..requests {
        let ((session, before), seen) = (quiet_session(&hangar).await, AtomicUsize::new(0));
        hangar.remote().once(move |_: &Request| seen.fetch_add(1, Ordering::SeqCst) == index, fault);
        let request = hangar.request_publication(&session).await;
        let struck = hangar.remote().request("*", before + index).await.line();
        if matches!(fault, Fault::Hang | Fault::HoldReply) {
            hangar.kill().await;
            hangar.remote().heal();
            hangar.start_again().await;
        }
        assert_once(&hangar, &session, &request, &struck).await;
    }
}

#[tokio::test]
async fn killed_before_each_request_takes_effect() {
    at_every_request(Fault::Hang).await;
}

#[tokio::test]
async fn killed_after_each_request_takes_effect() {
    at_every_request(Fault::HoldReply).await;
}

#[tokio::test]
async fn each_reply_is_lost() {
    at_every_request(Fault::DropReply).await;
}

#[tokio::test]
async fn each_request_meets_an_outage() {
    at_every_request(Fault::Fail(502)).await;
}

#[tokio::test]
async fn killed_after_each_step_and_before_its_record() {
    let mut hangar = Hangar::publishing().await;
    let failures = |hangar: &Hangar| hangar.log().matches("the disk is broken").count();
    for step in ["freeze", "check", "commit", "push", "pull_request"] {
        let (session, before) = (hangar.changed(APP).await, failures(&hangar));
        let trigger = format!(
            "CREATE TRIGGER broken BEFORE UPDATE ON publications WHEN old.step = '{step}' AND new.step IS NOT old.step
             BEGIN SELECT RAISE(ABORT, 'the disk is broken'); END"
        );
        hangar.site.database().execute_batch(&trigger).unwrap();
        let request = hangar.request_publication(&session).await;
        until("the step's record to fail", async || failures(&hangar) > before).await;
        hangar.kill().await;
        hangar.site.database().execute_batch("DROP TRIGGER broken").unwrap();
        hangar.start_again().await;
        assert_once(&hangar, &session, &request, step).await;
    }
}

#[tokio::test]
async fn killed_before_the_freeze() {
    let mut hangar = Hangar::publishing().await;
    let session = hangar.changed(APP).await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    let request = hangar.request_publication(&session).await;
    hangar.kill().await;
    hangar.start_again().await;
    assert_once(&hangar, &session, &request, "behind a turn").await;
}

#[tokio::test]
async fn the_coordinator_panics_and_then_meets_a_rate_limit() {
    let hangar = Site::new().publishing().config(json!({ "gateway": { "faultInjection": true } })).serve().await;
    let session = hangar.changed(APP).await;
    hangar.remote().once("POST *git-receive-pack", Fault::HoldReply);
    hangar.remote().once("POST */pulls", Fault::RetryAfter(1));
    let request = hangar.request_publication(&session).await;
    hangar.remote().request("POST *git-receive-pack", 0).await;
    hangar.crash("PublishCoordinator").await;

    hangar.remote().request("POST */pulls", 0).await;
    let limited = std::time::Instant::now();
    hangar.remote().request("POST */pulls", 1).await;
    assert!(limited.elapsed().as_millis() > 500);
    assert_once(&hangar, &session, &request, "a panic").await;
}
