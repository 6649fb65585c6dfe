//! Measuring and freeing disk space.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::checkpoint::{Checkpoint, Receipt};
use super::output::HELD;
use super::provenance::Provenance;
use super::scan::Scanner;
use super::store::{Store, unless_damaged};
use super::tree::{Difference, Node, Tree};
use super::walk::run_folder;
use super::working_copy::Workspace;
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

/// In a run's folder: the checkout as it was when the run was queued.
pub(super) const SNAPSHOT: &str = "snapshot";
/// In a run's folder: a workspace that was set up in advance.
pub(super) const SPARE: &str = "spare";
/// Among the runs' folders: what is being deleted in the background.
const BIN: &str = ".removed";
/// What Foredeck puts in a run's folder besides the workspace, apart from names that begin with `.tmp`.
const OWN_NAMES: [&str; 7] = ["agent", HELD, "sandbox", SNAPSHOT, SPARE, "stamps", "tmp"];

impl Workspace {
    /// Deletes the workspace. Its checkpoints stay in the store.
    /// Gives what the user or the agent has put beside it, which stays too.
    pub fn remove(&mut self) -> Result<Vec<PathBuf>> {
        self.move_out().and_then(|()| self.remove_rest())
    }

    /// Takes the workspace from its place in one move, for [`Self::remove_rest`] to delete.
    pub fn move_out(&mut self) -> Result<()> {
        self.scanner = Scanner::default();
        if self.top.exists() {
            let doomed = removal_path(&self.top);
            remove_path(&doomed)
                .and_then(|()| fs::rename(&self.top, &doomed))
                .map_err(|error| in_use(error, &self.top))?;
        }
        Ok(())
    }

    /// Moves away whatever has come to lie where the workspace was, and says where to.
    pub fn vacate(&self) -> Result<Option<PathBuf>> {
        if !self.top.exists() || fs::remove_dir(&self.top).is_ok() {
            return Ok(None);
        }
        let place = self.top.with_added_extension(format!("found-{}", crate::process::now()));
        fs::rename(&self.top, &place).at("move", &self.top).map(|()| Some(place))
    }

    /// Deletes Foredeck's other files of the run, and what a removal that failed has left. Gives what stays.
    pub fn remove_rest(&self) -> Result<Vec<PathBuf>> {
        let run = run_folder(&self.top);
        let holder = self.top.parent().unwrap_or(run);
        let list = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_own = |path: &PathBuf| {
            let name = path.strip_prefix(run).unwrap_or(path).to_string_lossy();
            OWN_NAMES.contains(&name.trim_end_matches(".removed")) || name.starts_with(".tmp")
        };
        let (own, others): (Vec<_>, _) = list(holder).chain(list(run).filter(|path| path != holder)).partition(is_own);
        own.iter().try_for_each(|path| remove_path(path).map_err(|error| in_use(error, path)))?;
        // Only if they are empty.
        let _ = [holder, run].map(fs::remove_dir);
        Ok(others)
    }
}

/// A workspace is deleted under this name, so that nothing at its own is ever a leftover.
pub fn removal_path(top: &Path) -> PathBuf {
    run_folder(top).join(".tmp-removed")
}

fn in_use(error: io::Error, path: &Path) -> Problem {
    Problem::new(
        format!("cannot remove {}: {error}", path.display()),
        "Stop whatever still uses that folder, then try again.",
    )
}

/// Deletes a folder if it is there. It leaves its name first, so that a part of it never passes for the whole.
pub fn remove_folder(folder: &Path) -> Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    let doomed = folder.with_added_extension("removed");
    let removed = remove_path(&doomed).and_then(|()| fs::rename(folder, &doomed)).and_then(|()| remove_path(&doomed));
    removed.map_err(|error| in_use(error, folder))
}

/// For a folder in a run's folder that nobody should wait for. It moves among the runs' folders, where whatever an
/// earlier supervisor had no time to delete goes with it.
pub(super) fn remove_in_background(folder: &Path) -> Result<()> {
    let Some(runs) = folder.ancestors().nth(2).filter(|_| folder.exists()) else { return Ok(()) };
    let (bin, name) = (runs.join(BIN), crate::process::random_id()?.to_string());
    fs::create_dir_all(&bin)
        .and_then(|()| fs::rename(folder, bin.join(name)))
        .map_err(|error| in_use(error, folder))?;
    let runs = runs.to_owned();
    std::thread::Builder::new().spawn(move || finish_removals(&runs)).map(drop).map_err(Problem::internal)
}

/// Deletes what was to be removed in the background from the runs' folders in `runs`.
pub fn finish_removals(runs: &Path) {
    fs::read_dir(runs.join(BIN)).into_iter().flatten().flatten().for_each(|entry| drop(remove_path(&entry.path())));
}

pub(super) fn remove_path(path: &Path) -> io::Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    if !metadata.is_dir() {
        return fs::remove_file(path);
    }
    fs::remove_dir_all(path).or_else(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => {
            // Module caches, Go's for one, are full of read-only folders.
            unlock(path);
            fs::remove_dir_all(path)
        }
        _ => Err(error),
    })
}

fn unlock(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).for_each(|entry| unlock(&entry.path()));
}

/// Deletes the objects that none of these checkpoints and receipts needs, and gives their size.
/// Nothing may use the store meanwhile. The objects in `also` stay too.
pub fn sweep(
    store: &Store,
    checkpoints: &[CheckpointId],
    receipts: &[ObjectId],
    also: &HashSet<ObjectId>,
    dry_run: bool,
) -> Result<u64> {
    let needed = objects_of(store, checkpoints, receipts, &[])?;
    store.retain(|id| needed.contains(&id) || also.contains(&id), dry_run)
}

/// These objects, and all that they refer to. Files too large to save are among them, though no store has them.
pub fn objects_of(
    store: &Store,
    checkpoints: &[CheckpointId],
    receipts: &[ObjectId],
    trees: &[ObjectId],
) -> Result<HashSet<ObjectId>> {
    let mut needed = Needed { store, objects: HashSet::new(), trees: HashSet::new() };
    checkpoints.iter().try_for_each(|&id| needed.add_checkpoint(id, None).map(drop))?;
    receipts.iter().try_for_each(|&id| needed.add_receipt(id))?;
    trees.iter().try_for_each(|&tree| needed.add_tree(tree, None))?;
    needed.objects.extend(needed.trees);
    Ok(needed.objects)
}

/// What these checkpoints need beyond what `known` does, and perhaps some more. They themselves come last, so that a
/// store that is filled in this order has all of each checkpoint that it holds.
pub fn objects_added(
    store: &Store,
    known: Option<CheckpointId>,
    checkpoints: &[CheckpointId],
) -> Result<Vec<ObjectId>> {
    let mut needed = Needed { store, objects: HashSet::new(), trees: HashSet::new() };
    let mut earlier = known.map(|id| unless_damaged(store.get_json::<Checkpoint>(id))).transpose()?.flatten();
    for &id in checkpoints {
        earlier = needed.add_checkpoint(id, earlier.as_ref())?;
    }
    let own: HashSet<_> = checkpoints.iter().collect();
    let parts = needed.objects.union(&needed.trees).filter(|id| !own.contains(id));
    Ok(parts.chain(checkpoints).copied().collect())
}

struct Needed<'a> {
    store: &'a Store,
    objects: HashSet<ObjectId>,
    trees: HashSet<ObjectId>,
}

impl Needed<'_> {
    /// What lies below a damaged object cannot be reached, so it need not be kept.
    fn add_checkpoint(&mut self, id: CheckpointId, known: Option<&Checkpoint>) -> Result<Option<Checkpoint>> {
        self.objects.insert(id);
        let Some(checkpoint): Option<Checkpoint> = unless_damaged(self.store.get_json(id))? else { return Ok(None) };
        let Checkpoint { tree, base, provenance, commits, .. } = &checkpoint;
        self.objects.extend(commits);
        self.add_tree(*tree, known.map(|known| known.tree))?;
        self.add_tree(base.tree, known.map(|known| known.base.tree))?;
        self.add_files(
            base.uncommitted.iter().chain(&base.pulled).chain(base.shared.iter().map(|shared| &shared.change)),
        );
        base.accepts.iter().try_for_each(|accept| self.add_receipt(accept.receipt))?;
        if known.is_none_or(|known| known.provenance != *provenance)
            && provenance.is_some_and(|id| self.objects.insert(id))
        {
            self.objects.extend(Provenance::load(self.store, *provenance)?.objects());
        }
        Ok(Some(checkpoint))
    }

    fn add_receipt(&mut self, id: ObjectId) -> Result<()> {
        if self.objects.insert(id)
            && let Some(Receipt { writes, accepted, named, .. }) = unless_damaged(self.store.get_json(id))?
        {
            self.add_files(writes.iter().chain(&accepted).chain(&named));
        }
        Ok(())
    }

    fn add_files<'a>(&mut self, changes: impl Iterator<Item = &'a Difference>) {
        self.objects.extend(changes.flat_map(|change| [change.before, change.after]).flatten().filter_map(Node::blob));
    }

    fn add_tree(&mut self, id: ObjectId, known: Option<ObjectId>) -> Result<()> {
        if known == Some(id) || !self.trees.insert(id) {
            return Ok(());
        }
        let [own, known] = [Some(id), known].map(|id| unless_damaged(Tree::load(self.store, id)));
        let known = known?.unwrap_or_default().0;
        for (name, entry) in own?.unwrap_or_default().0 {
            let before = known.get(&name).map(|entry| entry.node);
            self.objects.extend(entry.node.blob().filter(|_| before != Some(entry.node)));
            entry.node.tree().map(|id| self.add_tree(id, before.and_then(Node::tree))).transpose()?;
        }
        Ok(())
    }
}
