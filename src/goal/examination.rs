//! One round of verifying: what it covers, and what its results mean.

use std::collections::HashSet;
use std::fmt::Write;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};

use super::diagnosis;
use super::reports::{self, Report, ReportFiles};
use super::roster;
use super::verifier::{Execution, Verifier};
use crate::problem::Problem;
use crate::process::blocking;
use crate::run::{Assignment, CheckResult, Goal, ItemFailure, ItemResults, ItemState, ObjectId, Roster, Run, Verdict};
use crate::text::{cut_middle, one_line, printable};

/// How much of a command's output is kept for people to read, and how much is searched for test results.
const OUTPUT_SHOWN: usize = 32 << 10;
const TEST_OUTPUT: usize = 16 << 20;
const ITEMS_SHOWN: usize = 200;
/// The agent waits for the baseline, and a backlog is expected to fail, so a slow one is tried only in part.
/// An item that is not reached in this time counts as not passing at the start.
const BASELINE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Examination {
    checks: Vec<String>,
    tests: Option<String>,
    verify: String,
    items: Vec<String>,
    item_patience: Option<Duration>,
    /// What the checks and the tests gave on these very files.
    earlier: Option<Results>,
}

/// Whatever was finished before the examination ended or was stopped.
#[derive(Clone, Default)]
pub struct Results {
    checks: Vec<(String, Execution)>,
    tests: Option<(String, Execution, Option<Report>)>,
    verify: String,
    items: Vec<(String, Execution)>,
}

impl Examination {
    /// The checks and the tests.
    pub fn of_commands(goal: &Goal) -> Self {
        Self { checks: goal.checks.clone(), tests: goal.tests.clone(), ..Self::default() }
    }

    /// All that can be judged before the agent begins.
    pub fn of_start(goal: &Goal) -> Self {
        Self { item_patience: Some(BASELINE_PATIENCE), ..Self::of_commands(goal).and_items(goal, goal.items.clone()) }
    }

    /// Takes the checks and the tests from `earlier` instead of running them.
    pub fn repeating(earlier: Results) -> Self {
        Self { earlier: Some(earlier), ..Self::default() }
    }

    pub fn and_items(self, goal: &Goal, items: Vec<String>) -> Self {
        Self { verify: goal.verify.clone().unwrap_or_default(), items, ..self }
    }

    /// Items come after the commands, which may build what judges them.
    pub async fn carry_out(self, verifier: Verifier) -> Results {
        let check = async |command: String| {
            let execution = verifier.run(&command, OUTPUT_SHOWN).await?;
            Some((command, execution))
        };
        let tests = OptionFuture::from(self.tests.map(|command| run_tests(verifier.clone(), command)));
        let (checks, tests) = tokio::join!(join_all(self.checks.into_iter().map(check)), tests);
        let fresh =
            Results { checks: checks.into_iter().flatten().collect(), tests: tests.flatten(), ..<_>::default() };
        let items = verifier.run_each(&self.verify, &self.items, self.item_patience).await;
        Results { verify: self.verify, items, ..self.earlier.unwrap_or(fresh) }
    }
}

pub(super) async fn run_tests(mut verifier: Verifier, command: String) -> Option<(String, Execution, Option<Report>)> {
    reports::ask_for_names(&mut verifier.launcher.environment);
    let top = verifier.launcher.folder.clone();
    let earlier = blocking(move || Ok(ReportFiles::find(top))).await.ok()?;
    let mut execution = verifier.run(&command, TEST_OUTPUT).await?;
    let reading = blocking(move || {
        let output = printable(&execution.output);
        // With `--quiet`, Gradle does not say which tasks it has left out.
        let is_quiet_gradle =
            command.contains("gradle") && execution.passed() == Some(true) && !output.contains("BUILD ");
        let report = earlier.read_current(&output, is_quiet_gradle).or_else(|| reports::read(&output));
        execution.output = cut_middle(&execution.output, OUTPUT_SHOWN);
        Ok((command, execution, report))
    });
    reading.await.ok()
}

impl Results {
    pub fn has_tests(&self) -> bool {
        self.tests.is_some()
    }

    /// Whether one of the commands is a run of tests.
    pub fn has_test_results(&self) -> bool {
        self.has_tests()
            || self.checks.iter().any(|(_, execution)| reports::read(&printable(&execution.output)).is_some())
    }

    /// Takes the items out, and gives those that passed.
    pub fn take_passing_items(&mut self) -> Vec<String> {
        let passing = self.items.drain(..).filter(|(_, execution)| execution.passed() == Some(true));
        passing.map(|(item, _)| item).collect()
    }

    /// What the commands that did not pass have printed.
    pub fn failures(&self) -> impl Iterator<Item = &str> {
        let tests = self.tests.iter().map(|(_, execution, _)| execution);
        let all = self.checks.iter().chain(&self.items).map(|(_, execution)| execution).chain(tests);
        all.filter(|execution| execution.passed() != Some(true)).map(|execution| execution.output.as_str())
    }

    /// The roster that these tests make, if it differs from the one given.
    pub fn enroll(&self, known: Option<&Roster>) -> Option<Roster> {
        let (command, execution, report) = self.tests.as_ref()?;
        roster::enroll(command, known, report.as_ref()?, execution.has_exited()).filter(|roster| Some(roster) != known)
    }

    /// `given` are the items that the agent was last told to do.
    pub fn verdict(&self, run: &Run, roster: Option<&Roster>, given: &[String], files: ObjectId) -> Verdict {
        let check = |(command, execution): &(String, Execution)| CheckResult {
            command: command.clone(),
            passed: execution.passed(),
            outcome: execution.describe(),
        };
        let tests = self.tests.as_ref();
        Verdict {
            checks: self.checks.iter().map(check).collect(),
            tests: tests.map(|(command, execution, report)| roster::judge(command, roster, report.as_ref(), execution)),
            items: (!self.items.is_empty()).then(|| self.item_results(run, given)),
            ..Verdict::empty(files, files)
        }
    }

    fn item_results(&self, run: &Run, given: &[String]) -> ItemResults {
        let mut results = ItemResults { command: self.verify.clone(), ..ItemResults::default() };
        let (mut touched, mut tried) = (HashSet::new(), given.iter().map(String::as_str).collect::<HashSet<_>>());
        for entry in run.entries().filter(|entry| entry.mark.state != ItemState::Pending) {
            touched.insert(entry.text);
            tried.extend(entry.mark.awaits_verdict().then_some(entry.text));
        }
        for (item, execution) in &self.items {
            let was_tried = tried.contains(item.as_str());
            match execution.passed() {
                Some(true) => results.passed.push(item.clone()),
                Some(false) if was_tried || touched.contains(item.as_str()) => {
                    results.failed.push(ItemFailure { item: item.clone(), reason: execution.reason(), was_tried });
                }
                _ => {}
            }
        }
        results
    }

    fn commands(&self) -> impl Iterator<Item = (&String, &Execution)> {
        let tests = self.tests.iter().map(|(command, execution, _)| (command, execution));
        self.checks.iter().map(|(command, execution)| (command, execution)).chain(tests)
    }

    /// What is wrong with the goal's own commands rather than with the work.
    pub fn fault(&self) -> Option<String> {
        let items = self.items.iter().map(|(_, execution)| (&self.verify, execution));
        if let Some((command, execution)) = self.commands().chain(items).find(|(_, it)| it.passed().is_none()) {
            return Some(format!("`{}` {}", one_line(command, 60), execution.describe()));
        }
        let (command, execution, report) = self.tests.as_ref()?;
        (report.is_none() && execution.passed() == Some(true))
            .then(|| format!("`{}` succeeds, but {}", one_line(command, 60), roster::UNREADABLE))
    }

    /// Why the goal cannot work, whatever the agent does, as far as results from before its first prompt show.
    pub fn diagnose(&self, assignment: &Assignment) -> Option<Problem> {
        let unread = self.tests.as_ref().filter(|(.., report)| report.is_none());
        // One item may fail for reasons of its own.
        let item = self.items.first().filter(|_| self.items.iter().all(|(_, it)| it.passed() != Some(true)));
        let item = item.map(|(_, execution)| (&self.verify, execution));
        let has_run_tests =
            |command: &String| unread.is_none() && self.tests.as_ref().is_some_and(|it| it.0 == *command);
        let mut failed =
            self.commands().filter(|(command, it)| it.passed() != Some(true) && !has_run_tests(command)).chain(item);
        let broken = failed.find_map(|(command, execution)| diagnosis::of_failure(command, execution, assignment));
        broken.or_else(|| {
            unread.and_then(|(command, execution, _)| diagnosis::of_unread_tests(command, execution, assignment))
        })
    }

    /// Everything that the commands printed, for the feed.
    pub fn transcript(&self) -> String {
        let mut text = String::new();
        for (command, execution) in self.commands() {
            let _ = writeln!(text, "$ {command}\n{}[{}]", execution.output, execution.describe());
        }
        let failed = || self.items.iter().filter(|(_, execution)| execution.passed() != Some(true));
        if !self.items.is_empty() {
            let passed = self.items.len() - failed().count();
            let _ = writeln!(text, "$ {}\n[{passed} of {} items passed]", self.verify, self.items.len());
        }
        for (item, execution) in failed().take(ITEMS_SHOWN) {
            let _ = writeln!(text, "{item}: {}", execution.reason());
        }
        text
    }

    /// The output of the commands that failed, in about `room` bytes.
    pub fn failing_output(&self, room: usize) -> String {
        const COMMANDS: usize = 10;
        let failed: Vec<_> = self.commands().filter(|(_, it)| it.passed() != Some(true)).take(COMMANDS).collect();
        let quote = |(command, execution): &(&String, &Execution)| {
            let output = cut_middle(printable(&execution.output).trim(), room / failed.len());
            format!("\n\n$ {command}\n{output}\n[{}]", execution.describe())
        };
        failed.iter().map(quote).collect()
    }
}
