//! Contains a run's programs, so that a rollback undoes all that they do. `docs/sandbox.md` says what is held.
//!
//! `survey` decides what the programs see, as a `Layout`. `linux` or `seatbelt` enforces that, in a process of its own.
//! The only ways out are `network` and `outside`, and both hand what they cannot decide to the run as a `Crossing`.

mod crossing;
mod enclosure;
mod entry;
mod hosts;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod network;
mod obstacles;
mod opening;
pub mod outside;
mod plan;
mod private;
pub mod remedy;
mod repository;
#[cfg(any(not(target_os = "linux"), test))]
mod seatbelt;
mod self_test;
mod survey;
mod variables;

pub use crossing::{Crossing, Origin, OutsideCall};
pub use enclosure::{Occupant, Sandbox, git_wrapper};
pub use entry::{Task, perform};
pub use obstacles::{Obstacle, private_work};
pub use opening::Opened;
pub use plan::limit_writes_by_mounts;
pub use self_test::self_test;
pub use survey::{Site, Survey};
