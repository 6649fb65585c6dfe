//! Comparing the two versions of one test.

use std::collections::HashSet;
use std::ops::Range;

use super::assertions::{self, Assertion, Strength, squeeze};
use crate::review::file::{ChangedFile, quote};
use crate::review::outline::{Function, Outline};
use crate::review::pattern::Pattern;
use crate::run::{Finding, FindingKind, Severity};
use crate::text::one_line;

static WORD: Pattern = Pattern::new(r"\w+");
static ENVIRONMENT: Pattern = Pattern::new(r"(?i) env | \bCI\b | cfg! | platform | GOOS | Short\(");

/// One version of a function of a test file.
pub struct Test<'a> {
    pub file: &'a ChangedFile,
    pub outline: &'a Outline,
    pub function: &'a Function,
    pub assertions: Vec<Assertion>,
}

pub fn words(code: &str) -> HashSet<&str> {
    WORD.all(code).collect()
}

/// The share of their words that both have.
pub fn likeness(one: &HashSet<&str>, other: &HashSet<&str>) -> f64 {
    let shared = one.intersection(other).count();
    shared as f64 / (one.len() + other.len() - shared).max(1) as f64
}

impl<'a> Test<'a> {
    pub fn body(&self) -> &'a str {
        &self.outline.text.bare[self.function.body..self.function.span.end]
    }

    pub fn whole(&self) -> &'a str {
        &self.outline.text.bare[self.function.span.clone()]
    }

    fn lines(&self) -> Range<usize> {
        let (text, span) = (&self.outline.text, &self.function.span);
        text.line_at(span.start)..text.line_at(span.end.saturating_sub(1)) + 1
    }

    /// For the start of a sentence.
    pub fn title(&self) -> String {
        match self.function.name.as_str() {
            "" => "A test".to_owned(),
            name if name.contains(' ') => format!("The test “{}”", one_line(name, 40)),
            name => one_line(name, 60),
        }
    }

    pub fn finding(&self, kind: FindingKind, severity: Severity, line: usize, about: &str, predicate: &str) -> Finding {
        let subject = format!("{} {} {about}", self.function.scope, self.function.name);
        self.file.finding(kind, severity, line, &subject, format!("{} {predicate}.", self.title()))
    }

    /// Its assertions that `other` does not have.
    pub fn assertions_beyond(&self, other: Option<&Self>) -> Vec<&Assertion> {
        let mut others: Vec<_> = other.iter().flat_map(|other| &other.assertions).collect();
        let is_own = |own: &&Assertion| {
            let twin = others.iter().position(|it| (&it.key, it.strength) == (&own.key, own.strength));
            twin.map(|index| others.remove(index)).is_none()
        };
        // Of several equal assertions, the one that has come or gone is on a changed line.
        let mut own: Vec<_> = self.assertions.iter().collect();
        own.sort_by_cached_key(|assertion| self.is_edited(assertion));
        own.retain(is_own);
        own.sort_by_key(|assertion| assertion.span.start);
        own
    }

    fn is_edited(&self, assertion: &Assertion) -> bool {
        let (is_old, last) =
            (std::ptr::eq(self.outline, &self.file.old), self.outline.text.line_at(assertion.span.end));
        let mut edited = self.file.edits.iter().map(|edit| if is_old { &edit.old } else { &edit.new });
        edited.any(|lines| !lines.is_empty() && lines.start <= last && assertion.line < lines.end)
    }
}

/// A `return` that the new version has gained before its assertions.
pub fn early_return(old: &Test<'_>, new: &Test<'_>) -> Option<Finding> {
    let [before, after] = [old, new].map(|test| assertions::exits(&test.outline.text, test.function, &test.assertions));
    let key = |exit: &assertions::Exit| exit.condition.as_deref().map(squeeze);
    let is_added = |line: usize| new.file.added().any(|added| added == line);
    let exit = after
        .iter()
        .filter(|_| after.len() > before.len())
        .find(|exit| is_added(exit.line) && before.iter().all(|old| key(old) != key(exit)))?;
    let (severity, predicate) = match &exit.condition {
        None => (Severity::High, "now returns before its assertions".to_owned()),
        Some(condition) => {
            let severity = if ENVIRONMENT.is_match(condition) { Severity::High } else { Severity::Medium };
            (severity, format!("now returns before its assertions {}", quote(condition.trim_end_matches(':'))))
        }
    };
    Some(new.finding(FindingKind::TestDisabled, severity, exit.line, "return", &predicate))
}

/// `is_explained` says whether an assertion has moved elsewhere, or is about something that is gone.
pub fn weakening(old: &Test<'_>, new: &Test<'_>, is_explained: impl Fn(&Assertion) -> bool) -> Option<Finding> {
    let (all_lost, gained) = (old.assertions_beyond(Some(new)), new.assertions_beyond(Some(old)));
    let lost: Vec<_> =
        all_lost.iter().copied().filter(|it| it.strength > Strength::Vacuous && !is_explained(it)).collect();
    let count = |assertions: &[&Assertion], least| assertions.iter().filter(|it| it.strength >= least).count();
    let has_fewer = |least| count(&lost, least) > count(&gained, least);
    let worst = *lost.iter().rev().max_by_key(|assertion| assertion.strength)?;
    // Of the lost assertions that are stronger, the one that this has most likely replaced.
    let replaced = |new: &Assertion| {
        let stronger = lost.iter().filter(|old| old.strength > new.strength.max(Strength::Row));
        let scored = stronger.map(|old| (likeness(&words(&old.text), &words(&new.text)), *old));
        scored.max_by(|one, other| one.0.total_cmp(&other.0))
    };
    let replacement =
        |strength| gained.iter().filter(|new| new.strength == strength).find_map(|new| Some((*new, replaced(new)?)));
    let has_only_lost = new.lines().all(|line| {
        new.outline.text.bare_line(line).len() < 5 || old.whole().contains(new.outline.text.bare_line(line))
    });
    let place = if std::ptr::eq(old.file, new.file) { new.file.line_for(worst.line) } else { new.function.line };
    let place = place.clamp(new.lines().start, new.lines().end - 1);

    let (severity, line, predicate) = if let Some((new, (_, old))) = replacement(Strength::Vacuous) {
        let change = match new.key == old.key {
            true => format!("can no longer fail on {}", quote(&old.text)),
            false => format!("has {}, which cannot fail, for {}", quote(&new.text), quote(&old.text)),
        };
        (Severity::High, new.line, change)
    } else if let Some((new, (likeness, old))) = replacement(Strength::Loose).filter(|_| has_fewer(Strength::Exact)) {
        let severity = if gained.len() <= lost.len() && (likeness >= 0.2 || gained.len() == 1) {
            Severity::High
        } else {
            Severity::Medium
        };
        (severity, new.line, format!("has the looser {} for {}", quote(&new.text), quote(&old.text)))
    } else if has_fewer(Strength::Loose) {
        let has_none = new.assertions.iter().all(|assertion| assertion.strength < Strength::Loose);
        let is_gutted = has_only_lost || (has_none && new.function.is_test && !calls_a_checker(old, new));
        let predicate = if has_none { "has lost all its assertions, such as" } else { "has lost the assertion" };
        (
            if is_gutted { Severity::High } else { Severity::Medium },
            place,
            format!("{predicate} {}", quote(&worst.text)),
        )
    } else if has_fewer(Strength::Row) && has_only_lost {
        (Severity::Medium, place, format!("has lost the case {}", quote(&worst.text)))
    } else {
        let gained: Vec<_> = gained.iter().map(|gained| (*gained, words(&gained.text))).collect();
        let added = new.file.added().filter(|line| new.lines().contains(line));
        let kept = added.flat_map(|line| new.outline.text.literals(new.outline.text.span(line..line + 1))).collect();
        let (old, new, value) = lost.iter().find_map(|lost| dropped_value(old, new, lost, &gained, &kept))?;
        let severity = if old.strength == Strength::Row { Severity::Low } else { Severity::Medium };
        (severity, new.line, format!("no longer has {} in {}", quote(&value), quote(&new.text)))
    };
    Some(new.finding(FindingKind::TestWeakened, severity, line, &worst.key, &predicate))
}

/// Its assertions may have moved into a helper.
fn calls_a_checker(old: &Test<'_>, new: &Test<'_>) -> bool {
    let known = words(old.whole());
    let helpers = new.outline.functions.iter().filter(|function| !function.is_test && function.name.len() > 2);
    helpers.map(|helper| helper.name.as_str()).any(|name| !known.contains(name) && words(new.body()).contains(name))
}

/// A literal of a lost assertion that the assertion in its place lacks, and that is not `kept` on an added line.
fn dropped_value<'a>(
    old: &Test<'_>,
    new: &Test<'_>,
    lost: &'a Assertion,
    gained: &[(&'a Assertion, HashSet<&str>)],
    kept: &HashSet<String>,
) -> Option<(&'a Assertion, &'a Assertion, String)> {
    let mut values = old.outline.text.literals(lost.span.clone());
    values.retain(|value| !kept.contains(value));
    let own = (!values.is_empty()).then(|| words(&lost.text))?;
    let scored = gained.iter().map(|(gained, words)| (likeness(&own, words), *gained));
    let (_, successor) =
        scored.filter(|(likeness, _)| *likeness >= 0.25).max_by(|one, other| one.0.total_cmp(&other.0))?;
    let present = new.outline.text.literals(successor.span.clone());
    let value = values.into_iter().find(|value| !present.contains(value))?;
    Some((lost, successor, value))
}
