//! What the transcript holds, how it recovers, and how it is searched and exported.

use serde_json::{Value, json};

use crate::support::{Hangar, Reply, Site, text, until};

const AWKWARD: &str = "nul\0 separator\u{2028} crlf\r\n\r\ndata: 日本語 עברית 🦀 \\ud800 end";
const TWO_TURNS: [&str; 4] = ["user: one", "assistant: echo: one", "user: two", "assistant: echo: two"];

fn break_the_mirror(site: &Site) {
    let trigger = "CREATE TRIGGER broken BEFORE INSERT ON events WHEN NEW.role IS NOT NULL
                   BEGIN SELECT RAISE(ABORT, 'broken by the test'); END";
    site.database().execute_batch(trigger).unwrap();
}

fn mend_the_mirror(site: &Site) {
    site.database().execute_batch("DROP TRIGGER broken").unwrap();
}

#[tokio::test]
async fn ok_said_twice_is_stored_twice_under_one_key() {
    let hangar = Site::scripted(|_| Reply::text("ok")).serve().await;
    let session = hangar.session().await;

    let (first, second) = (session.ask("ok").await, session.ask("ok").await);

    assert_eq!(session.lines().await, ["user: ok", "assistant: ok", "user: ok", "assistant: ok"]);
    let items = session.transcript().await;
    let turns: Vec<_> = items.iter().map(|item| text(&item["turnId"])).collect();
    assert_eq!(turns, [&first.id, &first.id, &second.id, &second.id]);
    assert!(items.is_sorted_by(|a, b| a["seq"].as_u64() < b["seq"].as_u64()));
    let key = |index: usize| text(&items[index]["key"]).split_once(':').unwrap();
    assert_eq!((key(0), key(1)), (key(2), key(3)));
    assert_eq!((key(0).0, key(1).0), ("user", "assistant"));
    assert_ne!(key(0).1, key(1).1, "the hash covers the role");
    assert_eq!(hex::decode(key(0).1).unwrap().len(), 8);
}

#[tokio::test]
async fn the_same_words_twice_in_one_turn_are_two_messages() {
    let hangar = Site::scripted(|request| match request.tool_results().len() {
        0 => Reply::tools([("unheard_of", json!({})), ("unheard_of", json!({}))]),
        _ => Reply::text("done"),
    });
    let hangar = hangar.serve().await;
    let session = hangar.session().await;

    assert_eq!(session.say("go").await, "done");

    let mut results = session.transcript().await;
    results.retain(|item| item["role"] == "tool");
    assert_eq!(results.len(), 2, "{results:?}");
    assert_eq!(results[0]["key"], results[1]["key"]);
}

#[tokio::test]
async fn messages_that_the_runtime_emits_again_are_stored_once() {
    let mut hangar = Hangar::configured(json!({ "gateway": { "faultInjection": true } })).await;
    let session = hangar.session().await;
    session.say("one").await;
    session.say("two").await;
    let before = session.transcript().await;

    // Both make the mirror read the runtime's event log from its start.
    hangar.crash("TranscriptMirror").await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    hangar.kill().await;
    hangar.start_again().await;
    session.say("three").await;

    hangar.metric_becomes("hangar_mirror_backlog", 0.0).await;
    assert_eq!(session.transcript().await[..4], before);
    assert_eq!(session.lines().await[4..], ["user: hold", "user: three", "assistant: echo: three"]);
}

#[tokio::test]
async fn a_failing_mirror_fails_no_turn_and_catches_up() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    break_the_mirror(&hangar.site);

    assert_eq!(session.say("one").await, "echo: one");
    assert_eq!(session.say("two").await, "echo: two");

    assert!(session.transcript().await.is_empty());
    assert!(hangar.metric("hangar_mirror_failures_total").await >= 1.0);
    assert!(hangar.metric("hangar_mirror_backlog").await >= 1.0);
    assert!(hangar.log().contains("broken by the test"));

    mend_the_mirror(&hangar.site);
    hangar.metric_becomes("hangar_mirror_backlog", 0.0).await;
    assert_eq!(session.lines().await, TWO_TURNS);
}

#[tokio::test]
async fn a_backlog_lost_in_a_crash_is_recovered_from_the_runtimes_log() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    break_the_mirror(&hangar.site);
    let (one, two) = (session.ask("one").await, session.ask("two").await);
    let log = &hangar.site.event_logs("main")[0];
    until("the runtime to write its log", async || std::fs::read_to_string(log).unwrap().contains("echo: two")).await;

    hangar.kill().await;
    mend_the_mirror(&hangar.site);
    hangar.start_again().await;

    until("the mirror to catch up", async || session.lines().await.len() >= 4).await;
    assert_eq!(session.lines().await, TWO_TURNS);
    let items = session.transcript().await;
    let turns: Vec<_> = items.iter().map(|item| text(&item["turnId"])).collect();
    assert_eq!(turns, [&one.id, &one.id, &two.id, &two.id]);
}

#[tokio::test]
async fn text_is_kept_exactly_as_sent() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let echo = format!("echo: {AWKWARD}");

    assert_eq!(session.say(AWKWARD).await, echo);

    assert_eq!(session.lines().await, [format!("user: {AWKWARD}"), format!("assistant: {echo}")]);
    let events = session.events_after(0).await.turns(1).await;
    assert_eq!(events[1].data["content"], AWKWARD);
}

#[tokio::test]
async fn transcripts_are_searched_across_sessions_or_within_one() {
    let hangar = Site::scripted(|_| Reply::text("noted")).serve().await;
    let (zoo, farm) = (hangar.session().await, hangar.session().await);
    let turn = zoo.ask("feed the aardvark").await;
    farm.say("feed the goat").await;

    let found = hangar.list("/v1/search?q=aardvark").await;
    assert_eq!(found.len(), 1);
    assert_eq!(found[0]["sessionId"], *zoo.id);
    assert_eq!(found[0]["turnId"], *turn.id);
    assert_eq!(found[0]["role"], "user");
    assert!(text(&found[0]["excerpt"]).contains("aardvark"));

    assert_eq!(hangar.list("/v1/search?q=feed").await.len(), 2);
    let within = hangar.list(&format!("/v1/search?q=feed&session={}", farm.id)).await;
    assert_eq!((within.len(), text(&within[0]["sessionId"])), (1, &*farm.id));
    for punctuation in ["%22unclosed", "a:b", "main.rs", "x%20AND", "(*"] {
        assert!(hangar.list(&format!("/v1/search?q={punctuation}")).await.is_empty());
    }
}

#[tokio::test]
async fn a_transcript_is_exported_as_json_lines_and_as_markdown() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.say(AWKWARD).await;

    let lines = hangar.get(&session.path("/export?format=jsonl")).await.text;
    let items: Vec<Value> = lines.lines().map(|l| serde_json::from_str(l).unwrap()).collect();
    assert_eq!(items, session.transcript().await);

    let markdown = hangar.get(&session.path("/export?format=markdown")).await;
    assert!(markdown.header("content-type").unwrap().starts_with("text/markdown"));
    assert_eq!(markdown.text.matches(AWKWARD).count(), 2);

    let unknown = hangar.get(&session.path("/export?format=pdf")).await;
    unknown.problem(400, "INVALID_REQUEST");
}
