//! `hangar chat`, `sessions`, `approvals` and `publish`, for people and for scripts.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::publications::APP;
use crate::support::{Hangar, Reply, Site, in_time, text};

/// The exit code, and the one document on standard output.
async fn as_json(site: &Site, arguments: &[&str]) -> (i32, Value) {
    let outcome = site.run(&[arguments, &["--json"]].concat()).await;
    (outcome.code.unwrap(), serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:#?}")))
}

#[tokio::test]
async fn a_chat_at_a_terminal_takes_a_paste_an_approval_and_an_abort() {
    let site = Site::new().env("HANGAR", env!("CARGO_BIN_EXE_hangar"));
    // `script` gives the command a real terminal.
    let mut terminal = site.command_for("script", &["-qec", r#"exec "$HANGAR" chat"#, "/dev/null"]);
    let mut terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut keys, mut output) = (terminal.stdin.take().unwrap(), terminal.stdout.take().unwrap());
    let call = |file| format!("call {}\n", json!([["exec", { "command": format!("touch {file}") }]]));

    for (shown, typed) in [
        ("you> ", "one\ntwo\n"),
        ("echo: one\r\ntwo\r\n\r\nyou> ", &call("aborted")),
        ("any reason: ", "\u{3}"),
        ("was aborted.\r\n\r\nyou> ", &call("allowed")),
        ("any reason: ", "y\n"),
        ("you> ", "\u{4}"),
        ("hangar chat --session ses_", ""),
    ] {
        let mut screen = Vec::new();
        while !screen.ends_with(shown.as_bytes()) {
            let waiting = format!("{shown:?} after {:?}", String::from_utf8_lossy(&screen));
            screen.push(in_time(&waiting, output.read_u8()).await.expect(&waiting));
        }
        keys.write_all(typed.as_bytes()).await.unwrap();
    }

    assert!(terminal.wait().await.unwrap().success());
    assert_eq!(site.files("project"), [site.path("project/allowed")]);
}

#[tokio::test]
async fn a_piped_chat_is_one_session_and_stops_at_the_first_failure() {
    let site = Site::scripted(|request| match request.prompt() {
        "fail" => Reply::status(401, json!({})),
        _ => Reply::text(request.said_by("user").join(", ")),
    });
    let script = std::fs::File::open(site.write("script", "one\r\n\ntwo\nfail\nnever\n")).unwrap();

    let output = in_time("the chat", site.command(&["chat", "--json"]).stdin(script).output()).await.unwrap();

    let turns: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout).into_iter().flatten().collect();
    assert_eq!(turns.iter().map(|turn| text(&turn["text"])).collect::<Vec<_>>(), ["one", "one, two", ""]);
    assert_eq!((output.status.code(), text(&turns[2]["error"]["code"])), (Some(1), "PROVIDER_UNAUTHORIZED"));
}

#[tokio::test]
async fn sessions_are_listed_read_aborted_and_deleted() {
    let hangar = Hangar::start().await;
    let (site, session) = (&hangar.site, hangar.session_with(json!({ "title": "Two\nlines\u{1b}" })).await);
    session.say("hello").await;
    session.submit("hold").await;
    session.put("work.txt", "kept");

    let listed = site.run(&["sessions"]).await.stdout;
    assert!(listed.starts_with(&session.id) && listed.ends_with("\tmain\tTwo lines\n"), "{listed:?}");
    let shown = site.run(&["sessions", "show", &session.id]).await.stdout;
    assert!(shown.starts_with("user:\n  hello\n\nassistant:\n  echo: hello\n"), "{shown}");
    assert_eq!(as_json(site, &["sessions", "abort", &session.id]).await.1["turn"]["status"], "aborted");
    let (code, refusal) = as_json(site, &["sessions", "delete", &session.id]).await;
    assert_eq!((code, text(&refusal["error"]["code"])), (1, "UNPUBLISHED_CHANGES"));
    assert_eq!(site.run(&["sessions", "delete", &format!("{}?force=true#", session.id)]).await.code, Some(2));
    assert_eq!(as_json(site, &["sessions", "delete", &session.id, "--force"]).await, (0, json!({})));
    assert_eq!(as_json(site, &["sessions"]).await, (0, json!([])));
}

#[tokio::test]
async fn approvals_and_questions_are_listed_and_settled() {
    let hangar = Hangar::start().await;
    let site = &hangar.site;
    let command = hangar.session().await.call("exec", json!({ "command": "touch x" })).await;
    let question =
        hangar.session().await.call("ask_user", json!({ "question": "Which?", "choices": ["L", "R"] })).await;

    assert!(site.run(&["approvals"]).await.stdout.contains("    command: touch x\n"));
    let (_, pending) = as_json(site, &["approvals", "list"]).await;
    let [approval, asked] = [0, 1].map(|index| text(&pending[index]["id"]));
    assert!(site.run(&["approvals", "deny", approval, "--reason", "not today"]).await.success);
    assert!(site.run(&["approvals", "answer", asked, "2"]).await.success);

    assert_eq!(as_json(site, &["approvals", "allow", approval]).await.1["error"]["code"], "ALREADY_SETTLED");
    assert!(command.ended().await.text().contains("not today"));
    assert_eq!(question.ended().await.text(), "R");
}

#[tokio::test]
async fn a_session_is_published_with_or_without_a_server() {
    let mut hangar = Hangar::publishing().await;
    let session = hangar.changed(APP).await;

    let (code, failed) = as_json(&hangar.site, &["publish", &session.id, "--title", "Mine", "--personal"]).await;
    hangar.terminate().await;
    let published = hangar.site.run(&["publish", &session.id, "--title", "Add a file"]).await;

    assert!(code == 1 && failed["error"]["code"].is_string(), "{failed}");
    let [pull] = &hangar.remote().pulls(APP)[..] else { panic!("{published:#?}") };
    assert_eq!((published.code, published.stdout.trim()), (Some(0), text(&pull["html_url"])));
}

#[tokio::test]
async fn the_other_client_commands_speak_json_and_bash_completes_them() {
    let site = Site::new();

    assert!(as_json(&site, &["users", "add", "ann", "--role", "viewer"]).await.1["token"].is_string());
    assert_eq!(as_json(&site, &["users", "list"]).await.1[0]["name"], "ann");
    assert_eq!(as_json(&site, &["github", "status"]).await.1["effective"]["state"], "missing");
    assert_eq!(as_json(&site, &["run", "hello"]).await.1["text"], "echo: hello");

    site.write("project/completions", &site.run(&["completions", "bash"]).await.stdout);
    let press_tab = "source completions; COMP_WORDS=(hangar approvals al) COMP_CWORD=2; _hangar hangar al approvals; echo ${COMPREPLY[*]}";
    assert_eq!(site.command_for("bash", &["-c", press_tab]).output().await.unwrap().stdout, b"allow\n");
}

#[tokio::test]
async fn the_state_folders_token_goes_only_to_the_server_that_has_the_folder() {
    let mut hangar = Site::new().without_env("HANGAR_TOKEN").serve().await;
    let stranger = hangar.site.github.origin();
    let at = async |url: &str| hangar.site.command(&["sessions"]).env("HANGAR_URL", url).output().await.unwrap();

    assert!(at(&hangar.url().replace("127.0.0.1", "localhost")).await.status.success());
    let refusal = String::from_utf8(at(&stranger).await.stderr).unwrap();
    assert!(refusal.contains("Set HANGAR_TOKEN"), "{refusal}");

    // Another program may take a killed server's port.
    hangar.kill().await;
    std::fs::write(hangar.site.state().join("url"), &stranger).unwrap();
    for command in ["health", "console"] {
        assert!(hangar.site.run(&[command]).await.stderr.contains("no Hangar is running"));
    }
    assert!(hangar.site.github.requests("*").is_empty());
}
