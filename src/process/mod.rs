//! Starting other programs, and making sure that all they start ends with them.

mod environment;
pub mod keeper;
mod kept;
pub mod sandbox;
pub mod table;

pub use environment::{Environment, WITHHELD};
pub use kept::{Kept, Launcher, describe_exit, end_leftovers};

/// Milliseconds since the Unix epoch.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// Runs work that blocks, such as a scan or a git command, away from the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> crate::problem::Result<T> + Send + 'static,
) -> crate::problem::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(crate::problem::Problem::internal)?
}
