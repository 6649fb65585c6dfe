//! A run's pursuit of its goal. This holds what is worth knowing only while the agent lives; the rest is in the ledger.

mod round;
mod verification;

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

pub use verification::{Examined, Occasion, Verification};

use crate::config::{ControllerMode, GoalSettings};
use crate::goal::{Controller, Examination, Next, Results, Submission, guidance};
use crate::problem::Result;
use crate::protocol::Reply;
use crate::run::{
    Author, Event, GoalChange, ItemState, RequestDetail, Run, State, Step, StepKind, StepNumber, StepStatus,
};
use crate::supervisor::files::Files;
use crate::supervisor::hub::Signal;
use crate::supervisor::job::Replier;
use crate::supervisor::recorder::Recorder;
use crate::text::one_line;
use round::Round;

/// An agent that submits as it goes has a longer list verified whole only before `ready` or an alert.
const SHORT_LIST: usize = 200;
/// Stopping the verifiers and tidying up must also fit into the 45 seconds that a tool call may take.
const LONGEST_WAIT_SECONDS: u64 = 35;

#[derive(Default)]
pub struct Goals {
    controller: Controller,
    round: Option<Round>,
    verification: Option<Verification>,
    callers: Vec<Caller>,
    /// The newest run of the checks and the tests, which stands for as long as nothing changes.
    latest: Option<Examined>,
    /// The feed and the agent have been told that the goal is met, and the agent has yet to answer.
    is_success_told: bool,
    /// The next verdict is for the accept queue, so a failure holds the run instead of going to the agent.
    is_landing: bool,
    /// Why the goal seemed unable to work, when the run was last stopped for that.
    reported_fault: Option<String>,
}

/// A `submit` call that has not been answered.
struct Caller {
    submission: Submission,
    reply: Replier,
    deadline: Instant,
}

impl Caller {
    fn answer(self, text: String) {
        let _ = self.reply.send(Ok(Reply::Text(text)));
    }
}

/// Pauses the run, with an alert on a step that is in the feed already.
pub fn raise_alert(recorder: &mut Recorder, step: StepNumber, summary: String, remedy: String) {
    recorder.enter(State::Paused, None);
    recorder.open_request(step, summary, RequestDetail::Alert { remedy });
}

impl Goals {
    /// What must be verified after a turn. Unless it `covers_everything`, items that have a verdict are left out.
    pub fn examination(&self, run: &Run, covers_everything: bool) -> Examination {
        let goal = &run.assignment.goal;
        let is_on_same_files = run.ledger.standing.files == run.head.map(|head| head.files);
        let items = run.entries().filter(|entry| {
            let is_final = goal.count.is_some() && entry.mark.state == ItemState::Rejected;
            let is_settled =
                is_on_same_files && entry.mark.is_fresh && (is_final || entry.mark.state == ItemState::Verified);
            entry.mark.awaits_verdict() || (covers_everything && !is_settled)
        });
        // A failure may come from outside the files, such as a missing package, which a command can have mended.
        let has_only_talked = self.round.as_ref().is_some_and(|round| !round.may_have_written());
        let commands = match self.latest(run).filter(|_| has_only_talked) {
            Some(latest) => Examination::repeating(latest.results.clone()),
            None => Examination::of_commands(goal),
        };
        commands.and_items(goal, items.map(|it| it.text.to_owned()).collect())
    }

    pub fn remember(&mut self, examined: Examined) {
        self.latest = Some(examined);
    }

    /// Nothing if the files have changed since.
    pub fn latest(&self, run: &Run) -> Option<&Examined> {
        self.latest.as_ref().filter(|latest| latest.is_current(run))
    }

    pub fn verifying(&self) -> Option<Occasion> {
        self.verification.as_ref().map(Verification::occasion)
    }

    pub fn verify(&mut self, verification: Verification) {
        self.verification = Some(verification);
    }

    /// Gives nothing at once if no verifier is running. Safe to cancel.
    pub async fn results(&mut self) -> Option<Option<Results>> {
        Some(self.verification.as_mut()?.results().await)
    }

    pub async fn finish_verification(
        &mut self,
        recorder: &mut Recorder,
        files: &mut Files,
        results: Option<Results>,
    ) -> Result<Option<Examined>> {
        let Some(verification) = self.verification.take() else { return Ok(None) };
        verification.finish(recorder, files, results).await.map(Some)
    }

    /// Items that were judged in time keep their verdicts. If the agent `may_have_written`, the files
    /// stay as they are, because setting aside the verifier's writes would take the agent's too.
    pub async fn interrupt_verification(
        &mut self,
        recorder: &mut Recorder,
        files: &mut Files,
        may_have_written: bool,
    ) -> Result<()> {
        let Some(mut verification) = self.verification.take() else { return Ok(()) };
        let results = verification.interrupt().await;
        if may_have_written {
            recorder.record(Event::Activity(None));
            files.end_loan(recorder);
            return Ok(());
        }
        let mut examined = verification.finish(recorder, files, results).await?;
        if examined.occasion != Occasion::Submission {
            // Still a verdict, if an empty one: it carries the earlier ones over to the tidied files.
            examined.results = Results::default();
        }
        let verdict = examined.verdict(recorder, &[]).await?;
        if verdict.items.is_some() || recorder.run().ledger.standing.files == Some(examined.before) {
            recorder.record_goal(GoalChange::Judged(verdict));
        }
        Ok(())
    }

    /// The user has stepped in, so the count of fruitless rounds starts again. They may also have mended the machine.
    pub fn start_afresh(&mut self) {
        (self.controller, self.latest) = Default::default();
    }

    /// A user who resumes the run without mending the same fault wants it to go on.
    pub fn is_news(&mut self, fault: &crate::problem::Problem) -> bool {
        self.reported_fault.replace(fault.cause.clone()).as_ref() != Some(&fault.cause)
    }

    pub fn set_landing(&mut self, is_landing: bool) {
        self.is_landing = is_landing;
    }

    pub fn begin_round(&mut self, run: &Run, mode: ControllerMode) {
        self.is_landing = false;
        self.round.get_or_insert_with(|| Round::begin(run, mode));
    }

    /// Whether the verdict at hand follows a turn that the agent ended for good, rather than a change by the user.
    pub fn ends_agents_work(&self) -> bool {
        self.round.as_ref().is_some_and(|round| !round.owes_verdict())
    }

    pub fn end_round(&mut self) {
        self.round = None;
    }

    /// For an agent that can be told without cutting its turn short.
    pub fn point_out_habit(&mut self, recorder: &mut Recorder, mode: ControllerMode) {
        let habit = self
            .round
            .as_mut()
            .filter(|_| mode == ControllerMode::Tracking)
            .and_then(|round| round.take_habit(recorder.run()));
        if let Some(advice) = habit.map(guidance::advice) {
            recorder.add_step(
                Author::Foredeck,
                Step::new(StepKind::Verify, StepStatus::Ok, format!("Told the agent: {advice}")),
            );
            recorder.queue(format!("{advice}\n{}", guidance::report(recorder.run(), mode)));
        }
    }

    fn take_in(&mut self, recorder: &mut Recorder, items: &[String]) -> Submission {
        let submission = Submission::sort(recorder.run(), items);
        recorder.record_goal(GoalChange::Submitted {
            items: submission.items.clone(),
            duplicates: submission.duplicates.len(),
        });
        if let Some(round) = &mut self.round {
            round.note_submission(recorder.run());
        }
        submission
    }

    /// The reply is sent when the items have a verdict, or when the agent can wait no longer.
    pub fn submit(&mut self, recorder: &mut Recorder, items: &[String], reply: Replier, settings: &GoalSettings) {
        let deadline = Instant::now() + Duration::from_secs(settings.submit_seconds.min(LONGEST_WAIT_SECONDS));
        let submission = self.take_in(recorder, items);
        self.callers.push(Caller { submission, reply, deadline });
    }

    /// When the first `submit` call that waits must be answered.
    pub fn deadline(&self) -> Option<Instant> {
        self.callers.iter().map(|caller| caller.deadline).min()
    }

    /// Answers the calls whose items all have a verdict, and gives the items that the others wait for.
    pub fn answer_judged(&mut self, run: &Run, mode: ControllerMode) -> Vec<String> {
        if self.callers.is_empty() {
            return Vec::new();
        }
        let awaiting: HashSet<_> =
            run.entries().filter(|entry| entry.mark.awaits_verdict()).map(|entry| entry.text).collect();
        let mut wanted = Vec::new();
        for caller in std::mem::take(&mut self.callers) {
            let known = wanted.len();
            wanted.extend(caller.submission.items.iter().filter(|item| awaiting.contains(item.as_str())).cloned());
            if wanted.len() > known {
                self.callers.push(caller);
            } else {
                let receipt = guidance::receipt(run, &caller.submission, mode);
                caller.answer(receipt);
            }
        }
        wanted
    }

    /// What has no verdict yet gets one at the end of the turn.
    pub fn release_callers(&mut self, run: &Run, mode: ControllerMode) {
        self.answer_judged(run, mode);
        if let Some(round) = self.round.as_mut().filter(|_| !self.callers.is_empty()) {
            round.note_pending_verdict();
        }
        if !self.callers.is_empty() {
            self.answer_all(&format!("{}\n{}", guidance::PENDING, guidance::report(run, mode)));
        }
    }

    pub fn answer_all(&mut self, text: &str) {
        std::mem::take(&mut self.callers).into_iter().for_each(|caller| caller.answer(text.to_owned()));
    }

    /// After a turn. Gives nothing if the goal is met on these files already, and otherwise whether everything must be verified.
    pub async fn review_turn(&mut self, recorder: &mut Recorder) -> Result<Option<bool>> {
        let items = match &mut self.round {
            Some(round) => round.review(recorder).await?,
            None => Vec::new(),
        };
        if !items.is_empty() && recorder.run().assignment.goal.item_target() > 0 {
            self.take_in(recorder, &items);
        }
        let (run, round) = (recorder.run(), self.round.as_ref());
        if run.is_goal_met() && !round.is_some_and(Round::owes_verdict) {
            return Ok(None);
        }
        Ok(Some(
            !round.is_some_and(Round::has_submitted) || run.entries().count() <= SHORT_LIST || run.is_target_reached(),
        ))
    }

    /// Makes the run ready on a verdict that stands. Files that were ready before get no second step.
    pub fn finish_on_verdict(&mut self, recorder: &mut Recorder) {
        (self.round, self.controller, self.is_landing) = Default::default();
        let (run, is_told) = (recorder.run(), std::mem::take(&mut self.is_success_told));
        if !run.assignment.goal.is_empty() && !is_told && run.ready_files != run.head.map(|head| head.files) {
            let summary = guidance::success(run);
            match self.latest(run) {
                Some(latest) => latest.add_step(recorder, StepStatus::Ok, &summary),
                None => recorder.add_step(Author::Check, Step::new(StepKind::Verify, StepStatus::Ok, summary)),
            };
        }
        become_ready(recorder);
    }

    pub async fn judge_round(&mut self, recorder: &mut Recorder, examined: &Examined) -> Result<()> {
        let verdict = examined.verdict(recorder, self.round.as_ref().map_or(&[], Round::tried)).await?;
        recorder.record_goal(GoalChange::Judged(verdict));
        Ok(())
    }

    /// Whether a verdict on part of the goal would decide something that needs one on all of it.
    pub fn needs_whole_verdict(&self, run: &Run, settings: &GoalSettings) -> bool {
        run.is_target_reached() || self.controller.clone().next(run, settings) == Next::Stalled
    }

    /// Acts on the verdict of a round: the run is ready, is sent back, or is held.
    pub fn finish_round(&mut self, recorder: &mut Recorder, examined: &Examined, settings: &GoalSettings) {
        let (next, round, mode) =
            (self.controller.next(recorder.run(), settings), self.round.take(), settings.controller);
        let (owes_verdict, is_landing) =
            (round.as_ref().is_some_and(Round::owes_verdict), std::mem::take(&mut self.is_landing));
        // An agent that ends its turn to hear a verdict has claimed nothing.
        let has_claimed = round.is_some() && !owes_verdict;
        let (tally, lead) =
            (guidance::tally(recorder.run()), if has_claimed { "Said it was done" } else { "Not done" });
        let summary = match next {
            Next::Done => guidance::success(recorder.run()),
            _ if is_landing => format!("Held from landing: with your checkout's changes, {tally}"),
            Next::SendBack => format!("{lead}; {tally}. Sent back."),
            Next::Stalled => format!("Not getting further: {tally} after several tries"),
            Next::Stop => format!("{lead}; {tally}. The controller is off."),
        };
        self.is_success_told = false;
        let step =
            examined.add_step(recorder, if next == Next::Done { StepStatus::Ok } else { StepStatus::Failed }, &summary);
        if has_claimed && next != Next::Done {
            recorder.record(Event::FellShort);
        }
        match next {
            Next::Done if owes_verdict => {
                self.is_success_told = true;
                recorder.queue(format!("The verdict is in: {tally}. If nothing else is left to do, end your turn."));
            }
            Next::Done => become_ready(recorder),
            _ if is_landing => {
                recorder.queue(guidance::send_back(recorder.run(), &examined.results, None, mode));
                let rows = recorder.run().goal_rows().into_iter().filter(|row| row.state != ItemState::Verified);
                let rows = rows
                    .take(10)
                    .map(|row| format!("\n{}: {}", one_line(row.text, 80), row.reason.unwrap_or_default()));
                let output = rows.collect::<String>() + &examined.results.failing_output(1500);
                raise_alert(
                    recorder,
                    step,
                    summary,
                    format!("Resume it to have the agent mend that, then land it again.{output}"),
                );
            }
            Next::SendBack => {
                let habit = round.as_ref().and_then(|round| round.final_habit(recorder.run(), examined.before));
                let message = guidance::send_back(recorder.run(), &examined.results, habit, mode);
                recorder.queue(match round {
                    Some(_) => message,
                    None => format!("{}\n\n{message}", guidance::terms(recorder.run(), ControllerMode::Gate)),
                });
            }
            Next::Stalled | Next::Stop => {
                raise_alert(
                    recorder,
                    step,
                    summary,
                    "Send it a hint, roll back, or resume to let it try again.".into(),
                );
            }
        }
    }
}

fn become_ready(recorder: &mut Recorder) {
    recorder.enter(State::Ready, None);
    // The agent may have taken back something that the checkout has since got from the run's branch.
    if recorder.run().branch_receipts().next().is_some() {
        recorder.hub().signal(Signal::SettleBase(recorder.run().id));
    }
}
