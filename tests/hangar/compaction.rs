//! Compaction, asked for and automatic: the model's history shrinks, and the transcript does not.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::model::Request;
use crate::support::model::reply::INPUT_TOKENS;
use crate::support::{Event, Hangar, Reply, Session, Site, process, text, until};

const SUMMARY: &str = "They talked about fruit.";

fn is_summarising(request: &Request) -> bool {
    request.prompt().contains("detailed summary")
}

/// A model with a small window, whose summaries come as `summary` says.
fn site(summary: fn(Reply) -> Reply) -> Site {
    let models = json!({ "providers": { "fake": { "models": [{ "id": "model", "contextWindow": 20_000 }] } } });
    let script = move |request: &Request| match request.prompt() {
        _ if is_summarising(request) => summary(Reply::text(SUMMARY)),
        "hold" => Reply::text("Noted.").held(),
        _ => Reply::text("Noted."),
    };
    Site::scripted(script).config(json!({ "models": models }))
}

async fn summarising(hangar: &Hangar) -> Arc<Request> {
    let find = async || hangar.model().requests().into_iter().find(|request| is_summarising(request));
    crate::support::eventually("a request for a summary", find).await
}

async fn talked(hangar: &Hangar) -> Session {
    let session = hangar.session().await;
    session.say("apples").await;
    session.say("pears").await;
    session
}

/// Asks for a compaction from a client that may never get its answer.
fn start_compacting(hangar: &Hangar, session: &Session) -> tokio::task::JoinHandle<Option<Value>> {
    let request = hangar.request(reqwest::Method::POST, &session.path("/compact"));
    tokio::spawn(async { request.send().await.ok()?.json().await.ok() })
}

fn compactions(events: &[Event]) -> Vec<&Event> {
    events.iter().filter(|event| event.name == "compaction").collect()
}

#[tokio::test]
async fn it_resumes_the_conversation_and_returns_the_figures() {
    let mut hangar = site(|summary| summary).serve().await;
    let session = talked(&hangar).await;
    let transcript = session.transcript().await;
    hangar.restart().await;
    let mut events = session.events().await;

    let figures = hangar.post_with_key(&session.path("/compact"), "once", json!({})).await.expect(200);
    assert_eq!((&figures["success"], &figures["trigger"]), (&json!(true), &json!("manual")));
    assert!(figures["messagesRemoved"].as_u64() > Some(0) && figures["tokensBefore"].as_u64() > Some(0), "{figures}");
    assert_eq!(figures["usage"]["inputTokens"], INPUT_TOKENS);
    let events = events.turns(1).await;
    let [event] = compactions(&events)[..] else { panic!("{events:?}") };
    assert!(event.id.is_some() && event.data.as_object().unwrap().iter().all(|(name, value)| figures[name] == *value));
    assert_eq!(hangar.post_with_key(&session.path("/compact"), "once", json!({})).await.expect(200), figures);

    assert_eq!(session.transcript().await, transcript);
    assert_eq!(std::fs::read_dir(&session.workspace).unwrap().count(), 0);
    assert_eq!(hangar.list("/v1/usage?by=session").await[0]["inputTokens"], 3 * INPUT_TOKENS);
    session.say("plums").await;
    let request = hangar.model().asked("plums").await;
    assert!(request.mentions(SUMMARY) && !request.mentions("Noted."));
}

#[tokio::test]
async fn the_subscription_is_compacted_too() {
    let site =
        site(|summary| summary).config(json!({ "agents": { "defaults": { "model": "github-copilot/gpt-test" } } }));
    let hangar = site.env("COPILOT_GITHUB_TOKEN", "gho_for_compaction").serve().await;
    let session = talked(&hangar).await;
    assert_eq!(hangar.post(&session.path("/compact"), json!({})).await.expect(200)["success"], true);
    session.say("plums").await;
    assert!(hangar.model().asked("plums").await.mentions(SUMMARY));
}

#[tokio::test]
async fn it_waits_its_place_among_turns() {
    let hangar = site(|summary| summary).serve().await;
    let session = talked(&hangar).await;
    session.submit("hold").await;
    let compacting = start_compacting(&hangar, &session);
    until("it to be queued", async || session.turns().await.len() == 4).await;
    let after = session.submit("plums").await;
    let queued = &session.turns().await[3];
    assert_eq!((text(&queued["kind"]), text(&queued["status"])), ("compaction", "queued"));

    hangar.model().asked("hold").await.release();
    after.ended().await.is("completed");
    assert_eq!(compacting.await.unwrap().unwrap()["success"], true);
    let summaries: Vec<_> = hangar.model().requests().iter().map(|request| is_summarising(request)).collect();
    assert_eq!(summaries, [false, false, false, true, false]);
}

#[tokio::test]
async fn nothing_to_compact_is_no_error_and_a_refusal_is_one() {
    let hangar = site(|_| Reply::status(401, json!({ "error": { "message": "no entry" } }))).serve().await;
    let session = hangar.session().await;
    let figures = hangar.post(&session.path("/compact"), json!({})).await.expect(200);
    assert_eq!((&figures["success"], &figures["tokensRemoved"]), (&json!(false), &json!(0)));

    session.say("apples").await;
    hangar.post(&session.path("/compact"), json!({})).await.problem(502, "PROVIDER_UNAUTHORIZED");
    session.say("pears").await;
    assert!(hangar.model().asked("pears").await.mentions("apples"));
}

#[tokio::test]
async fn an_abort_or_a_crash_during_one_leaves_the_session_working() {
    for mishap in ["abort", "the runtime dies", "Hangar dies"] {
        let mut hangar = site(Reply::held).serve().await;
        let session = talked(&hangar).await;
        start_compacting(&hangar, &session);
        let call = summarising(&hangar).await;
        match mishap {
            "abort" => drop(session.abort().await),
            "the runtime dies" => process::descendants(hangar.pid())
                .into_iter()
                .for_each(|pid| process::signal(pid, process::Signal::KILL)),
            _ => {
                hangar.kill().await;
                hangar.start_again().await;
            }
        }
        call.hung_up().await;

        session.say("plums").await;
        assert!(hangar.model().asked("plums").await.mentions("apples"), "{mishap}");
        assert_eq!(session.turns().await[2]["status"], if mishap == "abort" { "aborted" } else { "interrupted" });
        assert_eq!(session.lines().await.len(), 6, "{mishap}");
    }
}

#[tokio::test]
async fn a_conversation_that_outgrows_its_window_is_compacted_by_itself() {
    let hangar = site(|summary| summary).serve().await;
    let session = hangar.session().await;
    let mut lines = Vec::new();
    for n in 0..12 {
        let prompt = format!("part {n}: {}", "many words ".repeat(1000));
        session.say(&prompt).await;
        lines.extend([format!("user: {prompt}"), "assistant: Noted.".into()]);
    }

    let events = session.events_after(0).await.turns(12).await;
    let first = &compactions(&events)[0].data;
    assert_eq!((&first["success"], &first["trigger"]), (&json!(true), &json!("automatic")));
    assert!(hangar.model().requests().iter().any(|request| request.mentions(SUMMARY)));
    assert_eq!(session.lines().await, lines);
}

/// Talks until a turn ends with the runtime still waiting for its summary.
async fn compacting_in_background(hangar: &Hangar) -> (Session, Arc<Request>) {
    let session = talked(hangar).await;
    // The runtime starts at 80% of the window, and holds the turn back only from 95%.
    let tools_and_all = hangar.model().request(0).await.body.len() / 4;
    session.say(&"word ".repeat(17_300 - tools_and_all)).await;
    (session, summarising(hangar).await)
}

#[tokio::test]
async fn a_background_compaction_outlasts_its_turn() {
    let hangar = site(Reply::held).serve().await;
    let (session, call) = compacting_in_background(&hangar).await;
    let mut events = session.events().await;
    let next = session.submit("plums").await;

    call.release();
    let event = events.through("compaction").await.pop().unwrap();
    let turn = &session.turns().await[2];
    assert_eq!((&event.data["success"], &event.data["turnId"]), (&json!(true), &turn["id"]));
    assert_eq!(turn["usage"]["inputTokens"], 2 * INPUT_TOKENS);
    until("the next turn to use the summary", async || {
        hangar.model().requests().iter().any(|request| request.mentions(SUMMARY))
    })
    .await;
    next.cancel().await;
}

#[tokio::test]
async fn deleting_a_session_does_not_wait_for_a_background_compaction() {
    let hangar = site(Reply::held).serve().await;
    let (session, call) = compacting_in_background(&hangar).await;
    hangar.delete(&session.path("")).await.expect(204);
    call.hung_up().await;
}
