//! Changes a folder to match a list of differences, each file by a temporary name and a rename.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use super::effort::Effort;
use super::status::{Stamp, Status, Written, open_file};
use super::store::{Store, copy_hashing, hash};
use super::threads::in_parallel;
use super::tree::{Difference, Node};
use crate::problem::{FileContext, Problem, Result};
use crate::run::FilePath;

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flush {
    /// Each file reaches the disk before it replaces the old one.
    EachFile,
    Never,
}

/// Fixed for a path, so that a file left by a crash can be found again.
pub fn temporary_path(path: &Path) -> PathBuf {
    path.with_file_name(format!(".foredeck-{:?}.tmp", hash(path.as_os_str().as_bytes())))
}

pub fn is_temporary(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str);
    let digits = name.and_then(|name| name.strip_prefix(".foredeck-")?.strip_suffix(".tmp"));
    digits.is_some_and(|digits| digits.len() == 8 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// The differences must list a folder before what it holds. A folder is removed only if empty.
pub fn apply(top: &Path, differences: &[Difference], blobs: Blobs<'_>, flush: Flush) -> Result<()> {
    let full = |difference: &Difference| top.join(difference.path.as_path());
    for difference in differences.iter().rev() {
        let path = full(difference);
        let removed = match (difference.before, difference.after) {
            (Some(Node::Folder { .. }), after) if !is_folder(after) => fs::remove_dir(&path),
            (Some(before), after) if !before.is_folder() && (after.is_none() || is_folder(after)) => {
                fs::remove_file(&path)
            }
            _ => Ok(()),
        };
        match removed {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && difference.after.is_none() => {}
            removed => removed.at("remove", &path)?,
        }
    }
    make_folders(top, differences)?;
    let write = |difference: &Difference| match difference.after {
        Some(node) if node.blob().is_some() => replace(&full(difference), &difference.path, node, blobs, flush),
        _ => Ok(()),
    };
    match differences {
        [only] => write(only)?,
        _ => in_parallel(|| differences.par_iter().try_for_each(write))?,
    }
    set_folder_modes(top, differences)
}

/// Creates these paths in a folder that nothing else uses yet, so each file can be written under its own name.
pub fn fill(top: &Path, files: &[Difference], blobs: Blobs<'_>, effort: &Effort) -> Result<Written> {
    // Git reads a file again at every `status` while it is not a second older than the index.
    let modified = SystemTime::now() - Duration::from_secs(2);
    make_folders(top, files)?;
    let write = |file: &Difference| {
        let (full, Some(node)) = (top.join(file.path.as_path()), file.after.filter(|node| node.blob().is_some()))
        else {
            return Ok(None);
        };
        effort.count_files(1)?;
        Ok(create(&full, &file.path, node, blobs, modified)?.map(|stamp| (stamp, node)))
    };
    let written = in_parallel(|| files.par_iter().filter_map(|file| write(file).transpose()).collect())?;
    set_folder_modes(top, files).map(|()| written)
}

fn is_folder(node: Option<Node>) -> bool {
    node.is_some_and(Node::is_folder)
}

fn make_folders(top: &Path, differences: &[Difference]) -> Result<()> {
    let new = differences.iter().filter(|difference| is_folder(difference.after) && !is_folder(difference.before));
    new.map(|difference| top.join(difference.path.as_path()))
        .try_for_each(|full| fs::create_dir(&full).at("create", &full))
}

/// Comes last, because a read-only folder takes no files.
fn set_folder_modes(top: &Path, differences: &[Difference]) -> Result<()> {
    for difference in differences.iter().rev() {
        if let Some(Node::Folder { mode, .. }) = difference.after {
            let full = top.join(difference.path.as_path());
            fs::set_permissions(&full, Permissions::from_mode(mode)).at("set the mode of", &full)?;
        }
    }
    Ok(())
}

/// Gives the stamp of a file that is now exactly this node.
fn create(full: &Path, path: &FilePath, node: Node, blobs: Blobs<'_>, modified: SystemTime) -> Result<Option<Stamp>> {
    let Node::File { mode, .. } = node else { return replace(full, path, node, blobs, Flush::Never).map(|()| None) };
    let mut file = match create_private(full) {
        // The file system takes two names for one, as where it ignores case.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return replace(full, path, node, blobs, Flush::Never).map(|()| None);
        }
        created => created.at("write", full)?,
    };
    blobs.copy_to(path, node, &mut file)?;
    finish_file(&file, mode, Flush::Never).at("write", full)?;
    // Only git's speed depends on this.
    let _ = file.set_modified(modified);
    Ok(rustix::fs::fstat(&file).ok().map(Status::from).filter(|status| status.mode == mode).map(|status| status.stamp))
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

fn replace(full: &Path, path: &FilePath, node: Node, blobs: Blobs<'_>, flush: Flush) -> Result<()> {
    let temporary = temporary_path(full);
    let _ = fs::remove_file(&temporary);
    let written = match node {
        Node::File { mode, .. } => create_private(&temporary).at("write", full).and_then(|mut file| {
            blobs.copy_to(path, node, &mut file)?;
            finish_file(&file, mode, flush).at("write", full)
        }),
        _ => symlink(OsStr::from_bytes(&blobs.read(path, Some(node))?), &temporary).at("write", full),
    };
    written.and_then(|()| fs::rename(&temporary, full).at("replace", full)).inspect_err(|_| {
        let _ = fs::remove_file(&temporary);
    })
}

fn finish_file(file: &File, mode: u32, flush: Flush) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))?;
    if flush == Flush::EachFile { file.sync_all() } else { Ok(()) }
}
