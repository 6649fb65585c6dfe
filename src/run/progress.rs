//! What the agent claims and what the supervisor has verified, as people and scripts read it.

use serde::{Deserialize, Serialize};

use super::{CheckStanding, Entry, ItemState, Run, TestGain, TestsResult, Timestamp};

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
    /// Verified now, and not at the start. Absent without a goal.
    pub gained: Option<usize>,
    #[serde(skip)]
    passed_at_start: usize,
    /// Every test that counts passes, and yet their run fails.
    #[serde(skip)]
    do_tests_fail: bool,
}

impl Progress {
    /// A bare count, as of a group's shards together.
    pub fn of_count(verified: usize, target: usize) -> Self {
        Self { verified: Some(verified), gained: Some(verified), target, ..Self::default() }
    }

    /// What passes, and did so at the start.
    pub fn kept(&self) -> usize {
        self.verified.unwrap_or(0) - self.gained.unwrap_or(0)
    }

    /// How much has been gained, of how much the run had to do. Nothing if there was nothing to gain.
    pub fn gain(&self) -> Option<(usize, usize)> {
        let gained = self.gained.filter(|&gained| gained > 0 || self.passed_at_start < self.target)?;
        Some((gained, self.target - self.kept() + usize::from(self.do_tests_fail)))
    }

    /// "2/3 verified", "nothing broke", "1/4 claimed", or nothing when there is nothing to count.
    pub fn label(&self) -> Option<String> {
        let Some(verified) = self.verified else {
            return (self.target > 0).then(|| format!("{}/{} claimed", self.claimed, self.target));
        };
        Some(match self.gain() {
            Some((gained, needed)) if self.stale => format!("{gained}/{needed} stale"),
            None if self.stale => "stale".to_owned(),
            _ if self.do_tests_fail && verified == self.target => "tests fail".to_owned(),
            Some((gained, needed)) => format!("{gained}/{needed} verified"),
            None if verified == self.target => "nothing broke".to_owned(),
            None => format!("{} broke", self.target - verified),
        })
    }

    /// The label, and how much was only kept. Nothing without a goal.
    pub fn verdict(&self) -> Option<String> {
        let label = self.verified.and(self.label())?;
        Some(match self.kept() {
            kept if kept == 0 || self.stale => label,
            kept if self.gain().is_some() => format!("{label}, {kept} kept"),
            kept => format!("{label}: {kept} kept, none gained"),
        })
    }

    /// Claimed minus verified. Absent without a goal.
    pub fn drift(&self) -> Option<i64> {
        self.verified.map(|verified| self.claimed as i64 - verified as i64)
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
    /// Of those verified, how many were not at the start.
    pub gained: usize,
    #[serde(skip)]
    passed_at_start: usize,
    /// No check has ended yet.
    #[serde(skip)]
    is_untried: bool,
}

impl Tally {
    /// "2 of 3 checks pass", "37 of 100 items verified".
    pub fn sentence(&self) -> String {
        let predicate = match self.section {
            Section::Checks if self.is_untried => return "no check has a result yet".to_owned(),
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
    /// It passes, as it did at the start.
    pub kept: bool,
}

impl GoalRow<'_> {
    /// Its state as people read it.
    pub fn word(&self) -> &'static str {
        if self.kept { "kept" } else { self.state.name() }
    }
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
        let goal = &self.assignment.goal;
        let checks = (!goal.checks.is_empty()).then(|| self.tally_of_checks());
        let tests = goal.tests.is_some().then(|| self.tally_of_tests());
        [checks, tests, (goal.item_target() > 0).then(|| self.tally_of_items())].into_iter().flatten().collect()
    }

    fn tally_of_checks(&self) -> Tally {
        let commands = &self.assignment.goal.checks;
        let checks = || commands.iter().filter_map(|command| self.ledger.standing.checks.get(command));
        let passing = || checks().filter(|check| check.state == ItemState::Verified);
        Tally {
            section: Section::Checks,
            verified: passing().count(),
            target: commands.len(),
            gained: passing().filter(|check| !check.passed_at_first()).count(),
            passed_at_start: checks().filter(|check| check.passed_at_first()).count(),
            is_untried: checks().next().is_none(),
        }
    }

    fn tally_of_tests(&self) -> Tally {
        let tests = self.ledger.standing.tests.as_ref();
        let (verified, target) = tests.map_or((0, 0), |tests| (tests.passed, tests.target));
        // The first release recorded only how the whole count moved.
        let by_history = || {
            let passed_at_start = self.ledger.history.first().map_or(0, |&(_, first)| first.min(target));
            TestGain { gained: verified.saturating_sub(passed_at_start), passed_at_start }
        };
        let TestGain { gained, passed_at_start } = tests.and_then(|tests| tests.gain).unwrap_or_else(by_history);
        Tally {
            section: Section::Tests,
            verified,
            target,
            gained: gained.min(verified),
            passed_at_start,
            is_untried: false,
        }
    }

    fn tally_of_items(&self) -> Tally {
        let (standing, target) = (&self.ledger.standing, self.assignment.goal.item_target());
        let passing = || (0..).zip(standing.marks()).filter(|(_, mark)| mark.state == ItemState::Verified);
        Tally {
            section: self.item_section(),
            // A surplus of items must not make up for a failing check in the sum.
            verified: passing().count().min(target),
            target,
            gained: passing().filter(|(place, _)| !standing.passed_at_start.contains(place)).count().min(target),
            passed_at_start: standing.passed_at_start.len(),
            is_untried: false,
        }
    }

    fn have_files_changed(&self) -> bool {
        self.ledger.standing.files != self.head.map(|head| head.files)
    }

    fn is_stale(&self) -> bool {
        let standing = &self.ledger.standing;
        let has_commands = !standing.checks.is_empty() || standing.tests.is_some();
        let has_old_items = standing.marks().iter().any(|mark| mark.state == ItemState::Verified && !mark.is_fresh);
        let has_verdicts = has_commands || standing.marks().iter().any(|mark| mark.is_fresh);
        (has_verdicts && self.have_files_changed()) || (has_commands && !standing.are_commands_fresh) || has_old_items
    }

    /// Whether the checks and the tests have a verdict on the present files.
    pub fn are_commands_fresh(&self) -> bool {
        self.ledger.standing.are_commands_fresh && !self.have_files_changed()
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
            gained: (!tallies.is_empty()).then(|| tallies.iter().map(|tally| tally.gained).sum()),
            passed_at_start: tallies.iter().map(|tally| tally.passed_at_start).sum(),
            do_tests_fail: self.ledger.standing.tests.as_ref().is_some_and(TestsResult::fails_despite_count),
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
        let row = |section, text, state, reason: Option<String>, is_fresh: bool, passed_at_start: bool| {
            // A pending check may still carry the reason for which it failed on earlier files.
            let is_judged = match state {
                ItemState::Pending => reason.is_some(),
                state => state != ItemState::Attempted,
            };
            let stale = is_judged && (have_files_changed || !is_fresh);
            GoalRow { section, text, state, reason, stale, kept: passed_at_start && state == ItemState::Verified }
        };
        let is_fresh = standing.are_commands_fresh;
        let mut rows = Vec::new();
        for command in &goal.checks {
            let check = standing.checks.get(command);
            let reason = check.filter(|check| check.state != ItemState::Verified).map(|check| {
                format!(
                    "{}{}",
                    check.outcome,
                    if check.failed_at_start && self.last_passed.is_none() {
                        "; it failed before the agent began, too"
                    } else {
                        ""
                    }
                )
            });
            let state = check.map_or(ItemState::Pending, |check| check.state);
            let passed_at_start = check.is_some_and(CheckStanding::passed_at_first);
            rows.push(row(Section::Checks, command.as_str(), state, reason, is_fresh, passed_at_start));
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
            rows.push(row(Section::Tests, command, state, reason, is_fresh, self.tally_of_tests().gained == 0));
            for failure in tests.iter().flat_map(|tests| &tests.failures) {
                rows.push(row(
                    Section::Tests,
                    &failure.name,
                    failure.state,
                    Some(failure.reason.clone()),
                    is_fresh,
                    false,
                ));
            }
        }
        rows.extend(self.entries().map(|entry| {
            let is_judged = !matches!(entry.mark.state, ItemState::Pending | ItemState::Verified);
            let reason = is_judged.then(|| standing.reason(entry)).flatten().map(str::to_owned);
            let passed_at_start = standing.passed_at_start.contains(&entry.place);
            row(self.item_section(), entry.text, entry.mark.state, reason, entry.mark.is_fresh, passed_at_start)
        }));
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_that_has_not_ended_yet_is_not_said_to_fail() {
        let mut run = Run::default();
        run.assignment.goal.checks = vec!["make".to_owned()];
        assert_eq!(run.tallies()[0].sentence(), "no check has a result yet");
        run.ledger.standing.checks.entry("make".to_owned()).or_default().state = ItemState::Rejected;
        assert_eq!(run.tallies()[0].sentence(), "0 of 1 checks pass");
    }
}
