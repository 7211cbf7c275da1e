//! Every typed message and its reply, in a file for each actor.
//!
//! Each file ends with that actor's mailbox: a trait for "accepts all of these". Callers hold the trait, so nothing but
//! the service's root names an actor's type.

pub mod broker;
mod core;
mod mailbox;
pub mod mirror;
pub mod pool;
pub mod publisher;
pub mod registry;
pub mod session;
pub mod store;
pub mod supervisor;
pub mod workers;

pub use self::core::{Core, Duty};
pub(crate) use mailbox::mailbox;
pub use mailbox::{Accepts, Ask, Reply};
