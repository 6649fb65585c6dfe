//! The outbox: how and when what the agent must be told reaches it.

use super::agent::Turn;
use super::approvals::Asker;
use super::{Runner, prompts};
use crate::acp::{Message, TurnEnd};
use crate::goal::guidance;
use crate::journal::Durability;
use crate::problem::Result;
use crate::run::{Delivery, Event, Note, State, StepNumber, StepStatus};

/// How much of the feed a fresh conversation is told about.
const DIGEST_STEPS: u64 = 400;

impl Runner {
    pub(super) fn queue(&mut self, text: String, step: Option<StepNumber>) {
        self.recorder.record(Event::Queued(Note { text, step, can_wait: false }));
    }

    /// A refusal carries no words on the wire. With a reason the turn is cancelled, so that the
    /// model does not act without it; without one it is only kept from ending in silence.
    pub(super) fn explain_refusal(&mut self, explanation: String, has_reason: bool) {
        match self.link.as_mut().and_then(|link| link.turn.as_mut()) {
            Some(turn) if !has_reason => return turn.after_denial = Some(explanation),
            Some(turn) => turn.must_cancel = true,
            None => {}
        }
        self.queue(explanation, None);
    }

    fn mark_delivered(&mut self, notes: usize) {
        let steps: Vec<_> = self.run().outbox.iter().take(notes).filter_map(|note| note.step).collect();
        for step in steps {
            self.recorder
                .change_step(step, |step| (step.delivery, step.status) = (Some(Delivery::Delivered), StepStatus::Ok));
        }
        if notes > 0 {
            self.recorder.record(Event::Delivered { notes });
        }
    }

    fn outbox_texts(&self) -> Vec<String> {
        self.run().outbox.iter().map(|note| note.text.clone()).collect()
    }

    /// The user's own words among what is about to be said, and the skills and images that they call for.
    fn extras(&mut self, is_new_conversation: bool) -> (Vec<String>, Message) {
        let run = self.run();
        let said = run.outbox.iter().filter(|note| note.step.is_some()).map(|note| note.text.as_str());
        let words = is_new_conversation
            .then_some(run.assignment.task.as_str())
            .into_iter()
            .chain(said)
            .collect::<Vec<_>>()
            .join("\n");
        // An agent's own slash command must stand alone.
        let is_command = words
            .strip_prefix('/')
            .is_some_and(|rest| run.conversation.commands.iter().any(|it| rest.starts_with(&it.name)));
        let skills =
            if words.is_empty() || is_command { Vec::new() } else { self.skills_for(&words, is_new_conversation) };
        // Anybody can write an issue, and must not have the user's files sent along.
        let named = if self.run().assignment.issue.is_some() && is_new_conversation { "" } else { &words };
        (skills, Message { images: self.attach_images(named), ..Message::default() })
    }

    /// What a new or resumed conversation must know of the goal. It is worked out now rather than
    /// queued earlier, since a rollback or an edit in between would have made it untrue.
    async fn goal_notes(&mut self, notes: &[String]) -> Result<Vec<String>> {
        let mut said = Vec::new();
        if !self.run().conversation.briefed {
            said.push(guidance::terms(self.run(), self.mode()));
        } else if notes.iter().any(|note| note == prompts::CONTINUE) && !self.run().is_goal_met() {
            said.push(guidance::report(self.run(), self.mode()));
        }
        let is_command = matches!(notes, [only] if only.starts_with('/'));
        let changed = self.protected_changes(self.head()?).await?;
        said.extend((!changed.is_empty() && !is_command).then(|| guidance::restore(&changed)));
        said.retain(|note| !note.is_empty());
        Ok(said)
    }

    /// Begins a turn with everything in the outbox.
    pub(super) async fn prompt(&mut self) -> Result<()> {
        let notes = self.outbox_texts();
        let (skills, message) = self.extras(!self.run().conversation.briefed);
        let planning = self.run().is_planning.then(|| prompts::PLAN_FIRST.to_owned());
        let said =
            [notes.clone(), skills.clone(), self.goal_notes(&notes).await?, planning.into_iter().collect()].concat();
        let text = if self.run().conversation.briefed {
            prompts::follow_up(self.run(), &said)
        } else {
            self.recorder.flush(Durability::Streamed).await?;
            let last = self.run().last_step;
            prompts::briefing(
                self.run(),
                &self.hub.journal.feed(self.run().id, last.saturating_sub(DIGEST_STEPS)..=last).await?,
                &said,
            )
        };
        self.mark_delivered(notes.len());
        self.begin_round();
        if self.run().phase != State::Working {
            self.enter(State::Working, None);
        }
        let (rewind, is_briefed) = (self.run().conversation.rewind.clone(), self.run().conversation.briefed);
        self.change_conversation(|conversation| conversation.rewind = None);
        if let Some(link) = &mut self.link {
            link.note_residents();
            // A briefing that went unanswered is made anew, with its skills.
            let unanswered = if is_briefed { [notes, skills].concat() } else { notes };
            link.turn = Some(Turn { unanswered, ..Turn::default() });
            link.agent.prompt(Message { text, rewind, ..message });
        }
        Ok(())
    }

    /// Whether the turn is to be cancelled at the next step.
    pub(super) fn is_being_redirected(&self) -> bool {
        let Some((link, turn)) = self.link.as_ref().and_then(|link| Some((link, link.turn.as_ref()?))) else {
            return false;
        };
        let can_steer = link.facts.as_ref().is_some_and(|facts| facts.can_steer) && !turn.must_cancel;
        turn.cancelled.is_some() || (!self.run().outbox.is_empty() && !can_steer)
    }

    /// Gets the outbox into a running turn: by steering, or by cancelling once the current step is done.
    pub(super) fn redirect(&mut self) {
        let (notes, by_cancelling) = (self.outbox_texts(), self.is_being_redirected());
        let is_blocked = self.askers.values().any(|asker| !matches!(asker, Asker::Tool(None)));
        let is_mid_step = is_blocked || self.actions.values().any(|action| !action.has_ended());
        let Some(link) = self.link.as_mut().filter(|link| !notes.is_empty() && link.steering.is_none()) else { return };
        if by_cancelling && !is_mid_step {
            link.cancel();
        } else if !by_cancelling && !is_blocked {
            // Not while it is blocked: a denial may yet end the turn, and the message with it.
            let (skills, message) = self.extras(false);
            // In the outbox too, so that they are not lost if the message misses the turn.
            skills.into_iter().for_each(|skill| self.queue(skill, None));
            let notes = self.outbox_texts();
            if let Some(link) = &mut self.link {
                link.steering = Some(notes.len());
                link.agent.steer(Message { text: notes.join("\n\n"), ..message });
            }
        }
    }

    pub(super) fn finish_steering(&mut self, joined: bool) {
        let Some(link) = &mut self.link else { return };
        match (link.steering.take(), &mut link.turn) {
            (Some(notes), _) if joined => self.mark_delivered(notes),
            (_, Some(turn)) => turn.must_cancel = true,
            _ => {}
        }
    }

    pub(super) fn end_turn(&mut self, end: &TurnEnd) {
        if *end == TurnEnd::Finished {
            self.note_answer();
        }
        // A question from `ask_user` outlives the turn: its answer can go as a message.
        self.withdraw(|_, asker| matches!(asker, Some(Asker::Permission { .. } | Asker::Form { .. })));
        let turn = self.link.as_mut().and_then(|link| link.turn.take());
        self.close_actions(*end != TurnEnd::Finished || turn.as_ref().is_some_and(|turn| turn.cancelled.is_some()));
        let Some(turn) = turn else { return };
        let unsaid: Vec<_> = turn.unanswered.into_iter().chain(turn.after_denial).collect();
        if !unsaid.is_empty() {
            // A steering request still in flight counted from the old front of the outbox.
            if let Some(link) = &mut self.link {
                link.steering = link.steering.map(|_| 0);
            }
            self.recorder.record(Event::Requeued(unsaid));
        }
    }
}
