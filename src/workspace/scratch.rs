//! A throwaway repository in which commits are made, so that the user's index and files are not involved.
//!
//! Two throwaway commits hold the changed files before and after the run. Picking the second onto the
//! starting commit leaves out whatever uncommitted work the run began with.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::agent_commits::AgentCommit;
use super::git::{Git, finish};
use super::git_entries::{GitChange, GitEntry, git_changes, index_entries, set_entries};
use super::ignored::{exclude, ignored_paths, paths};
use super::repository;
use super::tree::{Difference, Node};
use super::working_copy::Workspace;
use super::write::Blobs;
use crate::problem::{FileContext, Problem, ProblemKind, Result};
use crate::process::WITHHELD;
use crate::run::FilePath;
use crate::text::{name_some, one_line};

pub(super) const QUIET_FETCH: [&str; 7] =
    ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--no-prune"];

const REMAINING: &str = "Add the remaining changes";
/// Ignored folders in which hooks look for their programs.
const TOOL_FOLDERS: &[&str] = &["node_modules", ".venv", "venv", "vendor", ".bundle", ".yarn", ".pixi", ".tools"];
const MOST_LINKS: usize = 5000;
/// Those folders are the user's own, and a package manager must not fit them to the scratch folder.
const NO_INSTALLS: [(&str, &str); 2] = [("UV_NO_SYNC", "1"), ("pnpm_config_verify_deps_before_run", "false")];
/// ssh-keygen asks on the terminal of its own process, and the supervisor has none.
const ASK_PASSPHRASE: &str = r#"#!/bin/sh
exec <"$GPG_TTY" 2>"$GPG_TTY"
stty -echo; printf %s "$1" >&2; IFS= read -r answer; stty echo; echo >&2
printf '%s\n' "$answer"
"#;

pub struct Scratch<'a> {
    git: &'a Git,
    pub top: PathBuf,
    workspace: &'a Workspace,
    blobs: Blobs<'a>,
    /// What to say has not happened, if it fails.
    failure: &'static str,
    /// The paths that had uncommitted work of the user's when the run changed them.
    pub dirty: BTreeSet<FilePath>,
    _folder: TempDir,
}

impl<'a> Scratch<'a> {
    pub fn new(workspace: &'a Workspace, failure: &'static str) -> Result<Self> {
        let (own, git) = (workspace.run_folder(), &workspace.git);
        let folder = tempfile::tempdir_in(own).at("create a folder in", own)?;
        let top = folder.path().join(workspace.checkout.file_name().unwrap_or("project".as_ref()));
        fs::create_dir(&top).at("create", &top)?;
        repository::copy(git, &workspace.checkout, &top, &workspace.user_folders()?)?;
        let blobs = Blobs { store: &workspace.store, unsaved_in: &workspace.top };
        Ok(Self { git, top, workspace, blobs, failure, dirty: BTreeSet::new(), _folder: folder })
    }

    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        self.git.line(&self.top, arguments)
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

    /// Leaves the starting commit plus the run's changes in the index and the files. Gives that tree, if it differs.
    pub fn stage(&mut self, start: Option<&str>, files: &[Difference]) -> Result<Option<String>> {
        self.run(&["read-tree", "--empty"])?;
        let start = start.map_or_else(|| self.throwaway_commit(None), |start| Ok(start.to_owned()))?;
        self.run(&["checkout", "--quiet", "--force", "--detach", &start])?;
        self.refuse_submodules(files)?;
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for file in files {
            let is_stored_raw = self.is_stored_raw(&start, file)?;
            before.push((file.path.clone(), self.entry(&file.path, file.before, is_stored_raw)?));
            after.push((file.path.clone(), self.entry(&file.path, file.after, is_stored_raw)?));
        }
        set_entries(self.git, &self.top, &before)?;
        let began = self.throwaway_commit(Some(&start))?;
        set_entries(self.git, &self.top, &after)?;
        let ended = self.throwaway_commit(Some(&began))?;
        self.dirty = git_changes(self.git, &self.top, &start, &began)?.into_iter().map(|it| it.path).collect();
        self.run(&["reset", "--quiet", "--hard", &start])?;
        self.run(&["cherry-pick", "--no-commit", &ended]).map_err(|problem| {
            match self.run(&["diff", "--name-only", "--diff-filter=U"]).unwrap_or_default().as_str() {
                "" => problem,
                paths => Problem::new(
                    format!(
                        "{}, because your last commit lacks these files, or has other lines where they change:\n{paths}",
                        self.failure
                    ),
                    "If they build on work that you have not committed, commit that. Then sync the run, or accept without a commit.",
                ).of_kind(ProblemKind::Misfit),
            }
        })?;
        let tree = self.run(&["write-tree"])?;
        Ok((tree != self.run(&["rev-parse", "HEAD^{tree}"])?).then_some(tree))
    }

    /// What the hooks have changed between the `staged` tree and the commit, as a formatter does.
    pub fn touch_ups(&self, staged: &str) -> Result<Vec<Difference>> {
        let node = |path: &FilePath, entry: Option<GitEntry>| {
            let Some(GitEntry { mode, id }) = entry else { return Ok(None) };
            let mut named = OsString::from("--path=");
            named.push(path.as_path());
            let bytes = self.git.run(&self.top, &["cat-file".into(), "--filters".into(), named, id.into()])?;
            let (mode, size) = (if mode == "100755" { 0o755 } else { 0o644 }, bytes.len() as u64);
            Ok::<_, Problem>(Some(Node::File { mode, id: self.workspace.store.put(&bytes)?, size, saved: true }))
        };
        let mut changes = git_changes(self.git, &self.top, staged, "HEAD")?;
        changes.retain(|change| [&change.before, &change.after].into_iter().flatten().all(GitEntry::is_file));
        let difference = |GitChange { path, before, after }| {
            Ok(Difference { before: node(&path, before)?, after: node(&path, after)?, path })
        };
        changes.into_iter().map(difference).collect()
    }

    fn refuse_submodules(&self, files: &[Difference]) -> Result<()> {
        for (path, _) in index_entries(self.git, &self.top)?.into_iter().filter(|(_, entry)| entry.is_submodule()) {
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
        self.git.run_with_input(&self.top, &arguments, &self.blobs.read(path, Some(node))?)
    }

    /// Git keeps the CRLF of a file that was committed with it, whatever `autocrlf` says.
    fn is_stored_raw(&self, start: &str, file: &Difference) -> Result<bool> {
        let Some(before @ Node::File { saved: true, .. }) = file.before else { return Ok(false) };
        let is_committed = || self.run(&["rev-parse", &format!("{start}:{}", file.path)]).ok();
        Ok(self.blobs.read(&file.path, file.before)?.contains(&b'\r')
            && is_committed() == Some(self.hash(&file.path, before, true)?))
    }

    fn entry(&self, path: &FilePath, node: Option<Node>, is_raw: bool) -> Result<Option<GitEntry>> {
        let (mode, id) = match node {
            Some(node @ Node::File { mode, .. }) => {
                (if mode & 0o100 == 0 { "100644" } else { "100755" }, self.hash(path, node, is_raw)?)
            }
            Some(node) => ("120000", self.hash(path, node, true)?),
            None => return Ok(None),
        };
        Ok(Some(GitEntry { mode: mode.to_owned(), id }))
    }

    /// After a sync the changes stand on a commit that the branch lacks. It becomes a second parent,
    /// or the user's commits would read as the run's work.
    pub fn set_parents(&self, reference: &str, tip: Option<&str>, onto: Option<&str>) -> Result<()> {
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

    /// Commits what is staged: first as the `kept` commits, and then what those leave. Of the `reworked` files, no
    /// version of the agent's is committed, but only the staged one. Gives the last commit's id, and the files whose
    /// changes have gone into an earlier commit than the agent had made them in.
    pub fn commit(
        &self,
        kept: &[AgentCommit],
        reworked: &[&FilePath],
        message: Option<&str>,
        no_verify: bool,
    ) -> Result<(String, Vec<FilePath>)> {
        self.lend_tools()?;
        let Some(parent) = self.git.commit(&self.top, "HEAD").filter(|_| !kept.is_empty()) else {
            return Ok((self.commit_index(message.unwrap_or(REMAINING), no_verify)?, Vec::new()));
        };
        let wanted = git_changes(self.git, &self.top, &parent, &self.run(&["write-tree"])?)?;
        // Each goes from what the commits so far have made of its file to what the last must.
        let mut open: BTreeMap<_, _> = wanted.into_iter().map(|change| (change.path.clone(), change)).collect();
        let (mut finished, mut joined) = (BTreeSet::new(), BTreeSet::new());
        for commit in kept {
            let mut entries = Vec::new();
            for change in &commit.changes {
                let Some(GitChange { path, before: present, after: last }) = open.get_mut(&change.path) else {
                    continue;
                };
                // The agent's version of any other file holds work of the user's, or lacks some.
                let is_own = *present == change.before && !reworked.contains(&&*path);
                *present = if is_own { self.take_over(change.after.clone())? } else { last.clone() };
                joined.extend((!is_own && !finished.insert(path.clone())).then(|| path.clone()));
                entries.push((path.clone(), present.clone()));
            }
            self.commit_entries(&entries, &commit.message, no_verify)?;
        }
        let rest: Vec<_> =
            open.into_values().filter(|it| it.before != it.after).map(|it| (it.path, it.after)).collect();
        let names = name_some(&rest.iter().map(|(path, _)| path).collect::<Vec<_>>(), 1);
        self.commit_entries(&rest, message.unwrap_or(&one_line(&format!("{REMAINING} to {names}"), 100)), no_verify)?;
        Ok((self.run(&["rev-parse", "HEAD"])?, joined.into_iter().collect()))
    }

    /// Copies an object of the workspace's repository into this one.
    fn take_over(&self, entry: Option<GitEntry>) -> Result<Option<GitEntry>> {
        let Some(GitEntry { mode, id }) = entry else { return Ok(None) };
        let content = self.git.run(&self.workspace.top, &["cat-file", "blob", &id])?;
        let id = self.git.run_with_input(&self.top, &["hash-object", "-w", "--no-filters", "--stdin"], &content)?;
        Ok(Some(GitEntry { mode, id }))
    }

    fn commit_entries(&self, entries: &[(FilePath, Option<GitEntry>)], message: &str, no_verify: bool) -> Result<()> {
        self.run(&["read-tree", "--reset", "-u", "HEAD"])?;
        set_entries(self.git, &self.top, entries)?;
        let tree = self.run(&["write-tree"])?;
        if tree == self.run(&["rev-parse", "HEAD^{tree}"])? {
            return Ok(());
        }
        // By way of HEAD, so that the files follow too: hooks read those.
        self.run(&["read-tree", "HEAD"])?;
        self.run(&["read-tree", "--reset", "-u", &tree])?;
        self.commit_index(message, no_verify).map(drop)
    }

    /// Links to what hooks would find in the checkout besides its commit: its neighbours, its ignored files and its
    /// tools. The workspace's stand in for those that it lacks, unless a contained agent may have written them.
    fn lend_tools(&self) -> Result<()> {
        let Workspace { checkout, top, .. } = self.workspace;
        for neighbour in checkout.parent().into_iter().flat_map(fs::read_dir).flatten().flatten().take(MOST_LINKS) {
            let _ = symlink(neighbour.path(), self.top.with_file_name(neighbour.file_name()));
        }
        let mut linked = Vec::new();
        for source in std::iter::once(checkout).chain((!self.git.is_contained() && top.is_dir()).then_some(top)) {
            let listing = ignored_paths(self.git, source).unwrap_or_default();
            let is_tool = |path: &Path| TOOL_FOLDERS.iter().any(|name| path.ends_with(name));
            let is_wanted = |path: &PathBuf| is_tool(path) || (source == checkout && source.join(path).is_file());
            for path in paths(&listing).map(|path| path.components().collect()).filter(is_wanted).take(MOST_LINKS) {
                // It fails where the commit lacks the folder above, or has that name itself.
                linked.extend(symlink(source.join(&path), self.top.join(&path)).ok().map(|()| path));
            }
        }
        // A rule that ends in a slash does not match a link.
        exclude(self.git, &self.top, &linked)
    }

    /// With the user's identity, hooks and signing. Hooks may run the agent's code, so they get no GitHub token.
    fn commit_index(&self, message: &str, no_verify: bool) -> Result<String> {
        let [file, asker] = ["FOREDECK_MESSAGE", "ask-passphrase"].map(|name| self.top.join(".git").join(name));
        fs::write(&file, message).at("write", &file)?;
        let mut command = self.git.command(&self.top);
        for name in WITHHELD {
            command.env_remove(name);
        }
        if self.git.has_variable("GPG_TTY") && !self.git.has_variable("SSH_ASKPASS") {
            let mode = fs::Permissions::from_mode(0o700);
            fs::write(&asker, ASK_PASSPHRASE).and_then(|()| fs::set_permissions(&asker, mode)).at("write", &asker)?;
            command.env("SSH_ASKPASS", asker).env("SSH_ASKPASS_REQUIRE", "force");
        }
        let hooks = format!("core.hooksPath={}", self.git.hooks_folder(&self.workspace.checkout)?.display());
        command.envs(NO_INSTALLS).args(["-c", &hooks, "commit", "--quiet", "--file"]).arg(file);
        finish(command.args(no_verify.then_some("--no-verify")), "commit").map_err(|problem| {
            let remedy = match problem.cause.contains("failed to write commit object") {
                true => "Git could not sign it. Try again in a terminal, where the key's passphrase can be typed.",
                false => {
                    "Fix that, or have the agent do so. `-m` sets the message, and `--no-verify` skips your hooks."
                }
            };
            Problem { remedy: remedy.to_owned(), ..problem.during(self.failure) }
        })?;
        self.run(&["rev-parse", "HEAD"])
    }

    /// Has the user's repository fetch this.
    pub fn hand_over(&self, refspec: &str) -> Result<()> {
        let checkout: &Path = &self.workspace.checkout;
        repository::return_large_files(self.git, &self.top, checkout)?;
        let mut fetch = self.git.command(checkout);
        fetch.args(["-c", "protocol.file.allow=always"]).args(QUIET_FETCH).arg(&self.top).arg(refspec);
        finish(&mut fetch, "fetch").map(drop)
    }
}

/// A warning, if the hooks have changed anything.
pub fn name_touch_ups(touch_ups: &[Difference]) -> Option<String> {
    let paths: Vec<_> = touch_ups.iter().map(|it| &it.path).collect();
    (!paths.is_empty()).then(|| format!("Your hooks also changed {}.", name_some(&paths, 3)))
}
