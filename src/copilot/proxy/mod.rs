//! The loopback proxy between the runtime and custom providers.
//!
//! The runtime knows only an unguessable route on this server, open while its session has a turn running. The
//! provider's URL, key and headers stay in Hangar.

mod forward;

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::{App, HttpServer, web};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::provider::Upstream;
use crate::config::Provider;
use crate::error::{Code, OrProblem, Problem, Result};
use crate::net::GuardedClient;
use crate::secret::Secret;

/// A request holds the whole conversation, with its images.
const LARGEST_REQUEST: usize = 128 << 20;

#[derive(Clone)]
pub struct Proxy {
    origin: String,
    routes: Arc<Mutex<HashMap<String, Arc<Route>>>>,
    client: GuardedClient,
}

struct Route {
    upstream: Upstream,
    fault: watch::Sender<Option<Fault>>,
    closed: CancellationToken,
}

/// How the latest call to a provider failed.
#[derive(Clone)]
enum Fault {
    /// No retry can pass, or the retries are spent, so the turn need not sit through the runtime's.
    Lasting(Problem),
    /// The provider objected to the request. The runtime may mend it, as by compacting a prompt that is too long.
    Objection(Problem),
    /// The reply began, and did not end well.
    Broken(Problem),
}

impl Proxy {
    /// The caller runs the server.
    pub fn bind(client: GuardedClient) -> Result<(Self, Server)> {
        let bind = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let proxy = Self { origin: format!("http://{}", listener.local_addr()?), routes: Arc::default(), client };
            let shared = web::Data::new(proxy.clone());
            let server = HttpServer::new(move || {
                App::new().app_data(shared.clone()).route("/{route}/{path:.*}", web::post().to(forward::forward))
            });
            // The runtime reuses connections, and must never find that one has just been closed for being idle.
            let server = server
                .workers(1)
                .keep_alive(actix_web::http::KeepAlive::Os)
                .tcp_nodelay(true)
                .h1_allow_half_closed(false);
            std::io::Result::Ok((proxy, server.disable_signals().listen(listener)?.run()))
        };
        bind().or_problem(Code::ListenFailed, "cannot start the provider proxy")
    }

    pub fn open(&self, name: Secret, provider_id: &str, provider: &Arc<Provider>) -> OpenRoute {
        let (fault, faults) = watch::channel(None);
        let closed = CancellationToken::new();
        let route = Route { upstream: Upstream::new(provider_id, provider), fault, closed: closed.clone() };
        self.routes.lock().insert(name.expose().into(), route.into());
        OpenRoute {
            url: format!("{}/{}", self.origin, name.expose()),
            name,
            proxy: self.clone(),
            faults,
            _close: closed.drop_guard(),
        }
    }
}

/// Dropping it closes the route, and cuts any call that is still using it.
pub struct OpenRoute {
    pub url: String,
    name: Secret,
    proxy: Proxy,
    faults: watch::Receiver<Option<Fault>>,
    _close: DropGuard,
}

impl OpenRoute {
    /// Resolves when a call has failed in a way that no retry can mend.
    pub async fn lasting_fault(&mut self) -> Option<Problem> {
        self.faults.wait_for(|fault| matches!(fault, Some(Fault::Lasting(_)))).await.ok()?;
        self.last_fault()
    }

    pub fn last_fault(&self) -> Option<Problem> {
        self.faults
            .borrow()
            .clone()
            .map(|(Fault::Lasting(problem) | Fault::Objection(problem) | Fault::Broken(problem))| problem)
    }
}

impl Drop for OpenRoute {
    fn drop(&mut self) {
        self.proxy.routes.lock().remove(self.name.expose());
    }
}
