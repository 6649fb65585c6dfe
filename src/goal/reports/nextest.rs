//! `cargo nextest run`.

use super::report::{Report, Status};

/// "4/5 tests run: 3 passed, 1 failed", after the time.
fn summary(line: &str) -> Option<(&str, &str)> {
    line.trim_start().strip_prefix("Summary [")?.split_once("] ")?.1.split_once(" run: ")
}

/// What another runner may have printed afterwards, such as `cargo test --doc`.
pub fn after_its_run(output: &str) -> &str {
    let later = output.split_inclusive('\n').rev().take_while(|line| summary(line).is_none());
    &output[output.len() - later.map(str::len).sum::<usize>()..]
}

/// "PASS [   0.007s] (1/4) shop adds". A test that is tried again has its last result.
fn result(line: &str) -> Option<(&str, Status)> {
    let (words, rest) = line.split_once(" [")?;
    let status = match words.rsplit(' ').next()? {
        "PASS" | "LEAK" => Status::Passed,
        "SKIP" => Status::Skipped,
        word if ["FAIL", "TIMEOUT", "ABORT", "TMT"].contains(&word) || word.starts_with("SIG") => Status::Failed,
        _ => return None,
    };
    let name = rest.split_once("] ")?.1;
    Some((name.strip_prefix('(').and_then(|rest| rest.split_once(") ")).map_or(name, |(_, name)| name).trim(), status))
}

pub fn read(output: &str) -> Option<Report> {
    let (mut report, mut has_summary, mut is_listing) = (Report::default(), false, false);
    for line in output.lines() {
        if let Some((ran, counts)) = summary(line) {
            (has_summary, is_listing) = (true, false);
            report.count_summary(counts);
            report.is_partial |= ran.contains('/');
        } else if let Some((name, status)) = result(line).filter(|_| is_listing) {
            report.named.insert(name.to_owned(), status);
        }
        is_listing |= line.trim_start().starts_with("Starting ") && line.contains(" across ");
    }
    has_summary.then_some(report)
}
