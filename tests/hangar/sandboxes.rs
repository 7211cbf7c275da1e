//! Commands in real podman containers, made from the sandbox image that Hangar ships.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::github_commands::{force_refresh, gh_user, sign_in};
use crate::support::containers::{CONTAINERS_CONF, base_image, podman, podman_command};
use crate::support::process::is_alive;
use crate::support::publications::{APP, published};
use crate::support::{Hangar, Session, Site, text, until};

/// Leaves four processes: a child, a daemon, one with no trace of its parent, and one that ignores SIGTERM.
const FAMILY: &str = "sleep 1000 & (setsid sleep 1000 &); (env -i setsid sleep 1000 &); (trap '' TERM; sleep 1000) &";
/// Prints what a command has of GitHub, and its network interfaces.
const WHAT_IT_HAS: &str = r#"echo "[${GH_CONFIG_DIR-unset}] [${GH_TOKEN-unset}] [${GITHUB_TOKEN-unset}]" $(ls /hangar /sys/class/net | grep -v :)"#;
const NOTHING: &str = "[unset] [] [] home tmp lo";

fn sandbox_image() -> &'static str {
    static IMAGE: LazyLock<&str> = LazyLock::new(|| {
        let (name, base) = ("localhost/hangar-test-sandbox", format!("--build-arg=BASE_IMAGE={}", base_image()));
        let (file, context) = (concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/Dockerfile"), tempfile::tempdir().unwrap());
        let build = ["build", "--pull=never", "--network=host", "--format=docker", "--target=sandbox", &base];
        podman(&[&build[..], &["--tag", name, "--file", file, context.path().to_str().unwrap()]].concat());
        name
    });
    &IMAGE
}

fn site(mut sandbox: Value) -> Site {
    sandbox["image"] = sandbox_image().into();
    Site::new()
        .env("CONTAINERS_CONF", CONTAINERS_CONF)
        .config(json!({ "agents": { "defaults": { "sandbox": sandbox } } }))
}

fn opted_in() -> Value {
    json!({ "tools": { "github": { "allowInSandbox": true } } })
}

async fn containers(hangar: &Hangar) -> Vec<String> {
    hangar.list("/v1/sandboxes").await.iter().map(|sandbox| text(&sandbox["name"]).into()).collect()
}

fn exists(container: &str) -> bool {
    podman_command().args(["container", "exists", container]).status().unwrap().success()
}

/// The host's ids of the container's `sleep` processes, once there are this many.
async fn sleepers(container: &str, count: usize) -> Vec<u32> {
    let mut found = Vec::new();
    until("the processes to start", async || {
        let listed = podman(&["top", container, "hpid", "args"]);
        let sleeping = listed.lines().filter_map(|line| line.trim().strip_suffix("sleep 1000"));
        found = sleeping.filter_map(|id| id.trim().parse().ok()).collect();
        found.len() == count
    })
    .await;
    found
}

async fn sees(session: &Session, other: &Session) -> bool {
    session.output_of(&format!("test -e {} && echo yes || echo no", other.workspace.display())).await == "yes"
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn a_guest_edits_runs_a_command_and_publishes_with_no_credential_and_no_network() {
    let site = site(json!({ "memoryBytes": 256 << 20, "cpus": 1, "processes": 64, "env": { "GREETING": "a\nb" } }));
    let exec = json!({ "tools": { "exec": { "env": { "FOR_THE_HOST": "x" } } } });
    let hangar = site.publishing().config(exec).serve().await;
    let session = hangar.person("Gus", "guest").await.api.session_with(json!({ "repository": APP })).await;

    session.result_of("write", json!({ "path": "make.sh", "content": "echo made >made.txt" })).await;
    let status =
        session.output_of("bash make.sh && git add made.txt && git commit -qm Make && git status --short").await;
    session.result_of("edit", json!({ "path": "made.txt", "oldText": "made", "newText": "edited" })).await;
    session.result_of("github_publish", json!({ "title": "Make a file" })).await;

    assert_eq!(status, "?? make.sh");
    published(hangar.last_publication(&session).await);
    assert_eq!(hangar.remote().git(APP, &["show", &format!("{}:made.txt", session.branch_name())]), "edited");
    assert_eq!(hangar.remote().pulls(APP)[0]["draft"], true);
    assert_eq!(session.output_of(WHAT_IT_HAS).await, NOTHING);
    let owner = |path: &str| fs::metadata(session.workspace.join(path)).unwrap().uid();
    assert_eq!(owner(".git/COMMIT_EDITMSG"), owner("."));

    let tried =
        session.exec("touch /usr/x $(cat .git/objects/info/alternates)/x; grep CapBnd /proc/self/status; exit 7").await;
    assert_eq!(tried.matches("Read-only file system").count(), 2, "{tried}");
    assert!(tried.ends_with("CapBnd:\t0000000000000000\n[Exit code 7]"), "{tried}");
    let seen = format!(r#"echo "$GREETING$FOR_THE_HOST$HANGAR_TOKEN"; ls {}"#, hangar.site.state().display());
    assert_eq!(session.output_of(&seen).await, "a\nb\nmirrors\nworkspaces");
    let limits = "{{.HostConfig.Memory}} {{.HostConfig.NanoCpus}} {{.HostConfig.PidsLimit}}";
    assert_eq!(podman(&["inspect", "--format", limits, &containers(&hangar).await[0]]), "268435456 1000000000 64");
    let mut tools = hangar.model().request(0).await.tool_names().join(" ");
    tools = tools.replace("read write edit apply_patch grep glob", "FILES");
    assert_eq!(tools, "FILES exec process github_identity_status ask_user session_status github_publish");
    assert!(hangar.session().await.output_of("ls /etc/passwd").await.ends_with("passwd"));
    assert_eq!(containers(&hangar).await.len(), 1, "with the mode off, the owner's commands run on the host");
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn an_opted_in_agents_gh_sees_its_account_and_cannot_write_the_profile() {
    let site = site(json!({ "mode": "all" })).with_oauth_app();
    let socket = site.github.socket().parent().unwrap().to_owned();
    let sandbox = json!({ "mounts": [{ "source": socket, "target": socket }] });
    let agents = json!({ "defaults": { "sandbox": sandbox }, "entries": { "main": opted_in() } });
    let hangar = site.config(json!({ "agents": agents, "tools": { "exec": { "mode": "full" } } })).serve().await;
    let (github, session) = (&hangar.site.github, hangar.session().await);
    sign_in(&hangar, json!({ "scope": "system" }), "bot").await;
    assert_eq!(session.output_of(WHAT_IT_HAS).await, NOTHING, "the system's identity never goes in");

    let profile = sign_in(&hangar, json!({ "agent": "main" }), "releases").await;
    let first = github.latest_token("releases");
    assert_eq!(gh_user(&hangar, &session, &profile).await, ("releases".into(), first.clone()));
    let written = session.exec("echo $GH_CONFIG_DIR; echo >>$GH_CONFIG_DIR/hosts.yml").await;
    assert!(written.starts_with("/hangar/github\n") && written.contains("Read-only file system"), "{written}");

    session.in_background("sleep 1000").await;
    let container = containers(&hangar).await.pop().unwrap();
    sleepers(&container, 1).await;
    assert!(!podman(&["inspect", &container]).contains(&first));
    for process in crate::support::process::descendants(hangar.pid()) {
        assert!(!fs::read_to_string(format!("/proc/{process}/cmdline")).unwrap_or_default().contains(&first));
    }

    assert_eq!(force_refresh(&hangar, "releases").await, "connected");
    assert_ne!(github.latest_token("releases"), first);
    assert_eq!(gh_user(&hangar, &session, &profile).await, ("releases".into(), github.latest_token("releases")));
    session.output_of(r#"grep -qF "$GH_TOKEN" /hangar/github/hosts.yml"#).await;

    let profile = sign_in(&hangar, json!({ "agent": "main" }), "successor").await;
    assert_eq!(gh_user(&hangar, &session, &profile).await.0, "successor");
    fs::remove_file(profile.join("hosts.yml")).unwrap();
    assert!(session.exec("touch ran").await.contains("hosts.yml is missing"));
    assert!(!session.workspace.join("ran").exists());
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn a_sandbox_with_a_credential_asks_and_what_runs_unasked_cannot_see_it() {
    let agents = json!({ "agents": { "entries": { "main": opted_in() } } });
    let hangar = site(json!({ "mode": "all" })).with_oauth_app().config(agents).serve().await;
    sign_in(&hangar, json!({ "agent": "main" }), "releases").await;
    let session = hangar.session().await;

    let asked = session.call("exec", json!({ "command": "ls /hangar >listed" })).await;
    asked.decide("allow-once").await.is("completed");

    assert_eq!(session.output_of("cat listed").await, "github\nhome\ntmp");
    assert_eq!(session.output_of("ls /hangar").await, "home\ntmp");
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn a_shared_sandbox_gets_no_credential_and_no_guest_shares_it() {
    let agents = json!({ "agents": { "entries": { "releaser": opted_in() } } });
    let hangar = site(json!({ "mode": "all", "scope": "shared" })).with_oauth_app().config(agents).serve().await;
    sign_in(&hangar, json!({ "agent": "releaser" }), "releases").await;
    let (main, releaser) = (hangar.session().await, hangar.session_with(json!({ "agent": "releaser" })).await);
    let (gus, gil) = (hangar.person("Gus", "guest").await.api, hangar.person("Gil", "guest").await.api);
    let (first, second, other) = (gus.session().await, gus.session().await, gil.session().await);

    main.output_of("echo kept >~/note").await;
    assert_eq!(releaser.output_of(&format!("cat ~/note; {WHAT_IT_HAS}")).await, format!("kept\n{NOTHING}"));
    assert!(hangar.log().lines().any(|line| line.contains("allowInSandbox") && line.contains("releaser")));

    assert!(sees(&main, &releaser).await);
    assert_eq!(first.output_of("ls ~").await, "");
    assert!(sees(&second, &first).await);
    assert!(!sees(&second, &main).await && !sees(&other, &first).await && !sees(&main, &other).await);
    assert_eq!(containers(&hangar).await.len(), 3);
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn a_stale_container_is_kept_and_not_used_until_it_is_recreated() {
    let agents = json!({ "agents": { "entries": { "main": opted_in() } }, "tools": { "exec": { "mode": "full" } } });
    let mut hangar = site(json!({ "mode": "all" })).with_oauth_app().config(agents).serve().await;
    sign_in(&hangar, json!({ "agent": "main" }), "releases").await;
    let session = hangar.session().await;
    session.output_of("ls /hangar/github >listed").await;
    let old = containers(&hangar).await.remove(0);

    hangar.reload(json!({ "agents": { "entries": { "main": { "tools": null } } } })).await;

    assert!(session.exec("touch ran").await.contains("`hangar sandbox recreate --agent main`"));
    assert!(exists(&old) && !session.workspace.join("ran").exists());
    let listed = hangar.site.run(&["sandbox", "list"]).await.stdout;
    assert_eq!(listed, format!("{old}\tstale\tmain\tsession\t{}\t{}\n", session.id, sandbox_image()));
    assert!(hangar.site.run(&["sandbox", "recreate", "--agent", "mian"]).await.stderr.contains("AGENT_UNKNOWN"));
    assert_eq!(hangar.site.run(&["sandbox", "recreate", "--agent", "main"]).await.stdout, format!("Removed {old}\n"));
    assert!(!exists(&old));
    assert_eq!(session.output_of(&format!("ls; {WHAT_IT_HAS}")).await, format!("listed\n{NOTHING}"));
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn a_command_takes_its_own_processes_with_it_and_an_abort_takes_them_all() {
    let hangar = site(json!({ "mode": "all" })).serve().await;
    let session = hangar.session().await;
    let server = session.in_background("(setsid sleep 1000 &); read -r line; echo got $line").await;
    let container = containers(&hangar).await.remove(0);
    let spared = sleepers(&container, 1).await;

    session.output_of("sleep 1000 & (env -i setsid sleep 1000 &)").await;
    let slow = json!({ "command": format!("{FAMILY} wait"), "timeoutSeconds": 2 });
    assert!(session.result_of("exec", slow).await.contains("Timed out"));
    assert_eq!(session.output_of("pgrep -c sleep").await, "1");
    assert!(is_alive(spared[0]));
    let feed = json!({ "action": "write", "id": server, "input": "this\n", "waitSeconds": 60 });
    assert_eq!(session.result_of("process", feed).await, "got this\n[Exit code 0]");
    assert!(!is_alive(spared[0]));

    let turn = session.submit(&format!("call {}", json!([["exec", { "command": format!("{FAMILY} wait") }]]))).await;
    let family = sleepers(&container, 4).await;
    session.abort().await;

    turn.ended().await.is("aborted");
    assert!(!family.into_iter().any(is_alive));
    assert_eq!(session.output_of("echo again").await, "again");
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn nothing_outlives_a_killed_hangar_and_only_its_own_orphans_are_removed() {
    let (mut hangar, neighbour) =
        tokio::join!(site(json!({ "mode": "all" })).serve(), site(json!({ "mode": "all" })).serve());
    let session = hangar.session().await;
    neighbour.session().await.output_of("true").await;
    session.in_background(&format!("{FAMILY} kill -STOP $PPID; wait")).await;
    let container = containers(&hangar).await.remove(0);
    let family = sleepers(&container, 4).await;
    let label = podman(&["inspect", "--format", r#"hangar.owner={{index .Config.Labels "hangar.owner"}}"#, &container]);

    hangar.kill().await;

    until("the container to go", async || !exists(&container)).await;
    assert!(!family.into_iter().any(is_alive));
    // As a power cut leaves one.
    let orphan = podman(&["create", "--pull=never", "--label", &label, sandbox_image(), "true"]);
    hangar.start_again().await;
    until("the orphan to go", async || !exists(&orphan)).await;
    session.output_of("true").await;
    assert!(exists(&containers(&neighbour).await[0]));
    let container = containers(&hangar).await.remove(0);
    hangar.terminate().await;
    assert!(!exists(&container));
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn a_container_goes_when_it_is_idle_gives_way_or_loses_its_session() {
    let brief = json!({ "entries": { "brief": { "sandbox": { "idleSeconds": 0.2 } } } });
    let hangar = site(json!({ "mode": "all" })).config(json!({ "agents": brief, "limits": { "sandboxes": 1 } }));
    let hangar = hangar.serve().await;
    let folder = hangar.site.folder(r#"a, "b": c"#);
    let first = hangar.session_with(json!({ "workspacePath": folder })).await;
    let second = hangar.session_with(json!({ "agent": "brief" })).await;
    assert_eq!(first.output_of("pwd").await, folder.display().to_string());
    let displaced = containers(&hangar).await.remove(0);

    let busy = second.in_background("sleep 1000").await;
    until("the first container to give way", async || !exists(&displaced)).await;
    assert!(first.exec("true").await.contains("`limits.sandboxes`"));
    let idle = containers(&hangar).await.remove(0);
    assert_eq!(second.result_of("process", json!({ "action": "kill", "id": busy })).await, "[Killed]");
    until("the idle container to go", async || !exists(&idle)).await;

    first.output_of("true").await;
    let abandoned = containers(&hangar).await.remove(0);
    hangar.delete(&first.path("")).await.expect(204);
    until("the deleted session's container to go", async || !exists(&abandoned)).await;
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn what_is_missing_or_unsafe_refuses_the_command_and_it_never_runs_on_the_host() {
    let site = site(json!({ "mode": "all" }));
    let agents = json!({ "entries": {
        "imageless": { "sandbox": { "image": "localhost/hangar-test-absent" } },
        "prying": { "sandbox": { "mounts": [{ "source": site.path("var"), "target": "/mnt" }] } },
    } });
    let hangar = site.config(json!({ "agents": agents })).serve().await;
    let site = Site::for_commands().config(json!({ "agents": { "defaults": { "sandbox": { "mode": "all" } } } }));
    let programs = site.folder("bin");
    std::os::unix::fs::symlink("/bin/bash", programs.join("bash")).unwrap();
    let engineless = site.env("PATH", programs).serve().await;

    for (hangar, agent, why) in [
        (&hangar, "imageless", "podman has no image localhost/hangar-test-absent"),
        (&hangar, "prying", "holds Hangar's state"),
        (&engineless, "main", "cannot run podman"),
    ] {
        let session = hangar.session_with(json!({ "agent": agent })).await;
        let result = session.exec("echo >ran").await;
        assert!(result.contains(why) && !session.workspace.join("ran").exists(), "{result}");
    }
}

#[tokio::test]
async fn the_operator_chooses_a_sandboxs_tools() {
    let tools = json!({ "allow": ["read", "exec", "web_fetch"], "deny": ["exec"] });
    let boxed = json!({ "sandbox": { "mode": "all" }, "tools": { "sandbox": { "tools": tools } } });
    let site = Site::new().config(json!({ "agents": { "entries": { "boxed": boxed } } }));
    let no_programs = site.folder("bin");
    let hangar = site.env("PATH", no_programs).serve().await;

    hangar.session_with(json!({ "agent": "boxed" })).await.say("hello").await;

    assert_eq!(hangar.model().request(0).await.tool_names(), ["read", "web_fetch"]);
}

#[tokio::test]
async fn a_child_that_a_sandboxed_role_starts_in_anothers_session_needs_a_sandbox_for_good() {
    let roles = json!({ "visitor": { "scopes": ["operator.write"], "sandbox": "required" } });
    let tools = json!({ "sandbox": { "tools": { "allow": ["sessions_spawn", "exec"] } } });
    let hangar = Site::for_commands().config(json!({ "gateway": { "roles": roles }, "tools": tools })).serve().await;
    let (parent, visitor) = (hangar.session().await, hangar.person("Val", "visitor").await.api);

    parent.seen_by(&visitor).result_of("sessions_spawn", json!({ "task": "hello" })).await;

    let mut child = parent.seen_by(&hangar);
    child.id = text(&hangar.list("/v1/sessions").await[0]["id"]).into();
    assert!(child.exec("true").await.contains("need a sandbox"));
    assert_eq!(parent.output_of("echo host").await, "host");
}
