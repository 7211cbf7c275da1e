//! Signing in to the console: links, what a browser then holds, and everything that ends it.

use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::support::{Api, Events, Hangar, Site, in_time, text};

/// What a signed-in browser holds.
struct Pass {
    set_cookie: String,
    key: String,
    api: Api,
}

impl Pass {
    async fn from(api: &Api, request: RequestBuilder) -> Self {
        let answer = api.send(request).await;
        let key = text(&answer.expect(200)["key"]).into();
        Self { key, set_cookie: answer.header("set-cookie").unwrap().into(), api: api.anonymous() }
    }

    async fn of(api: &Api) -> Self {
        Self::from(api, api.request(Method::POST, "/console/api/sign-in")).await
    }

    fn cookie(&self) -> &str {
        self.set_cookie.split(';').next().unwrap()
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let cookies = format!("another-programs; {}", self.cookie());
        self.api.request(method, path).header("cookie", cookies).header("x-hangar-key", &self.key)
    }

    async fn status(&self, method: Method, path: &str) -> u16 {
        self.api.send(self.request(method, path)).await.status
    }

    async fn works(&self) -> bool {
        self.status(Method::GET, "/v1/me").await == 200
    }
}

fn redeem(hangar: &Hangar, link: &str) -> RequestBuilder {
    let code = link.trim().rsplit('/').next().unwrap();
    hangar.anonymous().request(Method::POST, "/console/api/links/redeem").header("x-hangar-link", code)
}

#[tokio::test]
async fn a_link_works_once_and_reaches_no_log_or_file() {
    let mut hangar = Site::new().listen().await;
    let link = hangar.site.run(&["console"]).await.stdout;
    assert!(link.starts_with(&format!("{}/#/sign-in/", hangar.url())), "{link}");

    let (first, second) = tokio::join!(hangar.send(redeem(&hangar, &link)), hangar.send(redeem(&hangar, &link)));
    assert_eq!([first.status.min(second.status), first.status.max(second.status)], [200, 401]);
    assert!(hangar.log().contains("`hangar console` prints") && !hangar.log().contains("#/sign-in"));
    hangar.site.assert_in_no_file(link.trim().rsplit('/').next().unwrap());

    let late = hangar.site.run(&["console"]).await.stdout;
    hangar.site.database().execute("UPDATE console_passes SET expires_at = expires_at - 600e6", []).unwrap();
    hangar.send(redeem(&hangar, &late)).await.problem(401, "UNAUTHORIZED");
    hangar.terminate().await;
    assert!(hangar.site.run(&["console"]).await.stderr.contains("no Hangar is running"));
}

#[tokio::test]
async fn serve_prints_a_link_on_a_terminal() {
    let site = Site::new();
    let on_a_terminal = "import os, pty, sys, urllib.request as web
pid, terminal = pty.fork()
if not pid: os.execv(sys.argv[1], sys.argv[1:])
try:
    url, code = next(line for line in open(terminal, closefd=False) if '/#/sign-in/' in line).strip().split('/#/sign-in/')
    print(web.urlopen(web.Request(url + '/console/api/links/redeem', b'', {'x-hangar-link': code})).status)
finally: os.kill(pid, 9)";
    let arguments = ["-c", on_a_terminal, env!("CARGO_BIN_EXE_hangar"), "serve", "--listen", "127.0.0.1:0"];
    let output = in_time("the link", site.command_for("python3", &arguments).output()).await.unwrap();
    assert_eq!(output.stdout, b"200\n", "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
async fn a_request_needs_both_the_cookie_and_the_key_and_cannot_renew_them() {
    let hangar = Site::new().listen().await;
    let over_tls = hangar.request(Method::POST, "/console/api/sign-in").header("origin", "https://hangar.test");
    let (pass, other) = (Pass::of(&hangar).await, Pass::from(&hangar, over_tls).await);
    assert!(pass.set_cookie.contains("HttpOnly; SameSite=Strict") && !pass.set_cookie.contains("Secure"));
    assert!(other.set_cookie.contains("Secure"));

    let create = || hangar.anonymous().request(Method::POST, "/v1/sessions");
    for request in [
        create().header("cookie", pass.cookie()),
        create().header("x-hangar-key", &pass.key),
        create().header("cookie", pass.cookie()).header("x-hangar-key", &other.key),
        pass.request(Method::POST, "/console/api/sign-in"),
        pass.request(Method::POST, "/console/api/links"),
        redeem(&hangar, &pass.key),
    ] {
        hangar.send(request).await.problem(401, "UNAUTHORIZED");
    }
    assert_eq!(pass.status(Method::POST, "/v1/sessions").await, 201);
    hangar.site.assert_in_no_file(&pass.key);
    hangar.site.assert_in_no_file(pass.cookie().split_once('=').unwrap().1);
}

#[tokio::test]
async fn a_sign_in_outlasts_a_restart_and_ends_with_its_streams() {
    let mut hangar = Hangar::start().await;
    let (events, person) = (hangar.session().await.path("/events"), hangar.person("Vera", "viewer").await);
    let (leaving, expiring, revoked) = (Pass::of(&hangar).await, Pass::of(&hangar).await, Pass::of(&person.api).await);
    hangar.restart().await;
    assert_eq!(revoked.status(Method::POST, "/v1/sessions").await, 403);

    let stream = Events::open(leaving.request(Method::GET, &events)).await;
    assert_eq!(leaving.status(Method::POST, "/console/api/sign-out").await, 204);
    assert!(stream.rest().await.is_empty() && !leaving.works().await);

    let (stream, tokens) =
        (Events::open(revoked.request(Method::GET, &events)).await, format!("/v1/users/{}/tokens", person.id));
    hangar.delete(&format!("{tokens}/{}", text(&hangar.list(&tokens).await[0]["id"]))).await.expect(204);
    assert!(stream.rest().await.is_empty() && !revoked.works().await);

    assert!(expiring.works().await);
    hangar.site.database().execute("UPDATE console_passes SET expires_at = expires_at - 14 * 86400e6", []).unwrap();
    assert!(!expiring.works().await);
    let audit = json!(hangar.list("/v1/audit").await).to_string();
    assert_eq!((audit.matches("console.signed_in").count(), audit.matches("console.signed_out").count()), (3, 1));
}

#[tokio::test]
async fn changing_the_owners_token_signs_browsers_out() {
    let mut hangar = Site::new().without_env("HANGAR_TOKEN").serve().await;
    let pass = Pass::from(&hangar, redeem(&hangar, &hangar.site.run(&["console"]).await.stdout)).await;
    assert!(pass.works().await);
    hangar.site.write("var/state/token", "another-token-for-the-owner");
    hangar.restart().await;
    assert!(!pass.works().await);
}

#[tokio::test]
async fn the_consoles_own_calls_show_nobody_more_than_the_api_does() {
    let hangar = Hangar::start().await;
    let (session, guest) = (hangar.session().await, hangar.person("Gus", "guest").await.api);
    session.call("ask_user", json!({ "question": "?" })).await.is("waiting");
    let monitor = hangar.person("Mona", "monitor").await.api;

    let own = format!("sessions/{}", session.id);
    for (path, for_a_guest) in [("sessions", 200), ("inbox", 200), (&own, 404), (&format!("{own}/history"), 404)] {
        let path = format!("/console/api/{path}");
        assert!(hangar.get(&path).await.text.contains("ask_user"), "{path}");
        let seen = guest.get(&path).await;
        assert!(seen.status == for_a_guest && !seen.text.contains("ask_user"), "{path}");
        assert_eq!([hangar.anonymous().get(&path).await.status, monitor.get(&path).await.status], [401, 403]);
    }
    let policy = hangar.anonymous().get("/").await.header("content-security-policy").unwrap().to_owned();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
}
