//! Runs on other machines. Each has a mirror in this journal, so clients see one supervisor.
//!
//! A link carries the host's records here and the user's orders there. Files travel as stored objects.

mod guests;
mod link;
mod links;
mod mirror_task;
mod mirrors;
mod packing;
mod requests;
mod transfer;
mod wire;

pub use guests::answer;
pub use links::Hosts;
pub use requests::{forward, start};
pub use wire::command_of;
