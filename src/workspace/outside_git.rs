//! Work that a run's base has and git's history lacks: what a commit of the run goes without, and what an accept
//! deletes the only copy of.

use std::collections::{BTreeMap, BTreeSet};

use super::checkpoint::Receipt;
use super::exchange::newer_changes;
use super::git_entries::{GitEntry, committed_entries, index_entries, uncommitted_paths};
use super::merge::{holds, merged};
use super::patch::git_id;
use super::presence::{FILES_SAMPLED, accepted_files, is_in_checkout, sample_accepted, version_in};
use super::renames::find_renames;
use super::tree::{Difference, Lookup, Node};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::{FilePath, Head, ObjectId};

/// Some of the files in which a commit lacks what the run has had among its files, and has not made itself.
#[derive(Default)]
pub struct Lacking {
    /// The user has yet to commit that work.
    pub uncommitted: Vec<FilePath>,
    /// They have since committed it elsewhere or put it away, or it never reached their checkout.
    pub elsewhere: Vec<FilePath>,
}

/// What the accepts of `receipts` have brought is the run's own.
pub fn lacking_of_base(workspace: &Workspace, now: Head, receipts: &[ObjectId], commit: &str) -> Result<Lacking> {
    let uncommitted = uncommitted_paths(&workspace.git, &workspace.checkout)?;
    let mut lacking = Lacking::default();
    for change in uncommitted_in_base(workspace, now, receipts, &uncommitted)? {
        // The run may have renamed the file, and the commit has none of the user's lines under the new name either.
        let version = version_in(workspace, commit, &change)?;
        if (version.is_none() && change.after.is_some()) || holds(&workspace.store, &change, version)? == Some(false) {
            match uncommitted.contains(&change.path) && is_in_checkout(workspace, &change)? {
                true => lacking.uncommitted.push(change.path),
                false => lacking.elsewhere.push(change.path),
            }
        }
    }
    Ok(lacking)
}

/// Some of the changes from the base's commit to the base, without the run's own.
fn uncommitted_in_base(
    workspace: &Workspace,
    now: Head,
    receipts: &[ObjectId],
    uncommitted: &BTreeSet<FilePath>,
) -> Result<Vec<Difference>> {
    let (store, start) = (&workspace.store, workspace.load_head(now)?.base.commit);
    let entries = |commit: Option<&str>| committed_entries(&workspace.git, &workspace.checkout, commit);
    let (at_start, at_head) = (entries(start.as_deref())?, entries(Some("HEAD"))?);
    // Reading every file would be slow. If the base and its commit differ in one, then so do the base and the
    // checkout, or the checkout and HEAD, or HEAD and that commit.
    let mut paths: BTreeSet<_> = newer_changes(workspace, now)?.1.into_iter().map(|change| change.path).collect();
    paths.extend(uncommitted.iter().chain(differing(&at_start, &at_head)).cloned());
    let (accepted, mut base) = (sample_accepted(workspace, now, receipts)?, Lookup::new(store, now.base));
    let mut changes = Vec::new();
    for path in paths {
        let (after, committed) = (base.offered(&path)?, at_start.get(&path));
        let may_differ = match after {
            Some(Node::File { id, saved: true, .. }) => match committed {
                Some(entry) => git_id(&store.get(id)?) != entry.id,
                None => !path.parents().any(|folder| at_start.get(&folder).is_some_and(GitEntry::is_submodule)),
            },
            Some(_) => false,
            None => committed.is_some_and(GitEntry::is_file),
        };
        if !may_differ {
            continue;
        }
        let change = Difference { path, before: None, after };
        let mut before = start.as_deref().map(|start| version_in(workspace, start, &change)).transpose()?.flatten();
        for own in accepted.iter().filter(|own| own.path == change.path) {
            before = merged(store, own, before)?.unwrap_or(before);
        }
        changes.extend((!Node::same(before, after)).then_some(Difference { before, ..change }));
        if changes.len() == FILES_SAMPLED {
            break;
        }
    }
    Ok(changes)
}

fn differing<'a>(
    one: &'a BTreeMap<FilePath, GitEntry>,
    other: &'a BTreeMap<FilePath, GitEntry>,
) -> impl Iterator<Item = &'a FilePath> {
    one.keys().chain(other.keys()).filter(|path| one.get(path) != other.get(path))
}

/// The user's files that the newest of these accepts has deleted, and that git does not track.
pub fn deleted_untracked(workspace: &Workspace, now: Head, receipts: &[ObjectId]) -> Result<Vec<FilePath>> {
    let Some((&newest, earlier)) = receipts.split_last() else { return Ok(Vec::new()) };
    let writes = workspace.store.get_json::<Receipt>(newest)?.writes;
    let files = writes.iter().filter_map(Difference::of_files);
    let mut deleted: BTreeSet<_> = files.filter(|write| write.after.is_none()).map(|write| write.path).collect();
    if !deleted.is_empty() {
        let tracked = index_entries(&workspace.git, &workspace.checkout)?;
        // What a submodule tracks is not listed here.
        deleted.retain(|path| !tracked.contains_key(path) && !path.parents().any(|it| tracked.contains_key(&it)));
    }
    if !deleted.is_empty() {
        let own = accepted_files(workspace, now, earlier, usize::MAX)?.into_iter().filter(|it| it.before.is_none());
        for path in own.map(|created| created.path).chain(find_renames(&workspace.store, &writes)?.into_keys()) {
            deleted.remove(&path);
        }
    }
    Ok(deleted.into_iter().collect())
}
