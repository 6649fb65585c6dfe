//! Reads a log piece by piece: bytes, then records, then entries, then events.

mod atif;
mod branch;
mod builder;
mod call;
mod claude;
mod codex;
mod codex_exec;
mod entry;
mod files;
mod json;
mod log;
mod mini_swe_agent;
mod openhands;
mod openhands_sdk;
mod plan;
mod reader;
mod records;
mod session;
mod source;
mod swe_agent;
#[cfg(test)]
mod tests;
mod tools;
mod update;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use crate::problem::{Problem, Result};
use crate::run::Origin;
use crate::text::{count, name_some, one_line, printable};
use builder::Builder;
use entry::{Entries, Entry, Placed};
use reader::Format;
pub use reader::{children, log_name};
use session::{Mode, Session};
use source::Source;
pub use update::Update;

/// How much is read before what it holds is handed on.
const PIECE: usize = 256 << 10;
/// A file is given up when so many of its first records fit no format.
const MOST_STRANGERS: usize = 1000;

const FORMATS: &[Format] = &[
    atif::FORMAT,
    swe_agent::FORMAT,
    mini_swe_agent::FORMAT,
    openhands_sdk::FORMAT,
    openhands::FORMAT,
    claude::FORMAT,
    codex_exec::FORMAT,
    codex::FORMAT,
];

/// The whole of a log, unpacked.
/// Nothing if that is more than `limit`.
pub fn read_log(file: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
    let (mut source, mut bytes) = (Source::open(file)?, Vec::new());
    while let piece = source.read(PIECE)?
        && !piece.is_empty()
    {
        if bytes.len() + piece.len() > limit {
            return Ok(None);
        }
        bytes.extend(piece);
    }
    Ok(Some(bytes))
}

pub struct Importer {
    session: Session,
    entries: Entries,
    builder: Builder,
    index: usize,
    finished: Vec<Update>,
    /// For each type, how many records, and how many calls in them.
    unknown: BTreeMap<String, (usize, usize)>,
    /// What the runs that are over lack.
    earlier_notes: Vec<String>,
    /// For a file that is followed. Some agents rewrite their whole file after each step.
    seen: Option<HashMap<Option<String>, Seen>>,
}

/// Of the main agent or one subagent: a hash of each entry that made a step, and how many of them have been read
/// since the file last began again.
#[derive(Default)]
struct Seen {
    hashes: Vec<blake3::Hash>,
    position: usize,
}

impl Importer {
    pub fn open(file: &Path, follow: bool) -> Result<Self> {
        Source::check(file)?;
        if follow && source::is_compressed(file) {
            let cause = format!("{} is compressed, and nothing is added to such a log", file.display());
            return Err(Problem::usage(cause, "Import it without --follow."));
        }
        Self::open_as(file, if follow { Mode::Follow } else { Mode::Whole })
    }

    fn open_as(file: &Path, mode: Mode) -> Result<Self> {
        Ok(Self {
            session: Session::open(file, FORMATS, mode)?,
            entries: Entries::default(),
            builder: Builder::new(Origin { file: file.to_owned(), following: true, ..Origin::default() }),
            index: 0,
            finished: Vec::new(),
            unknown: BTreeMap::new(),
            earlier_notes: Vec::new(),
            seen: (mode == Mode::Follow).then(HashMap::new),
        })
    }

    /// The agent and the task of a log, if it was written in this folder or below it, and not by a subagent.
    pub(super) fn preview(file: &Path, project: &Path) -> Option<(String, String)> {
        let mut importer = Self::open_as(file, Mode::Preview).ok()?;
        let is_wanted = |builder: &Builder| {
            builder.folder.as_ref().map(|folder| Path::new(folder).starts_with(project) && !builder.is_delegated)
        };
        while importer.builder.task.is_none() && is_wanted(&importer.builder) != Some(false) && importer.step().ok()? {}
        is_wanted(&importer.builder)?.then_some((importer.builder.agent, importer.builder.task?))
    }

    /// Reads another piece of the file. False when there is none for now.
    pub fn advance(&mut self) -> Result<bool> {
        if let Some(seen) = &mut self.seen
            && self.session.main().is_rewritten()
            && let Ok(session) = Session::open(self.session.main().path(), FORMATS, Mode::Follow)
        {
            seen.values_mut().for_each(|seen| seen.position = 0);
            (self.session, self.entries) = (session, Entries::default());
        }
        let progress = |importer: &Self| (importer.session.bytes_read(), importer.builder.entries_added());
        let before = progress(self);
        while self.session.bytes_read() < before.0 + PIECE && self.step()? {}
        Ok(progress(self) != before)
    }

    fn step(&mut self) -> Result<bool> {
        let had_format = self.session.format().is_some();
        let has_more = self.session.advance(&mut self.entries)?;
        if !had_format {
            self.name_format();
        }
        for placed in std::mem::take(&mut self.entries.list) {
            match &placed.entry {
                Entry::Unknown(kind, calls) => {
                    let counts = self.unknown.entry(one_line(&printable(kind), 60)).or_default();
                    *counts = (counts.0 + 1, counts.1 + calls);
                }
                _ if self.was_seen(&placed) => {}
                Entry::Begin if !self.builder.is_empty() => self.begin_run(),
                _ => self.builder.add(placed),
            }
        }
        if self.session.format().is_none() && self.strangers() > MOST_STRANGERS {
            return Err(self.unsupported());
        }
        Ok(has_more)
    }

    fn strangers(&self) -> usize {
        self.unknown_records() + self.session.main().damaged_records()
    }

    fn unknown_records(&self) -> usize {
        self.unknown.values().map(|(records, _)| records).sum()
    }

    fn name_format(&mut self) {
        if let Some(format) = self.session.format() {
            (self.builder.origin.format, self.builder.agent) = (format.name.to_owned(), format.agent.to_owned());
        }
    }

    fn was_seen(&mut self, Placed { parent, entry, .. }: &Placed) -> bool {
        let Some(seen) = self.seen.as_mut().filter(|_| !matches!(entry, Entry::Fact(_))) else { return false };
        let Seen { hashes, position } = seen.entry(parent.clone()).or_default();
        let hash = blake3::hash(format!("{entry:?}").as_bytes());
        let is_known = hashes.get(*position) == Some(&hash);
        if !is_known {
            hashes.truncate(*position);
            hashes.push(hash);
        }
        *position += 1;
        is_known
    }

    fn begin_run(&mut self) {
        self.builder.finish();
        self.builder.origin.notes = self.builder.notes();
        self.finished.push(self.builder.take(self.index, false));
        self.index += 1;
        let run = self.index;
        self.earlier_notes.extend(self.builder.notes().iter().map(|note| format!("in run {run} of the file, {note}")));
        let file = self.session.main().path().to_owned();
        self.builder = Builder::new(Origin { file, following: true, ..Origin::default() });
        self.name_format();
    }

    /// The file has ended for good.
    pub fn finish(&mut self) -> Result<()> {
        while self.step()? {}
        self.builder.finish();
        match self.session.format() {
            None => Err(self.unsupported()),
            Some(format) if self.index == 0 && self.builder.is_empty() && self.builder.origin.outcome.is_none() => {
                let cause = format!("{} is in the format {}, but holds no task and no step", self.name(), format.name);
                Err(Problem::new(cause, "If the agent is still writing it, add --follow."))
            }
            Some(_) => Ok(()),
        }
    }

    /// Before a file is followed: it may be empty so far, but not something else.
    pub fn check_format(&self) -> Result<()> {
        if self.session.format().is_none() && self.strangers() > 0 { Err(self.unsupported()) } else { Ok(()) }
    }

    /// What is new. A run that is still empty is held back, unless it is the first and `even_if_empty`.
    pub fn take(&mut self, even_if_empty: bool) -> Vec<Update> {
        let is_due = !self.builder.is_empty() || (even_if_empty && self.index == 0);
        self.builder.origin.notes = self.notes();
        let current = is_due.then(|| self.builder.take(self.index, self.seen.is_some()));
        self.finished.drain(..).chain(current).filter(|update| !update.events.is_empty()).collect()
    }

    /// Where the agent worked, if the file says.
    pub fn folder(&self) -> Option<&Path> {
        self.builder.folder.as_deref().map(Path::new)
    }

    /// One run is over, and the next has nothing in it yet.
    pub fn is_between_runs(&self) -> bool {
        self.index > 0 && self.builder.is_empty()
    }

    /// What of the file is not in its runs.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.unknown.is_empty() {
            let describe = |(kind, (records, calls)): (&String, &(usize, usize))| match calls {
                0 => format!("{kind} ({records})"),
                _ => format!("{kind} ({records}, with {})", count(*calls, "tool call")),
            };
            // Only some are named, and those with calls matter most.
            let mut kinds: Vec<_> = self.unknown.iter().collect();
            kinds.sort_by_key(|(_, (_, calls))| *calls == 0);
            let kinds: Vec<_> = kinds.into_iter().map(describe).collect();
            notes.push(format!(
                "skipped {}: {}",
                count(self.unknown_records(), "unknown record"),
                name_some(&kinds, 10)
            ));
        }
        [notes, self.session.notes(), self.earlier_notes.clone(), self.builder.notes()].concat()
    }

    fn name(&self) -> std::path::Display<'_> {
        self.session.main().path().display()
    }

    fn unsupported(&self) -> Problem {
        let fault = match self.unknown.is_empty() {
            true => self.session.main().fault(),
            false => "is JSON, but in no format that can be imported".to_owned(),
        };
        Problem::new(
            format!("{} {fault}", self.name()),
            "The supported formats are SWE-agent (.traj), mini-swe-agent (.traj.json), OpenHands (events or \
             output.jsonl), Claude Code and Codex logs (.jsonl or .jsonl.zst), and ATIF.",
        )
    }
}
