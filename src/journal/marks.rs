//! Tells which runs have lost records. SQLite drops a torn end of its log without a word.
//!
//! A file beside the journal holds eight bytes for each run id: the journal's newest sequence number when that run
//! was last written. It follows the commit, so a write that a crash cut short, and nobody heard of, is no loss.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::run::{RunId, Sequence};

/// Does without its file if that cannot be had: a full disk is no reason not to start.
pub struct Marks(Option<File>);

impl Marks {
    /// Also gives the runs whose mark lies past the journal's newest record, once.
    pub fn open(journal: &Path, newest: Sequence) -> (Self, Vec<RunId>) {
        let path = journal.with_extension("marks");
        let bytes = fs::read(&path).unwrap_or_default();
        let marked = (0..).map(RunId).zip(bytes.as_chunks().0);
        let lost: Vec<_> = marked.filter(|(_, mark)| u64::from_le_bytes(**mark) > newest).map(|(run, _)| run).collect();
        let marks = Self(File::options().create(true).write(true).truncate(false).open(&path).ok());
        lost.iter().for_each(|&run| marks.set(run, 0));
        (marks, lost)
    }

    pub fn set(&self, run: RunId, newest: Sequence) {
        if let Some(file) = &self.0 {
            let _ = file.write_all_at(&newest.to_le_bytes(), run.0 * size_of::<Sequence>() as u64);
        }
    }
}
