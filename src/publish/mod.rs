//! Turning a checkout into a pull request.

pub mod guard;
