//! An HTTP client for Hangar whose answers know how to check themselves.

use std::sync::{Arc, RwLock};

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;

use super::in_time;

#[derive(Clone)]
pub struct Api {
    client: Client,
    url: Arc<RwLock<String>>,
    token: Option<String>,
}

pub struct Answer {
    pub status: u16,
    pub text: String,
    headers: HeaderMap,
}

impl Api {
    pub fn new(token: &str) -> Self {
        // A kept connection could be closed by the server just as a story reuses it.
        let client = Client::builder().no_proxy().pool_max_idle_per_host(0);
        // Loading the system's roots takes longer than most stories, and nothing here uses TLS.
        let client = client.tls_certs_only([]).build().unwrap();
        Self { client, url: Arc::default(), token: Some(token.into()) }
    }

    pub fn move_to(&self, url: &str) {
        *self.url.write().unwrap() = url.trim_end_matches('/').into();
    }

    pub fn url(&self) -> String {
        self.url.read().unwrap().clone()
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    pub fn anonymous(&self) -> Self {
        Self { token: None, ..self.clone() }
    }

    /// A client with no token for another loopback address.
    pub fn at(&self, url: &str) -> Self {
        assert!(url.starts_with("http://127.0.0.1:"), "{url} is not loopback");
        Self { url: Arc::new(RwLock::new(url.into())), ..self.anonymous() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, self.url() + path);
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub async fn send(&self, request: RequestBuilder) -> Answer {
        in_time("an HTTP answer", Answer::to(request)).await.expect("Hangar answers")
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.send(self.request(Method::GET, path)).await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        self.send(self.request(Method::DELETE, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        self.send(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn post_with_key(&self, path: &str, key: &str, body: Value) -> Answer {
        let request = self.request(Method::POST, path).json(&body);
        self.send(request.header("idempotency-key", key)).await
    }

    /// The items of a list's first page.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let page = self.get(path).await.expect(200);
        page["items"].as_array().expect("a list").clone()
    }
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { status, headers, text: response.text().await? })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body, which is null unless it is JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:.2000}", self.text);
        self.json()
    }

    /// Expects a whole problem document with this status and code.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> Value {
        let problem = self.expect(status);
        assert_eq!(problem["code"], code, "{problem}");
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        assert!(!text(&problem["detail"]).is_empty(), "{problem}");
        assert!(!text(&problem["hint"]).is_empty(), "{problem}");
        problem
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    match value.as_str() {
        Some(text) => text,
        None => panic!("{value} is not a string"),
    }
}
