//! Reading and setting the entries of git's trees and index.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::git::Git;
use super::store::Store;
use super::tree::{Difference, Node};
use crate::problem::Result;
use crate::run::{Bytes, FilePath};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitEntry {
    pub mode: String,
    pub id: String,
}

pub struct GitChange {
    pub path: FilePath,
    pub before: Option<GitEntry>,
    pub after: Option<GitEntry>,
}

impl GitEntry {
    fn new(mode: &str, id: &str) -> Option<Self> {
        (mode != "000000").then(|| Self { mode: mode.to_owned(), id: id.to_owned() })
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    pub fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }
}

/// Between two commits or trees. A rename is a deletion and a creation.
pub fn git_changes(git: &Git, top: &Path, before: &str, after: &str) -> Result<Vec<GitChange>> {
    Ok(parse_changes(&git.run(top, &["diff-tree", "-r", "-z", "--no-renames", before, after])?))
}

/// Gives HEAD's entry back to each staged file that differs from the file on disk.
pub fn unstage_outdated(git: &Git, top: &Path) -> Result<()> {
    const RAW: [&str; 7] =
        ["diff", "--raw", "-z", "--no-renames", "--no-abbrev", "--no-relative", "--ignore-submodules"];
    // A conflict of a merge that is under way stays one.
    let staged = parse_changes(&git.run(top, &[&RAW[..], &["--cached", "--diff-filter=u"]].concat())?);
    if staged.is_empty() {
        return Ok(());
    }
    let differing: BTreeSet<_> = parse_changes(&git.run(top, &RAW)?).into_iter().map(|change| change.path).collect();
    let is_outdated = |change: &GitChange| match change.after {
        Some(_) => differing.contains(&change.path),
        None => top.join(change.path.as_path()).symlink_metadata().is_ok_and(|found| !found.is_dir()),
    };
    let entries: Vec<_> = staged.into_iter().filter(is_outdated).map(|change| (change.path, change.before)).collect();
    if entries.is_empty() { Ok(()) } else { set_entries(git, top, &entries) }
}

fn parse_changes(listing: &[u8]) -> Vec<GitChange> {
    let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
    let change = |[facts, path]: &[&[u8]; 2]| {
        let facts: Vec<_> = str::from_utf8(facts).ok()?.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, _] = facts[..] else { return None };
        let (before, after) = (GitEntry::new(old_mode, old_id), GitEntry::new(new_mode, new_id));
        Some(GitChange { path: Bytes(path.to_vec()), before, after })
    };
    fields.as_chunks().0.iter().filter_map(change).collect()
}

pub fn index_entries(git: &Git, top: &Path) -> Result<BTreeMap<FilePath, GitEntry>> {
    let entry = |line: &[u8]| {
        let (facts, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
        let mut facts = str::from_utf8(facts).ok()?.split(' ');
        Some((Bytes(path[1..].to_vec()), GitEntry::new(facts.next()?, facts.next()?)?))
    };
    Ok(git.run(top, &["ls-files", "--stage", "-z"])?.split(|&byte| byte == 0).filter_map(entry).collect())
}

/// Empty if there is no such commit, as in a repository that has none yet.
pub fn committed_entries(git: &Git, top: &Path, revision: Option<&str>) -> Result<BTreeMap<FilePath, GitEntry>> {
    let Some(commit) = revision.and_then(|revision| git.commit(top, revision)) else { return Ok(BTreeMap::new()) };
    let entry = |line: &[u8]| {
        let (facts, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
        let mut facts = str::from_utf8(facts).ok()?.split(' ');
        Some((Bytes(path[1..].to_vec()), GitEntry::new(facts.next()?, facts.nth(1)?)?))
    };
    Ok(git.run(top, &["ls-tree", "-r", "-z", &commit])?.split(|&byte| byte == 0).filter_map(entry).collect())
}

/// A path without an entry leaves the index.
pub fn set_entries(git: &Git, top: &Path, entries: &[(FilePath, Option<GitEntry>)]) -> Result<()> {
    let absent = format!("0 {}", "0".repeat(empty_tree(git, top)?.len()));
    let line = |(path, entry): &(FilePath, Option<GitEntry>)| {
        let facts = entry.as_ref().map_or(absent.clone(), |GitEntry { mode, id }| format!("{mode} {id}"));
        [facts.as_bytes(), b"\t", &path.0, b"\0"].concat()
    };
    let input: Vec<_> = entries.iter().flat_map(line).collect();
    git.run_with_input(top, &["update-index", "--add", "--replace", "-z", "--index-info"], &input).map(drop)
}

pub fn empty_tree(git: &Git, top: &Path) -> Result<String> {
    git.line(top, &["hash-object", "-t", "tree", "/dev/null"])
}

/// The file of this change as a commit of the user's has it. It takes its mode from the change.
pub fn committed_version(
    store: &Store,
    (git, checkout): (&Git, &Path),
    commit: &str,
    change: &Difference,
) -> Result<Option<Node>> {
    let object = format!("{commit}:{}", change.path);
    let Ok(bytes) = git.run(checkout, &["cat-file", "--filters", &object]) else { return Ok(None) };
    let mode = if let Some(Node::File { mode, .. }) = change.after.or(change.before) { mode } else { 0o644 };
    Ok(Some(Node::File { mode, id: store.put(&bytes)?, size: bytes.len() as u64, saved: true }))
}

pub fn uncommitted_paths(git: &Git, top: &Path) -> Result<BTreeSet<FilePath>> {
    let listing = git.run(top, &["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"])?;
    Ok(listing.split(|&byte| byte == 0).filter_map(|line| Some(Bytes(line.get(3..)?.to_vec()))).collect())
}
