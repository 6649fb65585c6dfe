//! Turning changed files into rows to draw.

mod highlight;
mod layout;
mod notebook;
mod outline;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use crate::run::{Finding, Review, ReviewFile, StepNumber};
pub use highlight::{Highlighter, Spans};
pub use outline::lay_out;

/// The places on the screen that show a diff.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Card,
    Step,
    Changes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub context: usize,
    pub side_by_side: bool,
    /// Only the hunks that this step had a hand in.
    pub step: Option<StepNumber>,
    /// By their summaries, which outlast a change of the files.
    pub open_folds: BTreeSet<String>,
    /// A search must find what is folded too.
    pub opens_all: bool,
}

impl Default for Options {
    fn default() -> Self {
        let context = crate::run::HUNK_CONTEXT;
        Self { context, side_by_side: false, step: None, open_folds: BTreeSet::new(), opens_all: false }
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub slot: Slot,
    /// Tells this job's document from that of an earlier one.
    pub serial: u64,
    pub files: Arc<Vec<ReviewFile>>,
    pub review: Arc<Review>,
    pub options: Options,
}

#[derive(Debug, Default)]
pub struct Document {
    pub files: Arc<Vec<ReviewFile>>,
    pub review: Arc<Review>,
    /// The rows that begin a file or a fold.
    pub headings: Vec<usize>,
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
    /// In the list at the top, or under its line.
    Finding {
        index: usize,
        is_listed: bool,
    },
    /// About the whole change: what was not checked, or the evidence.
    Aside {
        text: String,
        is_gap: bool,
    },
    /// It stands above the files that it holds whole, or for some lines of a file.
    Fold {
        index: usize,
        is_open: bool,
        is_heading: bool,
    },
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
    /// What differs from the line that it replaces or becomes, in order. An empty range marks where that has more.
    pub emphasis: Vec<Range<usize>>,
}

impl Document {
    pub fn finding(&self, row: &Row) -> Option<&Finding> {
        if let RowContent::Finding { index, .. } = row.content { self.review.findings.get(index) } else { None }
    }
}

impl Row {
    /// Whether it stands in the part of the document that belongs to its file.
    pub fn is_in_file(&self) -> bool {
        use RowContent::*;
        !matches!(self.content, Finding { is_listed: true, .. } | Aside { .. } | Fold { is_heading: true, .. })
    }

    /// The line that a comment or an editor would be about.
    pub fn line(&self) -> Option<&DiffLine> {
        match &self.content {
            RowContent::Line(line) => Some(line),
            RowContent::Pair(old, new) => new.as_ref().or(old.as_ref()),
            _ => None,
        }
    }
}
