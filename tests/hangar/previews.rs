//! Previews of issues and pull requests, repository discovery, and the credential that each uses.

use serde_json::{Value, json};

use crate::support::github::Fault;
use crate::support::{Hangar, Site, text};

const ISSUE: &str = "/v1/github/repositories/acme/app/issues/1";

fn site() -> Site {
    let site = Site::new();
    site.github.public_repository("acme/app", &["service"]);
    site.github.private_repository("acme/app-secrets", &["service", "bot"]);
    site.github.open_issue("acme/app", json!({ "title": "It <b>breaks</b>" }));
    site.github.open_issue("acme/app-secrets", json!({ "title": "Hidden" }));
    site
}

fn with_service_token(site: Site, host: &str) -> Site {
    let github = json!({ "token": site.github.token("service"), "host": host });
    site.config(json!({ "gateway": { "controlUi": { "github": github } } }))
}

fn with_ambient_token(site: Site) -> Site {
    let token = site.github.token("ambient");
    site.env("GH_TOKEN", token)
}

async fn connect(hangar: &Hangar) -> Value {
    hangar.post("/v1/github/connections", json!({ "token": hangar.site.github.token("bot") })).await.expect(201)
}

/// Previews the issue, and returns the token with which GitHub was last asked for it.
async fn token_used(hangar: &Hangar) -> Option<String> {
    assert_eq!(hangar.get(ISSUE).await.expect(200)["title"], "It <b>breaks</b>");
    hangar.site.github.requests("GET */issues/1").pop().unwrap().token().map(Into::into)
}

#[tokio::test]
async fn a_preview_uses_the_first_credential_that_is_for_its_host() {
    let on_server = |site: Site| site.config(json!({ "gateway": { "github": { "host": "git.acme.test" } } }));
    let cases = [
        (site(), None),
        (with_ambient_token(site()), Some("ambient")),
        (with_service_token(with_ambient_token(site()), "github.com"), Some("service")),
        (with_service_token(with_ambient_token(site()), "git.acme.test"), Some("ambient")),
        (on_server(with_service_token(with_ambient_token(site()), "github.com")), None),
        (on_server(with_service_token(site(), "git.acme.test")), Some("service")),
    ];
    for (site, login) in cases {
        let hangar = site.serve().await;
        assert_eq!(token_used(&hangar).await, login.map(|login| hangar.site.github.latest_token(login)));
    }
}

#[tokio::test]
async fn a_managed_identity_comes_first_has_its_own_cache_and_is_never_passed_over() {
    let hangar = with_service_token(site(), "github.com").serve().await;
    let github = &hangar.site.github;
    token_used(&hangar).await;
    token_used(&hangar).await;
    assert_eq!(github.requests("GET */issues/1").len(), 1);

    let connection = connect(&hangar).await;
    assert_eq!(token_used(&hangar).await, Some(github.latest_token("bot")));

    std::fs::remove_dir_all(hangar.site.state().join("github/profiles").join(text(&connection["id"]))).unwrap();
    hangar.get(ISSUE).await.problem(409, "GITHUB_IDENTITY_UNAVAILABLE");
}

#[tokio::test]
async fn only_public_items_are_shown_and_an_interruption_says_to_try_again() {
    let hangar = site().serve().await;
    connect(&hangar).await;
    let github = &hangar.site.github;
    let preview = async |fields| {
        let number = github.open_issue("acme/app", fields);
        hangar.get(&format!("/v1/github/repositories/acme/app/issues/{number}")).await
    };

    let draft = preview(json!({ "draft": true, "pull_request": { "merged_at": null } })).await.expect(200);
    assert_eq!((text(&draft["kind"]), text(&draft["state"])), ("pull_request", "draft"));
    assert_eq!(draft["url"], format!("{}/acme/app/pull/2", github.origin()));
    let merged = json!({ "state": "closed", "user": null, "pull_request": { "merged_at": "2026-01-02T03:04:05Z" } });
    assert_eq!(preview(merged).await.expect(200)["state"], "merged");

    let transferred = json!({ "repository_url": format!("{}/api/v3/repos/acme/app-secrets", github.origin()) });
    preview(transferred).await.problem(404, "NOT_FOUND");
    hangar.get("/v1/github/repositories/acme/app-secrets/issues/1").await.problem(404, "NOT_FOUND");
    hangar.get("/v1/github/repositories/acme/app%3Fx/issues/1").await.problem(400, "INVALID_REQUEST");

    github.once("GET */issues/1", Fault::DropReply);
    assert!(text(&hangar.get(ISSUE).await.problem(502, "GITHUB_UNREACHABLE")["hint"]).starts_with("Try again"));
    github.once("GET */issues/1", Fault::RateLimit(60));
    hangar.get(ISSUE).await.problem(429, "GITHUB_RATE_LIMITED");
    hangar.get(ISSUE).await.expect(200);
}

#[tokio::test]
async fn repositories_are_found_with_the_service_credential() {
    let names = async |hangar: &Hangar, query: &str| -> Vec<String> {
        let found = hangar.list(&format!("/v1/github/repositories{query}")).await;
        found.iter().map(|repository| text(&repository["fullName"]).into()).collect()
    };
    let hangar = with_service_token(site(), "github.com").serve().await;
    assert_eq!(names(&hangar, "").await, ["acme/app", "acme/app-secrets"]);
    assert_eq!(names(&hangar, "?q=secrets").await, ["acme/app-secrets"]);
    assert_eq!(names(&hangar, "?q=app%26page=2").await, [""; 0]);

    let hangar = site().serve().await;
    connect(&hangar).await;
    assert_eq!(names(&hangar, "?q=app").await, ["acme/app"]);
    hangar.get("/v1/github/repositories").await.problem(422, "GITHUB_CREDENTIAL_MISSING");
}
