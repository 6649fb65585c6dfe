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
mod merge;
mod patch;
#[cfg(test)]
mod properties;
mod remote;
mod repository;
mod restore;
mod review;
mod scan;
mod select;
mod shipping;
mod store;
mod tree;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use branch::{BranchRequest, Draft};
pub use cleanup::{disk_use, objects_of, sweep};
pub use collisions::find_collisions;
pub use create::{measure, unknown_revision};
pub use effort::Effort;
pub use exchange::{Landed, SIDE_COPY};
pub use git::Git;
pub use history::{History, Span};
pub use lag::LagFinder;
pub use locate::Locator;
pub use merge::Conflict;
pub use remote::Remotes;
pub use store::Store;

use crate::config::Limits;
use crate::problem::{Problem, Result};
use crate::run::{ChangeSize, CheckpointId, FileEffect, FilePath, Head, ObjectId, RollbackReport};
use changes::{LineCounter, changed_files};
use coverage::Known;
use repository::GitHead;
use restore::Restoration;
use scan::{Findings, Place, ScanRules, Scanner};
use tree::{Difference, Scope};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Checkpoint {
    tree: ObjectId,
    base: Base,
    head: GitHead,
    left_out: Vec<FilePath>,
}

/// The files that the checkout is known to have had. A run's changes are what differs from them.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    base_paths: Option<(ObjectId, Known)>,
    counter: LineCounter,
}

impl Workspace {
    /// `top` must lie two levels below a folder that is the run's own. Nothing in `state` is ever copied.
    pub fn new(top: PathBuf, checkout: PathBuf, state: PathBuf, store: Arc<Store>, git: Git, limits: Limits) -> Self {
        let (scanner, counter) = (Scanner::default(), LineCounter::default());
        Self { top, checkout, state, store, git, limits, copy: Vec::new(), scanner, base_paths: None, counter }
    }

    fn load(&self, id: CheckpointId) -> Result<Checkpoint> {
        self.store.get_json(id)
    }

    fn save(&mut self, checkpoint: &Checkpoint) -> Result<Head> {
        let files = changed_files(&self.store, checkpoint.base.tree, checkpoint.tree)?;
        let unaccepted = ChangeSize::of(&self.counter.effects(&self.store, &files));
        Ok(Head {
            checkpoint: self.store.put_json(checkpoint)?,
            files: checkpoint.tree,
            base: checkpoint.base.tree,
            unaccepted,
        })
    }

    fn scan(&mut self, base: Option<ObjectId>, effort: &Effort) -> Result<(ObjectId, Findings)> {
        if !self.top.is_dir() {
            let cause = format!("the workspace {} is gone", self.top.display());
            return Err(Problem::new(
                cause,
                "Create that folder again and roll back to a step, or discard the run with --force.",
            ));
        }
        if base != self.base_paths.as_ref().map(|(id, _)| *id) {
            self.base_paths = base.map(|id| Known::of_tree(&self.store, id).map(|known| (id, known))).transpose()?;
        }
        let base = self.base_paths.as_ref().map(|(_, known)| known);
        let rules = ScanRules {
            store: &self.store,
            git: &self.git,
            limits: self.limits,
            base,
            place: Place::Workspace,
            effort,
        };
        self.scanner.scan(&self.top, &rules)
    }

    fn checkpoint_on(&mut self, base: Base) -> Result<Head> {
        let (tree, findings) = self.scan(Some(base.tree), &Effort::default())?;
        self.save(&Checkpoint { tree, base, head: GitHead::read(&self.top), left_out: findings.left_out })
    }

    /// Saves the files as they are now, and says what changed since the previous checkpoint.
    pub fn checkpoint(&mut self, previous: Head) -> Result<(Head, Vec<FileEffect>)> {
        // Should the newest checkpoint be damaged, the journal still knows its base.
        let fallback = |_| Base { tree: previous.base, commit: self.git.commit(&self.checkout, "HEAD") };
        let base = self.load(previous.checkpoint).map_or_else(fallback, |checkpoint| checkpoint.base);
        let head = self.checkpoint_on(base)?;
        Ok((head, self.effects(previous.files, head.files)))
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
        let target = self.load(target)?;
        let (restoration, mut report) = self.plan_rollback(now, &target)?;
        restoration.carry_out(&self.store, &self.top)?;
        report.kept_branches = target.head.restore(&self.git, &self.top)?;
        let tree = self.base_after_rollback(now, &target, &restoration.skipped, undone)?;
        let head = self.checkpoint_on(Base { tree, ..target.base })?;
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

    /// Takes the run's changes out of the files for the moment. [`Self::set_aside`] brings them back.
    pub fn show_base(&mut self, now: Head) -> Result<()> {
        Restoration::plan(&self.store, now.files, now.base, Scope::Offered)?.carry_out(&self.store, &self.top)
    }

    /// Takes back what was written since `clean`, apart from ignored files such as caches.
    pub fn set_aside(&mut self, now: Head, clean: Head) -> Result<Head> {
        Restoration::plan(&self.store, now.files, clean.files, Scope::Offered)?.carry_out(&self.store, &self.top)?;
        self.checkpoint_on(self.load(clean.checkpoint)?.base)
    }
}

fn run_folder(top: &Path) -> &Path {
    top.ancestors().nth(2).unwrap_or(top)
}

/// Exists while an accept is being written.
pub fn accept_marker(top: &Path) -> PathBuf {
    run_folder(top).join("accepting")
}
