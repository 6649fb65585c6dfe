//! What each pane has loaded, and where the user is in it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::run::{
    CheckpointId, Evidence, Extent, Feed, FeedEntry, Finding, Pick, RequestId, Review, ReviewFile, RunId, Step,
    StepKind, StepNumber, StepStatus, Timestamp,
};
use crate::tui::diff::{Document, Options, Row};
use crate::tui::scroll::Scroll;

/// A window on the selected run's steps, with no gaps in it.
#[derive(Default)]
pub struct FeedPane {
    pub steps: Feed,
    pub is_loaded: bool,
    /// Whether the window ends before the newest step, because the user is far back.
    pub lacks_end: bool,
    /// The serial of the page that was asked for.
    pub awaited: Option<u64>,
    /// Without one, the feed follows its end.
    pub cursor: Option<StepNumber>,
    pub top: Cell<StepNumber>,
    pub detail_scroll: Scroll,
    /// The last step that the user had seen when they came to this run.
    pub seen: StepNumber,
    pub opened: Timestamp,
    /// The subagents that the user has folded or unfolded.
    pub folds: BTreeMap<StepNumber, bool>,
}

impl FeedPane {
    /// Unless the user says otherwise, a subagent is open while it works.
    pub fn is_folded(&self, subagent: StepNumber) -> bool {
        let has_ended =
            || self.steps.entries.get(&subagent).is_some_and(|entry| entry.step.status != StepStatus::Running);
        self.folds.get(&subagent).copied().unwrap_or_else(has_ended)
    }

    /// The subagents that a step lies in, from the inside out.
    pub fn ancestors(&self, step: &Step) -> impl Iterator<Item = StepNumber> {
        let parent = |number: &StepNumber| self.steps.entries.get(number)?.step.parent.filter(|parent| parent < number);
        std::iter::successors(step.parent, parent)
    }

    /// Whether it lies in a folded branch. What is running or under the cursor always shows.
    pub fn is_hidden(&self, step: &Step) -> bool {
        self.cursor != Some(step.number)
            && step.status != StepStatus::Running
            && self.ancestors(step).any(|it| self.is_folded(it))
    }

    /// The loaded steps of the subagent that this step started.
    pub fn branch(&self, subagent: StepNumber) -> impl Iterator<Item = &Step> {
        let steps = self.steps.entries.range(subagent..).map(|(_, entry)| &entry.step);
        steps.filter(move |step| self.ancestors(step).any(|ancestor| ancestor == subagent))
    }

    pub fn last(&self) -> Option<StepNumber> {
        self.steps.entries.keys().next_back().copied()
    }
}

/// The last steps of a run that the wall, the merged feed or the inbox shows, with only the ends of their texts.
#[derive(Default)]
pub struct Tail {
    pub steps: Feed,
    pub is_loaded: bool,
}

/// A step's place in the merged feed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub at: Timestamp,
    pub run: RunId,
    pub step: StepNumber,
}

#[derive(Default)]
pub struct MergedPane {
    /// Without one, it follows its end.
    pub cursor: Option<Moment>,
    pub top: Cell<Moment>,
}

/// What a diff pane shows. When this changes, the pane is loaded again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Review {
        run: RunId,
        extent: Extent,
        checkpoint: Option<CheckpointId>,
        viewed: BTreeMap<String, CheckpointId>,
        evidence: Box<Evidence>,
    },
    Card(RequestId),
}

#[derive(Default)]
pub struct DiffPane {
    pub subject: Option<Subject>,
    pub is_loading: bool,
    pub files: Arc<Vec<ReviewFile>>,
    pub review: Arc<Review>,
    /// The ids of the findings to send.
    pub chosen_findings: BTreeSet<String>,
    /// To accept or to reject. They are of one file.
    pub chosen_lines: Vec<Pick>,
    /// The checkpoint that holds the later side of `files`.
    pub checkpoint: Option<CheckpointId>,
    pub problem: Option<String>,
    pub options: Options,
    pub serial: u64,
    pub document: Option<Arc<Document>>,
    pub cursor: usize,
    pub top: Cell<usize>,
    pub column: usize,
}

impl DiffPane {
    /// Nothing on a row that is about no single file.
    pub fn row(&self) -> Option<(&Row, &ReviewFile)> {
        let document = self.document.as_ref()?;
        let row = document.rows.get(self.cursor).filter(|row| row.is_in_file() || document.finding(row).is_some())?;
        Some((row, document.files.get(row.file)?))
    }

    pub fn finding(&self) -> Option<&Finding> {
        let document = self.document.as_ref()?;
        document.finding(document.rows.get(self.cursor)?)
    }

    pub fn is_chosen(&self, row: &Row, file: &ReviewFile) -> bool {
        let own = self.chosen_lines.iter().filter(|pick| pick.path == file.change.path).flat_map(|pick| &pick.lines);
        let is_line = own.into_iter().any(|lines| match row.line().map(|line| (line.old, line.new)) {
            Some((None, Some(new))) => lines.new.contains(&(new - 1)),
            Some((Some(old), None)) => lines.old.contains(&(old - 1)),
            _ => false,
        });
        let finding = self.document.as_ref().and_then(|document| document.finding(row));
        is_line || finding.is_some_and(|finding| self.chosen_findings.contains(&finding.id))
    }

    pub fn length(&self) -> usize {
        self.document.as_ref().map_or(0, |document| document.rows.len())
    }
}

/// A read or a search that went well. The feed folds runs of these into one line.
pub fn is_looking(entry: &FeedEntry) -> bool {
    matches!(entry.step.kind, StepKind::Read | StepKind::Search)
        && entry.step.status == StepStatus::Ok
        && entry.step.change.is_none()
        && !entry.step.is_background
}
