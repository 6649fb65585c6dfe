//! Runs on other machines and in pods. Each is in this journal too, so clients see one supervisor.
//!
//! A link carries the host's records and checkpoints here, and the user's orders there. Since nothing but its programs
//! is only on the host, a run can come home at any time, and be handed to a host again.

mod copies;
mod departure;
mod guests;
mod hosted;
mod link;
mod links;
mod mirrored;
mod mirrors;
mod packing;
mod pods;
mod receiving;
mod requests;
mod reservation;
mod transfer;
mod wire;

pub use guests::answer;
pub use hosted::serve_runs;
pub use links::Hosts;
pub use pods::collect_pods;
pub use requests::{begins_here, forward, start};
