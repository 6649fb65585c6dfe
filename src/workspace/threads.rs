//! The threads that read and write many files at once.

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use crate::problem::{Problem, Result};

/// The walk recurses, and a thread that waits takes on other folders, so stacks must be deep.
static THREADS: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> =
    LazyLock::new(|| ThreadPoolBuilder::new().stack_size(64 << 20).build());

/// Runs work that uses rayon.
pub fn in_parallel<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    THREADS.as_ref().map_err(Problem::internal)?.install(work)
}
