//! The life of one MCP server: started by the first turn that could use it, and again after a failure.

use std::cell::{Cell, OnceCell, RefCell};
use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout, timeout_at};

use super::link::Link;
use super::tool::McpTool;
use crate::config::{Config, McpServer};
use crate::tools::{Tool, TurnContext};

/// How long turns wait for a server's first start. It may take longer, and then joins a later turn.
const FIRST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MOST_TOOLS: usize = 2000;

type Attempt = Shared<LocalBoxFuture<'static, Result<Rc<Link>, Failure>>>;

#[derive(Clone)]
pub(super) struct Failure {
    pub why: String,
    retry_at: Instant,
}

pub struct Server {
    pub name: String,
    pub(super) settings: McpServer,
    /// The last list that it gave. It outlasts a failure, so that what the model sees holds still.
    tools: RefCell<Vec<Rc<dyn Tool>>>,
    attempt: RefCell<Option<Attempt>>,
    first: OnceCell<Instant>,
    /// How long to leave it alone after its next failure to start. Zero until one start has ended.
    pause: Cell<Duration>,
}

impl Server {
    pub fn new(name: &str, settings: &McpServer) -> Rc<Self> {
        let (name, settings) = (name.into(), settings.clone());
        let (tools, attempt, first, pause) = Default::default();
        Rc::new(Self { name, settings, tools, attempt, first, pause })
    }

    /// Whether this configuration has it, unchanged.
    pub fn is_in(&self, config: &Config) -> bool {
        config.mcp.servers.get(&self.name) == Some(&self.settings)
    }

    pub async fn tools(self: &Rc<Self>, turn: &TurnContext) -> Vec<Rc<dyn Tool>> {
        let attempt = self.link(turn);
        if self.pause.get().is_zero() {
            timeout_at(*self.first.get_or_init(Instant::now) + FIRST_WAIT, attempt).await.ok();
        } else if let Some(Ok(link)) = attempt.peek()
            && link.tools_changed()
        {
            let (server, link) = (self.clone(), link.clone());
            spawn_local(async move { timeout(server.request_patience(), server.list(&link)).await });
        }
        self.tools.borrow().clone()
    }

    /// The open connection, the start in progress, a recent failure, or else a new start.
    pub(super) fn link(self: &Rc<Self>, turn: &TurnContext) -> Attempt {
        let mut current = self.attempt.borrow_mut();
        current.take_if(|attempt| match attempt.peek() {
            Some(Ok(link)) => !link.is_open(),
            Some(Err(failure)) => failure.retry_at <= Instant::now(),
            None => false,
        });
        let start = || {
            let attempt = self.clone().start(turn.clone()).boxed_local().shared();
            // It goes on whether or not the turn that began it waits.
            spawn_local(attempt.clone().map(drop));
            attempt
        };
        current.get_or_insert_with(start).clone()
    }

    pub(super) fn request_patience(&self) -> Duration {
        milliseconds(self.settings.request_timeout_ms, 60_000)
    }

    async fn start(self: Rc<Self>, turn: TurnContext) -> Result<Rc<Link>, Failure> {
        let connect = async {
            let link = Link::open(&self.name, self.settings.endpoint()?, &turn).await?;
            self.list(&link).await.map(|()| Rc::new(link))
        };
        let patience = milliseconds(self.settings.connection_timeout_ms, 30_000);
        let outcome = timeout(patience, connect).await.unwrap_or_else(|_| Err(format!("no answer in {patience:?}")));
        let (pause, shortest) = (self.pause.get(), Duration::from_secs(1));
        self.pause.set(if outcome.is_ok() { shortest } else { (pause * 2).clamp(shortest, LONGEST_PAUSE) });
        outcome.map_err(|why| {
            let why = turn.secrets.mask(why);
            tracing::warn!(server = self.name, why, "an MCP server did not start");
            Failure { why, retry_at: Instant::now() + pause }
        })
    }

    async fn list(self: &Rc<Self>, link: &Link) -> Result<(), String> {
        let mut listed = link.list_tools().await?;
        if listed.len() > MOST_TOOLS {
            return Err(format!("it lists more than {MOST_TOOLS} tools"));
        }
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        listed.dedup_by(|a, b| a.name == b.name);
        self.tools.replace(listed.into_iter().map(|tool| Rc::new(McpTool::new(self, tool)) as _).collect());
        Ok(())
    }
}

fn milliseconds(setting: Option<NonZeroU32>, default: u32) -> Duration {
    Duration::from_millis(setting.map_or(default, NonZeroU32::get).into())
}
