//! Taking a run as far as it can go without waiting for anything.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::agent::{Actions, Session};
use super::control::{end_agent, hand_over, hold_for_budget, raise_alert, remake_workspace, save, stop_verifying};
use super::next::{AgentState, CANCEL_PATIENCE, ExperimentState, Move, SetupState, Situation, next_move};
use super::parts::Parts;
use super::scripts::due_setup;
use super::{attaching, confinement, crossings, launch, messages, parents, planning, proving, spare, verifying};
use crate::fault;
use crate::policy::Rules;
use crate::problem::Result;
use crate::process::{Launcher, now};
use crate::run::{Author, ScriptKind, State, Step, StepKind, StepStatus};
use crate::supervisor::files::{Holder, WATCHER};
use crate::supervisor::hub::Slot;
use crate::text::one_line;
use crate::watchdog::{Pattern, Response, Symptom};
use crate::workspace::Effort;

const SILENCE_CHECK: Duration = Duration::from_secs(30);
/// A clock that sleeps with the laptop is no guide, so a limit's end is looked for at least this often.
const THROTTLE_CHECK: Duration = Duration::from_secs(60);

/// An error means that the run's files could not be saved.
pub async fn advance(parts: &mut Parts, has_idled: bool, effort: &Arc<Effort>) -> Result<()> {
    if parts.run().phase.is_active() && parts.run().assignment.host.is_none() {
        remake_workspace(parts).await?;
    }
    verifying::serve_submissions(parts).await?;
    if parts.goals.verifying().is_some() || parts.scripts.is_setting_up() || parts.prover.is_running() {
        parts.actions.cancel_save();
    } else if parts.session.as_ref().is_some_and(Session::can_steer) {
        parts.goals.point_out_habit(&mut parts.recorder, parts.surroundings.mode());
    }
    if let Some(session) = parts.session.as_ref().filter(|session| !session.is_in_turn()) {
        let patience = Duration::from_secs(parts.surroundings.settings().background_minutes.min(1 << 20) * 60);
        parts.actions.review_background(&mut parts.recorder, patience, || session.processes());
    }
    save_if_due(parts).await?;
    crossings::review(parts);
    oversee(parts).await?;
    // Once the step is over, so that a skill never comes between an action and its approval.
    let (touched, is_in_turn) = (parts.actions.take_touched(), parts.is_in_turn());
    if is_in_turn && !touched.is_empty() {
        parts.skills.queue_for_paths(&mut parts.recorder, &touched);
    }
    parts.inbox.release_slow_questions(is_in_turn);
    settle_custody(parts).await?;

    let mut last = Move::Wait;
    loop {
        let (next, reason) = next_move(parts.run(), &situation(parts, has_idled), now());
        // A move that is called for twice has done what it can for now.
        if next == Move::Wait || next == last {
            crossings::rest(parts);
            return settle_custody(parts).await;
        }
        tracing::debug!("{next:?}, because {reason}");
        let was_attached = parts.attachment.is_some();
        make_move(parts, next, effort).await?;
        // The agent may still start over ACP, after its own interface could not.
        last = if was_attached && parts.attachment.is_none() { Move::Wait } else { next };
    }
}

fn situation(parts: &Parts, has_idled: bool) -> Situation {
    let agent = match &parts.session {
        None => AgentState::Absent,
        Some(session) if session.is_in_turn() => {
            session.cancelled().map_or(AgentState::InTurn, |at| AgentState::Cancelling(at.elapsed()))
        }
        Some(session) if session.is_ready_for_prompt() => AgentState::Ready,
        Some(_) => AgentState::Busy,
    };
    let wants_preview = parts.scripts.wants_preview();
    // The project's settings are read only when the answer can matter.
    let may_set_up = !parts.is_in_turn() && (parts.run().phase.is_active() || wants_preview || parts.prover.is_busy());
    let setup = match parts.scripts.is_setting_up() {
        true => SetupState::Running,
        false if may_set_up && !due_setup(parts.run(), &parts.surroundings).is_empty() => SetupState::Due,
        false => SetupState::NotNeeded,
    };
    Situation {
        agent,
        has_slot: parts.slot.as_ref().is_some_and(Slot::is_granted),
        setup,
        verifying: parts.goals.verifying(),
        experiments: match (parts.prover.is_busy(), parts.prover.is_running()) {
            (_, true) => ExperimentState::Running,
            (true, false) => ExperimentState::Due,
            (false, false) => ExperimentState::Absent,
        },
        wants_preview,
        has_idled,
        has_background: parts.actions.background().holds_run(),
        needs_restart: parts.session.as_ref().is_some_and(|session| session.needs_restart(parts.run())),
    }
}

async fn make_move(parts: &mut Parts, next: Move, effort: &Arc<Effort>) -> Result<()> {
    // Not sooner, so that it does not hold up the first verdict.
    let begins_work = next == Move::Prompt || (next == Move::Launch && parts.attachment.is_some());
    if begins_work
        && parts.scripts.take_wish_for_spare()
        && let Err(problem) = spare::begin(parts).await
    {
        tracing::warn!("no spare workspace is made: {}", problem.cause);
    }
    match next {
        Move::EndAgent => {
            let was_in_turn = parts.is_in_turn();
            end_agent(parts).await;
            if was_in_turn {
                save(parts).await?;
            }
        }
        Move::AwaitParents | Move::MakeWorkspace => {
            let made = match next {
                Move::AwaitParents => parents::start_if_due(parts, Arc::clone(effort)).await,
                _ => launch::make_workspace(parts, Arc::clone(effort)).await,
            };
            stop_unless_made(parts, made, effort).await?;
        }
        Move::TakeSlot => {
            let is_granted = launch::take_slot(parts);
            confinement::settle(parts).await;
            if !is_granted && parts.run().head.is_none() {
                let saved = parts
                    .files
                    .take_snapshot(
                        &parts.recorder,
                        parts.surroundings.files_to_copy(parts.recorder.run()),
                        Arc::clone(effort),
                    )
                    .await;
                stop_unless_made(parts, saved, effort).await?;
            }
        }
        Move::SetUp => {
            let commands = due_setup(parts.run(), &parts.surroundings);
            let launcher = lend(parts, ScriptKind::Setup).await?;
            parts.scripts.start_setup(&mut parts.recorder, launcher, commands);
        }
        Move::StartPreview => {
            let launcher = match parts.run().phase.is_active() {
                true => {
                    parts.surroundings.script_launcher(parts.recorder.run(), parts.files.share(ScriptKind::Preview))
                }
                false => lend(parts, ScriptKind::Preview).await,
            };
            let launcher = launcher.inspect_err(|_| parts.scripts.forget_wanted_preview(&mut parts.recorder))?;
            parts.scripts.start_preview(&mut parts.recorder, launcher);
        }
        Move::TakeBaseline => verifying::take_baseline(parts).await?,
        Move::RecountTests => verifying::recount_tests(parts).await?,
        Move::Experiment => proving::make_experiment(parts).await?,
        Move::StopVerifying => stop_verifying(parts).await?,
        Move::Launch => match launch::launch(parts).await {
            Err(problem) if parts.attachment.is_some() => attaching::detach(parts, Some(problem)).await?,
            Err(problem) => parts.recorder.enter(State::Failed, Some(problem)),
            Ok(()) => {}
        },
        Move::AwaitTask => parts.recorder.enter(State::Paused, None),
        Move::Redirect => messages::redirect(parts),
        Move::Prompt => messages::prompt(parts).await?,
        Move::PresentPlan => planning::present_plan(parts).await?,
        Move::Conclude => {
            fault::point("concluding");
            // What ended in the background may have written since the last checkpoint.
            if parts.actions.save_deadline().is_some() {
                save(parts).await?;
            }
            match parts.pause_after_command.take().zip(parts.run().head) {
                Some((files, head)) if files == head.files => {
                    parts.goals.end_round();
                    parts.recorder.enter(State::Paused, None);
                }
                _ => verifying::conclude(parts).await?,
            }
        }
        Move::Wait => {}
    }
    Ok(())
}

async fn stop_unless_made(parts: &mut Parts, made: Result<()>, effort: &Effort) -> Result<()> {
    let Err(problem) = made else { return Ok(()) };
    let failure = Some(problem).filter(|_| !effort.is_cancelled());
    parts.recorder.enter(if failure.is_some() { State::Failed } else { State::Paused }, failure.clone());
    attaching::detach(parts, failure).await
}

async fn lend(
    Parts { recorder, files, actions, surroundings, scripts, .. }: &mut Parts,
    to: ScriptKind,
) -> Result<Launcher> {
    let launcher = match files.lend(recorder, actions, to).await {
        Ok((lease, _)) => surroundings.script_launcher(recorder.run(), lease).inspect_err(|_| files.end_loan(recorder)),
        Err(problem) => Err(problem),
    };
    // Or a stopped run would try the same move, and fail, after every event.
    launcher.inspect_err(|_| scripts.forget_wanted_preview(recorder))
}

/// Gives the files to whoever can be writing them now. While the agent is not, that is the user, or else a preview.
async fn settle_custody(parts: &mut Parts) -> Result<()> {
    // After a failed checkpoint the run is held, and the next command tries again.
    if parts.files.holder().is_none()
        || !parts.files.exist()
        || (parts.run().problem.is_some() && !parts.run().unsaved.is_empty())
    {
        return Ok(());
    }
    let is_active = parts.run().phase.is_active();
    // In its own interface, an answer there lets the agent write before the run hears of it.
    let is_blocked = parts.inbox.blocks_agent() && !parts.is_in_interface();
    let is_working = parts.actions.background().holds_run()
        || (parts.is_in_turn() && (!is_blocked || parts.actions.may_be_writing()));
    let has_strays = |parts: &Parts| is_active && parts.session.as_ref().is_some_and(Session::has_strays);
    match parts.files.holder() {
        Some(Holder::User) if is_working => hand_over(parts, Holder::Agent).await?,
        Some(Holder::Agent) if !is_working && !has_strays(parts) => hand_over(parts, Holder::User).await?,
        _ => {}
    }
    if !is_active && parts.scripts.claims_workspace() && !parts.prover.is_busy() {
        // The preview is running already, so its lease launches nothing.
        let _ = parts.files.lend(&mut parts.recorder, &mut parts.actions, ScriptKind::Preview).await?;
    }
    Ok(())
}

async fn save_if_due(Parts { recorder, files, actions, session, .. }: &mut Parts) -> Result<()> {
    if actions.save_deadline().is_none_or(|due| due > Instant::now()) {
        return Ok(());
    }
    if files.holder().is_none() {
        return files.save(recorder, actions, WATCHER).await.map(|()| actions.cancel_save());
    }
    let can_wait = actions.can_postpone_save();
    let is_busy = |actions: &Actions| {
        can_wait && (actions.may_be_writing() || session.as_ref().is_some_and(Session::has_waiting_events))
    };
    if !is_busy(actions) {
        let scan = files.scan(recorder, actions.full_scan_after(recorder), actions).await?;
        if !is_busy(actions) {
            files.record(recorder, actions, &scan);
            return Ok(());
        }
    }
    actions.postpone_save();
    Ok(())
}

/// Nudges or holds a run that has broken a rule unasked, spent its budget, or stopped getting anywhere.
async fn oversee(parts: &mut Parts) -> Result<()> {
    let (is_in_turn, is_mid_step) = (parts.is_in_turn(), parts.actions.is_mid_step());
    let Parts { recorder, actions, surroundings, goals, .. } = parts;
    let oversight = actions.oversight();
    oversight.observe_messages(recorder);
    let run = recorder.run();
    let read_rules = |last_good: Option<Rules>| {
        surroundings.rules(run).ok().or(last_good).unwrap_or_else(|| surroundings.settings().rules.clone())
    };
    if let Some((step, rule)) = oversight.broken_rule(run.assignment.approve, read_rules) {
        let remedy =
            "The agent did not ask first, so it could not be stopped. See what it did; a rollback restores files only.";
        return raise_alert(parts, format!("Step {step} ran unasked, and the rule `{rule}` denies it"), remedy).await;
    }
    if !run.phase.is_active() {
        oversight.forget_symptom();
        return Ok(());
    }
    // A turn that has ended may still be verified; the budget only stops further work.
    let would_work = is_in_turn || run.outbox.iter().any(|note| !note.can_wait);
    if let Some(budget) = run.spent_budget(now()).filter(|_| would_work) {
        return hold_for_budget(parts, &budget).await;
    }
    match oversight.take_symptom(!is_in_turn || is_mid_step || goals.verifying().is_some() || !run.requests.is_empty())
    {
        Some(Symptom { summary, advice, response: Response::Nudge, .. }) => {
            let summary = one_line(&format!("Nudged the agent: {summary}"), 160);
            let step = recorder.add_step(Author::Foredeck, Step::new(StepKind::Decision, StepStatus::Ok, summary));
            recorder.add_text(step, &advice);
            recorder.queue(advice);
        }
        // A nudge that has not reached the agent yet cannot have been ignored.
        Some(Symptom { pattern, .. }) if pattern != Pattern::Silence && !run.outbox.is_empty() => {}
        Some(Symptom { summary, .. }) => {
            raise_alert(parts, summary, "A nudge did not help. Redirect it, roll back, or let it carry on.").await?
        }
        None => {}
    }
    Ok(())
}

/// When time alone will next call for something.
pub fn next_deadline(parts: &mut Parts) -> Option<Instant> {
    let (run, is_at_work) = (parts.recorder.run(), parts.run().state() == State::Working);
    let budget = run.time_left(now()).filter(|_| is_at_work).map(|left| Duration::from_millis(left.min(1 << 40)));
    let throttle =
        run.throttle.as_ref().and_then(|throttle| throttle.retry.checked_sub(now())).filter(|&left| left > 0);
    let throttle = throttle.map(|left| Duration::from_millis(left).min(THROTTLE_CHECK));
    let waits =
        [budget, throttle, is_at_work.then_some(SILENCE_CHECK)].map(|wait| wait.map(|wait| Instant::now() + wait));
    let cancel = parts.session.as_ref().and_then(Session::cancelled).map(|at| at + CANCEL_PATIENCE);
    let own = [
        cancel,
        parts.inbox.deadline(),
        parts.goals.deadline(),
        parts.actions.save_deadline(),
        parts.actions.background().deadline(),
        parts.actions.oversight().deadline(),
    ];
    waits.into_iter().chain(own).flatten().min()
}
