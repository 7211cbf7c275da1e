//! Fetching pages. Every address here is one of the test's own loopback listeners.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{PROVIDER_KEY, Site};

/// A web server, or a proxy, that remembers the first line of each request.
struct Web {
    port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Web {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = web.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let request = head.first().map_or("", |line| line.trim_end_matches(" HTTP/1.1"));
                requests.lock().push(request.into());
                let (status, header, body) = page(request);
                write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n{header}\r\n\r\n{body}").ok();
                while request == "GET /endless" && stream.write_all(body.as_bytes()).is_ok() {}
            }
        });
        web
    }

    fn origin(&self, host: &str) -> String {
        format!("http://{host}:{}", self.port)
    }

    fn at(&self, path: &str) -> Value {
        json!({ "url": self.origin("127.0.0.1") + path })
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }

    /// Admits this server under two host names.
    fn site(&self, allow_hosts: &[&str]) -> Site {
        let origins = ["127.0.0.1", "localhost"].map(|host| self.origin(host));
        Site::new().config(json!({ "tools": { "web": { "allowPrivateOrigins": origins, "allowHosts": allow_hosts } } }))
    }
}

fn page(request: &str) -> (u16, String, String) {
    let typed = |status, kind, body: &str| (status, format!("content-type: {kind}"), body.to_owned());
    if let Some(location) = request.strip_prefix("GET /to?") {
        return (302, format!("location: {location}"), String::new());
    }
    match request {
        "GET /html" => typed(200, "text/html", "<nav>menu</nav><h1>Tea</h1><script>x()</script><p>Milk &amp; <b>sugar"),
        "GET /loop" => (302, "location: /loop".into(), String::new()),
        "GET /binary" => typed(200, "image/png", "PNG\0"),
        "GET /missing" => typed(404, "text/plain", "no such page"),
        "GET /endless" => typed(200, "text/plain", &format!("{PROVIDER_KEY} ").repeat(1000)),
        _ if request.starts_with("CONNECT") => typed(403, "text/plain", ""),
        _ => typed(200, "text/plain", "plain"),
    }
}

#[tokio::test]
async fn a_page_comes_back_as_text_and_anything_else_says_what_it_was() {
    let web = Web::start();
    let hangar = web.site(&["127.0.0.1"]).serve().await;
    let session = hangar.session().await;

    assert_eq!(session.result_of("web_fetch", web.at("/html")).await.trim(), "# Tea\n\nMilk & sugar");
    for (path, expected) in [("/binary", "binary (image/png)"), ("/missing", "404 Not Found"), ("/loop", "too many")] {
        let result = session.result_of("web_fetch", web.at(path)).await;
        assert!(result.contains(expected), "{result}");
    }
}

#[tokio::test]
async fn an_endless_page_is_cut_and_paged_with_no_part_of_a_secret() {
    let web = Web::start();
    let hangar = web.site(&["127.0.0.1"]).serve().await;
    let session = hangar.session().await;

    for (offset, ending) in [(0, "Read on with offset 48000.]"), (600_000, "first 2 MiB were downloaded.]")] {
        let text = session.result_of("web_fetch", json!({ "url": web.at("/endless")["url"], "offset": offset })).await;
        assert!(text.ends_with(ending) && text.len() < 50_000 && !text.contains("sk"), "{text}");
    }
}

#[tokio::test]
async fn a_host_is_asked_about_once_in_each_session() {
    let web = Web::start();
    let hangar = web.site(&[]).serve().await;
    let session = hangar.session().await;

    let waiting = session.call("web_fetch", web.at("/first")).await;
    assert!(web.requests().is_empty());
    assert_eq!(waiting.decide("allow-once").await.text(), "plain");
    assert_eq!(session.result_of("web_fetch", web.at("/second")).await, "plain");
    session.call("web_fetch", json!({ "url": web.origin("localhost") })).await.decide("deny").await;
    hangar.session().await.call("web_fetch", web.at("/third")).await.decide("deny").await;

    assert_eq!(web.requests(), ["GET /first", "GET /second"]);
}

#[tokio::test]
async fn a_redirect_reaches_only_a_host_that_needs_no_asking() {
    for mode in ["ask", "full"] {
        let web = Web::start();
        let hangar = web.site(&["127.0.0.1"]).config(json!({ "tools": { "exec": { "mode": mode } } })).serve().await;
        let session = hangar.session().await;
        let other = web.origin("localhost") + "/other";

        assert!(session.result_of("web_fetch", web.at("/to?/near")).await.ends_with("/near]\nplain"));
        let result = session.result_of("web_fetch", web.at(&format!("/to?{other}"))).await;

        assert_eq!(result.contains(&format!("call web_fetch with {other}")), mode == "ask", "{result}");
        assert_eq!(web.requests().contains(&"GET /other".into()), mode == "full");
    }
}

#[tokio::test]
async fn a_private_origin_that_is_not_listed_is_never_dialled() {
    let (web, unlisted) = (Web::start(), Web::start());
    let hangar = web.site(&["127.0.0.1", "localhost"]).serve().await;
    let session = hangar.session().await;

    for origin in ["http://127.0.0.1", "https://127.0.0.1", "https://localhost", "file://localhost/tmp"] {
        let url = format!("{origin}:{}", unlisted.port);
        for arguments in [json!({ "url": url }), web.at(&format!("/to?{url}"))] {
            let result = session.result_of("web_fetch", arguments).await;
            assert!(result.contains("Refused"), "{url}: {result}");
        }
    }
    let with_password = json!({ "url": web.origin("user:word@127.0.0.1") });
    assert!(session.result_of("web_fetch", with_password).await.contains("no user name or password"));

    assert!(unlisted.requests().is_empty());
}

#[tokio::test]
async fn the_operators_proxy_carries_everything_but_loopback() {
    let (web, proxy) = (Web::start(), Web::start());
    // Spelled this way, the test's own server is not exempt from the proxy, and no name is looked up.
    let far = format!("[::ffff:7f00:1]:{}", web.port);
    let origins = [format!("http://{far}"), format!("https://{far}"), web.origin("127.0.0.1")];
    let tools = json!({ "exec": { "mode": "full" }, "web": { "allowPrivateOrigins": origins } });
    let site = Site::new().config(json!({ "tools": tools }));
    let address = proxy.origin("127.0.0.1");
    let hangar = site.env("HTTP_PROXY", &address).env("HTTPS_PROXY", &address).serve().await;
    let session = hangar.session().await;

    for origin in &origins {
        session.result_of("web_fetch", json!({ "url": origin })).await;
    }

    assert_eq!(proxy.requests(), [format!("GET http://{far}/"), format!("CONNECT {far}")]);
    assert_eq!(web.requests(), ["GET /"]);
}
