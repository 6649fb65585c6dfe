//! Committing a run's changes onto a branch of their own, or for a pull request.

use std::collections::BTreeMap;
use std::path::Path;

use super::checkpoint::Receipt;
use super::commit_message::{joined_message, message_from_files};
use super::commit_request::{CommitRequest, NewCommit};
use super::git::Git;
use super::pulled::load_receipt;
use super::scratch::{Scratch, name_touch_ups};
use super::tree::{Difference, Lookup, Node};
use super::working_copy::Workspace;
use crate::problem::{Problem, ProblemKind, Result};
use crate::run::{CheckpointId, FileEffect, ObjectId};

const NO_BRANCH: &str = "no branch was made";

/// A commit in the user's repository.
pub struct Committed {
    pub id: String,
    /// How many commits were made before it.
    pub earlier: usize,
    pub receipt: ObjectId,
    pub changes: Vec<FileEffect>,
    pub warnings: Vec<String>,
}

/// What a pull request would hold.
pub struct Draft {
    pub changes: Vec<FileEffect>,
    /// The commit that the changes go on top of.
    pub start: Option<String>,
    /// The branch that the checkout was on when the run began.
    pub branch: Option<String>,
    pub message: String,
    /// The message is the agent's own, or the issue's.
    pub has_subject: bool,
    pub warnings: Vec<String>,
}

impl Git {
    pub fn check_branch_name(&self, top: &Path, name: &str) -> Result<()> {
        let reference = format!("refs/heads/{name}");
        if name.starts_with('-') || name == "HEAD" || self.run(top, &["check-ref-format", &reference]).is_err() {
            return Err(Problem::usage(format!("`{name}` cannot be a branch's name"), "Choose one like `fix-dates`."));
        }
        Ok(())
    }
}

/// `previous` is the commit that this run last put on that branch. Only on top of it may the branch move.
/// This does not advance the run's base: the checkout lacks these changes, so the next sync would otherwise
/// take them out of the run. `below` are the commits that the run builds on, oldest first.
pub fn commit_to_branch(
    request: &CommitRequest,
    workspace: &mut Workspace,
    name: &str,
    previous: Option<&str>,
    below: &[String],
) -> Result<Committed> {
    let (files, reference) = (all_files(request, workspace, previous)?, format!("refs/heads/{name}"));
    workspace.git.check_branch_name(&workspace.checkout, name)?;
    let tip = workspace.git.commit(&workspace.checkout, &reference);
    if tip.is_some() && tip.as_deref() != previous {
        let moved = if previous.is_some() { ", and has moved since this run's last commit on it" } else { "" };
        return Err(Problem::new(format!("the branch `{name}` already exists{moved}"), "Choose another name."));
    }
    let (start, lacking) = stack(workspace, start(request, workspace)?, below);
    let mut scratch = Scratch::new(workspace, NO_BRANCH)?;
    // All of the changes are always relative to the start; a part is added to what the branch has.
    let onto = tip.as_deref().filter(|_| !request.selection.is_everything()).or(start.as_deref());
    let staged = request.stage((workspace, &mut scratch), onto, files);
    let (files, tree, warning) = match onto.filter(|onto| below.iter().any(|commit| commit == onto)) {
        Some(parent) => staged.map_err(|problem| misfit_on_parent(problem, parent))?,
        None => staged?,
    };
    let files = increment(request, workspace, files, (tip.as_deref(), onto))?;
    if tree.is_none() && (tip.is_none() || files.is_empty()) {
        return Err(nothing_to_commit());
    }
    scratch.set_parents(&reference, tip.as_deref(), onto)?;
    let NewCommit { id, earlier, warning: reworked } =
        request.commit((workspace, &scratch), tip.as_deref().or(onto), &files)?;
    scratch.hand_over(&format!("{reference}:{reference}"))?;
    let touch_ups = tree.map(|staged| scratch.touch_ups(&staged)).transpose()?.unwrap_or_default();
    drop(scratch);
    let lacking = lacking.iter().map(|commit| {
        format!("The run builds on commit {commit:.8} too, which this branch lacks. Merge that one first.")
    });
    let warnings = warning.into_iter().chain(reworked).chain(lacking).chain(name_touch_ups(&touch_ups)).collect();
    Ok(Committed {
        id,
        earlier,
        changes: workspace.effects_of(&files),
        receipt: save_receipt(request, workspace, files)?,
        warnings,
    })
}

/// `first` is the run's checkpoint 0, and `previous` the commit that was pushed last.
pub fn draft_pull_request(
    request: &CommitRequest,
    workspace: &mut Workspace,
    first: CheckpointId,
    previous: Option<&str>,
) -> Result<Draft> {
    let files = all_files(request, workspace, previous)?;
    let branch = workspace.load(first).ok().and_then(|checkpoint| checkpoint.head.branch);
    let start = start(request, workspace)?;
    let added = increment(request, workspace, files.clone(), (previous, start.as_deref()))?;
    let own = joined_message(workspace, &request.new_commits(workspace, previous), &added);
    let own = own.or(request.message_from_issue.clone().filter(|_| previous.is_none()));
    Ok(Draft {
        changes: workspace.effects_of(&files),
        start,
        branch: branch.and_then(|branch| Some(branch.strip_prefix("refs/heads/")?.to_owned())),
        has_subject: own.is_some(),
        warnings: Vec::new(),
        message: own.unwrap_or_else(|| message_from_files(&added)),
    })
}

/// Commits exactly the picked changes, after `previous`, and moves no branch: one that the user has
/// checked out or added to must not stand in the way. Gives the commit, which is `previous` if that holds them
/// already, and its receipt.
pub fn commit_for_push(
    request: &CommitRequest,
    workspace: &Workspace,
    name: &str,
    previous: Option<&str>,
) -> Result<(String, ObjectId)> {
    let (mut scratch, start) = (Scratch::new(workspace, NO_BRANCH)?, start(request, workspace)?);
    let (files, ..) =
        request.stage((workspace, &mut scratch), start.as_deref(), all_files(request, workspace, previous)?)?;
    let files = increment(request, workspace, files, (previous, start.as_deref()))?;
    if let Some(previous) = previous
        && scratch.run(&["write-tree"])? == scratch.run(&["rev-parse", &format!("{previous}^{{tree}}")])?
    {
        return Ok((previous.to_owned(), save_receipt(request, workspace, files)?));
    }
    scratch.set_parents(&format!("refs/heads/{name}"), previous, start.as_deref())?;
    let id = request.commit((workspace, &scratch), previous.or(start.as_deref()), &files)?.id;
    scratch.hand_over("HEAD")?;
    Ok((id, save_receipt(request, workspace, files)?))
}

/// The commit that the changes go on top of. That must have what the checkout has got from the run's branches.
fn start(request: &CommitRequest, workspace: &Workspace) -> Result<Option<String>> {
    let base = workspace.load_head(request.now)?.base;
    Ok(if base.pulled.is_empty() { base.commit } else { workspace.git.commit(&workspace.checkout, "HEAD") })
}

/// They may be none if a `previous` commit is to be taken back.
fn all_files(request: &CommitRequest, workspace: &Workspace, previous: Option<&str>) -> Result<Vec<Difference>> {
    let files = request.files(workspace, &|_| true)?;
    let may_be_none = previous.is_some() && request.selection.is_everything();
    if files.is_empty() && !may_be_none { Err(nothing_to_commit()) } else { Ok(files) }
}

/// What a commit of `files` on `onto` adds to the run's `previous` commit on the same branch.
fn increment(
    request: &CommitRequest,
    workspace: &Workspace,
    files: Vec<Difference>,
    (previous, onto): (Option<&str>, Option<&str>),
) -> Result<Vec<Difference>> {
    let is_below =
        |commit, tip: Option<&str>| tip.is_some_and(|tip| workspace.git.is_ancestor(&workspace.checkout, commit, tip));
    let mut on_branch = BTreeMap::new();
    for (_, id) in
        request.on_branches.iter().filter(|(commit, _)| is_below(commit, previous) && !is_below(commit, onto))
    {
        let accepted = load_receipt(&workspace.store, *id)?.unwrap_or_default().accepted;
        on_branch.extend(accepted.into_iter().map(|change| (change.path, change.after)));
    }
    let with_branch =
        |file: Difference| Difference { before: on_branch.remove(&file.path).unwrap_or(file.before), ..file };
    let mut increment: Vec<_> = files.into_iter().map(with_branch).collect();
    // The rest go back to what the base has.
    let mut in_base = Lookup::new(&workspace.store, request.now.base);
    for (path, before) in on_branch {
        increment.push(Difference { before, after: in_base.offered(&path)?, path });
    }
    Ok(increment
        .iter()
        .filter(|change| !Node::same(change.before, change.after))
        .filter_map(Difference::of_files)
        .collect())
}

fn save_receipt(request: &CommitRequest, workspace: &Workspace, accepted: Vec<Difference>) -> Result<ObjectId> {
    workspace.store.put_json(&Receipt { accepted, step: Some(request.step), ..Receipt::default() })
}

/// The commit to go on from, and those of `below` that are on another line of history than that.
fn stack<'a>(
    workspace: &Workspace,
    mut start: Option<String>,
    below: &'a [String],
) -> (Option<String>, Vec<&'a String>) {
    let is_ancestor = |commit: &str, of: &str| workspace.git.is_ancestor(&workspace.checkout, commit, of);
    let mut lacking = Vec::new();
    for commit in below {
        match start.as_deref() {
            Some(start) if is_ancestor(commit, start) => {}
            Some(start) if !is_ancestor(start, commit) => lacking.push(commit),
            _ => start = Some(commit.clone()),
        }
    }
    (start, lacking)
}

fn misfit_on_parent(problem: Problem, commit: &str) -> Problem {
    if !problem.is(ProblemKind::Misfit) {
        return problem;
    }
    Problem::new(
        format!(
            "{NO_BRANCH}, because its changes do not fit its parent's commit {commit:.8}, as when a hook has reformatted that"
        ),
        "Merge the parent's branch, sync the run, and accept it again.",
    )
}

fn nothing_to_commit() -> Problem {
    Problem::new("the run has no changes to commit", "`foredeck diff` shows what it has that your checkout lacks.")
}
