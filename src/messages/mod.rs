//! Every typed message and its reply, in a file for each actor.
//!
//! Each file ends with that actor's mailbox: a trait for "accepts all of these". Callers hold the trait, so nothing but
//! the service's root names an actor's type.

pub mod broker;
mod mailbox;
pub mod mirror;
pub mod pool;
pub mod publisher;
pub mod registry;
pub mod session;
pub mod store;
pub mod supervisor;
pub mod workers;

pub(crate) use mailbox::mailbox;
pub use mailbox::{Accepts, Ask, Reply};

/// What every part of the service can reach.
#[derive(Clone)]
pub struct Core {
    pub live_config: crate::config::LiveConfig,
    pub state: crate::config::StateDir,
    pub db: store::Db,
    pub github: crate::github::Github,
    pub sandboxes: crate::exec::Sandboxes,
    pub streams: crate::streams::Streams,
    pub client: crate::net::GuardedClient,
    pub secrets: crate::secret::Secrets,
    pub vault: crate::vault::Vault,
    pub duty: Duty,
    /// How a client on this machine reaches the listener.
    pub local_url: std::sync::Arc<str>,
}

impl Core {
    /// The base of every link that Hangar hands out, with no slash at its end.
    pub fn public_url(&self) -> String {
        self.config().gateway.public_url.as_ref().map_or(&*self.local_url, |url| url.as_str()).into()
    }

    /// The session's page in the console.
    pub fn session_link(&self, session: &crate::records::SessionId) -> String {
        format!("{}/#/sessions/{session}", self.public_url())
    }

    /// The configuration in force. Take it once for a piece of work, and keep it no longer: a reload replaces it.
    pub fn config(&self) -> std::sync::Arc<crate::config::Config> {
        self.live_config.now()
    }
}

/// What a service does of its own accord.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    Everything,
    /// It runs one command's turns, and keeps their tokens fresh. What other sessions have queued waits for a server.
    OneConversation,
    /// It lasts for one command, so it begins nothing that it might have to cut short.
    OnlyRequests,
}
