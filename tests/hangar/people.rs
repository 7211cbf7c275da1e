//! People and roles: who may call what, who sees which sessions, and how quickly a revocation bites.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Hangar, Site, text};

/// The least that each route needs. A route that is missing here fails the walk.
const NEEDS: &str = "
    anyone     GET /healthz, GET /readyz
    signed-in  GET /v1/me
    anyone     POST /v1/webhooks/github
    admin      GET /v1/webhooks/errands, GET /v1/webhooks/deliveries, POST /v1/webhooks/deliveries/*/retry
    metrics    GET /metrics, GET /v1/actors
    see        GET /v1/sessions, GET /v1/sessions/*, GET /v1/sessions/*/turns, GET /v1/sessions/*/turns/*, GET /v1/search
    see        GET /v1/sessions/*/transcript, GET /v1/sessions/*/export, GET /v1/sessions/*/events, GET /v1/sessions/*/members
    see        GET /v1/approvals, GET /v1/approvals/*, GET /v1/questions, GET /v1/questions/*
    see        GET /v1/sessions/*/publications, GET /v1/publications/*
    full-write POST /v1/publications/*/confirm
    write      POST /v1/sessions/*/publications, POST /v1/publications/*/cancel, PATCH /v1/publications/*/pull-request
    full-write GET /v1/publications/*/pull-request, POST /v1/publications/*/ready, POST /v1/publications/*/merge, POST /v1/publications/*/close
    signed-in  GET /v1/me/credit, PUT /v1/me/credit
    see        GET /v1/sessions/*/changes, GET /v1/sessions/*/diff
    write      POST /v1/sessions/*/sync, POST /v1/chat/completions
    see        GET /v1/models, GET /v1/models/*
    read       GET /v1/users, GET /v1/usage, GET /v1/providers
    admin      GET /v1/auth-profiles, PUT /v1/auth-profiles/*, DELETE /v1/auth-profiles/*
    write      GET /v1/sessions/*/files/*
    write      POST /v1/sessions/*/compact, POST /v1/sessions/*/btw
    write      POST /v1/sessions, DELETE /v1/sessions/*, POST /v1/sessions/*/turns, POST /v1/sessions/*/turns/*/cancel
    write      POST /v1/sessions/*/abort, PUT /v1/sessions/*/members/*, DELETE /v1/sessions/*/members/*, POST /v1/questions/*/answer
    see        GET /v1/github/status, GET /v1/github/repositories/*/*/issues/*
    full-write GET /v1/github/repositories
    write      POST /v1/github/connections, DELETE /v1/github/connections, GET /v1/github/connections/*
    write      POST /v1/github/connections/*/cancel
    approvals  POST /v1/approvals/*/decision, GET /v1/approval-rules, DELETE /v1/approval-rules/*
    admin      POST /v1/actors/*/panic, GET /v1/audit, POST /v1/users, PATCH /v1/users/*, DELETE /v1/users/*
    admin      GET /v1/sandboxes, POST /v1/sandboxes/recreate
    admin      POST /v1/users/*/tokens, GET /v1/users/*/tokens, DELETE /v1/users/*/tokens/*
";

const ROLES: [(&str, &str); 5] = [
    ("monitor", "metrics"),
    ("viewer", "metrics see read"),
    ("guest", "see write"),
    ("maintainer", "metrics see read write full-write approvals"),
    ("admin", "metrics see read write full-write approvals admin"),
];

fn need_of(route: &str) -> &'static str {
    let mut lines = NEEDS.lines().filter_map(|line| line.trim().split_once(' '));
    lines.find(|(_, routes)| routes.split(',').any(|listed| listed.trim() == route)).map_or("unlisted", |line| line.0)
}

#[tokio::test]
async fn every_route_is_walked_with_every_role() {
    let hangar = Hangar::start().await;
    let mut callers = vec![(hangar.anonymous(), "anyone".to_owned(), 401)];
    for (role, grants) in ROLES {
        callers.push((hangar.person(role, role).await.api, format!("anyone signed-in {grants}"), 403));
    }

    let (document, mut wrong) = (hangar.get("/openapi.json").await.json(), Vec::new());
    for (pattern, methods) in document["paths"].as_object().unwrap() {
        let path: Vec<_> = pattern.split('/').map(|part| if part.starts_with('{') { "*" } else { part }).collect();
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let route = format!("{method} {}", path.join("/"));
            for (api, grants, refusal) in &callers {
                let request =
                    api.request(Method::from_bytes(method.as_bytes()).unwrap(), &path.join("/").replace('*', "0"));
                let status = api.send(request).await.status;
                let allowed = grants.split(' ').any(|grant| grant == need_of(&route));
                if if allowed { matches!(status, 401 | 403 | 500) } else { status != *refusal } {
                    wrong.push(format!("{route} needs {}, and gave {status} to: {grants}", need_of(&route)));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn a_guest_sees_only_its_own_and_shared_sessions_and_writes_only_in_its_own() {
    let hangar = Hangar::start().await;
    let (guest, theirs) = (hangar.person("Gus", "guest").await, hangar.session().await);
    let own = guest.api.session().await;
    own.say("needle of mine").await;
    theirs.say("needle of theirs").await;
    let question = theirs.call("ask_user", json!({ "question": "?" })).await.wait_path();
    let seen = async || {
        [
            guest.api.list("/v1/sessions").await.len(),
            guest.api.list("/v1/search?q=needle").await.len(),
            guest.api.list("/v1/questions").await.len(),
        ]
    };

    assert_eq!(seen().await, [1, 2, 0]);
    for path in [theirs.path(""), theirs.path("/transcript"), theirs.path("/events"), question.clone()] {
        guest.api.get(&path).await.problem(404, "NOT_FOUND");
    }
    guest.api.post(&format!("{question}/answer"), json!({ "answer": "x" })).await.problem(404, "NOT_FOUND");

    let membership = theirs.path(&format!("/members/{}", guest.id));
    assert_eq!(hangar.send(hangar.request(Method::PUT, &membership)).await.status, 204);
    assert_eq!(seen().await, [2, 4, 1]);
    guest.api.post(&theirs.path("/turns"), json!({ "prompt": "hi" })).await.problem(403, "FORBIDDEN");
    guest.api.post(&format!("{question}/answer"), json!({ "answer": "x" })).await.problem(403, "FORBIDDEN");
    guest.api.delete(&membership).await.problem(403, "FORBIDDEN");

    let stream = theirs.seen_by(&guest.api).events().await;
    hangar.delete(&membership).await;
    assert!(stream.rest().await.is_empty());
    assert_eq!(seen().await, [1, 2, 0]);
}

#[tokio::test]
async fn a_guest_gets_the_main_agent_a_private_workspace_and_no_command_on_the_host() {
    let site = Site::new();
    let agents = json!({ "defaults": { "workspace": site.folder("shared") }, "entries": { "other": {} } });
    let hangar = site.config(json!({ "agents": agents, "tools": { "exec": { "mode": "full" } } })).serve().await;
    let guest = hangar.person("Gus", "guest").await.api;
    for body in [json!({ "agent": "other" }), json!({ "workspacePath": "/tmp" })] {
        guest.post("/v1/sessions", body).await.problem(403, "FORBIDDEN");
    }
    let session = guest.session().await;

    session.result_of("write", json!({ "path": "note", "content": "mine" })).await;
    // What a guest has written is not trusted on the host, whoever asks.
    for sender in [&guest, &hangar] {
        let result = session.seen_by(sender).result_of("exec", json!({ "command": "touch ran" })).await;
        assert!(result.contains("sandbox"), "{result}");
    }

    assert!(session.workspace.starts_with(hangar.site.state()));
    assert_eq!(["note", "ran"].map(|name| session.workspace.join(name).exists()), [true, false]);
    assert!(
        !hangar.model().request(0).await.tool_names().iter().any(|tool| ["web_fetch", "sessions_spawn"].contains(tool))
    );
}

#[tokio::test]
async fn a_turn_has_its_senders_authority_and_another_sender_never_steers_it() {
    let hangar = Hangar::configured(json!({ "tools": { "ownerOnly": ["write"] } })).await;
    let (session, maintainer) = (hangar.session().await, hangar.person("Mai", "maintainer").await.api);
    session.submit("hold").await;
    let held = hangar.model().asked("hold").await;

    let steer = session.seen_by(&maintainer).submit_with(json!({ "prompt": "mine", "mode": "steer" })).await;
    held.release();

    assert_eq!(steer.ended().await.is("completed").json["joinedTurnId"], Value::Null);
    assert!(held.tool_names().contains(&"edit") && !hangar.model().asked("mine").await.tool_names().contains(&"edit"));
}

#[tokio::test]
async fn revoking_a_token_closes_its_streams_and_waits_and_ends_its_turns() {
    let hangar = Hangar::start().await;
    let (person, session) = (hangar.person("Mai", "maintainer").await, hangar.session().await);
    let theirs = session.seen_by(&person.api);
    session.submit("hold").await;
    let held = hangar.model().asked("hold").await;
    let (queued, stream) = (theirs.submit("queued").await, theirs.events().await);
    let queued = session.path(&format!("/turns/{}?wait=true", queued.id));
    let tokens = format!("/v1/users/{}/tokens", person.id);
    let spare = hangar.post(&tokens, json!({})).await.expect(201);

    let revoke = async { hangar.delete(&format!("{tokens}/{}", text(&hangar.list(&tokens).await[0]["id"]))).await };
    let running = session.path(&format!("/turns/{}?wait=true", text(&session.turns().await[0]["id"])));
    let (waited, revoked) = tokio::join!(person.api.get(&running), revoke);

    assert_eq!((revoked.status, waited.status, person.api.get("/v1/me").await.status), (204, 401, 401));
    assert!(stream.rest().await.iter().all(|event| event.name != "turn.finished"));
    assert_eq!(hangar.get(&queued).await.json()["status"], "aborted");
    held.release();
    assert_eq!(hangar.with_token(text(&spare["token"])).get(&running).await.json()["status"], "completed");
    let actions: Vec<_> =
        hangar.list("/v1/audit").await.iter().map(|entry| text(&entry["action"]).to_owned()).collect();
    assert!(
        ["user.created", "signed_in", "token.revoked"].iter().all(|action| actions.contains(&action.to_string())),
        "{actions:?}"
    );
}

#[tokio::test]
async fn a_role_that_lost_its_rights_in_the_configuration_runs_no_queued_turn() {
    let roles = |scopes| json!({ "gateway": { "roles": { "intern": { "scopes": scopes, "agents": ["main"] } } } });
    let mut hangar = Hangar::configured(roles(json!(["operator.sessions.write"]))).await;
    let session = hangar.person("Ina", "intern").await.api.session().await;
    session.submit("hold").await;
    hangar.model().asked("hold").await;
    let queued = session.submit("queued").await;

    hangar.kill().await;
    hangar.site.reconfigure(roles(json!(["operator.read"])));
    hangar.start_again().await;

    queued.ended().await.is("failed").because("FORBIDDEN");
    assert_eq!(hangar.model().prompts(), ["hold"]);
}

#[tokio::test]
async fn the_command_line_manages_people_and_a_token_is_stored_only_as_a_hash() {
    let hangar = Hangar::start().await;
    let users = async |arguments: &[&str]| hangar.site.run(&[&["users"], arguments].concat()).await;

    let token = users(&["add", "Zoë", "--role", "viewer"]).await.stdout;
    let zoe = hangar.with_token(token.trim());
    assert!(users(&["add", "zoë", "--role", "viewer"]).await.stderr.contains("NAME_TAKEN"));
    assert!(users(&["role", "Zoë", "wizard"]).await.stderr.contains("there is no role"));
    users(&["role", "Zoë", "maintainer"]).await;

    assert_eq!(zoe.get("/v1/me").await.json()["role"], "maintainer");
    assert!(users(&["list"]).await.stdout.ends_with("\tmaintainer\tZoë\n"));
    let holds_token = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(token.trim());
    assert!(!hangar.site.files("state").into_iter().any(holds_token) && !hangar.log().contains(token.trim()));
    users(&["revoke", "Zoë"]).await;
    assert_eq!(zoe.get("/v1/me").await.status, 401);
    users(&["remove", "Zoë"]).await;
    assert_eq!(users(&["list"]).await.stdout, "");
}

#[tokio::test]
async fn the_owners_requests_are_one_sign_in() {
    let hangar = Hangar::start().await;
    hangar.person("Ada", "viewer").await;
    hangar.person("Bo", "viewer").await;
    let audit = hangar.list("/v1/audit").await;
    assert_eq!(audit.iter().filter(|entry| entry["action"] == "signed_in" && entry["actor"] == "owner").count(), 1);
}

#[tokio::test]
async fn a_demoted_administrator_cannot_finish_connecting_the_system_account() {
    let hangar = Site::new().with_oauth_app().serve().await;
    let ada = hangar.person("Ada", "admin").await;
    let begun = ada.api.begin_sign_in(json!({ "scope": "system" })).await;

    assert!(hangar.site.run(&["users", "role", "Ada", "guest"]).await.success);
    hangar.site.github.approve(text(&begun["userCode"]), "ada");

    assert_eq!(ada.api.end_of_sign_in(&begun).await["status"], "cancelled");
    assert_eq!(hangar.github_status("main").await["system"], Value::Null);
}
