//! Jest, Vitest, and the `spec` reporter of `node --test`. Passing tests have names only in verbose output.

use super::outline::{Outline, indentation, without_time};
use super::report::{Report, Status};

pub fn read(output: &str) -> Option<Report> {
    [jest, vitest, node].iter().filter_map(|read| read(output)).reduce(Report::merge)
}

/// A line such as "✓ adds (2 ms)", without the time.
fn marked(line: &str) -> Option<(&str, Status)> {
    let (mark, name) = line.trim().split_once(' ')?;
    let (name, status) = match mark {
        "✓" | "✔" | "√" => (name, Status::Passed),
        "✕" | "×" | "✖" => (name, Status::Failed),
        "○" => (name.trim_start_matches("skipped "), Status::Skipped),
        "✎" => (name.trim_start_matches("todo "), Status::Skipped),
        "↓" | "□" | "﹣" => (name, Status::Skipped),
        _ => return None,
    };
    match name.rsplit_once(") # ") {
        Some((name, _)) => Some((name.rsplit_once(" (")?.0, Status::Skipped)),
        None => Some((without_time(name), status)),
    }
}

fn jest(output: &str) -> Option<Report> {
    let (mut report, mut outline) = (Report::default(), Outline::default());
    let (mut file, mut is_listing, mut has_summary) = ("", false, false);
    for line in output.lines() {
        let text = line.trim();
        if let Some(path) = text.strip_prefix("PASS ").or(text.strip_prefix("FAIL ")) {
            file = without_time(path.trim()).trim_start_matches("./");
            (outline, is_listing) = (Outline::default(), true);
        } else if let Some(summary) = line.strip_prefix("Tests: ").filter(|summary| summary.ends_with(" total")) {
            report.count_summary(summary);
            (has_summary, is_listing) = (true, false);
        } else if let Some(title) = text.strip_prefix("● ") {
            is_listing = false;
            match title {
                "Test suite failed to run" => report.is_partial = true,
                "Console" => {}
                _ if file.is_empty() || title.ends_with(':') => {}
                _ => report.mention(format!("{file} > {}", title.replace(" › ", " > ")), Status::Failed),
            }
        } else if let Some((test, status)) = marked(line).filter(|_| is_listing) {
            report.add(format!("{file} > {}", outline.name(line, test)), status);
        } else if is_listing && !text.is_empty() {
            outline.enter(line, text);
        }
    }
    has_summary.then_some(report)
}

fn vitest(output: &str) -> Option<Report> {
    let (mut report, mut has_summary) = (Report::default(), false);
    for line in output.lines().map(str::trim) {
        if let Some(summary) = line.strip_prefix("Tests  ") {
            has_summary |= report.count_summary(summary) || summary.trim() == "no tests";
        } else if let Some(name) = line.strip_prefix("FAIL  ").filter(|name| !name.ends_with(']')) {
            report.mention(name.trim().to_owned(), Status::Failed);
        } else if let Some((name, status)) = marked(line).filter(|(name, _)| is_qualified(name)) {
            report.add(name.to_owned(), status);
        }
        report.is_partial |= line.starts_with('⎯') && line.contains("Failed Suites");
    }
    has_summary.then_some(report)
}

/// Whether a name begins with its file. The default reporter lists some tests without.
fn is_qualified(name: &str) -> bool {
    name.split_once(" > ").is_some_and(|(file, _)| file.ends_with(['s', 'x']) && file.contains('.'))
}

fn node(output: &str) -> Option<Report> {
    let (listing, _) = output.split_once("\nℹ tests ")?;
    let (mut report, mut outline) = (Report::default(), Outline::default());
    for line in listing.lines() {
        let heading = line.trim_start().strip_prefix("▶ ").map(without_time);
        let name = heading.or(marked(line).map(|(name, _)| name));
        if name.is_some() && outline.0.last().copied() == name.map(|name| (indentation(line), name)) {
            // A suite's own result closes it.
            outline.0.pop();
        } else if let Some(heading) = heading {
            outline.enter(line, heading);
        } else if let Some((test, status)) = marked(line) {
            report.is_partial |= status == Status::Failed && super::tap::is_test_file(test);
            if !super::tap::is_test_file(test) {
                report.add(outline.name(line, test), status);
            }
        }
    }
    Some(report)
}
