//! `bun test`.

use super::outline::without_time;
use super::report::{Report, Status};

pub fn read(output: &str) -> Option<Report> {
    let (_, output) = output.split_once("bun test v")?;
    let (mut report, mut file, mut has_ended) = (Report::default(), "", false);
    // After many tests, the failed and skipped ones are listed once more.
    let mut is_listing = true;
    for line in output.lines() {
        let (mark, rest) = line.trim_start().split_once(' ').unwrap_or_default();
        let status = match mark {
            "(pass)" | "✓" => Some(Status::Passed),
            "(fail)" | "✗" => Some(Status::Failed),
            "(skip)" | "(todo)" | "»" | "✎" => Some(Status::Skipped),
            _ => None,
        };
        let is_count = mark.parse::<u32>().is_ok();
        let path = line.trim_start_matches("::group::").strip_suffix(':');
        if let Some(status) = status.filter(|_| is_listing) {
            report.add(format!("{file} > {}", without_time(rest)), status);
        } else if let Some(path) = path.filter(|path| path.ends_with(['s', 'x']) && path.contains('.') && !is_count) {
            (file, is_listing) = (path, true);
        } else if is_count && matches!(rest, "pass" | "skip" | "todo") {
            // `fail` also counts the files that did not load, and every failed test has a name.
            report.count_summary(line);
        }
        is_listing &= !(is_count && rest.starts_with("test") && rest.ends_with(':'));
        report.is_partial |= line.starts_with("# Unhandled error") || line.starts_with("Bailed out");
        has_ended |= line.starts_with("Ran ") && line.contains(" across ");
    }
    has_ended.then_some(report)
}
