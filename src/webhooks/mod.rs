//! Webhooks: telling the operator's endpoints of events, and working on what GitHub tells of.

pub mod delivery;
pub mod github;
