//! What every way of starting a worker has in common. A launcher only starts and removes: the worker dials back.

mod command;
mod envelope;
mod kubernetes;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::envelope::Envelope;
use crate::config::{StateDir, WorkerProfile};
use crate::error::{Code, Result};

#[async_trait(?Send)]
pub trait WorkerLauncher {
    /// Has `hangar worker` run once, with the envelope. It returns without waiting for the worker to dial in.
    ///
    /// `name` is unique to the session and epoch, and is a valid DNS label.
    async fn start(&self, name: &str, envelope: &Envelope) -> Result<Box<dyn Launched>>;

    /// Removes what this Hangar started for the profile and no longer holds, as after a crash. It is called at the
    /// start and then now and again. `is_held` takes a name, and must be asked after the listing.
    async fn remove_orphans(&self, is_held: &dyn for<'a> Fn(&'a str) -> bool) -> Result<()>;
}

/// Dropping it removes nothing: a worker ends by itself when its connection does, and what it leaves is an orphan.
#[async_trait(?Send)]
pub trait Launched {
    /// Resolves when the worker has ended, or can never start, with the cause in words for a person.
    /// It may be cancelled, and is not called again once it has resolved.
    async fn gone(&mut self) -> String;

    /// Called once the connection has been closed, whether or not the worker has gone.
    async fn remove(self: Box<Self>) -> Result<()>;
}

/// The launcher that a profile names.
pub fn of(name: &str, profile: &Arc<WorkerProfile>, state: &StateDir) -> Result<Box<dyn WorkerLauncher>> {
    match (profile.command.clone(), profile.kubernetes.clone()) {
        (Some(words), _) => Ok(Box::new(command::CommandLauncher { words, env: profile.env.clone() })),
        (_, Some(settings)) => {
            let (profile_name, profile, state) = (name.into(), profile.clone(), state.clone());
            Ok(Box::new(kubernetes::KubernetesLauncher { profile_name, profile, settings, state }))
        }
        _ => Err(Code::ConfigInvalid.because(format!("the worker profile {name} has no launcher"))),
    }
}
