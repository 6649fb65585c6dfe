//! One run of the verifiers, and the verdict that its results give.

use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::config::Settings;
use crate::goal::{Examination, Results, Verifier};
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::process::Launcher;
use crate::run::{
    Author, Event, GoalChange, Head, ObjectId, PassedAtStart, Roster, Run, Step, StepKind, StepNumber, StepStatus,
    Verdict,
};
use crate::supervisor::files::Files;
use crate::supervisor::ledger::roster;
use crate::supervisor::recorder::Recorder;
use crate::text::one_line;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// Before the first prompt.
    Baseline,
    /// The tests are counted on the run's base, with its changes taken out for the moment.
    NewBase,
    /// The agent waits in `submit`.
    Submission,
    TurnEnd {
        covers_everything: bool,
    },
}

pub struct Verification {
    occasion: Occasion,
    task: JoinHandle<Results>,
    stop: watch::Sender<()>,
    began: Instant,
    /// The files as the agent left them.
    clean: Head,
}

/// A verification that has ended, with the workspace tidied after it.
#[derive(Clone)]
pub struct Examined {
    pub occasion: Occasion,
    pub results: Results,
    pub before: ObjectId,
    files: ObjectId,
    milliseconds: u64,
}

impl Verification {
    pub fn start(
        recorder: &mut Recorder,
        occasion: Occasion,
        examination: Examination,
        (launcher, clean): (Launcher, Head),
        settings: &Settings,
    ) -> Self {
        let (stop, stopped) = watch::channel(());
        let patience = Duration::from_secs(settings.check_timeout_seconds.min(1 << 30));
        let verifier = Verifier { launcher, parallel: settings.goals.parallel.get(), patience, stop: stopped };
        let activity = match occasion {
            Occasion::Baseline => "Running the checks before the agent begins",
            Occasion::NewBase => "Counting the tests of your checkout",
            Occasion::Submission => "Verifying the submitted items",
            Occasion::TurnEnd { .. } => "Verifying the goal",
        };
        recorder.record(Event::Activity(Some(activity.to_owned())));
        Self { occasion, task: tokio::spawn(examination.carry_out(verifier)), stop, began: Instant::now(), clean }
    }

    pub fn occasion(&self) -> Occasion {
        self.occasion
    }

    /// Safe to cancel. Its result goes to [`Self::finish`].
    pub async fn results(&mut self) -> Option<Results> {
        (&mut self.task).await.ok()
    }

    /// Stops the verifiers, and gives what they have found so far.
    pub async fn interrupt(&mut self) -> Option<Results> {
        self.stop = watch::channel(()).0;
        self.results().await
    }

    /// Sets aside what the verifiers wrote.
    pub async fn finish(
        self,
        recorder: &mut Recorder,
        files: &mut Files,
        results: Option<Results>,
    ) -> Result<Examined> {
        recorder.record(Event::Activity(None));
        let (milliseconds, files) = (self.began.elapsed().as_millis() as u64, files.take_back(recorder).await?.files);
        let results = results.ok_or_else(|| Problem::internal("the checks ended without a result"))?;
        Ok(Examined { occasion: self.occasion, results, before: self.clean.files, files, milliseconds })
    }
}

async fn known_roster(recorder: &mut Recorder) -> Result<Option<Roster>> {
    recorder.flush(Durability::Streamed).await?;
    roster(&recorder.hub().journal, recorder.run()).await
}

impl Examined {
    /// Whether these are the run's present files.
    pub fn is_current(&self, run: &Run) -> bool {
        run.head.is_some_and(|head| head.files == self.files) && run.are_commands_fresh()
    }

    pub fn duration(&self) -> Duration {
        Duration::from_millis(self.milliseconds)
    }

    /// `given` are the items that the agent was told to do. Tests seen for the first time are enrolled.
    pub async fn verdict(&self, recorder: &mut Recorder, given: &[String]) -> Result<Verdict> {
        let mut known = if self.results.has_tests() { known_roster(recorder).await? } else { None };
        if let Some(mut roster) = self.results.enroll(known.as_ref()) {
            // Tests that could not be read at the start did not pass then.
            if known.is_none() && recorder.run().ledger.standing.tests.is_some() {
                roster.start = Some(PassedAtStart::default());
            }
            roster.base = roster.base.or(recorder.run().head.map(|head| head.base));
            recorder.record(GoalChange::Enrolled(roster.clone()).at(0));
            known = Some(roster);
        }
        Ok(Verdict { before: self.before, ..self.results.verdict(recorder.run(), known.as_ref(), given, self.files) })
    }

    /// If the base's tests cannot be read, those that were known still count.
    pub async fn enroll_again(&self, recorder: &mut Recorder) -> Result<()> {
        let known = known_roster(recorder).await?;
        let counted = self.results.enroll(None).filter(|roster| roster.is_complete || known.is_none());
        let roster = Roster { base: Some(recorder.head()?.base), ..counted.or(known).unwrap_or_default() };
        let summary = format!("Counted the tests again without the run's changes: {}", roster.size());
        recorder.record(GoalChange::Enrolled(roster).at(0));
        self.add_step(recorder, StepStatus::Ok, &summary);
        Ok(())
    }

    pub fn add_step(&self, recorder: &mut Recorder, status: StepStatus, summary: &str) -> StepNumber {
        let step = Step {
            milliseconds: Some(self.milliseconds),
            ..Step::new(StepKind::Verify, status, one_line(summary, 300))
        };
        let step = recorder.add_step(Author::Check, step);
        recorder.add_text(step, &self.results.transcript());
        step
    }
}
