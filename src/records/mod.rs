//! What Hangar stores and shows, as plain data.

mod audit;
mod compaction;
mod event;
mod ids;
mod page;
mod session;
mod transcript;
mod turn;
mod usage;
mod wait;

pub use audit::*;
pub use compaction::*;
pub use event::*;
pub use ids::*;
pub use page::*;
pub use session::*;
pub use transcript::*;
pub use turn::*;
pub use usage::*;
pub use wait::*;
