//! Learns from the kernel which paths have changed, so that a scan can pass over the others.
//!
//! Only inotify is used. It queues an event before the call that caused it returns, so reading the queue to its
//! end gives every change made so far, with no thread, no waiting and no marker file. Other systems promise no
//! such order; there no folder gets a watch, and a folder without one is always looked at.
//!
//! No event tells of a write through a hard link in another folder, or through a memory mapping that is still open.

mod changed;
#[cfg(target_os = "linux")]
mod inotify;

pub use changed::Changed;
#[cfg(target_os = "linux")]
pub use inotify::{Listener, Watch, is_local};
#[cfg(not(target_os = "linux"))]
pub use unwatched::{Listener, Watch, is_local};

#[cfg(not(target_os = "linux"))]
mod unwatched {
    use std::path::Path;

    use super::changed::Changed;
    use crate::run::FilePath;

    #[derive(Clone, Default)]
    pub struct Listener(());

    impl Listener {
        pub fn take(&self) -> Changed {
            Changed::default()
        }
    }

    pub struct Watch;

    impl Watch {
        pub fn add(_: &Listener, _: &Path, _: &FilePath) -> Option<Self> {
            None
        }
    }

    pub fn is_local(_: &Path) -> bool {
        false
    }
}
