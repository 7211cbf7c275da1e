//! A request as the fake sees it, how a story picks some out, and the shape of GitHub's errors.

use actix_web::http::StatusCode;
use actix_web::http::header::HeaderMap;
use actix_web::{HttpRequest, HttpResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::{Value, json};
use url::form_urlencoded;
use wildmatch::WildMatch;

pub const API: &str = "/api/v3";

pub struct Request {
    pub method: String,
    /// Without the API's prefix or the query.
    pub path: String,
    pub query: String,
    pub is_api: bool,
    pub body: Bytes,
    pub headers: HeaderMap,
    /// What git sends a token as.
    password: Option<String>,
}

impl Request {
    pub(super) fn read(http: &HttpRequest, body: Bytes) -> Self {
        let below_api = http.path().strip_prefix(API).or((http.path() == "/api/graphql").then_some("/graphql"));
        let basic = http
            .headers()
            .get("authorization")
            .and_then(|value| BASE64_STANDARD.decode(value.as_bytes().strip_prefix(b"Basic ")?).ok());
        Self {
            password: basic.and_then(|pair| Some(String::from_utf8(pair).ok()?.split_once(':')?.1.into())),
            method: http.method().to_string(),
            path: below_api.unwrap_or(http.path()).into(),
            query: http.query_string().into(),
            is_api: below_api.is_some() || http.connection_info().host() == "api.github.com",
            body,
            headers: http.headers().clone(),
        }
    }

    /// Such as `GET /user`.
    pub fn line(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn token(&self) -> Option<&str> {
        if self.password.is_some() {
            return self.password.as_deref();
        }
        let value = self.header("authorization")?;
        let known = |scheme: &str| ["bearer", "token"].contains(&scheme.to_lowercase().as_str());
        Some(value.split_once(' ').filter(|(scheme, _)| known(scheme)).map_or("", |(_, token)| token))
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// From the query, or from the body in the form that its content type states.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let find = |form| form_urlencoded::parse(form).find(|(key, _)| key == name).map(|(_, value)| value.into());
        find(self.query.as_bytes()).or_else(|| match self.header("content-type")?.split(';').next()? {
            "application/json" => self.json()[name].as_str().map(Into::into),
            "application/x-www-form-urlencoded" => find(&self.body),
            _ => None,
        })
    }
}

/// A pattern for `Request::line`, in which `*` is any text, or a function.
pub trait Pick: Send + 'static {
    fn picks(&self, request: &Request) -> bool;
}

impl Pick for &'static str {
    fn picks(&self, request: &Request) -> bool {
        WildMatch::new(self).matches(&request.line())
    }
}

impl<F: Fn(&Request) -> bool + Send + 'static> Pick for F {
    fn picks(&self, request: &Request) -> bool {
        self(request)
    }
}

pub fn error(status: u16, message: &str) -> HttpResponse {
    let body = json!({ "message": message, "status": status.to_string() });
    HttpResponse::build(StatusCode::from_u16(status).unwrap()).json(body)
}

pub fn not_found() -> HttpResponse {
    error(404, "Not Found")
}
