//! Landing: a pull request is inspected, marked ready, merged or closed, by a full writer and by nobody else.

use serde_json::{Value, json};

use crate::support::github::Fault;
use crate::support::publications::{APP, path_of, published};
use crate::support::{Hangar, Site, text};

fn action(name: &str, publication: &Value) -> Value {
    json!({ "action": name, "requestId": publication["id"], "expectedHeadCommit": publication["headCommit"], "mergeMethod": "squash" })
}

fn head(publication: &Value) -> Value {
    json!({ "expectedHeadCommit": publication["headCommit"] })
}

fn merge(publication: &Value) -> Value {
    json!({ "expectedHeadCommit": publication["headCommit"], "mergeMethod": "merge" })
}

#[tokio::test]
async fn a_prompt_goes_all_the_way_to_a_merged_pull_request() {
    let hangar = Hangar::publishing().await;
    let (session, github) = (hangar.session_with(json!({ "repository": APP })).await, hangar.remote());
    let mut events = session.events().await;
    let calls = json!([
        ["write", { "path": "hello.txt", "content": "hello" }],
        ["github_publish", { "action": "publish", "title": "Say hello", "followUp": "Review it" }],
    ]);
    assert!(session.say(&format!("call {calls}")).await.contains("Recorded as pub_"));
    events.turns(2).await;
    let done = published(hangar.last_publication(&session).await);
    let follow_up = &session.turns().await[1];
    assert!(text(&follow_up["text"]).starts_with("echo: Review it"));
    assert!(text(&follow_up["prompt"]).contains(text(&done["pullRequest"]["url"])));

    github.check(APP, text(&done["headCommit"]), "tests", Some("success"));
    github.review(APP, 1, "alice", "APPROVED");
    let seen = session.result_of("github_publish", json!({ "action": "inspect" })).await;
    let seen: Value = serde_json::from_str(&seen).unwrap();
    assert_eq!(
        (&seen["requestId"], &seen["headCommit"], &seen["draft"]),
        (&done["id"], &done["headCommit"], &json!(true))
    );
    assert_eq!(seen["checks"], json!([{ "name": "tests", "state": "success" }]));
    assert_eq!(seen["reviews"], json!([{ "login": "alice", "state": "approved" }]));

    session.call("github_publish", action("ready", &done)).await.decide("allow-always").await.is("completed");
    let merging = session.call("github_publish", action("merge", &done)).await;
    assert!(github.requests("PUT *").is_empty());
    assert!(merging.decide("allow-once").await.text().contains(r#""state":"merged""#));
    assert_eq!(github.git(APP, &["show", "main:hello.txt"]), "hello");
    assert_eq!(hangar.publish(&session).await["status"], "no_changes");
    assert_eq!(github.pulls(APP).len(), 1);
}

#[tokio::test]
async fn only_what_was_inspected_is_landed_and_only_once() {
    let hangar = Hangar::publishing().await;
    let (session, github) = (hangar.changed(APP).await, hangar.remote());
    let old = published(hangar.publish(&session).await);
    let new = published(hangar.publish(&session).await);
    hangar.post(&path_of(&old, "/ready"), head(&old)).await.problem(409, "PUBLICATION_CHANGED");
    hangar.post(&path_of(&new, "/merge"), head(&new)).await.problem(400, "INVALID_REQUEST");
    hangar.post(&path_of(&new, "/merge"), merge(&new)).await.problem(409, "LANDING_REFUSED");
    for body in [merge(&new), head(&new)] {
        assert_eq!(hangar.post(&path_of(&new, "/ready"), body).await.expect(200)["draft"], false);
    }

    github.commit(APP, &session.branch_name(), &[("theirs.txt", "theirs")]);
    hangar.post(&path_of(&new, "/merge"), merge(&new)).await.problem(409, "PUBLICATION_CHANGED");
    let seen = hangar.get(&path_of(&new, "/pull-request")).await.expect(200);
    github.once("PUT */merge", Fault::DropReply);
    for (action, body) in [("/merge", merge(&seen)), ("/merge", merge(&seen)), ("/close", head(&seen))] {
        assert_eq!(hangar.post(&path_of(&new, action), body).await.expect(200)["state"], "merged");
    }
    assert_eq!(["POST */graphql", "PUT *", "PATCH *"].map(|pick| github.requests(pick).len()), [1, 1, 0]);
}

#[tokio::test]
async fn a_guest_never_sees_or_performs_a_landing_action() {
    let hangar = Hangar::publishing().await;
    let guest = hangar.person("Gus", "guest").await.api;
    let session = guest.changed(APP).await;
    session.result_of("github_publish", json!({ "title": "Mine" })).await;
    let done = published(guest.last_publication(&session).await);
    session.seen_by(&hangar).say("the administrator").await;
    session.say("the guest").await;

    for (prompt, lands) in [("the administrator", true), ("the guest", false)] {
        let request = hangar.model().requests().into_iter().find(|request| request.prompt().ends_with(prompt)).unwrap();
        let tools = request.json()["tools"].to_string();
        assert!(tools.contains("followUp"));
        assert_eq!(["inspect", "mergeMethod", "expectedHeadCommit"].map(|word| tools.contains(word)), [lands; 3]);
    }
    for name in ["inspect", "ready", "merge", "close"] {
        assert!(session.result_of("github_publish", action(name, &done)).await.contains("has no action"));
    }
    guest.post(&path_of(&done, "/close"), head(&done)).await.problem(403, "FORBIDDEN");
    let pull = &hangar.remote().pulls(APP)[0];
    assert_eq!((&pull["state"], &pull["draft"]), (&json!("open"), &json!(true)));
}

#[tokio::test]
async fn a_parent_with_no_checkout_lands_its_childs_work_and_nobody_elses() {
    let unasked = json!({ "tools": { "github": { "approveLanding": false } } });
    let hangar = Site::new().publishing().config(unasked).serve().await;
    let (parent, stranger) = (hangar.session().await, hangar.changed(APP).await);
    let calls = json!([["write", { "path": "child.txt", "content": "x" }], ["github_publish", { "title": "Child" }]]);
    let answer =
        parent.result_of("sessions_spawn", json!({ "task": format!("call {calls}"), "repository": APP })).await;
    let child = hangar.list("/v1/sessions").await[0]["id"].clone();
    assert!(answer.contains(text(&child)), "{answer}");
    let request = &hangar.list(&format!("/v1/sessions/{}/publications", text(&child))).await[0];
    let mut close = action("close", &published(hangar.at_rest(request).await));
    close["publishingSessionKey"] = child;

    assert!(stranger.result_of("github_publish", close.clone()).await.contains("has no child"));
    assert_eq!(hangar.remote().pulls(APP)[0]["state"], "open");
    assert!(parent.result_of("github_publish", json!({ "title": "T" })).await.contains("has no action"));
    assert!(parent.result_of("github_publish", close).await.contains(r#""state":"closed""#));
}

#[tokio::test]
async fn a_later_personal_publication_leaves_the_shared_one_to_be_landed() {
    let hangar = Hangar::publishing().await;
    let session = hangar.changed(APP).await;
    let shared = published(hangar.publish(&session).await);
    let own = json!({ "scope": "personal", "token": hangar.remote().token("alice") });
    hangar.post("/v1/github/connections", own).await.expect(201);
    session.put("more.txt", "more");
    let personal = json!({ "title": "Mine", "account": "personal" });
    published(hangar.post(&session.path("/publications?wait=true"), personal).await.expect(200));

    hangar.post(&path_of(&shared, "/ready"), head(&shared)).await.problem(409, "PUBLICATION_CHANGED");
    let seen = hangar.get(&path_of(&shared, "/pull-request")).await.expect(200);
    assert_eq!(hangar.post(&path_of(&shared, "/ready"), head(&seen)).await.expect(200)["draft"], false);
}
