//! Moving changes between a workspace and the checkout: accept, undo, reject and sync.

use std::collections::BTreeMap;

use super::accept::{Landing, Receipt};
use super::changes::changed_files;
use super::merge::{self, Conflict, Merge, RUN_MARKER};
use super::restore::Restoration;
use super::select::{Direction, graft, select};
use super::tree::{Difference, Node, Scope, compare, lookup};
use super::write::{self, Blobs, Flush};
use super::{Base, Checkpoint, Effort, Workspace, accept_marker};
use crate::problem::{Problem, Result};
use crate::run::{Bytes, FileEffect, FilePath, Head, ObjectId, Pick};

/// Ends the name of the checkout's version of a file whose conflict cannot be marked inside it.
pub const SIDE_COPY: &str = ".from-checkout";

/// The checkout was written. Nothing is final until the journal holds the receipt.
pub struct Landed {
    pub receipt: ObjectId,
    /// The same files on their new base.
    pub head: Head,
    pub effects: Vec<FileEffect>,
}

impl Workspace {
    fn landing(&self) -> Landing<'_> {
        Landing { store: &self.store, checkout: &self.checkout, marker: accept_marker(&self.top) }
    }

    fn require_checkout(&self) -> Result<()> {
        let gone = || {
            Problem::new(format!("the checkout {} is gone", self.checkout.display()), "Put it back, then try again.")
        };
        self.checkout.is_dir().then_some(()).ok_or_else(gone)
    }

    pub(super) fn effects_of(&mut self, changes: &[Difference]) -> Vec<FileEffect> {
        self.counter.effects(&self.store, &changes.iter().filter_map(Difference::of_files).collect::<Vec<_>>())
    }

    /// The picked changes, unless they hold what is left of a sync's conflict.
    pub(super) fn acceptable(&self, now: Head, picks: &[Pick]) -> Result<Vec<Difference>> {
        self.require_checkout()?;
        let changes = select(&self.store, now.base, now.files, picks, Direction::Accept)?;
        let has_marker = |node: Option<Node>| match node {
            Some(Node::File { id, saved: true, size, .. }) if size <= merge::LARGEST_MERGE => {
                self.store.get(id).is_ok_and(|bytes| {
                    crate::lines::split(&bytes).iter().any(|line| line.trim_ascii_end() == RUN_MARKER.as_bytes())
                })
            }
            _ => false,
        };
        let is_unresolved = |change: &&Difference| {
            (change.after.is_some() && change.path.0.ends_with(SIDE_COPY.as_bytes()))
                || (has_marker(change.after) && !has_marker(change.before))
        };
        let unresolved: Vec<_> = changes.iter().filter(is_unresolved).map(|change| &change.path).collect();
        if unresolved.is_empty() {
            return Ok(changes);
        }
        let cause = format!(
            "nothing was written, because a conflict from a sync is still open in {}",
            crate::text::name_some(&unresolved, 10)
        );
        Err(Problem::new(cause, "Tell the agent to finish resolving it, or edit the file in the workspace."))
    }

    /// Merges the picked changes into the checkout; no picks stand for all.
    pub fn accept(&mut self, now: Head, picks: &[Pick], remedy: &str) -> Result<Landed> {
        let changes = self.acceptable(now, picks)?;
        let base = if picks.is_empty() { now.files } else { graft(&self.store, now.base, &changes)? };
        self.land(now, base, &changes, changes.clone(), remedy)
    }

    /// Takes an accept back out of the checkout, keeping what the user has changed since.
    pub fn undo_accept(&mut self, now: Head, receipt: ObjectId) -> Result<Landed> {
        self.require_checkout()?;
        let receipt: Receipt = self.store.get_json(receipt)?;
        let mut retreat = Vec::new();
        for change in receipt.accepted.iter().map(Difference::reversed) {
            // A sync may have moved the base on since, and that part must stay.
            let present = lookup(&self.store, now.base, &change.path)?;
            let merged = match (change.before, present, change.after) {
                (Some(accepted), Some(present), Some(earlier)) => {
                    merge::merge_file(&self.store, accepted, present, earlier)?.ok()
                }
                _ => None,
            };
            retreat.push(Difference { after: merged.or(change.after), ..change });
        }
        let base = graft(&self.store, now.base, &retreat)?;
        let reversed: Vec<_> = receipt.writes.iter().map(Difference::reversed).collect();
        self.land(now, base, &reversed, retreat, "Take your later edits out of those lines, then undo again.")
    }

    /// The base that a checkpoint recorded, corrected where it would make accept do the wrong thing.
    pub(super) fn base_after_rollback(
        &self,
        now: Head,
        target: &Checkpoint,
        skipped: &[FilePath],
        undone: &[ObjectId],
    ) -> Result<ObjectId> {
        let mut base = target.base.tree;
        // It may hold changes that have since been taken back out of the checkout.
        for &receipt in undone {
            let mut retreat = Vec::new();
            for change in self.store.get_json::<Receipt>(receipt)?.accepted {
                retreat.extend(
                    Node::same(lookup(&self.store, base, &change.path)?, change.after).then(|| change.reversed()),
                );
            }
            // A folder may hold more than that accept put into it.
            base = graft(&self.store, base, &retreat.iter().filter_map(Difference::of_files).collect::<Vec<_>>())?;
        }
        // A file too large to roll back stays as it is, which must not read as a change by the run.
        let mut kept = Vec::new();
        for path in skipped {
            let [then, then_base, present, present_base] =
                [target.tree, base, now.files, now.base].map(|tree| lookup(&self.store, tree, path));
            let (then, then_base, present) = (then?, then_base?, present?);
            if [then, present].into_iter().flatten().all(|node| node.blob().is_some()) {
                let was_untouched = then.is_some() && Node::same(then, then_base);
                kept.push(Difference {
                    path: path.clone(),
                    before: then_base,
                    after: if was_untouched { present } else { present_base? },
                });
            }
        }
        graft(&self.store, base, &kept)
    }

    /// Fails if the picks do not name changes in these files.
    pub fn check_picks(&self, now: Head, picks: &[Pick]) -> Result<()> {
        select(&self.store, now.base, now.files, picks, Direction::Reject).map(drop)
    }

    pub fn is_behind_checkout(&self, now: Head) -> Result<bool> {
        self.require_checkout()?;
        let (tree, _) = self.scan_checkout(Some(now.base), &Effort::default())?;
        Ok(!compare(&self.store, Some(now.base), Some(tree), Scope::Offered)?.is_empty())
    }

    /// The changed files that only the workspace holds, because they are too large for checkpoints.
    pub fn unsaved_changes(&self, now: Head) -> Result<Vec<String>> {
        let files = changed_files(&self.store, now.base, now.files)?.into_iter();
        Ok(files
            .filter(|file| file.after.is_some_and(|node| !node.is_covered()))
            .map(|file| file.path.to_string())
            .collect())
    }

    fn land(
        &mut self,
        now: Head,
        base: ObjectId,
        changes: &[Difference],
        accepted: Vec<Difference>,
        remedy: &str,
    ) -> Result<Landed> {
        let merge = Merge::plan(&self.store, changes, &self.checkout)?;
        if let Some(problem) = merge.conflict_problem(remedy) {
            return Err(problem);
        }
        let mut checkpoint = self.load(now.checkpoint)?;
        checkpoint.base.tree = base;
        let (head, effects) = (self.save(&checkpoint)?, self.effects_of(changes));
        let receipt = Receipt { at: crate::process::now(), writes: merge.writes, accepted };
        let receipt = self.landing().write(&receipt, Blobs { store: &self.store, unsaved_in: &self.top })?;
        Ok(Landed { receipt, head, effects })
    }

    /// Finishes the writing of the checkout that has this receipt, and takes back any other.
    pub fn settle_accept(&self, recorded: Option<ObjectId>) -> Result<()> {
        self.landing().settle(recorded)
    }

    /// Reverts the picked changes in the workspace, which must be at `now`.
    pub fn reject(&mut self, now: Head, picks: &[Pick]) -> Result<Head> {
        let differences = select(&self.store, now.base, now.files, picks, Direction::Reject)?;
        let uncovered =
            |change: &&Difference| [change.before, change.after].into_iter().flatten().any(|node| !node.is_covered());
        if let Some(change) = differences.iter().find(uncovered) {
            let cause = format!("{} is too large for checkpoints, so rejecting it could not be undone", change.path);
            return Err(Problem::new(cause, "Remove it in the workspace yourself, or accept the other files by name."));
        }
        // Planned against the disk, where a folder may be left that holds only ignored files.
        let merge = Merge::plan(&self.store, &differences, &self.top)?;
        if let Some(problem) = merge.conflict_problem("Roll back instead, or edit the workspace.") {
            return Err(problem);
        }
        Restoration { differences: merge.writes, skipped: Vec::new() }.carry_out(&self.store, &self.top)?;
        self.checkpoint_on(self.load(now.checkpoint)?.base)
    }

    /// Merges the checkout's newer changes into the workspace, and makes the checkout the base.
    pub fn sync(&mut self, now: Head) -> Result<(Head, Vec<Conflict>)> {
        self.rewrite(now, |workspace| workspace.merge_checkout(now))
    }

    fn merge_checkout(&mut self, now: Head) -> Result<(Head, Vec<Conflict>)> {
        self.require_checkout()?;
        let (tree, _) = self.scan_checkout(Some(now.base), &Effort::default())?;
        let mut changes = compare(&self.store, Some(now.base), Some(tree), Scope::Offered)?;
        self.give_way_where_ignored(now, &mut changes)?;
        let Merge { mut writes, conflicts } = Merge::plan(&self.store, &changes, &self.top)?;
        let mut copies = Vec::new();
        for conflict in &conflicts {
            match &conflict.marked {
                Some(marked) => writes.push(marked.clone()),
                None => copies.extend(self.side_copy(&changes, &conflict.path)?),
            }
        }
        let (store, checkout) = (std::sync::Arc::clone(&self.store), self.checkout.clone());
        let blobs = Blobs { store: &store, unsaved_in: &checkout };
        self.announce_writes(now, &writes)?;
        write::apply(&self.top, &writes, blobs, Flush::Never)?;
        let copies = Merge::plan(&self.store, &copies, &self.top)?.writes;
        if !copies.is_empty() {
            self.announce_writes(now, &[&writes[..], &copies].concat())?;
            write::apply(&self.top, &copies, blobs, Flush::Never)?;
        }
        let head = self.checkpoint_on(Base { tree, commit: self.git.commit(&self.checkout, "HEAD") })?;
        Ok((head, conflicts))
    }

    /// As in git, a new file of the user's replaces an ignored one, such as a lockfile that the set-up made.
    fn give_way_where_ignored(&self, now: Head, changes: &mut [Difference]) -> Result<()> {
        let new_files = |scope| {
            compare(&self.store, Some(now.base), Some(now.files), scope).map(|differences| {
                let new = differences.into_iter().filter(|it| it.before.is_none());
                new.filter_map(|it| Some((it.path, it.after.filter(|node| node.is_covered() && !node.is_folder())?)))
                    .collect::<BTreeMap<_, _>>()
            })
        };
        let (all, offered) = (new_files(Scope::Everything)?, new_files(Scope::Offered)?);
        for change in changes.iter_mut().filter(|change| change.before.is_none() && !offered.contains_key(&change.path))
        {
            change.before = all.get(&change.path).copied();
        }
        Ok(())
    }

    /// The checkout's version of a file, under a name of its own beside the run's.
    fn side_copy(&self, changes: &[Difference], path: &FilePath) -> Result<Option<Difference>> {
        if changes.iter().any(|change| change.path == *path && change.after.and_then(Node::blob).is_none()) {
            return Ok(None);
        }
        let after = merge::inspect(&self.store, &self.checkout.join(path.as_path()))?;
        // If the run made a file of a folder above it, the copy goes beside that file.
        let blocked = path
            .parents()
            .find(|parent| self.top.join(parent.as_path()).symlink_metadata().is_ok_and(|found| !found.is_dir()));
        let mut name = path.0.clone();
        name[blocked.map_or(path.0.len(), |parent| parent.0.len())..]
            .iter_mut()
            .filter(|byte| **byte == b'/')
            .for_each(|byte| *byte = b'-');
        Ok(Some(Difference { path: Bytes([&name, SIDE_COPY.as_bytes()].concat()), before: None, after }))
    }
}
