//! What a reviewer does with a run's changes: accept, undo, reject, sync, and edit by hand.

use super::Runner;
use crate::journal::Durability;
use crate::narrate;
use crate::problem::{Problem, Result};
use crate::run::{
    Acceptance, Destination, Event, FileEffect, Note, Outcome, Permission, Pick, State, Step, StepKind, StepStatus,
};
use crate::text::{count, cut_middle, name_some, one_line};
use crate::workspace::{BranchRequest, History, Landed, SIDE_COPY, Span};

/// "1 hunk of a.py", "3 files".
fn describe(picks: &[Pick], effects: &[FileEffect]) -> String {
    let paths: Vec<_> = effects.iter().map(|effect| &effect.path).collect();
    match picks.iter().filter(|pick| pick.lines.is_some()).count() {
        0 if paths.len() == 1 => name_some(&paths, 1),
        0 => count(paths.len(), "file"),
        hunks => format!("{} of {}", count(hunks, "hunk"), name_some(&paths, 2)),
    }
}

impl Runner {
    pub(super) async fn require_stopped(&mut self) -> Result<()> {
        let name = self.run().name();
        if self.run().phase.is_active() {
            let (cause, wait) = match self.run().state() {
                State::Waiting => ("is still working, and waits for you", "See `foredeck inbox`"),
                _ => ("is still working", "Wait for it"),
            };
            return Err(Problem::new(
                format!("{name} {cause}"),
                format!("{wait}, or run `foredeck pause {name}` first."),
            ));
        }
        self.head()?;
        self.settle_accept().await?;
        self.save_unless_emptied().await
    }

    pub(super) async fn settle_accept(&mut self) -> Result<()> {
        let receipt = self.run().last_receipt;
        self.in_workspace(move |workspace| workspace.settle_accept(receipt)).await
    }

    /// Makes a rollback or a sync final.
    pub(super) async fn conclude_rewrite(&mut self) -> Result<()> {
        self.recorder.flush(Durability::Synced).await?;
        self.in_workspace(|workspace| workspace.conclude_rewrite()).await
    }

    /// Adds the step for a decision, and makes what it wrote to the checkout final.
    async fn conclude_decision(&mut self, summary: String, changes: Vec<FileEffect>) -> Result<Outcome> {
        let files = changes.iter().take(200).map(|effect| effect.path.to_string()).collect();
        self.add_step(Step { files, irreversible: true, ..Step::new(StepKind::Decision, StepStatus::Ok, &summary) });
        self.recorder.flush(Durability::Synced).await?;
        self.settle_accept().await?;
        Ok(Outcome { summary, changes, conflicts: Vec::new() })
    }

    pub(super) async fn require_acceptable(&mut self, force: bool) -> Result<()> {
        self.require_stopped().await?;
        let run = self.run().name();
        if !force && !self.run().is_goal_met() {
            let cause = format!("{run} has not met its goal: {}", self.run().progress().label().unwrap_or_default());
            return Err(Problem::new(
                cause,
                format!(
                    "`foredeck goal {run}` says why. `foredeck resume {run}` lets it be verified or carry on; --force accepts it as it is."
                ),
            ));
        }
        let changed = if force { Vec::new() } else { self.protected_changes(self.head()?).await? };
        if !changed.is_empty() {
            let run = self.run().name();
            return Err(Problem::new(
                format!("{run} has changed a protected file: {}", crate::text::name_some(&changed, 5)),
                format!("Reject that change, or allow it with `foredeck goal {run} --unprotect GLOB`."),
            ));
        }
        Ok(())
    }

    pub(super) async fn accept(&mut self, picks: Vec<Pick>, destination: Destination, force: bool) -> Result<Outcome> {
        self.require_acceptable(force).await?;
        let (run, now, chosen) = (self.run().name().to_owned(), self.head()?, picks.clone());
        let (place, effects, is_whole) = match destination {
            Destination::Checkout => {
                let remedy = format!(
                    "Run `foredeck sync {run}` to hand the conflict to the agent, then accept again. If what is in the way is ignored by git, move it aside instead."
                );
                let Landed { receipt, head, effects } =
                    self.in_workspace(move |workspace| workspace.accept(now, &chosen, &remedy)).await?;
                // Accepting nothing must not hide the accept before it from an undo.
                if head == now && !self.run().acceptances.is_empty() {
                    self.settle_accept().await?;
                } else {
                    self.recorder.record(Event::Accepted(Acceptance::Checkout { receipt }));
                    self.recorder.record(Event::Checkpoint(head));
                }
                ("into your checkout".to_owned(), effects, head.unaccepted.files == 0)
            }
            Destination::Branch { name, message } => {
                let previous = self.run().acceptances.iter().rev().find_map(|acceptance| match acceptance {
                    Acceptance::Branch { name: known, commit, .. } if *known == name => Some(commit.clone()),
                    _ => None,
                });
                let message = message.unwrap_or_else(|| self.run().assignment.commit_message());
                let request = BranchRequest { name: name.clone(), message, previous };
                let (commit, effects) =
                    self.in_workspace(move |workspace| workspace.commit_to_branch(now, &chosen, &request)).await?;
                let place = format!("as commit {commit:.8} on branch {name}");
                self.recorder.record(Event::Accepted(Acceptance::Branch {
                    name,
                    commit,
                    files: picks.is_empty().then_some(now.files),
                }));
                (place, effects, picks.is_empty())
            }
        };
        if is_whole {
            self.withdraw_requests();
            self.enter(State::Accepted, None);
        }
        let outcome =
            self.conclude_decision(format!("Accepted {} {place}", describe(&picks, &effects)), effects).await?;
        if is_whole {
            self.wind_up().await;
        }
        Ok(outcome)
    }

    pub(super) async fn undo_accept(&mut self) -> Result<Outcome> {
        self.require_stopped().await?;
        let nothing = || {
            Problem::new(
                format!("{} has no accept to undo", self.run().name()),
                "`foredeck log` shows what was accepted.",
            )
        };
        let (summary, effects, receipt) = match self.run().acceptances.last().cloned().ok_or_else(nothing)? {
            Acceptance::Branch { name, .. } => {
                (format!("Undid the accept; branch {name} stays until you delete it"), Vec::new(), None)
            }
            Acceptance::Checkout { receipt } => {
                let now = self.head()?;
                let Landed { receipt, head, effects } =
                    self.in_workspace(move |workspace| workspace.undo_accept(now, receipt)).await?;
                self.recorder.record(Event::Checkpoint(head));
                (format!("Undid the accept: {} back as before", count(effects.len(), "file")), effects, Some(receipt))
            }
        };
        self.recorder.record(Event::AcceptUndone { receipt });
        if self.run().phase == State::Accepted {
            self.enter(State::Ready, None);
        }
        self.conclude_decision(summary, effects).await
    }

    /// Stops the agent's current step, if any, so that the files can be changed under it.
    async fn take_over_files(&mut self) -> Result<()> {
        self.head()?;
        if self.run().phase.is_active() {
            self.halt().await;
            // Whatever happens next, the turn that was cut off must not pass for a finished one.
            self.queue(super::prompts::CONTINUE.to_owned(), None);
        }
        self.save().await
    }

    /// Tells the agent with its next prompt. A run that was done is verified again on its new files.
    pub(super) fn report_change(&mut self, text: String) {
        self.recorder.record(Event::Queued(Note { text, step: None, can_wait: true }));
        self.outdate_preparation();
        match self.run().phase {
            State::Ready if !self.run().is_goal_met() => self.enter(State::Working, None),
            State::Accepted if self.run().unaccepted().files > 0 => {
                self.enter(if self.run().is_goal_met() { State::Ready } else { State::Working }, None);
            }
            _ => {}
        }
    }

    pub(super) async fn reject(&mut self, picks: Vec<Pick>) -> Result<Outcome> {
        // A mistyped path must not cost the agent its step.
        let (present, named) = (self.present_head().await?, picks.clone());
        self.in_workspace(move |workspace| workspace.check_picks(present, &named)).await?;
        self.take_over_files().await?;
        let (now, chosen) = (self.head()?, picks.clone());
        let head = self.in_workspace(move |workspace| workspace.reject(now, &chosen)).await?;
        let changes = self.in_workspace(move |workspace| Ok(workspace.effects(now.files, head.files))).await?;
        let summary = format!("Rejected {}", describe(&picks, &changes));
        self.record_change(
            head,
            Step { permission: Some(Permission::Own), ..Step::new(StepKind::Decision, StepStatus::Ok, &summary) },
        )
        .await?;
        let assignment = &self.run().assignment;
        let history = History { store: self.hub.store(&assignment.project), workspace: assignment.workspace.clone() };
        let (patch, _) =
            self.in_workspace(move |_| history.patch(Span::Between(head.checkpoint, now.checkpoint))).await?;
        let patch = cut_middle(&String::from_utf8_lossy(&patch), 4000);
        self.report_change(format!(
            "The user rejected this change of yours, and it has been reverted. Do not make it again:\n{patch}"
        ));
        Ok(Outcome { summary, changes, conflicts: Vec::new() })
    }

    pub(super) async fn sync(&mut self) -> Result<Outcome> {
        let (present, is_active) = (self.head()?, self.run().phase.is_active());
        let nothing_newer = Outcome { summary: "Your checkout has nothing newer".to_owned(), ..Outcome::default() };
        if is_active && !self.in_workspace(move |workspace| workspace.is_behind_checkout(present)).await? {
            return Ok(nothing_newer);
        }
        self.take_over_files().await?;
        self.recorder.flush(Durability::Synced).await?;
        let now = self.head()?;
        let (head, conflicts) = self.in_workspace(move |workspace| workspace.sync(now)).await?;
        if head == now {
            return self.conclude_rewrite().await.map(|()| nothing_newer);
        }
        let paths: Vec<_> = conflicts.iter().map(|conflict| conflict.path.clone()).collect();
        let summary = match paths.is_empty() {
            true => "Synced with your checkout".to_owned(),
            false => {
                one_line(&format!("Synced with your checkout; the agent is to resolve {}", name_some(&paths, 2)), 160)
            }
        };
        let (_, changes) = self.record_change(head, Step::new(StepKind::Other, StepStatus::Ok, &summary)).await?;
        let changed: Vec<_> = changes.iter().map(|change| &change.path).collect();
        if !changed.is_empty() {
            self.report_change(format!(
                "The user's newer changes were merged into your files: {}.",
                name_some(&changed, 40)
            ));
        } else if !self.run().is_goal_met() {
            // The workspace may have held the same changes already.
            self.report_change("The user's newer changes were merged into your files.".to_owned());
        }
        if !conflicts.is_empty() {
            let line = |conflict: &crate::workspace::Conflict| match conflict.marked {
                Some(_) => format!("\n- {}: both versions are in it, between conflict markers", conflict.path),
                None => format!(
                    "\n- {}: {}. Yours is in place; the user's, if any, is beside it, ending in {SIDE_COPY}",
                    conflict.path, conflict.reason
                ),
            };
            let lines: String = conflicts.iter().map(line).collect();
            self.queue(format!("Resolve these conflicts, keeping the intent of both sides. Leave no markers and no {SIDE_COPY} files.{lines}"), None);
            self.wake();
        }
        self.conclude_rewrite().await?;
        Ok(Outcome { summary, changes, conflicts: paths })
    }

    pub(super) async fn note_own_edits(&mut self, resume: bool) -> Result<()> {
        // If the run was resumed meanwhile, the user's changes cannot be told from the agent's.
        if self.run().phase.is_active() {
            return Ok(());
        }
        let scan = self.scan().await?;
        if !scan.effects.is_empty() {
            let changes = narrate::changes(&scan.effects);
            let step = Step::new(StepKind::Edit, StepStatus::Ok, one_line(&format!("By hand: {changes}"), 160));
            self.record_change(scan.head, Step { permission: Some(Permission::Own), ..step }).await?;
            self.report_change(format!("The user changed files by hand; keep their changes. {changes}."));
        }
        if resume && self.run().phase == State::Paused { self.resume() } else { Ok(()) }
    }
}
