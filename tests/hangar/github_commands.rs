//! Which account the real `gh` and git act as in an agent's commands, and where a token must never be.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::github::{CLIENT_ID, is_refresh};
use crate::support::{Hangar, Session, Site, text};

/// Prints the names of the token variables that are set, and what `gh`'s folder holds.
const WHAT_IT_HAS: &str = r#"echo "${GH_TOKEN:+GH} ${GITHUB_TOKEN:+GITHUB}" && ls -A "$GH_CONFIG_DIR""#;

/// The service's user is logged in as `native`. A `gh` that misses the fake's socket meets the fake as its proxy.
fn site() -> Site {
    which::which("gh").expect("these stories need gh on PATH; scripts/test installs it");
    let site = Site::for_commands();
    let exec = json!({ "env": { "HTTPS_PROXY": site.github.origin() }, "caches": [site.github.socket().parent()] });
    let native = site.github.token("native");
    site.env("GITHUB_TOKEN", native)
        .config(json!({ "tools": { "exec": exec }, "gateway": { "github": { "oauthClientId": CLIENT_ID } } }))
}

/// Connects by the device flow, and returns the profile.
pub async fn sign_in(hangar: &Hangar, scope: Value, login: &str) -> PathBuf {
    let flow = hangar.post("/v1/github/connections", scope).await.expect(201);
    hangar.site.github.approve(text(&flow["userCode"]), login);
    let id = text(&flow["id"]);
    assert_eq!(hangar.get(&format!("/v1/github/connections/{id}?wait=true")).await.expect(200)["status"], "connected");
    hangar.site.state().join("github/profiles").join(id)
}

/// Revokes the account's access token and has Hangar notice, so that it tries a refresh. Returns the state after it.
pub async fn force_refresh(hangar: &Hangar, login: &str) -> Value {
    let github = &hangar.site.github;
    let earlier = github.requests(is_refresh).len();
    github.revoke(&github.latest_token(login));
    // Any new connection makes Hangar forget its recent checks.
    hangar
        .post("/v1/github/connections", json!({ "scope": "personal", "token": github.token("me") }))
        .await
        .expect(201);
    hangar.get("/v1/github/status").await.expect(200);
    github.request(is_refresh, earlier).await;
    hangar.get("/v1/github/status").await.expect(200)["effective"]["state"].take()
}

/// The login that `gh api user` reports, and the token that it sent.
pub async fn gh_user(hangar: &Hangar, session: &Session, profile: &Path) -> (String, String) {
    let github = &hangar.site.github;
    fs::write(profile.join("config.yml"), format!("version: \"1\"\nhttp_unix_socket: {}\n", github.socket().display()))
        .unwrap();
    let login = session.output_of("gh api user --jq .login").await;
    let mut requests = github.requests("GET /user");
    requests.retain(|request| request.header("user-agent").is_some_and(|agent| agent.starts_with("GitHub CLI")));
    (login, requests.last().unwrap().token().unwrap().into())
}

#[tokio::test]
async fn gh_and_git_act_as_the_selected_account_and_follow_its_refresh() {
    let hangar = site().config(json!({ "agents": { "entries": { "releaser": {} } } })).serve().await;
    let github = &hangar.site.github;
    let system = sign_in(&hangar, json!({ "scope": "system" }), "bot").await;
    let own = sign_in(&hangar, json!({ "agent": "releaser" }), "releases").await;
    let (main, releaser) = (hangar.session().await, hangar.session_with(json!({ "agent": "releaser" })).await);
    let first = github.latest_token("bot");

    assert_eq!(gh_user(&hangar, &main, &system).await, ("bot".into(), first.clone()));
    assert_eq!(gh_user(&hangar, &releaser, &own).await.0, "releases");
    assert_eq!(main.output_of(WHAT_IT_HAS).await, "GH \nconfig.yml\nhosts.yml");
    let commit = "git init -q && git commit -q --allow-empty -m x && git log --format='%an %ae %cn %ce'";
    let author = format!("bot {}+bot@users.noreply.github.com", github.account_id("bot"));
    assert_eq!(main.output_of(commit).await, format!("{author} {author}"));
    assert_eq!(main.exec("git config --get-regexp '^(credential|url|http)'").await, "[Exit code 1]");
    for denied in [format!("cat {}/hosts.yml", own.display()), "echo >> $GH_CONFIG_DIR/hosts.yml".into()] {
        assert!(main.exec(&denied).await.contains("Permission denied"), "{denied}");
    }
    let running = main.in_background("read -r; echo old $GH_TOKEN; echo $GH_TOKEN | rev").await;

    assert_eq!(force_refresh(&hangar, "bot").await, "connected");

    assert_ne!(github.latest_token("bot"), first);
    assert_eq!(gh_user(&hangar, &main, &system).await, ("bot".into(), github.latest_token("bot")));
    assert_eq!(main.output_of("gh auth token").await, "[secret]");
    let feed = json!({ "action": "write", "id": running, "input": "\n", "waitSeconds": 60 });
    let reversed: String = first.chars().rev().collect();
    assert_eq!(main.result_of("process", feed).await, format!("old [secret]\n{reversed}\n[Exit code 0]"));
}

#[tokio::test]
async fn an_unusable_profile_refuses_every_command_and_none_runs_as_the_native_account() {
    let hangar =
        site().config(json!({ "tools": { "exec": { "mode": "ask", "allowlist": ["touch *"] } } })).serve().await;
    let session = hangar.session().await;
    let refused = async |why: &str| {
        for command in ["touch ran", "ls"] {
            let result = session.exec(command).await;
            assert!(result.contains(why) && result.contains("github connect"), "{why}: {result}");
        }
        assert!(!session.workspace.join("ran").exists());
    };
    let connect = async || sign_in(&hangar, json!({}), "bot").await;

    fs::remove_dir_all(connect().await).unwrap();
    refused("missing").await;
    fs::write(connect().await.join("hosts.yml"), "{{{").unwrap();
    refused("corrupt").await;
    fs::write(connect().await.join("hosts.yml"), "other.test:\n  oauth_token: gho_for_another_host\n").unwrap();
    refused("no token for github.com").await;
    fs::set_permissions(connect().await.join("hosts.yml"), Permissions::from_mode(0o644)).unwrap();
    refused("open to other users").await;
    connect().await;
    hangar.site.github.revoke_refresh_tokens("bot");
    assert_eq!(force_refresh(&hangar, "bot").await, "reconnect_required");
    refused("refresh").await;

    connect().await;
    session.output_of("touch ran").await;
}

#[tokio::test]
async fn a_read_only_command_gets_no_token() {
    let hangar = site().config(json!({ "tools": { "exec": { "mode": "ask" } } })).serve().await;
    let profile = sign_in(&hangar, json!({}), "bot").await;
    let session = hangar.session().await;

    let environment = session.output_of("cat /proc/self/environ").await;

    assert!(environment.contains("GH_CONFIG_DIR=") && !environment.contains("TOKEN"), "{environment}");
    assert!(!environment.contains(profile.to_str().unwrap()));
    assert!(session.exec(&format!("cat {}/hosts.yml", profile.display())).await.contains("Permission denied"));
    let asked = session.call("exec", json!({ "command": "printenv GH_TOKEN" })).await;
    assert_eq!(asked.decide("allow-once").await.text(), "[secret]\n[Exit code 0]");
}

#[tokio::test]
async fn a_lesser_sender_gets_no_token_and_cannot_attend_to_a_command_that_has_one() {
    let roles = json!({ "gateway": { "roles": { "author": { "scopes": ["operator.sessions.write"] } } } });
    let hangar = site().config(roles).serve().await;
    sign_in(&hangar, json!({}), "bot").await;
    let session = hangar.person("Ann", "author").await.api.session().await;
    let as_owner = session.seen_by(&hangar);
    let (bound, own) = (as_owner.in_background("bash").await, session.in_background("cat").await);

    assert_eq!(session.output_of(WHAT_IT_HAS).await, "");
    assert!(session.exec("gh auth token").await.ends_with("[Exit code 1]"));
    for action in ["poll", "write", "kill"] {
        let result =
            session.result_of("process", json!({ "action": action, "id": bound, "input": "touch ran\n" })).await;
        assert!(result.contains("holds a GitHub token"), "{result}");
    }
    assert_eq!(session.result_of("process", json!({ "action": "kill", "id": own })).await, "[Killed]");
    let finish = json!({ "action": "write", "id": bound, "input": "ls; exit\n", "waitSeconds": 60 });
    assert_eq!(as_owner.result_of("process", finish).await, "[Exit code 0]");
    let status: Value = session.result_of("github_identity_status", json!({})).await.parse().unwrap();
    assert_eq!((&status["effective"]["login"], &status["senderMayUseToken"]), (&json!("bot"), &json!(false)));
}

#[tokio::test]
async fn the_native_token_is_passed_the_same_way_and_commands_run_without_any() {
    let hangar = site().serve().await;
    let native = hangar.site.github.latest_token("native");
    let session = hangar.session().await;
    assert_eq!(session.output_of(WHAT_IT_HAS).await, "GH");
    session.output_of("gh auth token > token").await;
    assert_eq!(fs::read_to_string(session.workspace.join("token")).unwrap().trim(), native);

    let hangar = site().without_env("GITHUB_TOKEN").serve().await;
    let session = hangar.session().await;
    assert_eq!(session.output_of(&format!("gh --version >/dev/null && {WHAT_IT_HAS}")).await, "");
}

#[tokio::test]
async fn the_preview_token_reaches_no_command_under_any_name() {
    for variable in ["GH_TOKEN", "PREVIEW_TOKEN"] {
        let (site, reference) = (site(), format!("${{{variable}}}"));
        let preview = site.github.token("previews");
        let site = site.env(variable, &preview).config(json!({
            "gateway": { "controlUi": { "github": { "token": reference } } },
            "tools": { "exec": { "env": { "PASSED_ON": reference } } },
        }));
        let hangar = site.serve().await;
        let session = hangar.session().await;

        session.output_of("env > seen").await;

        let seen = fs::read_to_string(session.workspace.join("seen")).unwrap();
        assert!(!seen.contains(&preview), "{variable}");
        assert!(seen.contains(&format!("GH_TOKEN={}", hangar.site.github.latest_token("native"))), "{variable}");
    }
}

#[tokio::test]
async fn copilot_follows_a_shared_connection_and_never_a_personal_one() {
    let choosing = |profile| json!({ "agents": { "defaults": { "model": null, "authProfile": profile } } });
    site().config(choosing("github:personal")).refuses_to_serve("github:system").await;
    let hangar = site().config(choosing("github:system")).serve().await;
    let (github, session) = (&hangar.site.github, hangar.session().await);
    let billed = async |prompt| {
        session.say(prompt).await;
        hangar.model().asked(prompt).await.header("authorization").unwrap().replace("Bearer ", "")
    };
    sign_in(&hangar, json!({ "scope": "personal" }), "me").await;
    assert!(session.ask("early").await.is("failed").because("GITHUB_CREDENTIAL_MISSING").contains("authProfile"));

    sign_in(&hangar, json!({ "scope": "system" }), "bot").await;
    assert_eq!(billed("first").await, github.latest_token("bot"));
    force_refresh(&hangar, "bot").await;
    assert_eq!(billed("second").await, github.latest_token("bot"));
}

#[tokio::test]
async fn a_turn_holds_the_connection_that_copilot_uses_even_if_it_acts_as_another() {
    let story = async |profile: &str, scope: Value| {
        let agents = json!({ "agents": { "defaults": { "model": null, "authProfile": profile } } });
        let hangar = site().config(agents).serve().await;
        let (github, session) = (&hangar.site.github, hangar.session().await);
        hangar.begin_sign_in(json!({ "agent": "main", "token": github.token("other") })).await;
        github.set_token_life(20);
        sign_in(&hangar, scope, "bot").await;
        let (issued, bearer) = (Instant::now(), format!("Bearer {}", github.latest_token("bot")));

        session.submit("hold").await;
        assert_eq!(hangar.model().asked("hold").await.header("authorization").unwrap(), bearer);

        // It is due after 15 s, or 18 s if it is held.
        github.request(is_refresh, 0).await;
        assert!(issued.elapsed() > Duration::from_secs(16), "{profile}");
    };
    tokio::join!(story("github:system", json!({})), story("github:agent", json!({ "agent": "main" })));
}

#[tokio::test]
async fn after_a_whole_story_no_token_is_anywhere_but_in_its_profile() {
    let site = site().env("HANGAR_LOG", "debug").config(json!({ "tools": { "exec": { "mode": "ask" } } }));
    let mut hangar = site.serve().await;
    let session = hangar.session().await;
    let mut events = session.events().await;
    let show_all = async || {
        let asked = session.call("exec", json!({ "command": "env; gh auth token; cat $GH_CONFIG_DIR/*" })).await;
        assert!(asked.decide("allow-once").await.text().contains("GH_TOKEN=[secret]"));
    };
    show_all().await;
    let profile = sign_in(&hangar, json!({}), "bot").await;
    show_all().await;
    force_refresh(&hangar, "bot").await;
    show_all().await;
    session.result_of("github_identity_status", json!({})).await;
    let lasting = json!({ "command": "sleep 987654", "background": true });
    session.call("exec", lasting).await.decide("allow-once").await.is("completed");

    let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let streamed = events.turns(5).await.iter().map(|event| event.data.to_string()).collect();
    let processes = fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| fs::read(entry.path().join("cmdline")));
    let arguments = lossy(&processes.collect::<Vec<_>>().concat());
    assert!(arguments.contains("987654"));
    let mut places = vec![("the events".to_owned(), streamed), ("an argument list".into(), arguments)];
    let of_session = ["/turns", "/transcript", "/export"].map(|rest| session.path(rest));
    let general = ["/v1/github/status", "/v1/approvals", "/v1/audit", "/v1/actors", "/metrics"].map(String::from);
    for path in of_session.into_iter().chain(general) {
        let answer = hangar.get(&path).await;
        answer.expect(200);
        places.push((path, answer.text));
    }
    places.extend(hangar.model().requests().iter().map(|request| ("a model request".into(), lossy(&request.body))));
    // Killed, so that the database's log of writes is left as it stood.
    hangar.kill().await;
    let files = hangar.site.files("").into_iter();
    places.extend(files.flat_map(|file| Some((file.display().to_string(), lossy(&fs::read(&file).ok()?)))));
    assert!(["hangar.log", "hangar.db-wal"].iter().all(|name| places.iter().any(|place| place.0.ends_with(name))));

    let (github, profiles) = (&hangar.site.github, profile.parent().unwrap().to_str().unwrap());
    for token in github.issued_tokens() {
        let found: Vec<_> = places.iter().filter(|place| place.1.contains(&token)).map(|place| &place.0).collect();
        let is_current = ["bot", "me"].iter().any(|login| github.latest_token(login) == token);
        assert!(found.len() == usize::from(is_current), "{token} is in {found:?}");
        assert!(found.iter().all(|place| place.starts_with(profiles)), "{token} is in {found:?}");
    }
}

#[tokio::test]
async fn a_parked_turn_goes_on_as_its_own_account_or_runs_no_command() {
    let mut hangar = site().config(json!({ "tools": { "exec": { "mode": "ask" } } })).serve().await;
    sign_in(&hangar, json!({}), "bot").await;
    for (login, runs) in [("bot", true), ("other", false)] {
        let session = hangar.session().await;
        let turn = session.call("exec", json!({ "command": "touch ran" })).await;
        sign_in(&hangar, json!({}), login).await;
        hangar.restart().await;

        turn.decide("allow-once").await.is("completed");

        assert_eq!(session.workspace.join("ran").exists(), runs);
        assert_eq!(session.lines().await.concat().contains("account changed while this turn waited"), !runs);
    }
}
