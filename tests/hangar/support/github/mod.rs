//! A stateful GitHub on loopback: its web host at the root, and its API under `/api/v3`.
//!
//! The benchmark and the tour include this folder by path, so it stands alone. Each topic's file holds its part of
//! the `World`, its endpoints, and the methods of `GitHub` with which a story arranges it.

#![allow(dead_code, reason = "each target that includes this folder uses a part")]

mod accounts;
mod faults;
mod git;
mod issues;
mod lfs;
mod oauth;
mod pulls;
mod repositories;
mod threads;
mod wire;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{oneshot, watch};

#[allow(unused_imports, reason = "each target that includes this folder uses a part")]
pub use self::{
    faults::Fault,
    git::{git, try_git},
    oauth::{CLIENT_ID, is_poll, is_refresh},
    wire::{Pick, Request},
};

const DEADLINE: Duration = Duration::from_secs(60);

/// A running fake. It stops when dropped.
pub struct GitHub {
    state: Arc<State>,
    folder: TempDir,
    _stop: oneshot::Sender<()>,
}

struct State {
    world: Mutex<World>,
    faults: faults::Faults,
    requests: watch::Sender<Vec<Arc<Request>>>,
}

#[derive(Default)]
struct World {
    origin: String,
    /// How far its clock is ahead of the real one.
    ahead: Duration,
    accounts: accounts::Accounts,
    oauth: oauth::OAuth,
    repositories: repositories::Repositories,
    /// Each former name, and the present one.
    renames: BTreeMap<String, String>,
}

impl World {
    fn now(&self) -> Timestamp {
        Timestamp::now() + self.ahead
    }

    fn route(&mut self, request: &Request) -> HttpResponse {
        if request.header("user-agent").is_none() {
            return wire::error(403, "Request forbidden by administrative rules: it has no User-Agent header.");
        }
        let segments: Vec<_> = request.path.split('/').skip(1).collect();
        if !request.is_api {
            return match (request.method.as_str(), &segments[..]) {
                ("POST", ["login", "device", "code"]) => self.begin_device_flow(request),
                ("POST", ["login", "oauth", "access_token"]) => self.grant_token(request),
                (_, [owner, name, rest @ ..]) => self.serve_git(request, owner, name, &rest.join("/")),
                _ => wire::not_found(),
            };
        }
        // A bad token is refused even where none is needed.
        let viewer = match request.token().map(|token| self.authenticate(token)) {
            Some(None) => return wire::error(401, "Bad credentials"),
            viewer => viewer.flatten(),
        };
        let segments = match self.follow_rename(viewer.as_ref(), request, &segments) {
            Ok(path) => path,
            Err(redirect) => return *redirect,
        };
        let segments: Vec<_> = segments.split('/').collect();
        let mut response = match (request.method.as_str(), &segments[..], viewer.as_ref()) {
            ("GET", ["repos", owner, name], viewer) => self.show_repository(viewer, owner, name),
            ("GET", ["repos", owner, name, "issues", number], viewer) => self.show_issue(viewer, owner, name, number),
            ("GET", ["search", "repositories"], viewer) => self.search_repositories(viewer, request),
            (_, _, None) => wire::error(401, "Requires authentication"),
            ("GET", [""] | [], _) => HttpResponse::Ok().json(json!({})),
            ("GET", ["user"], Some(viewer)) => self.show_user(viewer),
            ("GET", ["user", "repos"], Some(viewer)) => self.list_repositories(viewer, request),
            ("POST", ["graphql"], Some(viewer)) => self.serve_graphql(viewer, request),
            (_, ["repos", owner, name, rest @ ..], Some(viewer)) => match self.repository(Some(viewer), owner, name) {
                Some(repository) => {
                    let name = repository.full_name.clone();
                    self.serve_threads(viewer, &name, rest, request)
                        .unwrap_or_else(|| self.serve_pulls(viewer, &name, rest, request))
                }
                None => wire::not_found(),
            },
            _ => wire::not_found(),
        };
        viewer.inspect(|viewer| viewer.describe(response.headers_mut()));
        response
    }
}

impl GitHub {
    pub fn start() -> Self {
        let folder = TempDir::with_prefix("github-").unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let socket = UnixListener::bind(folder.path().join("socket")).unwrap();
        let world = World { origin: format!("http://{}", listener.local_addr().unwrap()), ..World::default() };
        let state = Arc::new(State { world: world.into(), faults: Default::default(), requests: Default::default() });
        let (stop, stopped) = oneshot::channel();
        let data = web::Data::from(state.clone());
        let app = move || {
            App::new()
                .app_data(data.clone())
                .app_data(web::PayloadConfig::new(256 << 20))
                .default_service(web::to(answer))
        };
        std::thread::spawn(move || {
            actix_web::rt::System::new().block_on(async {
                let server = HttpServer::new(app).workers(1).shutdown_timeout(0);
                // Its one thread runs git too, so a crowd can wait for longer than actix would.
                let server = server.client_request_timeout(Duration::ZERO).keep_alive(Duration::from_secs(600));
                let server = server.shutdown_signal(async { stopped.await.unwrap_or_default() });
                server.listen(listener)?.listen_uds(socket)?.run().await
            })
        });
        Self { state, folder, _stop: stop }
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.state.world.lock()
    }

    pub fn origin(&self) -> String {
        self.world().origin.clone()
    }

    /// The value for `gateway.github.endpoints`.
    pub fn endpoints(&self) -> Value {
        json!({ "web": self.origin(), "api": self.origin() + wire::API })
    }

    /// The value for gh's `http_unix_socket`, with which it takes this for github.com.
    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// Moves GitHub's clock, and not Hangar's.
    pub fn advance(&self, by: Duration) {
        self.world().ahead += by;
    }

    /// The matching requests so far, oldest first.
    pub fn requests(&self, pick: impl Pick) -> Vec<Arc<Request>> {
        self.state.requests.borrow().iter().filter(|request| pick.picks(request)).cloned().collect()
    }

    /// Waits for the matching request at `index`, counting from 0. Unless a fault kept it, it has taken effect.
    pub async fn request(&self, pick: impl Pick, index: usize) -> Arc<Request> {
        let find = |all: &[Arc<Request>]| all.iter().filter(|request| pick.picks(request)).nth(index).cloned();
        let mut requests = self.state.requests.subscribe();
        tokio::time::timeout(DEADLINE, requests.wait_for(|all| find(all).is_some())).await.ok();
        let all = self.requests("*");
        let lines: Vec<_> = all.iter().map(|request| request.line()).collect();
        find(&all).unwrap_or_else(|| panic!("GitHub got no such request {index} among {lines:?}"))
    }
}

async fn answer(state: web::Data<State>, http: HttpRequest, body: Bytes) -> HttpResponse {
    let request = Arc::new(Request::read(&http, body));
    let act = || state.world.lock().route(&request);
    let log = || state.requests.send_modify(|all| all.push(request.clone()));
    state.faults.around(&request, act, log).await
}
