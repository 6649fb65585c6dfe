//! Following accepted changes into files that a later commit of the user's has renamed.

use std::cell::LazyCell;

use super::tree::Difference;
use super::working_copy::Workspace;
use crate::run::{Bytes, FilePath, Head};

/// The changes, each under the name that its file has in the checkout now.
pub fn under_present_names(workspace: &Workspace, now: Head, mut changes: Vec<Difference>) -> Vec<Difference> {
    let renames = LazyCell::new(|| committed_renames(workspace, now).unwrap_or_default());
    let is_missing = |path: &FilePath| workspace.checkout.join(path.as_path()).symlink_metadata().is_err();
    for change in changes.iter_mut().filter(|change| change.after.is_some() && is_missing(&change.path)) {
        change.path =
            renames.iter().fold(&change.path, |path, (old, new)| if old == path { new } else { path }).clone();
    }
    changes
}

/// The old and the new path of each rename since the run began, oldest first.
fn committed_renames(workspace: &Workspace, now: Head) -> Option<Vec<(FilePath, FilePath)>> {
    let base = workspace.load_head(now).ok()?.base;
    let range = base.origin.or(base.commit).map_or("HEAD".to_owned(), |origin| format!("{origin}..HEAD"));
    let log = ["log", "--reverse", "--no-show-signature", "--format=", "-M", "--diff-filter=R", "--name-status", "-z"];
    let listing = workspace.git.run(&workspace.checkout, &[&log[..], &[&range, "--"]].concat()).ok()?;
    let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
    Some(fields.as_chunks().0.iter().map(|[_, old, new]| (Bytes(old.to_vec()), Bytes(new.to_vec()))).collect())
}
