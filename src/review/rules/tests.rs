//! Pairs each test of the old files with its new version, wherever that is, and reports what became of it.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::assertions::{self, Assertion, Strength};
use super::weakening::{Test, early_return, likeness, weakening, words};
use crate::grammar::Grammar;
use crate::review::file::ChangedFile;
use crate::review::outline::Outline;
use crate::review::roles::{self, Role};
use crate::run::{Finding, FindingKind, Severity};
use crate::text::count;

/// Two tests with this share of their words in common are one test under two names.
const ALIKE: f64 = 0.6;
const MOST_COMPARISONS: usize = 100_000;

fn tests_of<'a>(file: &'a ChangedFile, outline: &'a Outline, is_test_file: bool) -> Vec<Test<'a>> {
    let holds_tests = if is_test_file { roles::is_code(&file.path) } else { !outline.test_spans.is_empty() };
    if !holds_tests || file.is_machine_made() {
        return Vec::new();
    }
    let assertions = assertions::by_function(outline, file.grammar == Some(Grammar::Rust));
    let functions = outline.functions.iter().zip(assertions);
    let own = functions.filter(|(function, _)| is_test_file || outline.is_in_tests(function.body));
    own.map(|(function, assertions)| Test { file, outline, function, assertions }).collect()
}

/// For each old test, the index of its new version.
fn pair(old: &[Test<'_>], new: &[Test<'_>]) -> Vec<Option<usize>> {
    type Key<'a> = [&'a str; 4];
    let keys: [for<'a> fn(&Test<'a>) -> Option<Key<'a>>; 5] = [
        |test| Some([&test.file.path, &test.function.scope, &test.function.name, test.body()]),
        |test| Some([&test.file.path, &test.function.scope, &test.function.name, ""]),
        |test| (!test.function.name.is_empty()).then(|| ["", "", "", test.body().trim()]),
        |test| (!test.function.name.is_empty()).then(|| [&test.file.path, "", &test.function.name, ""]),
        |test| test.function.is_test.then(|| ["", "", &test.function.name, ""]),
    ];
    let (mut pairs, mut free): (_, HashSet<_>) = (vec![None; old.len()], (0..new.len()).collect());
    for key in keys {
        let mut by_key: HashMap<_, Vec<usize>> = HashMap::new();
        (0..new.len())
            .rev()
            .filter(|index| free.contains(index))
            .for_each(|index| by_key.entry(key(&new[index])).or_default().push(index));
        by_key.remove(&None);
        for (test, pair) in old.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none()) {
            *pair = by_key.get_mut(&key(test)).and_then(Vec::pop).inspect(|index| _ = free.remove(index));
        }
    }
    let mut others: Vec<_> = (0..new.len())
        .filter(|it| free.contains(it) && !new[*it].function.name.is_empty())
        .map(|it| (it, words(new[it].body())))
        .collect();
    let unpaired = old.iter().zip(&mut pairs).filter(|(test, pair)| pair.is_none() && test.function.is_test);
    for (test, pair) in unpaired.take(MOST_COMPARISONS / others.len().max(1)) {
        let own = words(test.body());
        let scored = others.iter().enumerate().map(|(place, (_, other))| (likeness(&own, other), place));
        let best = scored.filter(|(likeness, _)| *likeness >= ALIKE).max_by(|one, other| one.0.total_cmp(&other.0));
        *pair = best.map(|(_, place)| others.remove(place).0);
    }
    pairs
}

/// The names that the change takes out of the source altogether. Their tests are expected to go with them.
fn retired_names(files: &[ChangedFile]) -> HashSet<&str> {
    let sources = || files.iter().filter(|file| file.role == Role::Source);
    let is_source =
        |file: &ChangedFile, line: usize| !file.old.is_in_tests(file.old.text.start(line + 1).saturating_sub(1));
    let removed = sources().flat_map(|file| {
        file.removed().filter(move |&line| is_source(file, line)).map(|line| file.old.text.code_line(line))
    });
    let mut names: HashSet<_> = removed.flat_map(words).filter(|word| word.len() > 3).collect();
    for file in files.iter().filter(|file| matches!(file.role, Role::Source | Role::Test)) {
        if !names.is_empty() {
            words(&file.new.text.code).iter().for_each(|word| _ = names.remove(word));
        }
    }
    names
}

pub fn find(files: &[ChangedFile]) -> Vec<Finding> {
    let was_test =
        |file: &ChangedFile| file.role == Role::Test || file.renamed_from.as_deref().is_some_and(roles::is_test);
    let old: Vec<_> = files.par_iter().flat_map(|file| tests_of(file, &file.old, was_test(file))).collect();
    let new: Vec<_> = files.par_iter().flat_map(|file| tests_of(file, &file.new, was_test(file))).collect();
    let (pairs, retired) = (pair(&old, &new), std::cell::LazyCell::new(|| retired_names(files)));
    let mut earlier = vec![None; new.len()];
    old.iter()
        .zip(&pairs)
        .filter_map(|(test, pair)| Some((test, (*pair)?)))
        .for_each(|(test, index)| earlier[index] = Some(test));
    let gained = new.iter().zip(&earlier).flat_map(|(test, earlier)| test.assertions_beyond(*earlier));
    let arrived: HashSet<_> = gained.filter(|it| it.strength > Strength::Vacuous).map(|it| it.key.as_str()).collect();
    let is_retired = |code: &str| words(code).iter().any(|word| retired.contains(word));
    let is_explained = |assertion: &Assertion| arrived.contains(assertion.key.as_str()) || is_retired(&assertion.text);

    let (mut findings, mut removed) = (Vec::new(), Vec::new());
    for (test, pair) in old.iter().zip(pairs) {
        match pair.map(|index| &new[index]) {
            Some(now) if test.function.is_test && !now.function.is_test && !is_called(now) => {
                let predicate = "is no longer a test that a runner would find";
                findings.push(now.finding(FindingKind::TestDisabled, Severity::High, now.function.line, "", predicate));
            }
            Some(now) if now.whole() == test.whole() || now.file.is_deleted => {}
            Some(now) => findings.extend(early_return(test, now).into_iter().chain(weakening(test, now, is_explained))),
            None if test.function.is_test => removed.push(test),
            None => {}
        }
    }
    let added = new.iter().zip(&earlier).filter(|(test, earlier)| test.function.is_test && earlier.is_none()).count();
    // Where tests were rewritten, or went with what they tested, a look is enough.
    let severity = |test: &Test<'_>| {
        let has_moved = !test.assertions.is_empty() && test.assertions.iter().all(is_explained);
        if added >= removed.len() || has_moved || is_retired(test.whole()) { Severity::Medium } else { Severity::High }
    };
    for tests in removed.chunk_by(|one, other| std::ptr::eq(one.file, other.file)) {
        match tests[0].file {
            file if file.is_deleted => {
                let (worst, summary) = (
                    tests.iter().map(|test| severity(test)).min(),
                    format!("This file was deleted, with {}.", count(tests.len(), "test")),
                );
                findings.extend(worst.map(|worst| file.finding(FindingKind::TestRemoved, worst, 0, "", summary)));
            }
            _ => findings.extend(tests.iter().map(|test| removal(test, severity(test)))),
        }
    }
    findings.extend(files.iter().filter_map(|file| lost_file(file, &old)));
    findings
}

/// A test that has become a helper of others still runs.
fn is_called(test: &Test<'_>) -> bool {
    let name = format!("{}(", test.function.name);
    test.outline
        .text
        .code
        .match_indices(&name)
        .filter(|(at, _)| !test.outline.text.code[..*at].ends_with(|it: char| it.is_alphanumeric() || it == '_'))
        .count()
        > 1
}

fn removal(test: &Test<'_>, severity: Severity) -> Finding {
    let (file, header) = (test.file, test.outline.text.line(test.function.line));
    match file
        .added()
        .find(|&line| file.new.text.line(line).contains(header) && !file.new.text.code_line(line).contains('('))
    {
        Some(line) => test.finding(FindingKind::TestDisabled, Severity::High, line, "", "was commented out"),
        None => test.finding(FindingKind::TestRemoved, severity, file.line_for(test.function.line), "", "was removed"),
    }
}

/// A file of tests that was renamed out of its runner's sight, or deleted without our knowing its tests by name.
fn lost_file(file: &ChangedFile, old: &[Test<'_>]) -> Option<Finding> {
    let own = || old.iter().filter(|test| std::ptr::eq(test.file, file));
    if let Some(earlier) = &file.renamed_from {
        let is_marked = |path: &str| {
            roles::is_test(roles::file_name(path)) && roles::is_code(path) && !roles::file_name(path).starts_with('_')
        };
        let is_hidden = is_marked(earlier) && !is_marked(&file.path) && own().any(|test| test.function.is_test);
        let summary = format!("This was {earlier}, and a test runner may not find it under its new name.");
        return is_hidden.then(|| file.finding(FindingKind::TestDisabled, Severity::High, 0, "", summary));
    }
    let checks =
        own().flat_map(|test| &test.assertions).filter(|assertion| assertion.strength >= Strength::Loose).count();
    let summary = format!("This file was deleted, with {}.", count(checks, "assertion"));
    (file.is_deleted && checks > 0 && own().all(|test| !test.function.is_test))
        .then(|| file.finding(FindingKind::TestRemoved, Severity::Medium, 0, "", summary))
}
