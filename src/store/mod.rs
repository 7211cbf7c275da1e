//! The only place with SQL. Each submodule is plain functions over a connection (reads) or a [`Tx`] (writes).

pub mod attachments;
pub mod audit;
pub mod auth_profiles;
pub mod bindings;
pub mod calls;
mod columns;
pub mod connections;
mod database;
pub mod deliveries;
pub mod errands;
pub mod events;
pub mod families;
mod idempotency;
pub mod offline;
pub mod overview;
mod paging;
pub mod passes;
pub mod promises;
pub mod publications;
pub mod rules;
pub mod search;
pub mod sessions;
pub mod transcript;
pub mod turns;
pub mod usage;
pub mod users;
pub mod waits;
pub mod workers;
mod writer;

pub use database::{Readers, open};
pub use idempotency::Created;
pub use rusqlite::Connection;
pub use writer::{Job, Tx, Writer};
