//! The agent's work between two verdicts on the whole goal.

use crate::config::ControllerMode;
use crate::goal::{Habit, next_items, submitted_in_words};
use crate::problem::Result;
use crate::run::{ObjectId, Run, Speaker, Step, StepKind, StepNumber};
use crate::supervisor::recorder::Recorder;

/// How many steps without a change or a submission make a habit, in the middle of a turn.
const HABIT_STEPS: u64 = 30;
/// How far back a turn's messages are searched for submitted items.
const STEPS_SEARCHED: u64 = 2000;

pub struct Round {
    began: Moment,
    /// Its steps up to this one have been searched for submitted items.
    searched: StepNumber,
    has_acted: bool,
    /// It has done more than read, so things that no checkpoint holds may have changed.
    may_have_written: bool,
    /// The items that the agent was told to do.
    given: Vec<String>,
    last_submission: Option<Moment>,
    /// A `submit` call was answered with "pending".
    owes_verdict: bool,
    was_nudged: bool,
}

#[derive(Clone, Copy)]
struct Moment {
    step: StepNumber,
    files: Option<ObjectId>,
}

impl Moment {
    fn of(run: &Run) -> Self {
        Self { step: run.last_step, files: run.head.map(|head| head.files) }
    }
}

impl Round {
    pub fn begin(run: &Run, mode: ControllerMode) -> Self {
        let given =
            next_items(run).into_iter().filter(|_| mode == ControllerMode::Tracking).map(|entry| entry.text.to_owned());
        let (began, given) = (Moment::of(run), given.collect());
        Self {
            began,
            searched: began.step,
            has_acted: false,
            may_have_written: false,
            given,
            last_submission: None,
            owes_verdict: false,
            was_nudged: false,
        }
    }

    pub fn may_have_written(&self) -> bool {
        self.may_have_written
    }

    pub fn has_submitted(&self) -> bool {
        self.last_submission.is_some()
    }

    pub fn owes_verdict(&self) -> bool {
        self.owes_verdict
    }

    /// The items that it is taken to have tried. An agent that submits says that itself.
    pub fn tried(&self) -> &[String] {
        if self.has_submitted() { &[] } else { &self.given }
    }

    pub fn note_submission(&mut self, run: &Run) {
        self.last_submission = Some(Moment::of(run));
    }

    pub fn note_pending_verdict(&mut self) {
        self.owes_verdict = true;
    }

    /// Reads the steps that are new, and gives the items that the agent submitted in words.
    pub async fn review(&mut self, recorder: &mut Recorder) -> Result<Vec<String>> {
        let last = recorder.run().last_step;
        let feed = recorder.feed(self.searched.max(last.saturating_sub(STEPS_SEARCHED)) + 1..=last).await?;
        self.searched = last;
        self.has_acted |= feed.entries.values().any(|entry| entry.step.permission.is_some());
        let writes = |step: &Step| step.is_call && !matches!(step.kind, StepKind::Read | StepKind::Search);
        self.may_have_written |= feed.entries.values().any(|entry| writes(&entry.step));
        let said = feed.entries.values().filter(|entry| entry.step.speaker == Some(Speaker::Agent));
        Ok(said.flat_map(|entry| submitted_in_words(&entry.text)).collect())
    }

    /// A habit that is worth pointing out in the middle of a turn. It is given once a round.
    pub fn take_habit(&mut self, run: &Run) -> Option<Habit> {
        let since = self.last_submission.unwrap_or(self.began);
        if self.was_nudged || run.last_step < since.step + HABIT_STEPS || run.assignment.goal.item_target() == 0 {
            return None;
        }
        self.was_nudged = true;
        Habit::of(run, since.files != Moment::of(run).files)
    }

    /// The habit of a round that has ended on these files.
    pub fn final_habit(&self, run: &Run, files: ObjectId) -> Option<Habit> {
        Habit::of(run, self.began.files != Some(files)).filter(|_| self.has_acted && !self.has_submitted())
    }
}
