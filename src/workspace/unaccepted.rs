//! Finding the work that only a workspace has.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::agent_commits::{made_in_workspace, own_and_pulled};
use super::changes::changed_files;
use super::checkpoint::Checkpoint;
use super::git::Git;
use super::git_entries::index_entries;
use super::merge::Merge;
use super::repository::{below, is_linked_worktree, nested_repositories};
use super::tree::{Difference, Lookup};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::{Bytes, FilePath, Head, LeftOut, WhyLeftOut};

#[derive(Default)]
pub struct Unaccepted {
    pub files: Vec<String>,
    pub side_commits: Vec<SideCommit>,
}

/// A side branch, a tag, a stash entry, or a commit that was left on a detached HEAD.
pub struct SideCommit {
    /// From the top of the project; empty for its own repository.
    pub repository: PathBuf,
    pub name: String,
    pub commit: String,
}

impl Unaccepted {
    pub fn names(&self) -> Vec<String> {
        let describe = |SideCommit { repository, name, .. }: &SideCommit| match repository.as_os_str().is_empty() {
            true => format!("commits in the workspace's `{name}`"),
            false => format!("commits in `{name}` of {}", repository.display()),
        };
        self.files.iter().cloned().chain(self.side_commits.iter().map(describe)).collect()
    }
}

/// What would be lost with the workspace: changes that the checkout lacks, judged by content,
/// and commits or stashes that are neither in these files nor in the user's repository.
pub fn find_unaccepted(workspace: &Workspace, now: Head, commit: Option<&str>) -> Result<Unaccepted> {
    // The commit that holds these files counts only while a ref of the user's still reaches it.
    let is_reached = |commit| {
        let refs = workspace.git.run(&workspace.checkout, &["for-each-ref", "--count=1", "--contains", commit]);
        refs.is_ok_and(|refs| !refs.is_empty())
    };
    let in_branch = commit.is_some_and(is_reached);
    let changes = if in_branch { Vec::new() } else { changed_files(&workspace.store, now.base, now.files)? };
    let merge = Merge::plan(&workspace.store, &changes, &workspace.checkout)?;
    let writes = merge.writes.iter().filter_map(Difference::of_files).map(|write| write.path);
    let files = writes.chain(merge.conflicts.into_iter().map(|conflict| conflict.path)).map(|path| path.to_string());
    Ok(Unaccepted { files: files.collect(), side_commits: all_side_commits(workspace, now)? })
}

/// How many of the commits that the run began on are on no branch of the workspace any more, as after a reset.
pub fn dropped_commits(workspace: &Workspace, now: Head) -> Result<usize> {
    let (Workspace { git, top, .. }, Checkpoint { head, base, .. }) = (workspace, workspace.load_head(now)?);
    let Some((present, origin)) = head.commit.zip(base.origin).filter(|(present, origin)| present != origin) else {
        return Ok(0);
    };
    // A commit that was only rebased or reworded still has its changes there.
    let range = format!("{present}...{origin}");
    let listing = ["rev-list", "--cherry-pick", "--right-only", "--no-merges", &range, "--"];
    let (lacking, kept) =
        (git.line(top, &listing)?, ["for-each-ref", "--count=1", "--contains", &origin, "refs/heads"]);
    Ok(if lacking.is_empty() || !git.line(top, &kept)?.is_empty() { 0 } else { lacking.lines().count() })
}

/// How many commits of others the agent has pulled or merged in, that the checkout's branch lacks.
pub fn pulled_by_agent(workspace: &Workspace, now: Head) -> Result<usize> {
    let (Workspace { git, checkout, .. }, Checkpoint { head, base, .. }) = (workspace, workspace.load_head(now)?);
    let Some((present, origin)) = head.commit.zip(base.origin).filter(|(present, origin)| present != origin) else {
        return Ok(0);
    };
    let range = ["--no-merges", &present, &format!("^{origin}")];
    let (_, pulled) = own_and_pulled(workspace, &made_in_workspace(workspace), &range)?;
    if pulled.is_empty() {
        return Ok(0);
    }
    let in_branch = git.line(checkout, &["rev-list", "HEAD", &format!("^{origin}"), "--"])?;
    let in_branch: BTreeSet<_> = in_branch.lines().collect();
    Ok(pulled.into_iter().filter(|id| !in_branch.contains(id.as_str())).count())
}

/// The files that the agent has taken out of git but left on the disk, and that the user's repository still tracks.
pub fn untracked_by_agent(workspace: &Workspace, now: Head) -> Result<Vec<FilePath>> {
    let Workspace { git, top, checkout, .. } = workspace;
    let Some(origin) = workspace.load_head(now)?.base.origin else { return Ok(Vec::new()) };
    let listing = git.run(top, &["diff-index", "--cached", "--name-only", "--diff-filter=D", "-z", &origin, "--"])?;
    let mut files: Vec<_> = listing.split(|&byte| byte == 0).map(|path| Bytes(path.to_vec())).collect();
    files.retain(|path| top.join(path.as_path()).is_file());
    if !files.is_empty() {
        let tracked = index_entries(git, checkout)?;
        files.retain(|path| tracked.contains_key(path));
    }
    Ok(files)
}

pub fn side_commit_names(workspace: &Workspace, now: Head) -> Result<Vec<String>> {
    Ok(Unaccepted { files: Vec::new(), side_commits: all_side_commits(workspace, now)? }.names())
}

fn all_side_commits(workspace: &Workspace, now: Head) -> Result<Vec<SideCommit>> {
    let (not_covered, mut found) = (workspace.load_head(now)?.not_covered, Vec::new());
    for repository in std::iter::once(Path::new("")).chain(nested_repositories(&not_covered)) {
        let own = below(&workspace.top, repository);
        // A worktree has the branches and stashes of the repository that it belongs to.
        if own.join(".git").exists() && !is_linked_worktree(&own) {
            let unknown = "Foredeck cannot tell whether the workspace has stashes or branches of its own";
            found.extend(side_commits(workspace, repository).map_err(|problem| problem.during(unknown))?);
        }
    }
    Ok(found)
}

fn side_commits(workspace: &Workspace, repository: &Path) -> Result<Vec<SideCommit>> {
    let (git, [own, users]) = (&workspace.git, [&workspace.top, &workspace.checkout].map(|top| below(top, repository)));
    let format = "--format=%(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end) %(refname:short)";
    let references = ["for-each-ref", format, "refs/heads", "refs/tags"];
    let not_merged: &[&str] = if git.commit(&own, "HEAD").is_some() { &["--no-merged", "HEAD"] } else { &[] };
    let listed = [
        git.line(&own, &[&references[..], not_merged].concat())?,
        git.line(&own, &["stash", "list", "--format=%H %gd"])?,
        if not_merged.is_empty() { String::new() } else { left_detached(git, &own)? },
    ];
    // If the user's repository cannot be read, it is taken to have none of them.
    let users_references = git.line(&users, &references).unwrap_or_default();
    let is_only_here = |(commit, name): &(&str, &str)| {
        !name.starts_with("rolled-back/") && !users_references.contains(commit) && git.commit(&users, commit).is_none()
    };
    let found =
        listed.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once(' ')).filter(is_only_here);
    let side_commit = |(commit, name): (&str, &str)| SideCommit {
        repository: repository.to_owned(),
        name: name.to_owned(),
        commit: commit.to_owned(),
    };
    Ok(found.map(side_commit).collect())
}

/// The commits that were made on a detached HEAD and then left there, as lines of an id and a name.
/// Those that an amend or a rebase has replaced are in the reflog too, and are no loss.
fn left_detached(git: &Git, top: &Path) -> Result<String> {
    let moves = git.line(top, &["log", "--walk-reflogs", "--no-show-signature", "--format=%gs", "HEAD", "--"])?;
    let left = moves.lines().filter_map(|line| line.strip_prefix("checkout: moving from ")?.split(' ').next());
    let left: BTreeSet<_> = left.filter(|id| id.len() >= 40 && id.bytes().all(|it| it.is_ascii_hexdigit())).collect();
    let mut lines = String::new();
    for id in left {
        if !git.line(top, &["rev-list", "--ignore-missing", "-1", id, "--not", "--all", "--"])?.is_empty() {
            lines += &format!("{id} {id:.8}\n");
        }
    }
    Ok(lines)
}

/// The changed files that only the workspace holds, because they are too large for checkpoints.
pub fn unsaved_changes(workspace: &Workspace, now: Head) -> Result<Vec<String>> {
    let files = changed_files(&workspace.store, now.base, now.files)?.into_iter();
    Ok(files
        .filter(|file| file.after.is_some_and(|node| !node.is_covered()))
        .map(|file| file.path.to_string())
        .collect())
}

/// What the workspace has and its checkpoint does not, so that a workspace made from that would lack it.
pub fn only_copies(workspace: &Workspace, now: Head, left_out: &[LeftOut]) -> Result<Vec<String>> {
    let mut found = [unsaved_changes(workspace, now)?, side_commit_names(workspace, now)?].concat();
    let mut saved = Lookup::new(&workspace.store, workspace.load_head(now)?.tree);
    // What was set aside is in the store already.
    for LeftOut { path, .. } in left_out.iter().filter(|it| it.is_only_copy() && it.why != WhyLeftOut::SetAside) {
        let node = saved.entry(&path.as_str().into())?.map(|entry| entry.node);
        if !node.is_some_and(|node| node.is_covered() && !node.is_folder()) {
            found.push(path.clone());
        }
    }
    Ok(found)
}
