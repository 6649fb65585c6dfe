//! What an agent would publish besides the run's changes. A workspace starts with the user's uncommitted work in it,
//! which `git add -A` takes along although no diff shows it.

use std::collections::BTreeSet;

use super::git_entries::{committed_version, uncommitted_paths};
use super::presence::FILES_SAMPLED;
use super::tree::{Difference, Lookup, Node};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::{Bytes, FilePath, Head};

/// Some of the paths in the agent's unpushed commits where the run's base differs from the commit that it began on.
/// `with_files` adds those that the agent has not committed yet.
pub fn published_from_base(workspace: &Workspace, now: Head, with_files: bool) -> Result<Vec<FilePath>> {
    let (Workspace { store, git, top, .. }, base) = (workspace, workspace.load_head(now)?.base);
    let origin = base.origin.or(base.commit);
    let log = ["log", "--ignore-missing", "--format=", "--name-only", "--no-renames", "--no-show-signature", "-z"];
    let range = ["HEAD", "--not", "--remotes"];
    let listing = git.run(top, &[&log[..], &range, origin.as_deref().as_slice(), &["--"]].concat())?;
    let mut paths: BTreeSet<_> =
        listing.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(|path| Bytes(path.to_vec())).collect();
    if with_files {
        paths.extend(uncommitted_paths(git, top)?);
    }

    let (mut in_base, mut in_files, mut candidates) =
        (Lookup::new(store, now.base), Lookup::new(store, now.files), Vec::new());
    for path in paths {
        let after = in_base.offered(&path)?;
        candidates.push((!Node::same(after, in_files.offered(&path)?), Difference { path, before: None, after }));
    }
    // A file that the run has left alone is the likeliest.
    candidates.sort_by_key(|(is_changed_by_run, _)| *is_changed_by_run);
    let mut found = Vec::new();
    for (_, change) in candidates.into_iter().take(FILES_SAMPLED) {
        let version = |origin| committed_version(store, (git, top), origin, &change);
        let committed = origin.as_deref().map(version).transpose()?.flatten();
        found.extend((committed.and_then(Node::blob) != change.after.and_then(Node::blob)).then_some(change.path));
    }
    found.sort();
    Ok(found)
}

/// How many of the user's own commits lie below the agent's, and are on none of their remotes yet.
pub fn unpushed_commits(workspace: &Workspace, now: Head) -> Result<usize> {
    let (Workspace { git, top, checkout, .. }, base) = (workspace, workspace.load_head(now)?.base);
    let shared = base.origin.or(base.commit).and_then(|origin| git.line(top, &["merge-base", "HEAD", &origin]).ok());
    let Some(shared) = shared else { return Ok(0) };
    // The user may have pushed them since the run began, and so may the agent.
    let unpushed = |top| git.line(top, &["rev-list", "--ignore-missing", &shared, "--not", "--remotes", "--"]);
    let (by_agent, by_user) = (unpushed(top)?, unpushed(checkout)?);
    let by_user: BTreeSet<_> = by_user.lines().collect();
    Ok(by_agent.lines().filter(|id| by_user.contains(id)).count())
}
