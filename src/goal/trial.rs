//! One run of the tests in an experiment, and what it shows beside a run on the unchanged files.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::examination::run_tests;
use super::reports::{Report, Status};
use super::verifier::Verifier;

static MISSING_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let errors = "NameError|ImportError|ModuleNotFoundError|SyntaxError|IndentationError|ReferenceError|has no attribute|\
                  is not a (function|constructor)|Cannot find module|(command|:) not found";
    Regex::new(errors).expect("a valid pattern")
});
static FAILED_ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"AssertionError|E +assert|DID NOT RAISE|ERR_ASSERTION|expect\(received\)|panicked at")
        .expect("a valid pattern")
});

#[derive(Clone, Default)]
pub struct Trial {
    /// The commands whose output held test results.
    pub readable: Vec<String>,
    pub(super) report: Option<Report>,
    /// How a command ended, if not by itself.
    pub(super) cut_off: Option<String>,
    /// Whatever failed did so because a name or a module was not there.
    pub(super) lacks_names: bool,
}

/// What the tests made of a part of the change being taken out.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Noticed,
    Unnoticed,
    BreaksBuild,
    Unclear(String),
}

impl Trial {
    /// Gives nothing if it was stopped.
    pub async fn run(mut verifier: Verifier, commands: Vec<String>) -> Option<Self> {
        // Or one module that does not load would keep all the others from running.
        let flags = verifier.launcher.environment.0.entry("PYTEST_ADDOPTS".to_owned()).or_default();
        flags.push_str(" --continue-on-collection-errors");
        let (mut trial, mut output) = (Self::default(), String::new());
        for command in commands {
            let (command, execution, report) = run_tests(verifier.clone(), command).await?;
            trial.cut_off = trial.cut_off.or((!execution.has_exited()).then(|| execution.describe()));
            trial.readable.extend(report.is_some().then_some(command));
            trial.report = trial.report.into_iter().chain(report).reduce(Report::merge);
            output += &execution.output;
        }
        Some(Self { lacks_names: MISSING_NAME.is_match(&output) && !FAILED_ASSERTION.is_match(&output), ..trial })
    }

    pub(super) fn with(&self, wanted: Status) -> BTreeSet<&str> {
        let named = self.report.iter().flat_map(|report| &report.named);
        named.filter(|(_, status)| **status == wanted).map(|(name, _)| name.as_str()).collect()
    }

    pub(super) fn total(&self, status: Status) -> usize {
        self.report.as_ref().map_or(0, |report| report.total(status))
    }

    pub(super) fn tests_run(&self) -> usize {
        self.total(Status::Passed) + self.total(Status::Failed)
    }

    /// Whether every test got to run.
    pub(super) fn is_whole(&self) -> bool {
        self.cut_off.is_none() && self.report.as_ref().is_some_and(|report| !report.is_partial)
    }

    /// The tests that fail here, and not in `control`.
    pub(super) fn new_failures(&self, control: &Self) -> Vec<&str> {
        let known = control.with(Status::Failed);
        self.with(Status::Failed).into_iter().filter(|name| !known.contains(name)).collect()
    }

    pub(super) fn has_new_failures(&self, control: &Self) -> bool {
        !self.new_failures(control).is_empty() || self.total(Status::Failed) > control.total(Status::Failed)
    }

    pub(super) fn effect(&self, control: &Self) -> Effect {
        match &self.cut_off {
            Some(how) => Effect::Unclear(format!("the tests did not finish ({how})")),
            None if self.has_new_failures(control) && !self.lacks_names => Effect::Noticed,
            None if self.has_new_failures(control) || self.total(Status::Passed) < control.total(Status::Passed) => {
                Effect::BreaksBuild
            }
            None => Effect::Unnoticed,
        }
    }

    /// For two runs on the same files: a test that passes in one and fails in the other.
    pub(super) fn difference(&self, other: &Self) -> Option<String> {
        let (own, others) = (self.with(Status::Failed), other.with(Status::Failed));
        let named = own.symmetric_difference(&others).next().map(|name| format!("`{name}`"));
        let totals = |trial: &Self| [Status::Passed, Status::Failed].map(|status| trial.total(status));
        named.or((totals(self) != totals(other)).then(|| "a test".to_owned()))
    }
}
