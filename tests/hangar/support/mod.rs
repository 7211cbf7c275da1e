//! What the stories stand on: the real binary in a scratch folder, a client for it, a fake model and a fake GitHub.

mod actors;
mod api;
mod browser;
pub mod cluster;
mod commands;
mod connections;
pub mod containers;
mod events;
pub mod github;
mod metrics;
pub mod model;
pub mod npm;
mod people;
pub mod process;
pub mod project;
pub mod publications;
pub mod python;
mod runtime;
mod server;
mod session;
mod site;
mod tap;
mod wait;
pub mod workers;

pub use api::{Answer, Api, text};
pub use browser::Browser;
pub use connections::CONNECTIONS;
pub use events::{Event, Events, deltas, stored_ids};
pub use github::GitHub;
pub use model::{Model, Reply};
pub use runtime::runtime_path;
pub use server::Hangar;
pub use session::Session;
pub use site::{PROVIDER_KEY, Site, TOKEN, obliging};
pub use tap::Tap;
pub use wait::{eventually, in_time, until};
