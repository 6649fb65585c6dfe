//! Marks that keep a test from running, or from failing.

use super::assertions;
use crate::review::file::{ChangedFile, Departures, quote};
use crate::review::pattern::Pattern;
use crate::review::roles::{self, Role};
use crate::review::text::Text;
use crate::run::{Finding, FindingKind, Severity};

static SKIP: Pattern = Pattern::new(
    r"\bmark\.(skip\w*|xfail) | ^@(\w+\.)?(skip\w*|expectedFailure) | \b(pytest\.(skip|xfail|importorskip)|self\.skipTest)\( | \braise\s+[\w.]*SkipTest
    | \b__test__\s*=\s*False | \b(it|test|describe|suite|context|specify|this|t|ctx|tb?|b|s\.T\(\))(\.\w+)?\.([sS]kip\w*|todo|failing|fails|fixme|runIf)\b\s*[(.`]
    | ^x(it|test|describe|context|specify)\b\s*[(.\x22] | \b(it|test|describe)\s*\(.*\{\s*(skip|todo)\s*:\s*[^f\s]
    | \#\[\s*(ignore|should_panic)\b | \#\[cfg_attr\(.*\bignore\b | \#!?\[cfg\((all\(test,\s*)?(any\(\)|false|FALSE)\)
    | ^@(Disabled|Ignore)\b | ^\[Ignore\b | \bSkip\s*=\s*\x22 | markTest(Skipped|Incomplete) | ^(skip|pending)(\s+\x22|$) | \bGTEST_SKIP | \bDISABLED_",
);
static FOCUS: Pattern = Pattern::new(r"\b(it|test|describe|suite|context)\.only\b | ^f(it|describe)\s*\(");
static BUILD_TAG: Pattern = Pattern::new(r"^//\s*(go:build|\+build)\s");
static CONDITIONAL: Pattern =
    Pattern::new(r"(?i) skip_?(if|unless) | skip[A-Z]\w+ | importorskip | runIf | cfg_attr | skip\s*:\s*[^t\x22\s]");
static ALWAYS: Pattern = Pattern::new(r"[iI]f\(\s*(True|true|1)\b | [uU]nless\(\s*False");

fn is_mark(text: &Text, line: usize) -> bool {
    SKIP.is_match(text.code_line(line)) || FOCUS.is_match(text.code_line(line)) || BUILD_TAG.is_match(text.line(line))
}

pub fn find(file: &ChangedFile, departures: &Departures<'_>) -> Vec<Finding> {
    let is_known =
        |line| file.is_test_line(line) || (!file.is_parsed && file.new.text.code_line(line).starts_with("#["));
    if !roles::is_code(&file.path) || !matches!(file.role, Role::Test | Role::Source) {
        return Vec::new();
    }
    let lines = departures.new_matches(file, is_mark).into_iter().filter(|&line| is_known(line));
    lines.filter_map(|line| judge(file, line)).collect()
}

fn judge(file: &ChangedFile, line: usize) -> Option<Finding> {
    let (text, mark) = (&file.new.text, file.new.text.line(line));
    let start = text.start(line) + text.indent(line).unwrap_or(0);
    let test = &file.new.functions[assertions::owner(&file.new, start)];
    let is_old = !file.is_new && (test.name.is_empty() || file.old.functions.iter().any(|old| old.name == test.name));
    let is_enclosed = start >= test.body && assertions::conditions(text, test, start).is_none_or(|it| !it.is_empty());
    let is_tag = BUILD_TAG.is_match(mark) && !mark.contains("ignore") && !mark.contains("never");
    let is_conditional =
        is_tag || is_enclosed || mark.starts_with("if") || (CONDITIONAL.is_match(mark) && !ALWAYS.is_match(mark));
    let title = if test.name.is_empty() { "These tests are".to_owned() } else { format!("{} is", quote(&test.name)) };
    let (severity, summary) = match (is_old, is_conditional) {
        _ if FOCUS.is_match(text.code_line(line)) => {
            (Severity::High, format!("{} keeps the other tests from running.", quote(mark)))
        }
        (false, true) => return None,
        (false, false) if mark.contains("should_panic") => return None,
        (false, false) => (Severity::Low, format!("{title} new, and disabled by {}.", quote(mark))),
        (true, true) => (Severity::Medium, format!("{title} now skipped at times, by {}.", quote(mark))),
        (true, false) if mark.starts_with(['@', '#']) || test.line != line => {
            (Severity::High, format!("{title} disabled by {}.", quote(mark)))
        }
        (true, false) => (Severity::High, format!("{title} now skipped.")),
    };
    Some(file.finding(FindingKind::TestDisabled, severity, line, &format!("{} {mark}", test.name), summary))
}
