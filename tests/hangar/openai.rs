//! OpenAI's chat completions, through its own Python package and on the wire.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::publications::APP;
use crate::support::{Api, Hangar, Reply, Site, TOKEN, in_time, python, text, until};

const CHAT: &str = "/v1/chat/completions";
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

const CONVERSATION: &str = r#"
import openai
client = openai.OpenAI()
assert [model.id for model in client.models.list()] == ["main"]

def stream(prompt):
    messages = [{"role": "user", "content": prompt}]
    with client.chat.completions.stream(model="main", user="me", messages=messages, stream_options={"include_usage": True}) as events:
        deltas = [event.delta for event in events if event.type == "content.delta"]
        whole = events.get_final_completion()
    assert whole.choices[0].finish_reason == "stop" and whole.usage.total_tokens > 0, whole
    assert "".join(deltas) == whole.choices[0].message.content
    print("".join(deltas))

stream("stream 3")
stream("naïve")
print(client.chat.completions.create(model="main", messages=[{"role": "user", "content": "whole"}]).choices[0].message.content)
for extra in [{"model": "gpt-4o"}, {"n": 2}, {"extra_headers": {"Authorization": "Bearer no"}}, {}, {"stream": True}]:
    try:
        client.chat.completions.create(**{"model": "main", "messages": [{"role": "user", "content": "fail"}], **extra})
    except openai.APIStatusError as error:
        print(type(error).__name__, error.code)
"#;

fn saying(prompt: &str, more: Value) -> Value {
    let mut body = json!({ "model": "main", "messages": [{ "role": "user", "content": prompt }] });
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

async fn complete(api: &Api, body: &Value) -> Value {
    api.post(CHAT, body.clone()).await.expect(200)
}

fn content(completion: &Value) -> &str {
    text(&completion["choices"][0]["message"]["content"])
}

fn streamed_content(frames: &str) -> String {
    assert!(frames.ends_with("data: [DONE]\n\n"), "{frames}");
    let chunks = frames.lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    chunks.filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str().map(str::to_owned)).collect()
}

#[tokio::test]
async fn the_official_package_streams_a_conversation_and_understands_errors() {
    let python = python::with("openai==3.79.0");
    let site = Site::scripted(|request| match request.prompt() {
        "fail" => Reply::status(401, json!({ "error": { "message": "no" } })),
        "stream 3" => Reply::numbered(3),
        _ => Reply::text(request.said_by("user").join(", ")),
    });
    let hangar = site.serve().await;

    let mut client = hangar.site.command_for(&python, &["-c", CONVERSATION]);
    client.env("OPENAI_BASE_URL", hangar.url() + "/v1").env("OPENAI_API_KEY", TOKEN).env("PYTHONUTF8", "1");
    let output = in_time("the conversation", client.output()).await.unwrap();

    let errors = "NotFoundError NOT_FOUND\nBadRequestError INVALID_REQUEST\nAuthenticationError UNAUTHORIZED\n";
    let failures = "InternalServerError PROVIDER_UNAUTHORIZED\n".repeat(2);
    let expected = format!("[0][1][2]\nstream 3, naïve\nwhole\n{errors}{failures}");
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(hangar.list("/v1/sessions").await.len(), 4, "a failed turn is not retried");
}

#[tokio::test]
async fn with_no_session_the_messages_are_the_history_and_what_is_left_is_deleted() {
    let fake = json!({ "models": [{ "id": "model", "input": ["text", "image"] }] });
    let config = json!({ "models": { "providers": { "fake": fake } }, "limits": { "temporarySessionSeconds": 1 } });
    let hangar = Hangar::configured(config).await;
    let image = json!({ "type": "image_url", "image_url": { "url": format!("data:image/png;base64,{PNG}") } });
    let messages = json!([
        { "role": "system", "content": "Answer in Welsh." },
        { "role": "user", "content": [{ "type": "text", "text": "look" }, image] },
        { "role": "assistant", "content": "A dot." },
        { "role": "user", "content": "Its colour?" },
    ]);

    complete(&hangar, &json!({ "model": "main", "messages": messages, "temperature": 0, "tools": [], "n": 1 })).await;
    let write = format!("call {}", json!([["write", { "path": "work.txt", "content": "kept" }]]));
    let with_work = complete(&hangar, &saying(&write, json!({}))).await;
    let lasting = complete(&hangar, &saying("hello", json!({ "user": "me" }))).await;

    let request = hangar.model().request(0).await;
    assert!(request.said_by("system")[0].contains("Answer in Welsh.") && request.mentions(PNG));
    assert!(request.prompt().contains(r#"{"role":"assistant","content":"A dot."}"#), "{}", request.prompt());
    let sessions = async || hangar.list("/v1/sessions").await;
    until("no temporary session", async || sessions().await.iter().all(|it| it["temporary"] == false)).await;
    let kept: Vec<_> = sessions().await.iter().map(|session| session["id"].clone()).collect();
    assert_eq!(kept, [lasting, with_work].map(|completion| completion["hangar"]["sessionId"].clone()));
}

#[tokio::test]
async fn a_lasting_session_is_its_callers_own_and_hears_each_message_once() {
    let hangar = Hangar::start().await;
    let guest = hangar.person("Gus", "guest").await.api;
    let again = saying("go on", json!({ "user": "work" }));
    let first = complete(&hangar, &again).await;
    let session = text(&first["hangar"]["sessionId"]);

    complete(&hangar, &again).await;
    let messages = [("user", "go on"), ("assistant", "yes"), ("user", "last")]
        .map(|(role, content)| json!({ "role": role, "content": content }));
    let by_header = hangar.request(Method::POST, CHAT).header("x-hangar-session", session);
    hangar.send(by_header.json(&json!({ "model": "main", "messages": messages }))).await.expect(200);

    assert_eq!(hangar.model().asked("last").await.said_by("user"), ["go on", "go on", "last"]);
    assert_ne!(complete(&guest, &again).await["hangar"]["sessionId"], session);
    guest.post(CHAT, saying("mine?", json!({ "user": session }))).await.expect(404);
}

#[tokio::test]
async fn a_waiting_turn_says_so_with_a_link_and_can_be_taken_up_again() {
    let hangar = Hangar::configured(json!({ "gateway": { "publicUrl": "https://hangar.test/" } })).await;
    let call = |tool, arguments| saying(&format!("call {}", json!([[tool, arguments]])), json!({ "user": "me" }));
    let command = call("exec", json!({ "command": "echo ran | tee -a log" }));

    let waiting = complete(&hangar, &command).await;
    let Value::Object(whereabouts) = &waiting["hangar"] else { panic!("{waiting}") };
    let link = format!("approve `exec` at https://hangar.test/#/sessions/{}\n", text(&whereabouts["sessionId"]));
    assert!(content(&waiting).contains(&link), "{waiting}");
    let decision = format!("/v1/approvals/{}/decision", text(&whereabouts["waitingOn"]["id"]));
    hangar.post(&decision, json!({ "decision": "allow-once" })).await.expect(200);
    let done = complete(&hangar, &command).await;
    assert!(done["id"] == waiting["id"] && content(&done).contains("ran"), "{done}");

    let asked =
        complete(&hangar, &call("ask_user", json!({ "question": "Which?", "choices": ["Left", "Right"] }))).await;
    assert!(content(&asked).starts_with("Which?\n1. Left\n2. Right\n"), "{asked}");
    let answered = hangar.post(CHAT, saying("2", json!({ "user": "me", "stream": true }))).await;
    assert_eq!(streamed_content(&answered.text), "Right");

    complete(&hangar, &command).await;
    let behind = complete(&hangar, &saying("hello?", json!({ "user": "me" }))).await;
    assert!(content(&behind).contains(&link) && behind["hangar"]["status"] == "queued", "{behind}");
}

#[tokio::test]
async fn the_answer_that_a_note_promised_outlasts_a_restart_and_is_given_once() {
    let mut hangar = Hangar::start().await;
    let command = saying(&format!("call {}", json!([["exec", { "command": "touch ran" }]])), json!({}));
    let waiting = complete(&hangar, &command).await;
    hangar.restart().await;
    let decision = format!("/v1/approvals/{}/decision", text(&waiting["hangar"]["waitingOn"]["id"]));
    hangar.post(&decision, json!({ "decision": "allow-once" })).await.expect(200);

    let done = complete(&hangar, &command).await;

    assert!(done["id"] == waiting["id"] && done["hangar"]["status"] == "completed", "{done}");
    assert_ne!(complete(&hangar, &command).await["id"], done["id"]);
}

#[tokio::test]
async fn a_client_that_leaves_and_tries_again_gets_the_first_turns_answer() {
    let hangar = Site::scripted(|_| Reply::numbered(3).held_after(1)).serve().await;
    let body = saying("once", json!({ "stream": true }));
    let request = || hangar.request(Method::POST, CHAT).json(&body);

    drop(request().send().await.unwrap());
    hangar.metric_becomes("hangar_stream_readers", 0.0).await;
    hangar.model().request(0).await.release();

    assert_eq!(streamed_content(&hangar.send(request()).await.text), "[0][1][2]");
    assert_eq!(hangar.model().requests().len(), 1);
}

#[tokio::test]
async fn a_retry_after_a_crash_or_with_a_key_repeats_nothing() {
    let mut hangar = Hangar::start().await;
    let body = saying("hold", json!({}));
    let first = tokio::spawn(hangar.request(Method::POST, CHAT).json(&body).send());
    hangar.model().asked("hold").await;
    hangar.kill().await;
    first.await.unwrap().unwrap_err();
    hangar.start_again().await;

    let retry = hangar.send(hangar.request(Method::POST, CHAT).json(&body).header("x-stainless-retry-count", 1)).await;
    for _ in 0..2 {
        assert_eq!(
            content(&hangar.post_with_key(CHAT, "k", saying("keyed", json!({}))).await.expect(200)),
            "echo: keyed"
        );
    }

    assert_eq!(retry.expect(503)["error"]["code"], "TURN_INTERRUPTED");
    assert_eq!(retry.header("x-should-retry"), Some("false"));
    assert_eq!(hangar.model().prompts(), ["hold", "keyed"]);
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_by_name() {
    let hangar = Hangar::start().await;
    let only = |role, content| json!({ "messages": [{ "role": role, "content": content }] });
    for (more, words) in [
        (json!({ "tools": [{ "type": "function" }] }), "`tools`"),
        (json!({ "tool_choice": "required" }), "`tool_choice`"),
        (json!({ "response_format": { "type": "json_object" } }), "`response_format`"),
        (json!({ "stop": "\n" }), "`stop`"),
        (json!({ "logprobs": true }), "`logprobs`"),
        (only("assistant", json!("Sure,")), "must be the user's"),
        (only("user", json!([{ "type": "input_audio" }])), "messages[0].content"),
        (
            only("user", json!([{ "type": "image_url", "image_url": { "url": hangar.model().origin() } }])),
            "`data:` URL",
        ),
    ] {
        let refusal = hangar.post(CHAT, saying("hello", more)).await.expect(400);
        assert!(text(&refusal["error"]["message"]).contains(words), "{refusal}");
    }
    assert!(hangar.list("/v1/sessions").await.is_empty());
}

#[tokio::test]
async fn a_publications_follow_up_does_not_void_a_promised_answer() {
    let hangar = Hangar::publishing().await;
    let session = hangar.session_with(json!({ "repository": APP })).await;
    let mut events = session.events().await;
    let calls = json!([["exec", { "command": "touch ran" }], ["github_publish", { "title": "T", "followUp": "hi" }]]);
    let command = saying(&format!("call {calls}"), json!({ "user": session.id }));
    let waiting = complete(&hangar, &command).await;
    let decision = format!("/v1/approvals/{}/decision", text(&waiting["hangar"]["waitingOn"]["id"]));
    hangar.post(&decision, json!({ "decision": "allow-once" })).await.expect(200);
    events.turns(2).await;

    let done = complete(&hangar, &command).await;

    assert!(done["id"] == waiting["id"] && done["hangar"]["status"] == "completed", "{done}");
}
