//! What Hangar stores and shows, as plain data.

mod audit;
mod event;
mod ids;
mod page;
mod session;
mod transcript;
mod turn;
mod wait;

pub use audit::*;
pub use event::*;
pub use ids::*;
pub use page::*;
pub use session::*;
pub use transcript::*;
pub use turn::*;
pub use wait::*;
