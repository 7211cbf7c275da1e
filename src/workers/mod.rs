//! The gateway's side of workers: starting one, speaking to it, and keeping its files and the session's the same.
//!
//! The session's workspace on the gateway is always the last one that was accepted. A worker has a copy, and is not
//! trusted: it speaks only to answer, and every answer is bounded and checked.

mod commands;
mod exchange;
pub mod launcher;
mod link;
pub mod protocol;
mod seat;
pub mod transfer;
mod worker;

pub use commands::OnWorker;
pub use exchange::settle;
pub use link::{Link, Socket};
pub use seat::{Seat, Supply};
pub use worker::{Lease, Worker};
