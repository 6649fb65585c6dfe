//! Keeps a run's base equal to what the checkout holds of its files, through accept, undo, sync, rollback and fork.
//!
//! A base lists the accepts that it has taken into account. [`settle`] compares that list with the accepts that are
//! in force now, among the run and its relatives, so the order in which things happened does not matter.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::changes::changed_files;
use super::checkpoint::{Base, Checkpoint, KnownAccept, Receipt, SharedChange};
use super::git::Git;
use super::merge::{holds, identify, merged};
use super::pulled;
use super::renames::follow_renames;
use super::select::graft;
use super::store::Store;
use super::tree::{Difference, Lookup, Node, Tree};
use crate::problem::{ProblemKind, Result};
use crate::run::{CheckpointId, FilePath, ObjectId, Rollback, Run, StepNumber};

/// A run, and the others that it is connected to by forks.
pub struct Family {
    own: Run,
    relatives: Vec<Run>,
}

impl Family {
    /// `runs` are those of the project.
    pub fn of(own: &Run, runs: &[Run]) -> Self {
        Self {
            relatives: own.family(runs).into_iter().filter(|run| run.id != own.id).cloned().collect(),
            own: own.clone(),
        }
    }

    /// As it will be once the run is rolled back. From then on it no longer descends from what it shared with a later fork.
    pub fn after_rollback(mut self, to: StepNumber) -> Self {
        self.own.rollbacks.push(Rollback { step: self.own.last_step + 1, to });
        self
    }

    pub fn relatives(&self) -> &[Run] {
        &self.relatives
    }

    pub(super) fn own_receipts(&self) -> Vec<ObjectId> {
        self.own.receipts()
    }

    fn members(&self) -> impl Iterator<Item = &Run> {
        std::iter::once(&self.own).chain(&self.relatives)
    }

    /// The run at this step, and then each ancestor at the step that was forked from, with its checkpoint.
    fn ancestry<'a>(&'a self, run: &'a Run, step: StepNumber) -> Vec<(&'a Run, StepNumber, Option<CheckpointId>)> {
        let parent = |(run, ..): &(&Run, _, _)| {
            let fork = run.assignment.fork.as_ref()?;
            Some((self.members().find(|member| member.id == fork.run)?, fork.step, Some(fork.checkpoint)))
        };
        std::iter::successors(Some((run, step, None)), parent).collect()
    }

    /// The fork's checkpoint from which both this run's files and those of `other` at this step descend.
    fn fork_point(&self, other: &Run, step: StepNumber) -> Option<CheckpointId> {
        let theirs = self.ancestry(other, step);
        let mut ours = self.ancestry(&self.own, StepNumber::MAX).into_iter();
        let (ours, theirs) =
            ours.find_map(|ours| Some((ours, *theirs.iter().find(|theirs| theirs.0.id == ours.0.id)?)))?;
        let is_ours_earlier = (ours.1, ours.2.is_none()) <= (theirs.1, theirs.2.is_none());
        let ((run, earlier, checkpoint), (_, later, _)) = if is_ours_earlier { (ours, theirs) } else { (theirs, ours) };
        checkpoint.filter(|_| !run.was_rolled_back(earlier, later))
    }
}

/// The tree with these changes made to it. Where it has moved on since, they are merged in if they can be.
/// A folder goes only if that leaves it empty.
pub fn shift(store: &Store, tree: ObjectId, changes: &[Difference]) -> Result<ObjectId> {
    let (mut present, mut placements, mut folders) = (Lookup::new(store, tree), Vec::new(), Vec::new());
    for change in changes {
        let present = present.offered(&change.path)?;
        if present.is_some_and(Node::is_folder) {
            folders.extend((!change.after.is_some_and(Node::is_folder)).then_some(change));
        } else {
            let after = merged(store, change, present)?.unwrap_or(change.after);
            placements.push(Difference { after, ..change.clone() });
        }
    }
    let mut tree = graft(store, tree, &placements)?;
    folders.sort_by(|one, other| other.path.cmp(&one.path));
    for change in folders {
        let content = Tree::load(store, Lookup::new(store, tree).offered(&change.path)?.and_then(Node::tree))?;
        if content.0.values().all(|entry| entry.ignored) {
            tree = graft(store, tree, std::slice::from_ref(change))?;
        }
    }
    Ok(tree)
}

/// The checkpoint's base as it must be now.
pub fn settle(store: &Store, checkpoint: &Checkpoint, family: &Family, git: &Git, checkout: &Path) -> Result<Base> {
    let mut base = checkpoint.base.clone();
    pulled::withdraw(store, &mut base)?;
    withdraw_shared(store, &mut base)?;
    let undone: BTreeSet<_> = family.members().flat_map(|run| &run.undone).collect();
    for accept in checkpoint.base.accepts.iter().rev().filter(|accept| undone.contains(&accept.receipt)) {
        retreat(store, &mut base, accept.receipt)?;
    }
    for run in family.members() {
        for id in run.receipts() {
            if base.accepts.iter().all(|accept| accept.receipt != id) {
                add_shared(store, &mut base, checkpoint.tree, (run, id), family)?;
            }
        }
    }
    apply_shared(store, &mut base, git, checkout)?;
    pulled::apply(store, &mut base, &family.own, git, checkout)?;
    // Applying and withdrawing leaves folders behind that were not there, which is no reason for a new base.
    let is_same = Base { tree: checkpoint.base.tree, ..base.clone() } == checkpoint.base;
    Ok(if is_same { checkpoint.base.clone() } else { base })
}

/// Takes an accept that is undone out of the base, so that its changes are offered again.
pub fn retreat(store: &Store, base: &mut Base, id: ObjectId) -> Result<()> {
    let Receipt { mut accepted, step, .. } = store.get_json(id)?;
    match base.accepts.extract_if(.., |accept| accept.receipt == id).last() {
        Some(KnownAccept { paths: Some(paths), .. }) => {
            let paths: BTreeSet<_> = paths.into_iter().collect();
            accepted.retain(|change| paths.contains(&change.path));
        }
        None if step.is_some() => accepted.clear(),
        _ => {}
    }
    withdraw_shared(store, base)?;
    base.tree = take_out(store, base.tree, &accepted)?;
    // That may have uncovered a shared change on which the accept had built.
    pulled::withdraw(store, base)?;
    withdraw_shared(store, base)?;
    base.shared.retain(|shared| shared.receipt != id);
    Ok(())
}

/// The tree without these changes. What a sync has since added to a renamed file goes back to the old name with it, or
/// it would count as the run's.
fn take_out(store: &Store, tree: ObjectId, changes: &[Difference]) -> Result<ObjectId> {
    let (mut present, mut since) = (Lookup::new(store, tree), Vec::new());
    for Difference { path, after, .. } in changes.iter().filter(|change| change.before.is_none()) {
        let change = Difference { path: path.clone(), before: *after, after: present.offered(path)? };
        since.extend((!Node::same(change.before, change.after)).then_some(change));
    }
    let reversed: Vec<_> = changes.iter().map(Difference::reversed).collect();
    shift(store, tree, &if since.is_empty() { reversed } else { follow_renames(store, &reversed, &since)? })
}

/// For a checkpoint that is being restored. A base of the first release does not say which accepts it holds, so one
/// that was undone is looked for by its content.
pub fn retreat_unlisted(store: &Store, base: &mut Base, family: &Family) -> Result<()> {
    for &id in family.members().flat_map(|run| &run.undone) {
        let Receipt { accepted, step: None, .. } = store.get_json(id)? else { continue };
        let (mut present, mut held) = (Lookup::new(store, base.tree), Vec::new());
        for change in accepted {
            held.extend(Node::same(present.offered(&change.path)?, change.after).then(|| change.reversed()));
        }
        base.tree = shift(store, base.tree, &held)?;
    }
    Ok(())
}

/// How many of the run's own accepts were made after a checkpoint with this base.
pub fn accepts_since(store: &Store, base: &Base, family: &Family) -> Result<usize> {
    let mut count = 0;
    for id in family.own_receipts() {
        let receipt: Receipt = store.get_json(id)?;
        let is_held = match receipt.step {
            Some(_) => base.accepts.iter().any(|accept| accept.receipt == id && accept.paths.is_none()),
            None => shift(store, base.tree, &receipt.accepted)? == base.tree,
        };
        count += usize::from(!is_held && !receipt.writes.is_empty());
    }
    Ok(count)
}

/// The base after a sync. It is the checkout, and so holds whatever was accepted into that.
pub fn synced(base: &Base, tree: ObjectId, commit: Option<String>, family: &Family) -> Base {
    let own = family.own_receipts();
    let absorb = |KnownAccept { receipt, paths, kept }: KnownAccept| {
        let shared = base.shared.iter().filter(|shared| shared.receipt == receipt);
        match paths {
            Some(_) if own.contains(&receipt) => {
                KnownAccept { receipt, paths: None, kept: Some(shared.map(|it| it.change.clone()).collect()) }
            }
            _ => {
                let applied = shared.filter(|it| it.is_applied).map(|it| it.change.path.clone());
                KnownAccept { receipt, paths: paths.map(|paths| paths.into_iter().chain(applied).collect()), kept }
            }
        }
    };
    let accepts = base.accepts.iter().cloned().map(absorb).collect();
    let origin = base.origin.clone().or(base.commit.clone());
    Base { tree, commit, origin, accepts, shared: Vec::new(), pulled: Vec::new(), uncommitted: Vec::new() }
}

/// Notes which of the run's changes are also in an accept that its base does not hold.
fn add_shared(
    store: &Store,
    base: &mut Base,
    files: ObjectId,
    (by, id): (&Run, ObjectId),
    family: &Family,
) -> Result<()> {
    let Receipt { accepted, in_part, step: Some(step), .. } = store.get_json(id)? else { return Ok(()) };
    let inherited = match family.fork_point(by, step).map(|point| store.get_json::<Checkpoint>(point)) {
        Some(Ok(point)) => changed_files(store, point.base.tree, point.tree)?,
        // Without the fork point, accept reports a conflict where it could have done without.
        Some(Err(problem)) if !problem.is(ProblemKind::Damaged) => return Err(problem),
        _ => Vec::new(),
    };
    let inherited: BTreeMap<&FilePath, _> = inherited.iter().map(|change| (&change.path, change)).collect();
    let (mut in_base, mut in_files) = (Lookup::new(store, base.tree), Lookup::new(store, files));
    for accepted in accepted.iter().filter_map(Difference::of_files) {
        let before = in_base.offered(&accepted.path)?;
        let own = Difference { path: accepted.path.clone(), before, after: in_files.offered(&accepted.path)? };
        let is_within = |whole: Option<Node>| Node::same(whole, accepted.after);
        let after = match inherited.get(&accepted.path) {
            _ if is_within(own.after) => Some(accepted.after),
            Some(change) if !in_part.contains(&accepted.path) => merged(store, change, before)?,
            // A rollback has kept the earlier part of what was accepted.
            _ if by.id == family.own.id && merged(store, &own, accepted.after)?.is_some_and(is_within) => {
                Some(own.after)
            }
            // Only a part was accepted, and a rollback has kept all of that.
            _ if by.id == family.own.id && holds(store, &accepted, own.after)? == Some(true) => {
                merged(store, &accepted, before)?
            }
            _ => None,
        };
        if let Some(after) = after.filter(|&after| !Node::same(before, after) && !before.is_some_and(Node::is_folder)) {
            let change = Difference { path: accepted.path, before, after };
            base.shared.push(SharedChange { receipt: id, change, is_applied: false, is_accepted: false });
        }
    }
    base.accepts.push(KnownAccept { receipt: id, paths: Some(Vec::new()), kept: None });
    Ok(())
}

/// The base's tree without what only relatives have delivered. A branch lacks that, and so must be given it.
pub fn without_shared(store: &Store, mut base: Base) -> Result<ObjectId> {
    withdraw_shared(store, &mut base).map(|()| base.tree)
}

/// One that a later accept has built on stays.
fn withdraw_shared(store: &Store, base: &mut Base) -> Result<()> {
    let (mut present, mut changes) = (Lookup::new(store, base.tree), Vec::new());
    for shared in base.shared.iter_mut().filter(|shared| shared.is_applied) {
        if Node::same(present.offered(&shared.change.path)?, shared.change.after) {
            shared.is_applied = false;
            changes.push(shared.change.reversed());
        }
    }
    base.tree = graft(store, base.tree, &changes)?;
    Ok(())
}

/// The user may have taken an accept back by other means, such as `git checkout`. Then the checkout lacks it again.
fn apply_shared(store: &Store, base: &mut Base, git: &Git, checkout: &Path) -> Result<()> {
    let since = base.commit.as_ref().map_or("HEAD".to_owned(), |commit| format!("{commit}..HEAD"));
    // A new file that was committed and is gone again has been moved or deleted on purpose.
    let was_committed = |path: &FilePath| {
        let commits = git.line(checkout, &["rev-list", "-1", &since, "--", &format!(":(literal){path}")]);
        commits.is_ok_and(|commits| !commits.is_empty())
    };
    let (mut present, mut changes) = (Lookup::new(store, base.tree), BTreeMap::new());
    for SharedChange { change, is_applied, is_accepted, .. } in
        base.shared.iter_mut().rev().filter(|shared| !shared.is_applied)
    {
        if !changes.contains_key(&change.path) && Node::same(present.offered(&change.path)?, change.before) {
            let in_checkout = identify(&checkout.join(change.path.as_path()))?;
            let [was, is, accepted] = [change.before, in_checkout, change.after].map(|node| node.and_then(Node::blob));
            let is_there = if was == accepted { Node::same(in_checkout, change.after) } else { is != was };
            *is_applied = *is_accepted || is_there || (change.before.is_none() && was_committed(&change.path));
            changes.extend(is_applied.then(|| (change.path.clone(), change.clone())));
        }
    }
    base.tree = graft(store, base.tree, &changes.into_values().collect::<Vec<_>>())?;
    Ok(())
}
