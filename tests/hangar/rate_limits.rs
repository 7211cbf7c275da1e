//! Limits for each person, which leave everyone else alone.

use serde_json::json;

use crate::support::{Reply, Site, text};

#[tokio::test]
async fn a_guests_flood_of_writes_is_bounded_by_default_and_touches_nobody_else() {
    let hangar = Site::new().listen().await;
    let (noisy, quiet) = (hangar.person("Noisy", "guest").await, hangar.person("Quiet", "guest").await);
    let (maintainer, nothing) = (hangar.person("Mai", "maintainer").await, "/v1/sessions/ses_none");
    let mut admitted = 0;
    while noisy.api.delete(nothing).await.status == 404 {
        admitted += 1;
        assert!(admitted < 400);
    }
    assert!(admitted >= 120);

    noisy.api.get("/v1/sessions").await.expect(200);
    quiet.api.delete(nothing).await.expect(404);
    for _ in 0..admitted + 1 {
        maintainer.api.delete(nothing).await.expect(404);
    }
}

#[tokio::test]
async fn a_refusal_says_how_long_to_wait_and_a_second_token_does_not_help() {
    let limits = json!({ "requestsPerMinute": 1, "roles": { "viewer": { "requestsPerMinute": 2 } } });
    let mut hangar = Site::new().config(json!({ "limits": limits })).listen().await;
    let person = hangar.person("Vi", "viewer").await;
    let second = hangar.post(&format!("/v1/users/{}/tokens", person.id), json!({})).await.expect(201);
    person.api.get("/v1/me").await.expect(200);
    person.api.get("/v1/me").await.expect(200);

    let refused = hangar.with_token(text(&second["token"])).get("/v1/me").await;
    assert_eq!(refused.problem(429, "RATE_LIMITED")["detail"], "`limits.requestsPerMinute` is 2 for you");
    assert!((2..=30).contains(&refused.header("retry-after").unwrap().parse::<u32>().unwrap()));
    person.api.get("/healthz").await.expect(200);

    hangar.reload(json!({ "limits": { "roles": { "viewer": { "requestsPerMinute": 100 } } } })).await;
    person.api.get("/v1/me").await.expect(200);
}

#[tokio::test]
async fn one_persons_side_questions_leave_room_for_anothers() {
    let site = Site::scripted(|request| match request.mentions("hold") {
        true => Reply::text("late").held(),
        false => Reply::text("soon"),
    });
    let hangar = site.config(json!({ "limits": { "sideQuestions": 1 } })).listen().await;
    let (guests, owners) = (hangar.person("Gus", "guest").await.api.session().await, hangar.session().await);
    guests.submit("/btw hold").await;
    hangar.model().request(0).await;
    assert_eq!(owners.say("/btw and mine?").await, "soon");
}
