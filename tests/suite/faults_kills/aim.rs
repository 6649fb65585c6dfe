//! When to kill, and where the kills fell.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Start,
    SetUp,
    Approve,
    Checkpoint,
    Verification,
    Say,
    Rollback,
    Sync,
    Accept,
    Undo,
    Land,
    Experiment,
    Commit,
    StartChild,
    Queue,
    StartQueued,
    MakeSpare,
    TakeSpare,
    Reject,
    Fork,
    Discard,
    Collect,
    Recovery,
}

#[derive(Clone, Copy)]
pub struct Score {
    /// Kills fall at random within this time from the operation's beginning.
    window: Duration,
    pub during: usize,
    pub just_after: usize,
    /// Of those during it, how many left some of its files written and others not.
    pub half_written: usize,
}

/// Each window follows its operation's length on this machine, so that about four kills in five fall inside.
#[derive(Default)]
pub struct Aim(Mutex<BTreeMap<Operation, Score>>);

impl Aim {
    fn with<T>(&self, operation: Operation, change: impl FnOnce(&mut Score) -> T) -> T {
        let window =
            Duration::from_millis(if matches!(operation, Operation::Approve | Operation::Say) { 8 } else { 50 });
        let fresh = Score { window, during: 0, just_after: 0, half_written: 0 };
        change(self.0.lock().unwrap().entry(operation).or_insert(fresh))
    }

    pub fn delay(&self, operation: Operation, random: &mut fastrand::Rng) -> Duration {
        self.with(operation, |score| score.window.mul_f64(random.f64()))
    }

    pub fn note(&self, operation: Operation, was_during: bool) {
        self.with(operation, |score| {
            *if was_during { &mut score.during } else { &mut score.just_after } += 1;
            score.window = score.window.mul_f64(if was_during { 1.25 } else { 0.45 });
        });
    }

    pub fn note_half_written(&self, operation: Operation) {
        self.with(operation, |score| score.half_written += 1);
    }

    pub fn scores(&self) -> BTreeMap<Operation, Score> {
        self.0.lock().unwrap().clone()
    }

    pub fn kills(&self) -> usize {
        self.scores().values().map(|score| score.during + score.just_after).sum()
    }
}
