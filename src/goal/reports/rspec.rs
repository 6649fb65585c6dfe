//! RSpec. Passing examples have names only with `--format documentation`.

use super::outline::{Outline, indentation};
use super::report::{Report, Status};

/// The number before a word, in "5 examples, 1 failure, 1 pending".
fn number(summary: &str, word: &str) -> Option<usize> {
    let mut parts = summary.split(", ").filter_map(|part| part.split_once(' '));
    parts.find(|(_, rest)| rest.starts_with(word))?.0.parse::<u32>().ok().map(|number| number as usize)
}

pub fn read(output: &str) -> Option<Report> {
    let mut report = Report::default();
    for summary in output.lines().filter(|line| number(line, "example").and(number(line, "failure")).is_some()) {
        let [all, failed, pending, errors] =
            ["example", "failure", "pending", "error"].map(|word| number(summary, word).unwrap_or(0));
        report.count(Status::Passed, all.saturating_sub(failed + pending));
        report.count(Status::Failed, failed);
        report.count(Status::Skipped, pending);
        report.is_partial |= errors > 0;
    }
    let (listing, _) = output.split_once("\nFinished in ").filter(|_| report.counted != [0; 3] || report.is_partial)?;
    let passing = passing(listing);
    // What the examples print cannot be told from their names, unless the number gives it away.
    if passing.len() == report.total(Status::Passed) {
        passing.into_iter().for_each(|name| report.add(name, Status::Passed));
    }
    for (_, name) in output.lines().filter_map(|line| line.strip_prefix("rspec ")?.split_once(" # ")) {
        report.add(name.to_owned(), Status::Failed);
    }
    Some(report)
}

/// The leaves of the outline that bear no remark.
fn passing(listing: &str) -> Vec<String> {
    let lines = listing.lines().take_while(|line| !line.starts_with("Pending:") && *line != "Failures:");
    let (lines, mut outline, mut names) = (lines.collect::<Vec<_>>(), Outline::default(), Vec::new());
    for (index, line) in lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let is_group = lines.get(index + 1).is_some_and(|next| indentation(next) > indentation(line));
        let follows_a_gap = index == 0 || lines[index - 1].is_empty();
        match indentation(line) {
            0 if !follows_a_gap => {}
            depth if depth == 0 || is_group => outline.enter(line, line.trim()),
            _ if line.contains(" (FAILED - ") || line.contains(" (PENDING: ") => {}
            _ => names.push(outline.name(line, line.trim()).replace(" > ", " ")),
        }
    }
    names
}
