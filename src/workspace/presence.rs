//! Whether the user's checkout, or a commit of theirs, has certain changes in it. Lines that were changed again there do
//! not count as absent.

use std::collections::{BTreeMap, BTreeSet};

use super::checkpoint::Receipt;
use super::exchange::newer_changes;
use super::git_entries::committed_version;
use super::merge::{holds, inspect, merged};
use super::moved::under_present_names;
use super::pulled::load_receipt;
use super::store::Store;
use super::tree::{Difference, Lookup, Node};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::{FilePath, Head, ObjectId};

/// Each costs a call of git.
pub(super) const FILES_SAMPLED: usize = 20;

pub(super) fn version_in(
    Workspace { store, git, checkout, .. }: &Workspace,
    commit: &str,
    change: &Difference,
) -> Result<Option<Node>> {
    committed_version(store, (git, checkout), commit, change)
}

pub(super) fn is_in_checkout(Workspace { store, checkout, .. }: &Workspace, change: &Difference) -> Result<bool> {
    Ok(holds(store, change, inspect(store, &checkout.join(change.path.as_path()))?)? != Some(false))
}

/// Some of the paths whose changes the commit lacks.
pub(super) fn absent_from(workspace: &Workspace, commit: &str, changes: Vec<Difference>) -> Result<Vec<FilePath>> {
    let mut absent = BTreeSet::new();
    for change in changes.into_iter().take(FILES_SAMPLED) {
        if holds(&workspace.store, &change, version_in(workspace, commit, &change)?)? == Some(false) {
            absent.insert(change.path);
        }
    }
    Ok(absent.into_iter().collect())
}

/// The same for what these accepts have brought, as far as the checkout still has it.
pub fn accepted_but_absent(
    workspace: &Workspace,
    now: Head,
    receipts: &[ObjectId],
    commit: &str,
) -> Result<Vec<FilePath>> {
    let mut kept = Vec::new();
    for change in sample_accepted(workspace, now, receipts)? {
        kept.extend(is_in_checkout(workspace, &change)?.then_some(change));
    }
    absent_from(workspace, commit, kept)
}

/// Some of the paths where the checkout no longer has what these accepts have brought, as after `git stash`.
/// `receipts` are oldest first.
pub fn accepted_but_gone(workspace: &Workspace, now: Head, receipts: &[ObjectId]) -> Result<Vec<FilePath>> {
    let gone = gone_from_checkout(workspace, sample_accepted(workspace, now, receipts)?)?;
    Ok(gone.into_iter().map(|change| change.path).collect())
}

/// The newest of the `accepted` changes to each path where the checkout has lost one of them.
pub(super) fn gone_from_checkout(workspace: &Workspace, accepted: Vec<Difference>) -> Result<Vec<Difference>> {
    let mut by_path: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for change in accepted {
        by_path.entry(change.path.clone()).or_default().push(change);
    }
    let (store, mut gone) = (&workspace.store, Vec::new());
    for (path, changes) in by_path {
        let present = inspect(store, &workspace.checkout.join(path.as_path()))?;
        // A later accept may have taken an earlier one's lines out, so each is looked for with the later ones undone.
        let mut earlier = present;
        for change in changes.iter().rev() {
            if lacks_all(store, change, earlier)? && lacks_all(store, change, present)? {
                gone.extend(changes.last().cloned());
                break;
            }
            let Some(without) = merged(store, &change.reversed(), earlier)? else { break };
            earlier = without;
        }
    }
    Ok(gone)
}

/// A user who has only taken some lines out has tidied the change, and not lost it.
fn lacks_all(store: &Store, change: &Difference, version: Option<Node>) -> Result<bool> {
    Ok(holds(store, change, version)? == Some(false) && holds(store, &change.reversed(), version)? == Some(true))
}

/// Where a sync has taken an accept's changes out of the run, because the checkout lacked them at the time.
#[derive(Default)]
pub struct SyncedAway {
    pub paths: Vec<FilePath>,
    /// Those of them where the checkout has the change again, as after `git stash pop`.
    pub only_in_checkout: Vec<FilePath>,
}

pub fn synced_away(workspace: &Workspace, now: Head, receipt: ObjectId) -> Result<SyncedAway> {
    let (store, base) = (&workspace.store, workspace.load_head(now)?.base);
    let (mut in_base, mut in_files) = (Lookup::new(store, now.base), Lookup::new(store, now.files));
    let mut gone = Vec::new();
    for change in store.get_json::<Receipt>(receipt)?.accepted.iter().filter_map(Difference::of_files) {
        // What the agent took out is still in the base, or is listed there as the work of its git command.
        let is_gone = base.uncommitted.iter().all(|it| it.path != change.path)
            && holds(store, &change, in_base.offered(&change.path)?)? == Some(false)
            && holds(store, &change, in_files.offered(&change.path)?)? == Some(false);
        gone.extend(is_gone.then_some(change));
    }
    let newer = if gone.is_empty() { Vec::new() } else { newer_changes(workspace, now)?.1 };
    let (newer, mut found): (BTreeMap<_, _>, _) =
        (newer.iter().map(|it| (&it.path, it.after)).collect(), SyncedAway::default());
    for change in gone {
        if let Some(&present) = newer.get(&change.path)
            && holds(store, &change, present)? == Some(true)
        {
            found.only_in_checkout.push(change.path.clone());
        }
        found.paths.push(change.path);
    }
    Ok(found)
}

pub(super) fn sample_accepted(workspace: &Workspace, now: Head, receipts: &[ObjectId]) -> Result<Vec<Difference>> {
    accepted_files(workspace, now, receipts, FILES_SAMPLED)
}

/// What these accepts have brought, in at `most` so many files of each.
pub(super) fn accepted_files(
    workspace: &Workspace,
    now: Head,
    receipts: &[ObjectId],
    most: usize,
) -> Result<Vec<Difference>> {
    let mut changes = Vec::new();
    for &id in receipts {
        let Receipt { accepted, .. } = load_receipt(&workspace.store, id)?.unwrap_or_default();
        changes.extend(accepted.iter().filter_map(Difference::of_files).take(most));
    }
    Ok(under_present_names(workspace, now, changes))
}

/// Whether `HEAD` has some of an accept's changes, from its own commit or from a later one.
pub fn is_committed(workspace: &Workspace, now: Head, receipt: ObjectId) -> bool {
    let start = workspace.load_head(now).ok().and_then(|now| now.base.origin.or(now.base.commit));
    let is_in_head = |change: Difference| {
        let present = version_in(workspace, "HEAD", &change).ok()?;
        // A change that only took out uncommitted work has been in the history all along.
        if start.as_ref().is_some_and(|start| version_in(workspace, start, &change).is_ok_and(|it| it == present)) {
            return Some(false);
        }
        Some(match (change.before, present) {
            (None, present) => present.is_some(),
            // Git may never have had the file that was deleted.
            (_, None) => false,
            _ => Node::same(merged(&workspace.store, &change, present).ok()??, present),
        })
    };
    workspace.store.get_json::<Receipt>(receipt).is_ok_and(|receipt| {
        // Only contents are read from the commit, so a change of mode tells nothing.
        let has_content = |change: &Difference| change.before.and_then(Node::blob) != change.after.and_then(Node::blob);
        let files: Vec<_> =
            receipt.accepted.iter().filter_map(Difference::of_files).filter(has_content).take(FILES_SAMPLED).collect();
        // The user may have reset the commit away, or switched to a branch without it.
        let is_lacking = || {
            !files.is_empty() && absent_from(workspace, "HEAD", files.clone()).is_ok_and(|it| it.len() == files.len())
        };
        (receipt.is_committed && !is_lacking()) || files.iter().any(|change| is_in_head(change.clone()) == Some(true))
    })
}
