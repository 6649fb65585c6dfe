//! Keys, tokens and passwords in added lines. No finding repeats the secret.

use crate::review::file::ChangedFile;
use crate::review::pattern::Pattern;
use crate::review::roles::{self, Role};
use crate::run::{Finding, FindingKind, Severity};
use crate::secrets;

/// Most changes hold none of these, and are spared the patterns.
static HINT: Pattern = Pattern::new(
    r"(?i) key | secret | token | pass | bearer | authorization | :// | \b(sk|rk|gh.|github_pat|glpat|xox.|hf|npm|pypi|gsk|xai)[-_] | \b(AIza|ya29|AKIA|ASIA|eyJ)",
);
static PLACEHOLDER: Pattern = Pattern::new(
    r"(?i) example | xxxx | your | dummy | placeholder | change.?me | sample | redacted | \*\*\* | \.\.\. | 0000000 | %[s(] | \{ | \$",
);
static MADE_UP: Pattern =
    Pattern::new(r"(?i) test | fake | mock | secret | passw | token | ^pass$ | foo | 1234 | abcd | hunter2");

pub fn find(file: &ChangedFile) -> Vec<Finding> {
    let (text, mut findings) = (&file.new.text, Vec::<Finding>::new());
    for edit in file.edits.iter().filter(|_| file.role != Role::Lockfile) {
        let span = text.span(edit.new.clone());
        let added = &text.source[span.clone()];
        for secret in HINT.is_match(added).then(|| secrets::find(added)).into_iter().flatten() {
            let (value, line) = (secret.text.trim(), text.line_at(span.start + added.find(secret.text).unwrap_or(0)));
            let is_sample = file.is_test_line(line) || file.role == Role::Prose || file.path.contains("example");
            // In code, a value without quotes is an expression.
            let is_literal =
                !roles::is_code(&file.path) || file.path.ends_with("sh") || !text.code_line(line).contains(value);
            let is_random = value.contains(|it: char| it.is_ascii_digit()) && value.contains(char::is_alphabetic);
            let severity = match (secret.has_known_shape, is_sample) {
                _ if PLACEHOLDER.is_match(value) && !value.contains('\n') => continue,
                _ if file.old.text.source.contains(value) || findings.iter().any(|it| it.line == line + 1) => continue,
                (true, _) if !is_literal || !(is_random || value.contains(char::is_uppercase)) => continue,
                (true, false) => Severity::High,
                (true, true) => Severity::Medium,
                (false, _) if !is_literal || (MADE_UP.is_match(value) && (is_sample || !is_random)) => continue,
                (false, false) if is_random => Severity::High,
                (false, false) => Severity::Medium,
                (false, true) if is_random => Severity::Low,
                (false, true) => continue,
            };
            let what = if secret.has_known_shape { "a key or a token" } else { "a password or a key" };
            findings.push(file.finding(
                FindingKind::Secret,
                severity,
                line,
                value,
                format!("This looks like {what}, written into the file."),
            ));
        }
    }
    findings
}
