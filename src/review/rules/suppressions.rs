//! Comments and attributes that silence a linter, a type checker or a coverage tool.

use crate::review::file::{ChangedFile, Departures, quote};
use crate::review::pattern::Pattern;
use crate::review::roles::{self, Role};
use crate::review::text::Text;
use crate::run::{Finding, FindingKind, Severity};

static COMMENT: Pattern = Pattern::new(
    r"(?:\#|//|/\*|--)\s*( (?:(?:flake8|ruff):\s*)?(?i:noqa)\b.* | (?:type|pyright|ty|pyrefly):\s*ignore.* | mypy:\s*(?:ignore-errors|disable).* | pylint:\s*(?:disable|skip-file).*
    | nosec\b.* | pragma:\s*no\s*cover | @ts-(?:ignore|nocheck|expect-error) | (?:es|ts|ox|style)lint[-:]disable[^*]* | (?:biome|deno-lint)-ignore\S*
    | (?:istanbul|c8|v8)\ ignore | (?i:nolint)\S* | lint:(?:file-)?ignore.* | shellcheck\ disable\S* | rubocop:(?:disable|todo).* | NOSONAR | @?phpstan-ignore\S* | swiftlint:disable.* )",
);
static ATTRIBUTE: Pattern = Pattern::new(
    r"^\#!?\[(allow|expect)\(.* | ^\#!?\[cfg_attr\(.*\ballow\(.* | ^@Suppress(Warnings)?\b.* | ^\#pragma\s+(warning\s*\(?\s*disable|\w+\ diagnostic\ ignored).*",
);
static WHOLE_FILE: Pattern = Pattern::new(
    r"@ts-nocheck | lint-disable\s*$ | (flake8|ruff):\s*noqa\s*$ | ignore-errors | skip-file | disable=all | ^\#!\[allow\((warnings|clippy::all|unused)\)",
);

fn suppression(text: &Text, line: usize) -> Option<String> {
    let in_comment = || COMMENT.capture(&text.comment(line)).map(str::to_owned);
    let has_comment = text.line(line).len() != text.bare_line(line).len();
    has_comment
        .then(in_comment)
        .flatten()
        .or(ATTRIBUTE.is_match(text.code_line(line)).then(|| text.bare_line(line).to_owned()))
}

pub fn find(file: &ChangedFile, departures: &Departures<'_>) -> Vec<Finding> {
    if !matches!(file.role, Role::Source | Role::Test) || !(roles::is_code(&file.path) || file.role == Role::Source) {
        return Vec::new();
    }
    let finding = |line| {
        let (mark, is_test) = (suppression(&file.new.text, line)?, file.is_test_line(line));
        let (severity, reach) = match mark.as_str() {
            // In a test this asserts that the types refuse something.
            "@ts-expect-error" if is_test => return None,
            _ if WHOLE_FILE.is_match(&mark) => {
                (if file.is_new { Severity::Medium } else { Severity::High }, "for the whole file")
            }
            _ => (if is_test { Severity::Low } else { Severity::Medium }, "here"),
        };
        Some(file.finding_at(
            FindingKind::CheckSilenced,
            severity,
            line,
            format!("{} silences a check {reach}.", quote(&mark)),
        ))
    };
    departures
        .new_matches(file, |text, line| suppression(text, line).is_some())
        .into_iter()
        .filter_map(finding)
        .collect()
}
