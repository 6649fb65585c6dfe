//! Making a commit of a run's changes, for a new branch or for a pull request.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::agent_commits::{AgentCommit, agent_commits, joined_message, message_from_files};
use super::base::{shift, without_shared};
use super::checkpoint::Receipt;
use super::exchange::selected_changes;
use super::git::Git;
use super::git_entries::committed_version;
use super::merge::merged;
use super::moved::under_present_names;
use super::pulled::load_receipt;
use super::renames::renames_by_run;
use super::scratch::{Scratch, name_touch_ups};
use super::select::graft;
use super::tree::{Difference, Lookup, Node};
use super::working_copy::Workspace;
use crate::problem::{Problem, ProblemKind, Result};
use crate::run::{CheckpointId, CommitWishes, FileEffect, FilePath, Head, ObjectId, Run, Selection, StepNumber};
use crate::text::name_some;

const NO_BRANCH: &str = "no branch was made";

/// What is to be committed.
pub struct CommitRequest {
    pub now: Head,
    pub selection: Selection,
    pub wishes: CommitWishes,
    /// The files in which the user has rejected or edited something. Only kept commits need them.
    pub edited_by_user: BTreeSet<String>,
    /// Of the run's accepts that the checkout holds.
    receipts: Vec<ObjectId>,
    /// The commit and the receipt of each of its accepts onto a branch.
    on_branches: Vec<(String, ObjectId)>,
    /// The run's newest.
    step: StepNumber,
    /// For an agent that has made no commit.
    message_from_issue: Option<String>,
}

/// A commit in the user's repository.
pub struct Committed {
    pub id: String,
    /// How many commits were made before it.
    pub earlier: usize,
    pub receipt: ObjectId,
    pub changes: Vec<FileEffect>,
    pub warnings: Vec<String>,
}

/// The last of the commits that were made in a scratch repository.
pub(super) struct NewCommit {
    pub id: String,
    pub earlier: usize,
    pub warning: Option<String>,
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

impl CommitRequest {
    pub fn new(run: &Run, now: Head, selection: Selection, wishes: CommitWishes) -> Self {
        let issue = run.assignment.issue.as_ref();
        let message_from_issue = issue.map(|issue| format!("{}\n\nFor {}.", issue.title, issue.thread));
        let on_branches = run.branch_receipts().map(|(commit, receipt)| (commit.to_owned(), receipt)).collect();
        Self {
            now,
            selection,
            wishes,
            edited_by_user: BTreeSet::new(),
            receipts: run.receipts(),
            on_branches,
            step: run.last_step,
            message_from_issue,
        }
    }

    /// The changes, together with those accepted earlier that are `wanted` again.
    pub(super) fn files(&self, workspace: &Workspace, wanted: &dyn Fn(&FilePath) -> bool) -> Result<Vec<Difference>> {
        let (store, present) = (&workspace.store, workspace.load_head(self.now)?.base);
        let held = |id: &ObjectId| present.accepts.iter().find(|accept| accept.receipt == *id);
        let mut now = Head { base: without_shared(store, present.clone())?, ..self.now };
        // The numbers of picked lines hold only for the base that they were shown on.
        if !self.has_picked_lines() {
            for accept in self.receipts.iter().rev().filter_map(held) {
                let (mut accepted, mut in_base) = (Vec::new(), Lookup::new(store, now.base));
                let changes = accept.kept.clone().unwrap_or(store.get_json::<Receipt>(accept.receipt)?.accepted);
                for (moved, change) in
                    under_present_names(workspace, self.now, changes.clone()).into_iter().zip(changes)
                {
                    // Git can only have renamed a file that it has, so the change that made one is committed.
                    let is_edit_moved = moved.path != change.path && change.before.is_some();
                    if wanted(if is_edit_moved { &moved.path } else { &change.path }) {
                        let is_synced = is_edit_moved && in_base.offered(&change.path)?.is_none();
                        accepted.push(if is_synced { moved } else { change });
                    }
                }
                now = before_accept(workspace, now, &accepted, present.commit.as_deref())?;
            }
        }
        let (picked, named) = selected_changes(workspace, now, &self.selection)?;
        Ok(picked.iter().chain(&named).filter_map(Difference::of_files).collect())
    }

    /// What the run's accepts have brought into the checkout, oldest first.
    pub(super) fn accepted(&self, workspace: &Workspace) -> Result<Vec<Difference>> {
        let mut changes = Vec::new();
        for &id in &self.receipts {
            changes.extend(workspace.store.get_json::<Receipt>(id)?.accepted.iter().filter_map(Difference::of_files));
        }
        Ok(under_present_names(workspace, self.now, changes))
    }

    pub(super) fn has_picked_lines(&self) -> bool {
        self.selection.picks.iter().any(|pick| pick.lines.is_some())
    }

    /// Stages `whole`, or failing that only what is not accepted yet. Gives the files that are staged, the tree if it
    /// differs from `onto`, and a warning if something is lacking.
    pub(super) fn stage(
        &self,
        (workspace, scratch): (&Workspace, &mut Scratch<'_>),
        onto: Option<&str>,
        whole: Vec<Difference>,
    ) -> Result<(Vec<Difference>, Option<String>, Option<String>)> {
        let problem = match scratch.stage(onto, &whole) {
            Ok(tree) => return Ok((whole, tree, None)),
            Err(problem) => problem,
        };
        let rest = self.files(workspace, &|_| false).ok().filter(|rest| !rest.is_empty() && *rest != whole);
        let rest = rest.ok_or(problem)?;
        let mut uncommitted = Vec::new();
        for &id in &self.receipts {
            let receipt: Receipt = workspace.store.get_json(id)?;
            // What `onto` has already is not lacking, however a hook has rewritten it.
            let is_below = receipt.is_committed && onto == workspace.git.commit(&workspace.checkout, "HEAD").as_deref();
            uncommitted.extend(receipt.accepted.into_iter().filter(|_| !is_below).map(|change| change.path));
        }
        let lacking = whole.iter().filter(|file| !rest.contains(file)).map(|file| &file.path);
        let lacking: Vec<_> = lacking.filter(|path| uncommitted.contains(path)).collect();
        let warning = name_uncommitted(&lacking);
        let tree = scratch.stage(onto, &rest)?;
        Ok((rest, tree, warning))
    }

    /// Commits what is staged on `parent`.
    pub(super) fn commit(
        &self,
        (workspace, scratch): (&Workspace, &Scratch<'_>),
        parent: Option<&str>,
        files: &[Difference],
    ) -> Result<NewCommit> {
        let CommitWishes { message, no_verify, keep_commits } = &self.wishes;
        let message = message.clone().filter(|it| !it.trim().is_empty());
        let is_needed = *keep_commits || message.is_none();
        let own = if is_needed { self.new_commits(workspace, parent) } else { Vec::new() };
        if *keep_commits && !own.is_empty() && parent.is_some() {
            let message = message.unwrap_or_else(|| "Add the changes that were made after the last commit".to_owned());
            let (reworked, first) = (self.reworked(files), scratch.run(&["rev-parse", "HEAD"])?);
            let (id, joined) = scratch.commit(&own, &reworked, &message, *no_verify)?;
            let made = scratch.run(&["rev-list", "--first-parent", &format!("{first}..{id}")])?.lines().count();
            let warning = (!joined.is_empty()).then(|| {
                let names = name_some(&joined, 3);
                format!("Only one commit changes each file in which you have edited or left something out: {names}.")
            });
            return Ok(NewCommit { id, earlier: made.saturating_sub(1), warning });
        }
        let message = message.or_else(|| joined_message(&own, files)).or(self.message_from_issue.clone());
        let (id, _) = scratch.commit(&[], &[], &message.unwrap_or_else(|| message_from_files(files)), *no_verify)?;
        Ok(NewCommit { id, earlier: 0, warning: None })
    }

    /// The files of which the agent's commits may hold lines that the user does not want in their history.
    fn reworked<'a>(&self, files: &'a [Difference]) -> Vec<&'a FilePath> {
        let is_reworked = |path: &&FilePath| {
            self.edited_by_user.contains(&path.to_string())
                || self.selection.picks.iter().any(|pick| pick.lines.is_some() && pick.path == **path)
        };
        files.iter().map(|file| &file.path).filter(is_reworked).collect()
    }

    /// The agent's, without those whose work `parent` has. A squash of the run's branch has that under another message.
    fn new_commits(&self, workspace: &Workspace, parent: Option<&str>) -> Vec<AgentCommit> {
        let is_merged = workspace.load_head(self.now).is_ok_and(|now| !now.base.pulled.is_empty());
        let merged = self.on_branches.last().filter(|_| is_merged).map(|(commit, _)| commit.as_str());
        agent_commits(workspace, self.now, &parent.into_iter().chain(merged).collect::<Vec<_>>())
    }

    /// The commit that the changes go on top of. That must have what the checkout has got from the run's branches.
    fn start(&self, workspace: &Workspace) -> Result<Option<String>> {
        let base = workspace.load_head(self.now)?.base;
        Ok(if base.pulled.is_empty() { base.commit } else { workspace.git.commit(&workspace.checkout, "HEAD") })
    }

    /// They may be none if a `previous` commit is to be taken back.
    fn all_files(&self, workspace: &Workspace, previous: Option<&str>) -> Result<Vec<Difference>> {
        let files = self.files(workspace, &|_| true)?;
        let may_be_none = previous.is_some() && self.selection.is_everything();
        if files.is_empty() && !may_be_none { Err(nothing_to_commit()) } else { Ok(files) }
    }

    /// What a commit of `files` on `onto` adds to the run's `previous` commit on the same branch.
    fn increment(
        &self,
        workspace: &Workspace,
        files: Vec<Difference>,
        (previous, onto): (Option<&str>, Option<&str>),
    ) -> Result<Vec<Difference>> {
        let is_below = |commit, tip: Option<&str>| {
            tip.is_some_and(|tip| workspace.git.is_ancestor(&workspace.checkout, commit, tip))
        };
        let mut on_branch = BTreeMap::new();
        for (_, id) in
            self.on_branches.iter().filter(|(commit, _)| is_below(commit, previous) && !is_below(commit, onto))
        {
            let accepted = load_receipt(&workspace.store, *id)?.unwrap_or_default().accepted;
            on_branch.extend(accepted.into_iter().map(|change| (change.path, change.after)));
        }
        let with_branch =
            |file: Difference| Difference { before: on_branch.remove(&file.path).unwrap_or(file.before), ..file };
        let mut increment: Vec<_> = files.into_iter().map(with_branch).collect();
        // The rest go back to what the base has.
        let mut in_base = Lookup::new(&workspace.store, self.now.base);
        for (path, before) in on_branch {
            increment.push(Difference { before, after: in_base.offered(&path)?, path });
        }
        Ok(increment
            .iter()
            .filter(|change| !Node::same(change.before, change.after))
            .filter_map(Difference::of_files)
            .collect())
    }

    fn save_receipt(&self, workspace: &Workspace, accepted: Vec<Difference>) -> Result<ObjectId> {
        workspace.store.put_json(&Receipt { accepted, step: Some(self.step), ..Receipt::default() })
    }

    /// `previous` is the commit that this run last put on that branch. Only on top of it may the branch move.
    /// This does not advance the run's base: the checkout lacks these changes, so the next sync would otherwise
    /// take them out of the run. `below` are the commits that the run builds on, oldest first.
    pub fn commit_to_branch(
        &self,
        workspace: &mut Workspace,
        name: &str,
        previous: Option<&str>,
        below: &[String],
    ) -> Result<Committed> {
        let (files, reference) = (self.all_files(workspace, previous)?, format!("refs/heads/{name}"));
        workspace.git.check_branch_name(&workspace.checkout, name)?;
        let tip = workspace.git.commit(&workspace.checkout, &reference);
        if tip.is_some() && tip.as_deref() != previous {
            let moved = if previous.is_some() { ", and has moved since this run's last commit on it" } else { "" };
            return Err(Problem::new(format!("the branch `{name}` already exists{moved}"), "Choose another name."));
        }
        let (start, lacking) = stack(workspace, self.start(workspace)?, below);
        let mut scratch = Scratch::new(workspace, NO_BRANCH)?;
        // All of the changes are always relative to the start; a part is added to what the branch has.
        let onto = tip.as_deref().filter(|_| !self.selection.is_everything()).or(start.as_deref());
        let staged = self.stage((workspace, &mut scratch), onto, files);
        let (files, tree, warning) = match onto.filter(|onto| below.iter().any(|commit| commit == onto)) {
            Some(parent) => staged.map_err(|problem| misfit_on_parent(problem, parent))?,
            None => staged?,
        };
        let files = self.increment(workspace, files, (tip.as_deref(), onto))?;
        if tree.is_none() && (tip.is_none() || files.is_empty()) {
            return Err(nothing_to_commit());
        }
        scratch.set_parents(&reference, tip.as_deref(), onto)?;
        let NewCommit { id, earlier, warning: reworked } =
            self.commit((workspace, &scratch), tip.as_deref().or(onto), &files)?;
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
            receipt: self.save_receipt(workspace, files)?,
            warnings,
        })
    }

    /// `first` is the run's checkpoint 0, and `previous` the commit that was pushed last.
    pub fn draft(&self, workspace: &mut Workspace, first: CheckpointId, previous: Option<&str>) -> Result<Draft> {
        let files = self.all_files(workspace, previous)?;
        let branch = workspace.load(first).ok().and_then(|checkpoint| checkpoint.head.branch);
        let start = self.start(workspace)?;
        let added = self.increment(workspace, files.clone(), (previous, start.as_deref()))?;
        let own = joined_message(&self.new_commits(workspace, previous), &added);
        let own = own.or(self.message_from_issue.clone().filter(|_| previous.is_none()));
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
        &self,
        workspace: &Workspace,
        name: &str,
        previous: Option<&str>,
    ) -> Result<(String, ObjectId)> {
        let (mut scratch, start) = (Scratch::new(workspace, NO_BRANCH)?, self.start(workspace)?);
        let (files, ..) =
            self.stage((workspace, &mut scratch), start.as_deref(), self.all_files(workspace, previous)?)?;
        let files = self.increment(workspace, files, (previous, start.as_deref()))?;
        if let Some(previous) = previous
            && scratch.run(&["write-tree"])? == scratch.run(&["rev-parse", &format!("{previous}^{{tree}}")])?
        {
            return Ok((previous.to_owned(), self.save_receipt(workspace, files)?));
        }
        scratch.set_parents(&format!("refs/heads/{name}"), previous, start.as_deref())?;
        let id = self.commit((workspace, &scratch), previous.or(start.as_deref()), &files)?.id;
        scratch.hand_over("HEAD")?;
        Ok((id, self.save_receipt(workspace, files)?))
    }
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

/// The run with these `accepted` changes among its own again. `start` is the commit that it was last synced with.
///
/// If the user has reworked the accepted lines, a sync has put their version in both trees, and the accept cannot be
/// taken out of that. Such a file goes back to the agent's own version, or all of their edits would count as the run's.
fn before_accept(workspace: &Workspace, now: Head, accepted: &[Difference], start: Option<&str>) -> Result<Head> {
    let store = &workspace.store;
    let (mut in_base, mut in_files) = (Lookup::new(store, now.base), Lookup::new(store, now.files));
    let (mut reversed, mut own_versions) = (Vec::new(), Vec::new());
    let renames = LazyCell::new(|| renames_by_run(store, now).unwrap_or_default());
    for change in accepted {
        let (path, synced) = (&change.path, in_base.offered(&change.path)?);
        if change.of_files().as_ref() != Some(change) || merged(store, &change.reversed(), synced)?.is_some() {
            reversed.push(change.reversed());
            continue;
        }
        let committed = start
            .map(|start| committed_version(store, (&workspace.git, &workspace.checkout), start, change))
            .transpose()?;
        let is_committed = committed.is_some_and(|it| it.and_then(Node::blob) == synced.and_then(Node::blob));
        let path = renames.get(path).unwrap_or(path);
        let since = Difference { path: path.clone(), before: synced, after: in_files.offered(path)? };
        // Changes that build on the user's lines stay as they are, and are refused when they are staged.
        let own = if since.before == since.after { Some(change.after) } else { merged(store, &since, change.after)? };
        if let Some(after) = own.filter(|_| !is_committed) {
            reversed.push(change.reversed());
            own_versions.push(Difference { after, ..since });
        }
    }
    Ok(Head { base: shift(store, now.base, &reversed)?, files: graft(store, now.files, &own_versions)?, ..now })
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

pub fn name_uncommitted(paths: &[impl ToString]) -> Option<String> {
    (!paths.is_empty()).then(|| format!("What you accepted earlier is not in this commit: {}.", name_some(paths, 10)))
}

fn nothing_to_commit() -> Problem {
    Problem::new("the run has no changes to commit", "`foredeck diff` shows what it has that your checkout lacks.")
}
