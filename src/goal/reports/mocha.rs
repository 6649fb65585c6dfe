//! Mocha. Its default reporter names every test.

use super::outline::{Outline, indentation, without_time};
use super::report::{Report, Status};

/// The rest of "1) rounds".
fn numbered(text: &str) -> Option<&str> {
    text.split_once(") ").filter(|(number, _)| number.parse::<u32>().is_ok()).map(|(_, rest)| rest)
}

pub fn read(output: &str) -> Option<Report> {
    let is_summary = |line: &&str| matches!(without_time(line.trim()).split(' ').collect::<Vec<_>>()[..], [number, "passing" | "pending" | "failing", ..] if number.parse::<u32>().is_ok());
    output.lines().filter(is_summary).find(|line| line.contains(" passing ("))?;
    let (mut report, mut outline) = (Report::default(), Outline::default());
    let (mut is_listing, mut failure) = (true, None::<Vec<&str>>);
    // What tests print is seldom indented.
    for line in output.lines().filter(|line| line.starts_with("  ") && !line.trim().is_empty()) {
        let text = line.trim();
        if is_summary(&line) {
            report.count_summary(text);
            is_listing = false;
        } else if let Some(test) = text.strip_prefix("✔ ").or(text.strip_prefix("✓ ")) {
            report.add(outline.name(line, without_time(test)), Status::Passed);
        } else if let Some(test) = text.strip_prefix("- ").filter(|_| is_listing) {
            report.add(outline.name(line, test), Status::Skipped);
        } else if is_listing {
            outline.enter(line, text);
        } else {
            // Under the summary, a failure's name runs over several lines, up to a colon.
            match numbered(text).filter(|_| indentation(line) == 2) {
                Some(first) => failure = Some(vec![first]),
                None => failure.iter_mut().for_each(|parts| parts.push(text)),
            }
            if let Some(parts) = failure.take_if(|_| text.ends_with(':')) {
                let name = parts.join(" > ");
                report.is_partial |= name.contains("\" hook");
                report.mention(name.strip_suffix(':').unwrap_or(&name).to_owned(), Status::Failed);
            }
        }
    }
    Some(report)
}
