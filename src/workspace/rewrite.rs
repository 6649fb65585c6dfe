//! Changing a workspace's files and its base together, as a rollback and a sync do.
//!
//! With one changed and not the other, the user's newer edits would pass for the run's changes, or their absence for
//! its deletions. So a marker lists the writes first, and stays until the journal has the new checkpoint.
//! No checkpoint is taken on the old one while the marker is there: the writes are taken back first.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::restore::{Restoration, reversals};
use super::tree::Difference;
use super::{Workspace, run_folder};
use crate::problem::{FileContext, Problem, Result};
use crate::run::{CheckpointId, Head};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rewriting {
    /// An earlier supervisor may have left a marker.
    Unknown,
    Begun,
    No,
}

#[derive(Serialize, Deserialize)]
struct Marker<'a> {
    from: CheckpointId,
    writes: Cow<'a, [Difference]>,
}

pub fn rewrite_marker(top: &Path) -> PathBuf {
    run_folder(top).join("rewriting")
}

impl Workspace {
    /// `now` must be in the journal, and `work` must announce its writes. If it fails, they are taken back.
    pub(super) fn rewrite<T>(&mut self, now: Head, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(self).inspect_err(|_| {
            // Should this fail too, the next checkpoint tries again and reports it.
            let _ = self.settle_rewrite(now);
        })
    }

    pub(super) fn announce_writes(&mut self, now: Head, writes: &[Difference]) -> Result<()> {
        self.rewriting = Rewriting::Begun;
        let marker = serde_json::to_vec(&Marker { from: now.checkpoint, writes: writes.into() });
        crate::file::replace_durably(&rewrite_marker(&self.top), &marker.map_err(Problem::internal)?)
    }

    /// Call it once the journal has the new checkpoint.
    pub fn conclude_rewrite(&mut self) -> Result<()> {
        let path = rewrite_marker(&self.top);
        if path.exists() {
            fs::remove_file(&path).at("remove", &path)?;
        }
        self.rewriting = Rewriting::No;
        Ok(())
    }

    /// Takes back the writes of a rewrite that did not get the run past the checkpoint that it began from.
    pub(super) fn settle_rewrite(&mut self, recorded: Head) -> Result<()> {
        if self.rewriting == Rewriting::No || !self.top.is_dir() {
            return Ok(());
        }
        let bytes = fs::read(rewrite_marker(&self.top)).unwrap_or_default();
        match serde_json::from_slice::<Marker<'_>>(&bytes) {
            Ok(marker) if marker.from == recorded.checkpoint => reversals(&self.store, &self.top, &marker.writes)
                .and_then(|differences| {
                    Restoration { differences, skipped: Vec::new() }.carry_out(&self.store, &self.top)
                })
                .map_err(|problem| problem.during("a rollback or sync was cut short, and cannot be taken back"))?,
            // The run has moved on, but its journal has not been written yet.
            Ok(_) if self.rewriting == Rewriting::Begun => return Ok(()),
            _ => {}
        }
        self.conclude_rewrite()
    }
}
