//! Connecting GitHub accounts, which one an agent has, and what status says when one is broken.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::github::{Fault, is_poll, is_refresh};
use crate::support::{CONNECTIONS, Hangar, Site, in_time, text, until};

/// A site whose `gh` runs this script, and notes each call in `gh.calls`.
fn with_gh(script: &str) -> Site {
    let site = Site::new();
    site.program("bin/gh", &format!("#!/bin/sh\necho \"$*\" >> {}\n{script}\n", site.path("gh.calls").display()));
    let path = format!("{}:{}", site.path("bin").display(), std::env::var("PATH").unwrap());
    site.env("PATH", path)
}

/// A site with the native account `native`, and a second agent.
fn site() -> Site {
    let site = Site::new().with_oauth_app().config(json!({ "agents": { "entries": { "releaser": {} } } }));
    let token = site.github.token("native");
    site.env("GH_TOKEN", token)
}

async fn connect(hangar: &Hangar, login: &str, mut body: Value) -> Value {
    body["token"] = hangar.site.github.token(login).into();
    hangar.begin_sign_in(body).await
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[tokio::test]
async fn the_device_flow_makes_a_private_profile_and_shows_no_secret() {
    let mut hangar = site().serve().await;
    hangar.site.github.once(is_poll, Fault::Fail(502));
    let begun = hangar.begin_sign_in(json!({ "scope": "system" })).await;
    let page = hangar.site.github.origin() + "/login/device";
    assert_eq!(
        begun,
        json!({ "id": begun["id"], "status": "pending", "userCode": "WDJB-0000", "verificationUri": page })
    );
    hangar.site.github.approve("WDJB-0000", "alice");
    assert_eq!(hangar.end_of_sign_in(&begun).await["login"], "alice");

    hangar.kill().await;
    hangar.start_again().await;
    let (github, status) = (&hangar.site.github, hangar.github_status("main").await);
    let effective = &status["effective"];
    assert_eq!(hangar.acts_as("main").await, "connected system alice");
    assert_eq!(effective["scopes"], json!(["repo", "workflow", "read:org", "gist"]));
    assert_eq!(effective["author"]["email"], format!("{}+alice@users.noreply.github.com", github.account_id("alice")));
    assert!(effective["refreshable"] == true && effective["expiresAt"].is_string(), "{effective}");

    let profile = hangar.site.profile_of(&begun);
    let modes = ["", "hosts.yml", "config.yml"].map(|name| profile.join(name).metadata().unwrap().permissions().mode());
    assert_eq!(modes.map(|mode| mode & 0o777), [0o700, 0o600, 0o600]);
    let hosts = fs::read_to_string(profile.join("hosts.yml")).unwrap();
    assert!(hosts.contains(&github.latest_token("alice")) && !hosts.contains("ghr_"));
    fs::remove_dir_all(profile).unwrap();
    for token in github.issued_tokens() {
        assert!(!status.to_string().contains(&token));
        hangar.site.assert_in_no_file(&token);
    }
}

#[tokio::test]
async fn a_device_flow_slows_down_when_told() {
    let hangar = site().serve().await;
    let (github, begun) = (&hangar.site.github, hangar.begin_sign_in(json!({})).await);
    github.slow_down(text(&begun["userCode"]));
    github.request(is_poll, 0).await;
    github.approve(text(&begun["userCode"]), "alice");
    assert_eq!(hangar.end_of_sign_in(&begun).await["status"], "connected");
    assert_eq!(github.requests(is_poll).len(), 2, "an early poll would have been told to slow down again");
}

#[tokio::test]
async fn a_device_flow_that_is_denied_expired_cancelled_or_replaced_connects_nothing() {
    let hangar = site().serve().await;
    let github = &hangar.site.github;
    let denied = hangar.begin_sign_in(json!({ "scope": "system" })).await;
    let expired = hangar.begin_sign_in(json!({ "agent": "main" })).await;
    let cancelled = hangar.begin_sign_in(json!({ "scope": "personal" })).await;
    github.deny(text(&denied["userCode"]));
    github.expire_code(text(&expired["userCode"]));
    hangar.post(&format!("{CONNECTIONS}/{}/cancel", text(&cancelled["id"])), json!({})).await.expect(200);
    github.approve(text(&cancelled["userCode"]), "alice");
    let replaced = hangar.begin_sign_in(json!({ "agent": "releaser" })).await;
    hangar.begin_sign_in(json!({ "agent": "releaser" })).await;
    github.approve(text(&replaced["userCode"]), "alice");

    for (sign_in, status) in [(denied, "denied"), (expired, "expired"), (cancelled, "cancelled")] {
        assert_eq!(hangar.end_of_sign_in(&sign_in).await["status"], status);
    }
    assert_eq!(hangar.acts_as("releaser").await, "native native native");
    assert_eq!(github.issued_tokens().len(), 1, "only the native token exists");
}

#[tokio::test]
async fn a_token_is_kept_only_once_github_has_accepted_it() {
    let hangar = Hangar::start().await;
    let github = &hangar.site.github;
    let no_app = hangar.post(CONNECTIONS, json!({})).await.problem(422, "GITHUB_SIGN_IN_UNAVAILABLE");
    assert!(text(&no_app["hint"]).contains("OAuth app") && text(&no_app["hint"]).contains("--with-token"));
    hangar.post(CONNECTIONS, json!({ "token": "ghp_unknown" })).await.problem(422, "GITHUB_UNAUTHORIZED");
    hangar.post(CONNECTIONS, json!({ "token": "a\nb: c" })).await.problem(400, "INVALID_REQUEST");
    hangar.post(CONNECTIONS, json!({ "scope": "agent" })).await.problem(400, "INVALID_REQUEST");
    hangar.post(CONNECTIONS, json!({ "agent": "nobody" })).await.problem(422, "AGENT_UNKNOWN");
    let token = github.token_with("github_pat_", "alice", &[], Some(Duration::from_secs(86_400)));
    github.once("GET /user", Fault::Fail(500));
    hangar.post(CONNECTIONS, json!({ "token": token })).await.problem(502, "GITHUB_UNREACHABLE");
    hangar.site.assert_in_no_file(&token);

    let send = async |token: &str| hangar.post_with_key(CONNECTIONS, "once", json!({ "token": token })).await;
    let (first, second) = tokio::join!(send(&token), send(&token));
    assert_eq!(first.expect(201), second.expect(201));
    assert!(!first.text.contains(&token));
    send("ghp_another").await.problem(409, "IDEMPOTENCY_CONFLICT");
    let system = hangar.github_status("main").await["system"].take();
    assert!(system["kind"] == "token" && system["refreshable"] == false && system["expiresAt"].is_string(), "{system}");

    github.revoke(&token);
    connect(&hangar, "bob", json!({ "scope": "personal" })).await;
    assert_eq!(hangar.acts_as("main").await, "reconnect_required system alice");
}

#[tokio::test]
async fn an_override_comes_before_the_system_and_the_system_before_the_native_account() {
    let author = json!({ "name": "The Team", "email": "team@example.com" });
    let hangar = site().config(json!({ "tools": { "github": { "gitAuthor": author } } })).serve().await;
    let both = async || [hangar.acts_as("main").await, hangar.acts_as("releaser").await];
    connect(&hangar, "carol", json!({ "scope": "personal" })).await;
    assert_eq!(both().await, ["native native native"; 2]);
    connect(&hangar, "alice", json!({})).await;
    assert_eq!(both().await, ["connected system alice"; 2]);
    connect(&hangar, "bob", json!({ "agent": "releaser" })).await;
    assert_eq!(both().await, ["connected system alice", "connected agent bob"]);
    let status = hangar.github_status("releaser").await;
    assert_eq!((&status["system"]["author"], &status["agent"]["author"]["name"]), (&author, &json!("bob")));

    hangar.delete(&format!("{CONNECTIONS}?agent=releaser")).await.expect(204);
    hangar.delete(&format!("{CONNECTIONS}?scope=system")).await.expect(204);
    hangar.delete(&format!("{CONNECTIONS}?scope=system")).await.problem(404, "NOT_FOUND");
    assert_eq!(both().await, ["native native native"; 2]);
    assert!(hangar.site.github.accepts(&hangar.site.github.latest_token("bob")));
    let audit = hangar.list("/v1/audit").await;
    let count = |action: &str| audit.iter().filter(|entry| entry["action"] == action).count();
    assert_eq!([count("github.connected"), count("github.disconnected")], [3, 2]);
}

#[tokio::test]
async fn a_personal_connection_is_its_owners_alone_and_goes_with_them() {
    let hangar = site().serve().await;
    let (gus, token) = (hangar.person("Gus", "guest").await, hangar.site.github.token("gus"));
    gus.api.post(CONNECTIONS, json!({ "scope": "system", "token": token })).await.problem(403, "FORBIDDEN");
    gus.api.delete(&format!("{CONNECTIONS}?agent=main")).await.problem(403, "FORBIDDEN");
    let own = gus.api.begin_sign_in(json!({ "token": token })).await;
    let shared = hangar.begin_sign_in(json!({})).await;
    for (api, others) in [(&*hangar, &own), (&gus.api, &shared)] {
        api.get(&format!("{CONNECTIONS}/{}", text(&others["id"]))).await.problem(404, "NOT_FOUND");
    }
    assert_eq!(gus.api.github_status("main").await["personal"]["accountId"], hangar.site.github.account_id("gus"));
    assert_eq!(gus.api.acts_as("main").await, "native native native");
    assert!(hangar.github_status("main").await["personal"].is_null());

    hangar.delete(&format!("/v1/users/{}", gus.id)).await.expect(204);
    assert_eq!(
        hangar.site.database().query_one("SELECT count(*) FROM github_connections", [], |row| row.get(0)),
        Ok(0)
    );
}

#[tokio::test]
async fn a_pinned_profile_is_unavailable_until_it_is_filled() {
    let pin = json!({ "tools": { "github": { "profileId": "release" } } });
    let hangar = site().config(json!({ "agents": { "entries": { "releaser": pin, "tagger": pin } } })).serve().await;
    connect(&hangar, "alice", json!({})).await;
    assert_eq!(hangar.acts_as("releaser").await, "configured_unavailable agent");
    connect(&hangar, "bob", json!({ "agent": "releaser" })).await;
    assert_eq!(hangar.acts_as("tagger").await, "connected agent bob");
    hangar.delete(&format!("{CONNECTIONS}?agent=releaser")).await.expect(204);
    assert_eq!(hangar.acts_as("releaser").await, "configured_unavailable agent");
}

#[tokio::test]
async fn a_damaged_profile_is_unavailable_and_nothing_takes_its_place() {
    let hangar = site().serve().await;
    type Damage = fn(&Path);
    let damages: [(Damage, &str); 6] = [
        (|folder| fs::remove_dir_all(folder).unwrap(), "its folder is missing"),
        (|folder| fs::remove_file(folder.join("hosts.yml")).unwrap(), "hosts.yml is missing"),
        (|folder| fs::write(folder.join("hosts.yml"), "{{{").unwrap(), "corrupt"),
        (|folder| fs::write(folder.join("hosts.yml"), "other.test:\n  oauth_token: x\n").unwrap(), "no token"),
        (|folder| set_mode(&folder.join("hosts.yml"), 0o644), "hosts.yml is open to other users"),
        (|folder| set_mode(folder, 0o755), "its folder is open to other users"),
    ];
    for (damage, words) in damages {
        let sign_in = connect(&hangar, "alice", json!({})).await;
        assert_eq!(hangar.acts_as("main").await, "connected system alice");
        damage(&hangar.site.profile_of(&sign_in));
        assert_eq!(hangar.acts_as("main").await, "configured_unavailable system alice");
        let problem = hangar.github_status("main").await["effective"]["problem"].take();
        assert!(text(&problem["detail"]).contains(words), "{problem}");
    }
}

#[tokio::test]
async fn retired_profiles_go_at_the_next_start() {
    let mut hangar = site().serve().await;
    let mut profiles = Vec::new();
    for login in ["retired", "missing", "odd", "current"] {
        profiles.push(hangar.site.profile_of(&connect(&hangar, login, json!({})).await));
    }
    assert!(profiles.iter().all(|profile| profile.exists()), "a turn may still be using one");
    profiles[1..3].iter().for_each(|profile| fs::remove_dir_all(profile).unwrap());
    // Unlike a mode, this keeps even root from reading it as a folder.
    fs::write(&profiles[2], "").unwrap();

    hangar.restart().await;
    assert_eq!(profiles.iter().map(|profile| profile.exists()).collect::<Vec<_>>(), [false, false, true, true]);
    let log = hangar.log();
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("retired GitHub profile")).collect();
    let [warning] = warnings[..] else { panic!("{warnings:?}") };
    assert!(warning.contains(profiles[2].to_str().unwrap()) && warning.contains("Not a directory"), "{warning}");
}

#[tokio::test]
async fn native_reads_share_a_lookup_and_tell_their_failures_apart() {
    let site = with_gh("echo 'keyring diagnostics' >&2; cat \"$HOME/token\"");
    site.write("home/.gitconfig", "[user]\nname = Nat Ive\nemail = nat@example.com\n");
    let hangar = site.serve().await;
    let (site, github) = (&hangar.site, &hangar.site.github);
    assert_eq!(hangar.acts_as("main").await, "missing native");
    assert!(!hangar.github_status("main").await.to_string().contains("diagnostics"));

    site.write("home/token", &github.token("nat"));
    for (fault, state) in [(Fault::RateLimit(60), "rate_limited native"), (Fault::Fail(500), "unverified native")] {
        github.always("GET /user", fault);
        assert_eq!(hangar.acts_as("main").await, state);
        github.heal();
    }
    assert_eq!(hangar.github_status("main").await["effective"]["author"]["name"], "Nat Ive");

    connect(&hangar, "alice", json!({})).await;
    let calls = || fs::read_to_string(site.path("gh.calls")).unwrap();
    let verifications =
        || github.requests("GET /user").iter().filter(|it| it.token() == Some(&github.latest_token("nat"))).count();
    let before = (calls(), verifications());
    hangar.delete(CONNECTIONS).await.expect(204);
    assert_eq!(join_all((0..20).map(|_| hangar.acts_as("main"))).await, ["native native nat"; 20]);
    assert_eq!((calls(), verifications()), (before.0 + "auth token --hostname github.com\n", before.1 + 1));
}

#[tokio::test]
async fn another_host_gets_no_token_of_github_com() {
    let site = with_gh("echo $GH_TOKEN").env("GH_TOKEN", "ghp_for_github_com");
    let mut hangar = site.config(json!({ "agents": { "entries": { "releaser": {} } } })).serve().await;
    connect(&hangar, "alice", json!({ "agent": "releaser" })).await;
    hangar.terminate().await;
    let before = hangar.site.github.requests("*").len();
    hangar.site.reconfigure(json!({ "gateway": { "github": { "host": "git.acme.test" } } }));
    hangar.start_again().await;

    assert_eq!(hangar.acts_as("main").await, "missing native");
    assert_eq!(hangar.acts_as("releaser").await, "configured_unavailable agent alice");
    hangar.post(CONNECTIONS, json!({ "token": "ghp_x" })).await.problem(422, "GITHUB_SIGN_IN_UNAVAILABLE");
    assert_eq!(hangar.site.github.requests("*").len(), before);
}

#[tokio::test]
async fn a_gh_that_hangs_delays_neither_the_start_nor_a_turn() {
    let started = Instant::now();
    let hangar = with_gh("exec sleep 600").serve().await;
    assert!(started.elapsed() >= Duration::from_secs(1) || !hangar.site.path("gh.calls").exists());
    assert_eq!(hangar.session().await.say("hello").await, "echo: hello");
    assert!(["unverified native", "missing native"].contains(&&*hangar.acts_as("main").await));
}

#[tokio::test]
async fn the_command_line_connects_shows_and_disconnects_with_no_server() {
    let site = site();
    let mut connect =
        site.command(&["github", "connect"]).stderr(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut advice = BufReader::new(connect.stderr.take().unwrap()).lines();
    let advice = in_time("the code", advice.next_line()).await.unwrap().unwrap();
    site.github.approve(advice.rsplit(' ').next().unwrap(), "alice");
    assert_eq!(in_time("the end", connect.wait_with_output()).await.unwrap().stdout, b"Connected as alice\n");

    let token = fs::File::open(site.write("token.txt", &format!("\u{feff}{}\r\n", site.github.token("bob")))).unwrap();
    let connect = site.command(&["github", "connect", "--agent", "releaser", "--with-token"]).stdin(token).output();
    assert_eq!(in_time("the end", connect).await.unwrap().stdout, b"Connected as bob\n");

    let status = async || site.run(&["github", "status", "--agent", "releaser"]).await.stdout;
    assert!(status().await.starts_with("effective  connected: bob on github.com (agent, token)\n"));
    assert!(site.run(&["github", "disconnect", "--agent", "releaser"]).await.success);
    let shown = status().await;
    assert!(shown.starts_with("effective  connected: alice") && shown.contains("agent      none"), "{shown}");
}

#[tokio::test]
async fn the_command_line_leaves_queued_turns_for_the_next_start() {
    let mut hangar = site().serve().await;
    let session = hangar.session().await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    let queued = session.submit("queued").await;
    hangar.kill().await;

    // A slow answer gives the turn time to begin, if it is going to.
    hangar.site.github.once("GET /user", Fault::Hang);
    assert!(hangar.site.run(&["github", "status"]).await.success);
    assert_eq!(hangar.model().prompts(), ["hold"]);

    hangar.start_again().await;
    queued.ended().await.is("completed");
}

#[tokio::test]
async fn a_profile_that_is_no_longer_pinned_is_kept_until_it_is_disconnected() {
    let pin = |name| json!({ "tools": { "github": { "profileId": name } } });
    let mut hangar = site().config(pin("old")).serve().await;
    hangar.site.github.set_token_life(4);
    hangar.sign_in_as("alice").await;
    hangar.terminate().await;
    hangar.site.reconfigure(pin("new"));
    let last_token = hangar.site.github.latest_token("alice");
    hangar.start_again().await;

    // Bob's token is the younger, so Alice's has been due by the time that his is refreshed twice.
    let earlier = hangar.site.github.requests(is_refresh).len();
    hangar.sign_in_as("bob").await;
    hangar.site.github.request(is_refresh, earlier + 1).await;
    assert_eq!(hangar.site.github.latest_token("alice"), last_token);
    assert!(hangar.log().contains("no longer uses a GitHub connection"));

    let path = format!("{CONNECTIONS}?profile=old");
    hangar.person("Max", "maintainer").await.api.delete(&path).await.problem(403, "FORBIDDEN");
    assert!(hangar.site.run(&["github", "disconnect", "--profile", "old"]).await.success);
    hangar.delete(&path).await.problem(404, "NOT_FOUND");
}

#[tokio::test]
async fn a_gh_that_has_hung_keeps_no_further_command_waiting_and_is_still_asked() {
    let site =
        with_gh("cat \"$HOME/token\" || exec sleep 600").config(json!({ "tools": { "exec": { "mode": "full" } } }));
    let hangar = site.serve().await;
    let session = hangar.session().await;
    let has_token = async || session.output_of("echo ${GH_TOKEN:+yes}").await == "yes";
    assert!(!has_token().await);

    let started = Instant::now();
    assert!(!has_token().await && started.elapsed() < Duration::from_secs(4));

    hangar.site.write("home/token", &hangar.site.github.token("nat"));
    until("the login to be found", has_token).await;
}

#[tokio::test]
async fn disconnecting_a_pinned_scope_also_removes_what_it_had_before() {
    let pin = |name: Value| json!({ "tools": { "github": { "profileId": name } } });
    let mut hangar = site().serve().await;
    connect(&hangar, "alice", json!({})).await;
    hangar.site.reconfigure(pin("release".into()));
    hangar.restart().await;
    assert!(text(&hangar.github_status("main").await["effective"]["problem"]["hint"]).contains("remove the setting"));

    hangar.delete(CONNECTIONS).await.expect(204);

    hangar.site.reconfigure(pin(Value::Null));
    hangar.restart().await;
    assert_eq!(hangar.acts_as("main").await, "native native native");
}
