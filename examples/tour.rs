//! A tour for a reader with no account: the real service and the real Copilot runtime, with a scripted model and a fake GitHub.

#[path = "../tests/hangar/support/github/mod.rs"]
mod github;
#[path = "../tests/hangar/support/model.rs"]
mod model;

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use github::GitHub;
use hangar::cli::client::Client;
use hangar::config::{Config, StateDir};
use hangar::copilot::install;
use hangar::messages::Duty;
use hangar::records::{Page, Session, TranscriptItem, Turn};
use hangar::service::Service;
use model::{Model, Reply, Request};
use serde_json::{Value, json};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const FIX: &str = "Fix the typo in greet.sh, and run it.";

fn script(request: &Request) -> Reply {
    let answer = match request.said_by("user")[..] {
        [.., FIX] => match request.tool_results()[..] {
            [] => return Reply::tool("read", json!({ "path": "greet.sh" })),
            [_] => return Reply::tool("edit", json!({ "path": "greet.sh", "oldText": "Helo", "newText": "Hello" })),
            [_, _] => return Reply::tool("exec", json!({ "command": "sh greet.sh" })),
            [.., output] => format!("Fixed. It now prints: {}", output.lines().next().unwrap_or_default()),
        },
        [first, _, ..] => format!("You began with {first:?}. The runtime sent me that from before the restart."),
        _ => "I am a script, streamed word by word through the real Copilot runtime.".into(),
    };
    Reply::deltas(answer.split_inclusive(' ')).paced(Duration::from_millis(40))
}

#[actix::main]
async fn main() -> Outcome {
    println!(
        "The service, the database, git and the Copilot runtime here are real. THE MODEL IS A SCRIPT, AND GITHUB A FAKE."
    );
    let (model, folder) = (Model::start(script), tempfile::tempdir()?);
    let github = GitHub::start();
    github.private_repository("acme/greeter", &["octocat"]);
    github.commit("acme/greeter", "main", &[("greet.sh", "echo Helo, world\n")]);
    // Beside the tests' copy, so that it is downloaded once.
    let cache = StateDir::open(Some(Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tmp/runtime")))?;
    let provider =
        json!({ "baseUrl": model.base_url(), "api": "openai-completions", "request": { "allowPrivateNetwork": true } });
    let config = json!({
        "agents": { "defaults": { "model": "script/tour" } },
        "models": { "providers": { "script": provider } },
        "gateway": { "github": { "endpoints": github.endpoints() } },
        "runtime": { "path": install::install(&cache).await? },
    });
    let start = || -> Outcome<(Client, Service)> {
        let state = StateDir::open(Some(folder.path().join("state")))?;
        let service =
            Service::start(Config::parse(&config.to_string(), &|_| None)?, state, "127.0.0.1:0", Duty::Everything)?;
        Ok((Client::new(&service.url, service.token.clone())?, service))
    };

    println!(
        "\n1. Connect a GitHub account, open a session on a repository, send a prompt and watch the answer stream"
    );
    let (client, service) = start()?;
    client
        .post::<Value>("/v1/github/connections", &json!({ "scope": "system", "token": github.token("octocat") }))
        .await?;
    let session: Session =
        client.post("/v1/sessions", &json!({ "title": "Tour", "repository": "acme/greeter" })).await?;
    converse(&client, &session, "Who are you?").await?;

    println!("\n2. Let the agent edit a file and run a command");
    converse(&client, &session, FIX).await?;

    println!("\n3. Restart Hangar and go on");
    drop(client);
    service.stop(async {}).await;
    let (client, service) = start()?;
    converse(&client, &session, "What did I ask first?").await?;

    println!("\n4. Read the transcript");
    let transcript: Page<TranscriptItem> = client.get(&format!("/v1/sessions/{}/transcript", session.id)).await?;
    for item in transcript.items {
        println!("   {:>2} {:<26} {}", item.seq, item.key, item.content.lines().next().unwrap_or_default());
    }

    println!("\n5. See the actors that did it");
    show_actor(&client.get("/v1/actors").await?, 1);

    println!("\n6. Publish the change as a draft pull request");
    let path = format!("/v1/sessions/{}/publications?wait=true", session.id);
    let publication: Value = client.post(&path, &json!({ "title": "Fix the greeting" })).await?;
    let pull = github.pulls("acme/greeter").pop().ok_or_else(|| publication["error"].to_string())?;
    println!("   {} (draft: {})", pull["html_url"].as_str().unwrap_or_default(), pull["draft"]);
    let commit = github.git("acme/greeter", &["show", pull["head"]["sha"].as_str().unwrap_or_default()]);
    commit.lines().for_each(|line| println!("   │ {line}"));
    drop(client);
    service.stop(async {}).await;
    Ok(())
}

async fn converse(client: &Client, session: &Session, prompt: &str) -> Outcome {
    let mut events = client.events(&session.id).await?;
    let turns = format!("/v1/sessions/{}/turns", session.id);
    let turn: Turn = client.post(&turns, &json!({ "prompt": prompt })).await?;
    print!("   > {prompt}\n   ");
    while let Some(event) = events.next().await {
        let data: Value = serde_json::from_str(&event.data)?;
        match event.event.as_str() {
            "message.delta" => print!("{}", data["text"].as_str().unwrap_or_default()),
            "tool.started" => print!("• {} {}\n   ", data["tool"].as_str().unwrap_or_default(), data["arguments"]),
            "approval.requested" => {
                print!("? {} needs approval; the tour allows it once\n   ", data["arguments"]["command"]);
                let decision = format!("/v1/approvals/{}/decision", data["id"].as_str().unwrap_or_default());
                client.post::<Value>(&decision, &json!({ "decision": "allow-once" })).await?;
            }
            "turn.finished" => break,
            _ => {}
        }
        std::io::stdout().flush()?;
    }
    println!();
    let turn: Turn = client.get(&format!("{turns}/{}?wait=true", turn.id)).await?;
    turn.error.map_or(Ok(()), |problem| Err(problem.into()))
}

fn show_actor(actor: &Value, depth: usize) {
    println!("{}{}: {} messages", "   ".repeat(depth), actor["name"].as_str().unwrap_or_default(), actor["messages"]);
    actor["children"].as_array().into_iter().flatten().for_each(|child| show_actor(child, depth + 1));
}
