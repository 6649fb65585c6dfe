//! Planning how changes move between a workspace and the checkout: accept, undo, reject and sync.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::base::{self, Family};
use super::checkpoint::{Checkpoint, KnownAccept, Receipt};
use super::effort::Effort;
use super::merge::{self, Conflict, Merge};
use super::renames::follow_renames;
use super::select::{Direction, graft, select};
use super::store::Store;
use super::transaction::{CheckoutGuard, Intent, Operation, Plan};
use super::tree::{Difference, Node, Scope, compare};
use super::unresolved::unresolved;
use super::upstream::{unmerged, upstream};
use super::working_copy::Workspace;
use crate::problem::{Problem, Result};
use crate::run::{Bytes, FileEffect, FilePath, Head, ObjectId, Pick, SIDE_COPY, Selection, StepNumber};

/// The picked changes and the named files. Fails if they hold what is left of a sync's conflict.
pub(super) fn selected_changes(
    workspace: &Workspace,
    now: Head,
    selection: &Selection,
) -> Result<(Vec<Difference>, Vec<Difference>)> {
    workspace.require_checkout()?;
    let store = &workspace.store;
    let named = selection.named.map(|id| store.get_json(id)).transpose()?.unwrap_or_default();
    if selection.picks.is_empty() && selection.named.is_some() {
        return Ok((Vec::new(), named));
    }
    let changes = select(store, now.base, now.files, &selection.picks, Direction::Accept)?;
    let unresolved = unresolved(store, now, &changes)?;
    if unresolved.is_empty() {
        return Ok((changes, named));
    }
    let cause = format!(
        "nothing was written, because a conflict from a sync is still open in {}",
        crate::text::name_some(&unresolved, 10)
    );
    Err(Problem::new(cause, "Tell the agent to finish resolving it, or edit the file in the workspace."))
}

/// Merges the selection into the checkout. `step` is the run's newest, and `remedy` is the advice for a conflict.
/// If it is committed too, `commit` is what the hooks have changed.
pub fn plan_accept(
    workspace: &mut Workspace,
    guard: Arc<CheckoutGuard>,
    (now, step): (Head, StepNumber),
    (selection, commit): (&Selection, Option<&[Difference]>),
    remedy: &str,
) -> Result<(Plan, Vec<FileEffect>)> {
    let (accepted, named) = selected_changes(workspace, now, selection)?;
    let changes = [&accepted[..], &named].concat();
    let mut next = workspace.load_head(now)?;
    next.base.tree = graft(&workspace.store, next.base.tree, &accepted)?;
    if selection.is_everything() {
        next.base.accept_shared();
    }
    let in_part = selection.picks.iter().filter(|pick| pick.lines.is_some()).map(|pick| pick.path.clone()).collect();
    let receipt =
        Receipt { accepted, step: Some(step), in_part, named, is_committed: commit.is_some(), ..Receipt::default() };
    let plan = |changes: &[Difference]| Merge::plan(&workspace.store, changes, &workspace.checkout);
    let (mut fitted, mut merge) = (changes.clone(), plan(&changes)?);
    if !merge.conflicts.is_empty() {
        fitted = follow_renames(&workspace.store, &changes, &newer_changes(workspace, now)?.1)?;
        merge = plan(&fitted)?;
    }
    if let Some(touch_ups) = commit.filter(|touch_ups| !touch_ups.is_empty()) {
        let touched_up = plan(&touch_up(&workspace.store, fitted.clone(), touch_ups)?)?;
        // Otherwise they stay in the commit alone, and git shows the difference.
        merge = if touched_up.conflicts.is_empty() { touched_up } else { merge };
    }
    let intent = checkout_intent(workspace, Operation::Accept, merge, receipt, remedy)?;
    next.base.accepts.push(KnownAccept { receipt: intent.receipt, paths: None, kept: None });
    Ok((Plan::for_checkout(intent, next, guard), workspace.effects_of(&fitted)))
}

fn touch_up(store: &Store, mut changes: Vec<Difference>, touch_ups: &[Difference]) -> Result<Vec<Difference>> {
    for touch_up in touch_ups {
        match changes.iter_mut().find(|change| change.path == touch_up.path) {
            None => changes.push(touch_up.clone()),
            Some(change) => {
                if let (Some(staged), Some(own), Some(committed)) = (touch_up.before, change.after, touch_up.after) {
                    change.after = Some(merge::merge_file(store, staged, own, committed)?.unwrap_or(own));
                }
            }
        }
    }
    Ok(changes)
}

/// Takes an accept back out of the checkout, keeping what the user has changed since. Also gives the files in which
/// the accept's change is not to be found any more.
pub fn plan_undo(
    workspace: &mut Workspace,
    guard: Arc<CheckoutGuard>,
    now: Head,
    receipt: ObjectId,
) -> Result<(Plan, Vec<FileEffect>, Vec<FilePath>)> {
    workspace.require_checkout()?;
    let mut next = workspace.load_head(now)?;
    base::retreat(&workspace.store, &mut next.base, receipt)?;
    next.base.shared.iter_mut().for_each(|shared| shared.is_accepted = false);
    let writes = workspace.store.get_json::<Receipt>(receipt)?.writes;
    let mut reversed: Vec<_> = writes.iter().map(Difference::reversed).collect();
    let remedy = "Take the later changes out of those lines: your own edits, or another run's accept. Then undo \
                  again. To keep them, take the run's lines out by hand instead.";
    let merge = Merge::plan(&workspace.store, &reversed, &workspace.checkout)?;
    let intent = checkout_intent(workspace, Operation::Undo, merge, Receipt::default(), remedy)?;
    let written: BTreeSet<_> = intent.writes.iter().map(|write| &write.path).collect();
    let absent = reversed.extract_if(.., |change| !written.contains(&change.path));
    let absent = absent.filter_map(|change| Some(change.of_files()?.path)).collect();
    Ok((Plan::for_checkout(intent, next, guard), workspace.effects_of(&reversed), absent))
}

/// Nothing for an accept of the first release.
pub fn step_of_accept(workspace: &Workspace, receipt: ObjectId) -> Result<Option<StepNumber>> {
    Ok(workspace.store.get_json::<Receipt>(receipt)?.step.map(|newest_before| newest_before + 1))
}

/// Completes the receipt with the writes that the merge needs, and stores it.
fn checkout_intent(
    workspace: &Workspace,
    operation: Operation,
    merge: Merge,
    receipt: Receipt,
    remedy: &str,
) -> Result<Intent> {
    if let Some(problem) = merge.conflict_problem(remedy) {
        return Err(problem);
    }
    let receipt = Receipt { at: crate::process::now(), writes: merge.writes, ..receipt };
    let id = workspace.store.put_json(&receipt)?;
    workspace.store.make_durable([id].into_iter())?;
    Ok(Intent { operation, receipt: id, writes: receipt.writes, git_head: None })
}

/// Fails if the picks do not name changes in these files.
pub fn check_picks(workspace: &Workspace, now: Head, picks: &[Pick]) -> Result<()> {
    select(&workspace.store, now.base, now.files, picks, Direction::Reject).map(drop)
}

/// Reverts the picked changes in the workspace, which must be at `now`. No picks stand for all.
pub fn plan_reject(workspace: &Workspace, now: Head, picks: &[Pick]) -> Result<Plan> {
    let differences = select(&workspace.store, now.base, now.files, picks, Direction::Reject)?;
    let uncovered =
        |change: &&Difference| [change.before, change.after].into_iter().flatten().any(|node| !node.is_covered());
    if let Some(change) = differences.iter().find(uncovered) {
        let cause = format!("{} is too large for checkpoints, so rejecting it could not be undone", change.path);
        return Err(Problem::new(cause, "Remove it in the workspace yourself, or accept the other files by name."));
    }
    // Planned against the disk, where a folder may be left that holds only ignored files.
    let merge = Merge::plan(&workspace.store, &differences, &workspace.top)?;
    if let Some(problem) = merge.conflict_problem("Roll back instead, or edit the workspace.") {
        return Err(problem);
    }
    Plan::for_workspace(Operation::Reject, merge.writes, workspace.load_head(now)?)
}

pub(super) fn newer_changes(workspace: &Workspace, now: Head) -> Result<(ObjectId, Vec<Difference>)> {
    workspace.require_checkout()?;
    let (tree, _) = workspace.scan_upstream(Some(now.base), &Effort::default())?;
    Ok((tree, compare(&workspace.store, Some(now.base), Some(tree), Scope::Offered)?))
}

pub fn is_behind_checkout(workspace: &Workspace, now: Head) -> Result<bool> {
    Ok(!newer_changes(workspace, now)?.1.is_empty())
}

/// Whether the run builds on changes of its ancestors that the checkout lacks.
pub fn lacks_layers(workspace: &Workspace, now: Head) -> Result<bool> {
    workspace.require_checkout()?;
    let (checkout, _) = workspace.scan_checkout(Some(now.base), &Effort::default())?;
    let layers = unmerged(&workspace.store, &workspace.layers, &workspace.git, &workspace.checkout);
    let whole = upstream(&workspace.store, checkout, &layers)?;
    Ok(!compare(&workspace.store, Some(checkout), Some(whole), Scope::Offered)?.is_empty())
}

/// Merges the checkout's newer changes into the workspace, and makes the checkout the base.
/// Gives nothing if neither the files nor the commit have moved on.
pub fn plan_sync(workspace: &Workspace, now: Head, family: &Family) -> Result<Option<(Plan, Vec<Conflict>)>> {
    let ((tree, mut changes), present) = (newer_changes(workspace, now)?, workspace.load_head(now)?);
    let commit = workspace.git.commit(&workspace.checkout, "HEAD");
    if changes.is_empty() && commit == present.base.commit {
        return Ok(None);
    }
    give_way_where_ignored(workspace, now, &mut changes)?;
    let mut merge = Merge::plan(&workspace.store, &changes, &workspace.top)?;
    if !merge.conflicts.is_empty() {
        let own = compare(&workspace.store, Some(now.base), Some(now.files), Scope::Offered)?;
        changes = follow_renames(&workspace.store, &changes, &own)?;
        merge = Merge::plan(&workspace.store, &changes, &workspace.top)?;
    }
    let Merge { mut writes, conflicts } = merge;
    let mut copies = Vec::new();
    for conflict in conflicts.iter().filter(|conflict| conflict.marked.is_none()) {
        copies.extend(side_copy(workspace, &changes, &conflict.path)?);
    }
    if !copies.is_empty() {
        writes = Merge::plan(&workspace.store, &[changes, copies].concat(), &workspace.top)?.writes;
    }
    writes.extend(conflicts.iter().filter_map(|conflict| conflict.marked.clone()));
    let next = Checkpoint { base: base::synced(&present.base, tree, commit, family), ..present };
    Ok(Some((Plan::for_workspace(Operation::Sync, writes, next)?, conflicts)))
}

/// As in git, a new file of the user's replaces an ignored one, such as a lockfile that the set-up made.
fn give_way_where_ignored(workspace: &Workspace, now: Head, changes: &mut [Difference]) -> Result<()> {
    let new_files = |scope| {
        compare(&workspace.store, Some(now.base), Some(now.files), scope).map(|differences| {
            let new = differences.into_iter().filter(|it| it.before.is_none());
            new.filter_map(|it| Some((it.path, it.after.filter(|node| node.is_covered() && !node.is_folder())?)))
                .collect::<BTreeMap<_, _>>()
        })
    };
    let (all, offered) = (new_files(Scope::Everything)?, new_files(Scope::Offered)?);
    for change in changes.iter_mut().filter(|change| change.before.is_none() && !offered.contains_key(&change.path)) {
        change.before = all.get(&change.path).copied();
    }
    Ok(())
}

/// The checkout's version of a file, under a name of its own beside the run's.
fn side_copy(workspace: &Workspace, changes: &[Difference], path: &FilePath) -> Result<Option<Difference>> {
    if changes.iter().any(|change| change.path == *path && change.after.and_then(Node::blob).is_none()) {
        return Ok(None);
    }
    let after = merge::inspect(&workspace.store, &workspace.checkout.join(path.as_path()))?;
    // If the run made a file of a folder above it, the copy goes beside that file.
    let blocked = path
        .parents()
        .find(|parent| workspace.top.join(parent.as_path()).symlink_metadata().is_ok_and(|found| !found.is_dir()));
    let mut name = path.0.clone();
    name[blocked.map_or(path.0.len(), |parent| parent.0.len())..]
        .iter_mut()
        .filter(|byte| **byte == b'/')
        .for_each(|byte| *byte = b'-');
    Ok(Some(Difference { path: Bytes([&name, SIDE_COPY.as_bytes()].concat()), before: None, after }))
}
