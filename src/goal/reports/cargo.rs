//! `cargo test`.

use super::report::{Report, Status};

pub fn read(output: &str) -> Option<Report> {
    let (mut report, mut target) = (Report::default(), String::new());
    let (mut begun, mut ended, mut is_listing) = (0, 0, false);
    let (mut has_given_up, mut went_on) = (false, false);
    // Nextest quotes the output of a failed test, which it has counted itself.
    for line in super::nextest::after_its_run(output).lines().map(str::trim) {
        if let Some(heading) = heading(line) {
            target = heading;
        } else if line.starts_with("running ") && (line.ends_with(" tests") || line.ends_with(" test")) {
            (begun, is_listing) = (begun + 1, true);
        } else if matches!(line, "failures:" | "successes:") {
            // What follows is the tests' own output.
            is_listing = false;
        } else if let Some(summary) = line.strip_prefix("test result: ") {
            ended += usize::from(report.count_summary(summary));
        } else if let Some((name, status)) = result(line).filter(|_| is_listing) {
            report.add(format!("{target}{name}"), status);
        }
        // Without --no-fail-fast, the targets after the first that fails are not run.
        has_given_up |= line.starts_with("error: test failed, to rerun");
        went_on |=
            line.starts_with("error: ") && (line.ends_with("target failed:") || line.ends_with("targets failed:"));
    }
    report.is_partial = (has_given_up && !went_on) || begun > ended;
    (ended > 0 || !report.named.is_empty()).then_some(report)
}

/// The binary's name without its hash, which changes with the dependencies.
fn heading(line: &str) -> Option<String> {
    if let Some(package) = line.strip_prefix("Doc-tests ") {
        return Some(format!("{package}: "));
    }
    let (source, binary) = line.strip_prefix("Running ")?.rsplit_once(" (")?;
    let (binary, _) = binary.rsplit('/').next()?.rsplit_once('-')?;
    Some(format!("{binary} {}: ", source.trim_start_matches("unittests ")))
}

fn result(line: &str) -> Option<(&str, Status)> {
    if let Some(name) = line.strip_suffix(" --- FAILED") {
        return Some((name, Status::Failed));
    }
    let (name, outcome) = line.strip_prefix("test ")?.split_once(" ... ")?;
    let status = match outcome.split([' ', ',']).next()? {
        "ok" => Status::Passed,
        "FAILED" => Status::Failed,
        "ignored" => Status::Skipped,
        _ => return None,
    };
    Some((name.split(" (line ").next()?, status))
}
