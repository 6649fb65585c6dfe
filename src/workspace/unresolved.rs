//! What is left of a sync's conflicts: markers in a file, or the user's version beside it.

use super::changes::changed_files;
use super::merge::{LARGEST_MERGE, RUN_MARKER};
use super::store::Store;
use super::tree::{Difference, Node, Scope, compare};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::{FilePath, Head, SIDE_COPY};

/// Those of `changes` that cannot be accepted yet.
pub(super) fn unresolved<'a>(store: &Store, now: Head, changes: &'a [Difference]) -> Result<Vec<&'a FilePath>> {
    let has_marker = |node: Option<Node>| match node {
        Some(Node::File { id, saved: true, size, .. }) if size <= LARGEST_MERGE => store
            .get(id)
            .map(|bytes| crate::lines::split(&bytes).iter().any(|line| line.trim_ascii_end() == RUN_MARKER.as_bytes())),
        _ => Ok(false),
    };
    // A pick may leave a side copy out, and that holds the user's version of what the pick would replace.
    let mut copies = compare(store, Some(now.base), Some(now.files), Scope::Offered)?;
    copies.retain(|change| change.after.is_some() && change.path.0.ends_with(SIDE_COPY.as_bytes()));
    let mut paths = Vec::new();
    for change in changes {
        let has_copy = copies.iter().any(|copy| belongs_to_side_copy(&change.path, &copy.path));
        if has_copy || (has_marker(change.after)? && !has_marker(change.before)?) {
            paths.push(&change.path);
        }
    }
    Ok(paths)
}

pub fn open_conflicts(workspace: &Workspace, now: Head) -> Result<Vec<String>> {
    let changes = changed_files(&workspace.store, now.base, now.files)?;
    let paths = unresolved(&workspace.store, now, &changes)?.into_iter().map(ToString::to_string);
    let mut paths: Vec<_> = paths.map(|path| path.trim_end_matches(SIDE_COPY).to_owned()).collect();
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// Whether the path is the copy, what it is a copy of, or a file or folder that is in the way of that.
fn belongs_to_side_copy(path: &FilePath, copy: &FilePath) -> bool {
    let flat = |name: &[u8]| name.iter().map(|&byte| if byte == b'/' { b'-' } else { byte }).chain(*b"-").collect();
    let (own, original): (Vec<u8>, Vec<u8>) = (flat(&path.0), flat(&copy.0[..copy.0.len() - SIDE_COPY.len()]));
    path == copy || own.starts_with(&original) || (original.starts_with(&own) && !copy.is_within(path))
}
