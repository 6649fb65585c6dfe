//! What follows a finished turn: the checks, and then `ready`, another turn or an alert.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::Runner;
use super::checkpoints::Scan;
use crate::goal::{CheckRun, Next, run_checks};
use crate::problem::Result;
use crate::run::{Event, RequestDetail, State, Step, StepKind, StepStatus, Verdict};
use crate::text::{name_some, one_line};

pub struct Verification {
    task: JoinHandle<Option<Vec<CheckRun>>>,
    stop: oneshot::Sender<()>,
    began: Instant,
}

impl Verification {
    pub async fn finished(&mut self) -> Option<Vec<CheckRun>> {
        (&mut self.task).await.ok().flatten()
    }
}

impl Runner {
    pub(super) async fn conclude(&mut self) -> Result<()> {
        let checks = self.run().assignment.goal.checks.clone();
        if checks.is_empty() {
            self.enter(State::Ready, None);
            return Ok(());
        }
        self.save().await?;
        let (stop, stopped) = oneshot::channel();
        let patience = Duration::from_secs(self.settings.check_timeout_seconds);
        let task = tokio::spawn(run_checks(self.launcher()?, checks, patience, stopped));
        self.verification = Some(Verification { task, stop, began: Instant::now() });
        self.recorder.record(Event::Activity(Some("Running the checks".to_owned())));
        Ok(())
    }

    pub(super) async fn stop_verification(&mut self) -> Result<()> {
        let Some(Verification { task, stop, .. }) = self.verification.take() else { return Ok(()) };
        drop(stop);
        let _ = task.await;
        self.recorder.record(Event::Activity(None));
        self.set_aside_check_output().await
    }

    /// What the checks wrote must not reach accept. It gets a step, so that it is not lost either.
    async fn set_aside_check_output(&mut self) -> Result<()> {
        let Scan { before: clean, mut head, effects } = self.scan().await?;
        if !effects.is_empty() {
            let paths: Vec<_> = effects.iter().map(|effect| &effect.path).collect();
            let summary = one_line(&format!("The checks wrote {}; set aside", name_some(&paths, 2)), 160);
            let step = self.add_step(Step {
                checkpoint: Some(head.checkpoint),
                ..Step::new(StepKind::Other, StepStatus::Ok, summary)
            });
            self.recorder.add_text(
                step,
                "These files are back as the agent left them. Roll back to this step to see what the checks wrote.",
            );
        }
        if head != clean {
            head = self.in_workspace(move |workspace| workspace.set_aside(head, clean)).await?;
            self.recorder.record(Event::Checkpoint(head));
        }
        Ok(())
    }

    pub(super) async fn finish_verification(&mut self, runs: Option<Vec<CheckRun>>) -> Result<()> {
        let began = self.verification.take().map(|verification| verification.began);
        self.recorder.record(Event::Activity(None));
        self.set_aside_check_output().await?;
        let runs = runs.ok_or_else(|| crate::problem::Problem::internal("the checks ended without a result"))?;
        let verdict =
            Verdict { files: self.head()?.files, checks: runs.iter().map(|run| run.result.clone()).collect() };
        let tally = format!("{} of {} checks pass", verdict.passed(), runs.len());
        self.recorder.record(Event::Verified(verdict));
        let next = self.controller.next(&runs);
        let (status, summary) = match next {
            Next::Done => (StepStatus::Ok, format!("Verified: {tally}")),
            Next::SendBack(_) => (StepStatus::Failed, format!("Said it was done; {tally}. Sent back.")),
            Next::Stalled(_) => (StepStatus::Failed, format!("Not getting further: {tally} after several tries")),
        };
        let milliseconds = began.map(|began| began.elapsed().as_millis() as u64);
        let step = self.add_step(Step { milliseconds, ..Step::new(StepKind::Verify, status, summary.clone()) });
        for CheckRun { result, output } in &runs {
            self.recorder.add_text(step, &format!("$ {}\n{}[{}]\n", result.command, output, result.outcome));
        }
        match next {
            Next::Done => self.enter(State::Ready, None),
            Next::SendBack(message) => {
                self.recorder.record(Event::FellShort);
                self.queue(message, None);
            }
            Next::Stalled(message) => {
                self.recorder.record(Event::FellShort);
                self.queue(message, None);
                self.enter(State::Paused, None);
                let remedy = "Send it a hint, roll back, or resume to let it try again.".to_owned();
                self.open_request(step, summary, RequestDetail::Alert { remedy });
            }
        }
        Ok(())
    }
}
