//! Turning changed files into rows to draw.

mod highlight;
mod layout;

use std::ops::Range;
use std::sync::Arc;

use crate::run::ReviewFile;
pub use highlight::{Highlighter, Spans};
pub use layout::lay_out;

/// The places on the screen that show a diff.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Card,
    Step,
    Changes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub context: usize,
    pub side_by_side: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { context: crate::run::HUNK_CONTEXT, side_by_side: false }
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub slot: Slot,
    /// Tells this job's document from that of an earlier one.
    pub serial: u64,
    pub files: Arc<Vec<ReviewFile>>,
    pub options: Options,
}

#[derive(Debug, Default)]
pub struct Document {
    pub files: Arc<Vec<ReviewFile>>,
    /// Lines added and removed in each file.
    pub counts: Vec<(usize, usize)>,
    pub rows: Vec<Row>,
}

#[derive(Debug)]
pub struct Row {
    pub file: usize,
    pub hunk: Option<usize>,
    pub content: RowContent,
}

#[derive(Debug)]
pub enum RowContent {
    File,
    Hunk,
    Note(String),
    Line(DiffLine),
    Pair(Option<DiffLine>, Option<DiffLine>),
}

#[derive(Clone, Debug)]
pub struct DiffLine {
    /// Both count from 1. A line that has both is unchanged.
    pub old: Option<usize>,
    pub new: Option<usize>,
    /// Safe to print.
    pub text: String,
    pub syntax: Spans,
    pub emphasis: Vec<Range<usize>>,
}

impl Row {
    /// The line that a comment or an editor would be about.
    pub fn line(&self) -> Option<&DiffLine> {
        match &self.content {
            RowContent::Line(line) => Some(line),
            RowContent::Pair(old, new) => new.as_ref().or(old.as_ref()),
            _ => None,
        }
    }
}
