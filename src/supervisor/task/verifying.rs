//! Starting the verifiers, and acting on what they find.

use tokio::time::Instant;

use super::agent::Session;
use super::control::{halt, stop_verifying};
use super::goals::{Examined, Occasion, Verification, raise_alert};
use super::parts::Parts;
use super::proving;
use crate::goal::{Examination, KNOWN_RUNNERS, Results, guidance};
use crate::journal::Durability;
use crate::problem::Result;
use crate::process::blocking;
use crate::run::{Author, Goal, GoalChange, Head, ScriptKind, State, Step, StepKind, StepStatus, Verdict};
use crate::supervisor::delivery::protected_changes;
use crate::text::{count, cut_middle, name_some, one_line};
use crate::watchdog::Observation;
use crate::workspace::Span;

const DIFF_IN_FEED: usize = 64 << 10;
const DIFF_IN_ALERT: usize = 2000;

/// Raises an alert instead if a protected file has changed.
async fn begin(parts: &mut Parts, occasion: Occasion, examination: Examination) -> Result<()> {
    let script = if occasion == Occasion::NewBase { ScriptKind::Recount } else { ScriptKind::Check };
    let (lease, clean) = parts.files.lend(&mut parts.recorder, &mut parts.actions, script).await?;
    if occasion == Occasion::Submission && parts.session.as_ref().is_some_and(Session::has_waiting_events) {
        parts.files.end_loan(&mut parts.recorder);
        return Ok(());
    }
    let may_verify = match occasion {
        Occasion::Baseline | Occasion::NewBase => Ok(true),
        Occasion::Submission | Occasion::TurnEnd { .. } => guard_protected_files(parts, clean).await,
    };
    let Parts { recorder, files, goals, surroundings, .. } = parts;
    match may_verify
        .and_then(|may_verify| may_verify.then(|| surroundings.script_launcher(recorder.run(), lease)).transpose())
    {
        Ok(Some(launcher)) => {
            goals.verify(Verification::start(
                recorder,
                occasion,
                examination,
                (launcher, clean),
                surroundings.settings(),
            ));
            Ok(())
        }
        refused => files.take_back(recorder).await.and(refused).map(drop),
    }
}

pub async fn take_baseline(parts: &mut Parts) -> Result<()> {
    begin(parts, Occasion::Baseline, Examination::of_start(&parts.run().assignment.goal)).await
}

/// Counts the tests again on the run's new base, where others may have added, renamed or removed some.
pub async fn recount_tests(parts: &mut Parts) -> Result<()> {
    let tests = Goal { tests: parts.run().assignment.goal.tests.clone(), ..Goal::default() };
    begin(parts, Occasion::NewBase, Examination::of_commands(&tests)).await
}

async fn verify_turn(parts: &mut Parts, covers_everything: bool) -> Result<()> {
    let examination = parts.goals.examination(parts.run(), covers_everything);
    begin(parts, Occasion::TurnEnd { covers_everything }, examination).await
}

/// The agent's turn is over, and nothing waits to be said.
pub async fn conclude(parts: &mut Parts) -> Result<()> {
    if let Some(reason) = parts.run().given_up.clone() {
        parts.goals.end_round();
        let remedy = "It is not sent back. Give it a hint, roll back, discard it, or resume to have it try again.";
        let step = parts.run().last_step;
        raise_alert(&mut parts.recorder, step, one_line(&format!("Gave up: {reason}"), 300), remedy.to_owned());
        return Ok(());
    }
    if !parts.run().assignment.goal.is_empty()
        && let Some(covers_everything) = parts.goals.review_turn(&mut parts.recorder).await?
    {
        return verify_turn(parts, covers_everything).await;
    }
    if guard_protected_files(parts, parts.recorder.head()?).await? {
        parts.goals.finish_on_verdict(&mut parts.recorder);
    }
    Ok(())
}

/// Once a `submit` call is answered the agent may write again, so its verifiers cannot outlast it.
pub async fn serve_submissions(parts: &mut Parts) -> Result<()> {
    let Some(deadline) = parts.goals.deadline() else { return Ok(()) };
    if deadline <= Instant::now() || !parts.is_in_turn() {
        return stop_verifying(parts).await;
    }
    if parts.goals.verifying().is_some() {
        return Ok(());
    }
    let items = parts.goals.answer_judged(parts.recorder.run(), parts.surroundings.mode());
    if items.is_empty() || parts.actions.is_writing() || parts.session.as_ref().is_some_and(Session::has_waiting_events)
    {
        return Ok(());
    }
    begin(parts, Occasion::Submission, Examination::default().and_items(&parts.run().assignment.goal, items)).await
}

pub async fn finish(parts: &mut Parts, results: Option<Results>) -> Result<()> {
    let Parts { recorder, files, goals, surroundings, boundary, .. } = parts;
    let Some(examined) = goals.finish_verification(recorder, files, results).await? else { return Ok(()) };
    if let Some(sandbox) = surroundings.sandbox() {
        examined.results.failures().for_each(|output| boundary.note_obstacles(sandbox.obstacles_in(output, true)));
    }
    match examined.occasion {
        Occasion::Baseline => finish_baseline(parts, examined).await?,
        Occasion::NewBase => examined.enroll_again(recorder).await?,
        Occasion::Submission => finish_submission(parts, &examined).await?,
        Occasion::TurnEnd { covers_everything } => {
            goals.judge_round(recorder, &examined).await?;
            if let Some(fault) = examined.results.fault() {
                goals.end_round();
                report_fault(parts, &examined, &fault).await;
            } else if !covers_everything && goals.needs_whole_verdict(recorder.run(), &surroundings.settings().goals) {
                goals.remember(examined);
                verify_turn(parts, true).await?;
            } else {
                let is_done = recorder.run().is_goal_met() && goals.ends_agents_work();
                if !(is_done && proving::start_if_quick(parts, &examined).await?) {
                    parts.goals.finish_round(&mut parts.recorder, &examined, &parts.surroundings.settings().goals);
                }
                parts.goals.remember(examined);
            }
        }
    }
    Ok(())
}

async fn finish_baseline(Parts { recorder, goals, .. }: &mut Parts, mut examined: Examined) -> Result<()> {
    // No verdict is recorded, or a command that is then mended would count as the agent's gain.
    if let Some(problem) = examined.results.diagnose(&recorder.run().assignment).filter(|it| goals.is_news(it)) {
        let summary = one_line(&format!("The goal cannot work: {}", problem.cause), 300);
        let step = examined.add_step(recorder, StepStatus::Failed, &summary);
        let remedy = format!("{} Then resume; nothing has been spent. To go on as it is, just resume.", problem.remedy);
        raise_alert(recorder, step, summary, remedy);
        return Ok(());
    }
    let passed_at_start = examined.results.take_passing_items();
    let (items, goal) = (passed_at_start.len(), &recorder.run().assignment.goal);
    let has_commands = !goal.checks.is_empty() || goal.tests.is_some();
    let verdict = Verdict { is_baseline: true, passed_at_start, ..examined.verdict(recorder, &[]).await? };
    recorder.record(GoalChange::Judged(verdict).at(0));
    let fault = examined.results.fault();
    let passing = (items > 0).then(|| format!("{} of the backlog already passing", count(items, "item")));
    let facts = [has_commands.then(|| guidance::tally(recorder.run())), passing, fault.clone()];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    if !facts.is_empty() {
        examined.add_step(recorder, StepStatus::Ok, &format!("At the start: {}", facts.join("; ")));
    }
    if fault.is_none() {
        goals.remember(examined);
    }
    Ok(())
}

async fn finish_submission(parts: &mut Parts, examined: &Examined) -> Result<()> {
    let verdict = examined.verdict(&mut parts.recorder, &[]).await?;
    let (passed, failed) = verdict.items.as_ref().map_or((0, 0), |items| (items.passed.len(), items.failed.len()));
    parts.recorder.record_goal(GoalChange::Judged(verdict));
    if passed > 0 {
        parts.actions.oversight().observe(Observation::Bookkeeping { is_news: true });
    }
    if let Some(fault) = examined.results.fault() {
        report_fault(parts, examined, &fault).await;
        return Ok(());
    }
    let rejected = if failed > 0 { format!(", {failed} rejected") } else { String::new() };
    let summary = format!("Submitted {}{rejected}; {}", count(passed + failed, "item"), guidance::tally(parts.run()));
    examined.add_step(&mut parts.recorder, if failed > 0 { StepStatus::Failed } else { StepStatus::Ok }, &summary);
    // The agent hears only what the journal already holds.
    parts.recorder.flush(Durability::Streamed).await?;
    parts.goals.answer_judged(parts.recorder.run(), parts.surroundings.mode());
    Ok(())
}

/// Ends the agent's turn, if it is in one, and tells any waiting call why.
async fn stop_turn(parts: &mut Parts, why: &str) {
    let Some(session) = parts.session.as_mut().filter(|session| session.is_in_turn()) else { return };
    session.cancel();
    parts.goals.answer_all(&format!("{why}\nThe user has been told. End your turn."));
    halt(parts).await;
    parts.actions.schedule_save();
}

/// Stops the run over a verifier that does not work, which is no failure of the agent's.
async fn report_fault(parts: &mut Parts, examined: &Examined, fault: &str) {
    stop_turn(parts, &format!("Nothing could be verified, through no fault of yours: {fault}")).await;
    let summary = format!("A verifier does not work: {fault}");
    let step = examined.add_step(&mut parts.recorder, StepStatus::Failed, &summary);
    let remedy = format!(
        "Install what it needs, or change the command with `foredeck goal {}`; then resume. Tests are read from {KNOWN_RUNNERS}.",
        parts.run().name()
    );
    raise_alert(&mut parts.recorder, step, one_line(&summary, 300), remedy);
}

/// Stops a run whose protected files have changed. Says whether it may go on.
async fn guard_protected_files(parts: &mut Parts, head: Head) -> Result<bool> {
    let paths = protected_changes(parts.recorder.run(), &mut parts.files, head).await?;
    let Some(first) = paths.first().map(ToString::to_string) else { return Ok(true) };
    // No verifier has started, and whatever is written until the agent has stopped is its own.
    parts.files.end_loan(&mut parts.recorder);
    let names = name_some(&paths, 5);
    stop_turn(parts, &guidance::restore(&paths)).await;

    let history = parts.recorder.hub().history(parts.run());
    let patch = blocking(move || history.patch_of(Span::SinceBase(head.checkpoint), &paths)).await;
    let diff = patch.map_or_else(|problem| problem.cause, |patch| String::from_utf8_lossy(&patch).into_owned());
    let summary = one_line(&format!("Changed a protected file: {names}. Verification has stopped."), 300);
    let step = parts.recorder.add_step(Author::Foredeck, Step::new(StepKind::Verify, StepStatus::Failed, &summary));
    parts.recorder.add_text(step, &cut_middle(&diff, DIFF_IN_FEED));
    let remedy = format!(
        "Roll back, or resume to have the agent undo it. To allow it, run this and then resume: foredeck goal {} --unprotect {}\n{}",
        parts.run().name(),
        shlex::try_quote(&globset::escape(&first)).unwrap_or_default(),
        cut_middle(diff.trim_end(), DIFF_IN_ALERT),
    );
    parts.goals.end_round();
    raise_alert(&mut parts.recorder, step, summary, remedy);
    Ok(false)
}

/// A run that was ready is verified against the new goal; one that is paused stays so.
pub async fn change_goal(parts: &mut Parts, goal: Goal, author: Author, summary: String) -> Result<()> {
    let goal = goal.within(&parts.run().assignment.project).validated()?;
    if goal == parts.run().assignment.goal {
        return Ok(());
    }
    stop_verifying(parts).await?;
    let (is_in_turn, recorder) = (parts.is_in_turn(), &mut parts.recorder);
    let step = recorder.add_step(author, Step::new(StepKind::Decision, StepStatus::Ok, summary));
    recorder.record_goal(GoalChange::Set(goal));
    let terms = guidance::terms(recorder.run(), parts.surroundings.mode());
    recorder.add_text(step, &terms);
    parts.goals.start_afresh();
    if recorder.run().phase == State::Ready {
        recorder.enter(State::Working, None);
    } else if is_in_turn || (recorder.run().conversation.briefed && !recorder.run().phase.is_active()) {
        let terms = if terms.is_empty() { "Nothing is verified any more." } else { &terms };
        recorder.queue(format!("The user changed the goal. {terms}"));
    }
    Ok(())
}
