//! A run's private copy of the project, its checkpoints, and the way back into the checkout.
//!
//! Everything here blocks.

mod accept;
mod branch;
mod changes;
mod cleanup;
mod collisions;
mod coverage;
mod create;
mod effort;
mod exchange;
mod git;
mod history;
mod ignored;
mod lag;
mod locate;
mod memory;
mod merge;
mod output;
mod patch;
#[cfg(test)]
mod properties;
mod remote;
mod repository;
mod resting;
mod restore;
mod review;
mod rewrite;
mod scan;
mod select;
mod shipping;
mod stamps;
mod status;
mod store;
mod threads;
mod tree;
mod unaccepted;
mod walk;
mod watch;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use branch::{BranchRequest, Draft};
pub use cleanup::{disk_use, objects_of, removal_path, sweep};
pub use collisions::find_collisions;
pub use create::{measure, unknown_revision};
pub use effort::Effort;
pub use exchange::{Landed, SIDE_COPY};
pub use git::Git;
pub use history::{History, Span};
pub use lag::find_lags;
pub use locate::Locator;
pub use merge::Conflict;
pub use output::Writer;
pub use remote::Remotes;
pub use rewrite::rewrite_marker;
pub use store::Store;
pub use unaccepted::Unaccepted;

use crate::config::Limits;
use crate::problem::{Problem, ProblemKind, Result};
use crate::run::{CheckpointId, FileEffect, FilePath, Head, ObjectId, RollbackReport};
use changes::{LineCounter, changed_files};
use memory::Findings;
use repository::GitHead;
use restore::Restoration;
use rewrite::Rewriting;
use scan::Scanner;
use tree::{Difference, Scope};
use walk::{Place, ScanRules};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Checkpoint {
    tree: ObjectId,
    base: Base,
    head: GitHead,
    left_out: Vec<FilePath>,
}

/// The files that the checkout is known to have had. A run's changes are what differs from them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Base {
    tree: ObjectId,
    commit: Option<String>,
}

pub struct Workspace {
    top: PathBuf,
    checkout: PathBuf,
    state: PathBuf,
    store: Arc<Store>,
    pub git: Git,
    pub limits: Limits,
    /// Patterns of the checkout's ignored files that a new workspace gets.
    pub copy: Vec<String>,
    scanner: Scanner,
    /// The checkpoint that was saved last, and the store's generation then.
    newest: Option<(Checkpoint, Head, u64)>,
    counter: LineCounter,
    rewriting: Rewriting,
}

impl Workspace {
    /// `top` must lie two levels below a folder that is the run's own. Nothing in `state` is ever copied.
    pub fn new(top: PathBuf, checkout: PathBuf, state: PathBuf, store: Arc<Store>, git: Git, limits: Limits) -> Self {
        let (scanner, counter) = (resting::take(&top), LineCounter::default());
        Self {
            top,
            checkout,
            state,
            store,
            git,
            limits,
            copy: Vec::new(),
            scanner,
            newest: None,
            counter,
            rewriting: Rewriting::Unknown,
        }
    }

    fn load(&self, id: CheckpointId) -> Result<Checkpoint> {
        self.store.get_json(id)
    }

    fn save(&mut self, checkpoint: &Checkpoint) -> Result<Head> {
        let generation = self.store.generation();
        let head = Head {
            unaccepted: self.counter.size(&self.store, checkpoint.base.tree, checkpoint.tree)?,
            checkpoint: self.store.put_json(checkpoint)?,
            files: checkpoint.tree,
            base: checkpoint.base.tree,
        };
        self.newest = Some((checkpoint.clone(), head, generation));
        Ok(head)
    }

    fn scan(
        &mut self,
        base: Option<ObjectId>,
        effort: &Effort,
        full_scan_after: Duration,
    ) -> Result<(ObjectId, Findings)> {
        if !self.top.is_dir() {
            return Err(self.gone());
        }
        let (store, git, limits) = (&*self.store, &self.git, self.limits);
        let rules = ScanRules { store, git, limits, base, place: Place::Workspace, effort, full_scan_after };
        self.scanner.scan(&self.top, &rules)
    }

    fn observe(&mut self, base: Base, full_scan_after: Duration) -> Result<Checkpoint> {
        let (tree, findings) = self.scan(Some(base.tree), &Effort::default(), full_scan_after)?;
        if !self.top.join(".git").exists() && self.has_nothing_of(base.tree, tree)? {
            return Err(self.gone());
        }
        Ok(Checkpoint { tree, base, head: GitHead::read(&self.top), left_out: findings.left_out })
    }

    /// A deleted workspace may be there again as a bare folder, and accepting that would delete the whole project.
    fn has_nothing_of(&self, base: ObjectId, tree: ObjectId) -> Result<bool> {
        let mut changed = changed_files(&self.store, base, tree)?;
        changed.retain(|file| file.before.is_some());
        Ok(changed.len() == self.count_files(base)? && changed.iter().any(|file| file.after.is_none()))
    }

    fn count_files(&self, tree: ObjectId) -> Result<usize> {
        Ok(changed_files(&self.store, tree, tree::Tree::default().save(&self.store)?)?.len())
    }

    /// Whether this many deletions since `before` look more like a clean-up of the disk than like an edit.
    pub fn looks_emptied(&self, before: Head, deleted: usize) -> Result<bool> {
        Ok(deleted > 1 && (!self.top.join(".git").exists() || deleted * 2 > self.count_files(before.files)?))
    }

    fn gone(&self) -> Problem {
        Problem::new(
            format!("the workspace {} is gone", self.top.display()),
            "Resume the run or roll it back, which makes it again from a checkpoint; or discard it with --force.",
        )
        .of_kind(ProblemKind::WorkspaceGone)
    }

    pub fn is_gone(&mut self, head: Head) -> bool {
        !self.top.join(".git").exists()
            && self.checkpoint(head).is_err_and(|problem| problem.is(ProblemKind::WorkspaceGone))
    }

    fn checkpoint_on(&mut self, base: Base) -> Result<Head> {
        let checkpoint = self.observe(base, Duration::ZERO)?;
        self.save(&checkpoint)
    }

    /// Saves the files as they are now, by a full scan, and says what changed since the previous checkpoint.
    pub fn checkpoint(&mut self, previous: Head) -> Result<(Head, Vec<FileEffect>)> {
        self.settle_rewrite(previous)?;
        let head = self.checkpoint_on(self.base_of(previous))?;
        Ok((head, self.effects(previous.files, head.files)))
    }

    /// The same, but looks only where the watcher points, unless the last full scan is older than `full_scan_after`.
    pub fn quick_checkpoint(&mut self, previous: Head, full_scan_after: Duration) -> Result<(Head, Vec<FileEffect>)> {
        self.settle_rewrite(previous)?;
        let generation = self.store.generation();
        let newest = self.newest.as_ref().filter(|(_, _, then)| *then == generation);
        let base = match newest {
            _ if self.scanner.is_due_for_full_scan(full_scan_after) => return self.checkpoint(previous),
            Some((newest, head, _)) if *head == previous => newest.base.clone(),
            _ => self.base_of(previous),
        };
        let checkpoint = self.observe(base, full_scan_after)?;
        let head = match &self.newest {
            Some((newest, head, then)) if *newest == checkpoint && *then == self.store.generation() => *head,
            _ => self.save(&checkpoint)?,
        };
        Ok((head, self.effects(previous.files, head.files)))
    }

    fn base_of(&self, head: Head) -> Base {
        // Should the checkpoint be damaged, the journal still knows its base.
        let fallback = |_| Base { tree: head.base, commit: self.git.commit(&self.checkout, "HEAD") };
        self.load(head.checkpoint).map_or_else(fallback, |checkpoint| checkpoint.base)
    }

    /// Empty if the older tree is damaged.
    pub fn effects(&mut self, before: ObjectId, after: ObjectId) -> Vec<FileEffect> {
        self.counter.effects(&self.store, &changed_files(&self.store, before, after).unwrap_or_default())
    }

    fn plan_rollback(&mut self, now: Head, target: &Checkpoint) -> Result<(Restoration, RollbackReport)> {
        let restoration = Restoration::plan(&self.store, now.files, target.tree, Scope::Everything)?;
        let files: Vec<_> = restoration.differences.iter().filter_map(Difference::of_files).collect();
        let mut not_covered = [restoration.skipped.clone(), self.load(now.checkpoint)?.left_out].concat();
        not_covered.sort();
        not_covered.dedup();
        let report = RollbackReport {
            changes: self.counter.effects(&self.store, &files),
            not_covered,
            ..RollbackReport::default()
        };
        Ok((restoration, report))
    }

    pub fn preview_rollback(&mut self, now: Head, target: CheckpointId) -> Result<RollbackReport> {
        Ok(self.plan_rollback(now, &self.load(target)?)?.1)
    }

    /// `now` must be a checkpoint of the files as they are, with nothing writing to them.
    /// `undone` are the receipts of accepts that were taken back.
    pub fn roll_back(
        &mut self,
        now: Head,
        target: CheckpointId,
        undone: &[ObjectId],
    ) -> Result<(Head, RollbackReport)> {
        self.rewrite(now, |workspace| workspace.restore(now, target, undone))
    }

    fn restore(&mut self, now: Head, target: CheckpointId, undone: &[ObjectId]) -> Result<(Head, RollbackReport)> {
        let target = self.load(target)?;
        let (restoration, mut report) = self.plan_rollback(now, &target)?;
        self.announce_writes(now, &restoration.differences)?;
        restoration.carry_out(&self.store, &self.top)?;
        // The commit may have gone with a freed workspace, or git may be locked. The files are what matters.
        match target.head.restore(&self.git, &self.top) {
            Ok(kept) => report.kept_branches = kept,
            Err(_) => report.not_covered.push(FilePath::default().child(b".git")),
        }
        let tree = self.base_after_rollback(now, &target, &restoration.skipped, undone)?;
        // `now` comes from a full scan, and the watcher sees all that was written since.
        let restored = self.observe(Base { tree, ..target.base }, Duration::MAX)?;
        let head = self.save(&restored)?;
        // Paths that the old ignore rules bring into view were never in the plan, and stay.
        let remaining = Restoration::plan(&self.store, head.files, target.tree, Scope::Everything)?;
        let planned: std::collections::BTreeSet<_> =
            restoration.differences.iter().map(|difference| &difference.path).collect();
        if let Some(wrong) = remaining.differences.iter().find(|difference| planned.contains(&difference.path)) {
            let cause = format!("{} still differs after it was restored", wrong.path);
            return Err(Problem::new(cause, "Stop whatever is writing to the workspace, then roll back again."));
        }
        Ok((head, report))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        resting::leave(&self.top, std::mem::take(&mut self.scanner));
    }
}

fn run_folder(top: &Path) -> &Path {
    top.ancestors().nth(2).unwrap_or(top)
}

/// Exists while an accept is being written.
pub fn accept_marker(top: &Path) -> PathBuf {
    run_folder(top).join("accepting")
}
