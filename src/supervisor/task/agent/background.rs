//! Commands and subagents that go on beside the agent's later steps, and which of them the run waits for.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::tracked::Tracked;
use crate::acp::{CallStatus, ToolCall};
use crate::run::{ActionKind, StepNumber, StepStatus};
use crate::shell;
use crate::supervisor::recorder::Recorder;
use crate::text::age;

const REVIEW_INTERVAL: Duration = Duration::from_secs(1);
/// A build may open a port for a moment, and a command's end is reported a moment after its process has gone.
const REVIEWS_TO_BE_SURE: u32 = 4;
/// How long an agent may take to wake once it has been told that a task has ended.
const TIME_TO_WAKE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Background {
    jobs: BTreeMap<StepNumber, Job>,
    /// A job has ended since the last checkpoint.
    has_ended_job: bool,
    wake_due: Option<Instant>,
    review_due: Option<Instant>,
    /// Since when the agent has only been waiting.
    waiting_since: Option<Instant>,
    /// What the last reviews found, and how many in a row.
    seen: (Processes, u32),
}

struct Job {
    tracked: Tracked,
    /// The agent's own name for it.
    task: Option<String>,
    outlives_turn: bool,
    is_awaited: bool,
    /// What a subagent has yet to be told.
    mail: Vec<String>,
    /// The batch of calls that was refused so that the mail could come first.
    held_batch: Option<Option<u64>>,
}

/// What is left of the processes that the agent's work started.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Processes {
    None,
    #[default]
    Running,
    Listening,
}

/// Whether a subagent's call may be judged.
#[derive(PartialEq, Eq)]
pub enum Mail {
    Read,
    Unread,
    /// It has gone on to further calls without it, so its hook does not run.
    Undeliverable,
}

impl Job {
    fn is_subagent(&self) -> bool {
        self.tracked.action.kind == ActionKind::Delegate
    }

    fn script(&self) -> Option<shell::Script> {
        self.tracked.action.command.as_deref().map(shell::parse)
    }
}

impl Background {
    pub fn has(&self, step: StepNumber) -> bool {
        self.jobs.contains_key(&step)
    }

    pub fn add(&mut self, step: StepNumber, tracked: Tracked) {
        let job =
            Job { tracked, task: None, outlives_turn: false, is_awaited: true, mail: Vec::new(), held_batch: None };
        self.jobs.insert(step, job);
    }

    pub fn update(&mut self, step: StepNumber, call: &ToolCall) {
        if let Some(job) = self.jobs.get_mut(&step) {
            (job.task, job.outlives_turn) = (call.task.clone(), call.status == CallStatus::Background);
        }
    }

    pub fn remove(&mut self, step: StepNumber) -> Option<Tracked> {
        self.has_ended_job |= self.has(step);
        self.jobs.remove(&step).map(|job| job.tracked)
    }

    pub fn take_activity(&mut self) -> bool {
        std::mem::take(&mut self.has_ended_job) || !self.jobs.is_empty()
    }

    /// Those that end with the turn, or all of them if the agent is gone.
    pub fn ending(&self, is_agent_gone: bool) -> Vec<StepNumber> {
        self.jobs.iter().filter(|(_, job)| is_agent_gone || !job.outlives_turn).map(|(&step, _)| step).collect()
    }

    pub fn has_awaited_command(&self) -> bool {
        self.jobs
            .values()
            .any(|job| job.is_awaited && !job.is_subagent() && !job.script().is_some_and(|it| it.is_meant_to_stay_up()))
    }

    pub fn has_subagents(&self) -> bool {
        self.jobs.values().any(Job::is_subagent)
    }

    /// Whether the agent's work is not over, although its turn may be.
    pub fn holds_run(&self) -> bool {
        self.wake_due.is_some_and(|due| due > Instant::now()) || self.jobs.values().any(|job| job.is_awaited)
    }

    pub fn expect_wake(&mut self) {
        self.wake_due = Some(Instant::now() + TIME_TO_WAKE);
    }

    pub fn note_turn(&mut self) {
        (self.wake_due, self.review_due, self.waiting_since, self.seen) = Default::default();
    }

    pub fn deadline(&self) -> Option<Instant> {
        let review = self.review_due.filter(|_| self.jobs.values().any(|job| job.is_awaited));
        self.wake_due.filter(|due| *due > Instant::now()).into_iter().chain(review).min()
    }

    pub fn stop_waiting(&mut self, recorder: &mut Recorder, why: &str) {
        self.release(recorder, why, |_| true);
    }

    fn release(&mut self, recorder: &mut Recorder, why: &str, which: impl Fn(&Job) -> bool) {
        for (step, job) in self.jobs.iter_mut().filter(|(_, job)| job.is_awaited && which(job)) {
            job.is_awaited = false;
            recorder.report(StepStatus::Ok, format!("Step {step} runs on, and is not waited for: {why}"));
        }
    }

    /// Between turns: stops waiting for what will not end. Gives the commands that have ended without a word.
    pub fn review(
        &mut self,
        recorder: &mut Recorder,
        patience: Duration,
        processes: impl FnOnce() -> Processes,
    ) -> Vec<StepNumber> {
        let now = Instant::now();
        if !self.jobs.values().any(|job| job.is_awaited) || self.review_due.is_some_and(|due| due > now) {
            return Vec::new();
        }
        self.review_due = Some(now + REVIEW_INTERVAL);
        let processes = processes();
        self.seen = (processes, if self.seen.0 == processes { self.seen.1 + 1 } else { 1 });
        self.release(recorder, "it is meant to stay up", |job| job.script().is_some_and(|it| it.is_meant_to_stay_up()));
        let may_serve = |job: &Job| job.script().is_some_and(|script| !script.runs_tests());
        // With several, the port could be another's.
        let is_sole = self.jobs.values().filter(|job| may_serve(job)).count() == 1;
        let commands = self.jobs.iter().filter(|(_, job)| job.tracked.action.command.is_some());
        match self.seen {
            (Processes::None, REVIEWS_TO_BE_SURE..) => return commands.map(|(&step, _)| step).collect(),
            (Processes::Listening, REVIEWS_TO_BE_SURE..) if is_sole => {
                self.release(recorder, "it serves a port", may_serve)
            }
            _ => {}
        }
        if now - *self.waiting_since.get_or_insert(now) >= patience {
            self.stop_waiting(recorder, &format!("it has not ended in {}", age(patience.as_millis() as u64)));
        }
        Vec::new()
    }

    /// To one subagent, or to all. Says whether any is at work.
    pub fn post(&mut self, subagent: Option<StepNumber>, text: &str) -> bool {
        let jobs =
            self.jobs.iter_mut().filter(|(step, job)| job.is_subagent() && subagent.is_none_or(|it| it == **step));
        jobs.map(|(_, job)| job.mail.push(text.to_owned())).count() > 0
    }

    /// Gives the subagent's step too.
    pub fn take_mail(&mut self, task: &str) -> Option<(StepNumber, String)> {
        let (&step, job) =
            self.jobs.iter_mut().find(|(_, job)| job.task.as_deref() == Some(task) && !job.mail.is_empty())?;
        job.held_batch = None;
        Some((step, std::mem::take(&mut job.mail).join("\n\n")))
    }

    pub fn check_mail(&mut self, subagent: StepNumber, call: &ToolCall) -> Mail {
        match self.jobs.get_mut(&subagent).filter(|job| !job.mail.is_empty()) {
            None => Mail::Read,
            Some(job) => match *job.held_batch.get_or_insert(call.batch) == call.batch {
                true => Mail::Unread,
                false => Mail::Undeliverable,
            },
        }
    }
}
