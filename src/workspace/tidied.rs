//! What the user has done to accepted lines before those are committed.
//!
//! A line that they have deleted, such as a password, must not reach their history. One that they have rewritten is
//! their own work, which stays uncommitted like any other.

use std::collections::{BTreeMap, BTreeSet};

use super::merge::{holds, inspect, merged};
use super::presence::absent_from;
use super::store::Store;
use super::tree::{Difference, Node};
use super::working_copy::Workspace;
use crate::lines::{Comparison, is_binary};
use crate::problem::Result;
use crate::run::FilePath;
use crate::text::name_some;

const LARGEST_COMPARED: u64 = 4 << 20;

/// Takes the deleted lines out of `files`. `accepted` are the earlier accepts, oldest first. Gives the warnings.
pub fn leave_out_deleted(
    workspace: &Workspace,
    files: &mut [Difference],
    accepted: &[Difference],
) -> Result<Vec<String>> {
    let newest: BTreeMap<_, _> = accepted.iter().map(|change| (&change.path, change.after)).collect();
    let (store, mut shortened, mut rewritten) = (&workspace.store, Vec::<FilePath>::new(), Vec::<FilePath>::new());
    for file in files {
        let Some(&after) = newest.get(&file.path) else { continue };
        let (taken, present) =
            (Difference { after, ..file.clone() }, inspect(store, &workspace.checkout.join(file.path.as_path()))?);
        if present.is_none()
            || Node::same(after, present)
            || absent_from(workspace, "HEAD", vec![taken.clone()])?.is_empty()
        {
            continue;
        }
        let mut kept = taken.clone();
        if let Some(shorter) = without_deleted(store, &taken, present)?
            && let Some(after) =
                merged(store, &Difference { before: after, after: Some(shorter), ..taken }, file.after)?
        {
            (file.after, kept.after) = (after, Some(shorter));
            shortened.push(file.path.clone());
        }
        rewritten.extend((is_rewritten(store, &kept, present)?).then(|| file.path.clone()));
    }
    let name = |paths: &[FilePath]| (!paths.is_empty()).then(|| name_some(paths, 5));
    let warnings = [
        name(&shortened)
            .map(|it| format!("The accepted lines that you have since deleted in {it} are not in the commit.")),
        name(&rewritten).map(|it| {
            format!("You have since changed accepted lines in {it}. The commit has the run's; yours are uncommitted.")
        }),
    ];
    Ok(warnings.into_iter().flatten().collect())
}

fn text(store: &Store, node: Option<Node>) -> Result<Option<Vec<u8>>> {
    match node {
        None => Ok(Some(Vec::new())),
        Some(Node::File { id, saved: true, size, .. }) if size <= LARGEST_COMPARED => {
            Ok(Some(store.get(id)?).filter(|bytes| !is_binary(bytes)))
        }
        Some(_) => Ok(None),
    }
}

/// The version that the change made, without those of its new lines that `present` has dropped. Nothing if there are none.
fn without_deleted(store: &Store, change: &Difference, present: Option<Node>) -> Result<Option<Node>> {
    let texts = (text(store, change.before)?, text(store, change.after)?, text(store, present)?);
    let (Some(Node::File { mode, .. }), (Some(before), Some(after), Some(present))) = (change.after, texts) else {
        return Ok(None);
    };
    let (added, since) = (added_lines(&before, &after), Comparison::new(&after, &present));
    let dropped = since.edits().into_iter().filter(|(_, new)| new.is_empty()).flat_map(|(old, _)| old);
    let deleted: BTreeSet<_> = dropped.filter(|line| added.contains(line)).collect();
    if deleted.is_empty() {
        return Ok(None);
    }
    let kept = since.old.iter().enumerate().filter(|(line, _)| !deleted.contains(line));
    let bytes = kept.map(|(_, text)| *text).collect::<Vec<_>>().concat();
    Ok(Some(Node::File { mode, id: store.put(&bytes)?, size: bytes.len() as u64, saved: true }))
}

fn added_lines(before: &[u8], after: &[u8]) -> BTreeSet<usize> {
    Comparison::new(before, after).edits().into_iter().flat_map(|(_, new)| new).collect()
}

/// Whether `present` lacks a line that the change has added.
fn is_rewritten(store: &Store, change: &Difference, present: Option<Node>) -> Result<bool> {
    let (Some(before), Some(after), Some(now)) =
        (text(store, change.before)?, text(store, change.after)?, text(store, present)?)
    else {
        return Ok(holds(store, change, present)? != Some(true));
    };
    let added = added_lines(&before, &after);
    Ok(Comparison::new(&after, &now).edits().into_iter().flat_map(|(old, _)| old).any(|line| added.contains(&line)))
}
