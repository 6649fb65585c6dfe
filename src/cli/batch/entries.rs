//! Checking a whole batch file, and telling which of its entries have been started.

use std::collections::HashMap;
use std::path::Path;

use super::fields::{Fields, Flags};
use super::{order, source};
use crate::cli::session::Session;
use crate::cli::{github, output, run_flags};
use crate::problem::{Problem, ProblemKind, Result};
use crate::protocol::Command;
use crate::run::{Assignment, Run, Ticket, TicketKind};
use crate::text::count;

const MOST_ERRORS_SHOWN: usize = 20;

pub struct Entry {
    pub place: String,
    pub flags: Flags,
    pub assignment: Assignment,
    pub attempts: Option<usize>,
    pub shards: Option<usize>,
    /// The length of the longest chain of the file's entries that it starts after.
    pub depth: usize,
    ticket: Ticket,
    issue: Option<String>,
}

/// The runs of a project by their ticket's key.
pub struct Started<'a>(HashMap<&'a str, &'a Run>);

impl<'a> Started<'a> {
    pub fn among(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        Self(runs.into_iter().filter_map(|run| Some((run.assignment.ticket.as_ref()?.key.as_str(), run))).collect())
    }

    pub fn runs(&self, entry: &Entry) -> Vec<&'a Run> {
        // An entry that has not been checked yet may ask for any number.
        let keys = (1..=entry.attempts.unwrap_or(1)).map(|number| entry.ticket.of_attempt(number).key);
        keys.map_while(|key| self.0.get(key.as_str()).copied()).collect()
    }

    pub fn has_all_of(&self, entry: &Entry) -> bool {
        self.runs(entry).len() == entry.attempts.unwrap_or(1).max(1)
    }
}

/// The entries that can be read, and what is wrong with the others.
pub struct Checked {
    pub entries: Vec<Entry>,
    file: String,
    /// With each row's position in the file.
    problems: Vec<(usize, Problem)>,
    positions: Vec<usize>,
}

impl Checked {
    pub fn read(path: &Path) -> Result<Self> {
        let (fields, file) = (Fields::of_run(), path.display().to_string());
        let place = path.canonicalize().map_or(file.clone(), |path| path.display().to_string());
        let mut checked = Self { entries: Vec::new(), file, problems: Vec::new(), positions: Vec::new() };
        let mut seen = HashMap::new();
        let rows = source::read(path, &fields)?;
        order::check_size(&rows, &fields).map_err(|problem| problem.during(&checked.file))?;
        for (position, row) in rows.into_iter().enumerate() {
            let entry = row.values.and_then(|values| {
                let flags = fields.flags(&values)?;
                let arguments = fields.parse(&flags, path.parent().unwrap_or(path))?;
                let ticket =
                    Ticket { kind: TicketKind::Batch, key: key(&flags, &row.place, &mut seen)?, place: place.clone() };
                let (attempts, shards, issue) = (arguments.attempts, arguments.shards, arguments.issue.clone());
                let assignment = Assignment { ticket: Some(ticket.clone()), ..run_flags::assignment(arguments)? };
                Ok(Entry { place: row.place.clone(), flags, assignment, attempts, shards, depth: 0, ticket, issue })
            });
            match entry {
                Ok(entry) => {
                    checked.entries.push(entry);
                    checked.positions.push(position);
                }
                Err(problem) => checked.problems.push((position, problem.during(&row.place))),
            }
        }
        Ok(checked)
    }

    /// Has the supervisor check each entry that is still to be started, and reads their issues.
    pub async fn against(mut self, session: &mut Session, project: &Path, runs: &[Run]) -> Result<Vec<Entry>> {
        let started = Started::among(runs);
        let order = order::depths(&self.entries.iter().map(|entry| &entry.assignment).collect::<Vec<_>>(), runs);
        let (unreadable, mut is_cut_short) = (self.problems.len(), false);
        for ((entry, &position), depth) in self.entries.iter_mut().zip(&self.positions).zip(order) {
            // No later error would be shown, and each check takes a call.
            is_cut_short = self.problems.len() - unreadable > MOST_ERRORS_SHOWN;
            if is_cut_short {
                break;
            }
            match depth {
                Ok(depth) => entry.depth = depth,
                Err(problem) => self.problems.push((position, problem.during(&entry.place))),
            }
            entry.assignment.project = project.to_owned();
            entry.assignment.subfolder = crate::protocol::current_subfolder(project);
            if let Err(problem) = check(session, entry, &started, runs).await {
                self.problems.push((position, problem.during(&entry.place)));
            }
        }
        let (file, mut problems) = (self.file, self.problems);
        if problems.is_empty() {
            return Ok(self.entries);
        }
        problems.sort_by_key(|(position, _)| *position);
        let is_usage = problems.iter().all(|(_, problem)| problem.is(ProblemKind::Usage));
        let kind = if is_usage { ProblemKind::Usage } else { ProblemKind::Other };
        let bound = if is_cut_short { "at least " } else { "" };
        let cause = format!("{file} has {bound}{}, so nothing was started", count(problems.len(), "error"));
        for (_, problem) in problems.into_iter().take(MOST_ERRORS_SHOWN) {
            output::note(&format!("{file}, {}", problem.to_string().replace('\n', "\n  ")));
        }
        Err(Problem::new(cause, "Correct the file, then run the batch again.").of_kind(kind))
    }
}

/// An entry is known by its name, or else by its fields and how many equal ones precede it; never by its row.
fn key(flags: &Flags, place: &str, seen: &mut HashMap<String, Vec<String>>) -> Result<String> {
    let fields: Vec<_> = flags.iter().filter(|(name, _)| *name != "attempts").collect();
    let name = flags.get("name").and_then(|names| names.first());
    let stem = match name {
        Some(name) => format!("batch-name-{name}"),
        None => format!("batch-{}", &blake3::hash(serde_json::json!(fields).to_string().as_bytes()).to_hex()[..32]),
    };
    let equals = seen.entry(stem.clone()).or_default();
    equals.push(place.to_owned());
    match name {
        Some(name) if equals.len() > 1 => {
            Err(Problem::usage(format!("{} has the name `{name}` too", equals[0]), "Give each entry its own name."))
        }
        Some(_) => Ok(stem),
        None => Ok(format!("{stem}-{}", equals.len())),
    }
}

async fn check(session: &mut Session, entry: &mut Entry, started: &Started<'_>, runs: &[Run]) -> Result<()> {
    let name = entry.assignment.name.clone();
    let taken = || Problem::new(format!("this project already has a run named `{name}`"), "Choose another name.");
    if let Some(run) = started.runs(entry).first() {
        let has_other_task = entry.issue.is_none() && run.assignment.task != entry.assignment.task;
        if has_other_task && run.assignment.ticket.as_ref().is_some_and(|ticket| ticket.place != entry.ticket.place) {
            return Err(taken());
        } else if has_other_task {
            let remedy = "To start the new task, give the entry another name.";
            let cause = format!("{}: the task has changed since {} was started with it", entry.place, run.name());
            output::complain("warning", &Problem::new(cause, remedy));
        }
    } else if !name.is_empty() && runs.iter().any(|run| claims(entry, run.name())) {
        return Err(taken());
    }
    if started.has_all_of(entry) {
        return Ok(());
    }
    if let Some(address) = &entry.issue {
        github::take_issue(session, address, &mut entry.assignment).await?;
    }
    // Its parents in this file do not exist yet.
    let mut assignment = Box::new(entry.assignment.clone());
    assignment.after.retain(|parent| runs.iter().any(|run| run.name() == parent));
    session
        .client
        .call(Command::Rehearse { assignment, attempts: entry.attempts, shards: entry.shards })
        .await
        .map(drop)
}

/// Whether the entry needs this name for a run of its own.
fn claims(entry: &Entry, name: &str) -> bool {
    let own = &entry.assignment.name;
    let is_numbered =
        name.rsplit_once('-').is_some_and(|(stem, number)| stem == own && number.parse::<usize>().is_ok());
    (is_numbered && entry.attempts.or(entry.shards).is_some()) || (name == own && entry.attempts.is_none())
}
