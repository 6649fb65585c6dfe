//! Reads how many tests passed and failed from the output of common test runners.

use crate::text::printable;

/// Summaries come last, and output can be huge.
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub passed: u64,
    pub failed: u64,
}

pub fn tests(output: &str) -> Option<Tally> {
    let output = printable(&output[output.ceil_char_boundary(output.len().saturating_sub(MOST_BYTES))..]);
    let lines: Vec<_> = output.lines().collect();
    [summaries, unittest, maven, counts_on_own_lines, go]
        .iter()
        .find_map(|read| read(&lines).filter(|tally| tally.passed + tally.failed > 0))
}

/// Whether a build says that it failed. Behind `| tail`, the exit code does not.
pub fn build_failed(output: &str) -> bool {
    const SIGNS: &[&str] =
        &["error: could not compile", "BUILD FAILURE", "BUILD FAILED", "make: *** ", "[build failed]", "): error TS"];
    SIGNS.iter().any(|sign| output.contains(sign))
}

/// Whether a program says that it could not write. Behind `;`, the exit code does not.
pub fn write_refused(output: &str) -> bool {
    output.contains("Read-only file system") || output.contains(": Permission denied")
}

fn words(line: &str) -> Vec<&str> {
    line.split(|character: char| !character.is_alphanumeric() && character != '.')
        .filter(|word| !word.is_empty())
        .collect()
}

/// The sum of the numbers that stand before any of `labels`, as in "3 passed".
fn before(line: &str, labels: &[&str]) -> u64 {
    let number =
        |pair: &[&str]| pair[0].parse::<u32>().ok().filter(|_| labels.contains(&pair[1].trim_end_matches('.')));
    words(line).windows(2).filter_map(number).map(u64::from).sum()
}

/// The same for numbers that follow, as in "Failures: 3".
fn after(line: &str, labels: &[&str]) -> u64 {
    let number =
        |pair: &[&str]| pair[1].trim_end_matches('.').parse::<u32>().ok().filter(|_| labels.contains(&pair[0]));
    words(line).windows(2).filter_map(number).map(u64::from).sum()
}

fn of_total(total: u64, failed: u64) -> Tally {
    Tally { passed: total.saturating_sub(failed), failed }
}

fn sum(tallies: impl Iterator<Item = Tally>) -> Option<Tally> {
    tallies.reduce(|sum, next| Tally { passed: sum.passed + next.passed, failed: sum.failed + next.failed })
}

/// Runners that print one line for each suite: pytest, cargo, nextest, jest, vitest, rspec, minitest, ctest, dotnet.
fn summaries(lines: &[&str]) -> Option<Tally> {
    let read = |line: &&str| {
        let line = line.trim().trim_matches('=').trim();
        let plain = Tally { passed: before(line, &["passed"]), failed: before(line, &["failed", "error", "errors"]) };
        let starts_with_count = line.starts_with(|first: char| first.is_ascii_digit());
        let failures = before(line, &["failure", "failures", "error", "errors"]);
        match () {
            () if line.starts_with("Tests run:") => None,
            () if ["test result:", "Tests:", "Tests ", "Summary [", "tests finished:"]
                .iter()
                .any(|lead| line.starts_with(lead)) =>
            {
                Some(plain)
            }
            () if line.starts_with("Passed!") || line.starts_with("Failed!") => {
                Some(Tally { passed: after(line, &["Passed"]), failed: after(line, &["Failed"]) })
            }
            () if !starts_with_count => None,
            () if line.contains("tests failed out of") => {
                Some(of_total(after(line, &["of"]), before(line.split_once(',')?.1, &["tests"])))
            }
            () if line.contains(" tests completed") => Some(of_total(before(line, &["tests"]), plain.failed)),
            () if line.contains(" failure") => {
                let total = before(line, &["example", "examples", "runs", "tests"]);
                (total > 0)
                    .then(|| of_total(total.saturating_sub(before(line, &["pending", "skips", "skipped"])), failures))
            }
            () => (line.contains(" in ") && (line.ends_with(['s', ')'])) && line.contains('.')).then_some(plain),
        }
    };
    sum(lines.iter().filter_map(read))
}

fn unittest(lines: &[&str]) -> Option<Tally> {
    let read = |(index, line): (usize, &&str)| {
        let total = after(line.strip_prefix("Ran ").and(Some(line)).filter(|line| line.contains(" test"))?, &["Ran"]);
        let verdict =
            lines[index..].iter().take(4).find(|line| line.starts_with("OK") || line.starts_with("FAILED"))?;
        let verdict = verdict.replace("expected failures", "expected");
        Some(of_total(total.saturating_sub(after(&verdict, &["skipped"])), after(&verdict, &["failures", "errors"])))
    };
    sum(lines.iter().enumerate().filter_map(read))
}

/// The lines with a time are those of single classes, which the others sum up.
fn maven(lines: &[&str]) -> Option<Tally> {
    let totals = lines.iter().filter(|line| line.contains("Tests run:") && !line.contains("Time elapsed"));
    sum(totals.map(|line| {
        of_total(after(line, &["run"]).saturating_sub(after(line, &["Skipped"])), after(line, &["Failures", "Errors"]))
    }))
}

/// Mocha, Playwright, Bun and Node's own runner.
fn counts_on_own_lines(lines: &[&str]) -> Option<Tally> {
    let read = |line: &&str| match words(line.split('(').next()?)[..] {
        [number, "passing" | "passed" | "pass"] | ["pass", number] | ["ℹ", "pass", number] => {
            Some(Tally { passed: number.parse::<u32>().ok()?.into(), failed: 0 })
        }
        [number, "failing" | "failed" | "fail"] | ["fail", number] | ["ℹ", "fail", number] => {
            Some(Tally { passed: 0, failed: number.parse::<u32>().ok()?.into() })
        }
        _ => None,
    };
    sum(lines.iter().filter_map(read))
}

/// Go prints no total, and names the tests that pass only with `-v`.
fn go(lines: &[&str]) -> Option<Tally> {
    let count = |lead: &str| lines.iter().filter(|line| line.starts_with(lead)).count() as u64;
    Some(Tally { passed: count("--- PASS"), failed: count("--- FAIL") })
}
