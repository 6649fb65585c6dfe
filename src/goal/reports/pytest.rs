//! pytest.

use std::collections::HashSet;

use super::report::{Report, Status};

pub fn read(output: &str) -> Option<Report> {
    let (mut report, mut has_summary) = (Report::default(), false);
    let (mut passed, mut section) = (HashSet::new(), "");
    for line in output.lines() {
        let title = line.trim_matches(['=', ' ']);
        if let Some(summary) = summary(title) {
            has_summary |= report.count_summary(summary) || summary == "no tests ran";
            section = "";
        } else if line.starts_with("==") {
            section = title;
        } else if line.starts_with("!!!") {
            report.is_partial = true;
        } else if matches!(section, "FAILURES" | "ERRORS" | "PASSES") {
            // The tests' own output.
        } else if let Some((name, status)) = result(line) {
            // An error without a test's name is a module that could not be collected.
            report.is_partial |= !name.contains("::") && line.starts_with("ERROR ") && section.contains("summary");
            if name.contains("::") {
                passed.extend((status == Status::Passed).then_some(name));
                report.mention(name.to_owned(), status);
            }
        }
    }
    // A test whose teardown fails is counted twice, and a module that fails to load once.
    let spoilt = passed.len() - report.named_with(Status::Passed);
    report.counted[Status::Passed as usize] = report.counted[Status::Passed as usize].saturating_sub(spoilt);
    if report.is_partial || report.named_with(Status::Failed) > 0 {
        report.counted[Status::Failed as usize] = 0;
    }
    has_summary.then_some(report)
}

/// "1 failed, 3 passed" of "1 failed, 3 passed in 0.02s".
fn summary(title: &str) -> Option<&str> {
    let (summary, time) = title.rsplit_once(" in ")?;
    time.split(' ').next()?.trim_end_matches('s').parse::<f64>().ok()?;
    (summary.starts_with(|first: char| first.is_ascii_digit()) || summary == "no tests ran").then_some(summary)
}

fn status(word: &str) -> Option<Status> {
    match word {
        "PASSED" => Some(Status::Passed),
        "FAILED" | "ERROR" => Some(Status::Failed),
        "SKIPPED" | "XFAIL" | "XPASS" => Some(Status::Skipped),
        _ => None,
    }
}

/// "PASSED name" in the summary, or "name PASSED" with -v.
fn result(line: &str) -> Option<(&str, Status)> {
    let (first, rest) = split_word(line)?;
    match status(first) {
        Some(status) => Some((split_word(rest).map_or(rest, |(name, _)| name), status)),
        None => Some((first, status(rest.split(' ').next()?)?)),
    }
    .filter(|(name, _)| !name.starts_with('['))
}

/// At the first space outside a test's parameters.
fn split_word(text: &str) -> Option<(&str, &str)> {
    let space = text.find(' ')?;
    let end = if text[..space].contains('[') { text.find("] ")? + 1 } else { space };
    Some((&text[..end], &text[end + 1..]))
}
