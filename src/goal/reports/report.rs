//! The outcome of each test, whatever the runner.

use std::collections::{BTreeMap, HashMap};

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Passed,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub named: BTreeMap<String, Status>,
    /// Whether some tests did not get to run: a part did not build, or the runner gave up early.
    pub is_partial: bool,
    /// The runner's own totals, by status. They include the tests that it did not name.
    pub(super) counted: [usize; 3],
    pub(super) namesakes: HashMap<String, usize>,
}

impl Report {
    pub fn total(&self, status: Status) -> usize {
        self.counted[status as usize].max(self.named_with(status))
    }

    pub fn unnamed(&self, status: Status) -> usize {
        self.total(status) - self.named_with(status)
    }

    pub(super) fn named_with(&self, status: Status) -> usize {
        self.named.values().filter(|named| **named == status).count()
    }

    /// Tests that share a name are numbered.
    pub(super) fn add(&mut self, name: String, status: Status) {
        let number = self.namesakes.entry(name.clone()).or_default();
        *number += 1;
        self.named.insert(if *number == 1 { name } else { format!("{name} ({number})") }, status);
    }

    /// For runners that may name one test twice. The worse status holds.
    pub(super) fn mention(&mut self, name: String, status: Status) {
        let known = self.named.entry(name).or_insert(status);
        *known = status.max(*known);
    }

    pub(super) fn count(&mut self, status: Status, number: usize) {
        self.counted[status as usize] += number;
    }

    /// Takes in a summary such as "1 failed, 3 passed". Says whether it was one.
    pub(super) fn count_summary(&mut self, summary: &str) -> bool {
        let words: Vec<_> = summary.split([' ', ',', ';', '|']).filter(|word| !word.is_empty()).collect();
        let mut is_summary = false;
        for pair in words.windows(2) {
            let status = match pair[1] {
                "passed" | "passing" | "pass" => Status::Passed,
                "failed" | "failing" | "fail" | "error" | "errors" => Status::Failed,
                "skipped" | "skip" | "pending" | "ignored" | "todo" | "xfailed" | "xpassed" => Status::Skipped,
                _ => continue,
            };
            if let Ok(number) = pair[0].parse::<u32>() {
                self.count(status, number as usize);
                is_summary = true;
            }
        }
        is_summary
    }

    pub fn merge(mut self, other: Self) -> Self {
        let statuses = [Status::Passed, Status::Skipped, Status::Failed];
        self.counted = statuses.map(|status| self.total(status) + other.total(status));
        self.is_partial |= other.is_partial;
        for (name, status) in other.named {
            let name = if self.named.contains_key(&name) { format!("{name} (again)") } else { name };
            self.mention(name, status);
        }
        self
    }
}
