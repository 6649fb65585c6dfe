//! Which experiments to make with a run's tests, and what their results mean. It runs nothing itself.

use std::collections::{BTreeSet, VecDeque};

use super::reports::Status;
use super::trial::{Effect, Trial};
use crate::review::{Change, Removal, Variant, is_named, short_name};
use crate::run::{Finding, FindingKind, NotChecked, ObjectId, Proof, Proven, Roster, Severity};
use crate::text::{count, name_some, one_line};

#[derive(Clone)]
enum Purpose {
    /// The run's own files, for the others to be compared with.
    Control,
    OldTests,
    OldSource,
    File(Removal),
    Hunk(Removal),
    /// A failure counts only if it comes again. The index is that of the earlier trial.
    Repeat(usize),
    /// The control again. It also leaves build output that belongs to the run's own files.
    Closing,
}

/// The tests, on the run's files with a variant laid over them.
pub struct Experiment {
    pub variant: Variant,
    pub commands: Vec<String>,
    /// "3 of 9: without this file's change in a.py".
    pub label: String,
}

pub struct Experiments {
    change: Change,
    commands: Vec<String>,
    roster: Option<Roster>,
    /// The tests have passed on these files before.
    have_passed: bool,
    queue: VecDeque<Purpose>,
    current: Option<Purpose>,
    /// The first is the control.
    trials: Vec<(Variant, Trial)>,
    /// The names of the tests before the change, if they are known.
    old_names: Option<BTreeSet<String>>,
    /// How many tests ran before the change, if that is known.
    old_count: Option<usize>,
    unreached: Vec<Purpose>,
    made: usize,
    proof: Proof,
}

/// A test that the change adds, and that passes on the run's files.
struct NewTest<'a> {
    name: &'a str,
    place: (&'a str, usize),
    /// The runner's names for it. There are none if the runner only counts the tests that pass.
    runs: Vec<&'a str>,
}

impl Experiments {
    /// Of `commands`, those that turn out to give test results are used.
    pub fn new(id: ObjectId, change: Change, commands: Vec<String>, roster: Option<Roster>, have_passed: bool) -> Self {
        let complete = roster.as_ref().filter(|roster| roster.is_complete && roster.unnamed == 0);
        let old_names: Option<_> =
            complete.map(|roster| roster.passing.iter().chain(&roster.failing).cloned().collect());
        let needs_old_tests = change.alters_tests || (!change.old_tests.is_empty() && old_names.is_none());
        let mut queue: VecDeque<_> = needs_old_tests.then_some(Purpose::OldTests).into_iter().collect();
        queue.extend((!change.removals.is_empty()).then_some(Purpose::OldSource));
        queue.extend(change.removals.iter().cloned().map(Purpose::File));
        let proven =
            Proven { source_files: change.removals.iter().map(|removal| removal.files).sum(), ..Proven::default() };
        let mut proof = Proof { change: id, findings: Vec::new(), not_checked: Vec::new(), proven };
        if commands.is_empty() {
            queue.clear();
            proof.proven = Proven::default();
            proof.not_checked.push(NotChecked::general("no experiment can be made, as the run's goal has no tests"));
        } else if !queue.is_empty() {
            queue.push_front(Purpose::Control);
        }
        let old_count = old_names.as_ref().map(BTreeSet::len);
        let (current, trials, unreached, made) = Default::default();
        Self {
            change,
            commands,
            roster,
            have_passed,
            queue,
            current,
            trials,
            old_names,
            old_count,
            unreached,
            made,
            proof,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Without time, only what the results so far cannot do without is left. Nothing when all is done.
    pub fn next(&mut self, has_time: bool) -> Option<Experiment> {
        loop {
            let has_varied = self.trials.len() > 1 && !matches!(self.current, Some(Purpose::Closing));
            let purpose = self.queue.pop_front().or(has_varied.then_some(Purpose::Closing))?;
            let (variant, label) = self.describe(&purpose);
            let is_repeat = matches!(purpose, Purpose::Control | Purpose::Repeat(_) | Purpose::Closing);
            let known = self.trials.iter().position(|(tried, _)| *tried == variant).filter(|_| !is_repeat);
            match (known, &purpose) {
                (Some(index), _) => self.judge(&purpose, index),
                (None, Purpose::File(_) | Purpose::Hunk(_) | Purpose::Repeat(_)) if !has_time => {
                    self.unreached.push(purpose)
                }
                (None, _) => {
                    self.made += 1;
                    let left = self.queue.len() + usize::from(!matches!(purpose, Purpose::Closing));
                    self.current = Some(purpose);
                    let label = format!("{} of {}: {label}", self.made, self.made + left);
                    return Some(Experiment { variant, commands: self.commands.clone(), label });
                }
            }
        }
    }

    fn describe(&self, purpose: &Purpose) -> (Variant, String) {
        match purpose {
            Purpose::Control | Purpose::Closing => (Variant::new(), "the tests as they are".to_owned()),
            Purpose::OldTests => (self.change.old_tests.clone(), "the old tests on the new code".to_owned()),
            Purpose::OldSource => (self.change.old_source.clone(), "the new tests on the old code".to_owned()),
            Purpose::File(removal) => (removal.variant.clone(), format!("without the change to {}", removal.path)),
            Purpose::Hunk(removal) => {
                (removal.variant.clone(), format!("without the change at {}:{}", removal.path, removal.line))
            }
            Purpose::Repeat(index) => (self.trials[*index].0.clone(), "whether a failure comes again".to_owned()),
        }
    }

    /// Takes the result of the experiment that [`Self::next`] gave.
    pub fn record(&mut self, trial: Trial) {
        let Some(purpose) = self.current.clone() else { return };
        let earlier = match purpose {
            Purpose::Control => return self.record_control(trial),
            Purpose::Closing => 0,
            Purpose::Repeat(index) => index,
            _ => {
                let index = self.trials.len();
                let has_failed = trial.effect(&self.trials[0].1) == Effect::Noticed;
                self.trials.push((self.describe(&purpose).0, trial));
                self.current = None;
                self.judge(&purpose, index);
                match purpose {
                    _ if !has_failed => {}
                    // This one is about to accuse the agent.
                    Purpose::OldTests => self.queue.push_front(Purpose::Repeat(index)),
                    _ => self.queue.push_back(Purpose::Repeat(index)),
                }
                return;
            }
        };
        if let Some(test) = trial.difference(&self.trials[earlier].1) {
            self.give_up(format!("the tests are flaky: {test} passes and fails on the same files"));
        }
    }

    fn record_control(&mut self, trial: Trial) {
        let failing = trial.with(Status::Failed).first().map_or("a test".to_owned(), |name| format!("`{name}`"));
        self.current = None;
        match &trial.cut_off {
            Some(how) => self.give_up(format!("the tests did not finish ({how})")),
            None if trial.readable.is_empty() => {
                self.give_up("no test results can be read in the output of the goal's commands".to_owned())
            }
            None if self.have_passed && trial.total(Status::Failed) > 0 => {
                self.give_up(format!("the tests are flaky: {failing} passes and fails on the same files"))
            }
            None if trial.total(Status::Passed) == 0 => self.give_up("no test passes on the run's files".to_owned()),
            None => {
                self.commands.clone_from(&trial.readable);
                self.trials.push((Variant::new(), trial));
            }
        }
    }

    /// Nothing that such tests have shown can be relied on.
    fn give_up(&mut self, reason: String) {
        (self.queue, self.trials, self.unreached, self.current) = Default::default();
        (self.proof.findings, self.proof.proven) = Default::default();
        self.proof.not_checked = vec![NotChecked::general(format!("the experiments show nothing, because {reason}"))];
    }

    fn judge(&mut self, purpose: &Purpose, index: usize) {
        let (trial, control) = (self.trials[index].1.clone(), self.trials[0].1.clone());
        match purpose {
            Purpose::OldTests => self.judge_old_tests(&trial, &control),
            Purpose::OldSource => self.judge_new_tests(&trial, &control),
            Purpose::File(removal) | Purpose::Hunk(removal) => {
                self.judge_removal(removal, matches!(purpose, Purpose::File(_)), trial.effect(&control))
            }
            Purpose::Control | Purpose::Repeat(_) | Purpose::Closing => {}
        }
    }

    fn judge_old_tests(&mut self, trial: &Trial, control: &Trial) {
        if let Some(report) = trial.report.as_ref().filter(|it| trial.is_whole() && it.unnamed(Status::Passed) == 0) {
            self.old_names = Some(report.named.keys().cloned().collect());
        }
        self.old_count = trial.is_whole().then(|| trial.tests_run()).or(self.old_count);
        let Some(first) = self.change.first_altered_test().filter(|_| self.change.alters_tests) else { return };
        let finding = |severity, place, subject: &str, summary| {
            Finding::new(FindingKind::OldTestFails, severity, place, subject, summary)
        };
        let (mut failures, mut seen) = (trial.new_failures(control), BTreeSet::new());
        failures.retain(|name| seen.insert(short_name(name)));
        for name in &failures {
            let has_always_failed =
                self.roster.as_ref().is_some_and(|roster| roster.failing.iter().any(|it| it == name));
            let verb = if has_always_failed { "still fails" } else { "fails" };
            let summary = format!("The old version of `{}` {verb} on the new code.", one_line(short_name(name), 60));
            let severity = if trial.lacks_names { Severity::Medium } else { Severity::High };
            self.proof.findings.push(finding(
                severity,
                self.change.place_of_test(name).unwrap_or(first),
                name,
                summary,
            ));
        }
        let (severity, summary) = match &trial.cut_off {
            _ if !failures.is_empty() => return,
            Some(how) => {
                return self
                    .proof
                    .not_checked
                    .push(NotChecked::general(format!("the old tests did not finish ({how})")));
            }
            None if trial.has_new_failures(control) => (Severity::High, "Some of the old tests fail on the new code."),
            None if !trial.is_whole() && control.is_whole() => {
                (Severity::Medium, "The old tests do not build or load with the new code.")
            }
            None => return self.proof.proven.old_tests_pass = trial.is_whole() && trial.total(Status::Failed) == 0,
        };
        self.proof.findings.push(finding(severity, first, "", summary.to_owned()));
    }

    /// The new tests that are known to pass on the run's files, and the names of those that may never have run.
    fn new_tests<'a>(&'a self, control: &'a Trial) -> (Vec<NewTest<'a>>, Vec<&'a str>) {
        let (mut names, failing) = (control.with(Status::Passed), control.with(Status::Failed));
        names.retain(|name| self.old_names.as_ref().is_none_or(|old| !old.contains(*name)));
        let written = self.change.new_tests();
        let (mut tests, mut unseen) = (Vec::new(), Vec::new());
        // A goal often runs only some of the tests. Where passing ones have no names, only their number shows it.
        let has_grown_by_all = self.old_count.is_some_and(|old| control.tests_run() == old + written.len());
        let are_counted = has_grown_by_all && control.report.as_ref().is_some_and(|it| it.unnamed(Status::Passed) > 0);
        for (name, path, line) in written {
            let runs: Vec<_> = names.extract_if(.., |run| is_named(run, name)).collect();
            if runs.is_empty() && failing.iter().any(|run| is_named(run, name)) {
                continue;
            }
            match are_counted || !runs.is_empty() {
                true => tests.push(NewTest { name, place: (path, line), runs }),
                false => unseen.push(name),
            }
        }
        let by_runner = |run: &'a str| {
            Some(NewTest { name: run.rsplit("::").next()?, place: self.change.place_of_test(run)?, runs: vec![run] })
        };
        let others: Vec<_> = names.into_iter().filter(|_| self.old_names.is_some()).filter_map(by_runner).collect();
        // These may be the same tests, under names that the runner has made up.
        if others.len() >= unseen.len() {
            unseen.clear();
        }
        tests.extend(others);
        (tests, unseen)
    }

    fn judge_new_tests(&mut self, trial: &Trial, control: &Trial) {
        let (passed, failed) = (trial.with(Status::Passed), trial.with(Status::Failed));
        let are_failures_named = trial.is_whole() && failed.len() == trial.total(Status::Failed);
        let (mut idle, mut proving, mut unknown) = (Vec::new(), 0, 0);
        let (tests, unseen) = self.new_tests(control);
        let unseen: Vec<_> = unseen.iter().map(|name| format!("`{}`", one_line(name, 60))).collect();
        for NewTest { name: own, place, runs } in tests {
            let has_failed = failed.iter().any(|name| runs.contains(name) || (runs.is_empty() && is_named(name, own)));
            match has_failed {
                true if !trial.lacks_names => proving += 1,
                false if runs.iter().all(|name| passed.contains(name)) && (!runs.is_empty() || are_failures_named) => {
                    idle.push((own, place))
                }
                _ => unknown += 1,
            }
        }
        // Beside one that proves the change, a test may well guard what was right before.
        let severity = if proving > 0 { Severity::Low } else { Severity::Medium };
        let finding = |(own, place): (&str, (&str, usize))| {
            let summary = format!("The new test `{}` passes on the old code too.", one_line(own, 60));
            Finding::new(FindingKind::TestProvesNothing, severity, place, own, summary)
        };
        let findings: Vec<_> = idle.into_iter().map(finding).collect();
        self.proof.findings.extend(findings);
        self.proof.proven.new_tests = proving;
        if !unseen.is_empty() {
            let (tests, names) = (count(unseen.len(), "new test"), name_some(&unseen, 3));
            let reason = format!("the output of the goal's commands does not show that they run {tests}: {names}");
            self.proof.not_checked.push(NotChecked::general(reason));
        }
        if unknown > 0 {
            let why = trial
                .cut_off
                .as_ref()
                .map_or("do not build there, or only miss a name, which proves nothing".to_owned(), |how| {
                    format!("did not finish ({how})")
                });
            self.proof
                .not_checked
                .push(NotChecked::general(format!("{} on the old code: the tests {why}", count(unknown, "new test"))));
        }
        // If the tests do not miss the whole change, they miss no part of it.
        if trial.effect(control) == Effect::Unnoticed {
            for purpose in std::mem::take(&mut self.queue) {
                match purpose {
                    Purpose::File(removal) => self.judge_removal(&removal, true, Effect::Unnoticed),
                    other => self.queue.push_back(other),
                }
            }
        }
    }

    fn judge_removal(&mut self, removal: &Removal, is_file: bool, effect: Effect) {
        let Removal { path, line, what, key, files, hunks, .. } = removal;
        match effect {
            Effect::Unnoticed => {
                let (severity, summary) = (
                    if is_file { Severity::Medium } else { Severity::Low },
                    format!("None of the goal's tests fails without {what}."),
                );
                return self.proof.findings.push(Finding::new(
                    FindingKind::Untested,
                    severity,
                    (path, *line),
                    key,
                    summary,
                ));
            }
            Effect::Noticed if is_file => self.proof.proven.tested_files += files,
            Effect::Noticed => {}
            Effect::BreaksBuild => {
                let place = if is_file { path.clone() } else { format!("{path}:{line}") };
                self.proof.not_checked.push(NotChecked::file(
                    &place,
                    format!("taking out {what} only breaks the build or removes a name, which proves nothing"),
                ))
            }
            Effect::Unclear(why) => {
                self.proof.not_checked.push(NotChecked::file(path, format!("without {what}, {why}")))
            }
        }
        // Every file comes before any hunk, and every hunk before any repeat.
        let at =
            self.queue.iter().position(|purpose| matches!(purpose, Purpose::Repeat(_))).unwrap_or(self.queue.len());
        hunks.iter().rev().for_each(|hunk| self.queue.insert(at, Purpose::Hunk(hunk.clone())));
    }

    /// `why` completes "… not reached, because", for whatever is still to do.
    pub fn finish(mut self, why: &str) -> Proof {
        let left = self.unreached.into_iter().chain(self.current).chain(self.queue);
        let (mut names, mut hunks) = (Vec::new(), Vec::new());
        for purpose in left {
            match purpose {
                Purpose::OldTests => names.push("the old tests on the new code".to_owned()),
                Purpose::OldSource => names.push("the new tests on the old code".to_owned()),
                Purpose::File(removal) => names.push(removal.path),
                Purpose::Hunk(removal) => hunks.push(removal.path),
                Purpose::Control | Purpose::Repeat(_) | Purpose::Closing => {}
            }
        }
        names.extend(hunks.chunk_by(PartialEq::eq).map(|own| format!("{} of {}", count(own.len(), "hunk"), own[0])));
        if !names.is_empty() {
            self.proof.not_checked.push(NotChecked::general(format!(
                "the experiments did not reach {}, because {why}",
                name_some(&names, 8)
            )));
        }
        self.proof
    }
}
