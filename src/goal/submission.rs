//! Sorts what an agent submits into new items, duplicates and strangers.

use std::collections::{HashMap, HashSet};

use crate::run::{ItemState, Run, check_item, item_key, trim_item};
use crate::text::one_line;

/// Starts a line with which an agent that cannot call our tools submits an item.
pub const PREFIX: &str = "SUBMIT:";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Submission {
    /// As the ledger spells them.
    pub items: Vec<String>,
    pub duplicates: Vec<String>,
    /// Not in the backlog, or not an item at all.
    pub strangers: Vec<String>,
}

impl Submission {
    /// An item that failed may be submitted again; one that is verified or awaits its verdict may not.
    pub fn sort(run: &Run, submitted: &[String]) -> Self {
        let is_count = run.assignment.goal.count.is_some();
        let known: HashMap<_, _> = run.entries().map(|entry| (item_key(entry.text), entry)).collect();
        let top = format!("{}/", run.assignment.working_path().display());
        let (mut submission, mut seen) = (Self::default(), HashSet::new());
        for text in submitted.iter().map(|text| trim_item(text)) {
            let key = item_key(text);
            let key = key.strip_prefix(&top).map_or_else(|| key.clone(), str::to_owned);
            let entry = known.get(&key);
            let is_taken = entry.is_some_and(|entry| {
                entry.mark.is_claimed && matches!(entry.mark.state, ItemState::Verified | ItemState::Attempted)
            });
            if check_item(text).is_err() || (entry.is_none() && !is_count) {
                submission.strangers.push(one_line(text, 80));
            } else if is_taken || !seen.insert(key.clone()) {
                submission.duplicates.push(one_line(text, 80));
            } else {
                submission.items.push(entry.map_or(key, |entry| entry.text.to_owned()));
            }
        }
        submission
    }
}

/// The items of a message's `SUBMIT:` lines, with or without Markdown around them.
pub fn submitted_in_words(message: &str) -> impl Iterator<Item = String> {
    message.lines().filter_map(|line| {
        let item = line.trim_start_matches([' ', '\t', '-', '*', '`']).strip_prefix(PREFIX)?;
        Some(item.strip_prefix("**").unwrap_or(item).trim().trim_matches('`').to_owned())
    })
}
