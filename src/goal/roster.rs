//! Holds a test report against the tests that were there at the start.

use super::reports::{Report, Status};
use super::verifier::Execution;
use crate::run::{ItemState, PassedAtStart, Roster, TestFailure, TestGain, TestsResult};
use crate::text::{count, one_line};

pub const UNREADABLE: &str = "no test results can be read in its output";
const FAILURES_KEPT: usize = 50;

/// Adds a report's tests to a roster that is still open. One stays open while the code does not
/// build, or the runner stops at the first failure, since the tests behind that have not been seen.
pub fn enroll(command: &str, known: Option<&Roster>, report: &Report, has_exited: bool) -> Option<Roster> {
    let mut roster = known.cloned().unwrap_or_else(|| Roster { command: command.to_owned(), ..Roster::default() });
    if roster.is_complete {
        return None;
    }
    let total = roster.size().max(report.total(Status::Passed) + report.total(Status::Failed));
    let enrolled: std::collections::HashSet<_> = roster.passing.iter().chain(&roster.failing).cloned().collect();
    for (name, status) in report.named.iter().filter(|(name, _)| !enrolled.contains(*name)) {
        match status {
            Status::Passed => roster.passing.push(name.clone()),
            Status::Failed => roster.failing.push(name.clone()),
            Status::Skipped => {}
        }
    }
    roster.unnamed = total.saturating_sub(roster.passing.len() + roster.failing.len());
    roster.skipped =
        known.map_or(report.total(Status::Skipped), |known| known.skipped.max(report.total(Status::Skipped)));
    if known.is_none() {
        roster.start = Some(PassedAtStart { named: roster.passing.len(), unnamed: report.unnamed(Status::Passed) });
    }
    roster.is_complete = has_exited && !report.is_partial && total > 0;
    Some(roster)
}

pub fn judge(command: &str, roster: Option<&Roster>, report: Option<&Report>, execution: &Execution) -> TestsResult {
    let mut result =
        TestsResult { command: command.to_owned(), target: roster.map_or(0, Roster::size), ..<_>::default() };
    let start = roster.map(|it| it.start.unwrap_or(PassedAtStart { named: it.passing.len(), unnamed: it.unnamed }));
    let start = start.unwrap_or_default();
    let passed_at_start = start.named + start.unnamed;
    let Some((roster, report)) = roster.zip(report) else {
        result.gain = Some(TestGain { gained: 0, passed_at_start });
        result.obstacle = Some(match execution.passed() {
            None => execution.describe(),
            Some(_) => format!("{UNREADABLE} ({})", execution.describe()),
        });
        return result;
    };
    let mut fail = |name: &str, state, reason: &str| {
        result.failures.push(TestFailure { name: one_line(name, 200), state, reason: reason.to_owned() });
    };
    // Where passing tests have no names, a new test could stand in for one that is now skipped.
    let newly_skipped = report.total(Status::Skipped).saturating_sub(roster.skipped);
    let has_unnamed = report.unnamed(Status::Passed) > 0;
    let mut spare = report.unnamed(Status::Passed);
    let mut others = report.named.clone();
    let (mut passed, mut passed_by_group) = (0, Vec::new());
    let (early, late) = roster.passing.split_at(start.named.min(roster.passing.len()));
    for (names, state) in
        [(early, ItemState::Regressed), (late, ItemState::Regressed), (&roster.failing, ItemState::Rejected)]
    {
        for name in names {
            match others.remove(name) {
                Some(Status::Passed) => passed += 1,
                Some(Status::Failed) if state == ItemState::Regressed => {
                    fail(name, state, "fails; it passed at the start")
                }
                Some(Status::Failed) => fail(name, state, "fails, as it did at the start"),
                Some(Status::Skipped) => fail(name, state, "is skipped, so it does not count"),
                None if spare > 0 => (spare, passed) = (spare - 1, passed + 1),
                None if report.is_partial => fail(name, ItemState::Pending, "did not run"),
                None => fail(name, state, "is gone or skipped, so it does not count"),
            }
        }
        passed_by_group.push(passed);
    }
    let others_with = |wanted| others.iter().filter(move |(_, status)| **status == wanted).map(|(name, _)| name);
    others_with(Status::Failed).for_each(|name| fail(name, ItemState::Rejected, "fails"));
    let unnamed = roster.unnamed.min(spare + others_with(Status::Passed).count());
    let kept = passed_by_group[0] + unnamed.min(start.unnamed);
    passed += unnamed;
    if has_unnamed {
        passed = passed.min(result.target.saturating_sub(newly_skipped));
    }
    let unexplained = (result.target - passed).saturating_sub(result.failures.len());
    (result.passed, result.gain) = (passed, Some(TestGain { gained: passed.saturating_sub(kept), passed_at_start }));
    result.failures.sort_by_key(|failure| failure.state == ItemState::Pending);
    result.failures.truncate(FAILURES_KEPT);
    result.obstacle = if !execution.has_exited() {
        Some(format!("the tests did not finish ({})", execution.describe()))
    } else if report.is_partial {
        Some("some tests did not get to run".to_owned())
    } else if result.target == 0 {
        Some("no test ran".to_owned())
    } else if report.unnamed(Status::Failed) > 0 {
        Some(format!("{} failed", count(report.total(Status::Failed), "test")))
    } else if unexplained > 0 {
        Some(format!("{} of the start gone or skipped", count(unexplained, "test")))
    } else {
        // A later stage may have failed, such as a second build or a coverage threshold.
        let has_failed = result.failures.is_empty() && execution.passed() == Some(false);
        has_failed.then(|| format!("no test failed, yet the command did ({})", execution.describe()))
    };
    result
}

#[cfg(test)]
mod tests {
    use super::super::reports::read;
    use super::super::verifier::Exit;
    use super::*;

    /// Judges the last output against the roster that all of them make.
    fn after(outputs: &[&str]) -> TestsResult {
        let mut roster = None;
        for output in outputs {
            roster = read(output).and_then(|report| enroll("t", roster.as_ref(), &report, true)).or(roster);
        }
        let execution = Execution { outcome: Exit::Exited(0), output: String::new() };
        judge("t", roster.as_ref(), read(outputs[outputs.len() - 1]).as_ref(), &execution)
    }

    fn tally(result: &TestsResult) -> (usize, usize, bool) {
        (result.passed, result.target, result.is_met())
    }

    #[test]
    fn only_the_tests_of_the_start_count() {
        let start = "1..3\nok 1 - a\nnot ok 2 - b\nok 3 - c # SKIP";
        assert_eq!(tally(&after(&[start])), (1, 2, false));
        assert_eq!(tally(&after(&[start, "1..3\nok 1 - b\nok 2 - a\nok 3 - new"])), (2, 2, true));
        assert_eq!(tally(&after(&[start, "1..2\nok 1 - a\nok 2 - stand-in"])), (1, 2, false));
        assert_eq!(tally(&after(&[start, "1..2\nok 1 - a\nok 2 - b # SKIP"])), (1, 2, false));
        assert_eq!(tally(&after(&[start, "1..3\nok 1 - a\nok 2 - b\nnot ok 3 - new"])), (2, 2, false));
        assert_eq!(after(&[start, "1..2\nnot ok 1 - a\nok 2 - b"]).failures[0].state, ItemState::Regressed);
    }

    #[test]
    fn only_what_failed_at_the_start_is_gained() {
        let gained = |outputs: &[&str]| after(outputs).gain.unwrap().gained;
        let start = "1..2\nok 1 - a\nnot ok 2 - b";
        assert_eq!(gained(&[start, start]), 0);
        assert_eq!(gained(&[start, "1..3\nok 1 - a\nok 2 - b\nok 3 - new"]), 1);
        assert_eq!(gained(&[start, "1..2\nnot ok 1 - a\nok 2 - b"]), 1);
        assert_eq!(gained(&["FAILED t.py::b - no\n1 failed, 4 passed in 0.01s", "6 passed in 0.01s"]), 1);
        assert_eq!(gained(&["1..3\nok 1 - a\nBail out!", "1..3\nok 1 - a\nok 2 - b\nok 3 - c"]), 2);
    }

    #[test]
    fn a_command_that_fails_after_its_tests_have_passed_is_not_met() {
        let report = read("1..1\nok 1 - a").unwrap();
        let roster = enroll("t", None, &report, true);
        let execution = Execution { outcome: Exit::Exited(2), output: String::new() };
        let result = judge("t", roster.as_ref(), Some(&report), &execution);
        assert_eq!(tally(&result), (1, 1, false));
        assert!(result.obstacle.unwrap().contains("exit code 2"));
    }

    #[test]
    fn counts_stand_in_for_names() {
        let start = "FAILED t.py::b - no\n1 failed, 4 passed in 0.01s";
        assert_eq!(tally(&after(&[start, "5 passed in 0.01s"])), (5, 5, true));
        assert_eq!(tally(&after(&[start, "4 passed in 0.01s"])), (4, 5, false));
        assert_eq!(tally(&after(&[start, "5 passed, 1 skipped in 0.01s"])), (4, 5, false));
    }

    #[test]
    fn tests_that_could_not_run_at_the_start_join_when_they_first_do() {
        let outputs =
            ["error: no such module", "1..3\nok 1 - a\nBail out!", "1..2\nok 1 - a\nnot ok 2 - b", "1..1\nok 1 - a"];
        assert!(after(&outputs[..1]).obstacle.unwrap().contains(UNREADABLE));
        assert_eq!(tally(&after(&outputs[..2])), (1, 1, false));
        assert_eq!(tally(&after(&outputs)), (1, 2, false));
    }
}
