//! Decides what follows a verdict, and which items come next.

use crate::config::{ControllerMode, GoalSettings};
use crate::run::{Entry, ItemState, Run};

/// How many items the agent is given at a time.
const BATCH: usize = 20;
/// After this many failures in a row, an item goes to the back of the queue.
pub const TRIES_PER_VISIT: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Done,
    SendBack,
    /// The user is asked, instead of spending more.
    Stalled,
    /// The controller is off.
    Stop,
}

/// A way of working that gains nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Habit {
    ReadingWithoutEditing,
    EditingWithoutSubmitting,
    SearchingWithoutSubmitting,
}

impl Habit {
    /// Of a stretch of work in which nothing was submitted.
    pub fn of(run: &Run, has_edited: bool) -> Option<Self> {
        let goal = &run.assignment.goal;
        match has_edited {
            true => (goal.item_target() > 0).then_some(Self::EditingWithoutSubmitting),
            false if goal.count.is_some() => Some(Self::SearchingWithoutSubmitting),
            false => Some(Self::ReadingWithoutEditing),
        }
    }
}

#[derive(Clone, Default)]
pub struct Controller {
    best: Option<usize>,
    fruitless: usize,
}

impl Controller {
    /// Gain is measured against the best so far, so that breaking and mending one thing in turn is none.
    pub fn next(&mut self, run: &Run, settings: &GoalSettings) -> Next {
        if run.is_goal_met() {
            *self = Self::default();
            return Next::Done;
        }
        if settings.controller == ControllerMode::Off {
            return Next::Stop;
        }
        let verified = run.progress().verified;
        self.fruitless = if verified > self.best { 0 } else { self.fruitless + 1 };
        self.best = self.best.max(verified);
        if self.fruitless < settings.stall_rounds.get() { Next::SendBack } else { Next::Stalled }
    }
}

/// What the agent should work on: the items that broke or failed, then new ones, then those that keep failing.
/// Towards a count, an item that was rejected is replaced rather than tried again.
pub fn next_items(run: &Run) -> Vec<Entry<'_>> {
    let is_backlog = run.assignment.goal.count.is_none();
    let is_open = |entry: &Entry<'_>| match entry.mark.state {
        ItemState::Verified => false,
        ItemState::Regressed => true,
        _ => is_backlog && !entry.mark.awaits_verdict(),
    };
    let mut open: Vec<_> = run.entries().filter(is_open).collect();
    let visits = |entry: Entry<'_>| run.ledger.standing.tries(entry) / TRIES_PER_VISIT;
    open.sort_by_cached_key(|&entry| (visits(entry), entry.mark.state == ItemState::Pending));
    open.truncate(BATCH);
    open
}
