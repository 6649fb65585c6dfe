//! Work that a run's base has and git's history lacks: what a commit of the run goes without, and what an accept
//! removes the only copy of.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::checkpoint::Receipt;
use super::exchange::newer_changes;
use super::git_entries::{GitEntry, committed_entries, empty_tree, git_changes, uncommitted_paths};
use super::merge::{holds, inspect, merged};
use super::patch::git_id;
use super::presence::{FILES_SAMPLED, is_in_checkout, sample_accepted, version_in};
use super::pulled::load_receipt;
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
    let (git, top) = (&workspace.git, &workspace.checkout);
    let at_start = committed_entries(git, top, start.as_deref())?;
    let tree =
        |revision: Option<&str>| revision.and_then(|it| git.commit(top, it)).map_or_else(|| empty_tree(git, top), Ok);
    let committed_since = git_changes(git, top, &tree(start.as_deref())?, &tree(Some("HEAD"))?)?;
    // Reading every file would be slow. If the base and its commit differ in one, then so do the base and the
    // checkout, or the checkout and HEAD, or HEAD and that commit.
    let mut paths: BTreeSet<_> = newer_changes(workspace, now)?.1.into_iter().map(|change| change.path).collect();
    paths.extend(uncommitted.iter().cloned().chain(committed_since.into_iter().map(|change| change.path)));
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

/// The files in which the newest of these accepts has taken out lines that git never had.
pub fn just_overwritten(workspace: &Workspace, now: Head, receipts: &[ObjectId]) -> Result<Vec<FilePath>> {
    let overwritten = overwritten_work(workspace, now, receipts, receipts.len().saturating_sub(1))?;
    Ok(overwritten.into_iter().map(|change| change.path).collect())
}

/// The ids of the versions that these commits have of these files.
fn committed_ids(workspace: &Workspace, revisions: &[&str], files: &[&Difference]) -> Result<HashSet<String>> {
    let names =
        files.iter().flat_map(|file| revisions.iter().map(|it| [it.as_bytes(), b":", &file.path.0, b"\n"].concat()));
    let (input, command) = (names.flatten().collect::<Vec<_>>(), ["cat-file", "--batch-check=%(objectname)"]);
    Ok(workspace.git.run_with_input(&workspace.checkout, &command, &input)?.lines().map(str::to_owned).collect())
}

/// The checkout's files as they were before these accepts, wherever one from `first` on has taken out lines that git
/// never had.
pub(super) fn overwritten_work(
    workspace: &Workspace,
    now: Head,
    receipts: &[ObjectId],
    first: usize,
) -> Result<Vec<Difference>> {
    let (Workspace { store, checkout, .. }, base) = (workspace, workspace.load_head(now)?.base);
    let mut revisions: Vec<_> =
        [&base.origin, &base.commit].into_iter().flatten().map(String::as_str).chain(["HEAD"]).collect();
    revisions.dedup();
    let content = |node: Option<Node>| match node {
        Some(Node::File { id, saved: true, .. }) => store.get(id),
        _ => Ok(Vec::new()),
    };
    let (mut brought, mut overwritten) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (place, &id) in receipts.iter().enumerate() {
        let Receipt { writes, accepted, .. } = load_receipt(store, id)?.unwrap_or_default();
        let is_replaced =
            |write: &&Difference| place >= first && matches!(write.before, Some(Node::File { saved: true, .. }));
        let replaced: Vec<_> = writes.iter().filter(is_replaced).collect();
        let (renames, committed) = match replaced.is_empty() {
            true => Default::default(),
            false => (find_renames(store, &writes)?, committed_ids(workspace, &revisions, &replaced)?),
        };
        for write in replaced {
            let before = content(write.before)?;
            if committed.contains(&git_id(&before)) {
                continue;
            }
            let path = renames.get(&write.path).unwrap_or(&write.path);
            let after = writes.iter().find(|it| it.path == *path).and_then(|it| it.after);
            let elsewhere = [content(after)?, content(inspect(store, &checkout.join(path.as_path()))?)?];
            let mut lost: HashSet<_> = lines_of(&before).collect();
            elsewhere.iter().flat_map(|text| lines_of(text)).for_each(|line| _ = lost.remove(line));
            for revision in &revisions {
                if !lost.is_empty() {
                    lines_of(&content(version_in(workspace, revision, write)?)?).for_each(|line| _ = lost.remove(line));
                }
            }
            // What an earlier accept has added is the agent's.
            for &(old, new) in brought.get(&write.path).into_iter().flatten() {
                let (old, new) = (content(old)?, content(new)?);
                let old: HashSet<_> = lines_of(&old).collect();
                lines_of(&new).filter(|line| !old.contains(line)).for_each(|line| _ = lost.remove(line));
            }
            overwritten.extend((!lost.is_empty()).then(|| write.reversed()));
        }
        accepted.into_iter().for_each(|it| brought.entry(it.path).or_default().push((it.before, it.after)));
    }
    Ok(overwritten)
}

fn lines_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}
