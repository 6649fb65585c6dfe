//! A child with all that it starts, for those that need no keeper.

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::Child;

use super::table::Table;

/// A process group. Dropping it ends its members, and those of the leader's descendants that have left it.
pub struct Group(Pid);

impl Group {
    /// The child must have been started as a group's leader. Nothing once it has been waited for.
    pub fn led_by(child: &Child) -> Option<Self> {
        Pid::from_raw(child.id()?.try_into().ok()?).map(Self)
    }

    /// Lets its members run on.
    pub fn release(self) {
        std::mem::forget(self);
    }

    pub fn is_alive(&self) -> bool {
        test_kill_process_group(self.0).is_ok()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.is_alive() {
            // Stopped first, so that nothing forks between the listing and the end.
            let _ = kill_process_group(self.0, Signal::STOP);
            let descendants = Table::read().descendants(self.0.as_raw_nonzero().get().unsigned_abs());
            descendants.iter().for_each(|process| process.signal(Signal::KILL));
            let _ = kill_process_group(self.0, Signal::KILL);
        }
    }
}
