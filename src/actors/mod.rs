//! The actors, which own ordering, lifetimes and supervision. The decisions are made in the modules below them.

pub mod broker;
pub mod courier;
mod creation;
pub mod credentials;
pub mod errands;
pub mod housekeeper;
pub mod mirror;
pub mod pool;
pub mod publisher;
pub mod refresher;
pub mod registry;
pub mod session;
pub mod store;
pub mod supervisor;
mod temporary;
pub mod workers;
