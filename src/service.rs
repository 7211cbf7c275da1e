//! The root of the supervision tree: starts the actors and the listeners, and stops them in order.

use std::cell::OnceCell;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::rc::Rc;
use std::sync::Arc;

use actix_web::dev::ServerHandle;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::access::OwnerToken;
use crate::actors::broker::ApprovalBroker;
use crate::actors::courier::WebhookCourier;
use crate::actors::credentials;
use crate::actors::errands::ErrandRunner;
use crate::actors::housekeeper::Housekeeper;
use crate::actors::mirror::TranscriptMirror;
use crate::actors::pool::ClientPool;
use crate::actors::publisher::PublishCoordinator;
use crate::actors::refresher::TokenRefresher;
use crate::actors::registry::SessionRegistry;
use crate::actors::session::{Services, Slots};
use crate::actors::store::Store;
use crate::actors::supervisor::{Node, supervise};
use crate::actors::workers::WorkerPool;
use crate::config::{Config, LiveConfig, StateDir, StateLock};
use crate::copilot::auth::TOKEN_VARIABLES;
use crate::copilot::proxy::Proxy;
use crate::error::{Code, OrProblem, Result};
use crate::exec::Sandboxes;
use crate::github::{self, Github};
use crate::messages::registry::RegistryMailbox;
use crate::messages::store::{Commit, Db};
use crate::messages::{Core, Duty};
use crate::net::GuardedClient;
use crate::secret::{Secret, Secrets};
use crate::streams::Streams;
use crate::tools::Toolbox;
use crate::vault::Vault;
use crate::{files, http, store, workers};

pub struct Service {
    pub url: String,
    pub token: OwnerToken,
    pub core: Core,
    pub(crate) toolbox: Rc<Toolbox>,
    root: Arc<Node>,
    workers: Arc<Node>,
    slots: Slots,
    draining: CancellationToken,
    api: ServerHandle,
    proxy: ServerHandle,
    _lock: StateLock,
}

impl Service {
    /// Must be called inside an actix system, whose thread then runs the actors.
    pub fn start(config: Config, state: StateDir, listen: &str, duty: Duty) -> Result<Self> {
        let lock = state.lock()?;
        // A crash leaves the last one behind.
        std::fs::remove_file(state.url_file()).ok();
        workers::transfer::settle_all(&state);
        let live_config = LiveConfig::from(config);
        let (config, toolbox) = (live_config.now(), Rc::new(Toolbox::new(&live_config, &state)?));
        let token = OwnerToken::find_or_create(&state.token_file())?;
        let (writer, readers) = store::open(&state.database(), config.limits.database_bytes)?;
        let doing = format!("cannot listen on {listen}");
        let listener = TcpListener::bind(listen).or_problem(Code::ListenFailed, &doing)?;
        let address = listener.local_addr().or_problem(Code::ListenFailed, &doing)?;
        let url = state.note_listener(address).map(|()| local_url(address))?;
        let client = GuardedClient::default();
        let (proxy, proxy_server) = Proxy::bind(client.clone())?;
        let secrets = Secrets::default();
        config.secrets().chain([&token.0]).for_each(|secret| secrets.add(secret));
        TOKEN_VARIABLES.into_iter().filter_map(Secret::from_env).for_each(|secret| secrets.add(&secret));
        let metrics_token = Secret::from_env("HANGAR_METRICS_TOKEN").inspect(|token| secrets.add(token));
        let vault = Vault::load(&state.secret_key_file(), secrets.clone())?;
        credentials::mask_stored(writer.connection(), &vault)?;
        let connections = store::connections::all(writer.connection())?;
        raise_descriptor_limit();

        let (root, streams) = (Node::root(), Streams::default());
        let (writer, store_streams) =
            (Arc::new(Mutex::new(writer.with_webhooks_of(live_config.clone()))), streams.clone());
        let store = supervise(&root, None, move |_| Store::new(writer.clone(), store_streams.clone()));
        let db = Db { store: Arc::new(store), readers };
        let store = db.store.clone();
        let setup = github::Setup {
            config: live_config.clone(),
            state: state.clone(),
            client: client.clone(),
            vault: vault.clone(),
            secrets: secrets.clone(),
            commit: Box::new(move |job| store.post(Commit(job), None)),
            clock: Box::new(jiff::Timestamp::now),
            environment: Box::new(Secret::from_env),
        };
        let github = Github::load(setup, connections);
        let core = Core {
            live_config,
            github: github.clone(),
            sandboxes: Sandboxes::new(state.clone()),
            state,
            db: db.clone(),
            streams,
            client,
            secrets,
            vault,
            duty,
            local_url: url.as_str().into(),
        };
        let mirror = Arc::new(supervise(&root, None, move |_| TranscriptMirror::new(db.clone())));
        let db = core.db.clone();
        let broker = Arc::new(supervise(&root, None, move |_| ApprovalBroker::new(db.clone())));
        if duty != Duty::OnlyRequests {
            supervise(&root, None, move |_| TokenRefresher(github.clone()));
            actix::spawn(core.sandboxes.clone().remove_orphans(core.config()));
        }
        let pool = Arc::new(supervise(&root, None, ClientPool::factory(core.clone())));
        let workers = Arc::new(supervise(&root, None, WorkerPool::factory(core.clone())));
        let slots = Slots::new(&core.config().limits);
        let own_registry = Rc::<OnceCell<Arc<dyn RegistryMailbox>>>::default();
        let (its_core, its_registry) = (core.clone(), own_registry.clone());
        let publisher =
            supervise(&root, None, move |_| PublishCoordinator::new(its_core.clone(), its_registry.clone()));
        let publisher = Arc::new(publisher);
        let services = Services {
            broker: broker.clone(),
            publisher: publisher.clone(),
            registry: own_registry.clone(),
            toolbox: toolbox.clone(),
            core: core.clone(),
            mirror: mirror.clone(),
            pool: pool.clone(),
            workers: workers.clone(),
            proxy,
            slots: slots.clone(),
        };
        let registry = Arc::new(supervise(&root, None, SessionRegistry::factory(services)));
        own_registry.get_or_init(|| registry.clone());
        if duty == Duty::Everything {
            supervise(&root, None, Housekeeper::factory(core.clone(), registry.clone()));
            let (courier, runner, registry) = (core.clone(), core.clone(), registry.clone());
            supervise(&root, None, move |_| WebhookCourier(courier.clone()));
            supervise(&root, None, move |_| ErrandRunner::new(runner.clone(), registry.clone()));
        }

        let draining = CancellationToken::new();
        let app = http::App {
            broker,
            publisher,
            core: core.clone(),
            registry,
            mirror,
            pool,
            workers: workers.clone(),
            tree: root.clone(),
            owner: token.clone(),
            metrics_token,
            owner_signed_in: Default::default(),
            rates: Default::default(),
            draining: draining.clone(),
            unanswered: Default::default(),
        };
        let api_server = http::server(app, listener).or_problem(Code::ListenFailed, &doing)?;
        let (api, proxy) = (api_server.handle(), proxy_server.handle());
        actix::spawn(api_server);
        actix::spawn(proxy_server);
        files::replace_private_file(&core.state.url_file(), url.as_bytes())?;
        Ok(Self {
            url,
            token,
            core,
            toolbox,
            root,
            workers: workers.node.clone(),
            slots,
            draining,
            api,
            proxy,
            _lock: lock,
        })
    }

    /// Resolves if an actor that the service cannot do without has spent its restart budget.
    pub async fn failed(&self) {
        self.root.failed.cancelled().await;
    }

    /// Takes no new work, lets running turns finish until `grace` resolves, and stops. Queued turns wait for the next start.
    pub async fn stop(self, grace: impl Future) {
        self.draining.cancel();
        self.slots.drain(grace).await;
        crate::tools::hooks::finish_observing().await;
        self.core.github.stop().await;
        self.core.streams.close();
        // Their connections would hold the listener open.
        self.workers.stop.cancel();
        self.api.stop(true).await;
        self.core.db.flush().await.ok();
        self.root.stop_children().await;
        self.core.sandboxes.stop().await;
        self.proxy.stop(false).await;
        std::fs::remove_file(self.core.state.url_file()).ok();
    }
}

/// How a client on this machine reaches a listener.
fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}

/// Each loaded session costs the runtime four descriptors, and each streaming turn costs Hangar three.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(65_536);
    if limit.current.is_some_and(|current| current < wanted) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).ok();
    }
}
