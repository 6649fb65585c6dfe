//! `dotnet test`, with VSTest and with the Testing Platform. Passing tests have names only with `-v normal`.

use super::report::{Report, Status};

fn status(word: &str) -> Option<Status> {
    match word.trim().to_lowercase().as_str() {
        "passed" | "succeeded" => Some(Status::Passed),
        "failed" => Some(Status::Failed),
        "skipped" => Some(Status::Skipped),
        _ => None,
    }
}

/// "  Failed Shop.Tax.Rounds [28 ms]", or "failed Shop.Tax.Rounds (28ms)".
fn result(line: &str) -> Option<(&str, Status)> {
    let (word, rest) = line.trim().split_once(' ')?;
    let status = status(word).filter(|_| line.starts_with("  ") == word.starts_with(char::is_uppercase))?;
    let timed = rest.strip_suffix([']', ')']).and_then(|rest| rest.rsplit_once(['[', '(']));
    let timed = timed.filter(|(name, time)| name.ends_with(' ') && time.ends_with(['s', 'm']));
    timed.map(|(name, _)| name.trim_end()).or((status == Status::Skipped).then_some(rest)).map(|name| (name, status))
}

pub fn read(output: &str) -> Option<Report> {
    let (mut report, mut has_summary, mut is_in_summary) = (Report::default(), false, false);
    for line in output.lines() {
        let is_one_line =
            line.contains("!  - Failed:") || line.contains("! - Failed:") || line.starts_with("Test summary: total:");
        is_in_summary |= line.starts_with("Total tests: ") || line.starts_with("Test run summary: ");
        is_in_summary &= !line.trim_start().starts_with("Total time") && !line.trim_start().starts_with("duration");
        has_summary |= is_one_line || is_in_summary;
        if is_one_line || is_in_summary {
            for (word, number) in line.split([',', '-']).filter_map(|part| part.split_once(':')) {
                status(word)
                    .zip(number.trim().parse::<u32>().ok())
                    .inspect(|&(it, number)| report.count(it, number as usize));
            }
        } else if let Some((name, status)) = result(line) {
            report.add(name.to_owned(), status);
        }
        report.is_partial |= line.contains(": error CS") || line.starts_with("Test Run Aborted");
    }
    has_summary.then_some(report)
}
