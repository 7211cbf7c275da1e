//! Side questions: answered beside the conversation, and leaving nothing in it.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::model::Request;
use crate::support::model::reply::{INPUT_TOKENS, numbered};
use crate::support::{Events, Hangar, Reply, Session, Site, deltas, text, until};

fn script(request: &Request) -> Reply {
    let prompt = request.prompt();
    match prompt.rsplit('\n').next().unwrap_or_default() {
        "count" => Reply::numbered(3).held_after(1),
        "break" => Reply::numbered(3).cut_after(1),
        "refuse" => Reply::status(401, json!({ "error": { "message": "no entry" } })),
        "ask me" => Reply::tool("ask_user", json!({ "question": "Which?" })),
        last if last.starts_with("hold") => Reply::text("held").held(),
        last => Reply::text(format!("re: {last}")),
    }
}

async fn custom() -> Hangar {
    Site::scripted(script).serve().await
}

/// A server with a custom provider, one with a model of Copilot's and one with `auto`, each with room for one running turn.
async fn each_way() -> [Hangar; 3] {
    let site = |model| {
        let config = json!({ "limits": { "runningTurns": 1 }, "agents": { "defaults": { "model": model } } });
        Site::scripted(script).config(config).env("COPILOT_GITHUB_TOKEN", "gho_side_questions").serve()
    };
    [site("fake/model").await, site("github-copilot/gpt-test").await, site("github-copilot/auto").await]
}

async fn btw(hangar: &Hangar, session: &Session, question: &str) -> Value {
    hangar.post(&session.path("/btw"), json!({ "question": question })).await.expect(200)
}

async fn streamed(hangar: &Hangar, session: &Session, question: &str) -> Events {
    let request = hangar.request(Method::POST, &session.path("/btw")).header("accept", "text/event-stream");
    Events::open(request.json(&json!({ "question": question }))).await
}

#[tokio::test]
async fn it_sees_the_conversation_while_a_turn_runs_and_leaves_nothing_in_it() {
    for hangar in each_way().await {
        let session = hangar.session().await;
        session.say("the word is quince").await;
        let running = session.submit("hold on").await;
        let held = hangar.model().asked("hold on").await;
        until("the prompt to be stored", async || session.lines().await.len() == 3).await;

        let answer = btw(&hangar, &session, "which fruit?").await;
        assert_eq!(answer["text"], "re: which fruit?");
        assert_eq!(answer["usage"]["inputTokens"], INPUT_TOKENS);
        assert_eq!(hangar.list("/v1/usage?by=session").await[0]["inputTokens"], 2 * INPUT_TOKENS);
        let request = hangar.model().asked("which fruit?").await;
        assert!(request.mentions("re: the word is quince") && request.mentions("hold on"));
        assert!(request.tool_names().is_empty());

        held.release();
        running.ended().await.is("completed");
        session.say("go on").await;
        assert!(!hangar.model().asked("go on").await.mentions("which fruit?"));
        assert!(!session.lines().await.concat().contains("which fruit?"));
        assert_eq!(session.turns().await.len(), 3);
        let folder = hangar.site.state().join("agents/main/copilot/session-state");
        let conversations =
            || std::fs::read_dir(&folder).unwrap().flatten().filter(|entry| entry.file_name().len() == 36);
        until("the runtime's files to go", async || conversations().count() == 1).await;
    }
}

#[tokio::test]
async fn its_answer_streams() {
    for hangar in each_way().await {
        let session = hangar.session().await;
        let mut events = streamed(&hangar, &session, "count").await;
        assert_eq!(deltas(&events.through("message.delta").await), ["[0]"]);
        hangar.model().request(0).await.release();
        let rest = events.rest().await;
        assert_eq!(deltas(&rest), ["[1]", "[2]"]);
        let last = rest.last().unwrap();
        assert_eq!((last.name.as_str(), text(&last.data["text"])), ("answer", numbered(3).concat().as_str()));
    }
}

#[tokio::test]
async fn when_its_reader_leaves_a_provider_is_hung_up_on_and_copilot_is_still_counted() {
    let [custom, subscription, _] = each_way().await;
    drop(streamed(&custom, &custom.session().await, "count").await);
    custom.model().request(0).await.hung_up().await;

    let aside = subscription.session().await.submit("/btw count").await;
    let call = subscription.model().request(0).await;
    aside.cancel().await.is("aborted");
    call.release();
    until("its usage", async || aside.now().await.json["usage"]["inputTokens"] == INPUT_TOKENS).await;
}

#[tokio::test]
async fn a_prompt_that_starts_with_btw_skips_the_queue_and_answers_no_question() {
    for hangar in each_way().await {
        let session = hangar.session().await;
        let waiting = session.ask("ask me").await;
        let mut events = session.events().await;

        let aside = session.ask("/btw why ask?").await;
        assert_eq!((aside.is("completed").text(), text(&aside.json["kind"])), ("re: why ask?", "side_question"));
        assert_eq!(aside.json["usage"]["inputTokens"], INPUT_TOKENS);
        assert_eq!(deltas(&events.turns(1).await), ["re: why ask?"]);
        waiting.now().await.is("waiting");
        assert_eq!(session.lines().await, ["user: ask me"]);
    }
}

#[tokio::test]
async fn one_that_is_a_turn_can_be_cancelled_and_is_interrupted_by_a_crash() {
    let mut hangar = custom().await;
    let session = hangar.session().await;
    let (cancelled, cut_off) = (session.submit("/btw hold one").await, session.submit("/btw hold two").await);
    let call = hangar.model().asked("hold one").await;
    cancelled.cancel().await.is("aborted");
    call.hung_up().await;
    assert_eq!(session.say("meanwhile").await, "re: meanwhile");

    hangar.kill().await;
    hangar.start_again().await;
    cut_off.ended().await.is("interrupted");
    assert_eq!(session.lines().await, ["user: meanwhile", "assistant: re: meanwhile"]);
}

#[tokio::test]
async fn a_custom_provider_is_asked_directly_with_what_fits_its_window() {
    let models = json!({ "providers": { "fake": { "models": [{ "id": "model", "contextWindow": 4000 }] } } });
    let mut hangar = custom().await;
    let session = hangar.session().await;
    for n in 0..20 {
        session.say(&format!("note {n}. {}", "x ".repeat(500))).await;
    }
    hangar.site.reconfigure(json!({ "models": models }));
    hangar.restart().await;

    btw(&hangar, &session, "and the last?").await;
    let request = hangar.model().asked("and the last?").await;
    assert!(request.mentions("note 19.") && !request.mentions("note 9."));
    assert_eq!(hangar.metric("hangar_pool_sessions").await, 0.0);
    assert!(request.body.len() < 10_000, "{}", request.body.len());
}

#[tokio::test]
async fn failures_and_bad_questions_are_named() {
    let hangar = custom().await;
    let session = hangar.session().await;
    let ask = async |question: &str| hangar.post(&session.path("/btw"), json!({ "question": question })).await;
    assert_eq!(ask(" ").await.problem(400, "INVALID_REQUEST")["detail"], "`question` is empty");
    ask("refuse").await.problem(502, "PROVIDER_UNAUTHORIZED");
    session.ask("/btw refuse").await.is("failed").because("PROVIDER_UNAUTHORIZED");

    let events = streamed(&hangar, &session, "break").await.rest().await;
    assert_eq!(events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>(), ["message.delta", "error"]);
}

#[tokio::test]
async fn only_so_many_run_at_once() {
    let hangar = Site::scripted(script).config(json!({ "limits": { "sideQuestions": 1 } })).serve().await;
    let session = hangar.session().await;
    let first = streamed(&hangar, &session, "count").await;
    let refused = hangar.post(&session.path("/btw"), json!({ "question": "more" })).await;
    assert!(text(&refused.problem(429, "RATE_LIMITED")["detail"]).contains("limits.sideQuestions"));
    assert!(refused.header("retry-after").is_some());

    hangar.model().request(0).await.release();
    first.rest().await;
    assert_eq!(btw(&hangar, &session, "more").await["text"], "re: more");
}

#[tokio::test]
async fn removing_a_person_cuts_off_their_question_and_their_wait_for_a_compaction() {
    let hangar = custom().await;
    let (person, session) = (hangar.person("Mai", "maintainer").await, hangar.session().await);
    session.submit("hold on").await;
    let (btw, compact) = (session.path("/btw"), session.path("/compact"));
    let remove = async {
        let call = hangar.model().asked("hold this").await;
        until("the compaction to queue", async || session.turns().await.len() == 2).await;
        hangar.delete(&format!("/v1/users/{}", person.id)).await.expect(204);
        call.hung_up().await;
    };

    let (asked, compacted, ()) = tokio::join!(
        person.api.post(&btw, json!({ "question": "hold this" })),
        person.api.post(&compact, json!({})),
        remove
    );

    assert_eq!([asked.status, compacted.status], [401, 401]);
}

#[tokio::test]
async fn it_goes_to_the_model_that_has_the_conversation_and_not_to_the_agents() {
    let config = json!({ "agents": { "defaults": { "model": "github-copilot/gpt-test" } } });
    let hangar = Site::scripted(script).config(config).env("COPILOT_GITHUB_TOKEN", "gho_side_questions").serve().await;
    let session = hangar.session().await;
    session.submit_with(json!({ "prompt": "private", "model": "fake/model" })).await.ended().await.is("completed");

    btw(&hangar, &session, "one").await;
    session.say("/btw two").await;

    let paths: Vec<_> = hangar.model().requests().iter().map(|request| request.path.clone()).collect();
    assert_eq!(paths, ["/v1/chat/completions"; 3]);
}

#[tokio::test]
async fn it_follows_a_turn_that_brought_its_own_provider_settings_for_an_administrator_alone() {
    let hangar = custom().await;
    let (person, session) = (hangar.person("Mai", "maintainer").await, hangar.session().await);
    let model = json!({ "provider": "fake", "id": "model", "headers": { "x-tenant": "private" } });
    session.submit_with(json!({ "prompt": "private", "model": model })).await.ended().await.is("completed");

    btw(&hangar, &session, "one").await;
    person.api.post(&session.path("/btw"), json!({ "question": "two" })).await.problem(403, "FORBIDDEN");

    let requests = hangar.model().requests();
    assert_eq!(Vec::from_iter(requests.iter().map(|request| request.header("x-tenant"))), [Some("private"); 2]);
}
