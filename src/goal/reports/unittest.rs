//! Python's `unittest`, and Django's runner on top of it. Passing tests have names only with `-v`.

use std::collections::BTreeSet;

use super::report::{Report, Status};

/// The full name in "test_adds (shop.Tax.test_adds)". Before Python 3.11, the brackets held only the class.
fn name(line: &str) -> Option<String> {
    let (own, rest) = line.split_once(" (")?;
    let (path, _) = rest.split_once(')')?;
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "._".contains(it));
    let class = path.strip_suffix(own).and_then(|class| class.strip_suffix('.')).unwrap_or(path);
    (is_name(own) && is_name(path)).then(|| format!("{class}.{own}"))
}

/// It ends the test's line, or stands alone after what the test has printed.
fn outcome(line: &str) -> Option<Status> {
    match line.rsplit_once(" ... ").map_or(line, |(_, outcome)| outcome) {
        "ok" => Some(Status::Passed),
        "FAIL" | "ERROR" | "unexpected success" => Some(Status::Failed),
        outcome => (outcome == "expected failure" || outcome.starts_with("skipped ")).then_some(Status::Skipped),
    }
}

/// A module that did not load, or a class whose set-up failed, stands for tests that did not run.
fn is_obstacle(name: &str) -> bool {
    name.starts_with("unittest.loader.") || name.ends_with("Class") || name.ends_with("Module")
}

pub fn read(output: &str) -> Option<Report> {
    let (mut report, mut has_summary) = (Report::default(), false);
    let (mut running, mut failed, mut ran) = (None, BTreeSet::new(), None::<usize>);
    for line in output.lines().filter(|line| !line.is_empty()) {
        let number = |key: &str| {
            let mut counts = line.split(['(', ',', ')']).filter_map(|part| part.trim().strip_prefix(key));
            counts.next().and_then(|count| count.parse::<u32>().ok()).unwrap_or(0) as usize
        };
        let is_verdict = ["OK", "FAILED", "NO TESTS RAN"].contains(&line.split(" (").next().unwrap_or_default());
        if let Some(ran) = ran.take().filter(|_| is_verdict) {
            // Each failed subtest is counted in `failures`, so the names say how many tests failed.
            let counted = std::mem::take(&mut failed).len() + number("unexpected successes=");
            let failures =
                if counted == 0 && !report.is_partial { number("failures=") + number("errors=") } else { counted };
            let skipped = number("skipped=") + number("expected failures=");
            report.count(Status::Passed, ran.saturating_sub(failures + skipped));
            report.count(Status::Skipped, skipped);
            if !report.is_partial {
                report.count(Status::Failed, failures);
            }
            has_summary = true;
        } else if let Some((count, _)) = line.strip_prefix("Ran ").and_then(|rest| rest.split_once(" test")) {
            ran = count.parse::<u32>().ok().map(|count| count as usize);
        } else if let Some(name) = line.strip_prefix("FAIL: ").or(line.strip_prefix("ERROR: ")).and_then(name) {
            report.is_partial |= is_obstacle(&name);
            failed.extend((!is_obstacle(&name) || name.starts_with("unittest.")).then(|| name.clone()));
            if !is_obstacle(&name) {
                report.mention(name, Status::Failed);
            }
        } else {
            running = name(line).or(running);
            if let Some(status) = outcome(line)
                && let Some(name) = running.take().filter(|name| !is_obstacle(name))
            {
                report.mention(name, status);
            }
        }
    }
    has_summary.then_some(report)
}
