//! Each limit of a tool holds at its edge, and just past it the model is told why, in bounded memory.

use serde_json::{Value, json};

use crate::support::{Hangar, Model, Reply, Session, Site, text};

/// A tool, its limit, its arguments for a size, and part of its result at the limit and past it. `$` is the result's end.
type Case<'a> = (&'a str, usize, &'a dyn Fn(usize) -> Value, &'a str, &'a str);

async fn check(session: &Session, cases: &[Case<'_>]) {
    for &(tool, limit, arguments, at, past) in cases {
        for (size, expected) in [(limit, at), (limit + 1, past)] {
            session.call(tool, arguments(size)).await.is("completed");
            let message = session.transcript().await.into_iter().rfind(|item| item["role"] == "tool").unwrap();
            let result = format!("{}$", text(&message["content"]));
            assert!(result.contains(expected), "{tool} at {size}: {result:.300}");
        }
    }
}

#[tokio::test]
async fn the_file_tools() {
    let models = json!([{ "id": "model", "contextWindow": 100_000_000, "input": ["text", "image"] }]);
    let hangar =
        Hangar::configured(json!({ "models": { "providers": { "fake": { "models": models } } } })).await.capped();
    let session = hangar.session().await;
    let file = |start: &str, piece: &str, count: usize| {
        session.put("f", &(start.to_owned() + &piece.repeat(count)));
        "f"
    };
    let folder = |count| (0..count).for_each(|name| session.put(&format!("many/{name:04}"), ""));
    let patch = |body: String| json!({ "input": format!("*** Begin Patch\n{body}*** End Patch") });
    let update = |path| patch(format!("*** Update File: {path}\n-a\n+b\n"));
    let add = |count| patch((0..count).map(|name| format!("*** Add File: {count}/{name}\n+\n")).collect());
    let edit = |path| json!({ "path": path, "oldText": "a", "newText": "b" });
    let grep = |path| json!({ "path": path, "pattern": "x", "limit": 9999 });
    let cases: [Case; 10] = [
        ("read", 2000, &|lines| json!({ "path": file("", "x\n", lines) }), "2000\tx$", "offset 2001"),
        ("read", 8000, &|bytes| json!({ "path": file("", "x", bytes) }), "x$", "has 8001 bytes"),
        ("grep", 2000, &|lines| grep(file("", "x\n", lines)), "f:2000:x$", "More follows these 2000"),
        ("grep", (8 << 20) - 1, &|bytes| grep(file("", "x", bytes)), "f:1:xx", "too long a line"),
        (
            "glob",
            2000,
            &|count| (folder(count), json!({ "pattern": "many/*", "limit": 9999 })).1,
            "1999$",
            "More follows",
        ),
        ("edit", 16 << 20, &|bytes| edit(file("a", "\n", bytes - 1)), "1 replaced", "16 MiB"),
        ("apply_patch", 16 << 20, &|bytes| update(file("a\n", "x", bytes - 2)), "Wrote f", "16 MiB"),
        ("apply_patch", 100, &add, "Wrote 100/99", "1 to 100 files"),
        ("apply_patch", 1_000_000, &|lines| update(file("a\n", "x\n", lines - 1)), "Wrote f", "million lines"),
        ("read", 3_750_000, &|bytes| json!({ "path": file("GIF89a", "\0", bytes - 6) }), "image/gif", "under 3750000"),
    ];

    check(&session, &cases[..9]).await;
    assert!(
        std::fs::read(session.workspace.join("f")).unwrap().starts_with(b"a")
            && !session.workspace.join("101").exists()
    );
    check(&session, &cases[9..]).await;
}

#[tokio::test]
async fn commands_scripts_and_children() {
    let hangar =
        Site::for_commands().config(json!({ "tools": { "codeMode": { "enabled": true } } })).serve().await.capped();
    let session = hangar.session().await;
    session.put("f", &"x\n".repeat(1001));
    let calls = |count| {
        format!(
            "for (let n = 1; n <= {count}; n++) await tools.read({{ path: 'f', offset: n, limit: 1 }}); return 'done'"
        )
    };
    for _ in 1..8 {
        session.in_background("sleep 600").await;
    }

    check(
        &session,
        &[
            (
                "exec",
                86_400,
                &|seconds| json!({ "command": "true", "timeoutSeconds": seconds }),
                "Exit code 0",
                "at most 86400",
            ),
            ("exec", 100_000, &|bytes| json!({ "command": "#".repeat(bytes) }), "Exit code 0", "over 100000 bytes"),
            (
                "exec",
                24 << 10,
                &|bytes| json!({ "command": format!("printf %08192d-%0{}d 0 0", bytes - 8193) }),
                "0-0",
                "1 bytes left out",
            ),
            (
                "exec",
                8,
                &|_| json!({ "command": "sleep 600", "background": true }),
                "Running as",
                "8 background commands",
            ),
            ("run_code", 1000, &|count| json!({ "code": calls(count) }), "done", "after 1000 tool calls"),
        ],
    )
    .await;

    let spawns: Vec<_> = (0..9).map(|number| json!(["sessions_spawn", { "task": format!("task {number}") }])).collect();
    let results = session.say(&format!("call {}", json!(spawns))).await;
    assert_eq!(["echo: task", "at most 8 children"].map(|words| results.matches(words).count()), [8, 1], "{results}");
}

#[tokio::test]
async fn what_comes_from_the_web() {
    let web = Model::start(|request| {
        let (kind, number) = request.path.rsplit_once('/').unwrap();
        match (kind, number.parse::<usize>().unwrap()) {
            ("/v1/hops", 0) => Reply::status(200, json!("arrived")),
            ("/v1/hops", hops) => Reply::status(302, json!("")).header("location", (hops - 1).to_string()),
            (_, bytes) => Reply::status(200, json!("x".repeat(bytes - 2))),
        }
    });
    let url = |rest: String| format!("{}/{rest}", web.base_url());
    let tool = json!({
        "description": "", "url": url("bytes/{n}".into()), "allowPrivateNetwork": true, "parameters": { "properties": { "n": {} } },
    });
    let config =
        json!({ "tools": { "web": { "allowPrivateOrigins": [web.origin()] } }, "httpTools": { "sized": tool } });
    let hangar = Site::for_commands().config(config).serve().await.capped();

    check(
        &hangar.session().await,
        &[
            ("web_fetch", 5, &|hops| json!({ "url": url(format!("hops/{hops}")) }), "arrived", "too many times"),
            (
                "web_fetch",
                2 << 20,
                &|bytes| json!({ "url": url(format!("bytes/{bytes}")), "offset": bytes - 9 }),
                "x\"$",
                "first 2 MiB",
            ),
            ("sized", 48 << 10, &|bytes| json!({ "n": bytes }), "x\"$", "Cut at 48 KiB"),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_hooks_answer_and_an_instruction_file() {
    let script = r#"head -c "$(sed 's/.*size\([0-9]*\).*/\1/')" /dev/zero | tr '\0' ' '"#;
    let hooks = json!({ "before_tool_call": [{ "command": "sh", "args": ["-c", script] }] });
    let hangar = Hangar::configured(json!({ "agents": { "defaults": { "hooks": hooks } } })).await.capped();
    let session = hangar.session().await;

    check(
        &session,
        &[("glob", 4 << 20, &|bytes| json!({ "pattern": format!("size{bytes}") }), "No matches", "over 4 MiB")],
    )
    .await;

    for (past, prompt) in [(0, "at the limit"), (1, "past the limit")] {
        session.put("AGENTS.md", &("x".repeat((64 << 10) - 3 + past) + "END"));
        session.say(prompt).await;
        let request = hangar.model().asked(prompt).await;
        assert_eq!([request.mentions("xEND"), request.mentions("The file goes on")], [past == 0, past == 1]);
    }
}
