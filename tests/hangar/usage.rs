//! Tokens and cost: by turn, in sums, and against budgets.

use serde_json::{Value, json};

use crate::support::model::reply::{INPUT_TOKENS, OUTPUT_TOKENS};
use crate::support::{Hangar, Reply, Site, text};

const CALL: u64 = INPUT_TOKENS + OUTPUT_TOKENS;

fn priced() -> Value {
    let cost = json!({ "input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75 });
    json!({ "models": { "providers": { "fake": { "models": [{ "id": "model", "cost": cost }] } } } })
}

/// Each item as its key and the number of model calls that it holds.
async fn calls(hangar: &Hangar, query: &str) -> Vec<(String, u64)> {
    let call = |item: &Value| (text(&item["key"]).into(), item["inputTokens"].as_u64().unwrap() / INPUT_TOKENS);
    hangar.list(&format!("/v1/usage?{query}")).await.iter().map(call).collect()
}

#[tokio::test]
async fn usage_is_summed_four_ways_and_outlasts_its_session() {
    let mut hangar =
        Site::new().config(priced()).config(json!({ "agents": { "entries": { "other": {} } } })).serve().await;
    let (first, second) = (hangar.session().await, hangar.session_with(json!({ "agent": "other" })).await);
    let turn = first.call("session_status", json!({})).await;
    assert_eq!(turn.json["usage"]["costUsd"], 0.000_276);
    second.say("hello").await;
    hangar.delete(&first.path("")).await.expect(204);
    hangar.restart().await;

    assert_eq!(calls(&hangar, "by=session").await, [(second.id.clone(), 1), (first.id.clone(), 2)]);
    assert_eq!(calls(&hangar, "by=agent").await, [("other".into(), 1), ("main".into(), 2)]);
    assert_eq!(calls(&hangar, "by=person").await, [("owner".into(), 3)]);
    assert_eq!(hangar.list("/v1/usage?by=person").await[0]["costUsd"], 0.000_414);
    let days = calls(&hangar, "by=day").await;
    assert_eq!(days.iter().map(|day| day.1).sum::<u64>(), 3);
    assert_eq!(calls(&hangar, &format!("by=person&day={}", days[0].0)).await, [("owner".into(), days[0].1)]);
    assert_eq!(calls(&hangar, "by=person&day=2001-01-01").await, []);
    assert_eq!(calls(&hangar, "by=agent&key=main").await, [("main".into(), 2)]);

    let page = hangar.get("/v1/usage?by=agent&limit=1").await.expect(200);
    assert_eq!(calls(&hangar, &format!("by=agent&after={}", text(&page["next"]))).await, [("main".into(), 2)]);
    for query in ["by=colour", "day=yesterday"] {
        hangar.get(&format!("/v1/usage?{query}")).await.problem(400, "INVALID_REQUEST");
    }
}

#[tokio::test]
async fn cached_tokens_are_charged_once_at_their_own_price() {
    let usage = json!({ "prompt_tokens": 1_000_000, "completion_tokens": 100_000, "total_tokens": 1_100_000, "prompt_tokens_details": { "cached_tokens": 900_000 } });
    let site = Site::scripted(move |_| Reply::text("Hello.").using(&usage));
    let hangar = site.config(priced()).serve().await;
    let usage = &hangar.session().await.ask("hello").await.json["usage"];
    assert_eq!((&usage["cacheReadTokens"], &usage["costUsd"]), (&json!(900_000), &json!(2.07)));
}

#[tokio::test]
async fn the_subscription_is_charged_for_a_prompt_and_not_for_its_tool_calls() {
    let config = json!({
        "agents": { "defaults": { "model": "github-copilot/gpt-test" } },
        "budgets": { "plan": { "premiumRequests": 2, "period": "month" } },
    });
    let hangar = Site::new().config(config).env("COPILOT_GITHUB_TOKEN", "gho_for_usage").serve().await;
    let session = hangar.session().await;
    let usage = &session.call("session_status", json!({})).await.json["usage"];
    assert_eq!((&usage["inputTokens"], &usage["premiumRequests"]), (&json!(2 * INPUT_TOKENS), &json!(1.0)));

    session.say("one more").await;
    let problem = hangar.post(&session.path("/turns"), json!({ "prompt": "again" })).await.problem(402, "BUDGET_SPENT");
    assert_eq!(
        problem["detail"],
        "the budget \"plan\" is spent: this service has used 2 of 2 premium requests this month"
    );
}

#[tokio::test]
async fn a_spent_budget_refuses_new_work_by_name_and_only_where_it_applies() {
    let budgets = json!({ "trial": { "per": "agent", "only": ["main"], "tokens": CALL } });
    let hangar = Hangar::configured(json!({ "budgets": budgets, "agents": { "entries": { "other": {} } } })).await;
    let session = hangar.session().await;
    let send =
        async || hangar.post_with_key(&session.path("/turns"), "first", json!({ "prompt": "hold" })).await.expect(202);
    let first = send().await;
    let queued = session.submit("next").await;
    hangar.model().asked("hold").await.release();
    assert!(queued.ended().await.is("failed").because("BUDGET_SPENT").contains("\"trial\""));
    let repeated = send().await;
    assert_eq!((&repeated["id"], text(&repeated["status"])), (&first["id"], "completed"));

    hangar.delete(&session.path("")).await.expect(204);
    let fresh = hangar.session().await;
    let work = [
        ("/turns", json!({ "prompt": "again" })),
        ("/turns", json!({ "prompt": "/btw again" })),
        ("/btw", json!({ "question": "again" })),
        ("/compact", json!({})),
    ];
    for (path, body) in work {
        assert!(
            text(&hangar.post(&fresh.path(path), body).await.problem(402, "BUDGET_SPENT")["detail"])
                .contains("\"trial\"")
        );
    }
    assert_eq!((fresh.turns().await.len(), hangar.model().requests().len()), (0, 1));
    hangar.session_with(json!({ "agent": "other" })).await.say("hello").await;
}

#[tokio::test]
async fn a_budget_stops_a_running_turn() {
    // The runtime answers a call to an unknown tool by itself.
    for tool in ["session_status", "no_such_tool"] {
        let site = Site::scripted(move |_| Reply::tool(tool, json!({}))).config(priced());
        let hangar =
            site.config(json!({ "budgets": { "cap": { "per": "session", "costUsd": 0.0004 } } })).serve().await;
        let session = hangar.session().await;
        assert!(session.ask("go").await.is("failed").because("BUDGET_SPENT").contains("\"cap\""));
        if tool == "session_status" {
            assert_eq!(calls(&hangar, "by=session").await, [(session.id, 3)]);
        }
    }
}

#[tokio::test]
async fn a_period_leaves_out_earlier_days() {
    let budgets =
        json!({ "daily": { "period": "day", "tokens": CALL }, "monthly": { "period": "month", "tokens": CALL } });
    let mut hangar = Hangar::configured(json!({ "budgets": budgets })).await;
    let session = hangar.session().await;
    session.say("hello").await;
    hangar.terminate().await;
    hangar.site.database().execute("UPDATE usage SET day = '2001-01-01' WHERE day != ''", []).unwrap();
    hangar.start_again().await;
    session.say("hello again").await;
}

#[tokio::test]
async fn a_budget_that_could_never_apply_is_refused() {
    let cases = [
        (json!({ "per": "agent" }), "needs `tokens`"),
        (json!({ "costUsd": -1 }), "from 0 up"),
        (json!({ "only": ["main"], "tokens": 1 }), "`only` needs `per`"),
    ];
    for (budget, why) in cases {
        let said = Site::new().config(json!({ "budgets": { "cap": budget } })).refuses_to_serve("CONFIG_INVALID").await;
        assert!(said.contains("budgets.cap") && said.contains(why), "{said}");
    }
}

#[tokio::test]
async fn each_request_starts_with_the_bytes_of_the_one_before() {
    let mut hangar = Hangar::start().await;
    let session = hangar.session().await;
    std::fs::write(session.workspace.join("AGENTS.md"), "Be kind.").unwrap();
    session.say("one").await;
    session.call("read", json!({ "path": "AGENTS.md" })).await.is("completed");
    hangar.restart().await;
    session.say("two").await;
    session.say("three").await;

    let requests = hangar.model().requests();
    assert_eq!(requests.len(), 5);
    let raw = |body: &[u8], field: &str| {
        let fields: std::collections::HashMap<String, Box<serde_json::value::RawValue>> =
            serde_json::from_slice(body).unwrap();
        fields[field].get().to_owned()
    };
    for (index, pair) in requests.windows(2).enumerate() {
        assert_eq!(raw(&pair[0].body, "tools"), raw(&pair[1].body, "tools"));
        let [earlier, later] = [0, 1].map(|side| pair[side].json()["messages"].as_array().unwrap());
        assert_eq!(earlier[..], later[..earlier.len()]);
        // After the restart the runtime writes a message's JSON keys in another order, which no model sees.
        if index != 2 {
            assert!(raw(&pair[1].body, "messages").starts_with(raw(&pair[0].body, "messages").trim_end_matches(']')));
        }
    }
}

#[tokio::test]
async fn a_model_with_no_price_is_no_way_around_a_budget_in_dollars() {
    let budgets = json!({ "budgets": { "each": { "per": "person", "costUsd": 1 } } });
    let hangar = Site::new().config(priced()).config(budgets).serve().await;
    let (guest, alias) = (hangar.person("Gus", "guest").await.api, json!({ "model": "fake/model-latest" }));
    let session = guest.session_with(alias.clone()).await;

    guest.post(&session.path("/turns"), json!({ "prompt": "hi" })).await.problem(403, "FORBIDDEN");
    guest.post(&session.path("/btw"), json!({ "question": "hi" })).await.problem(403, "FORBIDDEN");
    session.submit_with(json!({ "prompt": "hi", "model": "fake/model" })).await.ended().await.is("completed");
    hangar.session_with(alias).await.say("hi").await;
}
