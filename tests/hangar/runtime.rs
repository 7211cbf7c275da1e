//! How Hangar finds and installs the Copilot runtime, and what it says when it cannot.

use std::fs;

use serde_json::json;

use crate::support::{Site, runtime_path, until};

/// A site with no runtime configured, whose `PATH` is its own folder `bin`.
fn bare_site() -> Site {
    let site = Site::new().config(json!({ "runtime": { "path": null } }));
    let bin = site.folder("bin");
    site.env("PATH", bin)
}

fn launcher() -> String {
    format!("#!/bin/sh\nexec '{}' \"$@\"\n", runtime_path().display())
}

#[tokio::test]
async fn with_no_runtime_the_service_starts_and_says_how_to_get_one() {
    let hangar = bare_site().listen().await;

    hangar.get("/healthz").await.expect(200);
    let turn = hangar.session().await.ask("hello").await;

    assert!(turn.is("failed").because("COPILOT_SDK_MISSING").contains("hangar runtime install"));
    hangar.get("/readyz").await.problem(503, "COPILOT_SDK_MISSING");
}

#[tokio::test]
async fn copilot_on_the_path_is_used() {
    let site = bare_site();
    site.program("bin/copilot", &launcher());
    let hangar = site.serve().await;

    assert_eq!(hangar.session().await.say("hello").await, "echo: hello");
}

#[tokio::test]
async fn the_environment_names_a_runtime_ahead_of_the_path() {
    let site = bare_site().env("HANGAR_RUNTIME_PATH", runtime_path());
    site.program("bin/copilot", "#!/bin/sh\nexit 1\n");
    let hangar = site.serve().await;

    assert_eq!(hangar.session().await.say("hello").await, "echo: hello");
}

#[tokio::test]
async fn a_runtime_that_speaks_another_protocol_is_refused() {
    let site = Site::new();
    let program = site.program(
        "bin/future-runtime",
        r#"#!/usr/bin/env bash
while read -r _ length && read -r _ && IFS= read -r -N "${length%$'\r'}" frame; do
  [[ $frame =~ \"id\":([^,}]+) ]]
  reply='{"jsonrpc":"2.0","id":'${BASH_REMATCH[1]}',"result":{"ok":true,"protocolVersion":99,"version":"9"}}'
  printf 'Content-Length: %d\r\n\r\n%s' "${#reply}" "$reply"
done
"#,
    );
    let hangar = site.config(json!({ "runtime": { "path": program } })).listen().await;

    let turn = hangar.session().await.ask("hello").await;

    assert!(turn.is("failed").because("COPILOT_PROTOCOL_MISMATCH").contains("99"));
    hangar.get("/readyz").await.problem(503, "COPILOT_PROTOCOL_MISMATCH");
}

/// Stands in for `npm pack`, and delivers something other than the pinned package.
const WRONG_NPM: &str = r#"#!/bin/sh
echo "$@" >> "${0%/*}/asked"
for package; do :; done
name=${package#@github/}
echo 'not the pinned package' > "github-${name%@*}-${name#*@}.tgz"
"#;

#[tokio::test]
async fn a_download_with_the_wrong_checksum_is_not_installed() {
    let site = bare_site();
    site.program("bin/npm", WRONG_NPM);

    let outcome = site.run(&["runtime", "install"]).await;

    assert!(!outcome.success && outcome.stderr.contains("SHA-512"), "{outcome:#?}");
    let left = site.files("var/state");
    assert!(left.iter().all(|file| fs::metadata(file).unwrap().len() == 0), "{left:?}");
}

#[tokio::test]
async fn installing_without_npm_says_that_it_is_needed() {
    let outcome = bare_site().run(&["runtime", "install"]).await;

    assert!(!outcome.success && outcome.stderr.contains("npm"), "{outcome:#?}");
}

#[tokio::test]
async fn serve_asks_npm_for_the_pinned_runtime_by_itself() {
    let site = bare_site().config(json!({ "runtime": { "autoInstall": null } }));
    site.program("bin/npm", WRONG_NPM);
    let asked = site.path("bin/asked");

    let hangar = site.listen().await;

    until("npm to be asked", async || {
        fs::read_to_string(&asked).is_ok_and(|call| call.contains("@github/copilot-sdk-"))
    })
    .await;
    hangar.get("/readyz").await.expect(503);
}
