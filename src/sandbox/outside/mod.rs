//! Running an approved command outside the sandbox.
//!
//! For the step, a `shim` stands in front of the program on PATH. It hands its words and its streams to the `server` in
//! the supervisor, which runs the real program. So the agent gets the result as usual, and the rest of its command
//! line stays contained.

pub(super) mod descriptors;
pub(super) mod server;
mod shim;

pub use shim::Shim;
pub(super) use shim::Shims;
