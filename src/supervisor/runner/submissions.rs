//! The `submit` tool: its items are verified while the agent waits for the answer.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use super::goals::Goals;
use super::verify::{Examined, Occasion};
use super::{Replier, Runner};
use crate::goal::{Examination, Submission, guidance};
use crate::problem::{Problem, Result};
use crate::protocol::Reply;
use crate::run::{GoalChange, StepStatus};
use crate::text::count;
use crate::watchdog::Observation;

/// Stopping the verifiers and tidying up must also fit into the 45 seconds that a tool call may take.
const LONGEST_WAIT_SECONDS: u64 = 35;

/// A `submit` call that has not been answered.
pub struct Caller {
    submission: Submission,
    reply: Replier,
    deadline: Instant,
}

impl Caller {
    fn answer(self, text: String) {
        let _ = self.reply.send(Ok(Reply::Text(text)));
    }
}

impl Goals {
    pub fn deadline(&self) -> Option<Instant> {
        self.callers.iter().map(|caller| caller.deadline).min()
    }
}

impl Runner {
    /// Gives nothing if the reply is sent later.
    pub(super) fn submit(&mut self, items: &[String], reply: Replier) -> Option<(Replier, Result<Reply>)> {
        let refusal = if self.run().assignment.goal.item_target() == 0 {
            Problem::usage("this run's goal has no items to submit", "End your turn when the task is done.")
        } else if items.is_empty() {
            Problem::usage("no items were given", "Give `items` as a list of strings.")
        } else if !self.run().phase.is_active() {
            Problem::new("the user has stopped the run", "Submit these items again when you are told to go on.")
        } else {
            self.note_answer();
            let claimed = self.run().ledger.standing.claimed();
            let submission = self.take_in(items);
            self.oversight
                .observe(Observation::Bookkeeping { is_news: self.run().ledger.standing.claimed() > claimed });
            let patience = Duration::from_secs(self.settings.goals.submit_seconds.min(LONGEST_WAIT_SECONDS));
            self.goals.callers.push(Caller { submission, reply, deadline: Instant::now() + patience });
            return None;
        };
        Some((reply, Err(refusal)))
    }

    pub(super) fn take_in(&mut self, items: &[String]) -> Submission {
        let submission = Submission::sort(self.run(), items);
        let duplicates = submission.duplicates.len();
        self.record_goal(GoalChange::Submitted { items: submission.items.clone(), duplicates });
        let now = (self.run().last_step, self.files());
        self.goals.round.iter_mut().for_each(|round| round.submitted = Some(now));
        submission
    }

    /// Answers the calls whose items all have a verdict, and gives the items that the others wait for.
    fn answer_judged(&mut self) -> Vec<String> {
        if self.goals.callers.is_empty() {
            return Vec::new();
        }
        let callers = std::mem::take(&mut self.goals.callers);
        let awaiting = self.recorder.run().entries().filter(|entry| entry.mark.awaits_verdict());
        let awaiting: HashSet<_> = awaiting.map(|entry| entry.text).collect();
        let mut wanted = Vec::new();
        for caller in callers {
            let known = wanted.len();
            wanted.extend(caller.submission.items.iter().filter(|item| awaiting.contains(item.as_str())).cloned());
            if wanted.len() > known {
                self.goals.callers.push(caller);
            } else {
                let receipt = guidance::receipt(self.recorder.run(), &caller.submission, self.mode());
                caller.answer(receipt);
            }
        }
        wanted
    }

    /// Once a call is answered the agent may write again, so its verifiers cannot outlast it.
    pub(super) async fn serve_submissions(&mut self) -> Result<()> {
        let Some(deadline) = self.goals.deadline() else { return Ok(()) };
        let is_in_turn = self.link.as_ref().is_some_and(|link| link.is_in_turn());
        if deadline <= Instant::now() || !is_in_turn {
            return self.stop_verification().await;
        }
        if self.verification.is_some() {
            return Ok(());
        }
        let items = self.answer_judged();
        if items.is_empty() || self.is_agent_writing() || self.is_agent_unheard() {
            return Ok(());
        }
        let examination = Examination::default().and_items(&self.run().assignment.goal, items);
        self.begin_verification(Occasion::Submission, examination).await
    }

    /// What has no verdict yet gets one at the end of the turn.
    pub(super) fn release_submissions(&mut self) {
        self.answer_judged();
        for caller in std::mem::take(&mut self.goals.callers) {
            self.goals.round.iter_mut().for_each(|round| round.owes_verdict = true);
            caller.answer(format!("{}\n{}", guidance::PENDING, guidance::report(self.run(), self.mode())));
        }
    }

    /// Ends the agent's turn, if it is in one, and tells any waiting call why.
    pub(super) async fn stop_turn(&mut self, why: &str) {
        let Some(link) = self.link.as_mut().filter(|link| link.is_in_turn()) else { return };
        link.cancel();
        for caller in std::mem::take(&mut self.goals.callers) {
            caller.answer(format!("{why}\nThe user has been told. End your turn."));
        }
        self.halt().await;
        self.schedule_save();
    }

    pub(super) async fn finish_submission(&mut self, examined: &Examined) -> Result<()> {
        let verdict = self.verdict(examined, &[]).await?;
        let (passed, failed) = verdict.items.as_ref().map_or((0, 0), |items| (items.passed.len(), items.failed.len()));
        self.record_goal(GoalChange::Judged(verdict));
        if passed > 0 {
            self.oversight.observe(Observation::Bookkeeping { is_news: true });
        }
        if let Some(fault) = examined.findings.fault() {
            self.report_fault(examined, &fault).await;
            return Ok(());
        }
        let rejected = if failed > 0 { format!(", {failed} rejected") } else { String::new() };
        let summary =
            format!("Submitted {}{rejected}; {}", count(passed + failed, "item"), guidance::tally(self.run()));
        self.add_verdict_step(examined, if failed > 0 { StepStatus::Failed } else { StepStatus::Ok }, &summary);
        // The agent hears only what the journal already holds.
        self.recorder.flush(crate::journal::Durability::Streamed).await?;
        self.answer_judged();
        Ok(())
    }
}
