//! `hangar run`, with a server and without one.

use std::process::Stdio;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{Hangar, Reply, Site, in_time, text};

#[tokio::test]
async fn with_no_server_it_runs_the_turn_itself_in_the_current_folder() {
    let site = Site::new().without_env("HANGAR_TOKEN");
    site.write("project/AGENTS.md", "Indent with tabs.");

    let outcome = site.run(&["run", "stream 3"]).await;

    assert!(outcome.success, "{outcome:#?}");
    assert_eq!(outcome.stdout, "[0][1][2]\n");
    assert!(site.model.request(0).await.mentions("Indent with tabs."));
}

#[tokio::test]
async fn it_finds_a_running_server_through_the_state_folder_and_can_continue_a_session() {
    let hangar = Site::new().without_env("HANGAR_TOKEN").serve().await;
    let token = std::fs::read_to_string(hangar.site.state().join("token")).unwrap();

    assert_eq!(hangar.site.run(&["run", "one"]).await.stdout, "echo: one\n");
    let session = hangar.with_token(token.trim()).list("/v1/sessions").await.remove(0);
    let next = hangar.site.run(&["run", "two", "--session", text(&session["id"])]).await;

    assert_eq!(session["workspace"]["path"], json!(hangar.site.path("project")));
    assert_eq!(next.stdout, "echo: two\n");
    assert_eq!(hangar.model().asked("two").await.said_by("user"), ["one", "two"]);
}

#[tokio::test]
async fn it_uses_the_server_that_the_environment_names() {
    let hangar = Hangar::start().await;
    let laptop = Site::new().env("HANGAR_URL", hangar.url());

    let outcome = laptop.run(&["run", "hello", "--scratch"]).await;

    assert_eq!(outcome.stdout, "echo: hello\n", "{outcome:#?}");
    let session = hangar.list("/v1/sessions").await.remove(0);
    let private = hangar.site.state().join("workspaces").join(text(&session["id"]));
    assert_eq!(session["workspace"]["path"], json!(private));
}

#[tokio::test]
async fn the_address_left_by_a_killed_server_does_not_mislead_it() {
    let mut hangar = Hangar::start().await;
    hangar.kill().await;

    let outcome = hangar.site.run(&["run", "hello"]).await;

    assert_eq!(outcome.stdout, "echo: hello\n", "{outcome:#?}");
}

#[tokio::test]
async fn with_no_credential_it_says_in_a_few_lines_how_to_get_one() {
    let outcome = Site::new().run(&["run", "hello", "--model", "github-copilot/gpt-test"]).await;

    assert!(!outcome.success && outcome.stdout.is_empty(), "{outcome:#?}");
    assert!(outcome.stderr.contains("COPILOT_GITHUB_TOKEN=$(gh auth token)"), "{outcome:#?}");
    assert!(outcome.stderr.lines().count() <= 10, "{outcome:#?}");
}

#[tokio::test]
async fn a_failed_turn_is_a_failed_command() {
    let site = Site::scripted(|_| Reply::status(401, json!({ "error": { "message": "no" } })));

    let outcome = site.run(&["run", "hello"]).await;

    assert!(!outcome.success && outcome.stdout.is_empty(), "{outcome:#?}");
    assert!(outcome.stderr.contains("PROVIDER_UNAUTHORIZED"), "{outcome:#?}");
}

#[tokio::test]
async fn at_a_terminal_it_shows_tools_and_asks_for_approvals_and_answers() {
    let calls = json!([["exec", { "command": "touch allowed" }], ["exec", { "command": "touch denied" }], ["ask_user", { "question": "Which?", "choices": ["Left", "Right"] }]]);
    let site = Site::new().env("PROMPT", format!("call {calls}")).env("HANGAR", env!("CARGO_BIN_EXE_hangar"));
    // `script` gives the command a real terminal.
    let mut terminal = site.command_for("script", &["-qec", r#""$HANGAR" run "$PROMPT""#, "/dev/null"]);
    let mut terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut keys, mut output, mut screen) =
        (terminal.stdin.take().unwrap(), terminal.stdout.take().unwrap(), Vec::new());

    let mut replies = vec![("touch allowed", "y\n"), ("touch denied", "not that one\n"), ("2. Right", "2\n")];
    while !replies.is_empty() {
        let start = screen.len();
        while !(screen[start..].ends_with(b"any reason: ") || screen[start..].ends_with(b"\n> ")) {
            screen.push(in_time("a prompt", output.read_u8()).await.unwrap());
        }
        let shown = String::from_utf8_lossy(&screen[start..]).into_owned();
        let asked = (0..replies.len()).max_by_key(|index| shown.rfind(replies[*index].0)).unwrap();
        keys.write_all(replies.remove(asked).1.as_bytes()).await.unwrap();
    }
    in_time("the end", output.read_to_end(&mut screen)).await.unwrap();

    let screen = String::from_utf8_lossy(&screen);
    assert!(terminal.wait().await.unwrap().success() && screen.contains("• exec touch allowed"), "{screen}");
    assert_eq!(site.files("project"), [site.path("project/allowed")]);
    let request = site.model.request(1).await;
    assert!(request.mentions("Reason: not that one") && request.tool_results().contains(&"Right"));
}

#[tokio::test]
async fn with_no_terminal_and_no_server_an_approval_is_denied() {
    let site = Site::new();

    let outcome = site.run(&["run", &format!("call {}", json!([["exec", { "command": "touch x" }]]))]).await;

    assert!(outcome.stdout.contains("nobody is at a terminal") && site.files("project").is_empty(), "{outcome:#?}");
}

#[tokio::test]
async fn it_checks_out_a_repository_and_publishes_the_result() {
    let site = Site::new();
    site.github.private_repository("acme/app", &["alice"]);
    site.github.commit("acme/app", "main", &[("README.md", "An app\n")]);
    let token = site.github.token("alice");
    let site = site.env("GH_TOKEN", token);
    let write = format!("call {}", json!([["write", { "path": "note.txt", "content": "hello\n" }]]));

    let unchanged = site.run(&["run", "--repo", "acme/app", "--publish", "just talk"]).await;
    let changed = site.run(&["run", "--repo", "acme/app", "--publish", &write]).await;

    assert!(unchanged.success && unchanged.stderr.contains("nothing to publish"), "{unchanged:#?}");
    assert!(changed.stderr.contains("Checking out acme/app") && changed.stderr.contains("Pushing"), "{changed:#?}");
    let [pull] = &site.github.pulls("acme/app")[..] else { panic!("{changed:#?}") };
    assert_eq!(changed.stdout.lines().last(), pull["html_url"].as_str());
    assert_eq!(site.github.git("acme/app", &["show", &format!("{}:note.txt", text(&pull["head"]["sha"]))]), "hello");
}

#[tokio::test]
async fn with_no_server_it_leaves_other_sessions_queued_turns_alone() {
    let mut hangar = Hangar::start().await;
    let other = hangar.session().await;
    other.submit("hold").await;
    hangar.model().asked("hold").await;
    let queued = other.submit("later").await;
    hangar.kill().await;

    assert!(hangar.site.run(&["run", "hello"]).await.success);

    assert_eq!(hangar.model().prompts(), ["hold", "hello"]);
    hangar.start_again().await;
    queued.ended().await.is("completed");
}
