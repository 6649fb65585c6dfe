//! Says where to look in a change, and why. Pure: it reads both versions of each file, and runs nothing.

mod file;
mod folds;
mod order;
mod outline;
mod pattern;
mod remarks;
mod roles;
mod rules;
#[cfg(test)]
mod tests;
mod text;
mod variants;

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;

use crate::run::{Finding, FindingKind, NotChecked, Review, ReviewFile};
use file::{ChangedFile, Departures};
pub use remarks::{read_remarks, request_for_remarks};
pub use roles::{is_code, is_test};
pub use rules::dropped::Synced;
pub use rules::rejected::Rejected;
pub use text::UNKNOWN_LINE;
pub use variants::{Change, Removal, Variant, is_named, short_name};

/// More findings of one kind in one file are only counted.
const MOST_OF_A_KIND: usize = 5;

/// A change, and what else is known about it.
pub struct Subject<'a> {
    pub files: &'a [ReviewFile],
    /// Of the files that it changes, only the lines of a patch are known.
    pub is_from_patch: bool,
    /// From experiments and second agents.
    pub findings: Vec<Finding>,
    /// Oldest first.
    pub rejected: &'a [Rejected],
    pub synced: &'a [Synced],
    pub dismissed: &'a BTreeSet<String>,
}

/// `other_tests` gives the paths and texts of the tests that the change leaves alone. It is called only if needed.
pub fn review(subject: Subject<'_>, other_tests: impl FnOnce() -> Vec<(String, String)> + Send) -> Review {
    let files: Vec<_> = subject.files.par_iter().map(|file| ChangedFile::read(file, subject.is_from_patch)).collect();
    let mut findings = by_syntax(&files, other_tests);
    for (file, change) in files.iter().zip(subject.files) {
        let rejected = rules::rejected::find(file, change, subject.rejected);
        // A reject in a parent reaches the run as a deletion too, and need not be named twice.
        findings.extend(rules::revived::find(file, subject.synced).filter(|_| rejected.is_empty()));
        findings.extend(rejected);
    }
    findings.extend(rules::dropped::find(&files, subject.files, subject.synced));
    // Two equal lines of one file give two findings, and each is dismissed by itself.
    let mut seen = HashMap::new();
    for finding in &mut findings {
        let earlier = *seen.entry(finding.id.clone()).and_modify(|earlier| *earlier += 1).or_insert(0);
        finding.id.extend((earlier > 0).then(|| format!("-{earlier}")));
    }
    findings.extend(subject.findings);
    let (dismissed, findings) = findings.into_iter().partition(|finding| subject.dismissed.contains(&finding.id));
    let findings = sorted(findings);
    // That no test notices an edit does not make it less mechanical.
    let marked: Vec<_> = findings.iter().filter(|finding| finding.kind != FindingKind::Untested).cloned().collect();
    let folds = folds::find(&files, &marked);
    let mut not_checked: Vec<_> = files.iter().filter_map(|file| file.not_checked.clone()).collect();
    if files.iter().any(|file| !file.is_whole && file.grammar.is_some()) {
        not_checked.push(NotChecked::general("only the lines of its patch are known, so they were not parsed"));
    }
    Review {
        files: order::reading_order(&files, &findings, &folds),
        findings,
        dismissed,
        not_checked,
        folds,
        ..Review::default()
    }
}

fn by_syntax(files: &[ChangedFile], other_tests: impl FnOnce() -> Vec<(String, String)> + Send) -> Vec<Finding> {
    let departures = &Departures::of(files);
    let of_file = |file: &ChangedFile| match rules::stray::find(file, files) {
        // That scratch work prints and cuts corners is no news.
        Some(stray) => [vec![stray], rules::secrets::find(file)].concat(),
        None => [
            rules::secrets::find(file),
            rules::skips::find(file, departures),
            rules::suppressions::find(file, departures),
            rules::configuration::find(file, files, departures),
            rules::dependencies::find(file),
            rules::leftovers::find(file, departures),
        ]
        .concat(),
    };
    let across =
        || rayon::join(|| rules::tests::find(files), || rules::special_cases::find(files, departures, other_tests));
    let (own, (tests, special_cases)) = rayon::join(|| files.par_iter().flat_map(of_file).collect(), across);
    [files.iter().filter_map(rules::conflicts::find).collect(), own, tests, special_cases].concat()
}

/// The most serious first.
fn sorted(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by(|one, other| {
        (one.kind, &one.path, one.severity, one.line).cmp(&(other.kind, &other.path, other.severity, other.line))
    });
    let mut kept = Vec::new();
    for alike in findings.chunk_by(|one, other| (one.kind, &one.path) == (other.kind, &other.path)) {
        let most =
            if matches!(alike[0].kind, FindingKind::Remark | FindingKind::Dependency) { 50 } else { MOST_OF_A_KIND };
        kept.extend(alike.iter().take(most).cloned());
        if let Some(last) = kept.last_mut().filter(|_| alike.len() > most) {
            last.summary = format!(
                "{}; the file has {} more of this kind.",
                last.summary.trim_end_matches('.'),
                alike.len() - most
            );
        }
    }
    kept.sort_by_key(|finding| finding.severity);
    kept
}
