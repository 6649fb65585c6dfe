//! Writing stored files to the disk.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use super::cloning::Cloner;
use super::effort::Effort;
use super::stamps::Written;
use super::status::{Status, open_file};
use super::store::{Store, copy_hashing};
use super::threads::in_parallel;
use super::tree::{Difference, Node};
use crate::problem::{FileContext, Problem, Result};
use crate::run::FilePath;

/// Makes the folders above a file, if they lie inside `top` even when links are followed.
pub fn make_parents(top: &Path, file: &Path) -> io::Result<()> {
    let full = top.join(file);
    let Some(folder) = full.parent().filter(|_| file.components().all(|it| matches!(it, Component::Normal(_)))) else {
        return Ok(());
    };
    let existing = folder.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(folder);
    if existing.canonicalize()?.starts_with(top.canonicalize()?) { fs::create_dir_all(folder) } else { Ok(()) }
}

/// Where the content of files comes from.
#[derive(Clone, Copy)]
pub struct Blobs<'a> {
    pub store: &'a Store,
    /// The folder that was scanned, which still holds the files too large to save.
    pub unsaved_in: &'a Path,
}

impl Blobs<'_> {
    fn copy_to(&self, path: &FilePath, node: Node, target: &mut impl Write) -> Result<()> {
        match node {
            Node::File { id, saved: false, .. } => {
                let source = self.unsaved_in.join(path.as_path());
                let (found, _) = open_file(&source).and_then(|file| copy_hashing(file, target)).at("copy", &source)?;
                if found != id {
                    let cause = format!("{path} is too large to be saved, and has changed since");
                    return Err(Problem::new(cause, "Try again once nothing is writing to it."));
                }
                Ok(())
            }
            _ => node.blob().map_or(Ok(()), |id| self.store.copy_to(id, target, path.as_path())),
        }
    }

    pub fn read(&self, path: &FilePath, node: Option<Node>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        node.map(|node| self.copy_to(path, node, &mut bytes)).transpose()?;
        Ok(bytes)
    }
}

/// How much older than they are a new workspace's files are made. Git reads a file again at every `status` while it is
/// not a second older than the index.
pub const BACKDATING: Duration = Duration::from_secs(2);

/// Creates these paths in a folder that nothing else uses yet, so each file can be written under its own name.
/// Where the file system can, a file shares its blocks with its like in the `checkout`.
pub fn fill(top: &Path, files: &[Difference], blobs: Blobs<'_>, checkout: &Path, effort: &Effort) -> Result<Written> {
    let (modified, cloner) = (SystemTime::now() - BACKDATING, Cloner::default());
    new_folders(top, files).try_for_each(|full| fs::create_dir_all(&full).at("create", &full))?;
    let write = |file: &Difference| {
        let (full, Some(node)) = (top.join(file.path.as_path()), file.after.filter(|node| node.blob().is_some()))
        else {
            return Ok(None);
        };
        effort.count_files(1)?;
        // The store must have what a checkpoint names, and writing from it would have shown that.
        let is_stored = || !node.is_covered() || node.blob().is_some_and(|id| blobs.store.holds(id));
        let clone = (cloner.may_work() && is_stored())
            .then(|| cloner.clone_file(&checkout.join(file.path.as_path()), &full, node));
        let made = match clone.flatten().map_or_else(|| create(&full, &file.path, node, blobs), |clone| Ok(Some(clone)))
        {
            // The disk takes two of the project's names for one. As in git, one of the files has to do.
            Err(_) if is_spelt_otherwise(&full) => None,
            made => made?,
        };
        let (Some(made), Node::File { mode, .. }) = (made, node) else { return Ok(None) };
        // Only git's speed depends on this.
        let _ = made.set_modified(modified);
        let status = rustix::fs::fstat(&made).ok().map(Status::from);
        Ok(status.filter(|status| status.mode == mode).map(|status| (status.stamp, node)))
    };
    let written = in_parallel(|| files.par_iter().filter_map(|file| write(file).transpose()).collect())?;
    set_folder_modes(top, files).map(|()| written)
}

fn is_spelt_otherwise(full: &Path) -> bool {
    let lacks_name = |mut entries: fs::ReadDir| entries.all(|entry| entry.is_ok_and(|entry| entry.path() != full));
    full.symlink_metadata().is_ok() && full.parent().is_some_and(|folder| fs::read_dir(folder).is_ok_and(lacks_name))
}

pub fn is_folder(node: Option<Node>) -> bool {
    node.is_some_and(Node::is_folder)
}

fn is_new_folder(difference: &Difference) -> bool {
    is_folder(difference.after) && !is_folder(difference.before)
}

pub fn new_folders(top: &Path, differences: &[Difference]) -> impl Iterator<Item = PathBuf> {
    differences
        .iter()
        .filter(|difference| is_new_folder(difference))
        .map(|difference| top.join(difference.path.as_path()))
}

/// Comes last, because a read-only folder takes no files.
pub fn set_folder_modes(top: &Path, differences: &[Difference]) -> Result<()> {
    for difference in differences.iter().rev() {
        if let Some(Node::Folder { mode, .. }) = difference.after {
            let full = top.join(difference.path.as_path());
            fs::set_permissions(&full, Permissions::from_mode(mode)).at("set the mode of", &full)?;
        }
    }
    Ok(())
}

/// Makes a file or a link at `place`, which must be free. Gives the file, still open.
pub fn create(place: &Path, path: &FilePath, node: Node, blobs: Blobs<'_>) -> Result<Option<File>> {
    let name = place.with_file_name(path.as_path().file_name().unwrap_or_default());
    let Node::File { mode, .. } = node else {
        return symlink(OsStr::from_bytes(&blobs.read(path, Some(node))?), place).at("write", &name).map(|()| None);
    };
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(place).at("write", &name)?;
    blobs.copy_to(path, node, &mut file)?;
    file.set_permissions(Permissions::from_mode(mode)).at("write", &name).map(|()| Some(file))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_are_made_only_inside_the_top() {
        let root = tempfile::tempdir().unwrap();
        let [top, outside] = ["top", "outside"].map(|name| root.path().join(name));
        [&top, &outside].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        symlink(&outside, top.join("link")).unwrap();
        for file in ["a/b/file", "link/c/file", "../outside/d/file", outside.join("e/file").to_str().unwrap()] {
            make_parents(&top, Path::new(file)).unwrap();
        }
        assert!(top.join("a/b").is_dir() && !top.join("a/b/file").exists());
        assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    }
}
