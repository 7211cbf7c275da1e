//! What every route has in common: tokens, problem documents, paging and the OpenAPI description.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Api, Hangar, Site, text};

const PUBLIC: [&str; 4] = ["/healthz", "/readyz", "/openapi.json", "/docs/"];

/// Each documented method and path.
async fn operations(api: &Api) -> Vec<(String, String)> {
    let description = api.get("/openapi.json").await.expect(200);
    let paths = description["paths"].as_object().unwrap().iter();
    paths
        .flat_map(|(path, item)| {
            let methods = item.as_object().unwrap().keys();
            methods.map(move |method| (method.to_uppercase(), path.clone()))
        })
        .collect()
}

#[tokio::test]
async fn only_health_and_documentation_are_open_without_the_token() {
    let hangar = Hangar::start().await;

    for path in PUBLIC {
        hangar.anonymous().get(path).await.expect(200);
    }
    let mut guarded = operations(&hangar).await;
    // GitHub signs its deliveries instead.
    guarded.retain(|(_, path)| !PUBLIC.contains(&&**path) && path != "/v1/webhooks/github");
    assert!(guarded.len() >= 10);
    for (method, path) in guarded {
        let path = path.replace(['{', '}'], "");
        for stranger in [hangar.anonymous(), hangar.with_token("not-the-owners-token")] {
            let request = stranger.request(method.parse().unwrap(), &path).json(&json!({}));
            let answer = stranger.send(request).await;
            assert_eq!(answer.status, 401, "{method} {path}");
            match ["/v1/chat/", "/v1/models"].iter().any(|openai| path.starts_with(openai)) {
                true => assert_eq!(answer.json()["error"]["code"], "UNAUTHORIZED"),
                false => drop(answer.problem(401, "UNAUTHORIZED")),
            }
        }
    }
}

#[tokio::test]
async fn without_a_given_token_one_is_made_kept_private_and_reused() {
    let mut hangar = Site::new().without_env("HANGAR_TOKEN").serve().await;
    let file = hangar.site.state().join("token");
    let token = fs::read_to_string(&file).unwrap();

    hangar.restart().await;

    hangar.with_token(token.trim()).get("/v1/sessions").await.expect(200);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!hangar.log().contains(token.trim()));
}

#[tokio::test]
async fn the_token_can_come_from_a_file() {
    let site = Site::new().without_env("HANGAR_TOKEN");
    let file = site.write("secret", "a-token-from-a-mounted-file\n");
    let hangar = site.env("HANGAR_TOKEN_FILE", file).serve().await;

    hangar.with_token("a-token-from-a-mounted-file").get("/v1/sessions").await.expect(200);
}

#[tokio::test]
async fn mistakes_are_answered_with_problem_documents() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let turns = session.path("/turns");

    for path in ["/v1/nothing", "/v1/sessions/nothing", &session.path("/turns/nothing")] {
        hangar.get(path).await.problem(404, "NOT_FOUND");
    }
    for (body, named) in [
        (json!({}), "prompt"),
        (json!({ "prompt": "" }), "prompt"),
        (json!({ "prompt": 7 }), "prompt"),
        (json!({ "prompt": "hi", "mode": "sideways" }), "sideways"),
        (json!({ "prompt": "hi", "modle": "x" }), "modle"),
    ] {
        let problem = hangar.post(&turns, body).await.problem(400, "INVALID_REQUEST");
        assert!(text(&problem["detail"]).contains(named), "{problem}");
    }
    let torn = hangar.request(Method::POST, &turns).header("content-type", "application/json");
    hangar.send(torn.body("{\"prompt\":")).await.problem(400, "INVALID_REQUEST");
    hangar.get("/v1/sessions?limit=many").await.problem(400, "INVALID_REQUEST");
    assert!(session.turns().await.is_empty());
}

#[tokio::test]
async fn a_turn_is_not_found_through_another_session() {
    let hangar = Hangar::start().await;
    let turn = hangar.session().await.ask("hello").await;

    let path = hangar.session().await.path(&format!("/turns/{}", turn.id));

    hangar.get(&path).await.problem(404, "NOT_FOUND");
}

#[tokio::test]
async fn following_next_visits_every_item_once() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    for _ in 0..5 {
        hangar.session().await;
        session.say("hello").await;
    }

    for (path, count) in [("/v1/sessions".into(), 6), (session.path("/turns"), 5), (session.path("/transcript"), 10)] {
        let (mut items, mut after) = (Vec::<Value>::new(), String::new());
        loop {
            let page = hangar.get(&format!("{path}?limit=2{after}")).await.expect(200);
            assert!(page["items"].as_array().unwrap().len() <= 2);
            items.extend_from_slice(page["items"].as_array().unwrap());
            if page["next"].is_null() {
                break;
            }
            after = format!("&after={}", page["next"].to_string().trim_matches('"'));
        }
        assert_eq!(items.len(), count, "{path}");
        assert_eq!(items, hangar.list(&path).await);
    }
}

#[tokio::test]
async fn openapi_describes_the_routes_and_every_schema_it_refers_to() {
    let hangar = Hangar::start().await;

    let unnamed = |path: &str| {
        let parts = path.split('/').map(|part| if part.starts_with('{') { "*" } else { part });
        parts.collect::<Vec<_>>().join("/")
    };
    let described: Vec<_> =
        (operations(&hangar).await.iter()).map(|(method, path)| format!("{method} {}", unnamed(path))).collect();
    for route in [
        "POST /v1/sessions",
        "GET /v1/sessions",
        "GET /v1/sessions/*",
        "DELETE /v1/sessions/*",
        "POST /v1/sessions/*/turns",
        "GET /v1/sessions/*/turns",
        "GET /v1/sessions/*/turns/*",
        "POST /v1/sessions/*/turns/*/cancel",
        "POST /v1/sessions/*/abort",
        "GET /v1/sessions/*/transcript",
        "GET /v1/sessions/*/export",
        "GET /v1/sessions/*/events",
        "GET /v1/search",
        "GET /v1/actors",
        "GET /metrics",
    ] {
        assert!(described.contains(&route.into()), "{route} is not among {described:#?}");
    }
    let description = hangar.get("/openapi.json").await.json();
    for reference in description.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(description.pointer(pointer).is_some(), "{pointer} leads nowhere");
    }
}

#[tokio::test]
async fn the_docs_page_brings_its_own_assets() {
    let hangar = Hangar::start().await;
    let visitor = hangar.anonymous();

    let page = visitor.get("/docs/").await;

    assert!(page.header("content-type").unwrap().starts_with("text/html"));
    let scripts = page.text.split("src=\"").skip(1);
    let scripts: Vec<_> = scripts.filter_map(|rest| rest.split('"').next()).collect();
    assert!(!scripts.is_empty());
    for script in scripts {
        assert!(!script.contains("//"), "{script} is on another host");
        visitor.get(&format!("/docs/{script}")).await.expect(200);
    }
}
