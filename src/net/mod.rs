//! Outbound HTTP to addresses that a person or a model chose.

mod client;
mod guard;

pub use client::{GuardedClient, MOST_REDIRECTS, Outbound, body_past, redirection, retry_after};
pub use guard::Reach;
