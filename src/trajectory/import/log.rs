//! One file's records, with a look at the next one.

use std::path::Path;

use serde_json::Value;

use super::json;
use super::records::Records;
use super::source::Source;
use crate::problem::{Problem, Result};
use crate::run::Timestamp;
use crate::text::{count, name_some, size};

/// One JSON value is held in memory whole.
const LARGEST_RECORD: usize = 128 << 20;
/// Small, since each subagent's log holds one while it waits for its turn.
const PIECE: usize = 16 << 10;

pub struct Log {
    source: Source,
    records: Records,
    next: Option<Value>,
    /// The time of the next record, or else of the last that had one.
    clock: Option<Timestamp>,
    is_followed: bool,
    /// All that the file holds for now has been read into `records`.
    is_at_end: bool,
}

impl Log {
    pub fn open(path: &Path, is_followed: bool) -> Result<Self> {
        let source = Source::open(path)?;
        Ok(Self { source, records: Records::new(), next: None, clock: None, is_followed, is_at_end: false })
    }

    pub fn first_record(path: &Path) -> Option<Value> {
        let mut log = Self::open(path, false).ok()?;
        while log.is_due() {
            log.fill().ok()?;
        }
        log.next
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    /// Whether [`Self::fill`] has something to do.
    pub fn is_due(&self) -> bool {
        self.next.is_none() && !self.is_at_end
    }

    /// Reads one piece, and gives its length.
    pub fn fill(&mut self) -> Result<usize> {
        // Doubling keeps a large document from being parsed more than a few times.
        let bytes = self.source.read(self.records.waiting().max(PIECE))?;
        self.records.push(&bytes);
        self.is_at_end = bytes.is_empty();
        // A followed file that has not grown has nothing new to parse.
        if !(self.is_at_end && self.is_followed) {
            self.take();
        }
        if self.next.is_none() && self.records.waiting() > LARGEST_RECORD {
            let (name, limit) = (self.path().display(), size(LARGEST_RECORD as u64));
            let cause = format!("{name} holds a JSON value of more than {limit}");
            return Err(Problem::new(cause, "Split it, or leave out its largest outputs."));
        }
        Ok(bytes.len())
    }

    pub fn peek(&self) -> Option<(&Value, Option<Timestamp>)> {
        Some((self.next.as_ref()?, self.clock))
    }

    pub fn take(&mut self) -> Option<Value> {
        let following = self.records.next(self.is_at_end && !self.is_followed);
        self.clock = following.as_ref().and_then(|record| json::time(&record["timestamp"])).or(self.clock);
        std::mem::replace(&mut self.next, following)
    }

    /// The file may have grown.
    pub fn wake(&mut self) {
        self.is_at_end = false;
    }

    pub fn close(&mut self) {
        self.source.close();
    }

    pub fn is_rewritten(&self) -> bool {
        self.source.is_rewritten()
    }

    pub fn damaged_records(&self) -> usize {
        self.records.damaged.len()
    }

    /// What of the file could not be read.
    pub fn notes(&self) -> Vec<String> {
        let Records { damaged, cut_off, .. } = &self.records;
        let total = count(damaged.len(), "unreadable record");
        let notes = [
            damaged.first().map(|_| format!("skipped {total}, not valid JSON, at line {}", name_some(damaged, 5))),
            self.depth_fault(),
            cut_off.map(|line| format!("the record at line {line} is cut off; all before the cut was read")),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Why a file gave no record at all.
    pub fn fault(&self) -> String {
        match (self.records.damaged.first(), self.records.cut_off) {
            _ if let Some(fault) = self.depth_fault() => format!("cannot be imported: {fault}"),
            (Some(line), _) => format!("cannot be imported: what begins at line {line} is not a valid JSON object"),
            (_, Some(line)) => format!("is cut off in its first record, at line {line}"),
            _ => "holds no records".to_owned(),
        }
    }

    fn depth_fault(&self) -> Option<String> {
        self.records.too_deep.map(|line| format!("the record at line {line} is {}", crate::limits::json_too_deep()))
    }
}
