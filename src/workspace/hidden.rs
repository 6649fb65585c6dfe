//! The files in a workspace that accept does not see, less build output and caches.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::build_output::{is_build_file, is_build_folder, is_in_build_folder};
use super::coverage::DEEPEST;
use super::replace::is_temporary;
use super::repository::is_linked_worktree;
use super::store::hash;
use super::tree::Node;
use crate::problem::{FileContext, Result};
use crate::run::{FilePath, ObjectId};

/// A folder with more files than this is judged as a whole.
pub const MOST_FILES: usize = 1000;

/// An ignored file or folder that lies in no other, with what it holds.
#[derive(Default)]
pub struct Hidden {
    pub root: FilePath,
    pub files: Vec<HiddenFile>,
    /// It holds more files than are listed.
    pub is_cut_short: bool,
    pub worktrees: Vec<FilePath>,
    pub unreadable: Vec<FilePath>,
}

pub struct HiddenFile {
    pub path: FilePath,
    /// Changes with the file. It is the hash of the content if a checkpoint has that, so a rollback keeps it.
    pub version: ObjectId,
    pub saved: Option<Node>,
}

/// Which files are listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Enough to tell whether there is work.
    Survey,
    /// Every file that is no build output, also inside worktrees.
    Work,
    Everything,
}

impl Hidden {
    /// `node` is what the newest scan has for `root`.
    pub fn list(top: &Path, root: &FilePath, node: Node, depth: Depth) -> Result<Self> {
        let mut hidden = Self { root: root.clone(), ..Self::default() };
        match node.blob() {
            Some(_) if depth != Depth::Everything && is_build_file(top, root.as_path()) => {}
            _ if depth != Depth::Everything && is_in_build_folder(top, root.as_path()) => {}
            Some(version) => hidden.files.push(HiddenFile { path: root.clone(), version, saved: Some(node) }),
            None => hidden.add(top, root, depth)?,
        }
        Ok(hidden)
    }

    fn add(&mut self, top: &Path, path: &FilePath, depth: Depth) -> Result<()> {
        let full = top.join(path.as_path());
        let listed = full.symlink_metadata().and_then(|metadata| {
            let is_skipped = depth != Depth::Everything && metadata.is_dir() && is_build_folder(top, path.as_path());
            let entries =
                (metadata.is_dir() && !is_skipped).then(|| fs::read_dir(&full)?.collect::<Result<Vec<_>, _>>());
            Ok((metadata, entries.transpose()?))
        });
        match listed {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) if error.kind() == ErrorKind::PermissionDenied => self.unreadable.push(path.clone()),
            Err(error) => return Err(error).at("read", &full),
            Ok((_, Some(_))) if depth == Depth::Survey && is_linked_worktree(&full) => {
                self.worktrees.push(path.clone())
            }
            Ok((_, Some(_))) if path.parents().count() > DEEPEST => self.is_cut_short = true,
            Ok((_, Some(entries))) => {
                for entry in entries.iter().filter(|entry| entry.file_name() != ".git" && !is_temporary(&entry.path()))
                {
                    self.is_cut_short |= depth == Depth::Survey && self.files.len() >= MOST_FILES;
                    if !self.is_cut_short {
                        self.add(top, &path.child(entry.file_name().as_bytes()), depth)?;
                    }
                }
            }
            Ok((metadata, None)) if !metadata.is_file() && !metadata.is_symlink() => {}
            Ok(_) if depth != Depth::Everything && is_build_file(top, path.as_path()) => {}
            Ok((metadata, None)) => {
                let stamp = [metadata.size() as i64, metadata.mtime(), metadata.mtime_nsec()].map(i64::to_le_bytes);
                self.files.push(HiddenFile { path: path.clone(), version: hash(stamp.as_flattened()), saved: None });
            }
        }
        Ok(())
    }
}
