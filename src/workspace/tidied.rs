//! What the user has done to accepted lines before those are committed.
//!
//! A line that they have deleted, such as a password, must not reach their history. One that they have rewritten is
//! their own work, which stays uncommitted like any other.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::merge::{inspect, merged};
use super::presence::absent_from;
use super::renames::renames_by_run;
use super::store::Store;
use super::tree::{Difference, Node};
use super::working_copy::Workspace;
use crate::lines::{Comparison, is_binary, split};
use crate::problem::Result;
use crate::run::{FilePath, Head};
use crate::text::name_some;

const LARGEST_COMPARED: u64 = 4 << 20;

/// Takes the deleted lines out of `files`. `accepted` are the earlier accepts, oldest first. Gives the warnings.
pub fn leave_out_deleted(
    workspace: &Workspace,
    now: Head,
    files: &mut [Difference],
    accepted: &[Difference],
) -> Result<Vec<String>> {
    let mut by_path: BTreeMap<_, Vec<_>> = BTreeMap::new();
    accepted.iter().for_each(|change| by_path.entry(&change.path).or_default().push(change.clone()));
    let (store, mut shortened, mut rewritten) = (&workspace.store, Vec::<FilePath>::new(), Vec::<FilePath>::new());
    let renames = if accepted.is_empty() { BTreeMap::new() } else { renames_by_run(store, now)? };
    let old_names: BTreeMap<_, _> = renames.iter().map(|(old, new)| (new, old)).collect();
    let before: BTreeMap<_, _> = files.iter().map(|file| (file.path.clone(), file.before)).collect();
    for file in files.iter_mut().filter(|file| file.after.is_some()) {
        // The checkout still has the file under the name that it was accepted with.
        let path = old_names.get(&file.path).copied().unwrap_or(&file.path);
        let Some(accepts) = by_path.remove(path) else { continue };
        let present = inspect(store, &workspace.checkout.join(path.as_path()))?;
        let Some(tidying) = Tidying::of(store, before.get(path).copied().flatten(), &accepts, present)? else {
            continue;
        };
        if absent_from(workspace, "HEAD", accepts)?.is_empty() {
            continue;
        }
        let after = tidying.deletion.map(|deletion| merged(store, &deletion, file.after)).transpose()?.flatten();
        if let Some(after) = after {
            file.after = after;
            shortened.push(file.path.clone());
        }
        rewritten.extend(tidying.has_rewritten.then(|| file.path.clone()));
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

/// What has become of one file's accepted lines.
struct Tidying {
    /// From the accepted version to one without the lines that are gone.
    deletion: Option<Difference>,
    has_rewritten: bool,
}

impl Tidying {
    /// Nothing if they are all there, or if the file is gone or is not text.
    fn of(store: &Store, before: Option<Node>, accepts: &[Difference], present: Option<Node>) -> Result<Option<Self>> {
        let Some(newest) = accepts.last().filter(|_| present.is_some()) else { return Ok(None) };
        let accepted = newest.after;
        let texts = (text(store, before)?, text(store, accepted)?, text(store, present)?);
        let (Some(Node::File { mode, .. }), (Some(before), Some(after), Some(now))) = (accepted, texts) else {
            return Ok(None);
        };
        // After a sync, `before` has the user's newer lines, and `after` their older ones, which no accept has brought.
        let mut brought = HashSet::new();
        for change in accepts {
            let [old, new] = [text(store, change.before)?, text(store, change.after)?].map(Option::unwrap_or_default);
            let lines = split(&new);
            brought.extend(added_lines(&old, &new).into_iter().map(|line| lines[line].to_vec()));
        }
        let (added, since) = (added_lines(&before, &after), Comparison::new(&after, &now));
        let (mut deleted, mut has_rewritten) = (BTreeSet::new(), false);
        for (old, new) in since.edits() {
            let mut own = old.filter(|line| added.contains(line) && brought.contains(since.old[*line]));
            if new.is_empty() { deleted.extend(own) } else { has_rewritten |= own.next().is_some() }
        }
        if deleted.is_empty() {
            return Ok(has_rewritten.then_some(Self { deletion: None, has_rewritten }));
        }
        let kept = since.old.iter().enumerate().filter(|(line, _)| !deleted.contains(line));
        let bytes = kept.map(|(_, text)| *text).collect::<Vec<_>>().concat();
        let shorter = Node::File { mode, id: store.put(&bytes)?, size: bytes.len() as u64, saved: true };
        let deletion = Difference { path: newest.path.clone(), before: accepted, after: Some(shorter) };
        Ok(Some(Self { deletion: Some(deletion), has_rewritten }))
    }
}

fn added_lines(before: &[u8], after: &[u8]) -> BTreeSet<usize> {
    Comparison::new(before, after).edits().into_iter().flat_map(|(_, new)| new).collect()
}
