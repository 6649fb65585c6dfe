//! What the agent claims, and what the supervisor has verified.

use serde::{Deserialize, Serialize};

use super::ObjectId;

/// What must be verified before a run is done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Goal {
    /// Shell commands that must all succeed.
    pub checks: Vec<String>,
}

impl Goal {
    pub fn is_empty(&self) -> bool {
        self.checks.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlanEntry {
    pub text: String,
    pub status: PlanStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanStatus {
    Pending,
    InProgress,
    Completed,
}

/// The result of running a goal's checks on one state of the files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// The tree that was checked. With any other, the verdict is stale.
    pub files: ObjectId,
    pub checks: Vec<CheckResult>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub command: String,
    pub passed: bool,
    /// "passed", "exit 1", "timed out".
    pub outcome: String,
}

impl Verdict {
    pub fn passed(&self) -> usize {
        self.checks.iter().filter(|check| check.passed).count()
    }

    pub fn is_met(&self) -> bool {
        self.passed() == self.checks.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Progress {
    /// Absent without a goal; the target is then the length of the plan.
    pub verified: Option<usize>,
    pub claimed: usize,
    pub target: usize,
    pub stale: bool,
    pub duplicates: usize,
    pub false_completions: usize,
}

impl Progress {
    /// "2/3 verified", "1/4 claimed", or nothing when there is nothing to count.
    pub fn label(&self) -> Option<String> {
        match self.verified {
            Some(verified) if self.stale => Some(format!("{verified}/{} stale", self.target)),
            Some(verified) => Some(format!("{verified}/{} verified", self.target)),
            None if self.target > 0 => Some(format!("{}/{} claimed", self.claimed, self.target)),
            None => None,
        }
    }
}
