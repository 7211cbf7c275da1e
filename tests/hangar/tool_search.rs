//! What a model is shown of a large catalogue, and how it reaches the rest.

use serde_json::{Map, Value, json};

use crate::support::{Hangar, Model, Reply};

/// HTTP tools named `report_0` and up, and `weather`.
fn catalogue(service: &Model, reports: usize, tools: Value) -> Value {
    let tool = |description: &str| {
        let parameters = json!({ "$schema": "x", "properties": { "city": { "type": ["string", "null"] } } });
        json!({ "description": description, "url": service.base_url() + "/x", "allowPrivateNetwork": true, "parameters": parameters })
    };
    let mut all: Map<_, _> =
        (0..reports).map(|n| (format!("report_{n}"), tool(&"Get a report. ".repeat(30)))).collect();
    all.insert("weather".into(), tool("Get the forecast. It covers a week."));
    json!({ "httpTools": all, "tools": tools })
}

fn service() -> Model {
    Model::start(|request| Reply::status(200, request.json().clone()))
}

#[tokio::test]
async fn a_large_catalogue_is_searched_described_and_called_through_the_gate() {
    let service = service();
    let hangar = Hangar::configured(catalogue(&service, 60, json!({ "deny": ["report_7"] }))).await;
    let session = hangar.session().await;

    assert_eq!(session.result_of("tool_search", json!({ "query": "Forecasts" })).await, "weather: Get the forecast.");
    assert!(session.result_of("tool_describe", json!({ "name": "weather" })).await.contains("city"));
    let result = session.result_of("tool_call", json!({ "name": "weather", "arguments": { "city": "Oslo" } })).await;
    assert_eq!(result, r#"{"city":"Oslo"}"#);
    assert!(session.result_of("tool_call", json!({ "name": "report_7" })).await.contains("There is no tool"));
    assert!(!session.result_of("tool_search", json!({ "query": "7" })).await.contains("report_7"));

    let requests = hangar.model().requests();
    let names = requests[0].tool_names();
    assert!(names.contains(&"session_status") && names.contains(&"tool_call") && !names.contains(&"weather"));
    assert!(requests.iter().all(|request| request.json()["tools"] == requests[0].json()["tools"]));
}

#[tokio::test]
async fn a_small_catalogue_is_shown_in_the_schemas_that_the_model_takes() {
    let hangar = Hangar::configured(catalogue(&service(), 0, json!({ "allow": ["weather"] }))).await;
    let cities = [json!({ "type": ["string", "null"] }), json!({ "type": "string" })];
    for (model, city) in ["fake/model", "fake/gemini-pro"].into_iter().zip(cities) {
        hangar.session_with(json!({ "model": model })).await.say(model).await;
        let request = hangar.model().asked(model).await;
        assert_eq!(request.tool_names(), ["weather"]);
        let parameters = &request.json()["tools"][0]["function"]["parameters"];
        assert_eq!(parameters, &json!({ "type": "object", "properties": { "city": city } }));
    }
}

#[tokio::test]
async fn lean_trims_the_tools_and_the_prompt() {
    let agents = json!({ "agents": { "entries": { "small": { "tools": { "lean": true } } } } });
    let hangar = Hangar::configured(agents).await;
    for agent in ["main", "small"] {
        let session = hangar.session_with(json!({ "agent": agent })).await;
        std::fs::create_dir_all(&session.workspace).unwrap();
        std::fs::write(session.workspace.join("AGENTS.md"), "Be tidy.\n".repeat(2000)).unwrap();
        session.say(agent).await;
    }
    let (full, lean) = (hangar.model().asked("main").await, hangar.model().asked("small").await);

    assert!(full.tool_names().contains(&"sessions_spawn") && !lean.tool_names().contains(&"sessions_spawn"));
    assert!(lean.tool_names().contains(&"tool_call") && lean.mentions("Be tidy."));
    assert!(lean.body.len() * 2 < full.body.len());
}
