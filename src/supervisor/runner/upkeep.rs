//! Looking at a run's workspace, and getting rid of it without losing work.

use super::Runner;
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::protocol::Reply;
use crate::run::{EffectKind, Event, FilePath, Head, Run, State, Step, StepKind, StepStatus};
use crate::text::name_some;
use crate::workspace::{Unaccepted, Workspace};

impl Runner {
    pub(super) fn has_files(&self) -> bool {
        self.run().head.is_some() && !self.run().is_shelved && self.hub.own_workspace(self.run()).is_dir()
    }

    /// The run's files as they are this moment, without what verifiers are writing.
    pub(super) async fn present_head(&mut self) -> Result<Head> {
        if self.has_files() && !self.is_workspace_lent() { Ok(self.scan().await?.head) } else { self.head() }
    }

    pub(super) async fn look(&mut self) -> Result<Reply> {
        let head = if self.run().head.is_some() { Some(self.present_head().await?) } else { None };
        Ok(Reply::Run(Box::new(Run { head, ..self.run().clone() })))
    }

    pub(super) async fn save_for_fork(&mut self) -> Result<()> {
        self.refuse_if_discarded()?;
        if self.has_files() && !self.is_workspace_lent() { self.save().await } else { Ok(()) }
    }

    pub(super) fn refuse_if_discarded(&self) -> Result<()> {
        let discarded = || Problem::new(format!("{} was discarded", self.run().name()), "Start a new run.");
        (self.run().phase != State::Discarded).then_some(()).ok_or_else(discarded)
    }

    /// What only this run has. If its workspace is gone, the newest checkpoint still holds that.
    pub(super) async fn unaccepted_work(&mut self) -> Result<Unaccepted> {
        if self.run().head.is_none() {
            return Ok(Unaccepted::default());
        }
        let head = self.present_head().await?;
        let commit = self.run().commit_of(head.files).map(str::to_owned);
        self.in_workspace(move |workspace| workspace.unaccepted(head, commit.as_deref())).await
    }

    async fn refuse_to_lose_work(&mut self) -> Result<()> {
        let (pending, name) = (self.unaccepted_work().await?, self.run().name());
        let keep = match (pending.files.is_empty(), pending.asides.first()) {
            (false, _) => format!("foredeck accept {name}"),
            (true, Some(aside)) => {
                let assignment = &self.run().assignment;
                let [to, from] = [&assignment.project, &assignment.workspace]
                    .map(|top| top.join(&aside.repository).display().to_string());
                let branch = format!("{name}-{}", aside.name.replace("@{", "-").replace('}', ""));
                let words = ["git", "-C", &to, "fetch", &from, &format!("{}:refs/heads/{branch}", aside.commit)];
                shlex::try_join(words).unwrap_or_default()
            }
            (true, None) => return Ok(()),
        };
        Err(Problem::new(
            format!("{name} has unaccepted changes: {}", name_some(&pending.names(), 5)),
            format!("Keep them with `{keep}`, or lose them with `foredeck discard {name} --force`."),
        ))
    }

    pub(super) async fn discard(&mut self, force: bool) -> Result<()> {
        if !force {
            self.refuse_to_lose_work().await?;
        }
        self.halt().await;
        self.end_agent().await;
        self.save_due = None;
        if self.run().phase.is_active() {
            self.enter(State::Paused, None);
            if !force {
                // Again, since the agent may have written until the moment that it was stopped.
                self.save().await?;
                self.refuse_to_lose_work().await?;
            }
        }
        self.settle_accept().await?;
        self.wind_up().await;
        self.remove_workspace().await?;
        self.add_step(Step::new(StepKind::Decision, StepStatus::Ok, "You discarded the run"));
        self.enter(State::Discarded, None);
        Ok(())
    }

    async fn remove_workspace(&mut self) -> Result<()> {
        // Recorded first: a workspace that is half deleted must never be taken for the agent's work.
        let was_freed = self.run().is_shelved;
        if self.run().head.is_some() {
            self.recorder.record(Event::Shelved(true));
            self.recorder.flush(Durability::Synced).await?;
        }
        // What stands in the place of a freed workspace is in no checkpoint.
        let others = self
            .in_workspace(move |workspace| if was_freed { workspace.remove_rest() } else { workspace.remove() })
            .await?;
        if !others.is_empty() {
            let others: Vec<_> = others.iter().map(|path| path.display()).collect();
            let summary = format!("Left what lay beside the workspace: {}", name_some(&others, 3));
            self.add_step(Step::new(StepKind::Other, StepStatus::Ok, summary));
        }
        Ok(())
    }

    /// Ends all that the run keeps going, now that its work is over.
    pub(super) async fn wind_up(&mut self) {
        if !self.is_on_host() {
            self.end_agent().await;
            self.stop_preview().await;
            self.tear_down().await;
        }
    }

    pub(super) async fn archive(&mut self) -> Result<()> {
        self.require_stopped().await?;
        self.refuse_to_lose_work().await?;
        self.withdraw_requests();
        self.add_step(Step::new(StepKind::Decision, StepStatus::Ok, "You archived the run"));
        self.enter(State::Accepted, None);
        self.shelve(false).await.map(drop)
    }

    /// Gives the reason if the workspace must stay.
    pub(super) async fn shelve(&mut self, dry_run: bool) -> Result<Option<String>> {
        if !matches!(self.run().state(), State::Accepted | State::Ready) {
            return Ok(Some(format!("it is {}", self.run().state())));
        }
        let (mut pending, head) = (self.unaccepted_work().await?.names(), self.head()?);
        if pending.is_empty() {
            pending = self.in_workspace(move |workspace| workspace.unsaved_changes(head)).await?;
        }
        if !pending.is_empty() {
            return Ok(Some(format!("not accepted: {}", name_some(&pending, 2))));
        }
        if !dry_run {
            self.settle_accept().await?;
            self.save_for_fork().await?;
            self.wind_up().await;
            self.remove_workspace().await?;
        }
        Ok(None)
    }

    /// Takes a new workspace's first checkpoint, and names the files that could not be brought along.
    pub(super) fn adopt_workspace(&mut self, (head, lost): (Head, Vec<FilePath>)) {
        self.recorder.record(Event::Checkpoint(head));
        if !lost.is_empty() {
            let summary =
                format!("Not copied, being too large for checkpoints and changed since: {}", name_some(&lost, 3));
            self.add_step(Step::new(StepKind::Other, StepStatus::Failed, summary));
        }
    }

    /// Has a workspace that somebody deleted made again, like one that was freed. Says whether it was gone.
    pub(super) async fn shelve_if_gone(&mut self) -> Result<bool> {
        let run = self.run();
        if let Some(head) = run.head.filter(|_| !run.phase.is_active() && !run.is_shelved)
            && self.in_workspace(move |workspace| Ok(workspace.is_gone(head))).await?
        {
            // It still works in the deleted folder.
            self.end_agent().await;
            self.recorder.record(Event::Shelved(true));
            let summary = "The workspace was gone, and is made again from the newest checkpoint";
            self.add_step(Step::new(StepKind::Other, StepStatus::Ok, summary));
            return Ok(true);
        }
        Ok(false)
    }

    /// Takes a checkpoint of a stopped run before an accept. Refuses once if somebody has emptied its workspace,
    /// since nobody has seen those deletions in the feed.
    pub(super) async fn save_unless_emptied(&mut self) -> Result<()> {
        let (before, last_step) = (self.head()?, self.run().last_step);
        self.save().await?;
        let now = self.head()?;
        let emptied = move |workspace: &mut Workspace| {
            let effects = workspace.effects(before.files, now.files);
            let deleted = effects.iter().filter(|effect| effect.kind == EffectKind::Deleted).count();
            Ok(workspace.looks_emptied(before, deleted)?.then_some(deleted))
        };
        let Some(deleted) = self.in_workspace(emptied).await? else { return Ok(()) };
        let name = self.run().name();
        Err(Problem::new(
            format!("nothing was written, because {deleted} files were deleted in the workspace after {name} stopped"),
            format!(
                "`foredeck rollback {name} --to {last_step}` brings them back. To delete them in your checkout too, repeat this."
            ),
        ))
    }

    /// Makes a shelved workspace again, from its newest checkpoint.
    pub(super) async fn unshelve(&mut self) -> Result<()> {
        if self.run().is_shelved && !self.is_on_host() {
            let (head, checkout) = (self.head()?, self.run().assignment.project.clone());
            self.note_files_to_copy();
            if let Some(place) = self.in_workspace(|workspace| workspace.vacate()).await? {
                let summary = format!("Moved what lay in the place of the freed workspace to {}", place.display());
                self.add_step(Step::new(StepKind::Other, StepStatus::Ok, summary));
            }
            let create = move |workspace: &mut Workspace| {
                workspace.create_from(head.checkpoint, &checkout).inspect_err(|_| drop(workspace.remove()))
            };
            let created = self.in_workspace(create).await?;
            self.outdate_preparation();
            self.adopt_workspace(created);
            self.recorder.record(Event::Shelved(false));
            self.recorder.flush(Durability::Synced).await?;
        }
        Ok(())
    }
}
