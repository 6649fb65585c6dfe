//! What the agent claims and what the supervisor has verified, as people and scripts read it.

use std::iter::Sum;

use serde::{Deserialize, Serialize};

use super::{Entry, ItemState, Run, TestsResult, Timestamp};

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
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

    /// Claimed minus verified. Absent without a goal.
    pub fn drift(&self) -> Option<i64> {
        self.verified.map(|verified| self.claimed as i64 - verified as i64)
    }
}

/// The total across the runs that have a goal.
impl Sum for Progress {
    fn sum<I: Iterator<Item = Self>>(runs: I) -> Self {
        runs.filter(|run| run.verified.is_some()).fold(Self::default(), |total, run| Self {
            verified: Some(total.verified.unwrap_or(0) + run.verified.unwrap_or(0)),
            claimed: total.claimed + run.claimed,
            target: total.target + run.target,
            stale: total.stale || run.stale,
            duplicates: total.duplicates + run.duplicates,
            false_completions: total.false_completions + run.false_completions,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Checks,
    Tests,
    Backlog,
    Count,
}

/// How far one kind of goal has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub section: Section,
    pub verified: usize,
    pub target: usize,
}

impl Tally {
    /// "2 of 3 checks pass", "37 of 100 items verified".
    pub fn sentence(&self) -> String {
        let predicate = match self.section {
            Section::Checks => "checks pass",
            Section::Tests if self.target == 0 => return "no test results".to_owned(),
            Section::Tests => "tests pass",
            Section::Backlog | Section::Count => "items verified",
        };
        format!("{} of {} {predicate}", self.verified, self.target)
    }
}

/// A check, an item, the tests command, or a test that is in the way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GoalRow<'a> {
    pub section: Section,
    pub text: &'a str,
    pub state: ItemState,
    pub reason: Option<String>,
    /// Whether it was judged on other files than the present ones.
    pub stale: bool,
}

impl Run {
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> {
        self.ledger.standing.entries(&self.assignment.goal)
    }

    fn item_section(&self) -> Section {
        if self.assignment.goal.count.is_some() { Section::Count } else { Section::Backlog }
    }

    /// One for each kind of goal that the run has. The tests' target is 0 until their output has been read.
    pub fn tallies(&self) -> Vec<Tally> {
        let (goal, standing) = (&self.assignment.goal, &self.ledger.standing);
        let passes = |check: &&String| standing.checks.get(*check).is_some_and(|it| it.state == ItemState::Verified);
        let items = standing.marks().iter().filter(|mark| mark.state == ItemState::Verified).count();
        let (passed, tests) = standing.tests.as_ref().map_or((0, 0), |tests| (tests.passed, tests.target));
        let parts = [
            (!goal.checks.is_empty(), Section::Checks, goal.checks.iter().filter(passes).count(), goal.checks.len()),
            (goal.tests.is_some(), Section::Tests, passed, tests),
            // A surplus of items must not make up for a failing check in the sum.
            (goal.item_target() > 0, self.item_section(), items.min(goal.item_target()), goal.item_target()),
        ];
        let present = parts.into_iter().filter(|part| part.0);
        present.map(|(_, section, verified, target)| Tally { section, verified, target }).collect()
    }

    fn have_files_changed(&self) -> bool {
        self.ledger.standing.files != self.head.map(|head| head.files)
    }

    fn is_stale(&self) -> bool {
        let standing = &self.ledger.standing;
        let has_commands = !standing.checks.is_empty() || standing.tests.is_some();
        let has_old_items = standing.marks().iter().any(|mark| mark.state == ItemState::Verified && !mark.is_fresh);
        (standing.files.is_some() && self.have_files_changed())
            || (has_commands && !standing.are_commands_fresh)
            || has_old_items
    }

    /// Whether every part has passed, if not all on the present files.
    pub fn is_target_reached(&self) -> bool {
        self.tallies().iter().all(|tally| tally.target > 0 && tally.verified == tally.target)
            && self.ledger.standing.tests.as_ref().is_none_or(TestsResult::is_met)
    }

    pub fn is_goal_met(&self) -> bool {
        self.assignment.goal.is_empty() || (self.is_target_reached() && !self.is_stale())
    }

    pub fn progress(&self) -> Progress {
        let tallies = self.tallies();
        let planned = self.plan.iter().filter(|entry| entry.status == PlanStatus::Completed).count();
        let target = tallies.iter().map(|tally| tally.target.max(1)).sum();
        Progress {
            verified: (!tallies.is_empty()).then(|| tallies.iter().map(|tally| tally.verified).sum()),
            claimed: planned.max(self.ledger.standing.claimed()),
            target: if tallies.is_empty() { self.plan.len() } else { target },
            stale: !tallies.is_empty() && self.is_stale(),
            duplicates: self.ledger.duplicates,
            false_completions: self.false_completions,
        }
    }

    /// When the verified count changed, and to what; oldest first, and bounded.
    pub fn goal_history(&self) -> &[(Timestamp, usize)] {
        &self.ledger.history
    }

    /// Verified per minute since the run began, without what passed at the start. The clock stops with the run.
    pub fn goal_rate(&self, now: Timestamp) -> Option<f64> {
        let (&(_, first), &(_, last)) = self.ledger.history.first().zip(self.ledger.history.last())?;
        let elapsed = if self.phase.is_active() { now } else { self.since }.checked_sub(self.created)?;
        (elapsed > 0).then(|| last.saturating_sub(first) as f64 * 60_000.0 / elapsed as f64)
    }

    /// Checks, then tests, then items.
    pub fn goal_rows(&self) -> Vec<GoalRow<'_>> {
        let (goal, standing) = (&self.assignment.goal, &self.ledger.standing);
        let have_files_changed = self.have_files_changed();
        let row = |section, text, state, reason, is_fresh: bool| {
            let is_judged = !matches!(state, ItemState::Pending | ItemState::Attempted);
            GoalRow { section, text, state, reason, stale: is_judged && (have_files_changed || !is_fresh) }
        };
        let is_fresh = standing.are_commands_fresh;
        let mut rows = Vec::new();
        for command in &goal.checks {
            let check = standing.checks.get(command);
            let reason = check.filter(|check| check.state != ItemState::Verified).map(|check| {
                format!("{}{}", check.outcome, if check.failed_at_start { "; it failed at the start" } else { "" })
            });
            let state = check.map_or(ItemState::Pending, |check| check.state);
            rows.push(row(Section::Checks, command.as_str(), state, reason, is_fresh));
        }
        if let Some(command) = &goal.tests {
            let tests = standing.tests.as_ref();
            let state = match tests {
                Some(tests) if tests.is_met() => ItemState::Verified,
                Some(tests) if tests.target > 0 => ItemState::Rejected,
                _ => ItemState::Pending,
            };
            let count = |tests: &TestsResult| format!("{} of {} pass", tests.passed, tests.target);
            let reason = tests.map(|tests| tests.obstacle.clone().unwrap_or_else(|| count(tests)));
            rows.push(row(Section::Tests, command, state, reason, is_fresh));
            for failure in tests.iter().flat_map(|tests| &tests.failures) {
                rows.push(row(Section::Tests, &failure.name, failure.state, Some(failure.reason.clone()), is_fresh));
            }
        }
        rows.extend(self.entries().map(|entry| {
            let is_judged = !matches!(entry.mark.state, ItemState::Pending | ItemState::Verified);
            let reason = is_judged.then(|| standing.reason(entry)).flatten().map(str::to_owned);
            row(self.item_section(), entry.text, entry.mark.state, reason, entry.mark.is_fresh)
        }));
        rows
    }
}
