//! What a user tells a run to do, and what the supervisor does when it starts and exits.

use super::{Opening, Runner, prompts};
use crate::acp::{Profile, Quirk, find_model};
use crate::problem::{Problem, Result};
use crate::protocol::{Order, Reply};
use crate::run::{Conversation, Delivery, Event, Speaker, State, Step, StepKind, StepStatus};
use crate::text::one_line;
use crate::watchdog::Observation;

const MODEL_PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);

impl Runner {
    pub(super) async fn obey(&mut self, order: Order) -> Result<Reply> {
        self.refuse_if_discarded()?;
        let was_gone = matches!(order, Order::RollBack { .. } | Order::Resume | Order::Say { .. })
            && self.shelve_if_gone().await?;
        if !matches!(
            order,
            Order::Discard { .. }
                | Order::MarkViewed { .. }
                | Order::MarkSeen { .. }
                | Order::Pause
                | Order::Archive
                | Order::Preview { on: false }
        ) {
            self.unshelve().await?;
        }
        match order {
            Order::Say { text, now } => self.say(text, now).await?,
            Order::SetGoal(goal) => self.set_goal(*goal).await?,
            Order::Pause => self.pause().await?,
            Order::Resume => {
                // An edit by hand makes the verdict stale.
                if self.run().phase == State::Ready {
                    self.save().await?;
                }
                // Making the workspace again may have been all that there was to do.
                if !(was_gone && self.has_nothing_to_resume()) {
                    self.resume()?;
                }
            }
            Order::ChooseModel { model } => self.choose_model(&model).await?,
            Order::RollBack { to, dry_run: true, .. } => return self.preview_rollback(to).await.map(Reply::RolledBack),
            Order::RollBack { to, note, .. } => return self.roll_back(to, note).await.map(Reply::RolledBack),
            Order::Accept { picks, destination, force } => {
                return self.accept(picks, destination, force).await.map(Reply::Outcome);
            }
            Order::UndoAccept => return self.undo_accept().await.map(Reply::Outcome),
            Order::Reject { picks } => return self.reject(picks).await.map(Reply::Outcome),
            Order::Sync => return self.sync().await.map(Reply::Outcome),
            Order::Preview { on: true } => self.start_preview().await?,
            Order::Preview { on: false } => self.stop_preview().await,
            Order::Archive => self.archive().await?,
            Order::MarkViewed { paths, checkpoint } => self.recorder.record(Event::Viewed { paths, checkpoint }),
            Order::MarkSeen { step } => self.recorder.record(Event::Seen(step)),
            Order::BeginEditing if self.run().phase.is_active() => self.pause().await?,
            Order::BeginEditing => self.save().await?,
            Order::EndEditing { resume } => self.note_own_edits(resume).await?,
            Order::Discard { force } => self.discard(force).await?,
        }
        Ok(Reply::Done)
    }

    pub(super) async fn say(&mut self, text: String, now: bool) -> Result<()> {
        if text.trim().is_empty() {
            return Err(Problem::usage("the message is empty", "Say what the agent should do differently."));
        }
        if now && self.run().phase.is_active() {
            self.halt().await;
        }
        self.post(text);
        self.wake();
        Ok(())
    }

    /// Puts the user's words in the feed and the outbox.
    pub(super) fn post(&mut self, text: String) {
        let step = self.add_step(Step {
            speaker: Some(Speaker::User),
            delivery: Some(Delivery::Queued),
            ..Step::new(StepKind::Message, StepStatus::Running, format!("You: {}", one_line(&text, 200)))
        });
        self.recorder.add_text(step, &text);
        self.queue(text, Some(step));
    }

    pub(super) fn begin(&mut self, opening: Opening) {
        opening.events.into_iter().for_each(|event| self.recorder.record(event));
        if let Some(instruction) = opening.instruction.filter(|instruction| !instruction.trim().is_empty()) {
            self.post(instruction);
        }
    }

    /// Closes any alert, and lets a run that has stopped go on.
    pub(super) fn wake(&mut self) {
        self.withdraw(|request, _| request.is_alert() || request.plan().is_some());
        self.oversight.observe(Observation::UserMessage);
        self.renew_budget();
        self.controller = Default::default();
        if !self.run().phase.is_active() || self.run().throttle.is_some() {
            self.enter(if self.link.is_some() { State::Working } else { State::Starting }, None);
        }
    }

    fn has_nothing_to_resume(&self) -> bool {
        let run = self.run();
        run.phase == State::Accepted || (run.phase == State::Ready && run.is_goal_met())
    }

    pub(super) fn resume(&mut self) -> Result<()> {
        if let Some(id) = self.run().requests.iter().find(|request| request.plan().is_some()).map(|request| request.id)
        {
            let remedy = format!("Use `foredeck approve {id}`, or `foredeck deny {id} --reason TEXT` to send it back.");
            return Err(Problem::new(format!("{} waits for you to approve its plan", self.run().name()), remedy));
        }
        match self.run().phase {
            _ if self.has_nothing_to_resume() => {
                let (name, state) = (self.run().name(), self.run().phase);
                return Err(Problem::new(
                    format!("{name} is {state}, so there is nothing to resume"),
                    format!("Give it more to do with `foredeck say {name} TEXT`."),
                ));
            }
            // Its files have changed since its verdict, so it is verified again.
            State::Ready => {}
            phase
                if !phase.is_active()
                    && self.run().outbox.iter().all(|note| note.step.is_none() && note.text != prompts::CONTINUE) =>
            {
                self.queue(prompts::CONTINUE.to_owned(), None);
            }
            _ => {}
        }
        self.wake();
        Ok(())
    }

    async fn pause(&mut self) -> Result<()> {
        if self.run().phase == State::Accepted {
            return Err(Problem::new(
                format!("{} is accepted, and not working", self.run().name()),
                "There is nothing to pause.",
            ));
        }
        self.halt().await;
        self.enter(State::Paused, None);
        self.save().await
    }

    async fn choose_model(&mut self, wanted: &str) -> Result<()> {
        let conversation = self.run().conversation.clone();
        let model = match self.link.as_ref().filter(|link| link.facts.is_some()) {
            Some(link) => {
                let silent =
                    || Problem::new("the agent did not confirm the change of model", "Pause the run, then try again.");
                let chosen = tokio::time::timeout(MODEL_PATIENCE, link.agent.choose_model(wanted.to_owned())).await;
                chosen.ok().and_then(Result::ok).ok_or_else(silent)??
            }
            None if self.link.is_some() => {
                return Err(Problem::new("the agent is still starting", "Try again in a moment."));
            }
            // If it never got as far as listing its models, the next launch checks this one.
            None if conversation.session.is_none() && conversation.models.is_empty() => wanted.to_owned(),
            None if Profile::find(&self.run().assignment.agent, &self.settings)?.has(Quirk::TakesAnyModel) => {
                wanted.to_owned()
            }
            None => find_model(&self.run().assignment.agent, &conversation.models, wanted)?,
        };
        self.add_step(Step::new(StepKind::Decision, StepStatus::Ok, format!("You chose the model {model}")));
        self.recorder.record(Event::Connected(Conversation { model: Some(model), model_chosen: true, ..conversation }));
        Ok(())
    }

    pub(super) async fn stop(&mut self) -> Result<()> {
        let was_active = self.run().phase.is_active();
        if was_active {
            self.halt().await;
            self.enter(State::Paused, None);
            self.recorder.record(Event::ShutDown);
        }
        self.end_agent().await;
        self.stop_preview().await;
        if was_active { self.save().await } else { Ok(()) }
    }

    pub(super) async fn report_loss(&mut self) -> Result<()> {
        let summary = "The journal was damaged, and lost what happened just before this step";
        let step = self.add_step(Step::new(StepKind::Other, StepStatus::Failed, summary));
        let advice = "The workspace's files are untouched. Your last command or decision may need repeating.";
        self.recorder.add_text(step, advice);
        // A run that was at work is put right by its recovery.
        if self.run().phase.is_active() || !self.has_files() {
            return Ok(());
        }
        self.adopt_open_steps();
        self.save().await
    }

    /// After a crash: takes back a half-written accept, rollback or sync, and closes what was under way.
    pub(super) async fn recover(&mut self) -> Result<()> {
        self.settle_accept().await?;
        self.stop_preview().await;
        if !self.run().phase.is_active() {
            self.recover_from_script().await?;
            self.adopt_open_steps();
            let was_rewriting = crate::workspace::rewrite_marker(&self.hub.own_workspace(self.run())).exists();
            return if was_rewriting { self.save().await } else { Ok(()) };
        }
        self.withdraw_requests();
        self.requeue_unanswered().await?;
        let profile = Profile::find(&self.run().assignment.agent, &self.settings);
        if profile.is_ok_and(|profile| profile.has(Quirk::ReloadRepeatsStep)) {
            self.forget_session();
        }
        self.recover_from_script().await?;
        self.adopt_open_steps();
        let problem = Problem::new(
            "the supervisor stopped while this run was working",
            "Resume the run; its files are as it left them.",
        );
        self.enter(State::Interrupted, Some(problem));
        self.save().await
    }
}
