//! What a user does with a run's files: roll back, accept, discard.

use super::checkpoints::Scan;
use super::{Runner, prompts};
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::protocol::Reply;
use crate::run::{Event, FileEffect, Rollback, RollbackReport, Run, State, Step, StepKind, StepNumber, StepStatus};
use crate::supervisor::queries;
use crate::text::count;

impl Runner {
    pub(super) async fn look(&mut self) -> Result<Reply> {
        let has_files = self.run().head.is_some() && self.run().assignment.workspace.is_dir();
        let head = if has_files { Some(self.scan().await?.head) } else { self.run().head };
        Ok(Reply::Run(Box::new(Run { head, ..self.run().clone() })))
    }

    async fn recorded_step(&mut self, number: StepNumber) -> Result<Step> {
        self.recorder.flush(Durability::Streamed).await?;
        queries::step(&self.hub, self.run(), number).await
    }

    pub(super) async fn roll_back(&mut self, to: StepNumber, dry_run: bool) -> Result<RollbackReport> {
        self.head()?;
        let mut target = self.recorded_step(to).await?;
        if !dry_run {
            self.halt().await;
            self.enter(State::Paused, None);
            self.save().await?;
            target = self.recorded_step(to).await?;
        }
        let unsaved = || {
            Problem::new(
                format!("step {to} has no checkpoint"),
                "It is still under way, or the files could not be saved then. Choose an earlier step.",
            )
        };
        let checkpoint = target.checkpoint.ok_or_else(unsaved)?;
        if dry_run {
            let now = self.scan().await?.head;
            return self.in_workspace(move |workspace| workspace.preview_rollback(now, checkpoint)).await;
        }
        // What is about to be overwritten must be findable even after a crash.
        self.recorder.flush(Durability::Synced).await?;
        let before = self.head()?;
        let (head, report) = match self.in_workspace(move |workspace| workspace.roll_back(before, checkpoint)).await {
            Ok(done) => done,
            Err(problem) => {
                let problem = problem.during(&format!("the rollback to step {to} failed"));
                let step = self.add_step(Step::new(
                    StepKind::Rollback,
                    StepStatus::Failed,
                    crate::text::one_line(&problem.cause, 160),
                ));
                self.recorder.add_text(step, &problem.to_string());
                self.save().await?;
                return Err(problem);
            }
        };
        let effects = self.in_workspace(move |workspace| Ok(workspace.effects(before.files, head.files))).await?;
        let mut summary = format!("Rolled back to step {to}: {} restored", count(report.changes.len(), "file"));
        if !report.not_covered.is_empty() {
            summary += &format!(", {} not covered", report.not_covered.len());
        }
        let mut step = Step::new(StepKind::Rollback, StepStatus::Ok, summary);
        Scan { before, head, effects }.mark(&mut step);
        self.recorder.record(Event::Checkpoint(head));
        let step = self.add_step(step);
        self.recorder.add_text(step, &crate::text::cut_middle(&report.lines().join("\n"), 8000));
        self.recorder.record(Event::RolledBack(Rollback { step, to: target.shared_until.unwrap_or(to) }));
        self.queue(prompts::rollback(to, &report), None);
        Ok(report)
    }

    pub(super) async fn accept(&mut self, force: bool) -> Result<Vec<FileEffect>> {
        let name = self.run().name().to_owned();
        if self.run().phase.is_active() {
            return Err(Problem::new(
                format!("{name} is still working"),
                format!("Wait for it, or run `foredeck pause {name}` first."),
            ));
        }
        self.head()?;
        self.save().await?;
        if !force && !self.run().is_goal_met() {
            let cause = format!("{name} has not met its goal: {}", self.run().progress().label().unwrap_or_default());
            return Err(Problem::new(cause, "Let it carry on, or accept it as it is with --force."));
        }
        let before = self.head()?;
        let accepted = self.in_workspace(move |workspace| {
            Ok((workspace.accept(before)?, workspace.effects(before.base, before.files)))
        });
        let ((receipt, head), effects) = accepted.await?;
        self.withdraw_requests();
        self.recorder.record(Event::Accepted { receipt });
        self.recorder.record(Event::Checkpoint(head));
        let summary = format!("You accepted {} into the checkout", count(effects.len(), "file"));
        let files = effects.iter().take(200).map(|effect| effect.path.to_string()).collect();
        self.add_step(Step { files, ..Step::new(StepKind::Decision, StepStatus::Ok, summary) });
        self.enter(State::Accepted, None);
        self.recorder.flush(Durability::Synced).await?;
        let receipts = self.run().receipts.clone();
        self.in_workspace(move |workspace| workspace.settle_accept(&receipts)).await?;
        self.end_agent().await;
        Ok(effects)
    }

    pub(super) async fn discard(&mut self, force: bool) -> Result<()> {
        let has_files = self.run().head.is_some() && self.run().assignment.workspace.is_dir();
        if !force && has_files {
            self.refuse_to_lose_work().await?;
        }
        self.halt().await;
        self.end_agent().await;
        if self.run().phase.is_active() {
            self.enter(State::Paused, None);
        }
        if has_files {
            // Again, since the agent may have written until the moment that it was stopped.
            let saved = self.save().await;
            if !force {
                saved?;
                self.refuse_to_lose_work().await?;
            }
        }
        self.in_workspace(|workspace| workspace.remove()).await?;
        self.save_due = None;
        self.add_step(Step::new(StepKind::Decision, StepStatus::Ok, "You discarded the run"));
        self.enter(State::Discarded, None);
        Ok(())
    }

    async fn refuse_to_lose_work(&mut self) -> Result<()> {
        let head = self.scan().await?.head;
        let pending = self.in_workspace(move |workspace| workspace.unaccepted(head)).await?;
        if pending.is_empty() {
            return Ok(());
        }
        let name = self.run().name();
        let cause =
            format!("{name} has changes that are not in your checkout: {}", crate::text::name_some(&pending, 5));
        Err(Problem::new(
            cause,
            format!("Keep them with `foredeck accept {name}`, or lose them with `foredeck discard {name} --force`."),
        ))
    }
}
