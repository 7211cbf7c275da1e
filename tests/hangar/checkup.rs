//! `hangar doctor` and `hangar security audit`, beside a server and without one.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use serde_json::{Value, json};

use crate::support::containers::{CONTAINERS_CONF, base_image};
use crate::support::{CONNECTIONS, Hangar, PROVIDER_KEY, Site, eventually, text};

struct Findings(Vec<Value>);

async fn findings(site: &Site, command: &[&str]) -> Findings {
    let outcome = site.run(&[command, &["--json"]].concat()).await;
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:#?}"));
    let findings = Findings(report["findings"].as_array().unwrap().clone());
    assert_eq!((outcome.success, &report["ok"]), (findings.are_sound(), &json!(findings.are_sound())));
    for fault in findings.0.iter().filter(|finding| ["warning", "error"].contains(&text(&finding["severity"]))) {
        assert!(!text(&fault["hint"]).is_empty());
    }
    assert!(!outcome.stdout.contains(PROVIDER_KEY));
    findings
}

impl Findings {
    fn are_sound(&self) -> bool {
        self.0.iter().all(|finding| finding["severity"] != "error")
    }

    #[track_caller]
    fn has(&self, severity: &str, check: &str, words: &str) -> &Self {
        let fits =
            |it: &Value| it["severity"] == severity && it["check"] == check && text(&it["detail"]).contains(words);
        assert!(self.0.iter().any(fits), "no {severity} in {check} with {words:?}: {:#}", json!(self.0));
        self
    }
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[tokio::test]
async fn doctor_passes_a_new_installation_without_making_it_and_goes_on_past_a_bad_configuration() {
    let mut site = Site::new().config(json!({ "channels": {} }));
    let found = findings(&site, &["doctor"]).await;
    found.has("ok", "runtime", "starts").has("ok", "git", "version").has("warning", "configuration", "`channels`");
    assert!(found.are_sound() && !site.state().exists());

    site.reconfigure(json!({ "agents": { "defaults": { "model": null } }, "runtime": { "path": "/bin/true" } }));
    let found = findings(&site, &["doctor"]).await;
    found.has("error", "runtime", "did not start").has("error", "credentials", "nobody is logged in");

    site.reconfigure(json!({ "limitz": {} }));
    findings(&site, &["doctor"]).await.has("error", "configuration", "`limits`").has("ok", "database", "none yet");
    let printed = site.run(&["doctor"]).await.stdout;
    assert!(printed.starts_with("ERROR    configuration ") && printed.contains("\n1 error, "), "{printed}");
}

#[tokio::test]
async fn doctor_mends_modes_beside_a_live_server_and_finds_a_damaged_database() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.say("hello").await;
    hangar.site.folder("var/state/workspaces/.incoming");
    findings(&hangar.site, &["doctor"]).await.has("ok", "workspaces", "every session");
    let (site, stray) = (&hangar.site, hangar.site.write("var/state/workspaces/ses_lost/notes", "work"));
    set_mode(&site.state().join("secret-key"), 0o644);

    findings(site, &["doctor"]).await.has("error", "modes", "secret-key").has("ok", "database", "integrity");
    findings(site, &["doctor", "--fix"]).await.has("fixed", "modes", "0600").has("warning", "workspaces", "ses_lost");
    assert_eq!(site.state().join("secret-key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(stray.exists());
    assert_eq!(session.say("still there").await, "echo: still there");

    hangar.terminate().await;
    hangar.site.database().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let path = hangar.site.state().join("hangar.db");
    fs::File::options().write(true).open(&path).unwrap().write_all_at(&[0xff; 4096], 4096).unwrap();
    let damaged = fs::read(&path).unwrap();
    findings(&hangar.site, &["doctor", "--fix"]).await.has("error", "database", "damaged");
    assert!(fs::read(&path).unwrap() == damaged);
}

#[tokio::test]
async fn doctor_names_the_conversations_and_credentials_that_no_longer_fit() {
    const PROFILE: &str = "/v1/auth-profiles/github-copilot:work";
    let paid = json!({ "model": "github-copilot/auto", "authProfile": "github-copilot:work" });
    let mut hangar = Hangar::configured(json!({ "agents": { "entries": { "paid": paid } } })).await;
    let store = hangar.request(reqwest::Method::PUT, PROFILE).json(&json!({ "token": "gho_the-token-for-work" }));
    hangar.send(store).await.expect(200);
    hangar.post(CONNECTIONS, json!({ "token": hangar.site.github.token("alice") })).await.expect(201);
    let (own, paid) = (hangar.session().await, hangar.session_with(json!({ "agent": "paid" })).await);
    tokio::join!(own.say("hello"), paid.say("hello"));
    let found = findings(&hangar.site, &["doctor"]).await;
    found.has("ok", "bindings", "fits").has("ok", "credentials", "alice").has("ok", "credentials", "copilot:work");

    hangar.site.reconfigure(json!({ "models": { "providers": { "fake": { "apiKey": "another" } } } }));
    fs::remove_file(hangar.site.state().join("secret-key")).unwrap();
    let expired = "UPDATE github_connections SET record = json_set(record, '$.expires_at', ?)";
    hangar.site.database().execute(expired, ["2020-01-01T00:00:00Z"]).unwrap();
    let found = findings(&hangar.site, &["doctor", "--fix"]).await;
    found.has("warning", "bindings", &format!("{}: the provider", own.id));
    found.has("warning", "bindings", &format!("{}: the auth profile", paid.id));
    found.has("error", "credentials", "another key").has("error", "credentials", "expired at 2020-01-01");
    assert!(!hangar.site.state().join("secret-key").exists());
}

#[tokio::test]
async fn the_audit_passes_the_defaults_and_names_each_thing_that_is_left_open() {
    const AUDIT: &[&str] = &["security", "audit"];
    let plain = Site::new().without_env("HANGAR_CONFIG").without_env("HANGAR_TOKEN");
    let found = findings(&plain, AUDIT).await;
    found.has("ok", "listener", "127.0.0.1:7420").has("ok", "token", "random").has("ok", "providers", "no provider");
    assert!(found.are_sound());

    let agents = json!({ "entries": {
        "bold": { "tools": { "exec": { "mode": "full" } } },
        "wild": { "tools": { "exec": { "mode": "full", "confine": false } } },
    } });
    let site = Site::new().config(json!({ "agents": agents, "tools": { "exec": { "allowlist": ["python *"] } } }));
    let site = site.env("HANGAR_TOKEN", "hunter2").env("HANGAR_LISTEN", "0.0.0.0:7420");
    set_mode(&site.path("etc/hangar.json5"), 0o666);
    findings(&site, AUDIT)
        .await
        .has("warning", "listener", "0.0.0.0:7420")
        .has("error", "token", "under 32")
        .has("error", "modes", "changed by every user")
        .has("error", "secrets", "`models.providers.fake.apiKey`")
        .has("warning", "commands", "main runs `python *` unasked")
        .has("warning", "commands", "bold runs any command unasked")
        .has("error", "commands", "wild runs any command unasked and unconfined")
        .has("warning", "providers", "fake");

    let mut server = site.command(&["serve", "--listen", "127.0.0.1:0"]);
    let _server = server.stderr(std::process::Stdio::null()).spawn().unwrap();
    let url = eventually("the server", async || fs::read_to_string(site.state().join("url")).ok()).await;
    findings(&site, AUDIT).await.has("ok", "listener", url.trim_start_matches("http://"));
}

#[tokio::test]
async fn the_audit_names_what_gets_round_a_sandbox() {
    let site = Site::new();
    let (folder, socket) = (site.folder("engine"), site.path("engine/socket"));
    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    let agents = json!({
        "releaser": { "sandbox": { "mode": "all" }, "tools": { "github": { "allowInSandbox": true } } },
        "builder": { "tools": { "exec": { "caches": [folder] } } },
        "nested": { "sandbox": { "mode": "all", "mounts": [{ "source": socket, "target": "/socket" }] } },
    });
    let site = site.config(json!({ "agents": { "entries": agents } }));
    let site = site.env("DOCKER_HOST", format!("unix://{}", socket.display()));

    let found = findings(&site, &["security", "audit"]).await;

    found.has("warning", "sandboxes", "`agents.entries.releaser.tools.github.allowInSandbox`");
    found.has(
        "warning",
        "sandboxes",
        &format!("builder's host commands can use the engine's socket {}", socket.display()),
    );
    found.has("error", "sandboxes", "nested's sandboxed commands");
    let printed = site.run(&["security", "audit"]).await.stdout;
    assert!(
        printed.lines().any(|line| line.starts_with("WARN") && line.contains("releaser.tools.github.allowInSandbox"))
    );
    assert!(!json!(found.0).to_string().contains("releaser's host"));
}

#[tokio::test]
#[ignore = "needs root, for podman"]
async fn doctor_looks_for_each_sandboxs_image() {
    let agents = json!({
        "defaults": { "sandbox": { "image": base_image() } },
        "entries": { "other": { "sandbox": { "image": "localhost/hangar-test-absent" } } },
    });
    let site = Site::new().env("CONTAINERS_CONF", CONTAINERS_CONF).config(json!({ "agents": agents }));

    let found = findings(&site, &["doctor"]).await;

    found.has("ok", "sandboxes", base_image()).has("error", "sandboxes", "has no image localhost/hangar-test-absent");
}
