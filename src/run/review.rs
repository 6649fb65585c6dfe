//! Reviewing a run's changes, and choosing among them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    CheckpointId, FileChange, FileEffect, FilePath, LeftOut, ObjectId, Permission, Run, RunId, State, StepNumber,
    Timestamp,
};
use crate::lines::Comparison;

/// Changes this close together are one hunk, as in a patch.
pub const HUNK_CONTEXT: usize = 3;

/// Which changes to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    Step(StepNumber),
    /// All that is not accepted yet.
    Run,
    /// For each file, what changed after it was marked as viewed.
    SinceViewed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReviewFile {
    pub change: FileChange,
    pub renamed_from: Option<FilePath>,
    /// It has not changed since it was marked.
    pub viewed: bool,
    pub hunks: Vec<Hunk>,
}

/// Lines `old` of the earlier file became lines `new` of the later one. Both count from 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
    pub authors: Vec<Attribution>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribution {
    pub step: StepNumber,
    pub permission: Option<Permission>,
}

impl Attribution {
    pub fn label(&self) -> String {
        let by = match &self.permission {
            Some(Permission::User) => ", approved by you",
            Some(Permission::Policy { .. }) => ", allowed by policy",
            Some(Permission::Unasked) => ", ran unasked",
            Some(Permission::Own) => ", your own edit",
            _ => "",
        };
        format!("step {}{by}", self.step)
    }
}

impl ReviewFile {
    pub fn new(change: FileChange) -> Self {
        let hunk = |operations: &Vec<similar::DiffOp>| {
            let mut changed = operations.iter().filter(|operation| operation.tag() != similar::DiffTag::Equal);
            let first = changed.next()?;
            let last = changed.next_back().unwrap_or(first);
            let (old, new) =
                (first.old_range().start..last.old_range().end, first.new_range().start..last.new_range().end);
            Some(Hunk { old, new, authors: Vec::new() })
        };
        let hunks = change
            .texts()
            .map(|(old, new)| Comparison::new(old, new).hunks(HUNK_CONTEXT).iter().filter_map(hunk).collect());
        Self { change, renamed_from: None, viewed: false, hunks: hunks.unwrap_or_default() }
    }

    /// One hunk, or without an index the whole file. A rename goes as a whole.
    pub fn picks(&self, hunk: Option<usize>) -> Vec<Pick> {
        let versions =
            [&self.change.before, &self.change.after].map(|version| version.as_ref().and_then(|version| version.id));
        let lines = hunk.and_then(|index| self.hunks.get(index)).filter(|_| self.renamed_from.is_none());
        let lines = lines.map(|hunk| PickedLines { versions, old: hunk.old.clone(), new: hunk.new.clone() });
        let old_name = self.renamed_from.clone().map(|path| Pick { path, lines: None });
        old_name.into_iter().chain([Pick { path: self.change.path.clone(), lines }]).collect()
    }
}

/// A file, a folder or one hunk, to accept or to reject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pick {
    pub path: FilePath,
    pub lines: Option<PickedLines>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PickedLines {
    /// The two contents that the user saw. With any others, the line numbers mean nothing.
    pub versions: [Option<ObjectId>; 2],
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// What the user has asked to accept. If it is empty, all of the run's changes are meant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// Among the run's changes.
    pub picks: Vec<Pick>,
    /// The paths that name something left out.
    pub named_paths: Vec<FilePath>,
    /// A stored list of the files that those stand for.
    pub named: Option<ObjectId>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.picks.is_empty() && self.named.is_none()
    }

    pub fn names(&self, left_out: &LeftOut) -> bool {
        self.named_paths.iter().any(|path| FilePath::from(&*left_out.path).is_within(path))
    }
}

impl From<Vec<Pick>> for Selection {
    fn from(picks: Vec<Pick>) -> Self {
        Self { picks, ..Self::default() }
    }
}

/// Where accepted changes go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    #[default]
    Checkout,
    /// Without a message, one is made from the task.
    Branch { name: String, message: Option<String> },
}

/// An accept that has not been undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Acceptance {
    /// The receipt lists what each path held before and after.
    Checkout { receipt: ObjectId },
    /// `files` is set if the commit holds all of that tree's changes.
    Branch { name: String, commit: String, files: Option<ObjectId> },
}

/// What an accept, a rejection, an undo or a sync did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub summary: String,
    pub changes: Vec<FileEffect>,
    pub conflicts: Vec<FilePath>,
    /// What an accept did not take.
    #[serde(default)]
    pub left_out: Vec<LeftOut>,
    /// Sentences about what the verdict does not cover.
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl Outcome {
    /// What the user must read besides the summary, a line each.
    pub fn notes(&self) -> Vec<String> {
        self.left_out.iter().map(LeftOut::line).chain(self.warnings.iter().cloned()).collect()
    }
}

/// A file that a run and somebody else both changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collision {
    pub run: RunId,
    /// Another run's name, or nothing for the user's checkout.
    pub with: Option<String>,
    pub path: FilePath,
    /// Otherwise the two would merge.
    pub same_lines: bool,
}

impl Collision {
    pub fn label(&self) -> String {
        let other = self.with.as_deref().unwrap_or("your checkout");
        match self.same_lines {
            true => format!("{other} changes the same lines of {}", self.path),
            false => format!("{other} also changes {}, without a conflict", self.path),
        }
    }
}

/// Where a forked run begins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fork {
    pub run: RunId,
    pub name: String,
    pub step: StepNumber,
    pub checkpoint: CheckpointId,
}

/// A run and its alternatives: the most verified first, and among those the smallest change.
pub fn rank_rivals<'a>(run: &Run, runs: impl IntoIterator<Item = &'a Run>) -> Vec<&'a Run> {
    let mut rivals: Vec<_> =
        runs.into_iter().filter(|other| run.is_rival_of(other) && other.phase != State::Discarded).collect();
    rivals.sort_by_key(|run| {
        (std::cmp::Reverse(run.progress().verified), run.unaccepted().added + run.unaccepted().removed)
    });
    rivals
}

/// The ready runs that have changes, in the order in which they are least likely to hold each other up:
/// few collisions first, then the oldest. Of alternatives, only the best is among them.
pub fn landing_order<'a>(runs: &'a [Run], collisions: &[Collision]) -> Vec<&'a Run> {
    let ready = || runs.iter().filter(|run| run.state() == State::Ready && run.unaccepted().files > 0);
    let is_settled = |run: &Run| runs.iter().any(|other| other.phase == State::Accepted && run.is_rival_of(other));
    let is_best =
        |run: &&Run| !is_settled(run) && rank_rivals(run, ready()).first().is_some_and(|best| best.id == run.id);
    let mut order: Vec<_> = ready().filter(is_best).collect();
    order.sort_by_key(|run| (collisions.iter().filter(|it| it.run == run.id && it.same_lines).count(), run.id));
    order
}

/// What the accept queue did with one run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LandResult {
    pub name: String,
    #[serde(rename = "fate")]
    pub status: LandStatus,
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LandStatus {
    Landed,
    Held,
    /// The queue stopped before it.
    Untried,
}

impl LandStatus {
    pub fn mark(self) -> char {
        match self {
            Self::Landed => '✓',
            Self::Held => '✗',
            Self::Untried => '·',
        }
    }
}

/// A table with a header row.
pub fn comparison(runs: &[&Run], now: Timestamp) -> Vec<Vec<String>> {
    let row = |run: &&Run| {
        vec![
            run.name().to_owned(),
            run.assignment.agent.clone(),
            run.state().to_string(),
            run.progress().label().unwrap_or_else(|| "no goal".to_owned()),
            run.unaccepted().to_string(),
            run.usage.cost.map_or("unknown".to_owned(), |cost| format!("${cost:.2}")),
            crate::text::duration(run.worked_by(now)),
        ]
    };
    let header = ["NAME", "AGENT", "STATE", "PROGRESS", "CHANGES", "COST", "TIME"].map(str::to_owned).to_vec();
    std::iter::once(header).chain(runs.iter().map(row)).collect()
}
