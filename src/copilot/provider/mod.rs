//! Calls to custom providers, for the proxy and for Hangar's own questions alike.

mod api;
mod ask;
mod reply;
mod upstream;

pub use api::Dialect;
pub use ask::{Piece, ask};
pub use reply::Reply;
pub use upstream::{Refusal, Upstream};
