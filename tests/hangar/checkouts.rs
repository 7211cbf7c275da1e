//! Private checkouts: opening, reading, syncing and deleting them.

use std::fs;

use serde_json::json;

use crate::support::github::{Fault, git};
use crate::support::project::{APP, Project, shell};
use crate::support::until;

const FILES: &[(&str, &str)] = &[("a.txt", "one\n"), ("b.txt", "two\n"), (".gitignore", "*.log\n")];

#[tokio::test]
async fn each_session_has_its_own_branch_and_the_second_fetches_nothing() {
    let project = Project::with(FILES).await;
    let first = project.session_with(json!({ "repository": APP, "title": "Fix the *login* page" })).await;
    let fetches = || {
        let requests = project.github().requests("POST *git-upload-pack");
        requests.iter().filter(|request| String::from_utf8_lossy(&request.body).contains("command=fetch")).count()
    };
    assert_eq!(fetches(), 1);

    let second = project.open().await;

    assert_eq!(fetches(), 1);
    assert!(first.branch_name().starts_with("hangar/fix-the-login-page-"));
    assert_eq!(project.get(&second.path("")).await.json()["workspace"]["branch"], second.branch_name());
    assert_eq!(first.output_of("git status --short && git fsck && echo x >a.txt && git commit -qam x").await, "");
    assert_eq!(second.output_of("git log --oneline | wc -l; cat a.txt").await, "1\none");
    project.site.assert_in_no_file(&project.github().issued_tokens()[0]);
}

#[tokio::test]
async fn a_child_session_gets_a_checkout_of_its_own() {
    let project = Project::with(FILES).await;
    let parent = project.open().await;

    parent.result_of("sessions_spawn", json!({ "task": "hello" })).await;

    let [child, parent] = &project.list("/v1/sessions").await[..] else { panic!("two sessions") };
    assert_eq!(child["workspace"]["repository"], APP);
    assert_ne!(child["workspace"]["branch"], parent["workspace"]["branch"]);
}

#[tokio::test]
async fn a_child_that_is_refused_leaves_no_checkout() {
    let site = Project::site().config(json!({ "limits": { "childrenPerTurn": 1 } }));
    site.github.commit(APP, "main", FILES);
    let project = Project(site.serve().await);
    let session = project.open().await;
    let unlisted = session.result_of("sessions_spawn", json!({ "task": "hello", "repository": APP })).await;
    assert!(unlisted.contains("may not open"), "{unlisted}");

    let spawn = json!(["sessions_spawn", { "task": "hello" }]);
    assert!(session.say(&format!("call [{spawn}, {spawn}]")).await.contains("at most 1 children"));
    for folder in ["workspaces", "git"] {
        assert_eq!(fs::read_dir(project.site.state().join(folder)).unwrap().count(), 2, "{folder}");
    }
}

#[tokio::test]
async fn a_repeated_request_makes_one_checkout() {
    let project = Project::with(FILES).await;
    let create = async || project.post_with_key("/v1/sessions", "key", json!({ "repository": APP })).await.expect(201);

    let (one, other) = tokio::join!(create(), create());
    project.github().always("*", Fault::Fail(500));

    assert_eq!((&one, &one), (&other, &create().await));
    assert_eq!(fs::read_dir(project.site.state().join("workspaces")).unwrap().count(), 1);
}

#[tokio::test]
async fn the_agents_list_says_who_may_open_what() {
    let mut project = Project::with(FILES).await;
    let guest = project.person("gus", "guest").await.api;
    guest.post("/v1/sessions", json!({ "repository": APP })).await.problem(403, "REPOSITORY_NOT_ALLOWED");

    project.0.site.reconfigure(json!({ "agents": { "defaults": { "repositories": ["ACME/*"] } } }));
    project.0.restart().await;

    project.person("gil", "guest").await.api.session_with(json!({ "repository": APP })).await;
    project.post("/v1/sessions", json!({ "repository": "other/app" })).await.problem(403, "REPOSITORY_NOT_ALLOWED");
    for body in [
        json!({ "repository": "acme/../other/app" }),
        json!({ "repository": APP, "base": "../config" }),
        json!({ "repository": APP, "workspacePath": "/" }),
        json!({ "base": "main" }),
    ] {
        project.post("/v1/sessions", body).await.problem(400, "INVALID_REQUEST");
    }
}

#[tokio::test]
async fn changes_and_the_diff_cover_committed_and_uncommitted_work() {
    let project = Project::with(FILES).await;
    let session = project.open().await;
    session.output_of("git rm -q b.txt && git commit -qm gone && echo ONE >a.txt && touch c.txt debug.log").await;

    assert_eq!(project.changes(&session).await, ["modified a.txt", "deleted b.txt", "added c.txt"]);
    assert!(project.get(&session.path("/diff")).await.text.contains("-one\n+ONE\n"));
    assert_eq!(git(&session.workspace, &["status", "--short"]), " M a.txt\n?? c.txt");
    project.get(&project.session().await.path("/diff")).await.problem(409, "NO_CHECKOUT");
}

#[tokio::test]
async fn sync_fast_forwards_only_where_nothing_can_be_lost() {
    let project = Project::with(FILES).await;
    let session = project.open().await;
    session.output_of("echo mine >a.txt").await;

    let tip = project.github().commit(APP, "main", &[("b.txt", "theirs\n")]);
    assert_eq!(project.sync(&session).await["head"], tip);
    assert_eq!(session.output_of("git status --short; cat a.txt b.txt").await, " M a.txt\nmine\ntheirs");
    assert_eq!(project.changes(&session).await, ["modified a.txt"]);

    let clash = project.github().commit(APP, "main", &[("a.txt", "theirs\n")]);
    let synced = project.sync(&session).await;
    assert_eq!((&synced["head"], &synced["fastForwarded"]), (&json!(tip), &json!(false)), "{synced}");
    assert_eq!(session.output_of("cat a.txt; git rev-parse origin/main").await, format!("mine\n{clash}"));
}

#[tokio::test]
async fn a_sync_outlasts_its_aborted_turn() {
    let project = Project::with(FILES).await;
    let (session, github, pick) = (project.open().await, project.github(), "GET *info/refs");
    let (tip, seen) = (github.commit(APP, "main", &[("b.txt", "theirs\n")]), github.requests(pick).len());
    github.once(pick, Fault::Hang);
    let turn = session.submit(r#"call [["github_publish", { "action": "sync" }]]"#).await;
    github.request(pick, seen).await;
    session.abort().await;
    turn.ended().await.is("aborted");
    github.heal();
    until("the fast-forward", async || session.run_git(&["rev-parse", "HEAD"]) == tip).await;
}

#[tokio::test]
async fn only_unpublished_work_keeps_a_checkout_from_being_deleted() {
    let project = Project::with(FILES).await;
    let branch = "git switch -qc side && git commit -q --allow-empty -m x && git switch -q -";
    for work in ["touch new", "git commit -q --allow-empty -m x", "echo x >a.txt; git stash -q", branch, "rm -r .git"] {
        let session = project.open().await;
        shell(&session.workspace, work);
        project.delete(&session.path("")).await.problem(409, "UNPUBLISHED_CHANGES");
        project.delete(&session.path("?force=true")).await.expect(204);
    }
    let (idle, published) = (project.open().await, project.open().await);
    shell(&published.workspace, "touch new");
    project.published(&published).await;
    for session in [idle, published] {
        project.delete(&session.path("")).await.expect(204);
    }
    assert!(project.site.files("var/state/git").is_empty() && project.site.files("var/state/workspaces").is_empty());
}

#[tokio::test]
async fn an_agents_own_checkout_is_never_touched() {
    let site = Project::site();
    site.github.commit(APP, "main", FILES);
    let (clone, local) = (site.folder("clone"), site.folder("local"));
    let origin = format!("{}/{APP}.git", site.github.origin());
    shell(&clone, &format!("git init -q; git remote add origin {origin}"));
    shell(&local, "git init -qb trunk; touch kept; git add .; git commit -qm x; touch private");
    let entries = json!({ "cloned": { "workspace": clone }, "local": { "workspace": local } });
    let project = Project(site.config(json!({ "agents": { "entries": entries } })).serve().await);

    let session = project.session_with(json!({ "agent": "local" })).await;
    assert_eq!(session.output_of("ls; git commit -q --allow-empty -m y").await, "kept");
    assert_eq!(shell(&local, "git branch --all; git log --oneline | wc -l"), "* trunk\n1");

    let session = project.session_with(json!({ "agent": "cloned" })).await;
    session.output_of("echo x >a.txt").await;
    project.published(&session).await;
    assert_eq!(shell(&clone, "ls; git for-each-ref"), "");
    assert_eq!(project.session_with(json!({ "workspacePath": local })).await.workspace, local);
}
