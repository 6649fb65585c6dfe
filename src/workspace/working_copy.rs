//! The workspace itself: taking its checkpoints, and carrying out plans.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::base::{self, Family};
use super::changes::{LineCounter, changed_files};
use super::checkpoint::{Base, Checkpoint};
use super::effort::Effort;
use super::git::Git;
use super::git_entries::unstage_outdated;
use super::git_state::checkout_state;
use super::memory::ScanNotes;
use super::repository::GitHead;
use super::scan::Scanner;
use super::store::Store;
use super::transaction::{self, Intent, Operation, Plan, Remains, Target};
use super::tree::{Difference, Node, Tree, lookup};
use super::upstream::{unmerged, upstream};
use super::walk::{Place, ScanRules, run_folder};
use super::write::Blobs;
use super::{git_trace, patch, resting, uncommitted};
use crate::config::Limits;
use crate::problem::{FileContext, Problem, ProblemKind, Result};
use crate::run::{CheckoutState, CheckpointId, FileEffect, Head, Layer, ObjectId, Run, Timestamp};

pub struct Workspace {
    pub(super) top: PathBuf,
    pub(super) checkout: PathBuf,
    pub(super) state: PathBuf,
    pub(super) store: Arc<Store>,
    pub git: Git,
    pub limits: Limits,
    /// Patterns of the checkout's ignored files that a new workspace gets. Absent if it gets none, not even the agents' own.
    pub copy: Option<Vec<String>>,
    /// What the run builds on besides the checkout.
    pub layers: Vec<Layer>,
    /// A rollback itself checks the saved copy of each file that it replaces, so the others can wait for the next scan.
    pub is_rolling_back: bool,
    pub(super) scanner: Scanner,
    /// The checkpoint that was saved last, and the store's generation then.
    newest: Option<(Checkpoint, Head, u64)>,
    pub(super) counter: LineCounter,
    /// What git has run here since a step last got its checkpoint.
    git_commands: BTreeSet<String>,
}

/// A plan's writes are made. They are taken back unless the journal gets its receipt.
pub struct Written {
    pub head: Head,
    /// What has changed in the workspace.
    pub effects: Vec<FileEffect>,
    /// If HEAD was to move: the refs that keep the commits left behind, or why it could not be moved.
    pub kept_branches: Result<Vec<String>>,
}

impl Workspace {
    /// `top` must lie two levels below a folder that is the run's own. Nothing in `state` is ever copied.
    pub fn new(top: PathBuf, checkout: PathBuf, state: PathBuf, store: Arc<Store>, git: Git, limits: Limits) -> Self {
        let (scanner, counter) = (resting::take(&top), LineCounter::default());
        let (copy, (layers, git_commands)) = (Some(Vec::new()), Default::default());
        Self {
            top,
            checkout,
            state,
            store,
            git,
            limits,
            copy,
            layers,
            is_rolling_back: false,
            scanner,
            newest: None,
            counter,
            git_commands,
        }
    }

    pub(super) fn run_folder(&self) -> &Path {
        run_folder(&self.top)
    }

    pub(super) fn load(&self, id: CheckpointId) -> Result<Checkpoint> {
        match &self.newest {
            Some((newest, head, then)) if head.checkpoint == id && *then == self.store.generation() => {
                Ok(newest.clone())
            }
            _ => self.store.get_json(id),
        }
    }

    /// Should the checkpoint be damaged, the journal still knows its trees.
    pub(super) fn load_head(&self, head: Head) -> Result<Checkpoint> {
        self.load(head.checkpoint).or_else(|problem| {
            let start = || GitHead { branch: None, commit: self.git.commit(&self.checkout, "HEAD") };
            let rebuilt = || Checkpoint { tree: head.files, ..Checkpoint::unchanged(head.base, start()) };
            problem.is(ProblemKind::Damaged).then(rebuilt).ok_or(problem)
        })
    }

    pub(super) fn save(&mut self, checkpoint: &Checkpoint) -> Result<Head> {
        let generation = self.store.generation();
        if let Some((_, head, _)) =
            self.newest.as_ref().filter(|(newest, _, then)| newest == checkpoint && *then == generation)
        {
            return Ok(*head);
        }
        let head = Head {
            unaccepted: self.counter.size(&self.store, checkpoint.base.tree, checkpoint.tree)?,
            checkpoint: self.store.put_json(checkpoint)?,
            files: checkpoint.tree,
            base: checkpoint.base.tree,
        };
        self.newest = Some((checkpoint.clone(), head, generation));
        Ok(head)
    }

    pub(super) fn scan(
        &mut self,
        base: Option<ObjectId>,
        effort: &Effort,
        full_scan_after: Duration,
    ) -> Result<(ObjectId, ScanNotes)> {
        if !self.top.is_dir() {
            return Err(self.gone());
        }
        let (store, git, limits) = (&*self.store, &self.git, self.limits);
        let rules = ScanRules {
            store,
            git,
            limits,
            base,
            place: Place::Workspace,
            effort,
            full_scan_after,
            may_put_off_audit: self.is_rolling_back,
        };
        self.scanner.scan(&self.top, &rules)
    }

    /// The files as they are now, with all else taken over from `previous`.
    pub(super) fn observe(&mut self, previous: Checkpoint, full_scan_after: Duration) -> Result<Checkpoint> {
        let (tree, notes) = self.scan(Some(previous.base.tree), &Effort::default(), full_scan_after)?;
        if !self.top.join(".git").exists() && self.has_nothing_of(previous.base.tree, tree)? {
            return Err(self.gone());
        }
        Ok(Checkpoint { tree, head: GitHead::read(&self.top), not_covered: notes.not_covered, ..previous })
    }

    /// A deleted workspace may be there again as a bare folder, and accepting that would delete the whole project.
    fn has_nothing_of(&self, base: ObjectId, tree: ObjectId) -> Result<bool> {
        let mut changed = changed_files(&self.store, base, tree)?;
        changed.retain(|file| file.before.is_some());
        Ok(changed.len() == self.count_files(base)? && changed.iter().any(|file| file.after.is_none()))
    }

    fn count_files(&self, tree: ObjectId) -> Result<usize> {
        Ok(changed_files(&self.store, tree, Tree::default().save(&self.store)?)?.len())
    }

    /// Whether this many deletions since `before` look more like a clean-up of the disk than like an edit.
    pub fn looks_emptied(&self, before: Head, deleted: usize) -> Result<bool> {
        Ok(deleted > 1 && (!self.top.join(".git").exists() || deleted * 2 > self.count_files(before.files)?))
    }

    fn gone(&self) -> Problem {
        Problem::new(
            format!("the workspace {} is gone", self.top.display()),
            "Resume the run or roll it back, which makes it again from a checkpoint; or discard it with --force.",
        )
        .of_kind(ProblemKind::WorkspaceGone)
    }

    pub fn is_gone(&mut self, head: Head) -> bool {
        !self.top.join(".git").exists()
            && self.checkpoint(head).is_err_and(|problem| problem.is(ProblemKind::WorkspaceGone))
    }

    /// Saves the files as they are now, by a full scan.
    pub fn checkpoint(&mut self, previous: Head) -> Result<Head> {
        self.quick_checkpoint(previous, Duration::ZERO, &[])
    }

    /// The same, but looks only where the watcher points, unless the last full scan is older than `full_scan_after`.
    /// `commands` are those that the agent has run since `previous`.
    pub fn quick_checkpoint(&mut self, previous: Head, full_scan_after: Duration, commands: &[String]) -> Result<Head> {
        if self.scanner.is_due_for_full_scan(full_scan_after) {
            // Reads the checkpoint back and stores it anew, so that damage to it is found and mended.
            self.newest = None;
        }
        let before = self.load_head(previous)?;
        let branch = before.head.branch.clone();
        let mut checkpoint = self.observe(before, full_scan_after)?;
        self.git_commands.extend(git_trace::take(&self.top));
        if checkpoint.tree != previous.files {
            let has_switched_branch = checkpoint.head.branch != branch;
            let workspace =
                uncommitted::Repository { store: &self.store, git: &self.git, top: &self.top, has_switched_branch };
            uncommitted::protect(&workspace, &mut checkpoint, previous.files, commands, &self.git_commands)?;
        }
        self.save(&checkpoint)
    }

    /// For when a checkpoint has been recorded, so that they do not count for the next step too.
    pub fn forget_git_commands(&mut self) {
        self.git_commands.clear();
    }

    pub fn effects(&mut self, before: ObjectId, after: ObjectId) -> Result<Vec<FileEffect>> {
        Ok(self.counter.effects(&self.store, &changed_files(&self.store, before, after)?))
    }

    /// Whether both checkpoints hold this file with the same bytes. `path` is absolute, or starts at the top.
    pub fn is_unchanged(&self, path: &Path, before: ObjectId, after: ObjectId) -> bool {
        let inside: PathBuf = self.top.join(path).components().collect();
        let Some(path) = inside.strip_prefix(&self.top).ok().and_then(Path::to_str) else { return false };
        let [old, new] = [before, after].map(|tree| lookup(&self.store, tree, &path.into()).ok().flatten());
        // An edit through a link changes another file.
        old == new && matches!(old, Some(Node::File { .. }))
    }

    pub(super) fn effects_of(&mut self, changes: &[Difference]) -> Vec<FileEffect> {
        self.counter.effects(&self.store, &changes.iter().filter_map(Difference::of_files).collect::<Vec<_>>())
    }

    /// The changes that a plan would take out of the workspace, as a patch that makes them.
    pub fn patch_reverted_by(&self, plan: &Plan) -> Result<Vec<u8>> {
        let files: Vec<_> = plan.intent.writes.iter().filter_map(|write| write.reversed().of_files()).collect();
        Ok(patch::write(&files, Blobs { store: &self.store, unsaved_in: &self.top })?.0)
    }

    /// All that is stored for a selection's left-out files, so that another machine can fetch it.
    pub fn objects_named(&self, named: Option<ObjectId>) -> Result<Vec<ObjectId>> {
        let files: Vec<Difference> = named.map(|id| self.store.get_json(id)).transpose()?.unwrap_or_default();
        Ok(files
            .iter()
            .flat_map(|file| [file.before, file.after])
            .flatten()
            .filter_map(Node::blob)
            .chain(named)
            .collect())
    }

    /// The same files on the base that they must have now, given what has been accepted and undone.
    pub fn settle_base(&mut self, now: Head, family: &Family) -> Result<Head> {
        let checkpoint = self.load_head(now)?;
        let base = base::settle(&self.store, &checkpoint, family, &self.git, &self.checkout)?;
        if base == checkpoint.base { Ok(now) } else { self.save(&Checkpoint { base, ..checkpoint }) }
    }

    /// For an accept of the whole run that has nothing to write.
    pub fn accept_shared(&mut self, now: Head) -> Result<Head> {
        let mut checkpoint = self.load_head(now)?;
        checkpoint.base.accept_shared();
        if checkpoint.base.shared.is_empty() { Ok(now) } else { self.save(&checkpoint) }
    }

    /// The base for going back to an earlier checkpoint, in this workspace or in a fork's.
    pub(super) fn restored_base(&self, checkpoint: &Checkpoint, family: &Family) -> Result<Base> {
        let mut checkpoint = checkpoint.clone();
        base::retreat_unlisted(&self.store, &mut checkpoint.base, family)?;
        base::settle(&self.store, &checkpoint, family, &self.git, &self.checkout)
    }

    pub(super) fn target(&self, operation: Operation) -> Target<'_> {
        let is_checkout = operation.writes_checkout();
        let (top, unsaved_in) = if is_checkout { (&self.checkout, &self.top) } else { (&self.top, &self.checkout) };
        Target { top, blobs: Blobs { store: &self.store, unsaved_in }, is_checkout }
    }

    /// Whether it fails or not, [`Self::recover`] must follow, once the journal has said its part.
    pub fn write(&mut self, plan: &Plan) -> Result<Written> {
        let Plan { intent, next, git_head, .. } = plan;
        if !intent.writes.is_empty() || git_head.is_some() {
            self.target(intent.operation).write(intent, self.run_folder())?;
        }
        // The commit may have gone with a freed workspace, or git may be locked. The files are what matters.
        let kept_branches = git_head.as_ref().map_or(Ok(Vec::new()), |head| head.restore(&self.git, &self.top));
        let unstaged = plan.undoes_since.map_or(Ok(()), |since| self.unstage_since(since));
        let kept_branches = kept_branches.and_then(|kept| unstaged.map(|()| kept));
        let checkpoint = match intent.operation.writes_checkout() {
            true => next.clone(),
            // The plan was made after a full scan, and the watcher sees all that was written since.
            false => self.observe(next.clone(), Duration::MAX)?,
        };
        let effects = self.effects(next.tree, checkpoint.tree)?;
        Ok(Written { head: self.save(&checkpoint)?, effects, kept_branches })
    }

    /// Otherwise the agent's next commit or `git restore` would bring back what it had staged.
    fn unstage_since(&self, since: Timestamp) -> Result<()> {
        // Starting git costs as much as the rest of a small rollback. A file's time may lag the clock by a tick.
        let since = std::time::UNIX_EPOCH + Duration::from_millis(since.saturating_sub(20));
        match self.top.join(".git/index").metadata().and_then(|index| index.modified()) {
            Ok(written) if written >= since => unstage_outdated(&self.git, &self.top),
            _ => Ok(()),
        }
    }

    pub fn provenance_of(&self, head: Head) -> Result<Option<ObjectId>> {
        Ok(self.load_head(head)?.provenance)
    }

    /// The same files, with this account of those that accept does not see.
    pub fn with_provenance(&mut self, head: Head, provenance: Option<ObjectId>) -> Result<Head> {
        let checkpoint = self.load_head(head)?;
        if checkpoint.provenance == provenance { Ok(head) } else { self.save(&Checkpoint { provenance, ..checkpoint }) }
    }

    /// The operation that the journal's `run` does not show as finished.
    pub fn unfinished(&self, run: &Run) -> Result<Option<Intent>> {
        Intent::unfinished(&self.store, self.run_folder(), run)
    }

    /// Takes an unfinished transaction back. Its intent stays until [`Self::clear_intent`].
    pub fn recover(&self, intent: &Intent) -> Result<Remains> {
        let target = self.target(intent.operation);
        if !target.top.is_dir() {
            return if target.is_checkout {
                self.require_checkout().map(|()| Remains::default())
            } else {
                Ok(Remains::default())
            };
        }
        transaction::recover(&target, intent, &self.git)
    }

    pub fn clear_intent(&self) -> Result<()> {
        Intent::clear(self.run_folder())
    }

    pub fn checkout_state(&self) -> Result<CheckoutState> {
        self.require_checkout()?;
        checkout_state(&self.git, &self.checkout)
    }

    /// The checkout, and the repository behind it if it is a linked worktree.
    pub(super) fn user_folders(&self) -> Result<Vec<PathBuf>> {
        let common = self.checkout.join(self.git.line(&self.checkout, &["rev-parse", "--git-common-dir"])?);
        let common = common.canonicalize().at("find", &common)?;
        let main = common.parent().filter(|_| common.ends_with(".git")).unwrap_or(&common);
        Ok(vec![self.checkout.clone(), main.to_owned()])
    }

    pub(super) fn require_checkout(&self) -> Result<()> {
        let gone = || {
            Problem::new(format!("the checkout {} is gone", self.checkout.display()), "Put it back, then try again.")
        };
        self.checkout.is_dir().then_some(()).ok_or_else(gone)
    }

    pub(super) fn scan_checkout(&self, base: Option<ObjectId>, effort: &Effort) -> Result<(ObjectId, ScanNotes)> {
        let place =
            Place::Checkout { global_excludes: self.git.global_excludes(&self.checkout), state: self.state.clone() };
        let (store, git, limits) = (&*self.store, &self.git, self.limits);
        let rules = ScanRules {
            store,
            git,
            limits,
            base,
            place,
            effort,
            full_scan_after: Duration::ZERO,
            may_put_off_audit: false,
        };
        resting::scan(&self.checkout, &rules)
    }

    pub(super) fn scan_upstream(&self, base: Option<ObjectId>, effort: &Effort) -> Result<(ObjectId, ScanNotes)> {
        let (checkout, notes) = self.scan_checkout(base, effort)?;
        Ok((upstream(&self.store, checkout, &unmerged(&self.store, &self.layers, &self.git, &self.checkout))?, notes))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        resting::leave(&self.top, std::mem::take(&mut self.scanner));
    }
}
