//! From a checkout to a draft pull request: what is published, as whom, and what is refused.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::github::Fault;
use crate::support::project::shell;
use crate::support::publications::{APP, failed, path_of, published};
use crate::support::{Api, Hangar, Reply, Session, Site, text};

const WORKFLOW: &str = ".github/workflows/ci.yml";

async fn connect(hangar: &Hangar, person: &Api, login: &str) {
    let body = json!({ "scope": "personal", "token": hangar.remote().token(login) });
    person.post("/v1/github/connections", body).await.expect(201);
}

fn message(hangar: &Hangar, publication: &Value) -> String {
    hangar.remote().git(APP, &["log", "-1", "--format=%an%n%B", text(&publication["headCommit"])])
}

#[tokio::test]
async fn a_change_becomes_a_draft_and_later_ones_reuse_it() {
    let hangar = Hangar::publishing().await;
    let session = hangar.changed(APP).await;
    let (mut events, github, path) = (session.events().await, hangar.remote(), session.path("/publications?wait=true"));
    let body = json!({ "title": "é".repeat(300), "body": "x".repeat(70_000) });
    let first = published(hangar.post_with_key(&path, "k", body.clone()).await.expect(200));
    assert_eq!(hangar.post_with_key(&path, "k", body).await.expect(200), first);

    let mut steps: Vec<_> =
        events.through("message").await.iter().filter_map(|it| it.data["step"].as_str().map(String::from)).collect();
    steps.dedup();
    assert_eq!(steps, ["freeze", "check", "commit", "push", "pull_request"]);
    assert!(message(&hangar, &first).starts_with("bot\né"));
    assert!(message(&hangar, &first).ends_with(&format!("Hangar-Publication: {}", text(&first["id"]))));
    assert_eq!(published(hangar.publish(&session).await)["headCommit"], first["headCommit"]);

    session.put("more.txt", "more");
    assert_eq!(published(hangar.publish(&session).await)["pullRequest"], first["pullRequest"]);
    let [pull] = &github.pulls(APP)[..] else { panic!("not one pull request") };
    assert!(pull["draft"] == true && text(&pull["title"]).ends_with("é…"));
    assert_eq!(github.pushes(APP, &session.branch_name()), 2);

    let edit = hangar.request(Method::PATCH, &path_of(&first, "/pull-request")).json(&json!({ "title": "Shorter" }));
    hangar.send(edit).await.expect(204);
    assert_eq!(github.pulls(APP)[0]["title"], "Shorter");
    assert_eq!(hangar.metric("hangar_publications_total{status=\"published\"}").await, 3.0);
    assert!(hangar.list("/v1/audit").await.iter().any(|entry| entry["action"] == "publication.ended"));
    hangar.delete(&session.path("")).await.expect(204);
}

#[tokio::test]
async fn there_must_be_something_to_publish_and_a_title_for_it() {
    let hangar = Hangar::publishing().await;
    let (session, plain) = (hangar.session_with(json!({ "repository": APP })).await, hangar.session().await);
    assert_eq!(hangar.publish(&session).await["status"], "no_changes");
    let path = session.path("/publications");
    hangar.post(&path, json!({ "title": " \n" })).await.problem(400, "INVALID_REQUEST");
    hangar.post(&path, json!({ "title": "T", "body": "x".repeat(1 << 20) })).await.problem(413, "PAYLOAD_TOO_LARGE");
    hangar.post(&plain.path("/publications"), json!({ "title": "T" })).await.problem(422, "PUBLISHING_UNAVAILABLE");
    plain.say("hello").await;
    assert!(!hangar.model().asked("hello").await.tool_names().contains(&"github_publish"));

    session.put("mine.txt", "mine");
    session.run_git(&["add", "."]);
    session.run_git(&["commit", "-m", "Mine"]);
    assert!(message(&hangar, &published(hangar.publish(&session).await)).contains("Hangar-Publication"));
}

#[tokio::test]
async fn the_tool_publishes_what_its_turn_left_and_nothing_later() {
    let hangar = Hangar::publishing().await;
    let session = hangar.changed(APP).await;
    hangar.remote().always("GET /repos/acme/app", Fault::Hang);
    let calls = json!([["github_publish", { "title": "First" }], ["write", { "path": "last.txt", "content": "x" }]]);
    session.submit(&format!("call {calls}")).await;
    session.result_of("write", json!({ "path": "later.txt", "content": "x" })).await;
    let second = hangar.request_publication(&session).await;
    session.say("frozen by now").await;
    hangar.remote().heal();

    let second = published(hangar.at_rest(&second).await);
    let files = |commit: &str| hangar.remote().git(APP, &["ls-tree", "--name-only", commit]);
    assert_eq!(files(&format!("{}^", text(&second["headCommit"]))), "README.md\nlast.txt\nnew.txt");
    assert!(files(text(&second["headCommit"])).contains("later.txt"));
    assert_eq!((session.turns().await.len(), session.run_git(&["status", "--porcelain"])), (3, String::new()));
}

/// Publishes, and runs a script in the checkout between the freeze and the push.
async fn publish_during(hangar: &Hangar, session: &Session, script: &str) -> Value {
    let (github, pick) = (hangar.remote(), "GET /repos/acme/app");
    let seen = github.requests(pick).len();
    github.once(pick, Fault::Hang);
    let request = hangar.request_publication(session).await;
    github.request(pick, seen).await;
    shell(&session.workspace, script);
    github.heal();
    published(hangar.at_rest(&request).await)
}

#[tokio::test]
async fn what_is_committed_during_a_publication_goes_out_with_the_next() {
    let hangar = Hangar::publishing().await;
    let (session, github) = (hangar.changed(APP).await, hangar.remote());
    session.put("draft.txt", "to be deleted");
    let first = publish_during(&hangar, &session, "rm draft.txt; echo 2 >new.txt; git add .; git commit -qm two").await;
    publish_during(&hangar, &session, "echo 3 >new.txt; git commit -qam three").await;
    assert!(session.result_of("github_publish", json!({ "action": "sync" })).await.contains("Publish again"));

    let (last, branch) = (published(hangar.publish(&session).await), session.branch_name());
    assert_eq!(github.git(APP, &["ls-tree", "--name-only", &branch]), "README.md\nnew.txt");
    assert_eq!(github.git(APP, &["show", &format!("{branch}:new.txt")]), "3");
    assert!(github.git(APP, &["rev-list", &branch]).contains(text(&first["headCommit"])));
    assert_eq!(shell(&session.workspace, "git rev-parse HEAD; git status --porcelain"), last["headCommit"]);
    assert_eq!((github.pushes(APP, &branch), github.pulls(APP).len()), (3, 1));
}

#[tokio::test]
async fn a_checkout_that_breaks_after_the_freeze_still_gets_its_pull_request() {
    let hangar = Hangar::publishing().await;
    let session = hangar.changed(APP).await;
    let first = publish_during(&hangar, &session, "git checkout -q --orphan unborn").await;
    session.run_git(&["checkout", "-q", text(&first["branch"])]);
    session.put("more.txt", "more");
    assert_eq!(published(hangar.publish(&session).await)["pullRequest"], first["pullRequest"]);
}

#[tokio::test]
async fn after_ten_follow_ups_a_person_must_speak() {
    let site = Site::scripted(|request| match request.tool_results().pop() {
        Some(result) => Reply::text(result),
        None => Reply::tools([("github_publish", json!({ "title": "Again", "followUp": "Go on" }))]),
    });
    let hangar = site.publishing().serve().await;
    let session = hangar.session_with(json!({ "repository": APP })).await;
    let mut events = session.events().await;
    session.submit("Begin").await;
    events.turns(11).await;
    let turns = session.turns().await;
    assert!(turns.len() == 11 && text(&turns[10]["text"]).contains("no word from a person"), "{turns:?}");
    assert_eq!(hangar.list(&session.path("/publications")).await.len(), 10);
    assert!(session.say("Once more").await.contains("Recorded as"));
}

#[tokio::test]
async fn an_aborted_turn_cancels_its_request() {
    let hangar = Hangar::publishing().await;
    let session = hangar.changed(APP).await;
    let mut events = session.events().await;
    let calls = json!([["github_publish", { "title": "T", "followUp": "go on" }], ["ask_user", { "question": "?" }]]);
    session.ask(&format!("call {calls}")).await.is("waiting");
    events.through("publication").await;
    session.abort().await;
    failed(&hangar.last_publication(&session).await, "PUBLICATION_CANCELLED");
    assert_eq!((session.turns().await.len(), hangar.remote().pulls(APP).len()), (1, 0));
}

#[tokio::test]
async fn a_fork_that_is_behind_opens_against_its_parent() {
    let hangar = Hangar::publishing().await;
    let github = hangar.remote();
    github.public_repository("upstream/lib", &[]);
    github.configure("upstream/lib", |repository| repository.default_branch = "trunk".into());
    github.commit("upstream/lib", "trunk", &[("a", "1")]);
    github.fork("upstream/lib", "bot/lib", &["bot"]);
    let newest = github.commit("upstream/lib", "trunk", &[("a", "2")]);

    let session = hangar.changed("bot/lib").await;
    let done = published(hangar.publish(&session).await);
    assert_eq!(github.git("bot/lib", &["rev-parse", &format!("{}^", text(&done["branch"]))]), newest);
    assert_eq!(github.pulls("upstream/lib")[0]["base"]["ref"], "trunk");
    let upstream = hangar.changed("upstream/lib").await;
    assert!(failed(&hangar.publish(&upstream).await, "REPOSITORY_FORBIDDEN").contains("fork"));
}

#[tokio::test]
async fn a_renamed_repository_is_followed() {
    let hangar = Hangar::publishing().await;
    let session = hangar.changed(APP).await;
    hangar.remote().rename(APP, "newco/product");
    assert_eq!(published(hangar.publish(&session).await)["repository"], "newco/product");
    published(hangar.publish(&session).await);
    assert_eq!(hangar.remote().pulls("newco/product").len(), 1);
}

#[tokio::test]
async fn a_token_without_the_workflow_scope_leaves_the_work_as_it_was() {
    let site = Site::new().publishing();
    let token = site.github.token_with("ghp_", "bot", &["repo"], None);
    let hangar = site.env("GH_TOKEN", token).serve().await;
    let session = hangar.changed(APP).await;
    session.put(WORKFLOW, "on: push\n");
    failed(&hangar.publish(&session).await, "WORKFLOW_SCOPE_MISSING");
    std::fs::remove_file(session.workspace.join(WORKFLOW)).unwrap();
    published(hangar.publish(&session).await);
}

#[tokio::test]
async fn a_repository_that_refuses_drafts_gets_no_other_kind() {
    let hangar = Hangar::publishing().await;
    let (session, github) = (hangar.changed(APP).await, hangar.remote());
    github.configure(APP, |repository| repository.refuses_drafts = true);
    let refused = hangar.publish(&session).await;
    failed(&refused, "DRAFTS_UNSUPPORTED");
    assert!(github.pulls(APP).is_empty());
    github.configure(APP, |repository| repository.refuses_drafts = false);
    assert_eq!(published(hangar.publish(&session).await)["headCommit"], refused["headCommit"]);
}

#[tokio::test]
async fn another_persons_push_is_never_overwritten_and_sync_mends_it() {
    let hangar = Hangar::publishing().await;
    let github = hangar.remote();
    for (during, published_before) in [(false, false), (false, true), (true, false), (true, true)] {
        let session = hangar.changed(APP).await;
        let branch = session.branch_name();
        if published_before {
            published(hangar.publish(&session).await);
            session.put("more.txt", "more");
        }
        let pick = if during { "POST *git-receive-pack" } else { "GET /repos/acme/app" };
        let seen = github.requests(pick).len();
        github.once(pick, Fault::Hang);
        let request = hangar.request_publication(&session).await;
        github.request(pick, seen).await;
        let theirs = github.commit(APP, &branch, &[("theirs.txt", "theirs")]);
        github.heal();

        assert!(failed(&hangar.at_rest(&request).await, "BRANCH_DIVERGED").contains("sync"));
        assert_eq!(github.git(APP, &["rev-parse", &branch]), theirs);
        session.result_of("github_publish", json!({ "action": "sync" })).await;
        published(hangar.publish(&session).await);
        assert_eq!(github.git(APP, &["rev-parse", &format!("{branch}^")]), theirs);
        assert_eq!(github.git(APP, &["show", &format!("{branch}:theirs.txt")]), "theirs");
    }
}

#[tokio::test]
async fn a_workflow_change_takes_full_write_and_from_the_tool_an_approval() {
    let hangar = Hangar::publishing().await;
    let guest = hangar.person("Gus", "guest").await.api;
    let session = guest.changed(APP).await;
    session.put(WORKFLOW, "on: push\n");
    assert!(failed(&guest.publish(&session).await, "WORKFLOW_CHANGE_FORBIDDEN").contains(WORKFLOW));

    let ask = async || {
        session.seen_by(&hangar).result_of("github_publish", json!({ "title": "CI" })).await;
        let held = hangar.last_publication(&session).await;
        let [approval] = &hangar.list("/v1/approvals?status=pending").await[..] else { panic!("not one approval") };
        assert_eq!((text(&held["status"]), &held["approvalId"]), ("needs_confirmation", &approval["id"]));
        assert!(
            text(&approval["reason"]).contains(WORKFLOW)
                && hangar.remote().requests("POST *git-receive-pack").is_empty()
        );
        held
    };
    let decide = async |held: Value, decision: &str| {
        let path = format!("/v1/approvals/{}/decision", text(&held["approvalId"]));
        hangar.post(&path, json!({ "decision": decision })).await.expect(200);
        hangar.at_rest(&held).await
    };
    assert!(failed(&decide(ask().await, "deny").await, "PUBLICATION_CANCELLED").contains("denied"));
    let cancelled = ask().await;
    hangar.post(&path_of(&cancelled, "/confirm"), json!({})).await.problem(403, "FORBIDDEN");
    failed(&hangar.post(&path_of(&cancelled, "/cancel"), json!({})).await.expect(200), "PUBLICATION_CANCELLED");
    let (overtaken, held) = (ask().await, ask().await);
    failed(&hangar.at_rest(&overtaken).await, "PUBLICATION_CANCELLED");

    session.put(WORKFLOW, "on: afterwards\n");
    let done = published(decide(held, "allow-once").await);
    assert_eq!(hangar.remote().git(APP, &["show", &format!("{}:{WORKFLOW}", text(&done["headCommit"]))]), "on: push");
}

#[tokio::test]
async fn a_revocation_stops_the_next_write_and_hides_no_pull_request() {
    let hangar = Hangar::publishing().await;
    let github = hangar.remote();
    for (pick, fault, pulls) in [("GET */pulls", Fault::Hang, 0), ("POST */pulls", Fault::HoldReply, 1)] {
        let guest = hangar.person(pick, "guest").await;
        let session = guest.api.changed(APP).await;
        github.once(pick, fault);
        let (running, queued) =
            (guest.api.request_publication(&session).await, guest.api.request_publication(&session).await);
        github.request(pick, 0).await;
        hangar.delete(&format!("/v1/users/{}", guest.id)).await.expect(204);
        failed(&hangar.at_rest(&queued).await, "PUBLICATION_CANCELLED");
        github.heal();
        let ended = hangar.at_rest(&running).await;
        assert_eq!((ended["pullRequest"].is_object(), github.pulls(APP).len()), (pulls == 1, pulls), "{ended}");
    }
}

#[tokio::test]
async fn a_member_reads_a_publication_and_cannot_make_one() {
    let hangar = Hangar::publishing().await;
    let (guest, session) = (hangar.person("Gus", "guest").await, hangar.changed(APP).await);
    let path = path_of(&hangar.publish(&session).await, "");
    guest.api.get(&path).await.problem(404, "NOT_FOUND");
    hangar.send(hangar.request(Method::PUT, &session.path(&format!("/members/{}", guest.id)))).await;
    guest.api.get(&path).await.expect(200);
    guest.api.post(&session.path("/publications"), json!({ "title": "T" })).await.problem(403, "FORBIDDEN");
}

#[tokio::test]
async fn a_personal_publication_waits_for_its_owner_after_a_restart_or_a_reconnection() {
    let mut hangar = Hangar::publishing().await;
    let (alice, guest) = (hangar.person("Alice", "maintainer").await.api, hangar.person("Gus", "guest").await.api);
    let body = json!({ "title": "Mine", "account": "personal" });
    guest.post(&guest.changed(APP).await.path("/publications"), body.clone()).await.problem(403, "FORBIDDEN");
    connect(&hangar, &alice, "alice").await;

    for restart in [true, false] {
        let (session, pick) = (alice.changed(APP).await, "GET /repos/acme/app");
        let seen = hangar.remote().requests(pick).len();
        hangar.remote().once(pick, Fault::Hang);
        let request = alice.post(&session.path("/publications"), body.clone()).await.expect(202);
        hangar.remote().request(pick, seen).await;
        if restart {
            hangar.restart().await;
        } else {
            connect(&hangar, &alice, "alice").await;
        }
        hangar.remote().heal();
        assert_eq!(alice.at_rest(&request).await["status"], "needs_confirmation");
        assert_eq!(hangar.remote().git(APP, &["branch", "--list", &session.branch_name()]), "");

        let confirm = path_of(&request, "/confirm?wait=true");
        hangar.post(&confirm, json!({})).await.problem(403, "FORBIDDEN");
        let done = published(alice.post(&confirm, json!({})).await.expect(200));
        assert!(message(&hangar, &done).starts_with("alice\n"));
        assert_eq!(hangar.remote().pulls(APP).pop().unwrap()["user"]["login"], "alice");
        alice.get(&path_of(&done, "/pull-request")).await.problem(409, "LANDING_REFUSED");
    }
}

#[tokio::test]
async fn those_who_prompted_are_credited_unless_they_opt_out() {
    let hangar = Hangar::publishing().await;
    let (alice, session) = (hangar.person("Alice", "maintainer").await.api, hangar.changed(APP).await);
    connect(&hangar, &alice, "alice").await;
    session.seen_by(&alice).say("hello").await;
    let credit = async |wanted| {
        alice.send(alice.request(Method::PUT, "/v1/me/credit").json(&json!({ "coAuthor": wanted }))).await
    };

    credit(false).await.expect(200);
    assert!(!message(&hangar, &published(hangar.publish(&session).await)).contains("alice"));
    credit(true).await.expect(200);
    let credited = published(hangar.publish(&session).await);
    let line =
        format!("Co-authored-by: alice <{}+alice@users.noreply.github.com>", hangar.remote().account_id("alice"));
    assert!(message(&hangar, &credited).ends_with(&line));
    assert_eq!(hangar.publish(&session).await["headCommit"], credited["headCommit"]);
}
