//! Measuring and freeing disk space.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use super::accept::Receipt;
use super::scan::Scanner;
use super::store::Store;
use super::tree::{Node, Tree};
use super::{Checkpoint, Workspace, run_folder};
use crate::problem::{FileContext, Problem, Result};
use crate::run::{CheckpointId, ObjectId};

/// The bytes that deleting a folder would free. Hard-linked files, such as the project's git objects, free none.
pub fn disk_use(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => disk_use(&entry.path()),
        Ok(metadata) if metadata.nlink() == 1 => metadata.blocks() * 512,
        _ => 0,
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}

impl Workspace {
    /// Deletes the workspace. Its checkpoints stay in the store.
    pub fn remove(&mut self) -> Result<()> {
        let own = run_folder(&self.top);
        self.scanner = Scanner::default();
        let removed = fs::remove_dir_all(own).or_else(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Ok(()),
            std::io::ErrorKind::PermissionDenied => {
                // Module caches, Go's for one, are full of read-only folders.
                unlock(own);
                fs::remove_dir_all(own)
            }
            _ => Err(error),
        });
        removed
            .at("remove", own)
            .map_err(|problem| Problem::new(problem.cause, "Stop whatever still uses that folder, then try again."))
    }
}

fn unlock(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).for_each(|entry| unlock(&entry.path()));
}

/// Deletes the objects that none of these checkpoints and receipts needs, and gives their size.
/// Nothing may use the store meanwhile.
pub fn sweep(store: &Store, checkpoints: &[CheckpointId], receipts: &[ObjectId], dry_run: bool) -> Result<u64> {
    let needed = objects_of(store, checkpoints, receipts, &[])?;
    store.retain(|id| needed.contains(&id), dry_run)
}

/// These objects, and all that they refer to. Files too large to save are among them, though no store has them.
pub fn objects_of(
    store: &Store,
    checkpoints: &[CheckpointId],
    receipts: &[ObjectId],
    trees: &[ObjectId],
) -> Result<HashSet<ObjectId>> {
    let mut needed =
        Needed { store, objects: checkpoints.iter().chain(receipts).copied().collect(), trees: HashSet::new() };
    // What lies below a damaged object cannot be reached, so it need not be kept.
    for checkpoint in checkpoints
        .iter()
        .filter_map(|&id| needed.unless_damaged(id, store.get_json::<Checkpoint>(id)).transpose())
        .collect::<Vec<_>>()
    {
        let checkpoint = checkpoint?;
        needed.add_tree(checkpoint.tree)?;
        needed.add_tree(checkpoint.base.tree)?;
    }
    for &id in receipts {
        let Some(receipt) = needed.unless_damaged(id, store.get_json::<Receipt>(id))? else { continue };
        let nodes = receipt.writes.iter().chain(&receipt.accepted).flat_map(|change| [change.before, change.after]);
        needed.objects.extend(nodes.flatten().filter_map(Node::blob));
    }
    trees.iter().try_for_each(|&tree| needed.add_tree(tree))?;
    needed.objects.extend(needed.trees);
    Ok(needed.objects)
}

struct Needed<'a> {
    store: &'a Store,
    objects: HashSet<ObjectId>,
    trees: HashSet<ObjectId>,
}

impl Needed<'_> {
    /// Any other failure to read, such as a lack of file descriptors, must stop the sweep.
    fn unless_damaged<T>(&self, id: ObjectId, read: Result<T>) -> Result<Option<T>> {
        read.map(Some).or_else(|problem| if problem == self.store.damage(id) { Ok(None) } else { Err(problem) })
    }

    fn add_tree(&mut self, id: ObjectId) -> Result<()> {
        if !self.trees.insert(id) {
            return Ok(());
        }
        for entry in self.unless_damaged(id, Tree::load(self.store, Some(id)))?.unwrap_or_default().0.values() {
            self.objects.extend(entry.node.blob());
            entry.node.tree().map(|id| self.add_tree(id)).transpose()?;
        }
        Ok(())
    }
}
