//! Changes that a run has put on a branch, and that the checkout has since got by a merge, a squash or a rebase.
//!
//! They belong in the base, like those of any accept. Otherwise the next accept would undo what the user has since done
//! to them, and would miss it if the agent took one back. The user may switch branches, so they are worked out anew
//! whenever the base is settled.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::checkpoint::{Base, Checkpoint, Receipt};
use super::git::Git;
use super::git_entries::committed_version;
use super::merge::{holds, inspect, merged};
use super::select::graft;
use super::store::{Store, unless_damaged};
use super::tree::{Difference, Lookup, Node};
use crate::problem::Result;
use crate::run::{Bytes, FilePath, Layer, ObjectId, Run};

/// Each costs a call of git.
const COMMITS_SEARCHED: &str = "--max-count=20";
const FILES_COMPARED: usize = 200;
/// Without context, a patch is the same wherever it was applied.
const PLAIN_PATCH: [&str; 7] =
    ["-U0", "--full-index", "--no-color", "--no-ext-diff", "--no-textconv", "--no-renames", "--"];

/// Takes them out of the base. One that an accept has built on stays.
pub fn withdraw(store: &Store, base: &mut Base) -> Result<()> {
    let (mut present, mut reversed) = (Lookup::new(store, base.tree), Vec::new());
    for change in std::mem::take(&mut base.pulled) {
        match Node::same(present.offered(&change.path)?, change.after) {
            true => reversed.push(change.reversed()),
            false => base.pulled.push(change),
        }
    }
    base.tree = graft(store, base.tree, &reversed)?;
    Ok(())
}

/// Nothing if the store lacks it, as another machine's may.
pub fn load_receipt(store: &Store, id: ObjectId) -> Result<Option<Receipt>> {
    unless_damaged(store.get_json(id))
}

/// Puts into the base those that have entered the checkout's history since the base's commit.
pub fn apply(store: &Store, base: &mut Base, run: &Run, git: &Git, checkout: &Path) -> Result<()> {
    let mut found = find(store, base, run, git, checkout)?;
    // The user has left the branch on which an accept built on these, so the checkout lacks that accept too.
    let left: Vec<_> = base.pulled.extract_if(.., |kept| found.remove(&kept.path).is_none()).collect();
    let found: Vec<_> = found.into_values().filter(|change| !Node::same(change.before, change.after)).collect();
    let changes: Vec<_> = left.iter().map(Difference::reversed).chain(found.iter().cloned()).collect();
    base.tree = graft(store, base.tree, &changes)?;
    base.pulled.extend(found);
    Ok(())
}

fn find(store: &Store, base: &Base, run: &Run, git: &Git, checkout: &Path) -> Result<BTreeMap<FilePath, Difference>> {
    if run.branch_receipts().next().is_none() || git.commit(checkout, "HEAD").is_none_or(|it| base.commit == Some(it)) {
        return Ok(BTreeMap::new());
    }
    let news = NewCommits::since(base.commit.clone(), store, git, checkout)?;
    let (mut in_base, mut found) = (Lookup::new(store, base.tree), BTreeMap::new());
    let own_commits: Vec<_> = run.branch_receipts().map(|(commit, _)| commit).collect();
    for (commit, receipt) in run.branch_receipts() {
        let Some(Receipt { accepted, step, .. }) = load_receipt(store, receipt)? else { continue };
        // As after any accept, a rollback does not ask for the changes to be taken out of the checkout.
        if step.is_some_and(|step| run.is_rolled_back(step)) {
            continue;
        }
        let is_merged = news.include(commit) || news.repeat(commit, &accepted, &own_commits)?;
        for change in &accepted {
            let before = in_base.offered(&change.path)?;
            if !before.is_some_and(Node::is_folder) && (is_merged || news.have_made(change)?) {
                let path = change.path.clone();
                let pulled = found.entry(path.clone()).or_insert(Difference { path, before, after: before });
                pulled.after = merged(store, change, pulled.after)?.unwrap_or(change.after);
            }
        }
    }
    Ok(found)
}

/// Whether the checkout's history has the commit with all of an ancestor's changes, or a copy of it.
pub fn has_arrived(store: &Store, layer: &Layer, git: &Git, checkout: &Path) -> Result<bool> {
    let Some(commit) = &layer.commit else { return Ok(false) };
    if git.is_ancestor(checkout, commit, "HEAD") {
        return Ok(true);
    }
    let start = store.get_json::<Checkpoint>(layer.head.checkpoint)?.base.commit;
    let news = NewCommits::since(start, store, git, checkout)?;
    let own_commits: Vec<_> = layer.receipts.iter().map(|(commit, _)| commit.as_str()).collect();
    for (commit, receipt) in &layer.receipts {
        let Some(Receipt { accepted, .. }) = load_receipt(store, *receipt)? else { return Ok(false) };
        if !(accepted.is_empty() || news.include(commit) || news.repeat(commit, &accepted, &own_commits)?) {
            return Ok(false);
        }
    }
    Ok(!own_commits.is_empty())
}

/// The commits of the checkout's branch since a run's start or last sync.
struct NewCommits<'a> {
    store: &'a Store,
    git: &'a Git,
    checkout: &'a Path,
    start: Option<String>,
    range: String,
    touched: BTreeSet<FilePath>,
}

impl<'a> NewCommits<'a> {
    fn since(start: Option<String>, store: &'a Store, git: &'a Git, checkout: &'a Path) -> Result<Self> {
        // The user may have rewritten their history, and git may have dropped the old one.
        let start = start.filter(|start| git.commit(checkout, start).is_some());
        let range = start.as_ref().map_or("HEAD".to_owned(), |start| format!("{start}..HEAD"));
        let log = ["log", "--format=", "--no-show-signature", "--name-only", "--no-renames", "-z", &range, "--"];
        let touched = git.run(checkout, &log)?.split(|&byte| byte == 0).map(|path| Bytes(path.to_vec())).collect();
        Ok(Self { store, git, checkout, start, range, touched })
    }

    fn include(&self, commit: &str) -> bool {
        let is_below = |tip: &str| self.git.is_ancestor(self.checkout, commit, tip);
        is_below("HEAD") && !self.start.as_deref().is_some_and(is_below)
    }

    /// Whether one of them is a copy of the commit, as after a rebase, or a squash of a branch that held it.
    /// Only the files of its `changes` are compared.
    fn repeat(&self, commit: &str, changes: &[Difference], own_commits: &[&str]) -> Result<bool> {
        let Self { git, checkout, range, .. } = self;
        if !changes.iter().any(|change| self.touched.contains(&change.path)) || git.commit(checkout, commit).is_none() {
            return Ok(false);
        }
        let paths: Vec<_> = changes.iter().take(FILES_COMPARED).map(|it| format!(":(literal){}", it.path)).collect();
        let patch_ids = |command: &[&str]| -> Result<BTreeSet<String>> {
            let paths: Vec<_> = paths.iter().map(String::as_str).collect();
            let patches = git.run(checkout, &[command, &PLAIN_PATCH, &paths].concat())?;
            let listing = git.run_with_input(checkout, &["patch-id", "--stable"], &patches)?;
            Ok(listing.lines().filter_map(|line| Some(line.split_once(' ')?.0.to_owned())).collect())
        };
        let log = |commits: &str| patch_ids(&["log", "-p", "--no-show-signature", "--format=commit %H", commits]);
        let made = log(range)?;
        if !log(&format!("{commit}^!"))?.is_disjoint(&made) {
            return Ok(true);
        }
        // The branch may have been deleted. Then the reflogs know what the user added to it.
        let later = ["rev-list", COMMITS_SEARCHED, "--ancestry-path", "--ignore-missing", "--all", "--reflog"];
        let later = git.line(checkout, &[&later, own_commits, &[&format!("^{commit}"), "--"]].concat())?;
        for tip in later.lines().chain([commit]) {
            // Histories that have nothing in common have no such difference.
            if patch_ids(&["diff", &format!("HEAD...{tip}")]).is_ok_and(|squashed| !squashed.is_disjoint(&made)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Judged by content, for a commit that was copied in part, or with a conflict resolved.
    fn have_made(&self, change: &Difference) -> Result<bool> {
        let Self { store, git, checkout, range, .. } = self;
        let is_in = |version| holds(store, change, version).map(|holds| holds == Some(true));
        if !self.touched.contains(&change.path) {
            return Ok(false);
        }
        if is_in(inspect(store, &checkout.join(change.path.as_path()))?)? {
            return Ok(true);
        }
        let path = format!(":(literal){}", change.path);
        for commit in git.line(checkout, &["rev-list", COMMITS_SEARCHED, range, "--", &path])?.lines() {
            if is_in(committed_version(store, (git, checkout), commit, change)?)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
