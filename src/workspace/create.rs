//! Making a workspace from the user's checkout, which is only read.

use std::fs;
use std::path::{Path, PathBuf};

use super::repository::{self, GitHead};
use super::scan::{Findings, Place, ScanRules, Scanner};
use super::tree::{Node, Scope, compare};
use super::write::{self, Blobs, Flush};
use super::{Base, Checkpoint, Workspace};
use crate::problem::{FileContext, Problem, Result};
use crate::run::{Head, ObjectId};

impl Workspace {
    /// Copies the checkout as it is, or the revision `from`, and takes checkpoint 0.
    pub fn create(&mut self, from: Option<&str>) -> Result<Head> {
        // No agent has run here yet, so whatever is here is from an attempt that failed.
        if self.top.exists() {
            fs::remove_dir_all(&self.top).at("remove", &self.top)?;
        }
        fs::create_dir_all(&self.top).at("create", &self.top)?;
        match from {
            Some(revision) => self.copy_revision(revision)?,
            None => self.copy_checkout()?,
        }
        let (tree, findings) = self.scan(None)?;
        let head = GitHead::read(&self.top);
        let base = Base { tree, commit: head.commit.clone() };
        self.save(&Checkpoint { tree, base, head, left_out: findings.left_out })
    }

    pub(super) fn scan_checkout(&self) -> Result<(ObjectId, Findings)> {
        let place = Place::Checkout { global_excludes: self.git.global_excludes(&self.checkout) };
        let rules = ScanRules { store: &self.store, git: &self.git, limits: self.limits, base: None, place };
        Scanner::default().scan(&self.checkout, &rules)
    }

    fn copy_checkout(&self) -> Result<()> {
        let (tree, findings) = self.scan_checkout()?;
        let mut files = compare(&self.store, None, Some(tree), Scope::Everything)?;
        files.retain(|file| file.after != Some(Node::Omitted));
        write::apply(&self.top, &files, Blobs { store: &self.store, unsaved_in: &self.checkout }, Flush::Never)?;
        let forbidden = self.user_folders()?;
        for path in findings.repositories.iter().map(|path| path.as_path()).chain([Path::new("")]) {
            let (source, target) = (self.checkout.join(path), self.top.join(path));
            let (source, target) = (source.components().as_path(), target.components().as_path());
            repository::copy(&self.git, source, target, &forbidden)?;
            repository::refresh_index(&self.git, target)?;
        }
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
