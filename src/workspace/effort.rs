//! Lets another thread watch and stop the copying of a large project.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::problem::{Problem, Result};

#[derive(Default)]
pub struct Effort {
    files: AtomicUsize,
    /// What this pass over the files does to them.
    verb: Mutex<&'static str>,
    is_cancelled: AtomicBool,
}

impl Effort {
    pub fn set_cancelled(&self, is_cancelled: bool) {
        self.is_cancelled.store(is_cancelled, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }

    pub fn describe(&self) -> String {
        let verb = *self.verb.lock().unwrap_or_else(PoisonError::into_inner);
        format!("Copying the project: {} {verb}", crate::text::count(self.files.load(Relaxed), "path"))
    }

    pub(super) fn begin_pass(&self, verb: &'static str) {
        *self.verb.lock().unwrap_or_else(PoisonError::into_inner) = verb;
        self.files.store(0, Relaxed);
    }

    pub(super) fn count_files(&self, count: usize) -> Result<()> {
        self.files.fetch_add(count, Relaxed);
        self.check()
    }

    /// Fails once the work has been stopped.
    pub(super) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Problem::new("it was stopped", "Resume the run to start again.")) } else { Ok(()) }
    }
}
