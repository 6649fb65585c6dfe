//! Reads a log piece by piece: bytes, then records, then entries, then events.

mod atif;
mod builder;
mod claude;
mod codex;
mod codex_exec;
mod entry;
mod files;
mod json;
mod mini_swe_agent;
mod openhands;
mod openhands_sdk;
mod records;
mod source;
mod swe_agent;
#[cfg(test)]
mod tests;
mod tools;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::problem::{Problem, Result};
use crate::run::{Event, Origin};
use crate::text::{count, name_some, one_line, size};
use builder::Builder;
use entry::{Entries, Entry};
use records::Records;
use source::Source;

/// One JSON value is held in memory whole.
const LARGEST_RECORD: usize = 128 << 20;
/// A file is given up when so many of its first records fit no format.
const MOST_STRANGERS: usize = 1000;

struct Format {
    name: &'static str,
    /// Unless the file names one.
    agent: &'static str,
    fits: fn(&Value) -> bool,
    reader: fn() -> Box<dyn Reader>,
}

trait Reader: Send {
    fn read(&mut self, record: &Value, entries: &mut Entries);
}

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

/// What is new about one of the file's runs.
pub struct Update {
    /// Which run, from 0. Each is over before the next begins.
    pub index: usize,
    pub instance: Option<String>,
    pub task: Option<String>,
    pub events: Vec<Event>,
}

pub struct Importer {
    source: Source,
    records: Records,
    reader: Option<(&'static Format, Box<dyn Reader>)>,
    entries: Entries,
    builder: Builder,
    index: usize,
    finished: Vec<Update>,
    unknown: BTreeMap<String, usize>,
    strays: usize,
    /// For a file that is followed: a hash of each entry that made a step, and how many of them have been read
    /// since the file last began again. Some agents rewrite their whole file after each step.
    seen: Option<(Vec<blake3::Hash>, usize)>,
}

impl Importer {
    pub fn open(file: &Path, follow: bool) -> Result<Self> {
        Ok(Self {
            source: Source::open(file)?,
            records: Records::new(),
            reader: None,
            entries: Entries::default(),
            builder: Builder::new(Origin { file: file.to_owned(), following: true, ..Origin::default() }),
            index: 0,
            finished: Vec::new(),
            unknown: BTreeMap::new(),
            strays: 0,
            seen: follow.then(Default::default),
        })
    }

    /// The agent and the task of a log, if it was written in this folder or below it.
    pub(super) fn preview(file: &Path, project: &Path) -> Option<(String, String)> {
        let mut importer = Self::open(file, false).ok()?;
        let is_here = |builder: &Builder| builder.folder.as_ref().map(|folder| Path::new(folder).starts_with(project));
        while importer.builder.task.is_none() && is_here(&importer.builder) != Some(false) && importer.advance().ok()? {
        }
        is_here(&importer.builder)?.then_some((importer.builder.agent, importer.builder.task?))
    }

    /// Reads another piece of the file. False when there is none for now.
    pub fn advance(&mut self) -> Result<bool> {
        if let Some((_, position)) = &mut self.seen
            && self.source.reopen_if_rewritten()
        {
            (*position, self.records, self.reader, self.entries) = (0, Records::new(), None, Entries::default());
        }
        // Doubling keeps a large document from being parsed more than a few times.
        let bytes = self.source.read(self.records.waiting())?;
        if bytes.is_empty() {
            return Ok(false);
        }
        self.records.push(&bytes);
        self.read_records(false);
        if self.records.waiting() > LARGEST_RECORD {
            let cause = format!("{} holds a JSON value of more than {}", self.name(), size(LARGEST_RECORD as u64));
            return Err(Problem::new(cause, "Split it, or leave out its largest outputs."));
        }
        if self.reader.is_none() && self.strangers() > MOST_STRANGERS {
            return Err(self.unsupported());
        }
        Ok(true)
    }

    fn strangers(&self) -> usize {
        self.unknown.values().sum::<usize>() + self.records.damaged.len()
    }

    fn read_records(&mut self, has_ended: bool) {
        while let Some(record) = self.records.next(has_ended) {
            if self.reader.is_none() {
                let format = FORMATS.iter().find(|format| (format.fits)(&record));
                self.reader = format.map(|format| (format, (format.reader)()));
                self.name_format();
            }
            match &mut self.reader {
                Some((_, reader)) => reader.read(&record, &mut self.entries),
                None => self.entries.unknown(json::string(&record["type"])),
            }
            for (at, entry) in std::mem::take(&mut self.entries.list) {
                match entry {
                    Entry::Unknown(kind) => *self.unknown.entry(one_line(&kind, 60)).or_default() += 1,
                    _ if self.was_seen(&entry) => {}
                    Entry::Begin if !self.builder.is_empty() => self.begin_run(),
                    entry => self.builder.add(at, entry),
                }
            }
        }
    }

    fn name_format(&mut self) {
        if let Some((format, _)) = &self.reader {
            (self.builder.origin.format, self.builder.agent) = (format.name.to_owned(), format.agent.to_owned());
        }
    }

    fn was_seen(&mut self, entry: &Entry) -> bool {
        let Some((hashes, position)) = self.seen.as_mut().filter(|_| !matches!(entry, Entry::Fact(_))) else {
            return false;
        };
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
        self.finished.push(self.builder.take(self.index, false));
        self.index += 1;
        self.strays += self.builder.strays;
        self.builder = Builder::new(Origin { file: self.source.path.clone(), following: true, ..Origin::default() });
        self.name_format();
    }

    /// The file has ended for good.
    pub fn finish(&mut self) -> Result<()> {
        self.read_records(true);
        self.builder.finish();
        match self.reader {
            None => Err(self.unsupported()),
            Some((format, _))
                if self.index == 0 && self.builder.is_empty() && self.builder.origin.outcome.is_none() =>
            {
                let cause = format!("{} is in the format {}, but holds no task and no step", self.name(), format.name);
                Err(Problem::new(cause, "If the agent is still writing it, add --follow."))
            }
            Some(_) => Ok(()),
        }
    }

    /// Before a file is followed: it may be empty so far, but not something else.
    pub fn check_format(&self) -> Result<()> {
        if self.reader.is_none() && self.strangers() > 0 { Err(self.unsupported()) } else { Ok(()) }
    }

    /// What is new. A run that is still empty is held back, unless it is the first and `even_if_empty`.
    pub fn take(&mut self, even_if_empty: bool) -> Vec<Update> {
        let is_due = !self.builder.is_empty() || (even_if_empty && self.index == 0);
        self.builder.origin.notes = self.notes();
        let current = is_due.then(|| self.builder.take(self.index, self.seen.is_some()));
        self.finished.drain(..).chain(current).filter(|update| !update.events.is_empty()).collect()
    }

    /// One run is over, and the next has nothing in it yet.
    pub fn is_between_runs(&self) -> bool {
        self.index > 0 && self.builder.is_empty()
    }

    /// What of the file is not in its runs.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.unknown.is_empty() {
            let kinds: Vec<_> = self.unknown.iter().map(|(kind, number)| format!("{kind} ({number})")).collect();
            let total = count(self.unknown.values().sum(), "unknown record");
            notes.push(format!("skipped {total}: {}", name_some(&kinds, 10)));
        }
        if let damaged @ [_, ..] = &self.records.damaged[..] {
            let total = count(damaged.len(), "unreadable record");
            notes.push(format!("skipped {total}, not valid JSON, at line {}", name_some(damaged, 5)));
        }
        notes.extend(self.depth_fault());
        if let strays @ 1.. = self.strays + self.builder.strays {
            notes.push(format!("skipped {} whose call is not in the file", count(strays, "result")));
        }
        notes.extend(
            self.records
                .cut_off
                .map(|line| format!("the record at line {line} is cut off; all before the cut was read")),
        );
        notes
    }

    fn depth_fault(&self) -> Option<String> {
        self.records.too_deep.map(|line| format!("the record at line {line} is {}", crate::limits::json_too_deep()))
    }

    fn name(&self) -> std::path::Display<'_> {
        self.source.path.display()
    }

    fn unsupported(&self) -> Problem {
        let fault = match (self.records.damaged.first(), self.records.cut_off) {
            _ if !self.unknown.is_empty() => "is JSON, but in no format that can be imported".to_owned(),
            _ if let Some(fault) = self.depth_fault() => format!("cannot be imported: {fault}"),
            (Some(line), _) => format!("cannot be imported: what begins at line {line} is not a valid JSON object"),
            (_, Some(line)) => format!("is cut off in its first record, at line {line}"),
            _ => "holds no records".to_owned(),
        };
        Problem::new(
            format!("{} {fault}", self.name()),
            "The supported formats are SWE-agent (.traj), mini-swe-agent (.traj.json), OpenHands (events or \
             output.jsonl), Claude Code and Codex logs (.jsonl), and ATIF.",
        )
    }
}
