//! Turning changed files into rows to draw, on a thread of its own.

mod highlight;
mod layout;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, mpsc};

use tokio::sync::mpsc::UnboundedSender;

use super::theme::Role;
use super::update::Message;
use crate::run::ReviewFile;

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
    pub syntax: Vec<(Range<usize>, Role)>,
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

/// Each job gives a plain document at once and a highlighted one after. A newer job for a slot replaces a waiting one.
pub fn start_worker(messages: UnboundedSender<Message>) -> mpsc::Sender<Job> {
    let (jobs, queue) = mpsc::channel::<Job>();
    std::thread::spawn(move || {
        let mut highlighter = None;
        // Keyed so that all plain documents come before any highlighting.
        let mut waiting: BTreeMap<(bool, Slot), Job> = BTreeMap::new();
        loop {
            let first = if waiting.is_empty() { queue.recv().ok() } else { None };
            for mut job in first.into_iter().chain(queue.try_iter()) {
                if job.slot == Slot::Card {
                    job.files = Arc::new(job.files.iter().map(|file| ReviewFile::new(file.change.clone())).collect());
                }
                waiting.extend([((false, job.slot), job.clone()), ((true, job.slot), job)]);
            }
            let Some(((is_highlighted, slot), job)) = waiting.pop_first() else { return };
            let highlighter = is_highlighted.then(|| &*highlighter.get_or_insert_with(highlight::Highlighter::new));
            let document = Arc::new(layout::lay_out(&job, highlighter));
            if messages.send(Message::LaidOut { slot, serial: job.serial, document }).is_err() {
                return;
            }
        }
    });
    jobs
}
