//! Accepting as a commit on a branch of the user's repository.
//!
//! The commit is made in a scratch repository, so the user's index and files are not involved. Two
//! throwaway commits hold the changed files before and after the run. Picking the second onto the
//! starting commit leaves out whatever uncommitted work the run began with.

use std::ffi::OsStr;
use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::base::without_shared;
use super::exchange::selected_changes;
use super::git::{Git, finish};
use super::repository;
use super::tree::{Difference, Node};
use super::working_copy::Workspace;
use super::write::Blobs;
use crate::problem::{FileContext, Problem, Result};
use crate::process::WITHHELD;
use crate::run::{CheckpointId, FileEffect, FilePath, Head, Selection};

pub struct BranchRequest {
    pub name: String,
    pub message: String,
    /// The commit that this run last put on that branch. Only on top of it may the branch move.
    pub previous: Option<String>,
}

pub(super) const QUIET_FETCH: [&str; 7] =
    ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--no-prune"];

/// What a pull request would hold.
pub struct Draft {
    pub changes: Vec<FileEffect>,
    /// The commit that the changes go on top of.
    pub start: Option<String>,
    /// The branch that the checkout was on when the run began.
    pub branch: Option<String>,
}

struct Scratch<'a> {
    git: &'a Git,
    top: PathBuf,
    blobs: Blobs<'a>,
    _folder: TempDir,
}

impl Git {
    pub fn check_branch_name(&self, top: &Path, name: &str) -> Result<()> {
        let reference = format!("refs/heads/{name}");
        if name.starts_with('-') || name == "HEAD" || self.run(top, &["check-ref-format", &reference]).is_err() {
            return Err(Problem::usage(format!("`{name}` cannot be a branch's name"), "Choose one like `fix-dates`."));
        }
        Ok(())
    }

    pub(super) fn is_ancestor(&self, top: &Path, commit: &str, of: &str) -> bool {
        self.run(top, &["merge-base", "--is-ancestor", commit, of]).is_ok()
    }
}

impl Workspace {
    fn files_to_commit(&self, now: Head, selection: &Selection) -> Result<Vec<Difference>> {
        let base = without_shared(&self.store, self.load_head(now)?.base)?;
        let (picked, named) = selected_changes(self, Head { base, ..now }, selection)?;
        let files: Vec<_> = picked.iter().chain(&named).filter_map(Difference::of_files).collect();
        if files.is_empty() {
            return Err(Problem::new(
                "the run has no changes to commit",
                "If they are in your checkout already, commit them there.",
            ));
        }
        Ok(files)
    }

    fn scratch(&self) -> Result<Scratch<'_>> {
        let own = self.run_folder();
        let folder = tempfile::tempdir_in(own).at("create a folder in", own)?;
        repository::copy(&self.git, &self.checkout, folder.path(), &self.user_folders()?)?;
        let blobs = Blobs { store: &self.store, unsaved_in: &self.top };
        Ok(Scratch { git: &self.git, top: folder.path().to_owned(), blobs, _folder: folder })
    }

    /// Gives the commit's id.
    pub fn commit_to_branch(
        &mut self,
        now: Head,
        selection: &Selection,
        request: &BranchRequest,
    ) -> Result<(String, Vec<FileEffect>)> {
        let files = self.files_to_commit(now, selection)?;
        let (name, reference) = (&request.name, format!("refs/heads/{}", request.name));
        self.git.check_branch_name(&self.checkout, name)?;
        let tip = self.git.commit(&self.checkout, &reference);
        if tip.is_some() && tip != request.previous {
            return Err(Problem::new(format!("the branch `{name}` already exists"), "Choose another name."));
        }
        let (scratch, start) = (self.scratch()?, self.load(now.checkpoint)?.base.commit);
        // All of the changes are always relative to the start; a part is added to what the branch has.
        let onto = tip.as_deref().filter(|_| !selection.is_everything()).or(start.as_deref());
        scratch.stage(onto, &files)?;
        scratch.set_parents(&reference, tip.as_deref(), onto)?;
        let commit = scratch.hand_over(&self.checkout, &request.message, &format!("{reference}:{reference}"))?;
        drop(scratch);
        Ok((commit, self.effects_of(&files)))
    }

    /// `first` is the run's checkpoint 0.
    pub fn draft(&mut self, now: Head, selection: &Selection, first: CheckpointId) -> Result<Draft> {
        let files = self.files_to_commit(now, selection)?;
        let branch = self.load(first).ok().and_then(|checkpoint| checkpoint.head.branch);
        let branch = branch.and_then(|branch| Some(branch.strip_prefix("refs/heads/")?.to_owned()));
        Ok(Draft { changes: self.effects_of(&files), start: self.load(now.checkpoint)?.base.commit, branch })
    }

    /// Commits exactly the picked changes, after `previous`, and moves no branch: one that the user has
    /// checked out or added to must not stand in the way. Gives `previous` if that holds them already.
    pub fn commit_for_push(&self, now: Head, selection: &Selection, request: &BranchRequest) -> Result<String> {
        let (scratch, start) = (self.scratch()?, self.load(now.checkpoint)?.base.commit);
        scratch.stage(start.as_deref(), &self.files_to_commit(now, selection)?)?;
        if let Some(previous) = &request.previous
            && scratch.run(&["write-tree"])? == scratch.run(&["rev-parse", &format!("{previous}^{{tree}}")])?
        {
            return Ok(previous.clone());
        }
        scratch.set_parents(&format!("refs/heads/{}", request.name), request.previous.as_deref(), start.as_deref())?;
        scratch.hand_over(&self.checkout, &request.message, "HEAD")
    }
}

impl Scratch<'_> {
    fn run(&self, arguments: &[&str]) -> Result<String> {
        self.git.line(&self.top, arguments)
    }

    fn run_with_input(&self, arguments: &[&OsStr], input: &[u8]) -> Result<String> {
        let mut file = tempfile::tempfile_in(&self.top).at("write in", &self.top)?;
        file.write_all(input).and_then(|()| file.rewind()).at("write in", &self.top)?;
        let output = finish(self.git.command(&self.top).args(arguments).stdin(file), &arguments[0].to_string_lossy())?;
        Ok(String::from_utf8_lossy(&output).trim().to_owned())
    }

    fn throwaway_commit(&self, parent: Option<&str>) -> Result<String> {
        let mut command = self.git.command(&self.top);
        command.args([
            "-c",
            "user.name=Foredeck",
            "-c",
            "user.email=foredeck@localhost",
            "commit-tree",
            "--no-gpg-sign",
            "-m",
            "scratch",
        ]);
        command.args(parent.into_iter().flat_map(|parent| ["-p", parent])).arg(self.run(&["write-tree"])?);
        Ok(String::from_utf8_lossy(&finish(&mut command, "commit-tree")?).trim().to_owned())
    }

    /// Leaves the starting commit plus the run's changes in the index and the files.
    fn stage(&self, start: Option<&str>, files: &[Difference]) -> Result<()> {
        self.run(&["read-tree", "--empty"])?;
        let start = start.map_or_else(|| self.throwaway_commit(None), |start| Ok(start.to_owned()))?;
        self.run(&["checkout", "--quiet", "--force", "--detach", &start])?;
        self.refuse_submodules(files)?;
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for file in files {
            let is_stored_raw = self.is_stored_raw(&start, file)?;
            before.extend(self.index_line(&file.path, file.before, is_stored_raw, start.len())?);
            after.extend(self.index_line(&file.path, file.after, is_stored_raw, start.len())?);
        }
        let update = ["update-index", "--add", "--replace", "-z", "--index-info"].map(OsStr::new);
        self.run_with_input(&update, &before)?;
        let began = self.throwaway_commit(Some(&start))?;
        self.run_with_input(&update, &after)?;
        let ended = self.throwaway_commit(Some(&began))?;
        self.run(&["reset", "--quiet", "--hard", &start])?;
        self.run(&["cherry-pick", "--no-commit", &ended]).map(drop).map_err(|problem| {
            match self.run(&["diff", "--name-only", "--diff-filter=U"]).unwrap_or_default().as_str() {
                "" => problem,
                paths => Problem::new(
                    format!(
                        "no branch was made, because these changes build on work that you have not committed:\n{paths}"
                    ),
                    "Commit that work and sync the run, or accept into your checkout instead.",
                ),
            }
        })
    }

    fn refuse_submodules(&self, files: &[Difference]) -> Result<()> {
        let listing = self.git.run(&self.top, &["ls-files", "--stage", "-z"])?;
        let submodules = listing.split(|&byte| byte == 0).filter(|line| line.starts_with(b"160000 "));
        for path in submodules
            .filter_map(|line| line.splitn(2, |&byte| byte == b'\t').nth(1))
            .map(|path| crate::run::Bytes(path.to_vec()))
        {
            if let Some(file) = files.iter().find(|file| file.path.is_within(&path)) {
                let cause =
                    format!("{} is in the submodule {path}, so a commit of this repository cannot hold it", file.path);
                return Err(Problem::new(
                    cause,
                    "Accept that folder into your checkout first, or name the other paths.",
                ));
            }
        }
        Ok(())
    }

    fn hash(&self, path: &FilePath, node: Node, is_raw: bool) -> Result<String> {
        let how =
            if is_raw { vec!["--no-filters".as_ref()] } else { vec!["--path".as_ref(), path.as_path().as_os_str()] };
        let arguments = [["hash-object", "-w", "--stdin"].map(OsStr::new).to_vec(), how].concat();
        self.run_with_input(&arguments, &self.blobs.read(path, Some(node))?)
    }

    /// Git keeps the CRLF of a file that was committed with it, whatever `autocrlf` says.
    fn is_stored_raw(&self, start: &str, file: &Difference) -> Result<bool> {
        let Some(before @ Node::File { saved: true, .. }) = file.before else { return Ok(false) };
        let is_committed = || self.run(&["rev-parse", &format!("{start}:{}", file.path)]).ok();
        Ok(self.blobs.read(&file.path, file.before)?.contains(&b'\r')
            && is_committed() == Some(self.hash(&file.path, before, true)?))
    }

    fn index_line(&self, path: &FilePath, node: Option<Node>, is_raw: bool, id_length: usize) -> Result<Vec<u8>> {
        let (mode, id) = match node {
            Some(node @ Node::File { mode, .. }) => {
                (if mode & 0o100 == 0 { "100644" } else { "100755" }, self.hash(path, node, is_raw)?)
            }
            Some(node) => ("120000", self.hash(path, node, true)?),
            None => ("0", "0".repeat(id_length)),
        };
        Ok([format!("{mode} {id}\t").as_bytes(), &path.0, b"\0"].concat())
    }

    /// After a sync the changes stand on a commit that the branch lacks. It becomes a second parent,
    /// or the user's commits would read as the run's work.
    fn set_parents(&self, reference: &str, tip: Option<&str>, onto: Option<&str>) -> Result<()> {
        self.run(&["symbolic-ref", "HEAD", reference])?;
        let parent = match tip.zip(onto) {
            Some((tip, onto)) if self.git.is_ancestor(&self.top, tip, onto) => Some(onto),
            Some((tip, onto)) if !self.git.is_ancestor(&self.top, onto, tip) => {
                let file = self.top.join(".git/MERGE_HEAD");
                fs::write(&file, format!("{onto}\n")).at("write", &file)?;
                Some(tip)
            }
            _ => tip.or(onto),
        };
        parent.map_or(Ok(()), |parent| self.run(&["update-ref", reference, parent]).map(drop))
    }

    /// Commits what is staged, has the user's repository fetch it, and gives its id.
    fn hand_over(&self, checkout: &Path, message: &str, refspec: &str) -> Result<String> {
        self.commit(&self.git.hooks_folder(checkout)?, message)?;
        repository::return_large_files(self.git, &self.top, checkout)?;
        let mut fetch = self.git.command(checkout);
        finish(
            fetch.args(["-c", "protocol.file.allow=always"]).args(QUIET_FETCH).arg(&self.top).arg(refspec),
            "fetch",
        )?;
        self.run(&["rev-parse", "HEAD"])
    }

    /// With the user's identity, hooks and signing. Hooks may run the agent's code, so they get no GitHub token.
    fn commit(&self, hooks: &Path, message: &str) -> Result<()> {
        let file = self.top.join(".git/FOREDECK_MESSAGE");
        fs::write(&file, message).at("write", &file)?;
        let mut command = self.git.command(&self.top);
        for name in WITHHELD {
            command.env_remove(name);
        }
        command
            .arg("-c")
            .arg(format!("core.hooksPath={}", hooks.display()))
            .args(["commit", "--quiet", "--file"])
            .arg(file);
        finish(&mut command, "commit").map(drop).map_err(|problem| problem.during("no branch was made"))
    }
}
