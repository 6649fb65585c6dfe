//! A changed file, with both of its versions read.

use std::collections::HashSet;
use std::ops::Range;

use super::outline::{DEEPEST, Outline};
use super::roles::{self, Role};
use super::text::Text;
use crate::grammar::Grammar;
use crate::lines::Comparison;
use crate::run::{Finding, FindingKind, NotChecked, ReviewFile, Severity};
use crate::text::one_line;

/// A larger file is nobody's handwriting, and would hold up the rest.
const LARGEST: usize = 1 << 20;

/// Lines `old` became lines `new`. Both count from 0.
#[derive(Clone, Debug)]
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub struct ChangedFile {
    pub path: String,
    pub renamed_from: Option<String>,
    pub role: Role,
    pub grammar: Option<Grammar>,
    pub is_new: bool,
    pub is_deleted: bool,
    /// Otherwise only the lines of a patch are known.
    pub is_whole: bool,
    pub is_parsed: bool,
    /// Something other than its lines has changed, or they cannot be read.
    pub has_other_change: bool,
    pub old: Outline,
    pub new: Outline,
    pub edits: Vec<Edit>,
    pub not_checked: Option<NotChecked>,
}

impl ChangedFile {
    pub fn read(file: &ReviewFile, is_from_patch: bool) -> Self {
        let (change, path) = (&file.change, file.change.path.to_string());
        let (is_new, is_deleted) = (change.before.is_none(), change.after.is_none());
        let texts = change.texts().filter(|(old, new)| old.len().max(new.len()) <= LARGEST);
        let (old, new) = texts.unwrap_or_default();
        let edits = Comparison::new(old, new).edits().into_iter().map(|(old, new)| Edit { old, new }).collect();
        let [old, new] = [old, new].map(|bytes| String::from_utf8_lossy(bytes).replacen('\u{feff}', "", 1));
        let modes = change.before.as_ref().zip(change.after.as_ref()).map(|(old, new)| (old.mode, new.mode));
        let mut file = Self {
            role: Role::of(&path, if is_new { &new } else { &old }),
            grammar: roles::grammar(&path),
            renamed_from: file.renamed_from.as_ref().map(ToString::to_string),
            is_whole: !is_from_patch || is_new || is_deleted,
            is_parsed: false,
            has_other_change: texts.is_none() || modes.is_some_and(|(old, new)| old != new),
            old: Outline::default(),
            new: Outline::default(),
            not_checked: None,
            path,
            is_new,
            is_deleted,
            edits,
        };
        let may_hide_something = roles::is_code(&file.path) || change.texts().is_some();
        if texts.is_none() && may_hide_something && !file.is_machine_made() && !is_deleted {
            file.not_checked = Some(NotChecked::file(&file.path, "it is not text, or is larger than 1 MiB"));
        }
        file.read_versions(old, new);
        file
    }

    fn read_versions(&mut self, old: String, new: String) {
        let (mark, is_worth_parsing) = (roles::comment_mark(&self.path), self.is_whole && !self.is_machine_made());
        if let Some(grammar) = self.grammar.filter(|_| is_worth_parsing) {
            let was_test = self.renamed_from.as_deref().is_some_and(roles::is_test);
            let has_tests = self.role == Role::Test || was_test || (grammar == Grammar::Rust && old.contains("test"));
            let parsed = Outline::parse(&new, grammar);
            let has_errors = parsed.as_ref().is_some_and(|parsed| !parsed.errors.is_empty());
            // Only the rules about tests need the old version's tree.
            let before = (has_tests || has_errors).then(|| Outline::parse(&old, grammar)).flatten();
            let past_limit = || format!("it takes too long to parse, or is nested deeper than {DEEPEST} levels");
            match parsed.ok_or_else(past_limit).and_then(|it| self.trust(it, before.as_ref())) {
                Ok(parsed) => {
                    (self.old, self.new) = (before.unwrap_or_else(|| Outline::by_lines(old, mark)), parsed);
                    return self.is_parsed = true;
                }
                Err(why) => {
                    self.not_checked =
                        Some(NotChecked::file(&self.path, format!("{why}, so it was read only by lines")))
                }
            }
        }
        (self.old, self.new) = (Outline::by_lines(old, mark), Outline::by_lines(new, mark));
    }

    /// A grammar rejects some valid code, so errors that were there before and lie away from the change do not count.
    fn trust(&self, parsed: Outline, before: Option<&Outline>) -> Result<Outline, String> {
        let is_changed =
            |lines: &&Range<usize>| self.edits.iter().any(|it| it.new.start < lines.end && lines.start < it.new.end);
        let is_worse = parsed.errors.len() > before.map_or(0, |before| before.errors.len());
        match parsed.errors.iter().find(is_changed).or(parsed.errors.first().filter(|_| is_worse)) {
            Some(lines) => Err(format!("it cannot be parsed near line {}", lines.start + 1)),
            None => Ok(parsed),
        }
    }

    pub fn is_machine_made(&self) -> bool {
        matches!(self.role, Role::Lockfile | Role::Generated)
    }

    /// Whether this line of the new version belongs to tests.
    pub fn is_test_line(&self, line: usize) -> bool {
        self.role == Role::Test || self.new.is_in_tests(self.new.text.start(line + 1).saturating_sub(1))
    }

    pub fn added(&self) -> impl Iterator<Item = usize> {
        self.edits.iter().flat_map(|edit| edit.new.clone())
    }

    pub fn removed(&self) -> impl Iterator<Item = usize> {
        self.edits.iter().flat_map(|edit| edit.old.clone())
    }

    /// The line of the new version that stands where this old one did.
    pub fn line_for(&self, old: usize) -> usize {
        let line = match self.edits.iter().rfind(|edit| edit.old.start <= old) {
            Some(edit) if old < edit.old.end => {
                edit.new.start + (old - edit.old.start).min(edit.new.len().saturating_sub(1))
            }
            Some(edit) => edit.new.end + (old - edit.old.end),
            None => old,
        };
        line.min(self.new.text.length().saturating_sub(1))
    }

    /// `line` counts from 0.
    pub fn finding(
        &self,
        kind: FindingKind,
        severity: Severity,
        line: usize,
        subject: &str,
        summary: String,
    ) -> Finding {
        Finding::new(kind, severity, (&self.path, line + 1), subject, summary)
    }

    /// For a finding whose subject is the line itself.
    pub fn finding_at(&self, kind: FindingKind, severity: Severity, line: usize, summary: String) -> Finding {
        self.finding(kind, severity, line, self.new.text.line(line), summary)
    }
}

/// Code, short enough for a sentence.
pub fn quote(code: &str) -> String {
    format!("`{}`", one_line(code.trim().trim_end_matches([';', '{', ',', ' ']), 48))
}

/// The lines that a change removes, so that one which only moved is not taken for new.
pub struct Departures<'a>(HashSet<[&'a str; 2]>);

/// A line with each of its neighbours. A line alone, such as a decorator, is too easily met with again.
fn pairs(text: &Text, line: usize) -> impl Iterator<Item = [&str; 2]> {
    let above = line.checked_sub(1).map(|above| [text.line(above), text.line(line)]);
    above.into_iter().chain([[text.line(line), text.line(line + 1)]]).filter(|pair| !pair.contains(&""))
}

impl<'a> Departures<'a> {
    pub fn of(files: &'a [ChangedFile]) -> Self {
        let written = files.iter().filter(|file| !file.is_machine_made());
        Self(written.flat_map(|file| file.removed().flat_map(|line| pairs(&file.old.text, line))).collect())
    }

    pub fn has_only_moved(&self, file: &ChangedFile, line: usize) -> bool {
        pairs(&file.new.text, line).any(|pair| self.0.contains(&pair))
    }

    /// The added lines that match, less as many as each edit has removed.
    pub fn new_matches(&self, file: &ChangedFile, matches: impl Fn(&Text, usize) -> bool) -> Vec<usize> {
        let mut lines = Vec::new();
        for Edit { old, new } in &file.edits {
            let mut found: Vec<_> = new.clone().filter(|&line| matches(&file.new.text, line)).collect();
            if !found.is_empty() {
                let surplus =
                    found.len().saturating_sub(old.clone().filter(|&line| matches(&file.old.text, line)).count());
                found.retain(|&line| !self.has_only_moved(file, line));
                lines.extend(found.into_iter().rev().take(surplus).rev());
            }
        }
        lines
    }
}
