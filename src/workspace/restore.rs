//! Putting a workspace's files back as a checkpoint has them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::merge::inspect;
use super::status::mode_of;
use super::store::Store;
use super::tree::{Difference, Node, Scope, compare};
use super::write::{self, Blobs, Flush};
use crate::problem::{FileContext, Result};
use crate::run::{FilePath, ObjectId};

pub struct Restoration {
    pub differences: Vec<Difference>,
    /// Paths that differ but stay as they are, because one side of them was not saved.
    pub skipped: Vec<FilePath>,
}

/// Makes sure that the store has what these differences are about to overwrite, whole and on the disk.
pub fn keep_overwritten(store: &Store, top: &Path, differences: &[Difference]) -> Result<()> {
    let overwritten =
        || differences.iter().filter_map(|difference| Some((difference.before?.blob()?, &difference.path)));
    for (id, path) in overwritten().filter(|&(id, _)| store.check(id).is_err()) {
        // Damaged since it was saved, but the file itself is still there.
        inspect(store, &top.join(path.as_path()))?;
        store.check(id)?;
    }
    store.make_durable(overwritten().map(|(id, _)| id))
}

/// Takes back writes that were cut short. Only paths that hold what was written are touched; the rest is the user's.
pub fn reversals(store: &Store, top: &Path, writes: &[Difference]) -> Result<Vec<Difference>> {
    let mut reversals = Vec::new();
    for written in writes {
        let full = top.join(written.path.as_path());
        let behind_link = written.path.parents().any(|parent| top.join(parent.as_path()).is_symlink());
        if !behind_link {
            let _ = fs::remove_file(write::temporary_path(&full));
        }
        let current = if behind_link { None } else { inspect(store, &full)? };
        // A change of type removes first and creates later, so the crash may lie between.
        let changes_type = written.before.map(Node::is_folder) != written.after.map(Node::is_folder);
        let was_written = Node::same(current, written.after) || (changes_type && current.is_none());
        if was_written && !Node::same(current, written.before) {
            reversals.push(Difference { before: current, ..written.reversed() });
        }
    }
    Ok(reversals)
}

impl Restoration {
    /// A path is changed only if what it holds now is saved, and what it held then is known.
    pub fn plan(store: &Store, now: ObjectId, target: ObjectId, scope: Scope) -> Result<Self> {
        let mut differences = compare(store, Some(now), Some(target), scope)?;
        let uncovered = |difference: &Difference| {
            [difference.before, difference.after].into_iter().flatten().any(|node| !node.is_covered())
        };
        let skipped: BTreeSet<_> = differences
            .iter()
            .filter(|difference| uncovered(difference))
            .map(|difference| difference.path.clone())
            .collect();
        // A folder that holds something unsaved cannot go, nor can a file take its place.
        let must_stay: BTreeSet<_> = differences
            .iter()
            .filter(|difference| difference.before.is_some() && skipped.contains(&difference.path))
            .flat_map(|difference| difference.path.parents())
            .collect();
        let mut displaced = Vec::new();
        differences.retain(|difference| {
            let blocked = must_stay.contains(&difference.path) && !difference.after.is_some_and(Node::is_folder);
            if blocked && difference.after.is_some() {
                displaced.push(difference.path.clone());
            }
            !blocked
                && !skipped.contains(&difference.path)
                && !difference.path.parents().any(|parent| skipped.contains(&parent))
        });
        Ok(Self { differences, skipped: skipped.into_iter().chain(displaced).collect() })
    }

    /// Only the `.gitignore` files, and the folders that they need.
    pub fn of_ignore_files(mut self) -> Self {
        let is_rules = |difference: &Difference| {
            difference.path.as_path().ends_with(".gitignore") && difference.of_files().as_ref() == Some(difference)
        };
        let needed: BTreeSet<_> =
            self.differences.iter().filter(|it| is_rules(it)).flat_map(|it| it.path.parents()).collect();
        self.differences
            .retain(|it| is_rules(it) || (needed.contains(&it.path) && it.after.is_some_and(Node::is_folder)));
        self
    }

    pub fn carry_out(&self, store: &Store, top: &Path) -> Result<()> {
        // Find damage before anything is touched, and keep what is about to be overwritten.
        let mut needed = self.differences.iter().filter_map(|difference| difference.after?.blob());
        needed.try_for_each(|id| store.check(id))?;
        keep_overwritten(store, top, &self.differences)?;
        let locked = self.unlock_folders(top)?;
        let written = write::apply(top, &self.differences, Blobs { store, unsaved_in: top }, Flush::Never);
        let set_by_plan: BTreeSet<_> = self.differences.iter().map(|difference| &difference.path).collect();
        for (path, mode) in locked.iter().filter(|(path, _)| written.is_err() || !set_by_plan.contains(path)) {
            let _ = fs::set_permissions(top.join(path.as_path()), Permissions::from_mode(*mode));
        }
        written
    }

    /// Makes read-only folders writable for the moment, and gives their modes.
    fn unlock_folders(&self, top: &Path) -> Result<BTreeMap<FilePath, u32>> {
        let parents: BTreeSet<_> = self.differences.iter().flat_map(|difference| difference.path.parents()).collect();
        let mut locked = BTreeMap::new();
        for parent in parents {
            let full = top.join(parent.as_path());
            // Below a link that is about to be replaced lies somebody else's folder.
            let is_real = full.canonicalize().is_ok_and(|real| real == full);
            if let Some(metadata) = full.metadata().ok().filter(|metadata| is_real && metadata.is_dir())
                && mode_of(&metadata) & 0o200 == 0
            {
                fs::set_permissions(&full, Permissions::from_mode(mode_of(&metadata) | 0o200)).at("write in", &full)?;
                locked.insert(parent, mode_of(&metadata));
            }
        }
        Ok(locked)
    }
}
