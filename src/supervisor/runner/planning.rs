//! Plan first: changes are refused until the user has approved the agent's plan.

use super::{Runner, prompts};
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::run::{Approval, Decision, Event, Permission, Request, RequestDetail, State, Step, StepKind, StepStatus};
use crate::text::{cut_middle, name_some, one_line};

const LONGEST_PLAN: usize = 32_000;

impl Runner {
    /// The agent's last message, with its list of steps if the message lacks them.
    async fn stated_plan(&mut self) -> Result<String> {
        self.recorder.flush(Durability::Streamed).await?;
        let step = self.run().last_words.unwrap_or(0);
        let said = self.hub.journal.entry(self.run().id, step).await?.unwrap_or_default().text;
        let is_list_needed = said.lines().count() < self.run().plan.len().max(2);
        let listed = (1..)
            .zip(&self.run().plan)
            .filter(|_| is_list_needed)
            .map(|(number, entry)| format!("\n{number}. {}", entry.text));
        let plan = format!("{}\n{}", said.trim(), listed.collect::<String>());
        Ok(if plan.trim().is_empty() {
            "The agent stated no plan.".to_owned()
        } else {
            cut_middle(plan.trim(), LONGEST_PLAN)
        })
    }

    /// An agent that does not ask cannot be refused, so what it changed is taken back.
    async fn undo_early_changes(&mut self) -> Result<()> {
        let now = self.head()?;
        // A fork begins with changes that are not this agent's.
        if now.unaccepted.files == 0 || self.run().assignment.fork.is_some() {
            return Ok(());
        }
        let head = self.in_workspace(move |workspace| workspace.reject(now, &[])).await?;
        let step =
            Step::new(StepKind::Decision, StepStatus::Failed, "Took back changes made before the plan was approved");
        let (_, changes) = self.record_change(head, step).await?;
        let paths: Vec<_> = changes.iter().map(|change| &change.path).collect();
        self.report_change(format!(
            "Your changes to {} came before the plan was approved, and were undone.",
            name_some(&paths, 20)
        ));
        Ok(())
    }

    pub(super) async fn present_plan(&mut self) -> Result<()> {
        let plan = self.stated_plan().await?;
        self.undo_early_changes().await?;
        self.goals.round = None;
        let body = plan.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join(" ");
        let summary = one_line(&format!("Has a plan: {body}"), 200);
        let step = self.add_step(Step::new(StepKind::Decision, StepStatus::Ok, "Brought its plan to you"));
        self.recorder.add_text(step, &plan);
        let reason = "the run may change nothing until you approve its plan".to_owned();
        self.enter(State::Paused, None);
        self.open_request(
            step,
            summary,
            RequestDetail::Approval(Approval { reason, undoable: true, plan: Some(plan), ..Approval::default() }),
        );
        Ok(())
    }

    pub(super) fn decide_plan(&mut self, request: &Request, decision: Decision) -> Result<()> {
        let (status, summary, words, message) = match &decision {
            Decision::Answer { text } if text.trim().is_empty() => {
                return Err(Problem::usage(
                    "the edited plan is empty",
                    format!("Give its text, or use `foredeck approve {}`.", request.id),
                ));
            }
            Decision::Approve => (
                StepStatus::Ok,
                "You approved the plan",
                "",
                prompts::plan_approved(request.plan().unwrap_or_default(), false),
            ),
            Decision::Answer { text } => {
                (StepStatus::Ok, "You edited and approved the plan", text.as_str(), prompts::plan_approved(text, true))
            }
            Decision::Deny { reason } => (
                StepStatus::Denied,
                "You sent the plan back",
                reason.as_deref().unwrap_or_default(),
                prompts::plan_sent_back(reason.as_deref()),
            ),
        };
        let step = self
            .add_step(Step { permission: Some(Permission::User), ..Step::new(StepKind::Decision, status, summary) });
        self.recorder.add_text(step, words);
        if status == StepStatus::Ok {
            self.recorder.record(Event::PlanApproved);
        }
        self.recorder.record(Event::Closed { request: request.id, decision: Some(decision) });
        self.queue(message, None);
        self.wake();
        Ok(())
    }
}
