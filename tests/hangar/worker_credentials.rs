//! A worker with the shared GitHub identity: it fetches and pushes with the real `gh`, for the length of a turn.

use std::fs;

use serde_json::json;

use crate::support::github::is_refresh;
use crate::support::process::{Signal, is_alive, signal};
use crate::support::project::{APP, Project};
use crate::support::{CONNECTIONS, Site, until};

/// The worker machine's user has a `gh` login and a credential helper, which are not the turn's.
async fn project() -> Project {
    let profile = json!({ "github": true, "roles": ["admin", "maintainer"], "heartbeatSeconds": 0.05 });
    let site = Site::for_commands().with_oauth_app().with_workers(profile);
    site.github.private_repository(APP, &["bot"]);
    site.github.commit(APP, "main", &[("README.md", "An app")]);
    let stranger = site.github.token("stranger");
    site.write("home/.config/gh/hosts.yml", &format!("github.com:\n  user: stranger\n  oauth_token: {stranger}\n"));
    site.write("home/.gitconfig", &format!("[credential]\nhelper = !echo username=x; echo password={stranger}; :\n"));
    let hangar = site.serve().await;
    hangar.sign_in_as("bot").await;
    Project(hangar)
}

fn worker_has(site: &Site, token: &str) -> bool {
    let holds = |file| memchr::memmem::find(&fs::read(file).unwrap_or_default(), token.as_bytes()).is_some();
    site.files("machine").into_iter().any(holds)
}

async fn lose_worker(project: &Project, index: usize) {
    signal(project.site.launch(index).await.pid, Signal::KILL);
    project.metric_becomes("hangar_workers_connected", 0.0).await;
}

#[tokio::test]
async fn the_token_is_renewed_mid_turn_and_gone_afterwards() {
    let project = project().await;
    let (session, github, site) = (project.open().await, project.github(), &project.site);
    project.post(CONNECTIONS, json!({ "scope": "personal", "token": github.token("me") })).await.expect(201);
    let first = github.latest_token("bot");
    let calls = json!([
        ["exec", { "command": site.pause().replace("/go", "/never"), "background": true }],
        ["exec", { "command": format!("{}; git commit -q --allow-empty -m Work && git push -q", site.pause()) }],
    ]);

    let turn = session.submit(&format!("call {calls}")).await;
    until("both commands to run", async || site.paused().await.len() == 2).await;
    assert!(worker_has(site, &first) && !worker_has(site, &github.latest_token("me")));
    github.revoke(&first);
    // Any new connection makes Hangar forget its recent checks.
    project.post(CONNECTIONS, json!({ "scope": "personal", "token": github.token("me") })).await.expect(201);
    project.acts_as("main").await;
    github.request(is_refresh, 0).await;
    let second = github.latest_token("bot");
    until("a heartbeat to renew the token", async || worker_has(site, &second)).await;
    site.go_on();

    assert!(turn.ended().await.is("completed").text().ends_with("[Exit code 0]"), "{}", turn.now().await.text());
    assert_eq!(github.git(APP, &["log", "-1", "--format=%s by %an", &session.branch_name()]), "Work by bot");
    assert!(first != second && !worker_has(site, &first) && !worker_has(site, &second));
    assert!(!site.paused().await.into_iter().any(is_alive), "a command still has the token");
    assert_eq!(site.worker_folders().len(), 1);
}

#[tokio::test]
async fn the_token_is_taken_back_when_its_sender_loses_their_role() {
    let project = project().await;
    let (keeper, site) = (project.person("keeper", "maintainer").await, &project.site);
    let session = project.open().await;
    let turn = session.seen_by(&keeper.api).submit_commands(&[&site.pause()]).await;
    let command = site.paused().await[0];
    assert!(worker_has(site, &site.github.latest_token("bot")));

    project.delete(&format!("/v1/users/{}", keeper.id)).await.expect(204);

    let ended = project.get(&session.path(&format!("/turns/{}?wait=true", turn.id))).await.expect(200);
    assert_eq!(ended["status"], "aborted");
    assert!(!worker_has(site, &site.github.latest_token("bot")) && !is_alive(command));
}

#[tokio::test]
async fn the_token_is_taken_back_when_a_reload_ends_the_right_to_it() {
    let role = |scope| json!({ "gateway": { "roles": { "builder": { "scopes": [scope] } } } });
    let profile =
        |github, roles| json!({ "workers": { "profiles": { "build": { "github": github, "roles": roles } } } });
    let mut project = project().await;
    let changes = [
        (role("operator.sessions.write"), "aborted"),
        (profile(false, json!(["builder"])), "completed"),
        (profile(true, json!(["admin"])), "completed"),
    ];
    for (index, (change, status)) in changes.into_iter().enumerate() {
        project.0.reload(role("operator.write")).await;
        project.0.reload(profile(true, json!(["builder"]))).await;
        let session = project.person(&format!("builder-{index}"), "builder").await.api.session().await;
        let turn = session.submit_commands(&[&project.site.pause(), "echo \"[$GH_TOKEN]\""]).await;
        until("the command to run", async || project.site.paused().await.len() > index).await;
        let (command, token) = (project.site.paused().await[index], project.github().latest_token("bot"));
        assert!(worker_has(&project.site, &token));

        project.0.reload(change).await;

        let ended = turn.ended().await;
        ended.is(status);
        assert!(status == "aborted" || ended.text().ends_with("[]\n[Exit code 0]"), "{index}");
        assert!(!worker_has(&project.site, &token) && !is_alive(command));
    }
}

#[tokio::test]
async fn a_worker_that_is_killed_or_hung_up_on_leaves_no_token() {
    for (how, folders_left) in [(Signal::KILL, 1), (Signal::HUP, 0)] {
        let project = project().await;
        let (site, token) = (&project.site, project.github().latest_token("bot"));
        let turn = project.session().await.submit_commands(&[&site.pause()]).await;
        site.paused().await;
        assert!(worker_has(site, &token));

        let worker = site.launch(0).await.pid;
        signal(worker, how);

        until("the worker and its token to go", async || !is_alive(worker) && !worker_has(site, &token)).await;
        assert!(turn.ended().await.text().contains("may or may not have run"));
        assert_eq!(site.worker_folders().len(), folders_left);
    }
}

#[tokio::test]
async fn a_second_worker_fast_forwards_to_what_the_first_pushed_and_the_publication_builds_on_it() {
    let project = project().await;
    let (session, github, site) = (project.open().await, project.github(), &project.site);
    let branch = session.branch_name();
    session.output_of("printf 1 > accepted").await;
    let push = format!("printf 2 > pushed; git add -A; git commit -qm Pushed; git push -q && {{ {}; }}", site.pause());
    let turn = session.submit_commands(&[&push]).await;
    site.paused().await;
    lose_worker(&project, 0).await;
    turn.ended().await;
    let pushed = github.git(APP, &["rev-parse", &branch]);
    assert_eq!(session.accepted(), "README.md=An app accepted=1");

    assert_eq!(session.output_of("git rev-parse HEAD; git status --short; printf 3 > more").await, pushed);

    assert_eq!(session.accepted(), "README.md=An app accepted=1 more=3 pushed=2");
    assert_eq!(project.metric("hangar_worker_bytes_sent_total").await, 20.0, "the history came from GitHub");
    let published = project.published(&session).await;
    assert_eq!(github.git(APP, &["rev-parse", &format!("{published}^")]), pushed);
    assert_eq!(github.git(APP, &["diff", "--name-only", &pushed, &published]), "more");

    let local = session.output_of("git commit -q --allow-empty -m Local; git rev-parse HEAD HEAD^").await;
    assert!(local.ends_with(&published));
    let theirs = github.commit(APP, &branch, &[("theirs", "4")]);
    let diverged = session.output_of("git rev-parse HEAD HEAD^ @{upstream}; ls theirs 2>/dev/null || true").await;
    assert_eq!(diverged, format!("{local}\n{theirs}"));
}
