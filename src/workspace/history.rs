//! Reading diffs out of checkpoints. It needs no lock on the workspace, so it never holds up a run.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::changes::changed_files;
use super::checkpoint::Checkpoint;
use super::patch;
use super::repository::nested_repositories;
use super::store::{Store, hash};
use super::tree::{Difference, Node, Scope, compare};
use super::write::Blobs;
use crate::problem::{Problem, Result};
use crate::run::{CheckpointId, FilePath, ObjectId};

const TEXT_READ: u64 = 64 << 20;
const LARGEST_READ: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Span {
    Between(CheckpointId, CheckpointId),
    SinceBase(CheckpointId),
    BetweenBases(CheckpointId, CheckpointId),
}

impl Span {
    /// The checkpoint with its later side.
    pub fn end(self) -> CheckpointId {
        let (Self::Between(_, end) | Self::SinceBase(end) | Self::BetweenBases(_, end)) = self;
        end
    }
}

pub struct History {
    pub store: Arc<Store>,
    pub workspace: PathBuf,
}

impl History {
    pub(super) fn files(&self, span: Span) -> Result<Vec<Difference>> {
        let load = |id| self.store.get_json::<Checkpoint>(id);
        let (before, after) = match span {
            Span::Between(before, after) => (load(before)?.tree, load(after)?.tree),
            Span::SinceBase(id) => load(id).map(|checkpoint| (checkpoint.base.tree, checkpoint.tree))?,
            Span::BetweenBases(before, after) => (load(before)?.base.tree, load(after)?.base.tree),
        };
        changed_files(&self.store, before, after)
    }

    /// The same for the same changes, whatever else the checkpoints differ in.
    pub fn change_id(&self, span: Span) -> Result<ObjectId> {
        let files = self.files(span)?;
        let sides: Vec<_> =
            files.iter().map(|file| (&file.path, [file.before, file.after].map(|node| node?.blob()))).collect();
        Ok(hash(&serde_json::to_vec(&sides).map_err(Problem::internal)?))
    }

    /// Whether each file that the run changes at either checkpoint is the same at both, whatever has been accepted.
    pub fn has_same_work(&self, one: CheckpointId, other: CheckpointId) -> Result<bool> {
        let own = [self.files(Span::SinceBase(one))?, self.files(Span::SinceBase(other))?].concat();
        let own: BTreeSet<_> = own.iter().map(|file| &file.path).collect();
        Ok(self.files(Span::Between(one, other))?.iter().all(|file| !own.contains(&file.path)))
    }

    /// The paths and texts of a checkpoint's files that are `wanted`, as far as they fit in memory with ease.
    pub fn texts(&self, checkpoint: CheckpointId, wanted: impl Fn(&str) -> bool) -> Result<Vec<(String, String)>> {
        let (tree, mut room) = (self.store.get_json::<Checkpoint>(checkpoint)?.tree, TEXT_READ);
        let mut texts = Vec::new();
        for file in compare(&self.store, None, Some(tree), Scope::Offered)? {
            let path = file.path.to_string();
            if let Some(Node::File { id, size, saved: true, .. }) = file.after
                && size <= room.min(LARGEST_READ)
                && wanted(&path)
            {
                room -= size;
                texts.push((path, String::from_utf8_lossy(&self.store.get(id)?).into_owned()));
            }
        }
        Ok(texts)
    }

    pub fn nested_repositories(&self, checkpoint: CheckpointId) -> Result<Vec<PathBuf>> {
        let not_covered = self.store.get_json::<Checkpoint>(checkpoint)?.not_covered;
        Ok(nested_repositories(&not_covered).filter(|path| !path.as_os_str().is_empty()).map(PathBuf::from).collect())
    }

    pub fn patch_of(&self, span: Span, paths: &[FilePath]) -> Result<Vec<u8>> {
        let files: Vec<_> = self.files(span)?.into_iter().filter(|file| paths.contains(&file.path)).collect();
        Ok(patch::write(&files, Blobs { store: &self.store, unsaved_in: &self.workspace })?.0)
    }

    /// The patch, and the paths left out of it because they were too large to be saved.
    pub fn patch(&self, span: Span) -> Result<(Vec<u8>, Vec<FilePath>)> {
        patch::write(&self.files(span)?, Blobs { store: &self.store, unsaved_in: &self.workspace })
    }
}
