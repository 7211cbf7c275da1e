//! Forwards one model call: adds the credential, streams the reply, and tells the turn why a call failed.

use std::sync::Arc;

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, web};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use reqwest::{Method, Response};
use serde_json::{Value, json};

use super::{Fault, LARGEST_REQUEST, Proxy, Route};
use crate::config::Api;
use crate::error::{Code, Problem, root_cause};
use crate::net::{Outbound, Reach};

const ERROR_BYTES_READ: usize = 16 << 10;
const ERROR_BYTES_SHOWN: usize = 500;

pub async fn forward(
    proxy: web::Data<Proxy>,
    request: HttpRequest,
    path: web::Path<(String, String)>,
    body: web::Payload,
) -> HttpResponse {
    let (name, path) = path.into_inner();
    let route = proxy.routes.lock().get(&name).cloned();
    let Some(route) = route.filter(|route| serves(route.provider.api, &path)) else {
        return HttpResponse::NotFound().finish();
    };
    let Ok(Ok(body)) = body.to_bytes_limited(LARGEST_REQUEST).await else {
        return HttpResponse::PayloadTooLarge().finish();
    };
    let exchange = async {
        match proxy.client.send(route.outbound(&request, &path, body)).await {
            Ok(response) if response.status().is_success() => route.clone().stream(response),
            Ok(response) => route.refusal(response).await,
            Err(problem) => route.report(route.unreachable(problem), HttpResponse::BadGateway(), None),
        }
    };
    route.closed.run_until_cancelled(exchange).await.unwrap_or_else(|| HttpResponse::NotFound().finish())
}

fn serves(api: Api, path: &str) -> bool {
    match api {
        Api::OpenaiCompletions => path == "chat/completions",
    }
}

impl Route {
    fn outbound(&self, request: &HttpRequest, path: &str, body: Bytes) -> Outbound {
        let provider = &self.provider;
        let mut url = provider.base_url.clone();
        url.set_path(&format!("{}/{path}", provider.base_url.path().trim_end_matches('/')));
        let passed = [CONTENT_TYPE, ACCEPT].into_iter().filter_map(|name| {
            let value = HeaderValue::from_bytes(request.headers().get(name.as_str())?.as_bytes()).ok()?;
            Some((name, value))
        });
        let headers = passed
            .chain([(USER_AGENT, HeaderValue::from_static(concat!("hangar/", env!("CARGO_PKG_VERSION"))))])
            .collect();

        let key = provider.api_key.iter().map(|key| (AUTHORIZATION.as_str(), format!("Bearer {}", key.expose())));
        let mut credentials = HeaderMap::new();
        for (name, value) in
            key.chain(provider.headers.iter().map(|(name, value)| (name.as_str(), value.expose().to_owned())))
        {
            // Both were checked when the configuration was read.
            if let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                value.set_sensitive(true);
                credentials.insert(name, value);
            }
        }
        let reach = if provider.request.allow_private_network { Reach::Private } else { Reach::Public };
        Outbound { method: Method::POST, url, reach, headers, credentials, body }
    }

    fn stream(self: Arc<Self>, response: Response) -> HttpResponse {
        self.fault.send_if_modified(|fault| fault.take().is_some());
        let mut reply = HttpResponse::Ok();
        if let Some(content_type) = response.headers().get(CONTENT_TYPE) {
            reply.content_type(content_type.as_bytes());
        }
        let closed = self.closed.clone().cancelled_owned();
        let body = response.bytes_stream().inspect_err(move |error| {
            let problem = self.problem(Code::ProviderError, &format!("cut its reply short: {}", root_cause(error)));
            self.fault.send_replace(Some(Fault::Passing(problem)));
        });
        reply.streaming(body.take_until(closed))
    }

    async fn refusal(&self, mut response: Response) -> HttpResponse {
        let status = response.status();
        let mut reply = HttpResponse::build(StatusCode::from_u16(status.as_u16()).unwrap_or(StatusCode::BAD_GATEWAY));
        if let Some(wait) = response.headers().get("retry-after") {
            reply.insert_header(("retry-after", wait.as_bytes()));
        }
        let mut body = Vec::new();
        while body.len() < ERROR_BYTES_READ
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
        // Providers echo the key in their complaints, and the runtime writes complaints to its log.
        let body = self.provider.mask(String::from_utf8_lossy(&body).into_owned());
        let parsed: Value = serde_json::from_str(&body).unwrap_or_default();
        let message = parsed["error"]["message"].as_str().unwrap_or(&body);
        let what = format!("answered {status}: {}", &message[..message.floor_char_boundary(ERROR_BYTES_SHOWN)]);
        let fault = match status.as_u16() {
            401 | 403 => Fault::Lasting(self.problem(Code::ProviderUnauthorized, &what)),
            300..=399 | 404 | 405 => Fault::Lasting(self.problem(Code::ProviderError, &what)),
            _ => Fault::Passing(self.problem(Code::ProviderError, &what)),
        };
        self.report(fault, reply, Some(body))
    }

    fn unreachable(&self, problem: Problem) -> Fault {
        let id = &self.provider_id;
        Fault::Lasting(match problem.code {
            Code::AddressRefused => self.problem(problem.code, &format!("was not called: {}", problem.detail)).hint(format!(
                "Use a public HTTPS `baseUrl`, or for a server of your own set `models.providers.{id}.request.allowPrivateNetwork: true`."
            )),
            _ => self.problem(Code::ProviderUnreachable, &format!("cannot be reached: {}", problem.detail)),
        })
    }

    fn problem(&self, code: Code, what: &str) -> Problem {
        code.because(format!("the provider {} {what}", self.provider_id))
    }

    fn report(&self, fault: Fault, mut reply: actix_web::HttpResponseBuilder, body: Option<String>) -> HttpResponse {
        self.fault.send_replace(Some(fault));
        let body =
            body.unwrap_or_else(|| json!({ "error": { "message": "the provider was not reached" } }).to_string());
        reply.content_type("application/json").body(body)
    }
}
