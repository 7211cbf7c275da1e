//! Requests past a limit, and a full disk, are refused at once and break nothing.

use base64::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::publications::APP;
use crate::support::{Hangar, Reply, Site, text};

#[tokio::test]
async fn the_default_limit_admits_a_prompt_of_one_mebibyte_and_no_more() {
    let hangar = Site::scripted(|_| Reply::text("read")).serve().await.capped();
    let session = hangar.session().await;
    // Escaping makes the request larger than the prompt, which is what the limit is about.
    let prompt = "a \"b\" c\n".repeat((1 << 20) / 8);

    assert_eq!(session.say(&prompt).await, "read");

    let over = hangar.post(&session.path("/turns"), json!({ "prompt": prompt + "x" })).await;
    over.problem(413, "PAYLOAD_TOO_LARGE");
}

#[tokio::test]
async fn the_prompt_limit_is_configurable_counts_bytes_and_names_its_setting() {
    let hangar = Hangar::configured(json!({ "limits": { "promptBytes": 10 } })).await;
    let session = hangar.session().await;

    let over = hangar.post(&session.path("/turns"), json!({ "prompt": "日本語日" })).await;

    assert!(over.problem(413, "PAYLOAD_TOO_LARGE").to_string().contains("promptBytes"));
    assert!(session.turns().await.is_empty());
}

#[tokio::test]
async fn a_full_queue_refuses_with_retry_after_until_it_has_room() {
    let hangar = Hangar::configured(json!({ "limits": { "queuedTurns": 2 } })).await;
    let session = hangar.session().await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    let first = session.submit("first").await;
    session.submit("second").await;

    let refused = hangar.post(&session.path("/turns"), json!({ "prompt": "third" })).await;

    refused.problem(429, "QUEUE_FULL");
    assert!(refused.header("retry-after").is_some());
    hangar.session().await.say("another session").await;
    first.cancel().await;
    session.submit("third").await.is("queued");
}

#[tokio::test]
async fn a_full_disk_refuses_new_work_and_loses_nothing_that_was_accepted() {
    let mut hangar = Hangar::configured(json!({ "limits": { "databaseBytes": 1 << 20 } })).await;
    let session = hangar.session().await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    let (path, body) = (session.path("/turns"), json!({ "prompt": "word ".repeat(30_000) }));

    let mut accepted = Vec::new();
    let refusal = loop {
        let answer = hangar.post(&path, body.clone()).await;
        if answer.status != 202 {
            break answer;
        }
        accepted.push(answer.json()["id"].take());
    };

    refusal.problem(507, "STORAGE_FULL");
    assert!(!accepted.is_empty());
    assert_eq!(session.turns().await.len(), 1 + accepted.len());

    hangar.kill().await;
    let check = hangar.site.database().query_row("PRAGMA integrity_check", [], |row| row.get(0));
    assert_eq!(check, Ok("ok".to_owned()));
    hangar.site.reconfigure(json!({ "limits": null }));
    hangar.start_again().await;
    session.say("room again").await;
    for id in accepted {
        let turn = hangar.get(&format!("{path}/{}", text(&id))).await.expect(200);
        assert_eq!(turn["status"], "completed");
    }
}

type OfSize<'a> = &'a dyn Fn(usize) -> Value;

fn letters(count: usize) -> String {
    "x".repeat(count)
}

#[tokio::test]
async fn each_part_of_a_request_is_taken_at_its_limit_and_refused_by_name_past_it() {
    let hangar = Site::new().publishing().serve().await.capped();
    let session = hangar.changed(APP).await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    let [turns, publications, aside] = ["/turns", "/publications", "/btw"].map(|rest| session.path(rest));
    let file = |name: String, bytes| json!({ "name": name, "data": BASE64_STANDARD.encode(letters(bytes)) });
    let turn = |field: &str, value: Value| json!({ "prompt": "p", field: value });
    let cases: [(&str, usize, &str, OfSize); 13] = [
        ("/v1/sessions", 1024, "`title`", &|size| json!({ "title": letters(size) })),
        ("/v1/sessions", 1024, "`model`", &|size| json!({ "model": format!("fake/{}", letters(size - 5)) })),
        ("/v1/users", 100, "`name`", &|size| json!({ "name": letters(size), "role": "viewer" })),
        (&turns, 1024, "`model`", &|size| turn("model", format!("fake/{}", letters(size - 5)).into())),
        (&turns, 1 << 20, "promptBytes", &|size| turn("instructions", letters(size).into())),
        (&turns, 256, "`tools`", &|count| turn("tools", json!({ "deny": vec!["exec"; count] }))),
        (&turns, 128, "`tools`", &|size| turn("tools", json!({ "allow": ["*".repeat(size)] }))),
        (&turns, 32, "attachments", &|count| turn("attachments", vec![file("a".into(), 1); count].into())),
        (&turns, 255, "`name`", &|size| turn("attachments", json!([file(letters(size), 1)]))),
        (&turns, 20 << 20, "attachmentBytes", &|size| turn("attachments", json!([file("a".into(), size)]))),
        (&aside, 1 << 20, "promptBytes", &|size| json!({ "question": letters(size) })),
        (&publications, 1 << 20, "title and body", &|size| json!({ "title": "t", "body": letters(size - 1) })),
        (
            "/v1/chat/completions",
            100_000,
            "JSON values",
            &|count| json!({ "model": "main", "messages": [{ "role": "user", "content": "p" }], "unused": vec![0; count - 6] }),
        ),
    ];

    for (path, limit, cause, body) in cases {
        let [at, past] = [hangar.post(path, body(limit)).await, hangar.post(path, body(limit + 1)).await];
        assert!(at.status < 300, "{path}, {cause}: {:.300}", at.text);
        assert!([400, 413].contains(&past.status) && past.text.contains(cause), "{path}, {cause}: {:.300}", past.text);
    }
    assert_eq!(session.turns().await.len(), 1 + cases.iter().filter(|case| case.0 == turns).count());

    for past in [0, 1] {
        let answers = [
            (hangar.get(&format!("/v1/sessions?limit={}", 1000 + past)).await, "`limit`"),
            (hangar.get(&format!("/v1/search?q={}", letters(1024 + past))).await, "`q`"),
            (hangar.post_with_key("/v1/sessions", &letters(255 + past), json!({})).await, "Idempotency-Key"),
        ];
        for (answer, cause) in answers {
            assert_eq!(
                (answer.status == 400, answer.text.contains(cause)),
                (past == 1, past == 1),
                "{:.300}",
                answer.text
            );
        }
    }
    for _ in 1..16 {
        hangar.request_publication(&session).await;
    }
    hangar.post(&publications, json!({ "title": "The seventeenth" })).await.problem(429, "QUEUE_FULL");
}

#[tokio::test]
async fn the_largest_body_costs_little_memory_or_log_whatever_it_holds() {
    const LARGEST: usize = (6 << 20) + (20_usize << 20).div_ceil(3) * 4 + (64 << 10);
    let hangar = Hangar::configured(json!({ "webhooks": { "github": { "secret": letters(16) } } })).await.capped();
    let session = hangar.session().await;
    let turns = session.path("/turns");
    let cases = [
        ("/v1/sessions", "{", " ", "}", 201),
        ("/v1/sessions", r#"{"agent":""#, "x", r#""}"#, 422),
        (&turns, r#"{"prompt":"p","model":["#, "0,", "0]}", 413),
        (&turns, r#"{"prompt":"p","tools":{"deny":[""#, "x", r#""]}}"#, 400),
    ];

    for (path, start, filling, end, status) in cases {
        let body = [start, &filling.repeat((LARGEST - start.len() - end.len()) / filling.len()), end].concat();
        assert_eq!(hangar.send(hangar.request(Method::POST, path).body(body)).await.status, status, "{start}");
    }
    hangar
        .send(hangar.request(Method::POST, "/v1/webhooks/github").body(letters(2 << 20)))
        .await
        .problem(401, "UNAUTHORIZED");
    for (path, limit) in [("/v1/sessions", LARGEST), ("/v1/webhooks/github", 2 << 20)] {
        let unsent = reqwest::Body::wrap_stream(futures_util::stream::pending::<std::io::Result<Vec<u8>>>());
        let request = hangar.request(Method::POST, path).header("content-length", limit + 1).body(unsent);
        assert!(hangar.send(request).await.problem(413, "PAYLOAD_TOO_LARGE").to_string().contains(&limit.to_string()));
    }

    assert!(hangar.log().len() < 100_000);
    session.say("still here").await;
}

#[tokio::test]
async fn a_hundred_turns_queue_and_long_ones_come_back_in_several_pages() {
    let hangar = Hangar::start().await.capped();
    let session = hangar.session().await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    for index in 0..100 {
        session.submit(&letters(if index < 8 { 1 << 20 } else { 1 })).await;
    }

    hangar.post(&session.path("/turns"), json!({ "prompt": "p" })).await.problem(429, "QUEUE_FULL");

    let first = hangar.get(&session.path("/turns")).await.expect(200);
    let rest = hangar.list(&session.path(&format!("/turns?after={}", text(&first["next"])))).await;
    assert_eq!((first["items"].as_array().unwrap().len(), rest.len()), (9, 92));
}

#[tokio::test]
async fn an_answer_or_a_reason_is_held_to_the_limit_of_a_prompt() {
    let hangar = Hangar::start().await.capped();
    let cases = [
        ("ask_user", json!({ "question": "Why?" }), "answer", json!({}), "answer"),
        ("exec", json!({ "command": "touch a" }), "decision", json!({ "decision": "deny" }), "reason"),
    ];
    for (tool, arguments, call, mut body, field) in cases {
        let turn = hangar.session().await.call(tool, arguments).await;
        let path = format!("{}/{call}", turn.wait_path());

        body[field] = letters((1 << 20) + 1).into();
        assert!(hangar.post(&path, body.clone()).await.problem(413, "PAYLOAD_TOO_LARGE").to_string().contains(field));
        turn.now().await.is("waiting");

        body[field] = letters(1 << 20).into();
        hangar.post(&path, body).await.expect(200);
        assert!(turn.ended().await.is("completed").text().len() < 129 << 10);
    }
}

#[tokio::test]
async fn a_diff_is_given_up_to_sixteen_mebibytes() {
    let hangar = Hangar::publishing().await.capped();
    let session = hangar.changed(APP).await;
    let diff = async |size| {
        session.put("new.txt", &letters(size));
        hangar.get(&session.path("/diff")).await
    };
    let room = (16 << 20) - (diff(1).await.text.len() - 1);

    assert_eq!(diff(room).await.text.len(), 16 << 20);
    assert!(diff(room + 1).await.problem(413, "PAYLOAD_TOO_LARGE").to_string().contains("16 MiB"));
    assert_eq!(hangar.get(&session.path("/changes")).await.expect(200)["total"], 1);
}
