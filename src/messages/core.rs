//! The handles that every actor and handler shares.

use std::sync::Arc;

use super::store::Db;
use crate::config::{Config, LiveConfig, StateDir};
use crate::exec::Sandboxes;
use crate::github::Github;
use crate::net::GuardedClient;
use crate::records::SessionId;
use crate::secret::Secrets;
use crate::streams::Streams;
use crate::vault::Vault;

/// What every part of the service can reach.
#[derive(Clone)]
pub struct Core {
    pub live_config: LiveConfig,
    pub state: StateDir,
    pub db: Db,
    pub github: Github,
    pub sandboxes: Sandboxes,
    pub streams: Streams,
    pub client: GuardedClient,
    pub secrets: Secrets,
    pub vault: Vault,
    pub duty: Duty,
    /// How a client on this machine reaches the listener.
    pub local_url: Arc<str>,
}

impl Core {
    /// The base of every link that Hangar hands out, with no slash at its end.
    pub fn public_url(&self) -> String {
        self.config().gateway.public_url.as_ref().map_or(&*self.local_url, |url| url.as_str()).into()
    }

    /// The session's page in the console.
    pub fn session_link(&self, session: &SessionId) -> String {
        format!("{}/#/sessions/{session}", self.public_url())
    }

    /// The configuration in force. Take it once for a piece of work, and keep it no longer: a reload replaces it.
    pub fn config(&self) -> Arc<Config> {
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
