//! Saves a folder as a tree of raw bytes, modes and links, doing again only what the last scan cannot vouch for.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::coverage::{Index, Known};
use super::memory::{Folder, ScanNotes};
use super::stamps::{Stamps, Written};
use super::status::Status;
use super::threads::in_parallel;
use super::tree::Node;
use super::walk::{Place, Reach, ScanRules, Walk};
use super::watch::Listener;
use crate::problem::Result;
use crate::run::{FilePath, ObjectId};

#[derive(Default)]
pub struct Scanner {
    memory: Folder,
    listener: Listener,
    base: Option<(ObjectId, Known)>,
    store_generation: u64,
    /// Those of the last scan. Absent if it failed, which leaves the memory half updated.
    terms: Option<Terms>,
    last_full_scan: Option<Instant>,
    start: Start,
    /// The time of the record that it has believed, until it has seen that the files' saved copies are still whole.
    unaudited_since: Option<SystemTime>,
}

/// What the first scan builds on.
enum Start {
    Record { made: SystemTime },
    Written(Written),
    Over,
}

impl Default for Start {
    fn default() -> Self {
        Self::Record { made: SystemTime::now() }
    }
}

/// Besides the files, all that a scan's result depends on.
#[derive(PartialEq, Eq)]
struct Terms {
    top: PathBuf,
    limits: [u64; 2],
    base: Option<ObjectId>,
    place: Place,
}

fn load_base(rules: &ScanRules<'_>) -> Result<Option<(ObjectId, Known)>> {
    rules.base.map(|id| in_parallel(|| Ok((id, Known::of_tree(rules.store, id)?)))).transpose()
}

impl Scanner {
    /// The first scan need not read these files.
    pub fn knowing(written: Written, store_generation: u64) -> Self {
        Self { start: Start::Written(written), store_generation, ..Self::default() }
    }

    /// How many paths it remembers.
    pub fn size(&self) -> usize {
        self.memory.size()
    }

    /// What the last scan found to be ignored, or could not look into.
    pub fn hidden(&self) -> Vec<(FilePath, Node)> {
        let mut hidden = Vec::new();
        self.memory.gather_hidden(&FilePath::default(), &mut hidden);
        hidden
    }

    pub fn is_due_for_full_scan(&self, after: Duration) -> bool {
        self.last_full_scan.is_none_or(|last| last.elapsed() >= after)
    }

    /// Reads the record, and meanwhile the index and the base, which the walk would have to wait for in turn.
    fn recall(&mut self, top: &Path, record: &Path, rules: &ScanRules<'_>) -> Result<Stamps> {
        let pointer = Status::within(rustix::fs::CWD, top.join(".git").as_os_str().as_bytes()).ok();
        let index = || Index::refresh(&mut self.memory.index, pointer, rules.git, top, SystemTime::now());
        let rest = || rayon::join(|| Stamps::read(record), || load_base(rules));
        let (_, (stamps, base)) = in_parallel(|| Ok(rayon::join(index, rest)))?;
        (self.base, self.unaudited_since) = (base?, stamps.recorded());
        Ok(stamps)
    }

    pub fn scan(&mut self, top: &Path, rules: &ScanRules<'_>) -> Result<(ObjectId, ScanNotes)> {
        let (start, store_generation) = (std::mem::replace(&mut self.start, Start::Over), rules.store.generation());
        let is_same_store = self.store_generation == store_generation;
        if !is_same_store {
            *self = Self { store_generation, start: Start::Over, ..Self::default() };
        }
        let record = || rules.place.record(top, rules.store);
        let (stamps, quiet_until) = match start {
            Start::Record { made } => (self.recall(top, &record(), rules)?, Some(made)),
            Start::Written(written) if is_same_store => (written.into(), Some(SystemTime::now())),
            _ => (Stamps::default(), None),
        };
        if rules.base != self.base.as_ref().map(|(id, _)| *id) {
            self.base = load_base(rules)?;
        }
        let limits = [rules.limits.untracked_bytes, rules.limits.ignored_bytes];
        let terms = Terms { top: top.to_owned(), limits, base: rules.base, place: rules.place.clone() };
        let mut reach = match self.terms.take() {
            None => Reach::Rewatch,
            Some(earlier) if earlier != terms => Reach::Reclassify,
            _ if self.is_due_for_full_scan(rules.full_scan_after) => Reach::Everything,
            _ => Reach::Changed,
        };
        let tree = loop {
            let changed = self.listener.take();
            let walk = Walk::new(top, rules, &self.listener, &stamps);
            let tree = walk.top(reach, &changed, self.base.as_ref().map(|(_, known)| known), &mut self.memory)?;
            if reach != Reach::Changed {
                self.last_full_scan = Some(Instant::now());
            } else if walk.has_met_new_link() {
                // The file's other name had no event, though it may have been written through this one.
                reach = Reach::Everything;
                continue;
            }
            break tree;
        };
        self.terms = Some(terms);
        let audit = self.unaudited_since.take_if(|_| !rules.may_put_off_audit);
        let mut seen = Vec::new();
        if audit.is_some() || (quiet_until.is_some() && self.unaudited_since.is_none()) {
            self.memory.gather_stamps(&mut seen);
        }
        let saved =
            || seen.iter().filter(|(_, entry)| entry.node.is_covered()).filter_map(|(_, entry)| entry.node.blob());
        if audit.is_some_and(|since| !rules.store.has_kept(saved().collect(), since)) {
            // Reading every file again saves those whose copies are harmed.
            *self = Self { store_generation: rules.store.generation(), start: Start::Over, ..Self::default() };
            let _ = std::fs::remove_file(record());
            return self.scan(top, rules);
        }
        // A new record would vouch for copies that have not been looked at.
        if let Some(quiet_until) = quiet_until.filter(|_| self.unaudited_since.is_none()) {
            // No agent outlives its scanner. One that has started since may have a file mapped into memory, and
            // write to it again without changing its stamp.
            seen.retain(|(stamp, _)| stamp.changed() < quiet_until);
            stamps.update(&record(), &seen);
        }
        Ok((tree, self.memory.notes()))
    }
}
