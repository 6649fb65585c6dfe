//! Going back to an earlier step.

use super::{Runner, prompts};
use crate::journal::Durability;
use crate::problem::Result;
use crate::run::{
    Delivery, Event, Feed, Note, Rewind, Rollback, RollbackReport, Run, State, Step, StepKind, StepNumber, StepStatus,
};
use crate::supervisor::queries;
use crate::text::{count, cut_middle, one_line};

/// How many of the earlier steps a fork's agent is told about.
const STEPS_TOLD: usize = 40;
const STEPS_PER_PAGE: u64 = 500;

/// What a fork's agent is told about the run that its files come from.
pub fn history_note(run: &Run, at: StepNumber, feed: &Feed) -> Option<Event> {
    let mut then = run.clone();
    then.rollbacks.retain(|rollback| rollback.step <= at);
    let steps = feed.entries.values().rev().map(|entry| &entry.step).filter(|step| !then.is_rolled_back(step.number));
    let mut lines: Vec<_> =
        steps.take(STEPS_TOLD).map(|step| format!("- {}", step.summary.replacen("You: ", "The user: ", 1))).collect();
    lines.reverse();
    let text = format!(
        "Another agent began this task, and the files hold its work so far. What happened:\n{}",
        lines.join("\n")
    );
    (!lines.is_empty()).then_some(Event::Queued(Note { text, step: None, can_wait: false }))
}

impl Runner {
    async fn recorded_step(&mut self, number: StepNumber) -> Result<Step> {
        self.recorder.flush(Durability::Streamed).await?;
        queries::step(&self.hub, self.run(), number).await
    }

    /// The steps after this one that did something which no checkpoint holds.
    async fn outside_effects(&mut self, after: StepNumber) -> Result<Vec<String>> {
        let steps = self
            .hub
            .journal
            .feed(self.run().id, after + 1..=self.run().last_step)
            .await?
            .entries
            .into_values()
            .map(|entry| entry.step);
        let stays = |step: &Step| {
            step.irreversible
                && step.status != StepStatus::Denied
                && step.permission != Some(crate::run::Permission::Pending)
        };
        Ok(steps.filter(stays).map(|step| format!("step {}: {}", step.number, step.summary)).collect())
    }

    /// Has an agent that can do so forget what was rolled back. What the user said after its last call is said again.
    async fn rewind_conversation(&mut self) -> Result<()> {
        let conversation = &self.run().conversation;
        if !conversation.can_rewind || !conversation.briefed {
            return Ok(());
        }
        self.recorder.flush(Durability::Streamed).await?;
        let (mut after, mut said, mut last) = (None, Vec::new(), self.run().last_step);
        while after.is_none() && last > 0 {
            let first = last.saturating_sub(STEPS_PER_PAGE) + 1;
            let entries = self.hub.journal.feed(self.run().id, first..=last).await?.entries.into_values().rev();
            for entry in entries.filter(|entry| !self.run().is_rolled_back(entry.step.number)) {
                if after.is_none() && entry.step.delivery == Some(Delivery::Delivered) {
                    said.insert(0, format!("The user said earlier: {}", entry.text));
                }
                after = after.or(entry.step.call);
            }
            last = first - 1;
        }
        self.change_conversation(|conversation| conversation.rewind = Some(Rewind { after }));
        said.into_iter().for_each(|text| self.queue(text, None));
        Ok(())
    }

    pub(super) async fn preview_rollback(&mut self, to: StepNumber) -> Result<RollbackReport> {
        let checkpoint = self.recorded_step(to).await?.checkpoint.ok_or_else(|| queries::no_checkpoint(to))?;
        let now = self.present_head().await?;
        let report = self.in_workspace(move |workspace| workspace.preview_rollback(now, checkpoint)).await?;
        Ok(RollbackReport { not_undone: self.outside_effects(to).await?, ..report })
    }

    pub(super) async fn roll_back(&mut self, to: StepNumber, note: Option<String>) -> Result<RollbackReport> {
        self.head()?;
        self.recorded_step(to).await?;
        self.halt().await;
        self.stop_preview().await;
        self.enter(State::Paused, None);
        self.save().await?;
        let (before, target) = (self.head()?, self.recorded_step(to).await?);
        let checkpoint = target.checkpoint.ok_or_else(|| queries::no_checkpoint(to))?;
        // So that the step before a rollback always undoes it, even if an earlier step ended later.
        if self.recorded_step(self.run().last_step).await?.checkpoint != Some(before.checkpoint) {
            self.add_step(Step::new(StepKind::Other, StepStatus::Ok, "Saved the files before rolling back"));
        }
        // What is about to be overwritten must be findable even after a crash.
        self.recorder.flush(Durability::Synced).await?;
        let undone = self.run().undone.clone();
        let (head, mut report) =
            match self.in_workspace(move |workspace| workspace.roll_back(before, checkpoint, &undone)).await {
                Ok(done) => done,
                Err(problem) => {
                    let problem = problem.during(&format!("the rollback to step {to} failed"));
                    let step =
                        self.add_step(Step::new(StepKind::Rollback, StepStatus::Failed, one_line(&problem.cause, 160)));
                    self.recorder.add_text(step, &problem.to_string());
                    self.save().await?;
                    return Err(problem);
                }
            };
        report.not_undone = self.outside_effects(to).await?;
        let mut summary = format!("Rolled back to step {to}: {} restored", count(report.changes.len(), "file"));
        if !report.not_covered.is_empty() {
            summary += &format!(", {} not covered", report.not_covered.len());
        }
        let (step, _) = self.record_change(head, Step::new(StepKind::Rollback, StepStatus::Ok, summary)).await?;
        self.recorder.add_text(step, &cut_middle(&report.lines().join("\n"), 8000));
        self.recorder.record(Event::RolledBack(Rollback { step, to: target.shared_until.unwrap_or(to) }));
        self.roll_back_ledger(target.shared_until.unwrap_or(to)).await?;
        self.outdate_preparation();
        self.rewind_conversation().await?;
        self.queue(prompts::rollback(to, &report), None);
        if let Some(note) = note.filter(|note| !note.trim().is_empty()) {
            self.post(note);
        }
        self.conclude_rewrite().await?;
        Ok(report)
    }
}
