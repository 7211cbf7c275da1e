//! The console, in a real browser. `SCREENSHOTS=folder` keeps a picture of each page.

use serde_json::json;

use crate::support::model::Request;
use crate::support::publications::{APP, published};
use crate::support::{Browser, Hangar, Reply, Site, TOKEN, text};

const DUE: &str =
    "export function isOverdue(invoice) {\n  const due = new Date(invoice.dueDate);\n  return due < new Date();\n}\n";
const DUE_TEST: &str = "import assert from \"node:assert\";\nimport { isOverdue } from \"../src/due.js\";\n\n\
    const invoice = { dueDate: \"2030-03-01\" };\nassert(!isOverdue(invoice, new Date(\"2030-03-01T23:00Z\")));\n\
    assert(isOverdue(invoice, new Date(\"2030-03-02T00:00Z\")));\n";

fn fixes_a_bug(request: &Request) -> Reply {
    let fixed = "export function isOverdue(invoice, now = new Date()) {\n  const due = new Date(invoice.dueDate);\n  \
        // An invoice can be paid all through its last day.\n  due.setUTCDate(due.getUTCDate() + 1);\n  return due <= now;\n}\n";
    match request.said_by("tool").len() {
        0 => Reply::tool("read", json!({ "path": "src/due.js" })),
        1 => Reply::tool("edit", json!({ "path": "src/due.js", "oldText": DUE, "newText": fixed })),
        2 => Reply::tool("write", json!({ "path": "test/due.js", "content": DUE_TEST })),
        3 => Reply::tool("exec", json!({ "command": "git add --all && git diff --cached --stat" })),
        _ => Reply::text(
            "A due date was read as **midnight at the start** of that day, so invoices were overdue a day early.\n\n\
             - `isOverdue` now waits for the day to end\n- It takes the time as an argument, so tests need no clock\n\
             - `test/due.js` covers both sides of midnight\n\nThe change is ready to publish.",
        ),
    }
}

#[tokio::test]
async fn a_new_user_goes_from_a_link_to_a_merged_pull_request() {
    let site = Site::scripted(fixes_a_bug).with_oauth_app();
    site.github.private_repository(APP, &["acme-bot"]);
    site.github.commit(APP, "main", &[("src/due.js", DUE)]);
    let hangar = site.serve().await;
    let (browser, github) = (Browser::start(), hangar.remote());

    browser.run(json!(["open", hangar.site.run(&["console"]).await.stdout.trim()])).await;
    browser.sees(".steps", "Turns go to fake/model").await;
    assert_eq!(browser.evaluate("[location.hash, document.cookie]").await, json!(["#/start", ""]));
    browser.sees(".steps", "Not connected").await;
    browser.look("start").await;

    browser.click("text=Connect GitHub").await;
    browser.click("[aria-label='System GitHub'] >> text='Connect'").await;
    browser.press("Copy").await;
    browser.sees("dialog", "Copied").await;
    browser.look("device-code").await;
    github.approve(text(&browser.evaluate("navigator.clipboard.readText()").await), "acme-bot");
    browser.sees("[aria-label='Effective identity']", "acme-bot").await;
    browser.click("[aria-label='My GitHub'] >> text='Connect'").await;
    browser.click("text=Use a token instead").await;
    browser.fill("Personal access token", &github.token("octocat")).await;
    browser.key("Enter").await;
    browser.sees("[aria-label='My GitHub']", "octocat").await;
    browser.look("github").await;

    browser.click("nav >> text=Sessions").await;
    browser.fill("Repository", APP).await;
    browser.send("Invoices show as overdue a day early. Fix it, with a test.").await;
    browser.sees("[aria-label=Approval]", "git add --all").await;
    browser.sees(".line.added", "setUTCDate").await;
    browser.look("approval").await;
    browser.click("nav >> text=Inbox").await;
    browser.sees("nav .count", "1").await;
    browser.look("inbox").await;
    browser.press("Allow once").await;
    browser.sees("main", "Nothing is waiting").await;

    browser.click("nav >> text=Sessions").await;
    browser.sees(".rows", APP).await;
    browser.look("sessions").await;
    browser.click(".rows a").await;
    browser.sees(".answer strong", "midnight at the start").await;
    browser.sees(".facts", "55 tokens in · 35 out").await;
    browser.sees(".work", "2 files changed").await;
    browser.sees(".line.deleted", "return due < new Date();").await;

    browser.press("Publish PR").await;
    browser.sees("label:has([value=personal]:enabled)", "octocat").await;
    browser.fill("Title", "Keep invoices current through their due date").await;
    browser.look("publish").await;
    browser.press("Publish").await;
    browser.sees(".work", "No checks have reported").await;
    let head = &github.pulls(APP)[0]["head"]["sha"];
    github.check(APP, text(head), "tests", Some("success"));
    github.review(APP, 1, "octocat", "APPROVED");
    browser.press("Mark ready").await;
    browser.sees(".verdicts", "testsSuccessReview by octocatApproved").await;
    browser.look("session").await;
    browser.press("Merge…").await;
    browser.press("Merge").await;
    browser.sees(".work .badge", "Merged").await;
    assert!(github.git(APP, &["show", "main:src/due.js"]).contains("setUTCDate"));

    browser.click("nav >> text=System").await;
    browser.sees(".actors", "PublishCoordinator").await;
    hangar.session().await;
    browser.sees("tr:has(svg.busy)", "SessionRegistry").await;
    browser.look("actors").await;

    github.revoke_all("acme-bot");
    let mut hangar = hangar;
    hangar.restart().await;
    browser.visit(&hangar, "/github").await;
    browser.sees("h1", "Sign in").await;
    browser.look("sign-in").await;
    browser.sign_in(TOKEN).await;
    browser.sees("[aria-label='System GitHub']", "Reconnect required").await;
    browser.look("reconnect").await;
    browser.press("Sign out").await;
    browser.sees("h1", "Sign in").await;
}

const HOSTILE: &str = "<img src=x onerror=alert(1)><b id=hostile>'\"&amp;";

#[tokio::test]
async fn hostile_text_stays_text_and_each_role_gets_its_own_buttons() {
    let hangar = Hangar::publishing().await;
    let (github, guest) = (hangar.remote(), hangar.person(HOSTILE, "guest").await);
    github.public_repository("acme/open", &[]);
    github.open_issue("acme/open", json!({ "title": HOSTILE }));
    let session = guest.api.session_with(json!({ "repository": APP, "title": HOSTILE })).await;
    session.put(&format!("{HOSTILE}\u{202e}.txt"), HOSTILE);
    session.put("notes.txt", HOSTILE);
    let publication = guest.api.post(&session.path("/publications"), json!({ "title": HOSTILE })).await.expect(202);
    published(hangar.at_rest(&publication).await);
    session.result_of("read", json!({ "path": "notes.txt" })).await;

    let browser = Browser::start();
    let shows_as_text = async |places: &[&str]| {
        for place in places {
            browser.sees(place, HOSTILE).await;
        }
        assert_eq!(browser.evaluate("document.querySelectorAll('#hostile, main img, [onerror]').length").await, 0);
    };
    browser.visit(&hangar, &format!("/sessions/{}", session.id)).await;
    browser.sign_in(&guest.token).await;
    browser.click(".call summary").await;
    shows_as_text(&["h1", ".person", ".call pre", ".file summary", ".line.added", ".work a", ".prompt .note"]).await;
    browser.sees(".file summary", "⟨U+202E⟩.txt").await;

    browser.run(json!(["attach", HOSTILE, "notes"])).await;
    let remote = format!("![chart]({}/chart.png) [link](javascript:alert(1))", github.origin());
    browser.send(&format!("{HOSTILE} {remote} {}/acme/open/issues/1", github.origin())).await;
    browser.sees(".answer a", "chart").await;
    shows_as_text(&[".bubble .plain", ".bubble .chip"]).await;
    browser.sees(".answer", "<img src=x onerror=alert(1)><b id=hostile>").await;
    assert_eq!(browser.count("a[href^=javascript]").await, 0);
    browser.run(json!(["hover", ".answer a[href$='issues/1']"])).await;
    shows_as_text(&["[role=tooltip]"]).await;
    browser.look("hostile").await;

    let asking = hangar.session().await;
    asking.call("exec", json!({ "command": format!("touch {HOSTILE}") })).await.is("waiting");
    session.call("ask_user", json!({ "question": HOSTILE, "choices": [HOSTILE, "No"] })).await.is("waiting");
    shows_as_text(&[".wait strong", ".wait button"]).await;
    browser.press("Publish again").await;
    browser.sees("label:has([value=personal]:disabled)", "My GitHub").await;
    browser.key("Escape").await;
    assert_eq!(browser.count("text=Mark ready").await + browser.count("nav >> text=System").await, 0);
    browser.press("Sign out").await;

    browser.sign_in(&hangar.person("Vera", "viewer").await.token).await;
    browser.sees(".foot", "cannot write").await;
    browser.sees(".wait", "Your role cannot settle this").await;
    assert_eq!(browser.count("textarea, .wait button, button:has-text('Publish')").await, 0);
    browser.click("nav >> text=Inbox").await;
    shows_as_text(&["[aria-label=Approval] pre", ".source"]).await;
    assert_eq!(browser.count("main button").await, 0);
    browser.click("nav >> text=Sessions").await;
    browser.fill("Search", "onerror=alert(1)").await;
    browser.sees("mark", "onerror=alert(1)").await;
    shows_as_text(&[".rows strong", ".rows p"]).await;
    browser.look("search").await;
    browser.click(".rows a:has(mark)").await;
    browser.sees(".match", "onerror").await;
    assert!(github.requests("GET */chart.png").is_empty());
}

#[tokio::test]
async fn a_live_conversation_works_by_keyboard_on_a_phone() {
    let hangar = Site::scripted(|request| match request.prompt() {
        prompt if prompt.contains("Why?") => Reply::text("*Because.*"),
        "Write" => Reply::deltas(["Once upon ", "a time"]).held_after(1),
        "Choose" if request.tool_results().is_empty() => {
            Reply::tool("ask_user", json!({ "question": "Which colour?", "choices": ["Red", "Blue"] }))
        }
        _ => Reply::text(format!("Chose {}", request.tool_results().concat())),
    });
    let hangar = hangar.serve().await;
    let browser = Browser::at(&hangar, "/start").await;
    browser.run(json!(["usePhone"])).await;
    let tab_to = async |name: &str| {
        browser.sees(&format!("[aria-label='{name}'], button:text-is('{name}')"), "").await;
        for _ in 0..40 {
            if browser.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText").await == name {
                return;
            }
            browser.key("Tab").await;
        }
        panic!("the keyboard does not reach {name}");
    };

    tab_to("Prompt").await;
    browser.run(json!(["type", "Hello\n"])).await;
    browser.sees(".answer", "Chose").await;
    browser.run(json!(["type", "Write\n"])).await;
    browser.sees(".draft", "Once upon").await;
    browser.send("/btw Why?").await;
    browser.sees(".aside em", "Because.").await;
    browser.send("Choose").await;
    browser.sees(".queued", "Choose").await;
    browser.look("live").await;
    tab_to("Stop").await;
    browser.key("Enter").await;
    browser.sees(".note", "Aborted").await;
    browser.loses(".queued").await;
    tab_to("Blue").await;
    browser.look("question").await;
    browser.key("Enter").await;
    browser.sees(".answer", "Blue").await;
    browser.loses(".draft").await;
}

#[tokio::test]
async fn a_long_history_and_a_large_diff_open_by_moving_a_page_of_each() {
    let hangar = Hangar::publishing().await;
    let session = hangar.session_with(json!({ "repository": APP })).await;
    (0..5000).for_each(|number| session.put(&format!("src/{number:04}.txt"), "One line\n"));
    let fill = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10000)
        INSERT INTO events (session_id, seq, kind, created_at, role, turn_id, key, content)
        SELECT ?, n, 'message', 0, iif(n % 2, 'user', 'assistant'), 'turn', n, 'Message ' || n || '.' FROM numbers";
    hangar.site.database().execute(fill, [&session.id]).unwrap();

    let browser = Browser::at(&hangar, &format!("/sessions/{}", session.id)).await;
    browser.sees(".answer", "Message 10000.").await;
    browser.sees(".work", "5,000 files changed").await;
    browser.sees(".line.added", "One line").await;
    let calls = "performance.getEntriesByType('resource').filter((it) => it.initiatorType === 'fetch')";
    let moved = browser.evaluate(&format!("{calls}.reduce((sum, it) => sum + it.decodedBodySize, 0)")).await;
    assert!((1..50_000).contains(&moved.as_u64().unwrap()), "{moved} bytes");
    assert_eq!((browser.count("article").await, browser.count(".file").await), (80, 30));
    assert!(browser.count(".patch.unread").await > 10);

    browser.press("Show earlier messages").await;
    browser.sees("article >> nth=0", "Message 9841.").await;
    browser.press("Show more files").await;
    browser.sees(".file >> nth=59", "src/0059.txt").await;
}

#[tokio::test]
async fn a_snapshot_keeps_its_moment_and_opens_nothing_else() {
    let hangar = Hangar::publishing().await;
    let (session, other) = (hangar.changed(APP).await, hangar.changed(APP).await);
    session.put("a*.txt", "starred\n");
    session.put("ab.txt", "plain\n");
    let first = hangar.get(&session.path("/changes?limit=2")).await.expect(200);
    let snapshot = text(&first["snapshot"]);
    session.put("a*.txt", "later\n");

    let rest =
        hangar.get(&session.path(&format!("/changes?snapshot={snapshot}&after={}", text(&first["next"])))).await.json();
    assert_eq!(
        [&rest["total"], &rest["files"], &rest["next"]],
        [&json!(3), &json!([{ "path": "new.txt", "status": "added" }]), &json!(null)]
    );
    let diff = hangar.get(&session.path(&format!("/diff?snapshot={snapshot}&path=a*.txt"))).await.text;
    assert!(diff.ends_with("+starred\n") && !diff.contains("plain"), "{diff}");

    let from_nothing = format!("4b825dc642cb6eb9a060e54bf8d69288fbee4904{}", &snapshot[40..]);
    for (session, snapshot) in [(&other, snapshot), (&session, &from_nothing), (&session, "x")] {
        hangar.get(&session.path(&format!("/diff?snapshot={snapshot}"))).await.problem(404, "NOT_FOUND");
    }
    for path in ["../x", "/etc", "a%00", ""] {
        hangar.get(&session.path(&format!("/diff?path={path}"))).await.problem(400, "INVALID_REQUEST");
    }
}
