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
use super::git_state::copy_operation;
use super::left_out::survey;
use super::provenance::{Provenance, Provider};
use super::repository::{self, GitHead, below, nested_repositories};
use super::scan::Scanner;
use super::select::graft;
use super::stamps::Written;
use super::tree::{Difference, Node, Scope, compare};
use super::working_copy::Workspace;
use super::write::{self, Blobs};
use crate::problem::{FileContext, Problem, Result};
use crate::run::{CheckpointId, FilePath, Head};

impl Workspace {
    fn make_empty(&mut self) -> Result<()> {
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
        let written =
            write::fill(&self.top, &saved, Blobs { store: &self.store, unsaved_in: source }, &Effort::default())?;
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

    /// Copies the checkout as it is, or the revision `from`, and takes checkpoint 0.
    pub fn create(&mut self, from: Option<&str>, effort: &Effort) -> Result<Head> {
        let generation = self.store.generation();
        // Objects that were relied on have turned out damaged. The checkout still has them all.
        self.copy_anew(from, effort).or_else(|problem| match self.store.generation() == generation {
            true => Err(problem),
            false => self.copy_anew(from, effort),
        })
    }

    fn copy_anew(&mut self, from: Option<&str>, effort: &Effort) -> Result<Head> {
        self.make_empty()?;
        match from {
            Some(revision) => {
                self.copy_revision(revision)?;
                self.scanner = Scanner::knowing(Written::new(), self.store.generation());
            }
            None => self.copy_checkout(effort)?,
        }
        self.copy_ignored()?;
        effort.begin_pass("checked");
        let (tree, notes) = self.scan(None, effort, Duration::ZERO)?;
        let first =
            Checkpoint { not_covered: notes.not_covered, ..Checkpoint::unchanged(tree, GitHead::read(&self.top)) };
        self.save_with_copies(first, &BTreeSet::new())
    }

    fn copy_checkout(&mut self, effort: &Effort) -> Result<()> {
        effort.begin_pass("read");
        let generation = self.store.generation();
        let (tree, notes) = self.scan_upstream(None, effort)?;
        let forbidden = self.user_folders()?;
        let copy_repository = |path: &Path| {
            repository::copy(&self.git, &below(&self.checkout, path), &below(&self.top, path), &forbidden)
        };
        effort.begin_pass("written");
        let (written, copied) = std::thread::scope(|scope| {
            let copying = scope.spawn(|| copy_repository(Path::new("")));
            let written = compare(&self.store, None, Some(tree), Scope::Everything).and_then(|mut files| {
                files.retain(|file| file.after != Some(Node::Omitted));
                write::fill(&self.top, &files, Blobs { store: &self.store, unsaved_in: &self.checkout }, effort)
            });
            (written, copying.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let written = written.and_then(|written| copied.map(|()| written))?;
        for path in notes.repositories.iter().map(|path| path.as_path()) {
            copy_repository(path)?;
            repository::refresh_index(&self.git, &below(&self.top, path))?;
        }
        copy_operation(&self.git, &self.checkout, &self.top)?;
        repository::refresh_index(&self.git, &self.top)?;
        self.scanner = Scanner::knowing(written, generation);
        Ok(())
    }

    fn copy_revision(&self, revision: &str) -> Result<()> {
        let commit = self.git.commit(&self.checkout, revision).ok_or_else(|| unknown_revision(revision))?;
        repository::copy(&self.git, &self.checkout, &self.top, &self.user_folders()?)?;
        self.git.run(&self.top, &["read-tree", "--empty"])?;
        self.git.run(&self.top, &["checkout", "--quiet", "--force", "--detach", &commit]).map(drop)
    }

    /// The checkout, and the repository behind it if it is a linked worktree.
    pub(super) fn user_folders(&self) -> Result<Vec<PathBuf>> {
        let common = self.checkout.join(self.git.line(&self.checkout, &["rev-parse", "--git-common-dir"])?);
        let common = common.canonicalize().at("find", &common)?;
        let main = common.parent().filter(|_| common.ends_with(".git")).unwrap_or(&common);
        Ok(vec![self.checkout.clone(), main.to_owned()])
    }
}

pub fn unknown_revision(revision: &str) -> Problem {
    Problem::new(format!("`{revision}` is not a commit of this project"), "Give a branch, a tag or a commit id.")
}

/// How many files a run would copy, and their bytes.
pub fn measure(git: &Git, project: &Path) -> Result<(usize, u64)> {
    let listing = git.run(project, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
    let files = listing.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let sizes =
        files.filter_map(|name| project.join(OsStr::from_bytes(name)).symlink_metadata().ok()).map(|file| file.len());
    Ok(sizes.fold((0, 0), |(files, bytes), size| (files + 1, bytes + size)))
}
