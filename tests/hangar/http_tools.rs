//! Tools that an operator defines as HTTP requests.

use serde_json::{Value, json};

use crate::support::{Hangar, Model, Reply, Site};

const KEY: &str = "a-key-for-the-ticket-service";

fn tool(url: String, method: &str) -> Value {
    json!({
        "description": "Tickets.", "url": url, "method": method, "allowPrivateNetwork": true, "timeoutSeconds": 2,
        "headers": { "Authorization": format!("Bearer {KEY}") },
        "parameters": { "properties": { "id": { "type": "string" }, "note": { "type": "string" } } },
    })
}

#[tokio::test]
async fn arguments_stay_text_and_the_credential_stays_hidden() {
    let service = Model::start(|_| Reply::status(200, json!({ "key": KEY })));
    let url = format!("{}/tickets/{{id}}", service.base_url());
    let hangar = Hangar::configured(json!({ "httpTools": { "annotate": tool(url, "POST") } })).await;
    let session = hangar.session().await;

    assert_eq!(session.result_of("annotate", json!({ "id": "../a b?", "note": "hi" })).await, r#"{"key":"[secret]"}"#);
    let request = service.request(0).await;
    assert_eq!(request.path, "/v1/tickets/..%2Fa%20b%3F");
    assert_eq!(request.json(), &json!({ "note": "hi" }));
    assert!(request.header("user-agent").is_some_and(|agent| agent.starts_with("hangar/")));
    assert_eq!(request.header("authorization"), Some(&*format!("Bearer {KEY}")));

    assert!(session.result_of("annotate", json!({ "id": ".." })).await.contains("a value other than"));
    assert!(session.result_of("annotate", json!({ "id": "1", "admin": true })).await.contains("no argument \"admin\""));
    assert_eq!(service.requests().len(), 1);
}

#[tokio::test]
async fn a_name_of_hangars_own_is_refused_at_the_start() {
    let site = Site::new().config(json!({ "httpTools": { "ask_user": tool("http://127.0.0.1".into(), "GET") } }));
    assert!(site.refuses_to_serve("CONFIG_INVALID").await.contains("httpTools.ask_user"));
}

#[tokio::test]
async fn failures_reach_the_model_in_few_words() {
    let service = Model::start(|request| match request.path.rsplit('/').next().unwrap() {
        "huge" => Reply::status(200, json!("x".repeat(8 << 20))),
        "slow" => Reply::text("never").held(),
        _ => Reply::status(404, json!("no such ticket")),
    });
    let open = tool(format!("{}/{{id}}", service.base_url()), "GET");
    let guarded = json!({ "description": "", "url": service.base_url().replace("http:", "https:") });
    let hangar = Hangar::configured(json!({ "httpTools": { "ticket": open, "guarded": guarded } })).await;
    let session = hangar.session().await;

    assert!(session.result_of("ticket", json!({ "id": "7" })).await.contains("HTTP 404 Not Found\n\"no such ticket\""));
    assert!(session.result_of("ticket", json!({ "id": "huge" })).await.ends_with("[Cut at 48 KiB. Ask for less.]"));
    assert!(session.result_of("ticket", json!({ "id": "slow" })).await.contains("No answer in 2s"));
    assert!(session.result_of("guarded", json!({})).await.contains("not a public address"));
}
