//! Accepting as a commit on a branch of the user's repository.
//!
//! The commit is made in a scratch repository, so the user's index and files are not involved. Two
//! throwaway commits hold the changed files before and after the run. Picking the second onto the
//! starting commit leaves out whatever uncommitted work the run began with.

use std::ffi::OsStr;
use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use super::git::{Git, finish};
use super::tree::{Difference, Node};
use super::write::Blobs;
use super::{Workspace, repository, run_folder};
use crate::problem::{FileContext, Problem, Result};
use crate::run::{FileEffect, FilePath, Head, Pick};

pub struct BranchRequest {
    pub name: String,
    pub message: String,
    /// The commit that this run last put on that branch. Only on top of it may the branch move.
    pub previous: Option<String>,
}

struct Scratch<'a> {
    git: &'a Git,
    top: PathBuf,
    blobs: Blobs<'a>,
}

impl Workspace {
    /// Gives the commit's id.
    pub fn commit_to_branch(
        &mut self,
        now: Head,
        picks: &[Pick],
        request: &BranchRequest,
    ) -> Result<(String, Vec<FileEffect>)> {
        let files: Vec<_> = self.acceptable(now, picks)?.iter().filter_map(Difference::of_files).collect();
        if files.is_empty() {
            return Err(Problem::new(
                "the run has no changes to commit",
                "If they are in your checkout already, commit them there.",
            ));
        }
        let (git, name, reference) = (&self.git, &request.name, format!("refs/heads/{}", request.name));
        if name.starts_with('-')
            || name == "HEAD"
            || git.run(&self.checkout, &["check-ref-format", &reference]).is_err()
        {
            return Err(Problem::usage(format!("`{name}` cannot be a branch's name"), "Choose one like `fix-dates`."));
        }
        let tip = git.commit(&self.checkout, &reference);
        if tip.is_some() && tip != request.previous {
            return Err(Problem::new(format!("the branch `{name}` already exists"), "Choose another name."));
        }
        let own = run_folder(&self.top);
        let folder = tempfile::tempdir_in(own).at("create a folder in", own)?;
        let scratch =
            Scratch { git, top: folder.path().to_owned(), blobs: Blobs { store: &self.store, unsaved_in: &self.top } };
        repository::copy(git, &self.checkout, &scratch.top, &self.user_folders()?)?;
        let start = self.load(now.checkpoint)?.base.commit;
        // All of the changes are always relative to the start; a part is added to what the branch has.
        scratch.stage(tip.as_deref().filter(|_| !picks.is_empty()).or(start.as_deref()), &files)?;
        scratch.run(&["symbolic-ref", "HEAD", &reference])?;
        tip.or(start).map(|parent| scratch.run(&["update-ref", &reference, &parent])).transpose()?;
        scratch.commit(&git.hooks_folder(&self.checkout)?, &request.message)?;

        repository::return_large_files(git, &scratch.top, &self.checkout)?;
        let refspec = format!("{reference}:{reference}");
        let quietly = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-auto-gc",
            "--no-recurse-submodules",
            "--no-prune",
        ];
        let mut fetch = git.command(&self.checkout);
        finish(fetch.args(["-c", "protocol.file.allow=always"]).args(quietly).arg(&scratch.top).arg(refspec), "fetch")?;
        let commit = git.line(&scratch.top, &["rev-parse", "HEAD"])?;
        Ok((commit, self.effects_of(&files)))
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

    /// With the user's identity, hooks and signing.
    fn commit(&self, hooks: &Path, message: &str) -> Result<()> {
        let file = self.top.join(".git/FOREDECK_MESSAGE");
        fs::write(&file, message).at("write", &file)?;
        let mut command = self.git.command(&self.top);
        command
            .arg("-c")
            .arg(format!("core.hooksPath={}", hooks.display()))
            .args(["commit", "--quiet", "--file"])
            .arg(file);
        finish(&mut command, "commit").map(drop).map_err(|problem| problem.during("no branch was made"))
    }
}
