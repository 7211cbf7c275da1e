//! Which addresses a provider may have. Every address here is one of the test's own loopback listeners.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Map, json};

use crate::support::{Hangar, Model, PROVIDER_KEY, Reply, Site};

#[tokio::test]
async fn a_private_address_is_refused_however_it_is_spelled_and_never_dialled() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let origins = [
        "http://127.0.0.1",
        "https://127.0.0.1",
        "https://localhost",
        "https://2130706433",
        "https://[::ffff:127.0.0.1]",
    ];
    let providers: Map<_, _> = (origins.iter().enumerate())
        .map(|(index, origin)| {
            let provider = json!({
                "baseUrl": format!("{origin}:{port}/v1"),
                "api": "openai-completions",
                "models": [{ "id": "model" }],
            });
            (format!("p{index}"), provider)
        })
        .collect();
    let hangar = Hangar::configured(json!({ "models": { "providers": providers } })).await;

    for (index, origin) in origins.iter().enumerate() {
        let session = hangar.session_with(json!({ "model": format!("p{index}/model") })).await;
        let error = session.ask("hello").await.is("failed").because("ADDRESS_REFUSED");
        assert!(error.contains("allowPrivateNetwork"), "{origin}: {error}");
    }

    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn allowing_one_private_origin_does_not_allow_a_redirect_to_another() {
    let elsewhere = Model::start(|_| Reply::text("reached"));
    let target = format!("{}/chat/completions", elsewhere.base_url());
    let site = Site::scripted(move |_| Reply::status(307, json!({})).header("location", &target));
    let hangar = site.serve().await;

    hangar.session().await.ask("hello").await.is("failed").because("ADDRESS_REFUSED");

    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn a_redirect_within_the_allowed_origin_is_followed_with_the_key() {
    let site = Site::scripted(|request| match &*request.path {
        "/v1/moved/chat/completions" => Reply::text("found"),
        _ => Reply::status(307, json!({})).header("location", "/v1/moved/chat/completions"),
    });
    let hangar = site.serve().await;

    assert_eq!(hangar.session().await.say("hello").await, "found");

    let followed = hangar.model().request(1).await;
    assert_eq!(followed.prompt(), "hello");
    assert!(followed.header("authorization").unwrap().ends_with(PROVIDER_KEY));
}
