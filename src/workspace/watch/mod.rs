//! Learns from the kernel which paths have changed, so that a scan can pass over the others.
//!
//! Only inotify is used. It queues an event before the call that caused it returns, so reading the queue to its
//! end gives every change made so far, with no thread, no waiting and no marker file. Other systems promise no
//! such order; there no folder gets a watch, and a folder without one is always looked at.
//!
//! No event tells of a write through a hard link in another folder, or through a memory mapping that is still open.

#[cfg(target_os = "linux")]
mod inotify;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

#[cfg(target_os = "linux")]
use inotify::read_events;
#[cfg(target_os = "linux")]
pub use inotify::{Watch, is_local};
#[cfg(not(target_os = "linux"))]
use unwatched::read_events;
#[cfg(not(target_os = "linux"))]
pub use unwatched::{Watch, is_local};

/// The paths that events have named, as a tree.
#[derive(Default)]
pub struct Changed {
    /// A folder that is named may be another one altogether, so nothing below it can be relied on.
    pub is_named: bool,
    pub below: HashMap<Box<[u8]>, Changed>,
}

#[derive(Default)]
struct Heard {
    changed: Changed,
    #[cfg(target_os = "linux")]
    names: usize,
}

/// Collects the events of one scanner's watches.
#[derive(Clone, Default)]
pub struct Listener(Arc<Mutex<Heard>>);

impl Listener {
    /// All that has changed since the last call.
    pub fn take(&self) -> Changed {
        read_events();
        std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner)).changed
    }
}

#[cfg(not(target_os = "linux"))]
mod unwatched {
    use std::path::Path;

    use super::Listener;
    use crate::run::FilePath;

    pub struct Watch;

    impl Watch {
        pub fn add(_: &Listener, _: &Path, _: &FilePath) -> Option<Self> {
            None
        }
    }

    pub fn is_local(_: &Path) -> bool {
        false
    }

    pub fn read_events() {}
}
