//! The REST API. Handlers translate between HTTP and messages, and decide nothing.

mod approvals;
mod auth;
mod auth_profiles;
mod authenticate;
mod checkouts;
mod console;
mod conversation;
mod downloads;
mod events;
mod github;
mod observe;
mod openai;
mod openapi;
mod operations;
mod previews;
mod problem;
mod providers;
mod publications;
mod rates;
mod request;
mod sandboxes;
mod sessions;
mod table;
mod transcript;
mod turns;
mod usage;
mod users;
mod webhooks;
mod workers;

use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::middleware::from_fn;
use actix_web::{HttpServer, web};
use tokio_util::sync::CancellationToken;

use self::table::Table;
use crate::access::OwnerToken;
use crate::messages::Core;
use crate::messages::broker::BrokerMailbox;
use crate::messages::mirror::MirrorMailbox;
use crate::messages::pool::PoolMailbox;
use crate::messages::publisher::PublisherMailbox;
use crate::messages::registry::RegistryMailbox;
use crate::messages::supervisor::Tree;
use crate::messages::workers::WorkersMailbox;

/// The service, as the handlers see it.
pub struct App {
    pub core: Core,
    pub registry: Arc<dyn RegistryMailbox>,
    pub mirror: Arc<dyn MirrorMailbox>,
    pub broker: Arc<dyn BrokerMailbox>,
    pub publisher: Arc<dyn PublisherMailbox>,
    pub pool: Arc<dyn PoolMailbox>,
    pub workers: Arc<dyn WorkersMailbox>,
    pub tree: Arc<dyn Tree>,
    pub owner: OwnerToken,
    /// Opens `/metrics`, and nothing else.
    pub metrics_token: Option<crate::secret::Secret>,
    /// When the audit log last got a sign-in of the owner's, who has no row to note it in.
    pub owner_signed_in: parking_lot::Mutex<Option<jiff::Timestamp>>,
    pub rates: rates::Rates,
    pub draining: CancellationToken,
    pub unanswered: openai::Unanswered,
}

type Hangar = web::Data<App>;

/// Every handler. A path is tried against them in this order, so the busiest come first.
fn routes(table: &mut Table) {
    let groups = [
        turns::routes,
        openai::routes,
        sessions::routes,
        transcript::routes,
        approvals::routes,
        publications::routes,
        conversation::routes,
        checkouts::routes,
        users::routes,
        sandboxes::routes,
        webhooks::routes,
        operations::routes,
        github::routes,
        previews::routes,
        auth_profiles::routes,
    ];
    groups.iter().for_each(|group| group(table));
    table.add(events::stream_events).add(usage::sum_usage).add(providers::list_providers).add(downloads::download_file);
}

pub fn server(app: App, listener: TcpListener) -> std::io::Result<Server> {
    let app = web::Data::new(app);
    let server = HttpServer::new(move || {
        actix_web::App::new()
            .app_data(app.clone())
            .configure(request::explain_bad_input)
            .configure(|config| routes(&mut Table::Served(config)))
            .configure(openapi::routes)
            .configure(console::routes)
            .configure(workers::routes)
            .default_service(web::to(openapi::no_such_route))
            .wrap(from_fn(authenticate::authenticate))
            .wrap(from_fn(observe::observe))
    });
    // Handlers only wait on actors, so a few threads are plenty. Without half-closed connections, a reader that has gone is noticed at once.
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2).min(4));
    let server = server
        .workers(workers)
        .tcp_nodelay(true)
        .h1_allow_half_closed(false)
        .keep_alive(std::time::Duration::from_secs(120));
    Ok(server.shutdown_timeout(2).disable_signals().listen(listener)?.run())
}
