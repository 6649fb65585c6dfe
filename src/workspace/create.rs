//! Making a workspace from the user's checkout, which is only read.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::base::Family;
use super::checkpoint::Checkpoint;
use super::effort::Effort;
use super::git::Git;
use super::left_out::survey;
use super::provenance::{Provenance, Provider};
use super::repository::{self, GitHead, below, nested_repositories};
use super::scan::Scanner;
use super::select::graft;
use super::source::Source;
use super::tree::{Difference, Node, Scope, compare};
use super::working_copy::Workspace;
use super::write::{self, Blobs};
use crate::problem::{FileContext, Result};
use crate::run::{CheckpointId, FilePath, Head};

impl Workspace {
    pub(super) fn make_empty(&mut self) -> Result<()> {
        self.scanner = Scanner::default();
        // No agent has run here since, so whatever is here is from an attempt that failed.
        if self.top.exists() {
            fs::remove_dir_all(&self.top).at("remove", &self.top)?;
        }
        fs::create_dir_all(&self.top).at("create", &self.top)
    }

    /// Makes the workspace from a checkpoint, on that checkpoint's base. `source` is the workspace
    /// that it was taken in, which has the agent's commits and the files too large to save.
    /// Also gives those of them that no longer exist as they were.
    pub fn create_from(
        &mut self,
        checkpoint: CheckpointId,
        source: &Path,
        family: &Family,
    ) -> Result<(Head, Vec<FilePath>)> {
        let mut original: Checkpoint = self.store.get_json(checkpoint)?;
        original.base = self.restored_base(&original, family)?;
        let tree = original.tree;
        self.make_empty()?;
        let generation = self.store.generation();
        let mut files = compare(&self.store, None, Some(tree), Scope::Everything)?;
        files.retain(|file| file.after != Some(Node::Omitted));
        let (saved, large): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.after.is_some_and(Node::is_covered));
        let written = write::fill(
            &self.top,
            &saved,
            Blobs { store: &self.store, unsaved_in: source },
            &self.checkout,
            &Effort::default(),
        )?;
        let mut lost = large;
        lost.retain(|file| {
            let full = self.top.join(file.path.as_path());
            let copy = |unsaved_in| {
                file.after
                    .map(|node| write::create(&full, &file.path, node, Blobs { store: &self.store, unsaved_in }))
                    .transpose()
            };
            [source, &self.checkout]
                .into_iter()
                .all(|folder| copy(folder).inspect_err(|_| drop(fs::remove_file(&full))).is_err())
        });
        // Out of the base too, or accept would take their absence for a deletion.
        original.base.tree =
            graft(&self.store, original.base.tree, &lost.iter().map(Difference::reversed).collect::<Vec<_>>())?;

        let forbidden = [self.user_folders()?, vec![source.to_owned()]].concat();
        for path in nested_repositories(&original.not_covered).chain([Path::new("")]) {
            let origins = [source, &self.checkout].map(|top| below(top, path));
            let (target, is_repository) = (below(&self.top, path), |origin: &&PathBuf| origin.join(".git").exists());
            if let Some(origin) = origins.iter().find(is_repository) {
                repository::copy_history(&self.git, origin, &target)?;
            }
            // Git runs outside the sandbox here, so no setting that was written inside one may come along.
            if let Some(origin) = origins.iter().skip(self.git.is_contained().into()).find(is_repository) {
                repository::copy_settings(&self.git, origin, &target, &forbidden)?;
            }
        }
        // The commit may have gone with the source; the files are what matters.
        let _ = self.unpack(&self.top, &original.commits);
        let _ = original.head.restore(&self.git, &self.top);
        repository::refresh_index(&self.git, &self.top)?;
        self.copy_ignored()?;
        self.scanner = Scanner::knowing(written, generation);
        let mut made = self.observe(original, Duration::ZERO)?;
        // What the set-up wrote was ignored only in the repository of the earlier workspace.
        if self.ignore_as_in(tree, made.tree)? {
            made = self.observe(made, Duration::ZERO)?;
        }
        let head = self.save_with_copies(made, &saved.into_iter().map(|file| file.path).collect())?;
        Ok((head, lost.into_iter().map(|file| file.path).collect()))
    }

    /// For a fork, since what was set aside stays with its parent.
    pub fn without_set_aside(&mut self, head: Head) -> Result<Head> {
        let checkpoint = self.load_head(head)?;
        let mut provenance = Provenance::load(&self.store, checkpoint.provenance)?;
        provenance.set_aside.clear();
        self.save(&Checkpoint { provenance: provenance.save(&self.store)?, ..checkpoint })
    }

    /// Notes the ignored files of a new workspace as copies from the checkout, apart from those `restored` with it.
    fn save_with_copies(&mut self, checkpoint: Checkpoint, restored: &BTreeSet<FilePath>) -> Result<Head> {
        let mut provenance = Provenance::load(&self.store, checkpoint.provenance)?;
        provenance.provide(&survey(self, &provenance)?, Provider::Checkout, restored);
        self.save(&Checkpoint { provenance: provenance.save(&self.store)?, ..checkpoint })
    }

    /// Copies `source`, and takes checkpoint 0.
    pub(super) fn create(&mut self, source: &Source, effort: &Effort) -> Result<Head> {
        self.make_empty()?;
        let generation = self.store.generation();
        self.scanner = Scanner::knowing(source.write(self, effort)?, generation);
        effort.begin_pass("checked");
        let (tree, notes) = self.scan(None, effort, Duration::ZERO)?;
        let first =
            Checkpoint { not_covered: notes.not_covered, ..Checkpoint::unchanged(tree, GitHead::read(&self.top)) };
        self.save_with_copies(first, &BTreeSet::new())
    }
}

/// How many files a run would copy, and their bytes.
pub fn measure(git: &Git, project: &Path) -> Result<(usize, u64)> {
    let listing = git.run(project, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
    let files = listing.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let sizes =
        files.filter_map(|name| project.join(OsStr::from_bytes(name)).symlink_metadata().ok()).map(|file| file.len());
    Ok(sizes.fold((0, 0), |(files, bytes), size| (files + 1, bytes + size)))
}
