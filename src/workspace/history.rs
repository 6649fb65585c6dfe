//! Reading diffs out of checkpoints. It needs no lock on the workspace, so it never holds up a run.

use std::path::PathBuf;
use std::sync::Arc;

use super::changes::changed_files;
use super::checkpoint::Checkpoint;
use super::patch;
use super::repository::nested_repositories;
use super::store::Store;
use super::tree::Difference;
use super::write::Blobs;
use crate::problem::Result;
use crate::run::{CheckpointId, FilePath};

#[derive(Clone, Copy, Debug)]
pub enum Span {
    Between(CheckpointId, CheckpointId),
    SinceBase(CheckpointId),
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
        };
        changed_files(&self.store, before, after)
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
