//! The loops that show in a list of actions.

use super::symptom::{Pattern, Response, Symptom};
use super::trace::{Trace, fingerprint};
use crate::text::{one_line, visible};

const SAME_RESULTS: usize = 4;
const SAME_ERRORS: usize = 3;
const ALTERNATING_STEPS: usize = 6;
const FAILED_EDITS: usize = 3;

pub struct Found<'a> {
    pub pattern: Pattern,
    /// The fingerprint of the action or file that the loop is about.
    pub subject: u64,
    times: usize,
    file: &'a str,
}

/// The loop that the newest action continues, if any.
pub fn find(traces: &[Trace]) -> Option<Found<'_>> {
    let last = traces.last().filter(|last| !last.waits)?;
    let found =
        |pattern, subject, times| Found { pattern, subject, times, file: last.edited.as_deref().unwrap_or_default() };
    if let Some(file) = last.edited.as_ref().filter(|_| last.failed) {
        // Reading the file between attempts does not end the series; an edit of it that works does.
        let attempts = traces.iter().rev().filter(|trace| trace.edited.as_ref() == Some(file));
        let times = attempts.take_while(|trace| trace.failed).count();
        return (times >= FAILED_EDITS).then(|| found(Pattern::FailedEdits, fingerprint(file), times));
    }
    // After a change or a wait, trying again is reasonable. A command's own report or cache is no such change.
    let is_fresh_start = |trace: &Trace| {
        trace.waits || (trace.changed_files && (trace.edited.is_some() || !trace.is_same(last) || !trace.failed))
    };
    let recent: Vec<_> = traces.iter().rev().take_while(|trace| !is_fresh_start(trace)).collect();
    let attempts = recent.iter().filter(|trace| trace.action == last.action);
    let errors = attempts.take_while(|trace| trace.failed && trace.is_same(last)).count();
    let repeats = recent.iter().take_while(|trace| trace.is_same(last)).count();
    let alternating = (0..recent.len()).take_while(|&index| recent[index].is_same(recent[index % 2])).count();
    if errors >= SAME_ERRORS {
        Some(found(Pattern::RepeatedError, last.action, errors))
    } else if repeats >= SAME_RESULTS {
        Some(found(Pattern::Repetition, last.action, repeats))
    } else {
        let subject = || last.action.min(recent[1].action);
        (alternating >= ALTERNATING_STEPS).then(|| found(Pattern::Alternation, subject(), alternating))
    }
}

impl Found<'_> {
    /// `step` is the sentence of the newest action.
    pub fn describe(&self, step: &str, response: Response) -> Symptom {
        let (times, file) = (self.times, one_line(&visible(self.file), 60));
        let (summary, advice) = match self.pattern {
            Pattern::FailedEdits => (
                format!("Failed to edit {file} {times} times in a row"),
                format!(
                    "Your last {times} edits of {file} failed. Read the file as it is now, then make a smaller edit or \
                     use another way to change it."
                ),
            ),
            Pattern::RepeatedError => (
                format!("Got the same error {times} times: {step}"),
                format!(
                    "This has failed {times} times with the same error and no change in between: {step}. Find the cause \
                     before you try it again, or ask the user."
                ),
            ),
            Pattern::Alternation => (
                format!("Alternated between the same two steps for {times} steps: {step}"),
                format!(
                    "Your last {times} steps alternate between two actions whose results do not change. Try a different \
                     approach, or ask the user."
                ),
            ),
            _ => (
                format!("Repeated one step {times} times with the same result: {step}"),
                format!(
                    "You have done this {times} times with the same result: {step}. Use what you have and take a \
                     different step, or ask the user."
                ),
            ),
        };
        Symptom { pattern: self.pattern, summary: one_line(&summary, 120), advice, response }
    }
}
