//! Reviewing a run's changes, and choosing among them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    CheckpointId, FileChange, FileEffect, FilePath, LeftOut, ObjectId, Permission, RunId, StepNumber, is_default,
};
use crate::lines::{Comparison, pair_up, split};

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
    /// Set if the lines are not the file's own, and says what they are. Such a file is accepted or rejected whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown_as: Option<String>,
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
        Self { change, renamed_from: None, viewed: false, hunks: hunks.unwrap_or_default(), shown_as: None }
    }

    /// Whether hunks and lines can be picked, or only the whole file.
    pub fn can_be_split(&self) -> bool {
        self.renamed_from.is_none() && self.shown_as.is_none()
    }

    fn versions(&self) -> [Option<ObjectId>; 2] {
        [&self.change.before, &self.change.after].map(|version| version.as_ref().and_then(|version| version.id))
    }

    pub fn is_as_when_picked(&self, pick: &Pick) -> bool {
        pick.path == self.change.path && pick.lines.as_ref().is_none_or(|lines| lines.versions == self.versions())
    }

    /// One hunk, or without an index the whole file. A rename goes as a whole.
    pub fn picks(&self, hunk: Option<usize>) -> Vec<Pick> {
        let (versions, is_line) = (self.versions(), false);
        let lines = hunk.and_then(|index| self.hunks.get(index)).filter(|_| self.can_be_split());
        let lines = lines.map(|hunk| PickedLines { versions, old: hunk.old.clone(), new: hunk.new.clone(), is_line });
        let old_name = self.renamed_from.clone().map(|path| Pick { path, lines: None });
        old_name.into_iter().chain([Pick { path: self.change.path.clone(), lines }]).collect()
    }

    /// An added line, or else a removed one, counted from 1. It goes with the line that it replaces or is replaced
    /// by, if there is one. Nothing if the line is unchanged.
    pub fn pick_line(&self, old: Option<usize>, new: Option<usize>) -> Option<Pick> {
        let (before, after) = self.change.texts().filter(|_| self.can_be_split())?;
        let line = new.or(old)?.checked_sub(1)?;
        let side = |old: Range<usize>, added: Range<usize>| if new.is_some() { added } else { old };
        let hunk = self.hunks.iter().find(|hunk| side(hunk.old.clone(), hunk.new.clone()).contains(&line))?;
        let (removed, added) =
            hunk.edits(before, after).find(|(old, new)| side(old.clone(), new.clone()).contains(&line))?;
        let offset = line - side(removed.clone(), added.clone()).start;
        let mut pairs = pair_up(&split(before)[removed.clone()], &split(after)[added.clone()]);
        pairs.iter_mut().filter(|_| new.is_none()).for_each(|pair| *pair = (pair.1, pair.0));
        let other = counterpart(&pairs, offset, side(added.clone(), removed.clone()).len());
        let within = |range: &Range<usize>, part: Range<usize>| range.start + part.start..range.start + part.end;
        let (old, new) = match new {
            Some(_) => (within(&removed, other), line..line + 1),
            None => (line..line + 1, within(&added, other)),
        };
        Some(Pick {
            path: self.change.path.clone(),
            lines: Some(PickedLines { versions: self.versions(), old, new, is_line: true }),
        })
    }
}

/// The line that is paired with the one at `place`, or else the gap that it belongs in. Each pair has the other side
/// first, and that side has `length` lines.
fn counterpart(pairs: &[(usize, usize)], place: usize, length: usize) -> Range<usize> {
    let (earlier, later) = pairs.split_at(pairs.partition_point(|&(_, own)| own < place));
    let gap = match (earlier.last(), later.first()) {
        (_, Some(&(other, own))) if own == place => return other..other + 1,
        (earlier, later) => {
            let in_step = earlier.map_or(place, |(other, own)| other + place - own);
            in_step.min(later.map_or(length, |&(other, _)| other))
        }
    };
    gap..gap
}

impl Hunk {
    /// The stretches of lines that differ within it.
    pub fn edits(&self, before: &[u8], after: &[u8]) -> impl Iterator<Item = (Range<usize>, Range<usize>)> + use<> {
        let own = |text, lines: &Range<usize>| split(text).get(lines.clone()).unwrap_or_default().concat();
        let edits = Comparison::new(&own(before, &self.old), &own(after, &self.new)).edits();
        let (old, new) = (self.old.start, self.new.start);
        edits.into_iter().map(move |(was, is)| (was.start + old..was.end + old, is.start + new..is.end + new))
    }
}

/// A file, a folder, a hunk or a line, to accept or to reject.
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
    /// It is one line rather than a hunk.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_line: bool,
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
        self.named_paths.iter().any(|path| left_out.why.is_taken_by(&FilePath::from(&*left_out.path), path))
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
    /// Into the checkout, and as a commit onto the branch that it is on.
    Commit(CommitWishes),
    Branch {
        name: String,
        #[serde(flatten)]
        wishes: CommitWishes,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommitWishes {
    /// Without one, the agent's own is used, or one that names the files.
    pub message: Option<String>,
    /// Skips the hooks that `git commit --no-verify` skips.
    pub no_verify: bool,
    /// Each of the agent's commits stays one.
    pub keep_commits: bool,
}

/// An accept that has not been undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Acceptance {
    /// The receipt lists what each path held before and after.
    Checkout { receipt: ObjectId },
    /// `files` is set if the commit holds all of that tree's changes. The receipt lists those that it holds.
    Branch {
        name: String,
        commit: String,
        files: Option<ObjectId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        receipt: Option<ObjectId>,
    },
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

/// Which of the conditions for an accept the user has agreed to do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiver {
    Nothing,
    /// Only that the goal is met, which is all that the dashboard asks about.
    Goal,
    /// Also that protected files are unchanged, and that the checkout has what the run builds on.
    Everything,
}

impl Waiver {
    pub fn new(force: bool, despite_goal: bool) -> Self {
        match (force, despite_goal) {
            (true, _) => Self::Everything,
            (false, true) => Self::Goal,
            (false, false) => Self::Nothing,
        }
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
    /// The run builds on others, so what its base has and the checkout lacks may have been theirs.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub has_parents: bool,
}

/// Which collisions to look for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CollisionScope {
    /// The work grows with the square of the runs that touch one file.
    #[default]
    All,
    Of(RunId),
    /// A few for each run, with those whose changes lie nearest to its own.
    Sample,
}

impl CollisionScope {
    pub fn covers(self, run: RunId) -> bool {
        !matches!(self, Self::Of(only) if only != run)
    }
}

impl Collision {
    pub fn label(&self) -> String {
        let other = self.with.as_deref().unwrap_or(if self.has_parents {
            "your checkout or a parent"
        } else {
            "your checkout"
        });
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
