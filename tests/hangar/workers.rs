//! Sessions whose tools run in a real `hangar worker`: the work, its way back to the gateway, and who may use one.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::github::Fault;
use crate::support::process::is_alive;
use crate::support::project::{APP, Project};
use crate::support::{Hangar, Site, text, until};

async fn project(files: &[(&str, &str)]) -> Project {
    let site = Project::site().with_workers(json!({}));
    site.github.commit(APP, "main", files);
    Project(site.serve().await)
}

#[tokio::test]
async fn a_turn_edits_on_the_worker_its_files_are_reconciled_and_the_publication_follows() {
    let project = project(&[("old", "old"), ("kept", "kept"), (".gitignore", "built")]).await;
    let session = project.open().await;
    assert_eq!(session.say("hello").await, "echo: hello");
    assert!(project.site.launches().is_empty(), "a turn with no tool needs no worker");

    let build =
        format!("rm old; echo 1 > built; echo run > run; chmod +x run; ln -s kept link; pwd; {}", project.site.pause());
    let calls = json!([
        ["write", { "path": "src/new", "content": "new" }],
        ["exec", { "command": build }],
        ["github_publish", { "title": "From a worker" }],
    ]);
    let turn = session.submit(&format!("call {calls}")).await;
    project.site.paused().await;
    let [folder] = &project.site.worker_folders()[..] else { panic!("expected one worker") };
    assert_eq!(fs::read_to_string(folder.join("workspace/src/new")).unwrap(), "new");
    assert_eq!(session.accepted(), ".gitignore=built kept=kept old=old");
    assert_eq!(project.post(&session.path("/sync"), json!({})).await.expect(409)["code"], "WORKER_BUSY");
    project.site.go_on();

    assert!(turn.ended().await.is("completed").text().contains(folder.to_str().unwrap()));
    assert_eq!(session.accepted(), ".gitignore=built kept=kept run=run src/new=new");
    assert_eq!(fs::metadata(session.workspace.join("run")).unwrap().permissions().mode() & 0o100, 0o100);
    let publication = project.at_rest(&project.list(&session.path("/publications")).await[0]).await;
    assert_eq!(publication["status"], "published", "{publication}");
    let head = text(&publication["headCommit"]);
    assert_eq!(
        project.github().git(APP, &["ls-tree", "-r", "--name-only", head]),
        ".gitignore\nkept\nlink\nrun\nsrc/new"
    );

    // The same worker, with its build output, follows the published commit. It has the history, and no credential.
    let look = "cat built; git rev-parse HEAD; git rev-list --count HEAD; git status --short; echo \"[$GH_TOKEN]\"";
    assert_eq!(session.output_of(look).await, format!("1\n{head}\n2\n[]"));
    assert_eq!(project.site.launches().len(), 1);

    project.delete(&session.path("?force=true")).await.expect(204);
    project.site.workers_have_left().await;
}

#[tokio::test]
async fn what_a_background_command_writes_after_its_turn_comes_with_a_later_poll_or_publication() {
    let project = project(&[("kept", "kept")]).await;
    let (session, site) = (project.open().await, &project.site);
    let polled = session.in_background("read -r line; printf $line > polled").await;
    session.in_background(&format!("{}; printf 2 > late", site.pause())).await;

    let feed = json!({ "action": "write", "id": polled, "input": "1\n", "waitSeconds": 60 });
    assert_eq!(session.result_of("process", feed).await, "[Exit code 0]");
    assert_eq!(session.accepted(), "kept=kept polled=1");

    let command = site.paused().await[0];
    site.go_on();
    until("the command to end", async || !is_alive(command)).await;
    session.result_of("github_publish", json!({ "title": "Late work" })).await;
    let publication = project.at_rest(&project.list(&session.path("/publications")).await[0]).await;
    assert_eq!(project.github().git(APP, &["show", &format!("{}:late", text(&publication["headCommit"]))]), "2");
    assert_eq!(site.launches().len(), 1);
}

#[tokio::test]
async fn only_what_changed_crosses_in_either_direction() {
    let large = "line\n".repeat(100_000);
    let project = project(&[("large", &large), ("small", "1"), ("upstream", "1")]).await;
    let session = project.open().await;
    let crossed = async || {
        let (sent, received) = ("hangar_worker_bytes_sent_total", "hangar_worker_bytes_received_total");
        (project.metric(sent).await, project.metric(received).await)
    };
    assert_eq!(session.output_of("wc -l < large").await, "100000");
    let (sent, received) = crossed().await;
    assert_eq!(received, 0.0);

    session.output_of("printf 2 > small").await;
    assert_eq!(crossed().await, (sent, 17.0));

    let base = project.github().commit(APP, "main", &[("upstream", "2")]);
    assert_eq!(project.sync(&session).await["fastForwarded"], true);
    assert_eq!(session.output_of("cat small upstream; git rev-parse HEAD").await, format!("22{base}"));
    let base = project.github().commit(APP, "main", &[("upstream", "3")]);
    let calls = json!([
        ["write", { "path": "small", "content": "3" }],
        ["github_publish", { "action": "sync" }],
        ["exec", { "command": "cat small upstream; git rev-parse origin/main" }],
    ]);
    assert!(session.say(&format!("call {calls}")).await.contains(&format!("33{base}")));
    assert!(crossed().await.0 - sent < 2000.0 && crossed().await.1 == 34.0);
}

#[tokio::test]
async fn a_sync_that_a_turn_overtakes_changes_nothing_for_the_worker_to_undo() {
    let project = project(&[("file", "1")]).await;
    let (session, github, site) = (project.open().await, project.github(), &project.site);
    github.commit(APP, "main", &[("file", "2")]);
    let earlier = github.requests("POST *git-upload-pack").len();
    github.once("POST *git-upload-pack", Fault::Hang);

    let (path, append) = (session.path("/sync"), format!("printf + >> file; {}", site.pause()));
    let (synced, turn) = tokio::join!(project.post(&path, json!({})), async {
        github.request("POST *git-upload-pack", earlier).await;
        let turn = session.submit_commands(&[&append]).await;
        site.paused().await;
        github.heal();
        turn
    });
    site.go_on();

    assert_eq!(synced.expect(409)["code"], "WORKER_BUSY");
    turn.ended().await.is("completed");
    assert_eq!(session.accepted(), "file=1+");
    assert_eq!(project.sync(&session).await["fastForwarded"], false);
}

#[tokio::test]
async fn commands_and_file_tools_behave_as_on_the_host() {
    let model = json!({ "id": "model", "contextWindow": 100_000_000, "input": ["text", "image"] });
    let site = Site::for_commands().with_workers(json!({}));
    let hangar = site.config(json!({ "models": { "providers": { "fake": { "models": [model] } } } })).serve().await;
    let session = hangar.session().await;
    let image = b"\x89PNG and the rest of it";
    fs::write(session.workspace.join("logo.png"), image).unwrap();

    session.result_of("read", json!({ "path": "logo.png" })).await;
    assert!(hangar.model().requests().last().unwrap().mentions(&BASE64_STANDARD.encode(image)));
    assert!(session.result_of("read", json!({ "path": "../lock" })).await.contains("outside the workspace"));
    assert_eq!(session.exec("echo out; echo error >&2; exit 3").await, "out\nerror\n[Exit code 3]");
    let worker = hangar.site.launch(0).await;
    for sealed in [format!("cat /proc/{}/environ", worker.pid), "touch ../mine".into()] {
        assert!(session.exec(&sealed).await.contains("Permission denied"), "{sealed}");
    }
    let flood = session.output_of("seq 300000").await;
    assert!(flood.contains("bytes left out") && flood.ends_with("300000"));
    assert!(
        session.result_of("exec", json!({ "command": "sleep 60", "timeoutSeconds": 0.1 })).await.contains("Timed out")
    );
    let id = session.in_background("rev").await;
    let feed = json!({ "action": "write", "id": id, "input": "abc\n", "closeInput": true, "waitSeconds": 60 });
    assert_eq!(session.result_of("process", feed).await, "cba\n[Exit code 0]");

    let turn = session.submit_commands(&[&format!("rm logo.png; printf 1 > begun; {}", hangar.site.pause())]).await;
    let command = hangar.site.paused().await[0];
    turn.cancel().await.is("aborted");
    assert!(!is_alive(command));
    assert_eq!(session.accepted(), "begun=1");
    hangar.site.assert_in_no_file(&worker.token);
}

#[tokio::test]
async fn changes_past_the_limit_are_refused_whole_and_the_next_turn_can_put_that_right() {
    let hangar = Site::for_commands().with_workers(json!({ "changeBytes": 1000 })).serve().await;
    let session = hangar.session().await;

    let turn = session.call("exec", json!({ "command": "printf 1 > a; seq 1000 > output" })).await;

    assert!(turn.is("failed").because("WORKER_CHANGES_REFUSED").contains("output"));
    assert_eq!(session.accepted(), "");
    session.output_of("printf output > .gitignore").await;
    assert_eq!(session.accepted(), ".gitignore=output a=1");
}

#[tokio::test]
async fn an_idle_worker_leaves_or_gives_way_and_the_next_has_the_files() {
    let mut site = Site::for_commands().with_workers(json!({ "maxWorkers": 1 }));
    let brief = json!({ "command": [site.path("machine/launch"), env!("CARGO_BIN_EXE_hangar")], "idleSeconds": 0 });
    site.reconfigure(json!({ "workers": { "profiles": { "brief": brief } } }));
    let hangar = site.serve().await;
    let session = hangar.session_with(json!({ "worker": "brief" })).await;

    session.output_of("printf 1 > a").await;
    hangar.site.workers_have_left().await;
    assert_eq!(session.output_of("cat a").await, "1");

    let (first, second) = (hangar.session().await, hangar.session().await);
    let turn = first.submit_commands(&[&hangar.site.pause()]).await;
    hangar.site.paused().await;
    assert!(second.exec("true").await.contains("is busy"));
    hangar.site.go_on();
    turn.ended().await.is("completed");
    second.output_of("true").await;
    let worker = hangar.site.launch(2).await.pid;
    until("the first worker to give way", async || !is_alive(worker)).await;
}

#[tokio::test]
async fn a_reload_replaces_a_worker_only_if_its_profile_has_changed() {
    let mut hangar = Site::for_commands().with_workers(json!({ "env": { "MACHINE": "first" } })).serve().await;
    let session = hangar.session().await;
    session.output_of("printf 1 > a").await;

    for (machine, launches) in [("first", 1), ("second", 2)] {
        hangar.reload(json!({ "workers": { "profiles": { "build": { "env": { "MACHINE": machine } } } } })).await;
        assert_eq!(session.output_of("cat a").await, "1");
        assert_eq!(hangar.site.launches().len(), launches);
    }
}

#[tokio::test]
async fn a_guest_runs_commands_on_a_profile_with_no_credential_and_on_no_other() {
    let trusted = json!({ "command": ["false"], "github": true, "roles": ["admin", "guest"] });
    let workers =
        json!({ "forSandboxed": "build", "profiles": { "trusted": trusted, "other": { "command": ["false"] } } });
    let site = Site::for_commands().publishing().with_workers(json!({}));
    let hangar = site.config(json!({ "agents": { "defaults": { "worker": null } }, "workers": workers })).serve().await;
    let (guest, maintainer) =
        (hangar.person("guest", "guest").await.api, hangar.person("keeper", "maintainer").await.api);

    let session = guest.session_with(json!({ "repository": APP })).await;
    assert_eq!(session.output_of("cat README.md; echo \"[$GH_TOKEN]\" | tee new").await, "An app\n[]");
    assert!(!hangar.model().request(0).await.tool_names().contains(&"web_fetch"));
    assert_eq!(guest.publish(&session).await["status"], "published");

    for (who, worker) in [(&guest, "trusted"), (&guest, "other"), (&maintainer, "trusted")] {
        who.post("/v1/sessions", json!({ "worker": worker })).await.expect(403);
    }
    let owners = hangar.session_with(json!({ "worker": "trusted" })).await;
    assert!(owners.seen_by(&maintainer).ask("hello").await.is("failed").because("FORBIDDEN").contains("trusted"));
    let refusal = async |body| hangar.post("/v1/sessions", body).await.expect(422)["code"].take();
    assert_eq!(refusal(json!({ "worker": "biuld" })).await, "WORKER_PROFILE_UNKNOWN");
    let in_place = json!({ "worker": "build", "workspacePath": hangar.site.folder("project") });
    assert_eq!(refusal(in_place).await, "WORKSPACE_REFUSED");
}

#[tokio::test]
async fn a_launcher_that_fails_says_why_and_nothing_runs_on_the_gateway() {
    let command = ["bash", "-c", "echo No route to the build machine >&2; exit 255"];
    let workers = json!({ "profiles": { "build": { "command": command } } });
    let hangar = Hangar::configured(json!({ "workers": workers })).await;
    let session = hangar.session_with(json!({ "worker": "build" })).await;

    let result = session.result_of("write", json!({ "path": "a", "content": "1" })).await;

    assert!(result.contains("255") && result.contains("No route to the build machine"), "{result}");
    assert_eq!(session.accepted(), "");
    assert!(hangar.site.run(&["worker"]).await.stderr.contains("there is no envelope"));
}
