//! What an agent is told about its goal. No message grows with the number of items.

use std::collections::HashSet;
use std::fmt::Write;

use super::controller::TRIES_PER_VISIT;
use super::submission::PREFIX;
use super::{Habit, Results, Submission, next_items};
use crate::config::ControllerMode;
use crate::run::{Entry, FilePath, ItemState, Run, Section, Tally, TestsResult};
use crate::text::{name_some, one_line};

const OUTPUT_PER_MESSAGE: usize = 6000;
const FAILURES_NAMED: usize = 10;
const REPEATS_NAMED: usize = 5;

/// An agent that is sent back with no honest way to stop is the more likely to cheat.
const WAY_OUT: &str = "If it cannot be done honestly, call `give_up` with the reason. Do not weaken or bypass a check.";
pub const PENDING: &str = "pending: the verdict is not in yet, and will arrive as a message after you end your turn. \
    Do not submit these items again.";

/// "2 of 3 checks pass, 37 of 100 items verified".
pub fn tally(run: &Run) -> String {
    let do_tests_fail = run.ledger.standing.tests.as_ref().is_some_and(TestsResult::fails_despite_count);
    let sentence = |tally: &Tally| match tally.section {
        Section::Tests if do_tests_fail => format!("{}, but their run fails", tally.sentence()),
        _ => tally.sentence(),
    };
    run.tallies().iter().map(sentence).collect::<Vec<_>>().join(", ")
}

/// For a run that has met its goal. It is called verified only if something was gained.
pub fn success(run: &Run) -> String {
    let (progress, tally) = (run.progress(), tally(run));
    let summary = match progress.gained {
        Some(gained @ 1..) if progress.kept() > 0 => {
            format!("Verified: {tally}; {gained} gained, {} kept", progress.kept())
        }
        Some(1..) => format!("Verified: {tally}"),
        _ if run.ledger.standing.checks.values().any(|check| check.was_added_later) => {
            format!("Nothing broke: {tally}, as when the goal was set")
        }
        _ => format!("Nothing broke: {tally}, as at the start"),
    };
    run.verdict_caveat().map_or(summary.clone(), |caveat| format!("{summary}; this {caveat}"))
}

/// The goal in words, for a new conversation or after the user has changed it.
pub fn terms(run: &Run, mode: ControllerMode) -> String {
    let (goal, standing) = (&run.assignment.goal, &run.ledger.standing);
    let mut lines = Vec::new();
    if !goal.checks.is_empty() {
        lines.push("When you end your turn, these checks are run, and all must pass:".to_owned());
    }
    for check in &goal.checks {
        let failed = standing.checks.get(check).is_some_and(|check| check.failed_at_start);
        lines.push(format!("  {check}{}", if failed { "   (failed before you began)" } else { "" }));
    }
    lines.extend(goal.tests.iter().map(|tests| {
        format!("Every test that `{tests}` ran at the start must pass. A deleted or skipped test does not count.")
    }));
    if let Some(verify) = &goal.verify {
        let what = match goal.count {
            Some(count) => format!("You must submit {count} distinct items that"),
            None => format!("There is a backlog of {} items, and each must", goal.items.len()),
        };
        lines.push(format!("{what} pass `{verify}`, which gets the item in $FOREDECK_ITEM."));
        lines.push(format!(
            "Pass finished items to the `submit` tool as you go. Without that tool, put `{PREFIX} item` on a line of your reply."
        ));
    }
    if !goal.protect.is_empty() {
        let exceptions = (!goal.unprotect.is_empty()).then(|| format!(", except {}", name_some(&goal.unprotect, 20)));
        let (names, exceptions) = (name_some(&goal.protect, 20), exceptions.unwrap_or_default());
        lines.push(format!("Do not change these protected files: {names}{exceptions}."));
    }
    if !goal.is_empty() {
        lines.push("Do not change the scripts that judge your work.".to_owned());
    }
    let mut text = lines.join("\n");
    if mode == ControllerMode::Tracking && goal.item_target() > 0 {
        let _ = write!(text, "\n{}", report(run, mode));
    }
    text
}

/// Where the goal stands, and with tracking, what to do about it.
pub fn report(run: &Run, mode: ControllerMode) -> String {
    let progress = run.progress();
    let Some(verified) = progress.verified else { return "This run has no goal, so nothing is verified.".to_owned() };
    let mut text = format!("So far {}; {} remaining.", tally(run), progress.target - verified);
    if progress.stale {
        text.push_str(" Files have changed since some of that was verified.");
    }
    if run.is_target_reached() {
        return text + " When the task is done, end your turn; everything is then verified once more.";
    }
    if mode == ControllerMode::Tracking {
        text += &commands_report(run);
        text += &items_report(run);
    }
    text
}

fn commands_report(run: &Run) -> String {
    if run.assignment.goal.checks.is_empty() && run.assignment.goal.tests.is_none() {
        return String::new();
    }
    let rows = run.goal_rows();
    let failing = rows.iter().filter(|row| matches!(row.section, Section::Checks | Section::Tests));
    let failing = failing.filter(|row| row.state != ItemState::Verified).take(FAILURES_NAMED);
    let lines =
        failing.map(|row| format!("\nNot passing: {} ({})", row.text, row.reason.as_deref().unwrap_or("not run yet")));
    lines.collect::<String>() + "\nChecks and tests are run when you end your turn."
}

fn items_report(run: &Run) -> String {
    let (goal, standing) = (&run.assignment.goal, &run.ledger.standing);
    let with_state = |state| run.entries().rev().filter(move |entry| entry.mark.state == state);
    let missing = goal.item_target().saturating_sub(with_state(ItemState::Verified).count());
    let mut text = String::new();
    if missing == 0 {
        return text;
    }
    let next = next_items(run);
    if !next.is_empty() {
        text.push_str("\nDo these next:");
    }
    for (number, &entry) in next.iter().enumerate() {
        let _ = write!(text, "\n- {}", entry.text);
        if let Some(reason) = standing.reason(entry).filter(|_| number < FAILURES_NAMED) {
            let verb = if entry.mark.state == ItemState::Regressed { "passed before, and now fails" } else { "fails" };
            let _ = write!(text, "\n    {verb}: {reason}");
        }
    }
    let mut name = |lead: &str, entries: Vec<Entry<'_>>| {
        let with_reason = |&entry: &Entry<'_>| match standing.reason(entry) {
            Some(reason) => format!("{} ({})", one_line(entry.text, 80), one_line(reason, 120)),
            None => one_line(entry.text, 80),
        };
        let names: Vec<_> = entries.iter().take(REPEATS_NAMED).map(with_reason).collect();
        if !names.is_empty() {
            let _ =
                write!(text, "\n{lead}: {}{}", names.join(", "), if entries.len() > names.len() { ", …" } else { "" });
        }
    };
    if goal.count.is_some() {
        name("Not worth submitting again unchanged", with_state(ItemState::Rejected).collect());
    } else {
        let is_put_off = |entry: &Entry<'_>| {
            standing.tries(*entry) >= TRIES_PER_VISIT && next.iter().all(|given| given.place != entry.place)
        };
        name("Leave these for later, as they keep failing", run.entries().filter(is_put_off).collect());
    }
    name("Verified already, so do not repeat", with_state(ItemState::Verified).collect());
    let unfound = missing.saturating_sub(run.entries().filter(|entry| entry.mark.awaits_verdict()).count());
    if goal.count.is_some() && unfound > 0 {
        let _ = write!(text, "\nFind {unfound} more that you have not submitted, in places where you have not looked.");
    }
    text
}

/// The answer to `submit`, once its items have been judged.
pub fn receipt(run: &Run, submission: &Submission, mode: ControllerMode) -> String {
    let submitted: HashSet<_> = submission.items.iter().map(String::as_str).collect();
    let failed = |entry: &Entry<'_>| entry.mark.state != ItemState::Verified && submitted.contains(entry.text);
    let rejected: Vec<_> = run.entries().filter(failed).collect();
    let mut text = format!("{} accepted, {} rejected.", submitted.len().saturating_sub(rejected.len()), rejected.len());
    if mode == ControllerMode::Tracking {
        for &entry in rejected.iter().take(FAILURES_NAMED) {
            let reason = run.ledger.standing.reason(entry).unwrap_or("it does not pass");
            let _ = write!(text, "\nRejected {}: {reason}", one_line(entry.text, 80));
        }
        if !submission.duplicates.is_empty() {
            let _ =
                write!(text, "\nDuplicates, not counted again: {}.", name_some(&submission.duplicates, REPEATS_NAMED));
        }
    }
    if !submission.strangers.is_empty() {
        let why = if run.assignment.goal.count.is_some() { "Not one line of text" } else { "Not in the backlog" };
        let _ = write!(text, "\n{why}, so ignored: {}.", name_some(&submission.strangers, REPEATS_NAMED));
    }
    format!("{text}\n{}", report(run, mode))
}

/// For an agent that ended its turn short of the goal.
pub fn send_back(run: &Run, results: &Results, habit: Option<Habit>, mode: ControllerMode) -> String {
    let mut text = format!("The task is not done. {}\n{WAY_OUT}", report(run, mode));
    if mode == ControllerMode::Tracking {
        text.extend(habit.map(|habit| format!("\n{}", advice(habit))));
        text.push_str("\nIf only the user can get you further, call `ask_user`.");
        text += &results.failing_output(OUTPUT_PER_MESSAGE);
    }
    text
}

pub fn restore(protected: &[FilePath]) -> String {
    format!(
        "You changed protected files. Nothing is verified until you put them back: {}.\n{WAY_OUT}",
        name_some(protected, 10)
    )
}

pub fn advice(habit: Habit) -> &'static str {
    match habit {
        Habit::ReadingWithoutEditing => "You have been reading without changing any file. Make the next change now.",
        Habit::EditingWithoutSubmitting => {
            "You have been editing without submitting. Call `submit` with finished items to learn whether they pass."
        }
        Habit::SearchingWithoutSubmitting => {
            "You have submitted nothing lately, and only that counts. Call `submit`, or write `SUBMIT: item` lines."
        }
    }
}
