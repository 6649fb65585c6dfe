//! Drafts a reusable skill from a run that was verified and accepted.

use std::fmt::Write;

use super::front_matter;
use super::is_word_character;
use crate::problem::Problem;
use crate::run::{Feed, FeedEntry, Permission, Run, Speaker, State, StepKind, StepStatus};
use crate::text::{name_some, one_line};

const MOST_TRIGGERS: usize = 6;
const MOST_STEPS: usize = 25;
const COMMON_WORDS: &str = "about add after all also and any are but can change could does each fix for from get has \
    have how into its let make more must need new not now only our out please should some than that the their them \
    then there they this too use using want was what when where which will with without would you your";

/// Only the supervisor's verdict and the user's accept admit a run; the agent's own word does not.
pub fn why_no_workflow(run: &Run) -> Option<Problem> {
    let lack = if run.phase != State::Accepted || run.acceptances.is_empty() {
        "was not accepted"
    } else if run.assignment.goal.is_empty() {
        "had no goal to verify"
    } else if !run.is_goal_met() {
        "did not meet its goal"
    } else {
        return None;
    };
    let remedy = "A workflow comes only from a run whose goal was verified and whose changes you accepted.";
    Some(Problem::new(format!("{} {lack}, so there is no workflow to learn from it", run.name()), remedy))
}

/// What is particular to this task, longest first, and the placeholder for each.
struct Particulars(Vec<(String, String)>);

fn bare(word: &str) -> &str {
    word.trim_matches(|character: char| !is_word_character(character))
}

impl Particulars {
    /// Words of the task that are quoted, look like code, or name a file that the run changed.
    fn of(task: &str, changed: &[&String]) -> Self {
        let names_file = |word: &str| {
            changed.iter().any(|path| path.rsplit('/').next().and_then(|it| it.split('.').next()) == Some(word))
        };
        let mut found: Vec<(String, String)> = Vec::new();
        for written in task.split_whitespace().take(300) {
            let word = bare(written);
            let is_code = written.starts_with(['`', '"']) || word.contains(['_', '/', '.']) || names_file(word);
            if is_code && word.len() > 2 && found.iter().all(|(known, _)| known != word) {
                let kind = if word.contains(['/', '.']) { "file" } else { "name" };
                let earlier = found.iter().filter(|(_, placeholder)| placeholder.contains(kind)).count();
                let number = if earlier == 0 { String::new() } else { (earlier + 1).to_string() };
                found.push((word.to_owned(), format!("{{{kind}{number}}}")));
            }
        }
        found.sort_by_key(|(word, _)| std::cmp::Reverse(word.len()));
        Self(found)
    }

    /// `test_tax.py` becomes `test_{name}.py`, but `syntax` stays.
    fn generalise(&self, text: &str) -> String {
        let (mut result, mut rest) = (String::new(), text);
        while let Some(character) = rest.chars().next() {
            let stands_alone = |(word, _): &&(String, String)| {
                rest.strip_prefix(word.as_str()).is_some_and(|after| !after.starts_with(char::is_alphanumeric))
                    && !result.ends_with(char::is_alphanumeric)
            };
            let (taken, put) = self
                .0
                .iter()
                .find(stands_alone)
                .map_or((character.len_utf8(), character.to_string()), |(word, placeholder)| {
                    (word.len(), placeholder.clone())
                });
            result.push_str(&put);
            rest = &rest[taken..];
        }
        result
    }
}

fn triggers(general_task: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for word in general_task.split_whitespace().filter(|word| !word.contains('{')).map(|word| bare(word).to_lowercase())
    {
        let says_something = word.len() > 2
            && !word.starts_with(|it: char| it.is_ascii_digit())
            && !COMMON_WORDS.split(' ').any(|it| it == word);
        if says_something && words.len() < MOST_TRIGGERS && !words.contains(&word) {
            words.push(word);
        }
    }
    words
}

fn instruction(FeedEntry { step, .. }: &FeedEntry) -> Option<String> {
    match (&step.command, step.kind) {
        _ if !step.is_call || step.status != StepStatus::Ok => None,
        (Some(command), _) => Some(format!("Run `{}`", one_line(command, 160))),
        (_, StepKind::Edit) if !step.files.is_empty() => Some(format!("Edit {}", name_some(&step.files, 4))),
        (_, StepKind::Read) if !step.files.is_empty() => Some(format!("Read {}", name_some(&step.files, 4))),
        (_, StepKind::Search) => Some(step.summary.replacen("Searched", "Search", 1)),
        _ => None,
    }
}

fn correction(FeedEntry { step, text }: &FeedEntry) -> Option<String> {
    match (step.kind, step.status) {
        _ if step.speaker == Some(Speaker::User) => Some(one_line(text, 300)),
        (StepKind::Question, StepStatus::Ok) => Some(step.summary.clone()),
        (StepKind::Decision, _) if step.permission == Some(Permission::Own) => Some(step.summary.clone()),
        (_, StepStatus::Denied) if step.permission == Some(Permission::User) => {
            let action =
                step.command.as_ref().map_or(step.summary.clone(), |it| format!("Do not run `{}`", one_line(it, 160)));
            Some(
                text.strip_prefix("Denied: ")
                    .map_or(action.clone(), |reason| format!("{action}: {}", one_line(reason, 300))),
            )
        }
        _ => None,
    }
}

/// The text of a skill file: the steps that survived, the user's corrections, and what verified the result.
pub fn draft_workflow(run: &Run, feed: &Feed) -> String {
    let survivors = || feed.entries.values().filter(|entry| !run.is_rolled_back(entry.step.number));
    let changed: Vec<_> =
        survivors().filter(|entry| entry.step.change.is_some()).flat_map(|entry| &entry.step.files).collect();
    let particulars = Particulars::of(&run.assignment.task, &changed);
    let task = particulars.generalise(&one_line(&run.assignment.task, 200));
    let mut words = triggers(&task);
    words.extend(words.is_empty().then(|| format!("/{}", run.name())));
    let mut steps: Vec<String> = Vec::new();
    // Of a step that was repeated, the last counts: tests belong after the edits.
    for step in survivors().rev().filter_map(instruction).map(|step| particulars.generalise(&step)) {
        steps.extend((!steps.contains(&step)).then_some(step));
    }
    steps.truncate(MOST_STEPS);
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    let mut text = format!(
        "---\nname: {}\ndescription: {}\ntriggers: [{}]\nmin_triggers: {}\n---\n\
         These steps solved a similar task, and the result was verified and accepted. \
         Adapt them; a word in braces stands for what differs.\n\nThe task: {task}\n\n## Steps\n",
        quote(run.name()),
        quote(&task),
        words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(", "),
        words.len().div_ceil(2).max(2).min(words.len()),
    );
    for (number, step) in (1..).zip(steps.iter().rev()) {
        let _ = writeln!(text, "{number}. {step}");
    }
    // What the user said holds even if the work that it corrected was rolled back.
    let corrections =
        feed.entries.values().filter_map(correction).map(|it| format!("- {}\n", particulars.generalise(&it)));
    let corrections: String = corrections.collect();
    if !corrections.is_empty() {
        let _ = write!(text, "\n## What the user corrected\n{corrections}");
    }
    text.push_str("\n## Verified by\n");
    text.extend(
        run.assignment
            .goal
            .commands()
            .map(|command| format!("- `{}`\n", particulars.generalise(&one_line(command, 200)))),
    );
    text
}

/// Asks a model to put a draft's steps in more general words.
pub fn refinement_request(draft: &str) -> String {
    format!(
        "Below is a record of how a coding task was solved. Rewrite its steps as a short routine for similar tasks in \
         the same project: keep the order and the exact commands, drop detours, say why each step is taken, and put \
         what varies in braces. Reply with the numbered steps only.\n\n{}",
        front_matter::read(draft).map_or(draft, |(_, body)| body)
    )
}

/// A model rewrites only the steps. The triggers, the corrections and the verifiers stay as they were recorded.
pub fn with_refined_steps(draft: &str, reply: &str) -> Option<String> {
    let is_step =
        |line: &&str| line.trim_start().split_once(". ").is_some_and(|(number, _)| number.parse::<u8>().is_ok());
    let steps: Vec<_> = reply.lines().filter(is_step).take(MOST_STEPS).collect();
    let (before, rest) = draft.split_once("\n## Steps\n")?;
    let after = &rest[rest.find("\n## ")?..];
    (!steps.is_empty()).then(|| format!("{before}\n## Steps\n{}\n{after}", steps.join("\n")))
}
