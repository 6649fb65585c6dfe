//! Working out, without writing, how a run's changes fit into a folder that has moved on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use similar::TextMerge;

use super::spelling::{Respelt, respell};
use super::status::{mode_of, open_file};
use super::store::{Store, copy_hashing, hash};
use super::tree::{Difference, Node, Tree};
use crate::lines::is_binary;
use crate::problem::{FileContext, Problem, Result};
use crate::run::FilePath;

/// Larger files are not merged line by line.
pub const LARGEST_MERGE: u64 = 64 << 20;
/// Opens a conflict in a file.
pub const RUN_MARKER: &str = "<<<<<<< this run";

#[derive(Default)]
pub struct Merge {
    /// From what the folder holds now to what it should hold, folders before their content.
    pub writes: Vec<Difference>,
    pub conflicts: Vec<Conflict>,
}

pub struct Conflict {
    pub path: FilePath,
    pub reason: &'static str,
    /// The write that would put conflict markers into the file, if it is text.
    pub marked: Option<Difference>,
}

/// What `present` becomes with this change merged into it. Nothing if the two conflict.
pub(super) fn merged(store: &Store, change: &Difference, present: Option<Node>) -> Result<Option<Option<Node>>> {
    Ok(match (change.before, present, change.after) {
        _ if Node::same(present, change.before) || Node::same(present, change.after) => Some(change.after),
        (Some(before), Some(present), Some(after)) => merge_file(store, before, present, after)?.ok().map(Some),
        _ => None,
    })
}

/// Whether the content of `version` has this change in it. Nothing if its lines were changed in another way there.
pub(super) fn holds(store: &Store, change: &Difference, version: Option<Node>) -> Result<Option<bool>> {
    Ok(merged(store, change, version)?.map(|whole| whole.and_then(Node::blob) == version.and_then(Node::blob)))
}

/// What is at a path now. A file is saved, so that overwriting it can be undone.
pub fn inspect(store: &Store, full: &Path) -> Result<Option<Node>> {
    read_node(Some(store), full)
}

/// The same, only to be compared: nothing is saved.
pub fn identify(full: &Path) -> Result<Option<Node>> {
    read_node(None, full)
}

fn read_node(store: Option<&Store>, full: &Path) -> Result<Option<Node>> {
    let metadata = match full.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        result => result.at("read", full)?,
    };
    let put = |bytes: &[u8]| store.map_or_else(|| Ok(hash(bytes)), |store| store.put(bytes));
    Ok(Some(if metadata.is_dir() {
        Node::Folder { mode: mode_of(&metadata), id: put(&[])? }
    } else if metadata.is_symlink() {
        Node::Link { id: put(fs::read_link(full).at("read", full)?.as_os_str().as_bytes())? }
    } else if metadata.is_file() {
        let file = match open_file(full) {
            // It has just gone, or a disk that ignores case still remembers it under this spelling.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.at("read", full)?,
        };
        let (id, size) = match store {
            Some(store) => store.put_file(file, metadata.len(), full)?,
            None => copy_hashing(file, &mut std::io::sink()).at("read", full)?,
        };
        Node::File { mode: mode_of(&metadata), id, size, saved: store.is_some() }
    } else {
        Node::Omitted
    }))
}

impl Merge {
    pub fn plan(store: &Store, changes: &[Difference], top: &Path) -> Result<Self> {
        let is_intact = |removal: &Difference| {
            Ok(identify(&top.join(removal.path.as_path()))?.and_then(Node::blob) == removal.before.and_then(Node::blob))
        };
        let Respelt { changes, vacated, clashes } = respell(top, changes, &is_intact)?;
        let folders = vacated.iter().map(|path| (path.clone(), Parent::Missing)).collect();
        let mut planner = Planner { store, top, merge: Self::default(), folders, vacated };
        for path in &clashes {
            planner.conflict(path, "this disk takes its name for that of another file, which is spelt differently");
        }
        for change in &changes {
            planner.add(change)?;
        }
        planner.check_replaced_folders()?;
        Ok(planner.merge)
    }

    pub fn conflict_problem(&self, remedy: &str) -> Option<Problem> {
        let lines: Vec<_> =
            self.conflicts.iter().map(|conflict| format!("  {}: {}", conflict.path, conflict.reason)).collect();
        let cause = format!("nothing was written, because these conflict:\n{}", lines.join("\n"));
        (!lines.is_empty()).then(|| Problem::new(cause, remedy))
    }
}

/// How a folder above a changed path stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Parent {
    Present,
    /// The plan creates it, so nothing is in it yet.
    Planned,
    Missing,
    /// A file or a link is there. Writing through a link could land anywhere.
    Blocked,
}

struct Planner<'a> {
    store: &'a Store,
    top: &'a Path,
    merge: Merge,
    folders: BTreeMap<FilePath, Parent>,
    vacated: BTreeSet<FilePath>,
}

impl Planner<'_> {
    fn conflict(&mut self, path: &FilePath, reason: &'static str) {
        self.merge.conflicts.push(Conflict { path: path.clone(), reason, marked: None });
    }

    /// The worst of the folders above a path.
    fn parent(&mut self, path: &FilePath) -> Parent {
        let mut standing = Parent::Present;
        for parent in path.parents() {
            let full = self.top.join(parent.as_path());
            standing = *self.folders.entry(parent).or_insert_with(|| match (standing, full.symlink_metadata()) {
                (Parent::Blocked, _) => Parent::Blocked,
                (Parent::Present, Ok(metadata)) if metadata.is_dir() => Parent::Present,
                (Parent::Present, Ok(_)) => Parent::Blocked,
                _ => Parent::Missing,
            });
        }
        standing
    }

    fn add(&mut self, change: &Difference) -> Result<()> {
        let Difference { path, before: base, after: result } = change;
        let parent = self.parent(path);
        let current = if parent == Parent::Present && !self.vacated.contains(path) {
            inspect(self.store, &self.top.join(path.as_path()))?
        } else {
            None
        };
        if Node::same(current, *result) {
            return Ok(());
        }
        let after = match (*base, current, *result) {
            _ if parent == Parent::Blocked => Err("a folder above it is now a file or a link".into()),
            _ if Node::same(current, *base) => Ok(*result),
            (Some(Node::Folder { .. }), None, _) => Ok(*result),
            (Some(base), Some(current), None) if base.blob().is_some() && base.blob() == current.blob() => Ok(None),
            (None, Some(current @ Node::File { mode, .. }), Some(result @ Node::File { .. })) => {
                let empty = Node::File { mode, id: self.store.put(&[])?, size: 0, saved: true };
                merge_file(self.store, empty, current, result)?.map(Some)
            }
            (Some(base), Some(current), Some(result)) => merge_file(self.store, base, current, result)?.map(Some),
            (None, ..) => Err("created on both sides, differently".into()),
            _ => Err("deleted on one side and changed on the other".into()),
        };
        match after {
            Err(Clash { reason, marked }) => {
                let marked = marked.map(|node| Difference { path: path.clone(), before: current, after: Some(node) });
                self.merge.conflicts.push(Conflict { path: path.clone(), reason, marked });
            }
            Ok(after) if Node::same(after, current) => {}
            Ok(after) => {
                self.create_parents(path)?;
                if after.is_some_and(Node::is_folder) {
                    self.folders.insert(path.clone(), Parent::Planned);
                }
                self.merge.writes.push(Difference { path: path.clone(), before: current, after });
            }
        }
        Ok(())
    }

    fn create_parents(&mut self, path: &FilePath) -> Result<()> {
        for parent in path.parents() {
            if self.folders.get(&parent) == Some(&Parent::Missing) {
                self.folders.insert(parent.clone(), Parent::Planned);
                let folder = Node::Folder { mode: 0o755, id: Tree::default().save(self.store)? };
                self.merge.writes.push(Difference { path: parent, before: None, after: Some(folder) });
            }
        }
        Ok(())
    }

    /// A file can take a folder's place only if the plan empties that folder.
    fn check_replaced_folders(&mut self) -> Result<()> {
        let removed: BTreeSet<_> =
            self.merge.writes.iter().filter(|write| write.after.is_none()).map(|write| write.path.clone()).collect();
        let replaced =
            self.merge.writes.iter().filter(|write| write.before.is_some_and(Node::is_folder) && write.after.is_some());
        for path in replaced.map(|write| write.path.clone()).collect::<Vec<_>>() {
            if !self.is_emptied(&path, &removed)? {
                self.merge.writes.retain(|write| write.path != path);
                self.conflict(&path, "a file replaces this folder, which holds other files");
            }
        }
        Ok(())
    }

    fn is_emptied(&self, folder: &FilePath, removed: &BTreeSet<FilePath>) -> Result<bool> {
        let full = self.top.join(folder.as_path());
        for entry in fs::read_dir(&full).at("read", &full)? {
            let entry = entry.at("read", &full)?;
            let path = folder.child(entry.file_name().as_bytes());
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if !removed.contains(&path) || (is_folder && !self.is_emptied(&path, removed)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub struct Clash {
    reason: &'static str,
    marked: Option<Node>,
}

impl From<&'static str> for Clash {
    fn from(reason: &'static str) -> Self {
        Self { reason, marked: None }
    }
}

/// The merged text, and whether it is free of conflict markers. Nothing for binary content.
pub fn merge_text(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<(Vec<u8>, bool)> {
    if [base, ours, theirs].into_iter().any(is_binary) {
        return None;
    }
    let (mut merge, mut merged) = (TextMerge::from_lines(base, ours, theirs), Vec::new());
    // Markers are only ever kept by a sync, where our side is the run's.
    merge
        .labels("before", RUN_MARKER.trim_start_matches(['<', ' ']), "the user's checkout")
        .to_writer(&mut merged)
        .ok()?;
    Some((merged, !merge.is_conflicted()))
}

pub fn merge_file(store: &Store, base: Node, current: Node, result: Node) -> Result<Result<Node, Clash>> {
    let (
        Node::File { mode: base_mode, id: base_id, .. },
        Node::File { mode: current_mode, id: current_id, size: current_size, .. },
        Node::File { mode: result_mode, id: result_id, size: result_size, saved },
    ) = (base, current, result)
    else {
        return Ok(Err("changed on both sides, and not a plain file on all".into()));
    };
    // Each permission bit that the result changed takes the result's value.
    let changed = base_mode ^ result_mode;
    let mode = (current_mode & !changed) | (result_mode & changed);
    if current_id == base_id || current_id == result_id {
        return Ok(Ok(Node::File { mode, id: result_id, size: result_size, saved }));
    }
    if result_id == base_id {
        return Ok(Ok(Node::File { mode, id: current_id, size: current_size, saved: true }));
    }
    if !base.is_covered() || !saved || current_size.max(result_size) > LARGEST_MERGE {
        return Ok(Err("changed on both sides, and too large to merge".into()));
    }
    let [base, current, result] = [store.get(base_id)?, store.get(current_id)?, store.get(result_id)?];
    let Some((merged, is_clean)) = merge_text(&base, &current, &result) else {
        return Ok(Err("a binary file that changed on both sides".into()));
    };
    let node = Node::File { mode, id: store.put(&merged)?, size: merged.len() as u64, saved: true };
    Ok(if is_clean {
        Ok(node)
    } else {
        Err(Clash { reason: "the same lines changed on both sides", marked: Some(node) })
    })
}
