//! A scripted model on loopback that speaks each provider API and poses as Copilot's service.
//!
//! The benchmark and the tour include this file by path, so it stands alone and does as
//! little as it can for each request: a body is parsed only if the script looks at it.

#![allow(dead_code, reason = "each target that includes this file uses a part")]

// Spelled out, since a file included by path looks for its modules beside itself.
#[path = "model/copilot.rs"]
pub mod copilot;
#[path = "model/reply.rs"]
pub mod reply;
#[path = "model/wire.rs"]
mod wire;

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix_web::http::header::HeaderMap;
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use bytes::Bytes;
use serde_json::Value;
use tokio::sync::{oneshot, watch};

pub use reply::Reply;
use wire::Wire;

const DEADLINE: Duration = Duration::from_secs(60);

/// A running fake. It stops when dropped.
pub struct Model {
    state: Arc<State>,
    _stop: oneshot::Sender<()>,
}

struct State {
    origin: String,
    script: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    recording: AtomicBool,
    requests: watch::Sender<Vec<Arc<Request>>>,
}

impl Model {
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let state = Arc::new(State {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            script: Box::new(script),
            recording: AtomicBool::new(true),
            requests: watch::Sender::default(),
        });
        let (stop, stopped) = oneshot::channel();
        let data = web::Data::from(state.clone());
        let app = move || {
            App::new()
                .app_data(data.clone())
                .app_data(web::PayloadConfig::new(256 << 20))
                .configure(copilot::routes)
                .route("/chat/completions", web::post().to(answer_subscriber))
                .route("/openai/v1/responses", web::post().to(answer))
                .route("/v1/{other:.*}", web::route().to(answer))
        };
        std::thread::spawn(move || {
            actix_web::rt::System::new().block_on(async {
                HttpServer::new(app)
                    .workers(1)
                    .tcp_nodelay(true)
                    .keep_alive(Duration::from_secs(600))
                    // Otherwise a client that leaves goes unnoticed until the next write.
                    .h1_allow_half_closed(false)
                    .shutdown_timeout(0)
                    .shutdown_signal(async { stopped.await.unwrap_or_default() })
                    .listen(listener)?
                    .run()
                    .await
            })
        });
        Self { state, _stop: stop }
    }

    /// The address to give for Copilot's service.
    pub fn origin(&self) -> &str {
        &self.state.origin
    }

    /// The `baseUrl` to give for a custom provider.
    pub fn base_url(&self) -> String {
        format!("{}/v1", self.origin())
    }

    pub fn stop_recording(&self) {
        self.state.recording.store(false, Ordering::Relaxed);
    }

    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.state.requests.borrow().clone()
    }

    pub fn prompts(&self) -> Vec<String> {
        self.requests().iter().map(|r| r.prompt().into()).collect()
    }

    /// Waits for the request at `index`, counting from 0.
    pub async fn request(&self, index: usize) -> Arc<Request> {
        let found = self.find(|all| all.get(index)).await;
        found.unwrap_or_else(|| panic!("no request {index} among {:?}", self.prompts()))
    }

    /// Waits for the first request whose last user message ends with `prompt`.
    pub async fn asked(&self, prompt: &str) -> Arc<Request> {
        let found = self.find(|all| all.iter().find(|r| r.prompt().ends_with(prompt)));
        let found = found.await;
        found.unwrap_or_else(|| panic!("no {prompt:?} among {:?}", self.prompts()))
    }

    async fn find(&self, pick: impl Fn(&[Arc<Request>]) -> Option<&Arc<Request>>) -> Option<Arc<Request>> {
        let mut requests = self.state.requests.subscribe();
        let arrived = requests.wait_for(|all| pick(all).is_some());
        let all = tokio::time::timeout(DEADLINE, arrived).await.ok()?.ok()?;
        pick(&all).cloned()
    }
}

/// One call to the model, and the handle on its reply.
pub struct Request {
    pub path: String,
    pub body: Bytes,
    /// The client's port, which tells connections apart.
    pub port: u16,
    headers: HeaderMap,
    json: OnceLock<Value>,
    released: watch::Sender<bool>,
    abandoned: watch::Sender<bool>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn json(&self) -> &Value {
        self.json.get_or_init(|| serde_json::from_slice(&self.body).unwrap_or_default())
    }

    pub fn mentions(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.body).contains(text)
    }

    /// The text of every message with this role, without the date that the runtime puts in front.
    pub fn said_by(&self, role: &str) -> Vec<&str> {
        Wire::of(&self.path)
            .messages(self.json())
            .into_iter()
            .filter_map(|(speaker, text)| (speaker == role).then_some(text))
            .map(|text| match text.split_once("</current_datetime>\n\n") {
                Some((_, undated)) => undated,
                None => text,
            })
            .collect()
    }

    pub fn prompt(&self) -> &str {
        self.said_by("user").pop().unwrap_or_default()
    }

    /// The results of the tool calls made since the last user message.
    pub fn tool_results(&self) -> Vec<&str> {
        let messages = Wire::of(&self.path).messages(self.json());
        let recent = messages.iter().rev().take_while(|(role, _)| *role != "user");
        let count = recent.filter(|(role, _)| *role == "tool").count();
        let mut results = self.said_by("tool");
        results.split_off(results.len() - count)
    }

    pub fn tool_names(&self) -> Vec<&str> {
        let tools = self.json()["tools"].as_array().into_iter().flatten();
        tools.filter_map(|t| t.get("function").unwrap_or(t)["name"].as_str()).collect()
    }

    /// Lets a held reply go on.
    pub fn release(&self) {
        self.released.send_replace(true);
    }

    /// Waits until the client has left before the end of the reply.
    pub async fn hung_up(&self) {
        let mut abandoned = self.abandoned.subscribe();
        let waited = tokio::time::timeout(DEADLINE, abandoned.wait_for(|gone| *gone)).await;
        assert!(waited.is_ok(), "the model call was never hung up");
    }
}

async fn answer_subscriber(state: web::Data<State>, http: HttpRequest, body: Bytes) -> HttpResponse {
    match copilot::refusal(&http) {
        Some(refusal) => refusal,
        None => answer(state, http, body).await,
    }
}

async fn answer(state: web::Data<State>, http: HttpRequest, body: Bytes) -> HttpResponse {
    let request = Arc::new(Request {
        path: http.path().into(),
        body,
        port: http.peer_addr().map_or(0, |peer| peer.port()),
        headers: http.headers().clone(),
        json: OnceLock::new(),
        released: watch::Sender::default(),
        abandoned: watch::Sender::default(),
    });
    let reply = (state.script)(&request);
    if state.recording.load(Ordering::Relaxed) {
        state.requests.send_modify(|all| all.push(request.clone()));
    }
    reply.respond(request)
}
