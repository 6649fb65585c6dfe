//! A run's pursuit of its goal: the baseline, edits to the goal, and the end of each turn.

use std::collections::HashSet;

use super::Runner;
use super::submissions::Caller;
use super::verify::{Examined, Occasion};
use crate::config::ControllerMode;
use crate::goal::{Examination, Habit, Next, guidance, next_items, submitted_in_words};
use crate::journal::Durability;
use crate::problem::Result;
use crate::run::{
    Event, Goal, GoalChange, ItemState, ObjectId, RequestDetail, Speaker, State, Step, StepKind, StepNumber, StepStatus,
};
use crate::text::one_line;

/// An agent that submits as it goes has a longer list verified whole only before `ready` or an alert.
const SHORT_LIST: usize = 200;
/// How many steps without a change or a submission make a habit, in the middle of a turn.
const HABIT_STEPS: u64 = 30;
/// How far back a turn's messages are searched for submitted items.
const STEPS_SEARCHED: u64 = 2000;

/// What is only worth knowing while the agent lives. All else is in the ledger.
#[derive(Default)]
pub struct Goals {
    pub callers: Vec<Caller>,
    pub round: Option<Round>,
    /// Tool calls that the agent has announced and not begun.
    pub unstarted: HashSet<String>,
    /// The last message told the agent that its goal is met, so its answer needs no new verdict.
    is_success_told: bool,
}

/// The agent's work between two verdicts on the whole goal.
pub struct Round {
    /// Its steps up to this one have been searched for submitted items.
    searched: StepNumber,
    /// The files at its beginning.
    files: Option<ObjectId>,
    has_acted: bool,
    /// The items that the agent was told to do.
    given: Vec<String>,
    /// The step and the files at its last submission.
    pub submitted: Option<(StepNumber, Option<ObjectId>)>,
    /// A `submit` call was answered with "pending".
    pub owes_verdict: bool,
    began: StepNumber,
    was_nudged: bool,
}

impl Runner {
    pub(super) fn files(&self) -> Option<ObjectId> {
        self.run().head.map(|head| head.files)
    }

    pub(super) fn mode(&self) -> ControllerMode {
        self.settings.goals.controller
    }

    pub(super) fn begin_round(&mut self) {
        if self.goals.round.is_none() {
            let is_tracking = self.mode() == ControllerMode::Tracking;
            let given = next_items(self.run()).into_iter().filter(|_| is_tracking).map(|entry| entry.text.to_owned());
            let (began, files, given) = (self.run().last_step, self.files(), given.collect());
            self.goals.round = Some(Round {
                searched: began,
                files,
                has_acted: false,
                given,
                submitted: None,
                owes_verdict: false,
                began,
                was_nudged: false,
            });
        }
    }

    /// Starts or stops the verifiers that the goal calls for, apart from those that follow a turn.
    pub(super) async fn pursue_goal(&mut self) -> Result<()> {
        self.serve_submissions().await?;
        if self.verification.is_none() && self.needs_baseline() {
            self.begin_verification(Occasion::Baseline, Examination::of_commands(&self.run().assignment.goal)).await?;
        }
        match self.is_workspace_lent() {
            true => self.save_due = None,
            false => self.nudge(),
        }
        Ok(())
    }

    /// Counts the tests again on the run's new base, where others may have added, renamed or removed some.
    /// Says whether that has begun.
    pub(super) async fn move_baseline(&mut self) -> Result<bool> {
        let (goal, counted) = (&self.run().assignment.goal, self.run().ledger.roster_base);
        let has_moved = counted.zip(self.run().head).is_some_and(|(counted, head)| counted != head.base);
        if has_moved && goal.tests.is_some() && self.is_workspace_idle() {
            let tests = Examination::of_commands(&Goal { tests: goal.tests.clone(), ..Goal::default() });
            self.begin_verification(Occasion::NewBase, tests).await?;
        }
        Ok(self.do_verifiers_hold_agent())
    }

    /// Whether messages must wait. Only the verifiers that follow a turn give way to one.
    pub(super) fn do_verifiers_hold_agent(&self) -> bool {
        self.verification.as_ref().is_some_and(|it| !matches!(it.occasion, Occasion::TurnEnd { .. }))
    }

    fn needs_baseline(&self) -> bool {
        let (run, goal) = (self.run(), &self.run().assignment.goal);
        (!goal.checks.is_empty() || goal.tests.is_some())
            && !run.ledger.standing.has_baseline
            && !run.conversation.briefed
            && run.phase.is_active()
            && self.preparing.is_none()
            && self.link.as_ref().is_some_and(|link| link.is_ready_for_prompt())
    }

    pub(super) async fn finish_baseline(&mut self, examined: &Examined) -> Result<()> {
        let mut verdict = self.verdict(examined, &[]).await?;
        verdict.is_baseline = true;
        self.recorder.record(GoalChange::Judged(verdict).at(0));
        let fault = examined.findings.fault().map(|fault| format!("; {fault}")).unwrap_or_default();
        self.add_verdict_step(
            examined,
            StepStatus::Ok,
            &format!("At the start: {}{fault}", guidance::tally(self.run())),
        );
        Ok(())
    }

    pub(super) fn add_verdict_step(&mut self, examined: &Examined, status: StepStatus, summary: &str) -> StepNumber {
        let step = Step::new(StepKind::Verify, status, one_line(summary, 300));
        let step = self.add_step(Step { milliseconds: Some(examined.milliseconds), ..step });
        self.recorder.add_text(step, &examined.findings.transcript());
        step
    }

    /// Points out a habit once a round, and only to an agent that can be told without cutting its turn short.
    fn nudge(&mut self) {
        let can_steer = |link: &super::Link| link.is_in_turn() && link.facts.as_ref().is_some_and(|it| it.can_steer);
        let Some(round) = self.goals.round.as_ref().filter(|round| !round.was_nudged) else { return };
        let (step, files) = round.submitted.unwrap_or((round.began, round.files));
        if self.run().last_step < step + HABIT_STEPS
            || self.run().assignment.goal.item_target() == 0
            || self.mode() != ControllerMode::Tracking
            || !self.link.as_ref().is_some_and(can_steer)
        {
            return;
        }
        let habit = Habit::of(self.run(), files != self.files());
        self.goals.round.iter_mut().for_each(|round| round.was_nudged = true);
        if let Some(advice) = habit.map(guidance::advice) {
            self.add_step(Step::new(StepKind::Verify, StepStatus::Ok, format!("Told the agent: {advice}")));
            self.queue(format!("{advice}\n{}", guidance::report(self.run(), self.mode())), None);
        }
    }

    /// The agent's turn is over, and nothing waits to be said.
    pub(super) async fn conclude(&mut self) -> Result<()> {
        if self.run().assignment.goal.is_empty() {
            self.goals.round = None;
            let may_be_ready = match self.run().head {
                Some(head) => self.guard_protected_files(head).await?,
                None => true,
            };
            if may_be_ready {
                self.enter(State::Ready, None);
            }
            return Ok(());
        }
        self.review_round().await?;
        let has_acted = self.goals.round.as_ref().is_some_and(|round| round.has_acted);
        if std::mem::take(&mut self.goals.is_success_told) && !has_acted && self.run().is_goal_met() {
            self.goals.round = None;
            self.enter(State::Ready, None);
            return Ok(());
        }
        let has_submitted = self.goals.round.as_ref().is_some_and(|round| round.submitted.is_some());
        let is_long = self.run().entries().count() > SHORT_LIST;
        self.examine_goal(!has_submitted || !is_long || self.run().is_target_reached()).await
    }

    /// Reads what the agent did in this round, and takes in the items that it submitted in words.
    async fn review_round(&mut self) -> Result<()> {
        let last = self.run().last_step;
        let Some(searched) = self.goals.round.as_ref().map(|round| round.searched) else { return Ok(()) };
        self.recorder.flush(Durability::Streamed).await?;
        let first = searched.max(last.saturating_sub(STEPS_SEARCHED)) + 1;
        let feed = self.hub.journal.feed(self.run().id, first..=last).await?;
        if let Some(round) = &mut self.goals.round {
            round.searched = last;
            round.has_acted |= feed.entries.values().any(|entry| entry.step.permission.is_some());
        }
        let said = feed.entries.values().filter(|entry| entry.step.speaker == Some(Speaker::Agent));
        let items: Vec<_> = said.flat_map(|entry| submitted_in_words(&entry.text)).collect();
        if !items.is_empty() && self.run().assignment.goal.item_target() > 0 {
            self.take_in(&items);
        }
        Ok(())
    }

    async fn examine_goal(&mut self, covers_everything: bool) -> Result<()> {
        let (goal, is_count) = (&self.run().assignment.goal, self.run().assignment.goal.count.is_some());
        let is_on_same_files = self.run().ledger.standing.files == self.files();
        let items = self.run().entries().filter(|entry| {
            let is_settled =
                is_count && is_on_same_files && entry.mark.is_fresh && entry.mark.state == ItemState::Rejected;
            entry.mark.awaits_verdict() || (covers_everything && !is_settled)
        });
        let examination = Examination::of_commands(goal).and_items(goal, items.map(|it| it.text.to_owned()).collect());
        self.begin_verification(Occasion::TurnEnd { covers_everything }, examination).await
    }

    pub(super) async fn finish_round(&mut self, examined: &Examined, covers_everything: bool) -> Result<()> {
        // An agent that submits says itself which items it has tried.
        let unsubmitted = self.goals.round.as_ref().filter(|round| round.submitted.is_none());
        let given = unsubmitted.map(|round| round.given.clone()).unwrap_or_default();
        let verdict = self.verdict(examined, &given).await?;
        self.record_goal(GoalChange::Judged(verdict));
        if let Some(fault) = examined.findings.fault() {
            self.goals.round = None;
            self.report_fault(examined, &fault).await;
            return Ok(());
        }
        let mut controller = self.controller.clone();
        let next = controller.next(self.run(), &self.settings.goals);
        if !covers_everything && (self.run().is_target_reached() || next == Next::Stalled) {
            return self.examine_goal(true).await;
        }
        self.controller = controller;
        let round = self.goals.round.take();
        let owes_verdict = round.as_ref().is_some_and(|round| round.owes_verdict);
        // An agent that ends its turn to hear a verdict has claimed nothing.
        let has_claimed = round.is_some() && !owes_verdict;
        let (tally, lead) = (guidance::tally(self.run()), if has_claimed { "Said it was done" } else { "Not done" });
        let summary = match next {
            Next::Done => format!("Verified: {tally}"),
            _ if self.landing.is_some() => format!("Held from landing: with your checkout's changes, {tally}"),
            Next::SendBack => format!("{lead}; {tally}. Sent back."),
            Next::Stalled => format!("Not getting further: {tally} after several tries"),
            Next::Stop => format!("{lead}; {tally}. The controller is off."),
        };
        let step = self.add_verdict_step(
            examined,
            if next == Next::Done { StepStatus::Ok } else { StepStatus::Failed },
            &summary,
        );
        if has_claimed && next != Next::Done {
            self.recorder.record(Event::FellShort);
        }
        match next {
            Next::Done if owes_verdict => {
                self.goals.is_success_told = true;
                self.queue(format!("The verdict is in: {tally}. If nothing else is left to do, end your turn."), None);
            }
            Next::Done => self.enter(State::Ready, None),
            _ if self.landing.is_some() => {
                self.queue(guidance::send_back(self.run(), &examined.findings, None, self.mode()), None);
                let rows = self.run().goal_rows().into_iter().filter(|row| row.state != ItemState::Verified);
                let rows = rows
                    .take(10)
                    .map(|row| format!("\n{}: {}", one_line(row.text, 80), row.reason.unwrap_or_default()));
                let output = rows.collect::<String>() + &examined.findings.failing_output(1500);
                self.raise_goal_alert(
                    step,
                    summary,
                    format!("Resume it to have the agent mend that, then land it again.{output}"),
                );
            }
            Next::SendBack => {
                let idle = round.as_ref().filter(|round| round.has_acted && round.submitted.is_none());
                let habit = idle.and_then(|round| Habit::of(self.run(), round.files != Some(examined.before)));
                let mut message = guidance::send_back(self.run(), &examined.findings, habit, self.mode());
                if round.is_none() {
                    message = format!("{}\n\n{message}", guidance::terms(self.run(), ControllerMode::Gate));
                }
                self.queue(message, None);
            }
            Next::Stalled | Next::Stop => {
                self.raise_goal_alert(
                    step,
                    summary,
                    "Send it a hint, roll back, or resume to let it try again.".into(),
                );
            }
        }
        Ok(())
    }

    pub(super) fn raise_goal_alert(&mut self, step: StepNumber, summary: String, remedy: String) {
        self.enter(State::Paused, None);
        self.open_request(step, summary, RequestDetail::Alert { remedy });
    }

    /// Stops the run over a verifier that does not work, which is no failure of the agent's.
    pub(super) async fn report_fault(&mut self, examined: &Examined, fault: &str) {
        self.stop_turn(&format!("Nothing could be verified, through no fault of yours: {fault}")).await;
        let summary = format!("A verifier does not work: {fault}");
        let step = self.add_verdict_step(examined, StepStatus::Failed, &summary);
        let name = self.run().name();
        let remedy = format!(
            "Install what it needs, or change the command with `foredeck goal {name}`; then resume. \
             Tests are read from cargo test, pytest, go test, Jest, Vitest, TAP and JUnit XML (up to 64 MiB, 8 folders deep)."
        );
        self.raise_goal_alert(step, one_line(&summary, 300), remedy);
    }

    /// A run that was ready is verified against the new goal; one that is paused stays so.
    pub(super) async fn set_goal(&mut self, goal: Goal) -> Result<()> {
        let goal = goal.within(&self.run().assignment.project).validated()?;
        if goal == self.run().assignment.goal {
            return Ok(());
        }
        self.stop_verification().await?;
        let step = self.add_step(Step::new(StepKind::Decision, StepStatus::Ok, "You changed the goal"));
        self.record_goal(GoalChange::Set(goal));
        let terms = guidance::terms(self.run(), self.mode());
        self.recorder.add_text(step, &terms);
        self.controller = Default::default();
        self.goals.is_success_told = false;
        let is_in_turn = self.is_in_turn();
        if self.run().phase == State::Ready {
            self.enter(State::Working, None);
        } else if is_in_turn || (self.run().conversation.briefed && !self.run().phase.is_active()) {
            let terms = if terms.is_empty() { "Nothing is verified any more." } else { &terms };
            self.queue(format!("The user changed the goal. {terms}"), None);
        }
        Ok(())
    }
}
