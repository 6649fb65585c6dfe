//! The only holder of a run's workspace: who may write it, its checkpoints, and every change that Foredeck makes.
//!
//! Each hand-over of custody takes a checkpoint in the last holder's name. So what an agent, the user and a script
//! wrote never share a step.

mod custody;
mod handle;
mod lifetime;
mod scan;
mod set_aside;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use custody::{Holder, Lease};
pub use scan::{Claim, FILES_NAMED, OpenActions, Scan};

use super::hub::Hub;
use super::recorder::Recorder;
use super::waking::outdate_setup;
use crate::config::Limits;
use crate::fault;
use crate::journal::Durability;
use crate::narrate;
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::Environment;
use crate::review::Variant;
use crate::run::{
    Confinement, Event, FilePath, Head, Layer, LeftOut, Loan, NewHead, Permission, Run, ScriptKind, Step, StepKind,
    StepStatus,
};
use crate::text::one_line;
use crate::workspace::{
    CheckoutGuard, Containment, Effort, Family, Git, Lending, Plan, Recipe, Reuse, Workspace, Written, list_left_out,
    open_conflicts, plan_show, take_snapshot, varied_tree,
};
use custody::Custody;
use handle::Handle;

/// For `full_scan_after`: looks at every path.
pub const FULL_SCAN: Duration = Duration::ZERO;
/// For `full_scan_after`: looks only where the file watcher points.
pub const WATCHER: Duration = Duration::MAX;

pub struct Files {
    handle: Handle,
    custody: Custody,
    top: PathBuf,
}

fn containment(hub: &Hub, run: &Run) -> Option<Containment> {
    let (executable, folder) = (hub.executable.clone(), hub.folders.run(run.id.0));
    let wrapper = Arc::new(move || crate::sandbox::git_wrapper(&executable, &folder));
    // At home, a hosted run's repository is a fresh copy of the user's, in which no agent has run.
    (run.confinement == Confinement::Contained && run.assignment.host.is_none())
        .then(|| Containment { workspace: hub.own_workspace(run), wrapper })
}

impl Files {
    pub fn open(hub: &Hub, run: &Run, limits: Limits) -> Self {
        let (top, checkout) = (hub.own_workspace(run), run.assignment.project.clone());
        let git = Git::new(&Environment::current()).with(containment(hub, run));
        let project = hub.project(&checkout);
        let workspace = Workspace::new(top.clone(), checkout, hub.folders.state.clone(), project.store(), git, limits);
        Self { handle: Handle::new(workspace, project), custody: Custody::of(run), top }
    }

    pub fn use_git_of(&self, environment: &Environment) {
        self.handle.configure(|workspace| workspace.git.use_environment(environment));
    }

    /// Has a new workspace get these changes on top of the checkout.
    pub fn build_on(&self, layers: Vec<Layer>) {
        self.handle.configure(|workspace| workspace.layers = layers);
    }

    pub fn set_rolling_back(&self, is_rolling_back: bool) {
        self.handle.configure(|workspace| workspace.is_rolling_back = is_rolling_back);
    }

    /// For when the run's confinement has changed.
    pub fn follow_confinement(&self, recorder: &Recorder) {
        let containment = containment(recorder.hub(), recorder.run());
        self.handle.configure(|workspace| workspace.git = workspace.git.clone().with(containment));
    }

    /// Keeps the store's objects from a sweep, until [`Self::release_store`] says that the journal names them all.
    pub async fn hold_store(&mut self) {
        self.handle.hold_store().await;
    }

    pub fn release_store(&mut self) {
        self.handle.release_store();
    }

    /// For reading the files and making plans. Only [`Self::commit`] writes.
    pub async fn read<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.handle.run(work).await
    }

    pub async fn lock_checkout(&mut self) -> Arc<CheckoutGuard> {
        Arc::new(self.handle.hold_store().await.checkout().write().await)
    }

    /// Keeps accepts out of the checkout for as long as the result is held.
    pub async fn read_checkout(&mut self) -> impl Send + use<> {
        self.handle.hold_store().await.checkout().read().await
    }

    pub fn exist(&self) -> bool {
        matches!(self.custody, Custody::Held(_) | Custody::Lent { .. }) && self.top.is_dir()
    }

    pub fn holder(&self) -> Option<Holder> {
        if let Custody::Held(holder) = self.custody { Some(holder) } else { None }
    }

    /// Puts right what an earlier task or a failure left: an unfinished transaction, and a script's output.
    pub async fn recover(&mut self, recorder: &mut Recorder) -> Result<()> {
        self.handle.recover(recorder).await?;
        if matches!(self.custody, Custody::Lent { is_running: false, .. }) {
            self.take_back(recorder).await?;
        }
        Ok(())
    }

    /// Records nothing.
    pub async fn scan(
        &mut self,
        recorder: &mut Recorder,
        full_scan_after: Duration,
        actions: &impl OpenActions,
    ) -> Result<Scan> {
        let (commands, mut unchanged) = (actions.commands(), actions.edited_by_commands());
        self.recover(recorder).await?;
        let before = recorder.head()?;
        let scanned = self.handle.run(move |workspace| {
            let head = workspace.quick_checkpoint(before, full_scan_after, &commands)?;
            let effects = match workspace.effects(before.files, head.files) {
                // The files are safe in the new checkpoint. All that differs from the base may be new.
                Err(problem) if problem.is(ProblemKind::Damaged) => workspace.effects(head.base, head.files)?,
                effects => effects?,
            };
            unchanged.retain(|path| workspace.is_unchanged(path.as_ref(), before.files, head.files));
            Ok(Scan { before, head, effects, unchanged })
        });
        scanned.await.map_err(|problem| problem.during("a checkpoint failed"))
    }

    /// Gives the scan to the agent's actions. What none of them can have changed is a step of the holder's.
    pub fn record(&self, recorder: &mut Recorder, actions: &mut impl OpenActions, scan: &Scan) -> Claim {
        let (claim, had_background) = (actions.claim(recorder, scan), actions.take_background_activity());
        if claim != Claim::Later {
            self.handle.configure(Workspace::forget_git_commands);
        }
        if claim != Claim::Later && scan.head != scan.before {
            recorder.record(Event::Checkpoint(scan.head.into()));
        }
        if let (Claim::Unclaimed, Some(holder)) = (claim, self.holder()) {
            let (changes, is_by_hand) = (narrate::changes(&scan.effects), holder == Holder::User);
            let lead = match (is_by_hand, had_background) {
                (true, _) => "By hand:",
                (false, true) => "In the background:",
                (false, false) => "Files changed outside any step.",
            };
            let mut step = Step::new(StepKind::Edit, StepStatus::Ok, one_line(&format!("{lead} {changes}"), 160));
            step.permission = is_by_hand.then_some(Permission::Own);
            scan.mark(&mut step);
            recorder.add_step(holder.into(), step);
            // In the middle of a turn, a note could cut the turn short.
            if is_by_hand && !recorder.run().phase.is_active() {
                recorder.queue_for_later(format!("The user changed files by hand; keep their changes. {changes}."));
                outdate_setup(recorder);
            }
        }
        claim
    }

    /// Takes a checkpoint, and lists what accept would leave out or refuse. Does nothing while a script needs the files.
    pub async fn save(
        &mut self,
        recorder: &mut Recorder,
        actions: &mut impl OpenActions,
        full_scan_after: Duration,
    ) -> Result<()> {
        if matches!(self.custody, Custody::Absent | Custody::Freed) || self.custody.is_in_use() {
            return Ok(());
        }
        self.take_back(recorder).await?;
        let scan = self.scan(recorder, full_scan_after, actions).await?;
        if self.record(recorder, actions, &scan) == Claim::Later {
            return Ok(());
        }
        self.update_left_out(recorder, actions.take_edited()).await
    }

    async fn update_left_out(&mut self, recorder: &mut Recorder, edited: BTreeSet<FilePath>) -> Result<()> {
        let (now, receipts) = (recorder.head()?, recorder.run().receipts());
        let (head, left_out) =
            self.handle.run(move |workspace| list_left_out(workspace, now, &edited, &receipts)).await?;
        let conflicts = match recorder.run().may_have_conflicts() {
            true => self.handle.run(move |workspace| open_conflicts(workspace, head)).await?,
            false => Vec::new(),
        };
        let conflicts = Some(conflicts.into_iter().take(FILES_NAMED).collect());
        let conflicts = conflicts.filter(|conflicts| *conflicts != recorder.run().conflicts);
        let left_out = Some(left_out).filter(|left_out| *left_out != recorder.run().left_out);
        if head != now || left_out.is_some() || conflicts.is_some() {
            recorder.record(Event::Checkpoint(NewHead { head, receipt: None, left_out, conflicts }));
        }
        Ok(())
    }

    /// After an operation that has succeeded. If the list cannot be made, the earlier one stands.
    pub async fn refresh_left_out(&mut self, recorder: &mut Recorder) {
        if self.exist()
            && let Err(problem) = self.update_left_out(recorder, BTreeSet::new()).await
        {
            tracing::warn!("the left-out files could not be listed: {}", problem.cause);
        }
    }

    /// The run's files as they are this moment, without what a script is writing.
    pub async fn present_head(&mut self, recorder: &mut Recorder, actions: &impl OpenActions) -> Result<Head> {
        match self.holder().filter(|_| self.exist()) {
            Some(_) => Ok(self.scan(recorder, FULL_SCAN, actions).await?.head),
            None => recorder.head(),
        }
    }

    /// The same with what accept would leave out of them.
    pub async fn look(&mut self, recorder: &mut Recorder, actions: &impl OpenActions) -> Result<(Head, Vec<LeftOut>)> {
        let (now, receipts) = (self.present_head(recorder, actions).await?, recorder.run().receipts());
        match self.holder().filter(|_| self.exist()) {
            Some(_) => {
                self.handle.run(move |workspace| list_left_out(workspace, now, &BTreeSet::new(), &receipts)).await
            }
            None => Ok((now, recorder.run().left_out.clone())),
        }
    }

    /// Does nothing if `to` has the files already, or while a script needs them.
    pub async fn hand_over(
        &mut self,
        recorder: &mut Recorder,
        actions: &mut impl OpenActions,
        to: Holder,
    ) -> Result<()> {
        if self.holder() != Some(to) {
            self.save(recorder, actions, WATCHER).await?;
            if let Custody::Held(holder) = &mut self.custody {
                tracing::debug!("custody goes from {holder:?} to {to:?}");
                *holder = to;
            }
        }
        Ok(())
    }

    /// The one route by which a script gets the workspace. Gives the files as they are before it, too.
    pub async fn lend(
        &mut self,
        recorder: &mut Recorder,
        actions: &mut impl OpenActions,
        to: ScriptKind,
    ) -> Result<(Lease, Head)> {
        self.lend_varied(recorder, actions, to, Variant::new()).await
    }

    /// The same, with `variant` laid over the files until they are taken back.
    pub async fn lend_varied(
        &mut self,
        recorder: &mut Recorder,
        actions: &mut impl OpenActions,
        to: ScriptKind,
        variant: Variant,
    ) -> Result<(Lease, Head)> {
        self.save(recorder, actions, FULL_SCAN).await?;
        let from = self.holder().ok_or_else(|| Problem::internal("the workspace is not free to be lent"))?;
        // No checkpoint is recorded while a call is open.
        let clean = self.scan(recorder, WATCHER, actions).await?.head;
        let lending = self.handle.run(move |workspace| Lending::begin(workspace, clean, to)).await?;
        let shown = match to {
            ScriptKind::Recount => Some(clean.base),
            _ if variant.is_empty() => None,
            _ => Some(self.handle.run(move |workspace| varied_tree(workspace, clean, &variant)).await?),
        };
        let loan = Loan { clean, to: Some(to), shown };
        tracing::debug!("custody goes from {from:?} to {to:?}");
        recorder.record(Event::Lent(Some(loan)));
        self.custody = Custody::Lent { loan, from, lending: Some(lending), is_running: false };
        // If a power cut lost the loan and kept the files, they would pass for the run's work.
        recorder.flush(if shown.is_some() { Durability::Synced } else { Durability::Streamed }).await?;
        if let Some(shown) = shown {
            let plan = self.handle.run(move |workspace| plan_show(workspace, clean, shown)).await?;
            set_aside::write(&mut self.handle, recorder, plan).await?;
        }
        if let Custody::Lent { is_running, .. } = &mut self.custody {
            *is_running = true;
        }
        Ok((Lease(to), clean))
    }

    /// For a script that has to run although it cannot have the workspace to itself: a preview while the agent
    /// works, or a teardown when no checkpoint can be taken. What it writes counts as the holder's.
    pub fn share(&self, with: ScriptKind) -> Lease {
        Lease(with)
    }

    /// Has the workspace ignore what its set-up has made, so that this stays. Gives those paths.
    pub async fn keep_installed(&mut self) -> Result<Vec<PathBuf>> {
        let Custody::Lent { loan, lending: Some(lending), is_running, .. } = &mut self.custody else {
            return Ok(Vec::new());
        };
        *is_running = false;
        let (clean, lending) = (loan.clean, lending.clone());
        self.handle.run(move |workspace| lending.keep_installed(workspace, clean)).await
    }

    /// Ends a loan, if there is one: sets aside what was written, and gives the files as they are afterwards.
    pub async fn take_back(&mut self, recorder: &mut Recorder) -> Result<Head> {
        let Custody::Lent { loan, lending, is_running, .. } = &mut self.custody else { return recorder.head() };
        *is_running = false;
        let (loan, lending) = (*loan, lending.clone());
        self.handle.recover(recorder).await?;
        // Boxed, since this large future would otherwise be part of nearly every other.
        let tidied = Box::pin(set_aside::set_aside(&mut self.handle, recorder, loan, lending)).await;
        // Any other failure leaves the loan open, so that nothing is saved as the run's work before the next attempt.
        if !tidied.as_ref().is_err_and(|problem| !problem.is(ProblemKind::WorkspaceGone)) {
            self.end_loan(recorder);
            self.refresh_left_out(recorder).await;
        }
        tidied
    }

    pub async fn take_back_from_preview(&mut self, recorder: &mut Recorder) -> Result<()> {
        if self.custody.is_in_use() || self.holder().is_some() || !self.exist() {
            Ok(())
        } else {
            self.take_back(recorder).await.map(drop)
        }
    }

    /// Ends a loan and leaves the files as they are, because the agent may have written too.
    pub fn end_loan(&mut self, recorder: &mut Recorder) {
        if let Custody::Lent { from, .. } = self.custody {
            recorder.record(Event::Lent(None));
            self.custody = Custody::Held(from);
        }
    }

    pub async fn family(&self, recorder: &Recorder) -> Result<Family> {
        let (runs, _) = recorder.hub().journal.runs(Some(&recorder.run().assignment.project)).await?;
        Ok(Family::of(recorder.run(), &runs))
    }

    /// Brings the base up to date with what has been accepted and undone, in this run and its relatives, and
    /// notes what the run builds on now.
    /// The caller has locked the checkout.
    pub async fn settle_base(&mut self, recorder: &mut Recorder) -> Result<Arc<Family>> {
        let (runs, _) = recorder.hub().journal.runs(Some(&recorder.run().assignment.project)).await?;
        let (now, family) = (recorder.head()?, Arc::new(Family::of(recorder.run(), &runs)));
        self.build_on(recorder.run().layers(&runs));
        let shared = Arc::clone(&family);
        if !matches!(self.custody, Custody::Lent { .. }) {
            let head = self.handle.run(move |workspace| workspace.settle_base(now, &shared)).await?;
            if head != now {
                tracing::info!(
                    changed_files = head.unaccepted.files,
                    "moved the base, to match the accepts that are in force"
                );
                recorder.record(Event::Checkpoint(head.into()));
            }
        }
        Ok(family)
    }

    pub async fn accept_shared(&mut self, recorder: &mut Recorder) -> Result<()> {
        let now = recorder.head()?;
        let head = self.handle.run(move |workspace| workspace.accept_shared(now)).await?;
        if head != now {
            recorder.record(Event::Checkpoint(head.into()));
        }
        Ok(())
    }

    /// Carries out a plan that was made from the newest checkpoint. `record` adds the events that go with it, and is
    /// told how the workspace's files have changed.
    pub async fn commit<T>(
        &mut self,
        recorder: &mut Recorder,
        plan: Plan,
        record: impl FnOnce(&mut Recorder, Scan, Result<Vec<String>>) -> T,
    ) -> Result<T> {
        let (before, receipt) = (recorder.head()?, (!plan.operation().writes_checkout()).then(|| plan.receipt()));
        let record = |recorder: &mut Recorder, Written { head, effects, kept_branches }| {
            recorder.record(Event::Checkpoint(NewHead { receipt, ..head.into() }));
            record(recorder, Scan { before, head, effects, unchanged: Vec::new() }, kept_branches)
        };
        let recorded = self.handle.commit(recorder, plan, record).await?;
        self.refresh_left_out(recorder).await;
        Ok(recorded)
    }

    /// Saves the checkout for a run that gets its workspace later. `copy` are the patterns of the ignored files that it gets.
    pub async fn take_snapshot(
        &mut self,
        recorder: &Recorder,
        copy: Option<Vec<String>>,
        effort: Arc<Effort>,
    ) -> Result<()> {
        self.handle.configure(|workspace| workspace.copy = copy);
        let (_checkout, from) = (self.read_checkout().await, recorder.run().assignment.from.clone());
        let taken = self.handle.run(move |workspace| take_snapshot(workspace, from.as_deref(), &effort)).await;
        taken.map_err(|problem| problem.during("your checkout could not be saved for the run"))
    }

    /// Makes the run's first workspace. With the `recipe` of its set-up, it can use a spare one.
    pub async fn create(
        &mut self,
        recorder: &mut Recorder,
        copy: Option<Vec<String>>,
        recipe: Option<Recipe>,
        effort: Arc<Effort>,
    ) -> Result<Reuse> {
        self.handle.configure(|workspace| workspace.copy = copy);
        let (checkout, family) = (self.read_checkout().await, self.family(recorder).await?);
        let reuse = lifetime::create(&mut self.handle, recorder, family, recipe, effort).await?;
        self.custody = Custody::Held(Holder::User);
        drop(checkout);
        lifetime::drop_sources(&mut self.handle, recorder).await.map(|()| reuse)
    }

    /// Makes a freed workspace again, from the newest checkpoint.
    pub async fn remake(&mut self, recorder: &mut Recorder, copy: Option<Vec<String>>) -> Result<()> {
        if matches!(self.custody, Custody::Freed) {
            self.handle.configure(|workspace| workspace.copy = copy);
            let (_checkout, family) = (self.read_checkout().await, self.family(recorder).await?);
            lifetime::remake(&mut self.handle, recorder, family).await?;
            self.custody = Custody::Held(Holder::User);
            recorder.flush(Durability::Synced).await?;
        }
        Ok(())
    }

    /// Treats a workspace that somebody has deleted like one that was freed. Says whether it was gone.
    pub async fn free_if_gone(&mut self, recorder: &mut Recorder) -> Result<bool> {
        let head = recorder.run().head.filter(|_| !recorder.run().phase.is_active() && self.holder().is_some());
        let Some(head) = head else { return Ok(false) };
        let is_gone = self.handle.run(move |workspace| Ok(workspace.is_gone(head))).await?;
        if is_gone {
            recorder.record(Event::Freed(true));
            recorder.report(StepStatus::Ok, "The workspace was gone, and is made again from the newest checkpoint");
            self.custody = Custody::Freed;
        }
        Ok(is_gone)
    }

    /// Deletes the workspace. The caller has made sure that this loses nothing unasked.
    pub async fn free(&mut self, recorder: &mut Recorder) -> Result<()> {
        // What stands in the place of a freed workspace is in no checkpoint, so it stays. That is why the workspace
        // leaves its place before it is recorded as freed. After a crash in between, it is simply gone.
        if !matches!(self.custody, Custody::Freed) {
            self.end_loan(recorder);
            recorder.flush(Durability::Synced).await?;
            self.handle.run(Workspace::move_out).await?;
            fault::point("moved-out");
        }
        if let Some(head) = recorder.run().head {
            recorder.record(Event::Checkpoint(NewHead { left_out: Some(Vec::new()), ..head.into() }));
            recorder.record(Event::Freed(true));
            self.custody = Custody::Freed;
            recorder.flush(Durability::Synced).await?;
        }
        fault::point("freed");
        lifetime::remove_rest(&mut self.handle, recorder).await
    }
}
