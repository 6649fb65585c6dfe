//! The events of a goal. The journal stores these, so they only ever gain fields.

use serde::{Deserialize, Serialize};

use super::{Event, Goal, ItemState, ObjectId, Standing, StepNumber, is_default};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoalEvent {
    /// The ledger as of step N is the fold of the events up to N.
    pub step: StepNumber,
    pub change: GoalChange,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GoalChange {
    /// The user edited the goal.
    Set(Goal),
    /// Always at step 0, and only in the journal: a run does not carry the names of its tests.
    Enrolled(Roster),
    Submitted {
        items: Vec<String>,
        duplicates: usize,
    },
    Judged(Verdict),
    /// After a rollback, or at the start of a fork. `goal` is the one that `standing` refers to.
    Restored {
        goal: Goal,
        standing: Standing,
    },
}

impl GoalChange {
    pub fn at(self, step: StepNumber) -> Event {
        Event::Goal(Box::new(GoalEvent { step, change: self }))
    }
}

/// The tests that count: those that were there, and not skipped, at the start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roster {
    pub command: String,
    /// Those that passed then.
    pub passing: Vec<String>,
    pub failing: Vec<String>,
    /// Tests that the output only counted.
    pub unnamed: usize,
    /// How many were skipped then.
    pub skipped: usize,
    /// Until the command has got through all its tests once, later runs add to the roster.
    pub is_complete: bool,
    /// The base whose tests these are. When the run's base moves, they are counted again.
    pub base: Option<ObjectId>,
    /// The first release did not record this.
    #[serde(skip_serializing_if = "is_default")]
    pub start: Option<PassedAtStart>,
}

/// Of a roster's tests, those that passed before the agent began rather than when they joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedAtStart {
    /// So many at the front of `passing`.
    pub named: usize,
    pub unnamed: usize,
}

impl Roster {
    pub fn size(&self) -> usize {
        self.passing.len() + self.failing.len() + self.unnamed
    }
}

/// What verifiers said about one state of the files. It may cover only part of the goal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// The tree that the verifiers were started on.
    pub before: ObjectId,
    /// The same, with the ignored files that they wrote. With any other tree, the verdict is stale.
    pub files: ObjectId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_baseline: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: Vec<CheckResult>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tests: Option<TestsResult>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub items: Option<ItemResults>,
    /// Of a baseline: the items that pass already. They are still to be verified on the run's own files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub passed_at_start: Vec<String>,
}

impl Verdict {
    /// It judges nothing, and carries what was judged on `before` over to `files`.
    pub fn empty(before: ObjectId, files: ObjectId) -> Self {
        let (checks, passed_at_start) = Default::default();
        Self { before, files, is_baseline: false, checks, tests: None, items: None, passed_at_start }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub command: String,
    /// Absent if the command could not be run.
    pub passed: Option<bool>,
    /// "passed", "exit code 1", "timed out after 900 s".
    pub outcome: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestsResult {
    pub command: String,
    pub passed: usize,
    pub target: usize,
    /// The first few that are in the way.
    pub failures: Vec<TestFailure>,
    /// What else keeps the tests from being met, such as output that cannot be read.
    pub obstacle: Option<String>,
    /// The first release did not record this.
    #[serde(skip_serializing_if = "is_default")]
    pub gain: Option<TestGain>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestGain {
    /// They pass now, and did not at the start.
    pub gained: usize,
    pub passed_at_start: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestFailure {
    pub name: String,
    pub state: ItemState,
    pub reason: String,
}

impl TestsResult {
    pub fn is_met(&self) -> bool {
        self.target > 0 && self.passed == self.target && self.failures.is_empty() && self.obstacle.is_none()
    }

    /// The count alone would read as a success.
    pub fn fails_despite_count(&self) -> bool {
        self.target > 0 && self.passed == self.target && !self.is_met()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ItemResults {
    pub command: String,
    pub passed: Vec<String>,
    /// Items that nobody has worked on yet are left out, and stay pending.
    pub failed: Vec<ItemFailure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ItemFailure {
    pub item: String,
    pub reason: String,
    /// Whether the agent had just submitted it or been given it, so that this counts as a try.
    pub was_tried: bool,
}
