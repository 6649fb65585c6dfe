//! What a commit of a run's changes holds and says, wherever it is to go.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::agent_commits::{AgentCommit, agent_commits};
use super::base::{shift, without_shared};
use super::checkpoint::Receipt;
use super::commit_message::{joined_message, message_from_files};
use super::exchange::selected_changes;
use super::git_entries::committed_version;
use super::history::{History, Span};
use super::merge::merged;
use super::moved::under_present_names;
use super::renames::renames_by_run;
use super::scratch::Scratch;
use super::select::graft;
use super::tree::{Difference, Lookup, Node};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::{CommitWishes, FilePath, Head, ObjectId, Run, Selection, StepNumber};
use crate::text::name_some;

/// What is to be committed.
pub struct CommitRequest {
    pub now: Head,
    pub selection: Selection,
    pub wishes: CommitWishes,
    /// Where the run's files or its base have changed, and not by its agent: a reject, an edit by hand, a sync. Only
    /// kept commits need them.
    pub changes_by_others: Vec<Span>,
    /// Of the run's accepts that the checkout holds.
    receipts: Vec<ObjectId>,
    /// The commit and the receipt of each of its accepts onto a branch.
    pub(super) on_branches: Vec<(String, ObjectId)>,
    /// The run's newest.
    pub(super) step: StepNumber,
    /// For an agent that has made no commit.
    pub(super) message_from_issue: Option<String>,
}

/// The last of the commits that were made in a scratch repository.
pub(super) struct NewCommit {
    pub id: String,
    pub earlier: usize,
    pub warning: Option<String>,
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
            changes_by_others: Vec::new(),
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
            let (reworked, first) = (self.reworked((workspace, scratch), files), scratch.run(&["rev-parse", "HEAD"])?);
            let (id, joined) = scratch.commit(&own, &reworked, message.as_deref(), *no_verify)?;
            let made = scratch.run(&["rev-list", "--first-parent", &format!("{first}..{id}")])?.lines().count();
            let warning = (!joined.is_empty()).then(|| {
                let names = name_some(&joined, 3);
                format!("Only one commit changes each file that you or a sync have changed, or that you took in part: {names}.")
            });
            return Ok(NewCommit { id, earlier: made.saturating_sub(1), warning });
        }
        let message = message.or_else(|| joined_message(workspace, &own, files)).or(self.message_from_issue.clone());
        let (id, _) =
            scratch.commit(&[], &[], Some(&message.unwrap_or_else(|| message_from_files(files))), *no_verify)?;
        Ok(NewCommit { id, earlier: 0, warning: None })
    }

    /// The files of which the agent's commits may hold lines that the user does not want in their history.
    fn reworked<'a>(
        &self,
        (workspace, scratch): (&Workspace, &Scratch<'_>),
        files: &'a [Difference],
    ) -> Vec<&'a FilePath> {
        // If the checkpoints cannot tell, any file may.
        let changed = self.changed_by_others(workspace, scratch.dirty.clone()).ok();
        let is_reworked = |path: &&FilePath| {
            changed.as_ref().is_none_or(|changed| changed.contains(path))
                || self.selection.picks.iter().any(|pick| pick.lines.is_some() && pick.path == **path)
        };
        files.iter().map(|file| &file.path).filter(is_reworked).collect()
    }

    /// Adds those files to `paths`.
    fn changed_by_others(&self, workspace: &Workspace, mut paths: BTreeSet<FilePath>) -> Result<BTreeSet<FilePath>> {
        let history = History { store: workspace.store.clone(), workspace: workspace.top.clone() };
        let accepted: BTreeSet<_> = self.accepted(workspace)?.into_iter().map(|change| change.path).collect();
        for &span in &self.changes_by_others {
            // The run's own accepts move its base too.
            let is_own = |path: &FilePath| matches!(span, Span::BetweenBases(..)) && accepted.contains(path);
            paths.extend(history.files(span)?.into_iter().map(|change| change.path).filter(|path| !is_own(path)));
        }
        // The agent may have taken those lines along to another name.
        let renames = renames_by_run(&workspace.store, self.now)?.into_iter().filter(|(old, _)| paths.contains(old));
        paths.extend(renames.map(|(_, new)| new).collect::<Vec<_>>());
        Ok(paths)
    }

    /// The agent's, without those whose work `parent` has. A squash of the run's branch has that under another message.
    pub(super) fn new_commits(&self, workspace: &Workspace, parent: Option<&str>) -> Vec<AgentCommit> {
        let is_merged = workspace.load_head(self.now).is_ok_and(|now| !now.base.pulled.is_empty());
        let merged = self.on_branches.last().filter(|_| is_merged).map(|(commit, _)| commit.as_str());
        agent_commits(workspace, self.now, &parent.into_iter().chain(merged).collect::<Vec<_>>())
    }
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

pub fn name_uncommitted(paths: &[impl ToString]) -> Option<String> {
    (!paths.is_empty()).then(|| format!("What you accepted earlier is not in this commit: {}.", name_some(paths, 10)))
}
