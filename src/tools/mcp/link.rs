//! One connection to an MCP server, over a program's pipes or HTTP. Dropping it ends the program.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use rmcp::model::{self, ClientConfig, ClientRequest, ClientResult, ServerNotification, ServerRequest};
use rmcp::service::{NotificationContext, RequestContext, RunningService, serve_client_with_ct};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use rmcp::{ErrorData, Peer, RoleClient, Service, ServiceError};
use tokio::io::AsyncRead;
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::config::Endpoint;
use crate::error::root_cause;
use crate::tools::TurnContext;
use crate::tools::program::{self, Started};

/// What a server may send between one request and the next before it counts as flooding.
const ALLOWANCE: usize = 32 << 20;
/// Parsing a message costs more than its bytes.
const MESSAGE_COST: usize = 2 << 10;
const PING_PATIENCE: Duration = Duration::from_secs(2);
const MOST_PAGES: usize = 32;

pub struct Link {
    service: RunningService<RoleClient, Listener>,
    _close: DropGuard,
}

/// Hears what a server says unasked.
#[derive(Clone, Default)]
struct Listener {
    spent: Arc<AtomicUsize>,
    tools_changed: Arc<AtomicBool>,
    closed: CancellationToken,
}

impl Link {
    pub async fn open(name: &str, endpoint: Endpoint<'_>, turn: &TurnContext) -> Result<Self, String> {
        let listener = Listener::default();
        let closed = listener.closed.clone();
        let _close = closed.clone().drop_guard();
        let service = match endpoint {
            Endpoint::Program(settings) => {
                let Started { child, stdin, stdout, stderr } = program::start(settings, turn).await?;
                let (server, secrets, stderr) = (name.to_owned(), turn.secrets.clone(), listener.metered(stderr));
                tokio::spawn(async move {
                    let stderr = program::complaint(stderr, &secrets).await;
                    tracing::info!(server, stderr, "an MCP server ended");
                });
                tokio::spawn(keep(child, closed.clone()));
                serve_client_with_ct(listener.clone(), (listener.metered(stdout), stdin), closed).await
            }
            Endpoint::Remote(remote) => {
                let client = turn.client.client_for(remote.url, remote.into()).await;
                let client = client.map_err(|problem| problem.detail)?.clone();
                let headers = remote.header_map()?.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
                let config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str()).custom_headers(headers);
                let transport = StreamableHttpClientTransport::with_client(client, config);
                serve_client_with_ct(listener.clone(), transport, closed).await
            }
        };
        Ok(Self { service: service.map_err(|error| listener.explain(&error))?, _close })
    }

    /// For one request.
    pub fn peer(&self) -> &Peer<RoleClient> {
        self.service.service().spent.store(0, Relaxed);
        self.service.peer()
    }

    pub async fn list_tools(&self) -> Result<Vec<model::Tool>, String> {
        let listed = self.peer().list_all_tools_with_max_pages(MOST_PAGES).await;
        listed.map(|list| list.items).map_err(|error| self.explain(&error))
    }

    pub fn explain(&self, error: &ServiceError) -> String {
        self.service.service().explain(error)
    }

    pub fn is_open(&self) -> bool {
        !self.service.service().closed.is_cancelled() && !self.service.is_transport_closed()
    }

    /// Whether the server has announced a new list of tools since this was last asked.
    pub fn tools_changed(&self) -> bool {
        self.service.service().tools_changed.swap(false, Relaxed)
    }

    /// One failed call must not cost other sessions theirs, so only a server that ignores a ping is dropped.
    pub async fn close_if_silent(&self) {
        let ping = self.peer().send_request(ClientRequest::PingRequest(Default::default()));
        if !matches!(timeout(PING_PATIENCE, ping).await, Ok(Ok(_) | Err(ServiceError::McpError(_)))) {
            self.service.service().closed.cancel();
        }
    }
}

/// Holds a program until it exits or its connection closes.
async fn keep(mut child: crate::child::OwnedChild, closed: CancellationToken) {
    closed.run_until_cancelled(child.child.wait()).await;
}

impl Listener {
    /// Closes the connection, and returns false, once the allowance is spent.
    fn admits(&self, cost: usize) -> bool {
        if self.spent.fetch_add(cost, Relaxed) + cost > ALLOWANCE {
            self.closed.cancel();
        }
        self.spent.load(Relaxed) <= ALLOWANCE
    }

    fn metered<R: AsyncRead + Send + Unpin>(&self, pipe: R) -> impl AsyncRead + Send + Unpin + use<R> {
        let listener = self.clone();
        let cost = |chunk: &bytes::Bytes| chunk.len() + memchr::memchr_iter(b'\n', chunk).count() * MESSAGE_COST;
        let chunks = ReaderStream::new(pipe);
        StreamReader::new(chunks.take_while(move |chunk| ready(listener.admits(chunk.as_ref().map_or(0, cost)))))
    }

    fn explain(&self, error: &(dyn std::error::Error + 'static)) -> String {
        match self.spent.load(Relaxed) > ALLOWANCE {
            true => "it sent too much, and was stopped".into(),
            false => root_cause(error).to_string(),
        }
    }
}

impl Service<RoleClient> for Listener {
    /// Hangar offers a server nothing, and gives the library's own refusals.
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        self.admits(MESSAGE_COST);
        ().handle_request(request, context).await
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _context: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        self.admits(MESSAGE_COST);
        if let ServerNotification::ToolListChangedNotification(_) = notification {
            self.tools_changed.store(true, Relaxed);
        }
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(Default::default(), model::Implementation::new("hangar", env!("CARGO_PKG_VERSION")))
    }
}
