//! Reading and setting the entries of git's trees and index.

use std::collections::BTreeMap;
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
    let listing = git.run(top, &["diff-tree", "-r", "-z", "--no-renames", before, after])?;
    let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
    let change = |[facts, path]: &[&[u8]; 2]| {
        let facts: Vec<_> = str::from_utf8(facts).ok()?.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, _] = facts[..] else { return None };
        let (before, after) = (GitEntry::new(old_mode, old_id), GitEntry::new(new_mode, new_id));
        Some(GitChange { path: Bytes(path.to_vec()), before, after })
    };
    Ok(fields.as_chunks().0.iter().filter_map(change).collect())
}

pub fn index_entries(git: &Git, top: &Path) -> Result<BTreeMap<FilePath, GitEntry>> {
    let entry = |line: &[u8]| {
        let (facts, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
        let mut facts = str::from_utf8(facts).ok()?.split(' ');
        Some((Bytes(path[1..].to_vec()), GitEntry::new(facts.next()?, facts.next()?)?))
    };
    Ok(git.run(top, &["ls-files", "--stage", "-z"])?.split(|&byte| byte == 0).filter_map(entry).collect())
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
