//! Puts an action into one plain sentence, from what it is and what it did on disk. Pure.

use crate::run::{Action, ActionKind, EffectKind, FileEffect};
use crate::text::{name_some, one_line};

const LONGEST: usize = 100;

#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Proposed,
    Running,
    /// It never ran: it was denied, or the agent was stopped first.
    Refused,
    Ended(Outcome<'a>),
}

#[derive(Clone, Copy, Default)]
pub struct Outcome<'a> {
    pub failed: bool,
    /// It was cut off before it finished.
    pub stopped: bool,
    pub exit_code: Option<i64>,
    pub output: &'a str,
    /// What the checkpoint after it showed.
    pub effects: &'a [FileEffect],
}

pub fn sentence(action: &Action, stage: Stage<'_>) -> String {
    let paths = if action.paths.is_empty() { action.title.clone() } else { name_some(&action.paths, 2) };
    let ([plain, running, past], object) = match (action.kind, &action.query) {
        (ActionKind::Read, _) => {
            let lines = action.lines.map(|(first, last)| format!(", lines {first}–{last}"));
            (["read", "Reading", "Read"], paths + &lines.unwrap_or_default())
        }
        (ActionKind::Search, Some(query)) => (["search", "Searching", "Searched"], format!("for \"{query}\"")),
        (ActionKind::Search, None) => (["search", "Searching", "Searched"], paths),
        (ActionKind::Edit, _) => (["edit", "Editing", "Edited"], paths),
        (ActionKind::Delete, _) => (["delete", "Deleting", "Deleted"], paths),
        (ActionKind::Move, _) => (["move", "Moving", "Moved"], paths),
        (ActionKind::Command, _) => {
            (["run", "Running", "Ran"], format!("`{}`", one_line(action.command.as_ref().unwrap_or(&action.title), 60)))
        }
        (ActionKind::Fetch, query) => (["fetch", "Fetching", "Fetched"], query.clone().unwrap_or(paths)),
        (ActionKind::Other, _) => (["use", "Using", "Used"], action.title.clone()),
    };
    let text = match stage {
        Stage::Proposed => format!("Wants to {plain} {object}"),
        Stage::Running => format!("{running} {object}"),
        Stage::Refused => format!("Did not {plain} {object}"),
        Stage::Ended(outcome) if action.kind == ActionKind::Edit && !outcome.effects.is_empty() => {
            changes(outcome.effects)
        }
        Stage::Ended(outcome) => {
            let result = match outcome.exit_code {
                _ if outcome.stopped => ": stopped".to_owned(),
                Some(code) if code != 0 => format!(": exit {code}"),
                _ if outcome.failed => ": failed".to_owned(),
                _ => String::new(),
            };
            let effects =
                if outcome.effects.is_empty() { String::new() } else { format!(". {}", changes(outcome.effects)) };
            format!("{past} {object}{result}{effects}")
        }
    };
    one_line(&text, LONGEST)
}

/// "Edited a.py, created b.py".
pub fn changes(effects: &[FileEffect]) -> String {
    let verbs = [(EffectKind::Deleted, "deleted"), (EffectKind::Changed, "edited"), (EffectKind::Created, "created")];
    let part = |(kind, verb): (EffectKind, &str)| {
        let paths: Vec<_> = effects.iter().filter(|effect| effect.kind == kind).map(|effect| &effect.path).collect();
        (!paths.is_empty()).then(|| format!("{verb} {}", name_some(&paths, 2)))
    };
    crate::text::capitalized(&verbs.into_iter().filter_map(part).collect::<Vec<_>>().join(", "))
}

/// One line for several reads and searches.
pub fn fold(steps: &[&crate::run::Step]) -> String {
    let files: std::collections::BTreeSet<_> = steps.iter().flat_map(|step| &step.files).collect();
    format!("Looked at {} in {} steps", name_some(&files.into_iter().collect::<Vec<_>>(), 3), steps.len())
}
