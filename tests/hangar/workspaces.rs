//! Where a session works, and what deleting it removes.

use std::fs;

use serde_json::json;

use crate::support::{Hangar, Site, until};

#[tokio::test]
async fn by_default_each_session_gets_an_empty_folder_of_its_own() {
    let hangar = Hangar::start().await;

    for session in [hangar.session().await, hangar.session().await] {
        assert_eq!(session.workspace, hangar.site.state().join("workspaces").join(&session.id));
        assert_eq!(fs::read_dir(&session.workspace).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn an_agents_folder_or_a_named_one_is_used_in_place_and_outlives_the_session() {
    let site = Site::new();
    let (agents, named) = (site.folder("agents-folder"), site.folder("named-folder"));
    let entries = json!({ "resident": { "workspace": agents } });
    let hangar = site.config(json!({ "agents": { "entries": entries } })).serve().await;

    for (body, folder) in [(json!({ "agent": "resident" }), &agents), (json!({ "workspacePath": named }), &named)] {
        fs::write(folder.join("work.txt"), "mine").unwrap();
        let session = hangar.session_with(body).await;
        assert_eq!(&session.workspace, folder);
        session.say("hello").await;

        hangar.delete(&session.path("?force=true")).await.expect(204);

        assert!(folder.join("work.txt").exists());
    }
}

#[tokio::test]
async fn a_folder_that_holds_hangars_state_configuration_or_token_is_refused() {
    let site = Site::new().without_env("HANGAR_TOKEN");
    site.write("project/token", crate::support::TOKEN);
    let token_file = site.path("project/token").display().to_string();
    let hangar = site.env("HANGAR_TOKEN_FILE", token_file).serve().await;
    let site = &hangar.site;
    std::os::unix::fs::symlink(site.state(), site.path("link")).unwrap();

    for folder in ["var/state", "var", "var/state/agents", "etc", "link", "home/../var", "project", "absent"] {
        let body = json!({ "workspacePath": site.path(folder) });
        let answer = hangar.post("/v1/sessions", body).await;
        assert!((400..500).contains(&answer.status), "{folder}: {}", answer.text);
        answer.problem(answer.status, "WORKSPACE_REFUSED");
    }

    assert!(hangar.list("/v1/sessions").await.is_empty());
}

#[tokio::test]
async fn deleting_a_session_removes_its_transcript_runtime_state_and_folder() {
    let hangar = Hangar::start().await;
    let (doomed, kept) = (hangar.session().await, hangar.session().await);
    doomed.say("aardvark").await;
    let log = hangar.site.event_logs("main").pop().expect("the runtime's state");
    kept.say("goat").await;

    hangar.delete(&doomed.path("")).await.expect(204);

    for rest in ["", "/turns", "/transcript", "/events"] {
        hangar.get(&doomed.path(rest)).await.problem(404, "NOT_FOUND");
    }
    assert!(hangar.list("/v1/search?q=aardvark").await.is_empty());
    until("its files to go", async || !log.exists() && !doomed.workspace.exists()).await;
    kept.say("still here").await;
    assert_eq!(kept.lines().await.len(), 4);
}

#[tokio::test]
async fn deleting_a_session_with_unpublished_work_needs_force() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    fs::write(session.workspace.join("work.txt"), "hours of it").unwrap();

    hangar.delete(&session.path("")).await.problem(409, "UNPUBLISHED_CHANGES");
    assert!(session.workspace.join("work.txt").exists());

    hangar.delete(&session.path("?force=true")).await.expect(204);
    until("the folder to go", async || !session.workspace.exists()).await;
}

#[tokio::test]
async fn deleting_a_busy_session_stops_its_turns_and_ends_its_streams() {
    let hangar = Hangar::configured(json!({ "limits": { "runningTurns": 1 } })).await;
    let session = hangar.session().await;
    let stream = session.events().await;
    session.submit("hold").await;
    session.submit("queued").await;
    let call = hangar.model().asked("hold").await;

    hangar.delete(&session.path("?force=true")).await.expect(204);

    call.hung_up().await;
    stream.rest().await;
    hangar.session().await.say("next").await;
    assert_eq!(hangar.model().prompts(), ["hold", "next"]);
}
