//! Deciding a run's next step from its whole state.

use tokio::time::Instant;

use super::Runner;
use super::agent::Link;
use crate::problem::{Problem, Result};
use crate::run::State;

impl Runner {
    /// Takes whatever step the run's state calls for. An error means that its files could not be saved.
    pub(super) async fn advance(&mut self) -> Result<()> {
        self.pursue_goal().await?;
        self.save_if_due().await?;
        self.oversee().await?;
        self.teach_for_paths();
        self.release_slow_questions();
        if self.link.as_ref().and_then(Link::cancel_deadline).is_some_and(|deadline| deadline <= Instant::now()) {
            self.end_agent().await;
            self.save().await?;
        }
        if !self.run().phase.is_active() {
            if self.idle_deadline().is_some_and(|deadline| deadline <= Instant::now()) {
                self.end_agent().await;
            }
            return Ok(());
        }
        // Before any wait in the queue, so that the run starts from the checkout as it was when asked.
        if let Err(problem) = self.make_workspace().await {
            let failure = Some(problem).filter(|_| !self.effort.is_cancelled());
            self.enter(if failure.is_some() { State::Failed } else { State::Paused }, failure);
            return Ok(());
        }
        if self.throttled_for().is_some() || !self.take_slot() || self.do_verifiers_hold_agent() {
            return Ok(());
        }
        if self.prepare().await? || self.move_baseline().await? {
            return Ok(());
        }
        let has_something_to_say =
            self.run().outbox.iter().any(|note| !note.can_wait) || !self.run().conversation.briefed;
        if has_something_to_say {
            self.stop_verification().await?;
        }
        match &self.link {
            None if has_something_to_say => {
                if let Err(problem) = self.launch().await {
                    self.enter(State::Failed, Some(problem));
                }
            }
            Some(link) if link.is_in_turn() => self.redirect(),
            Some(link) if !link.is_ready_for_prompt() => {}
            _ if has_something_to_say => self.prompt().await?,
            _ if self.run().is_planning && self.run().requests.is_empty() => self.present_plan().await?,
            _ if self.run().requests.is_empty() && self.verification.is_none() => self.conclude().await?,
            _ => {}
        }
        Ok(())
    }

    /// Pauses the run because going on could lose work.
    pub(super) async fn hold(&mut self, problem: Problem) {
        self.halt().await;
        self.save_due = None;
        let state = if self.run().phase.is_active() { State::Paused } else { self.run().phase };
        self.enter(state, Some(problem));
    }
}
