//! `go test`, plain or with `-json`. Without `-v` it names only packages, so each counts as one test.

use serde_json::Value;

use super::report::{Report, Status};

pub fn read(output: &str) -> Option<Report> {
    let is_verbose = output.contains("=== RUN ");
    let (mut report, mut has_packages) = (Report::default(), false);
    // A package is named after its tests.
    let mut tests = Vec::new();
    for line in output.lines() {
        if let Some(event) = line.starts_with("{\"").then(|| serde_json::from_str::<Value>(line).ok()).flatten() {
            let Some((action, package)) = event["Action"].as_str().zip(event["Package"].as_str()) else { continue };
            has_packages = true;
            report.is_partial |= event["Output"].as_str().is_some_and(ends_early);
            if let Some((test, status)) = event["Test"].as_str().zip(status(action)) {
                report.mention(format!("{package}: {test}"), status);
            }
        } else if let Some(test) = test(line) {
            tests.push(test);
        } else if let Some((package, status)) = package(line) {
            has_packages = true;
            for (test, status) in tests.drain(..).filter(|_| is_verbose) {
                report.mention(format!("{package}: {test}"), status);
            }
            if !is_verbose && !ends_early(line) && !line.contains("[no tests to run]") {
                report.mention(package.to_owned(), status);
            }
        }
        report.is_partial |= ends_early(line);
    }
    has_packages.then_some(report)
}

fn status(word: &str) -> Option<Status> {
    match word {
        "PASS" | "pass" | "ok" => Some(Status::Passed),
        "FAIL" | "fail" => Some(Status::Failed),
        "SKIP" | "skip" => Some(Status::Skipped),
        _ => None,
    }
}

fn test(line: &str) -> Option<(&str, Status)> {
    let (word, rest) = line.trim_start().strip_prefix("--- ")?.split_once(": ")?;
    Some((rest.split(' ').next()?, status(word)?))
}

fn package(line: &str) -> Option<(&str, Status)> {
    let (word, rest) = line.split_once('\t')?;
    Some((rest.split_whitespace().next()?, status(word.trim_end())?)).filter(|_| matches!(word, "ok  " | "FAIL"))
}

fn ends_early(line: &str) -> bool {
    line.starts_with("panic: ")
        || line.trim_end().ends_with("[build failed]")
        || line.trim_end().ends_with("[setup failed]")
}
