//! Puts an action into one plain sentence, from what it is, its result and what it did on disk. Pure.

mod command;
mod failure;
mod fit;
mod fold;
mod function;
mod results;
#[cfg(test)]
mod tests;
mod verbs;

pub use fold::fold;
pub use function::enclosing_function;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use crate::run::{Action, ActionKind, EffectKind, FileEffect, StepKind};
use crate::shell::{self, Deed, Role};
use crate::text::{capitalized, name_some, one_line, visible};
use fit::{Clause, Draft, LONGEST};
use verbs::Tense;

const DOCUMENTS: [&str; 4] = [".md", ".markdown", ".rst", ".adoc"];
const WRITES: [&str; 9] = ["create", "rewrite", "write", "append", "edit", "restore", "format", "make", "touch"];
const LONGEST_ERROR: usize = 36;
const COMMANDS_REMEMBERED: usize = 256;
const LONGEST_REMEMBERED: usize = 2000;

#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Proposed,
    Running,
    /// It never ran: it was denied, or the agent was stopped first.
    Refused,
    Ended(ActionEnd<'a>),
}

#[derive(Clone, Copy, Default)]
pub struct ActionEnd<'a> {
    pub failed: bool,
    /// It was cut off before it finished.
    pub stopped: bool,
    pub exit_code: Option<i64>,
    pub output: &'a str,
    /// What the checkpoint after it showed.
    pub effects: &'a [FileEffect],
    /// Those of its [`files_authored`] that the checkpoint showed to be as they were.
    pub unchanged: &'a [String],
    /// The function that holds the change, from [`enclosing_function`]. Used when one file was edited.
    pub function: Option<&'a str>,
}

/// A command is described several times as it goes from announced to saved, and parsing is most of that work.
fn parsed(command: &str) -> Arc<shell::Script> {
    static RECENT: LazyLock<Mutex<HashMap<String, Arc<shell::Script>>>> = LazyLock::new(Mutex::default);
    let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(script) = recent().get(command) {
        return Arc::clone(script);
    }
    let script = Arc::new(shell::parse(command));
    let mut recent = recent();
    if recent.len() >= COMMANDS_REMEMBERED {
        recent.clear();
    }
    recent.extend((command.len() <= LONGEST_REMEMBERED).then(|| (command.to_owned(), Arc::clone(&script))));
    script
}

pub fn sentence(action: &Action, stage: Stage<'_>) -> String {
    let mut draft = Draft { tense: Tense::Past, ..draft(action) };
    match stage {
        Stage::Proposed => draft.tense = Tense::Wanted,
        Stage::Running => draft.tense = Tense::Present,
        Stage::Refused => draft.tense = Tense::Refused,
        Stage::Ended(outcome) => conclude(&mut draft, action, outcome),
    }
    draft.fit(LONGEST)
}

/// The files that are the agent's own work wherever they lie, and no build's output: those whose text it gave in an edit,
/// a here-document or `sed -i`, and the documents that it sent a command's output to.
pub fn files_authored(action: &Action) -> Vec<String> {
    let writes = |part: &shell::Part| {
        !part.redirects.is_empty()
            || part.meaning.deeds.iter().any(|deed| deed.role == Role::Effect && !deed.names.is_empty())
    };
    match action.kind {
        ActionKind::Edit => action.paths.clone(),
        ActionKind::Command if action.command.as_deref().is_some_and(|it| parsed(it).parts.iter().any(writes)) => {
            let draft = draft(action);
            let is_document = |path: &String| DOCUMENTS.iter().any(|ending| path.ends_with(ending));
            let documents = files_of(&draft, &["write", "append"]).into_iter().filter(is_document);
            documents.chain(files_of(&draft, &["edit", "create"])).collect()
        }
        _ => Vec::new(),
    }
}

fn files_of(draft: &Draft, verbs: &[&str]) -> Vec<String> {
    let path = |place: &str, name: &str| Path::new(place).join(name.trim_start_matches("./")).display().to_string();
    let clauses = draft.clauses.iter().filter(|clause| verbs.contains(&clause.deed.verb));
    clauses.flat_map(|clause| clause.deed.names.iter().map(|name| path(&clause.place, name))).collect()
}

/// Whether the output of a command that has exited with 0 shows that a part of it failed, or that its tests did.
pub fn has_hidden_failure(action: &Action, output: &str) -> bool {
    let Some(script) = action.command.as_deref().filter(|_| !output.is_empty()).map(parsed) else { return false };
    let runs_tests = script.parts.iter().flat_map(|part| &part.meaning.deeds).any(|deed| deed.role == Role::Tests);
    hidden_failure(action, output).is_some()
        || (runs_tests && script.parts.len() > 1 && results::tests(output).is_some_and(|tally| tally.failed > 0))
}

/// For a command that has exited with 0: the line of its output that shows a part of it to have failed all the same.
fn hidden_failure(action: &Action, output: &str) -> Option<String> {
    let command = action.command.as_ref().filter(|_| action.kind == ActionKind::Command && !output.is_empty())?;
    failure::hidden_failure(&parsed(command), output)
}

/// Whether its sentence says what it does, and does not merely repeat the command or the tool's title.
pub fn is_understood(action: &Action) -> bool {
    match (action.kind, &action.command) {
        (ActionKind::Command, Some(command)) => parsed(command).is_understood(),
        _ if action.phrase.is_some() => true,
        (ActionKind::Command | ActionKind::Other, _) => false,
        _ => !action.paths.is_empty() || action.query.is_some(),
    }
}

/// A shell command that only reads or searches counts as a read or a search.
pub fn kind(action: &Action) -> StepKind {
    let Some(command) = action.command.as_ref().filter(|_| action.kind == ActionKind::Command) else {
        return action.kind.into();
    };
    let script = parsed(command);
    let has_effect = |part: &shell::Part| {
        part.meaning.risks.iter().any(|risk| !matches!(risk, shell::Risk::Variable(_) | shell::Risk::Argument(_)))
            || part.redirects.iter().any(|touch| touch.access.changes())
    };
    if !script.is_whole || script.parts.iter().any(has_effect) {
        return StepKind::Command;
    }
    match command::draft(command, &script).clauses.iter().map(|clause| clause.deed.role).max() {
        Some(Role::Read) => StepKind::Read,
        Some(Role::Match | Role::Search) => StepKind::Search,
        _ => StepKind::Command,
    }
}

/// The one line for a stretch of the model's thinking. Some agents head it with a title between asterisks.
pub fn thought(text: &str) -> String {
    let first = text.lines().map(|line| line.trim_matches(['*', '#', ' '])).find(|line| !line.is_empty());
    one_line(&format!("Thought: {}", first.unwrap_or_default()), LONGEST)
}

/// "Edited a.py, created b.py".
pub fn changes(effects: &[FileEffect]) -> String {
    let part = |deed: Deed| format!("{} {}", Tense::Past.inflect(deed.verb), name_some(&deed.names, 2));
    capitalized(&visible(&deeds_on_disk(effects.iter()).into_iter().map(part).collect::<Vec<_>>().join(", ")))
}

fn deeds_on_disk<'a>(effects: impl Iterator<Item = &'a FileEffect> + Clone) -> Vec<Deed> {
    let phrases =
        [(EffectKind::Deleted, "delete {}"), (EffectKind::Changed, "edit {}"), (EffectKind::Created, "create {}")];
    let deed = |(kind, phrase)| {
        let paths = effects.clone().filter(|effect| effect.kind == kind).map(|effect| effect.path.to_string());
        Deed::new(Role::Effect, phrase, paths.collect())
    };
    phrases.into_iter().map(deed).filter(|deed| !deed.names.is_empty()).collect()
}

fn draft(action: &Action) -> Draft {
    if let Some(phrase) = action.phrase {
        let mut deed = Deed::new(Role::Effect, phrase, Vec::new());
        if let Some(subject) = action.query.as_ref().or(action.command.as_ref()) {
            deed.quote(if deed.object.is_empty() { "" } else { " " }, subject);
        }
        return Draft { clauses: vec![Clause::new(deed)], ..Draft::default() };
    }
    let about = |role, phrase| Deed::new(role, phrase, action.paths.clone());
    let mut deed = match (action.kind, &action.query, &action.paths[..]) {
        (ActionKind::Command, ..) => {
            let command = action.command.as_ref().unwrap_or(&action.title);
            let script = action.command.as_deref().map(parsed).unwrap_or_default();
            return command::draft(command, &script).starting_in(action.folder.as_deref());
        }
        (ActionKind::Search, Some(_), []) => about(Role::Match, "search for "),
        (ActionKind::Search, Some(_), _) => about(Role::Match, "search {} for "),
        (ActionKind::Fetch, Some(query), _) if query.contains("://") => {
            Deed::new(Role::Effect, "fetch {}", vec![query.clone()])
        }
        (ActionKind::Fetch, Some(_), _) => Deed::new(Role::Effect, "search the web for ", Vec::new()),
        (ActionKind::Read, _, []) if action.title.is_empty() => Deed::new(Role::Effect, "read a file", Vec::new()),
        (ActionKind::Edit, _, []) if action.title.is_empty() => Deed::new(Role::Effect, "edit a file", Vec::new()),
        (ActionKind::Other | ActionKind::Delegate | ActionKind::Internal, ..) | (_, _, []) => {
            Deed::new(Role::Effect, "use the tool ", Vec::new())
        }
        (ActionKind::Read, ..) => about(Role::Read, "read {}"),
        (ActionKind::Search, ..) => about(Role::Search, "search {}"),
        (ActionKind::Edit, ..) => about(Role::Effect, "edit {}"),
        (ActionKind::Delete, ..) => about(Role::Effect, "delete {}"),
        (ActionKind::Move, ..) => about(Role::Effect, "move {}"),
        (ActionKind::Fetch, ..) => about(Role::Effect, "fetch {}"),
    };
    match (&action.query, action.lines) {
        _ if deed.verb == "use" => deed.add(format!("\"{}\"", one_line(&action.title, LONGEST))),
        (Some(query), _) if deed.object.ends_with("for ") => deed.quote("", query),
        (_, Some((first, last))) if deed.role == Role::Read => deed.add(format!(", lines {first}–{last}")),
        _ => &mut deed,
    };
    Draft { clauses: vec![Clause::new(deed)], ..Draft::default() }
}

fn conclude(draft: &mut Draft, action: &Action, outcome: ActionEnd<'_>) {
    let builds =
        |deed: &Deed| deed.role >= Role::Tests && matches!(deed.verb, "run" | "build" | "compile" | "check" | "lint");
    let failed = outcome.failed
        || outcome.exit_code.is_some_and(|code| code != 0)
        || (draft.clauses.iter().all(|clause| builds(&clause.deed)) && results::build_failed(outcome.output));
    let is_told_by_disk = matches!(action.kind, ActionKind::Edit | ActionKind::Delete) && !outcome.effects.is_empty();
    if is_told_by_disk {
        draft.clauses = deeds_on_disk(outcome.effects.iter()).into_iter().map(Clause::new).collect();
    } else {
        reconcile(draft, outcome.effects);
    }
    if let ([clause], [effect], Some(function)) = (&mut draft.clauses[..], outcome.effects, outcome.function)
        && clause.deed.verb == "edit"
        && clause.deed.object == Deed::NAMES
        && effect.kind == EffectKind::Changed
    {
        clause.deed.add(format!(" in {}()", one_line(function.trim_end_matches("()"), 40)));
    }
    let runs = draft.clauses.iter().any(|clause| clause.deed.verb == "run");
    let only_matches = draft.counts_matches && outcome.effects.is_empty();
    let lines = outcome.output.lines().filter(|line| !line.is_empty()).count();
    let tests = runs.then(|| results::tests(outcome.output)).flatten();
    draft.result = match (tests, outcome.exit_code) {
        _ if outcome.stopped => Some("stopped".to_owned()),
        _ if failed && action.kind == ActionKind::Edit && outcome.output.starts_with("Edit rejected") => {
            Some("rejected for a syntax error".to_owned())
        }
        // Some runners name only the failures, so this is no total.
        (Some(tally), _) if tally.passed == 0 => Some(format!("{} failed", tally.failed)),
        (Some(tally), _) if tally.failed > 0 => {
            Some(format!("{} of {} failed", tally.failed, tally.failed + tally.passed))
        }
        (Some(tally), _) if failed => Some(format!("{} passed, then it failed", tally.passed)),
        (Some(tally), _) => Some(format!("{} passed", tally.passed)),
        (_, Some(1)) if only_matches && lines == 0 => Some("no matches".to_owned()),
        (_, Some(0)) if only_matches && lines > 0 => {
            Some(format!("{lines} match{}", if lines == 1 { "" } else { "es" }))
        }
        (_, Some(code)) if code != 0 => Some(format!("exit {code}")),
        _ => failed.then(|| "failed".to_owned()),
    };
    let error = (!failed && !outcome.stopped).then(|| hidden_failure(action, outcome.output)).flatten();
    let failed = failed || error.is_some();
    if let Some(error) = error {
        let error = one_line(error.trim_start_matches("fatal: ").trim_start_matches("error: "), LONGEST_ERROR);
        draft.add_result(error);
    }
    // A `sed -i` that matches nothing succeeds, and the agent goes on to say that it has made the change.
    let mut unchanged = if outcome.unchanged.is_empty() { Vec::new() } else { files_of(draft, &["edit"]) };
    unchanged.retain(|name| outcome.unchanged.contains(name) && !outcome.effects.iter().any(|it| is_named(name, it)));
    if !unchanged.is_empty() && !failed && !outcome.stopped {
        let is_all = matches!(&draft.clauses[..], [only] if only.deed.names.len() == unchanged.len());
        let files: Vec<_> = unchanged.iter().filter_map(|path| path.rsplit('/').next()).collect();
        let words = if is_all { "no change".to_owned() } else { format!("no change to {}", name_some(&files, 1)) };
        draft.add_result(words);
    }
    // These verbs stay true of a command that fails; "Deleted x" would not.
    let stays_true = |clause: &Clause| match clause.deed.verb {
        "check" => !clause.deed.object.starts_with("out "),
        verb => matches!(verb, "run" | "search" | "compare" | "lint" | "vet" | "look"),
    };
    let was_refused = outcome.effects.is_empty()
        && draft.clauses.iter().any(|clause| clause.deed.role == Role::Effect && !stays_true(clause))
        && results::write_refused(outcome.output);
    if was_refused {
        draft.result.get_or_insert_with(|| "a write was refused".to_owned());
    }
    // A command that was cut off has made the files that are there, though it may not have filled them.
    let has_written = |Clause { deed, .. }: &Clause| {
        let is_written =
            |name: &String| outcome.effects.iter().any(|it| it.kind != EffectKind::Deleted && is_named(name, it));
        outcome.stopped && WRITES.contains(&deed.verb) && !deed.names.is_empty() && deed.names.iter().all(is_written)
    };
    let is_true = is_told_by_disk || draft.clauses.iter().all(|clause| stays_true(clause) || has_written(clause));
    if (failed || outcome.stopped || was_refused) && !is_true {
        draft.tense = Tense::Tried;
    }
}

fn is_named(name: &str, effect: &FileEffect) -> bool {
    let (name, path) = (name.trim_start_matches("./"), effect.path.to_string());
    name == path || name.ends_with(&format!("/{path}")) || path.ends_with(&format!("/{name}"))
}

/// Corrects the clauses by what happened on disk, and lists the changes that they do not mention.
fn reconcile(draft: &mut Draft, effects: &[FileEffect]) {
    for deed in draft.clauses.iter_mut().map(|clause| &mut clause.deed) {
        let was = |kind| {
            effects.iter().any(|effect| effect.kind == kind && deed.names.iter().any(|name| is_named(name, effect)))
        };
        if deed.verb == "create" && was(EffectKind::Changed) {
            deed.verb = "rewrite";
        }
    }
    let is_told = |effect: &&FileEffect| {
        let verbs: &[&str] = match effect.kind {
            EffectKind::Deleted => &["delete", "move"],
            _ => &WRITES,
        };
        let tells = |deed: &Deed| verbs.contains(&deed.verb) && deed.names.iter().any(|name| is_named(name, effect));
        // These have a path, or both, among their other words.
        let moves = |deed: &Deed| match (deed.verb, deed.object.rsplit_once(" to "), effect.kind) {
            ("move", Some((source, _)), EffectKind::Deleted) => is_named(source, effect),
            ("move" | "copy", Some((_, target)), EffectKind::Created) => is_named(target, effect),
            _ => false,
        };
        draft.clauses.iter().any(|clause| tells(&clause.deed) || moves(&clause.deed))
    };
    draft.on_disk = deeds_on_disk(effects.iter().filter(|effect| !is_told(effect)));
}
