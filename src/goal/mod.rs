//! Verifying a goal outside the agent, and deciding what to do when it is not met.

mod checks;
mod controller;

pub use checks::{CheckRun, run_checks};
pub use controller::{Controller, Next};
