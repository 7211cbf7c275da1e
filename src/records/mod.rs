//! What Hangar stores and shows, as plain data.

mod attachment;
mod audit;
mod auth_profile;
mod checkout;
mod choices;
mod compaction;
mod event;
mod github;
mod ids;
mod offer;
mod page;
mod session;
mod transcript;
mod turn;
mod usage;
mod user;
mod wait;

pub use attachment::*;
pub use audit::*;
pub use auth_profile::*;
pub use checkout::*;
pub use choices::*;
pub use compaction::*;
pub use event::*;
pub use github::*;
pub use ids::*;
pub use offer::*;
pub use page::*;
pub use session::*;
pub use transcript::*;
pub use turn::*;
pub use usage::*;
pub use user::*;
pub use wait::*;
