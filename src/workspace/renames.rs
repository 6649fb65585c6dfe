//! Finding renamed files, and merging the other side's edits into them as git does.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::{changed_files, with_content};
use super::merge::merge_file;
use super::store::Store;
use super::tree::{Difference, Node};
use crate::lines;
use crate::problem::Result;
use crate::run::{FileChange, FilePath, Head};

/// Beyond this many candidate pairs, only files with equal content are taken for renames.
const MOST_RENAME_PAIRS: usize = 2500;

/// Joins each created file with the deleted one that it came from, and gives that one's path beside it.
pub fn pair_renames(changes: Vec<FileChange>) -> Vec<(FileChange, Option<FilePath>)> {
    let (mut deleted, others): (Vec<_>, Vec<_>) = changes.into_iter().partition(|change| change.after.is_none());
    let may_compare =
        deleted.len() * others.iter().filter(|change| change.before.is_none()).count() <= MOST_RENAME_PAIRS;
    let mut files = Vec::new();
    for mut change in others {
        let new = change.after.as_ref().filter(|new| change.before.is_none() && new.size > 0);
        let same =
            new.and_then(|new| deleted.iter().position(|old| old.before.as_ref().is_some_and(|old| old.id == new.id)));
        let similar = || deleted.iter().position(|old| new.is_some() && may_compare && are_alike(old, &change));
        let old = same.or_else(similar).map(|index| deleted.remove(index));
        let renamed_from = old.map(|old| {
            change.before = old.before;
            old.path
        });
        files.push((change, renamed_from));
    }
    files.extend(deleted.into_iter().map(|change| (change, None)));
    files.sort_by(|one, other| one.0.path.cmp(&other.0.path));
    files
}

/// More than half of the lines are shared.
fn are_alike(deleted: &FileChange, created: &FileChange) -> bool {
    let Some(((old, _), (_, new))) = deleted.texts().zip(created.texts()) else { return false };
    let (old, new): (BTreeSet<_>, BTreeSet<_>) =
        (lines::split(old).into_iter().collect(), lines::split(new).into_iter().collect());
    old.intersection(&new).count() * 2 > old.len().max(new.len())
}

/// The new path of each renamed file, by its old one.
pub fn find_renames(store: &Store, changes: &[Difference]) -> Result<BTreeMap<FilePath, FilePath>> {
    let files = changes.iter().filter_map(Difference::of_files);
    let files: Vec<_> = files.filter(|file| file.before.is_none() || file.after.is_none()).collect();
    if files.iter().all(|file| file.before.is_none()) || files.iter().all(|file| file.after.is_none()) {
        return Ok(BTreeMap::new());
    }
    let pairs = pair_renames(with_content(store, &files)?).into_iter();
    Ok(pairs.filter_map(|(change, old)| Some((old?, change.path))).collect())
}

/// The same among the changes that a run offers.
pub fn renames_by_run(store: &Store, now: Head) -> Result<BTreeMap<FilePath, FilePath>> {
    find_renames(store, &changed_files(store, now.base, now.files)?)
}

/// Rewrites `changes` for a folder that has made the `others` to the same base, so that an edit follows its file.
pub fn follow_renames(store: &Store, changes: &[Difference], others: &[Difference]) -> Result<Vec<Difference>> {
    let by_path = |changes: &[Difference]| -> BTreeMap<_, _> {
        changes.iter().map(|change| (change.path.clone(), change.clone())).collect()
    };
    let (mut ours, theirs) = (by_path(changes), by_path(others));
    let is_file = |node: &Node| matches!(node, Node::File { .. });
    let edit = |change: &Difference| change.before.filter(is_file).zip(change.after.filter(is_file));
    let (our_renames, their_renames) = (find_renames(store, changes)?, find_renames(store, others)?);
    for (old, new) in &our_renames {
        if their_renames.get(old) == Some(new) {
            let before = ours[old].before;
            ours.entry(new.clone()).and_modify(|created| created.before = before);
        } else if let Some(((base, edited), moved)) = theirs.get(old).and_then(edit).zip(ours[new].after)
            && let Ok(merged) = merge_file(store, base, edited, moved)?
        {
            ours.entry(old.clone()).and_modify(|deleted| deleted.before = Some(edited));
            ours.entry(new.clone()).and_modify(|created| created.after = Some(merged));
        }
    }
    for (old, new) in their_renames {
        if ours.get(&old).and_then(edit).is_some() && !ours.contains_key(&new) {
            let moved = ours.remove(&old).map(|change| Difference { path: new.clone(), ..change });
            ours.extend(moved.map(|moved| (new, moved)));
        }
    }
    Ok(ours.into_values().collect())
}
