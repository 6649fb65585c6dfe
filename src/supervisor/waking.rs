//! Stopping a run for the user and letting it go on, as far as its events say so. Local and mirrored runs share this.

use super::recorder::Recorder;
use crate::problem::{Problem, Result};
use crate::process::now;
use crate::run::{Author, Delay, Event, Preparation, RequestDetail, Run, State, Step, StepKind, StepStatus};
use crate::text::one_line;

pub fn refuse_if_discarded(run: &Run) -> Result<()> {
    let discarded = || Problem::new(format!("{} was discarded", run.name()), "Start a new run.");
    (run.phase != State::Discarded).then_some(()).ok_or_else(discarded)
}

/// For a command that cannot be carried out while the agent runs in its own interface.
pub fn attached(run: &Run, remedy: &str) -> Problem {
    Problem::new(format!("{} is attached to its agent's own interface", run.name()), remedy)
}

/// Withdraws the requests that only hold the run: alerts, and a plan that awaits approval.
pub fn withdraw_holds(recorder: &mut Recorder) {
    let holds = recorder.run().requests.iter().filter(|request| request.is_alert() || request.plan().is_some());
    for request in holds.map(|request| request.id).collect::<Vec<_>>() {
        recorder.record(Event::Closed { request, decision: None });
    }
}

/// For a run whose agent has been stopped.
pub fn hold_with_alert(recorder: &mut Recorder, summary: String, remedy: &str) {
    let step = Step::new(StepKind::Decision, StepStatus::Failed, one_line(&format!("Held: {summary}"), 160));
    let step = recorder.add_step(Author::Foredeck, step);
    recorder.open_request(step, summary, RequestDetail::Alert { remedy: remedy.to_owned() });
}

/// Queues the run, and says what it waits for.
pub fn show_delay(recorder: &mut Recorder, delay: Delay) {
    let (problem, activity) = match delay {
        Delay::Held(problem) => (Some(problem), None),
        waiting => (None, Some(waiting.cause())),
    };
    if (recorder.run().phase, &recorder.run().problem) != (State::Queued, &problem) {
        recorder.enter(State::Queued, problem);
    }
    if recorder.run().activity != activity {
        recorder.record(Event::Activity(activity));
    }
}

/// Closes any alert, and lets a run that has stopped go on. One that was past its budget is granted the same again.
pub fn wake(recorder: &mut Recorder, has_agent: bool) {
    withdraw_holds(recorder);
    if recorder.run().spent_budget(now()).is_some() {
        recorder.record(Event::Renewed(recorder.run().spending(now())));
    }
    if !recorder.run().phase.is_active() || recorder.run().throttle.is_some() {
        recorder.enter(if has_agent { State::Working } else { State::Starting }, None);
    }
}

/// What the set-up installed and built no longer fits the files.
pub fn outdate_setup(recorder: &mut Recorder) {
    if recorder.run().preparation == Preparation::Done {
        recorder.record(Event::Prepared(Preparation::Due));
    }
}

/// Tells the agent of a change to its files with its next prompt. A run that was done is verified again.
pub fn report_change(recorder: &mut Recorder, text: Option<String>) {
    if let Some(text) = text {
        recorder.queue_for_later(text);
    }
    outdate_setup(recorder);
    let run = recorder.run();
    match run.phase {
        State::Ready if !run.is_goal_met() => recorder.enter(State::Working, None),
        State::Accepted if run.unaccepted().files > 0 => {
            recorder.enter(if run.is_goal_met() { State::Ready } else { State::Working }, None);
        }
        _ => {}
    }
}
