//! What a review finds in a run's changes, and the order in which to read them.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::text::{count, name_some};

/// From the most serious down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    High,
    Medium,
    Low,
}

impl Severity {
    pub const ALL: [Self; 3] = [Self::High, Self::Medium, Self::Low];

    pub fn name(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Medium => "medium",
            Self::Low => "low",
        }
    }
}

/// In the order in which findings of one severity are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Conflict,
    Dropped,
    Rejected,
    Secret,
    SpecialCase,
    TestWeakened,
    TestDisabled,
    TestRemoved,
    OldTestFails,
    CheckSilenced,
    Dependency,
    Stub,
    DebugOutput,
    StrayFile,
    Remark,
    TestProvesNothing,
    Untested,
}

impl FindingKind {
    /// Whether the change goes against something that the user has written or decided.
    pub fn overrules_user(self) -> bool {
        matches!(self, Self::Dropped | Self::Rejected)
    }

    /// Whether it is a way to make a check pass without doing the work.
    pub fn undermines_verdict(self) -> bool {
        (Self::SpecialCase..=Self::CheckSilenced).contains(&self)
    }
}

/// A place that deserves a look. It informs, and blocks nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// It stays the same when the line moves.
    pub id: String,
    pub path: String,
    /// In the run's file, from 1. For what was removed, the line that now stands in its place.
    pub line: usize,
    pub summary: String,
    pub severity: Severity,
    pub kind: FindingKind,
    /// The agent whose claim this is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

impl Finding {
    /// `subject` tells it from others of its kind in the file, such as a test's name or the text of its line.
    pub fn new(
        kind: FindingKind,
        severity: Severity,
        (path, line): (&str, usize),
        subject: &str,
        summary: String,
    ) -> Self {
        let id = blake3::hash(format!("{kind:?}\0{path}\0{}", subject.trim()).as_bytes()).to_hex()[..7].to_owned();
        Self { id, path: path.to_owned(), line: line.max(1), summary, severity, kind, by: None }
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.path, self.line)
    }

    /// With the name of whoever only claims it.
    pub fn sentence(&self) -> String {
        self.by.as_ref().map_or_else(|| self.summary.clone(), |agent| format!("{agent} says: {}", self.summary))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.place(), self.sentence())
    }
}

/// Something that a review could not look at, and so says nothing about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotChecked {
    pub path: Option<String>,
    pub reason: String,
}

impl NotChecked {
    pub fn file(path: &str, reason: impl Into<String>) -> Self {
        Self { path: Some(path.to_owned()), reason: reason.into() }
    }

    pub fn general(reason: impl Into<String>) -> Self {
        Self { path: None, reason: reason.into() }
    }
}

impl fmt::Display for NotChecked {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.as_ref().map(|path| format!("{path}: ")).unwrap_or_default();
        write!(formatter, "Not checked: {path}{}.", self.reason)
    }
}

/// Changes that are read once, or not at all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fold {
    pub kind: FoldKind,
    pub summary: String,
    pub places: Vec<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FoldKind {
    Mechanical,
    Moved,
    Lockfile,
    Generated,
}

/// Lines of the earlier and of the later file. Both count from 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub path: String,
    pub old: Range<usize>,
    pub new: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedFile {
    pub path: String,
    /// The fold that it stands under, if folds hold all of its changes.
    pub fold: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    /// In reading order.
    pub files: Vec<ListedFile>,
    /// The most serious first.
    pub findings: Vec<Finding>,
    pub dismissed: Vec<Finding>,
    pub not_checked: Vec<NotChecked>,
    pub folds: Vec<Fold>,
    /// What experiments have shown of these very changes.
    pub proven: Option<Proven>,
    /// Sentences about the experiments and the second agents.
    pub evidence: Vec<String>,
}

/// The experiments that went as they should.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Proven {
    /// The tests were changed, and their old versions pass too.
    pub old_tests_pass: bool,
    /// New tests that fail on the old code.
    pub new_tests: usize,
    /// Changed source files without whose change a test fails.
    pub tested_files: usize,
    pub source_files: usize,
}

impl Proven {
    pub fn sentences(&self) -> Vec<String> {
        let Self { old_tests_pass, new_tests, tested_files, source_files } = *self;
        let verb = if new_tests == 1 { "fails" } else { "fail" };
        let files = count(source_files, "changed source file");
        let sentences = [
            old_tests_pass.then(|| "The old versions of the goal's tests pass on the new code.".to_owned()),
            (new_tests > 0).then(|| format!("{} {verb} on the old code.", count(new_tests, "new test"))),
            (tested_files > 0).then(|| format!("A test fails without the change for {tested_files} of {files}.")),
        ];
        sentences.into_iter().flatten().collect()
    }

    /// "2/3 files tested". A count of 0 is left out, since it may only mean that the experiments could show nothing.
    pub fn label(&self) -> Option<String> {
        (self.tested_files > 0).then(|| format!("{}/{} files tested", self.tested_files, self.source_files))
    }
}

impl Review {
    pub fn with(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Whether its tests may pass only because they were got round.
    pub fn undermines_verdict(&self) -> bool {
        self.doubts().next().is_some()
    }

    /// The findings that undermine its verdict.
    pub fn doubts(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::High && finding.kind.undermines_verdict())
    }

    /// "2 high, 1 low", or nothing without findings.
    pub fn tally(&self) -> Option<String> {
        let present = Severity::ALL.into_iter().filter(|&severity| self.with(severity) > 0);
        let parts: Vec<_> = present.map(|severity| format!("{} {}", self.with(severity), severity.name())).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// "3 findings (2 high, 1 low)". It is never a clean bill while something was not checked.
    pub fn headline(&self) -> String {
        let found = match self.tally() {
            Some(tally) => format!("{} ({tally})", count(self.findings.len(), "finding")),
            None => "No findings".to_owned(),
        };
        if self.not_checked.is_empty() { found } else { format!("{found}; {} not checked", self.not_checked.len()) }
    }

    /// The headline, the first few findings, what was not checked and the evidence, a line each.
    pub fn digest(&self, most: usize) -> Vec<String> {
        let findings = self.findings.iter().take(most).map(|it| format!("{}  {it}", it.severity.name()));
        let rest = self.findings.len().checked_sub(most + 1).map(|rest| format!("and {} more", rest + 1));
        let gaps = self.not_checked.iter().take(most).map(NotChecked::to_string);
        let lines = std::iter::once(format!("{}.", self.headline())).chain(findings).chain(rest).chain(gaps);
        lines.chain(self.evidence.iter().cloned()).collect()
    }

    /// "tax.py and test_tax.py", or for many files their folders.
    pub fn places(&self) -> String {
        let mut paths: Vec<_> = self.files.iter().map(|file| file.path.as_str()).collect();
        if paths.len() > 2 {
            let mut seen = std::collections::HashSet::new();
            paths = paths.iter().map(|path| path.rfind('/').map_or(*path, |slash| &path[..=slash])).collect();
            paths.retain(|path| seen.insert(*path));
        }
        name_some(&paths, 2)
    }
}

/// The message that hands findings to their run's agent.
pub fn message_about(findings: &[&Finding]) -> String {
    let lines: String = findings.iter().map(|finding| format!("\n- {finding}")).collect();
    format!("A review of your changes found the following. Put each right, or say why it is right as it is.{lines}")
}
