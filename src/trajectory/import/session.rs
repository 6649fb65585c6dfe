//! A log and those of its subagents, read as one in the order of their times.

use std::path::Path;

use super::entry::Entries;
use super::json::string;
use super::log::Log;
use super::reader::{Format, Reader, SubagentLog};
use crate::problem::Result;
use crate::run::Timestamp;
use crate::text::{count, visible};

/// How often a followed log is read to its end before a subagent whose start it lacks is shown without one.
const PATIENCE: usize = 25;
const MOST_NOTES: usize = 10;

pub struct Session {
    formats: &'static [Format],
    reader: Option<(&'static Format, Box<dyn Reader>)>,
    main: Log,
    subagents: Vec<Subagent>,
    /// Why logs of subagents had to be given up.
    failures: Vec<String>,
    mode: Mode,
    /// Everything was read when it was last tried.
    is_drained: bool,
    bytes_read: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Whole,
    Follow,
    /// Without its subagents.
    Preview,
}

struct Subagent {
    id: String,
    log: Log,
    /// The call that started it has been read, or is no longer waited for.
    has_begun: bool,
    rounds_waited: usize,
}

impl Session {
    pub fn open(file: &Path, formats: &'static [Format], mode: Mode) -> Result<Self> {
        let main = Log::open(file, mode == Mode::Follow)?;
        let (subagents, failures) = Default::default();
        Ok(Self { formats, reader: None, main, subagents, failures, mode, is_drained: false, bytes_read: 0 })
    }

    pub fn main(&self) -> &Log {
        &self.main
    }

    pub fn format(&self) -> Option<&'static Format> {
        self.reader.as_ref().map(|(format, _)| *format)
    }

    pub fn bytes_read(&self) -> usize {
        self.bytes_read
    }

    /// Reads one record, or one piece of a file. False when there is nothing for now.
    pub fn advance(&mut self, entries: &mut Entries) -> Result<bool> {
        if std::mem::take(&mut self.is_drained) && self.mode == Mode::Follow {
            self.add_subagents(true);
            self.main.wake();
            self.subagents.iter_mut().for_each(|subagent| subagent.log.wake());
        }
        if self.main.is_due() {
            self.bytes_read += self.main.fill()?;
        } else if let Some(index) = self.subagents.iter().position(|subagent| subagent.log.is_due()) {
            self.fill_subagent(index);
        } else if let Some((index, (_, reader))) = self.next_subagent().zip(self.reader.as_mut()) {
            let Subagent { id, log, .. } = &mut self.subagents[index];
            if let Some(record) = log.take() {
                reader.read_subagent(id, &record, entries);
            }
            self.add_subagents(false);
        } else if let Some(record) = self.main.take() {
            if self.reader.is_none() {
                let format = self.formats.iter().find(|format| (format.fits)(&record));
                self.reader = format.map(|format| (format, (format.reader)()));
            }
            entries.parent = None;
            match &mut self.reader {
                Some((_, reader)) => reader.read(&record, entries),
                None => entries.unknown(string(&record["type"])),
            }
            self.add_subagents(false);
        } else {
            self.is_drained = !self.stop_waiting();
        }
        Ok(!self.is_drained)
    }

    fn add_subagents(&mut self, may_have_grown: bool) {
        let Some((_, reader)) = self.reader.as_mut().filter(|_| self.mode != Mode::Preview) else { return };
        for SubagentLog { id, path } in reader.find_subagents(self.main.path(), may_have_grown) {
            match Log::open(&path, self.mode == Mode::Follow) {
                Ok(mut log) => {
                    log.close();
                    self.subagents.push(Subagent { id, log, has_begun: false, rounds_waited: 0 });
                }
                Err(problem) => self.failures.push(problem.cause),
            }
        }
    }

    /// A fault in a subagent's log costs only the rest of that log.
    fn fill_subagent(&mut self, index: usize) {
        let log = &mut self.subagents[index].log;
        match log.fill() {
            Ok(length) => {
                log.close();
                self.bytes_read += length;
            }
            Err(problem) => {
                self.subagents.remove(index);
                self.failures.push(problem.cause);
            }
        }
    }

    /// The one whose next record is the earliest, unless the main log's is as early.
    fn next_subagent(&mut self) -> Option<usize> {
        let (_, reader) = self.reader.as_mut()?;
        let (mut earliest, mut chosen) = (self.main.peek().map(|(_, time)| time.unwrap_or(0)), None);
        for (index, subagent) in self.subagents.iter_mut().enumerate() {
            let Some((record, time)) = subagent.log.peek() else { continue };
            let time = time.unwrap_or(Timestamp::MAX);
            if earliest.is_none_or(|earliest| time < earliest) {
                subagent.has_begun = subagent.has_begun || reader.can_place(&subagent.id, record);
                if subagent.has_begun {
                    (earliest, chosen) = (Some(time), Some(index));
                }
            }
        }
        chosen
    }

    /// When all else has been read, lets the oldest subagent begin that no call is known to have started.
    fn stop_waiting(&mut self) -> bool {
        let mut waiting: Vec<_> = self.subagents.iter_mut().filter(|it| it.log.peek().is_some()).collect();
        waiting.iter_mut().for_each(|subagent| subagent.rounds_waited += 1);
        let overdue = waiting.into_iter().filter(|it| self.mode != Mode::Follow || it.rounds_waited > PATIENCE);
        let oldest = overdue.min_by_key(|subagent| subagent.log.peek().map(|(_, time)| time));
        oldest.map(|subagent| subagent.has_begun = true).is_some()
    }

    /// What of the files could not be read.
    pub fn notes(&self) -> Vec<String> {
        let failures = self.failures.iter().map(|cause| format!("steps of a subagent are missing: {cause}"));
        let faults = self.subagents.iter().flat_map(|Subagent { log, .. }| {
            let name = log.path().file_name().unwrap_or_default().to_string_lossy();
            log.notes().into_iter().map(move |note| format!("in {name}, {note}"))
        });
        let mut notes: Vec<_> = failures.chain(faults).map(|note| visible(&note)).collect();
        if notes.len() > MOST_NOTES {
            let rest = notes.drain(MOST_NOTES..).count();
            notes.push(format!("the logs of subagents have {}", count(rest, "more fault")));
        }
        [self.main.notes(), notes].concat()
    }
}
