//! Committing a run's changes on the branch that the checkout is on.
//!
//! The commit is made first, in a scratch repository, so a hook that refuses it leaves everything as it was. Then the
//! files are accepted, then the index follows, and the branch moves last. Cut off anywhere, the changes are in the
//! checkout and merely not committed yet.

use super::commit_request::{CommitRequest, NewCommit};
use super::exchange::newer_changes;
use super::git_entries::{GitChange, GitEntry, empty_tree, git_changes, index_entries, set_entries, uncommitted_paths};
use super::merge::merge_text;
use super::moved::under_present_names;
use super::presence::absent_from;
use super::renames::find_renames;
use super::repository::refresh_index;
use super::scratch::{Scratch, name_touch_ups};
use super::tidied::leave_out_deleted;
use super::tree::Difference;
use super::working_copy::Workspace;
use crate::problem::{Problem, Result};
use crate::run::FilePath;

const NOTHING_DONE: &str = "nothing was accepted or committed";

/// A commit that the user's repository has, and that no branch points to yet.
pub struct PendingCommit {
    pub id: String,
    pub subject: String,
    /// How many of the agent's own commits were kept below it.
    pub earlier: usize,
    /// The files in which it holds an earlier accept too.
    pub accepted_before: Vec<FilePath>,
    pub warnings: Vec<String>,
    /// What the hooks changed, as a formatter does.
    pub touch_ups: TouchUps,
    parent: Option<String>,
    reference: String,
}

pub type TouchUps = Vec<Difference>;

/// What HEAD stands for, and its commit.
fn head(Workspace { git, checkout, .. }: &Workspace) -> (String, Option<String>) {
    let reference = git.line(checkout, &["symbolic-ref", "--quiet", "HEAD"]).unwrap_or_else(|_| "HEAD".to_owned());
    (reference, git.commit(checkout, "HEAD"))
}

/// Some of the files whose changes by the run, accepted or not, are absent from the commit that is checked out.
/// Lines that were changed again there do not count.
pub fn lacking_in_head(workspace: &Workspace, request: &CommitRequest) -> Result<Vec<FilePath>> {
    absent_from(workspace, "HEAD", under_present_names(workspace, request.now, request.files(workspace, &|_| true)?))
}

impl PendingCommit {
    /// Nothing if the run has no new changes, and none that were accepted earlier are uncommitted.
    pub fn make(workspace: &Workspace, request: &CommitRequest) -> Result<Option<Self>> {
        let ((reference, parent), uncommitted) =
            (head(workspace), uncommitted_paths(&workspace.git, &workspace.checkout)?);
        let mut files = request.files(workspace, &|path| uncommitted.contains(path))?;
        let is_edit = |file: &Difference| file.before.is_some() && file.after.is_some();
        if files.iter().any(|file| is_edit(file) && !workspace.checkout.join(file.path.as_path()).exists()) {
            let renames = find_renames(&workspace.store, &newer_changes(workspace, request.now)?.1)?;
            for file in files.iter_mut().filter(|file| is_edit(file)) {
                file.path = renames.get(&file.path).unwrap_or(&file.path).clone();
            }
        }
        let mut accepted = request.accepted(workspace)?;
        accepted.retain(|change| uncommitted.contains(&change.path));
        let tidied = if request.has_picked_lines() {
            Vec::new()
        } else {
            leave_out_deleted(workspace, request.now, &mut files, &accepted)?
        };
        let mut scratch = Scratch::new(workspace, NOTHING_DONE)?;
        let (files, Some(staged), warning) = request.stage((workspace, &mut scratch), parent.as_deref(), files)? else {
            return Ok(None);
        };
        if reference != "HEAD" {
            scratch.set_parents(&reference, None, parent.as_deref())?;
        }
        let NewCommit { id, earlier, warning: reworked } =
            request.commit((workspace, &scratch), parent.as_deref(), &files)?;
        scratch.hand_over("HEAD")?;
        if head(workspace) != (reference.clone(), parent.clone()) {
            let cause = format!("{NOTHING_DONE}, because your branch moved while the hooks ran");
            return Err(Problem::new(cause, "Try again."));
        }
        merge_into_index(workspace, parent.as_deref(), &id).map_err(|problem| problem.during(NOTHING_DONE))?;
        let touch_ups = scratch.touch_ups(&staged)?;
        let is_whole = warning.is_none() && !request.has_picked_lines();
        let lacking = if is_whole { absent_from(workspace, "HEAD", accepted)? } else { Vec::new() };
        let warnings = warning.into_iter().chain(tidied).chain(reworked).chain(name_touch_ups(&touch_ups)).collect();
        Ok(Some(Self {
            earlier,
            accepted_before: lacking.into_iter().filter(|path| files.iter().any(|file| file.path == *path)).collect(),
            subject: scratch.run(&["log", "-1", "--no-show-signature", "--format=%s"])?,
            touch_ups,
            id,
            warnings,
            parent,
            reference,
        }))
    }

    /// For when the files are in the checkout.
    pub fn move_branch(&self, workspace @ Workspace { git, checkout, .. }: &Workspace) -> Result<()> {
        // The index is merged again, since the user may have staged something while the files were written.
        set_entries(git, checkout, &merge_into_index(workspace, self.parent.as_deref(), &self.id)?)?;
        let (reason, parent) = (format!("commit: {}", self.subject), self.parent.as_deref().unwrap_or_default());
        git.run(checkout, &["update-ref", "-m", &reason, &self.reference, &self.id, parent])?;
        // Only a matter of speed, which the next `git status` would see to.
        let _ = refresh_index(git, checkout);
        Ok(())
    }
}

/// The entries with which the index differs from the new commit just as it differs from `parent` now.
fn merge_into_index(
    Workspace { git, checkout, .. }: &Workspace,
    parent: Option<&str>,
    commit: &str,
) -> Result<Vec<(FilePath, Option<GitEntry>)>> {
    let parent = parent.map_or_else(|| empty_tree(git, checkout), |parent| Ok(parent.to_owned()))?;
    let (mut index, mut entries) = (index_entries(git, checkout)?, Vec::new());
    let read =
        |entry: Option<&GitEntry>| entry.map_or(Ok(Vec::new()), |it| git.run(checkout, &["cat-file", "blob", &it.id]));
    for GitChange { path, before, after } in git_changes(git, checkout, &parent, commit)? {
        let staged = index.remove(&path);
        if staged == before || staged == after {
            entries.push((path, after));
            continue;
        }
        let clash = || {
            let cause = format!("you have staged another change to the same lines of {path}");
            Problem::new(cause, "Commit or unstage that, or accept without a commit.")
        };
        let (staged, after) = staged.zip(after).ok_or_else(clash)?;
        let merged = merge_text(&read(before.as_ref())?, &read(Some(&staged))?, &read(Some(&after))?);
        let (text, _) = merged.filter(|(_, is_clean)| *is_clean).ok_or_else(clash)?;
        let id = git.run_with_input(checkout, &["hash-object", "-w", "--no-filters", "--stdin"], &text)?;
        let mode = if before.is_some_and(|before| before.mode == after.mode) { staged.mode } else { after.mode };
        entries.push((path, Some(GitEntry { mode, id })));
    }
    Ok(entries)
}
