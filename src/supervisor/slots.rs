//! The limit on runs that work at once. Those beyond it wait their turn.

use std::collections::{HashSet, VecDeque};

use crate::run::RunId;

#[derive(Default)]
pub struct Slots {
    holders: HashSet<RunId>,
    queue: VecDeque<RunId>,
}

impl Slots {
    /// Joins the queue if there is no slot for it yet.
    pub fn take(&mut self, run: RunId, limit: usize) -> bool {
        if !self.queue.contains(&run) {
            self.queue.push_back(run);
        }
        let is_its_turn =
            self.queue.iter().take(limit.saturating_sub(self.holders.len())).any(|&waiting| waiting == run);
        if is_its_turn {
            self.queue.retain(|&waiting| waiting != run);
            self.holders.insert(run);
        }
        is_its_turn
    }

    /// Leaves the slot or the queue. Gives the runs whose turn it now is.
    pub fn release(&mut self, run: RunId, limit: usize) -> Vec<RunId> {
        self.holders.remove(&run);
        self.queue.retain(|&waiting| waiting != run);
        self.queue.iter().take(limit.saturating_sub(self.holders.len())).copied().collect()
    }
}
