//! Saving, stopping and waking a run. The other procedures build on these.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::agent::Session;
use super::goals::Occasion;
use super::inbox::Asker;
use super::parts::Parts;
use crate::acp::{AgentEvent, CallStatus, Quirk, Speech, ToolCall, TurnEnd};
use crate::narrate;
use crate::problem::{Problem, Result};
use crate::run::{Event, Permission, PlanStatus, State, StepKind, StepNumber, StepStatus, Usage};
use crate::supervisor::files::{FULL_SCAN, Holder};
use crate::supervisor::waking;
use crate::text::one_line;
use crate::watchdog::Observation;

/// How long a cancel may take while the user waits for it.
const HALT_PATIENCE: Duration = Duration::from_secs(3);

/// Takes a checkpoint now, by a full scan. A run with no workspace has nothing to save.
pub async fn save(parts: &mut Parts) -> Result<()> {
    parts.files.save(&mut parts.recorder, &mut parts.actions, FULL_SCAN).await
}

/// Takes the checkpoint of the steps that have ended, in the middle of a turn.
pub async fn save_steps(Parts { recorder, files, actions, .. }: &mut Parts) -> Result<()> {
    if files.holder().is_some() {
        let scan = files.scan(recorder, actions.full_scan_after(recorder), actions).await?;
        files.record(recorder, actions, &scan);
    }
    Ok(())
}

pub async fn hand_over(parts: &mut Parts, to: Holder) -> Result<()> {
    parts.files.hand_over(&mut parts.recorder, &mut parts.actions, to).await
}

pub fn withdraw(parts: &mut Parts, which: impl Fn(Option<&Asker>) -> bool) {
    let undecided = parts.inbox.withdraw(&mut parts.recorder, which);
    parts.actions.refuse(&mut parts.recorder, &undecided, None);
}

pub fn withdraw_all(parts: &mut Parts) {
    withdraw(parts, |_| true);
}

pub fn note_answer(parts: &mut Parts) {
    if let Some(session) = &mut parts.session {
        session.note_answer(&mut parts.recorder);
    }
}

pub fn explain_refusal(parts: &mut Parts, explanation: String, has_reason: bool) {
    match &mut parts.session {
        Some(session) => session.explain_refusal(&mut parts.recorder, explanation, has_reason),
        None => parts.recorder.queue(explanation),
    }
}

/// Brings a call's step up to date. Housekeeping has none.
pub fn track(
    Parts { recorder, session, actions, inbox, rate_limits, surroundings, boundary, .. }: &mut Parts,
    call: ToolCall,
) -> Option<StepNumber> {
    if let Some(sandbox) = surroundings.sandbox().filter(|_| call.status.has_ended()) {
        let has_failed = call.status == CallStatus::Failed || call.exit_code.is_some_and(|code| code != 0);
        // What a call that went well has only read is no sign of anything.
        if has_failed || narrate::kind(&call.action) == StepKind::Command {
            boundary
                .note_obstacles([sandbox.obstacles_in(&call.output, has_failed), sandbox.new_private_files()].concat());
        }
    }
    match (actions.step_of(&call), session.as_mut()) {
        (Some(step), Some(session))
            if call.status.has_ended() && actions.background().has(step) && session.may_wake() =>
        {
            actions.background_mut().expect_wake()
        }
        (None, Some(session)) => {
            rate_limits.reset();
            session.note_initiative(recorder);
        }
        // It has ended while its approval was open, so the agent did not wait.
        (Some(step), _) if call.status.has_ended() => {
            let steps = inbox
                .withdraw(recorder, |asker| matches!(asker, Some(Asker::Permission { steps, .. }) if *steps == [step]));
            actions.allow(recorder, &steps, &Permission::Unasked);
        }
        _ => {}
    }
    let has_ended = call.status.has_ended();
    let step = actions.track(recorder, call, session.as_ref().and_then(Session::cancelled).is_some());
    if let Some(session) = session.as_mut().filter(|_| has_ended && !actions.is_mid_step()) {
        session.note_steps_ended();
    }
    step
}

/// Takes in an event without answering it. A request that comes here is thereby withdrawn.
pub fn observe(parts: &mut Parts, event: AgentEvent) {
    let Parts { recorder, session: Some(session), actions, .. } = parts else { return };
    match event {
        AgentEvent::Ready(facts) => session.connect(recorder, *facts),
        AgentEvent::Speech(Speech { text, parent, is_thinking, is_new }) => {
            let parent = actions.subagent(recorder, parent.as_deref());
            if is_new {
                recorder.end_speech(parent);
            }
            if !recorder.is_speaking(parent, is_thinking) {
                match text.trim().is_empty() {
                    true => return,
                    // Thinking is no answer: a prompt that is cancelled then may still be forgotten.
                    false if is_thinking => {}
                    false => session.note_initiative(recorder),
                }
            }
            recorder.add_speech(parent, is_thinking, &text);
            if !session.is_in_turn() {
                recorder.end_speech(parent);
            }
        }
        AgentEvent::Call(call) => drop(track(parts, call)),
        AgentEvent::Options(options) => session.adopt_options(recorder, options),
        AgentEvent::Unsupported(note) => drop(recorder.report(StepStatus::Failed, note)),
        AgentEvent::Woke => session.begin_own_turn(),
        AgentEvent::OwnTurnEnded(end) if session.is_in_own_turn() => end_turn(parts, &end),
        AgentEvent::Plan(plan) => {
            let completed = plan.iter().filter(|entry| entry.status == PlanStatus::Completed).count();
            actions.oversight().observe(Observation::Plan { size: plan.len() + completed });
            if plan != recorder.run().plan {
                recorder.record(Event::Planned(plan));
            }
        }
        AgentEvent::Usage(usage) => session.count_usage(recorder, usage),
        AgentEvent::Tokens(tokens) => {
            let usage = recorder.run().usage;
            recorder
                .record(Event::Used(Usage { tokens: Some(usage.tokens.unwrap_or(0).saturating_add(tokens)), ..usage }));
        }
        AgentEvent::Commands(commands) => recorder.change_conversation(|conversation| conversation.commands = commands),
        AgentEvent::Credential(label) => {
            recorder.change_conversation(|conversation| conversation.credential = Some(label))
        }
        AgentEvent::Steered(joined) => session.finish_steering(recorder, joined),
        AgentEvent::TurnEnded(end) => end_turn(parts, &end),
        AgentEvent::Permission(proposals, _) => {
            let steps: Vec<_> = proposals.into_iter().filter_map(|proposal| track(parts, proposal.call)).collect();
            parts.actions.refuse(&mut parts.recorder, &steps, None);
        }
        AgentEvent::Noise(noise) => session.report_noise(recorder, &noise),
        AgentEvent::Typed(text) if session.is_in_turn() => recorder.add_delivered(text, false),
        AgentEvent::Typed(text) => {
            session.hold_typed();
            recorder.post(&format!("You: {}", one_line(&text, 200)), text);
        }
        AgentEvent::OwnTurnEnded(_) | AgentEvent::Questions(..) | AgentEvent::Answered(..) => {}
        AgentEvent::Left | AgentEvent::Ended(_) => {}
    }
}

pub fn end_turn(parts: &mut Parts, end: &TurnEnd) {
    if *end == TurnEnd::Finished {
        parts.session.iter_mut().for_each(Session::note_steps_ended);
        note_answer(parts);
    }
    // A question from `ask_user` outlives the turn: its answer can go as a message.
    withdraw(parts, |asker| matches!(asker, Some(Asker::Permission { .. } | Asker::Plan(_) | Asker::Form { .. })));
    let was_cut_off = *end != TurnEnd::Finished || parts.session.as_ref().and_then(Session::cancelled).is_some();
    parts.actions.close_all(&mut parts.recorder, was_cut_off);
    if let Some(session) = &mut parts.session {
        session.end_turn(&mut parts.recorder);
    }
}

/// The conversation is reloaded when it is next needed.
pub async fn end_agent(parts: &mut Parts) {
    let was_acting = parts.actions.has_open_call();
    end_agent_after(parts, was_acting).await;
}

async fn end_agent_after(parts: &mut Parts, was_acting: bool) {
    end_turn(parts, &TurnEnd::Cancelled);
    let Some(session) = parts.session.take() else { return };
    if was_acting && session.has(Quirk::ReloadRepeatsStep) {
        parts.recorder.change_conversation(|conversation| conversation.session = None);
    }
    if !session.schedule().is_empty() {
        parts.recorder.report(StepStatus::Ok, "The agent was ended, so its scheduled prompts will not wake it");
    }
    session.end().await;
    parts.actions.close_background(&mut parts.recorder);
}

/// Afterwards no verifier or experiment is running, and no `submit` call is left waiting.
pub async fn stop_verifying(
    Parts { recorder, files, goals, prover, actions, surroundings, .. }: &mut Parts,
) -> Result<()> {
    let stopped = goals.interrupt_verification(recorder, files, actions.is_writing()).await;
    let stopped = stopped.and(prover.stop(recorder, files).await);
    goals.release_callers(recorder.run(), surroundings.mode());
    stopped
}

/// An agent that calls tools side by side is not blocked by `submit`, so its verifiers give way.
pub async fn give_way_to_agent(
    Parts { recorder, files, goals, actions, .. }: &mut Parts,
    has_written: bool,
) -> Result<()> {
    if goals.verifying() == Some(Occasion::Submission) {
        goals.interrupt_verification(recorder, files, has_written || actions.is_writing()).await?;
    }
    Ok(())
}

/// Stops the agent's work now. Afterwards nothing that the run started is left to write, but a preview.
pub async fn halt(parts: &mut Parts) {
    if let Some(session) = &mut parts.session {
        session.cancel();
    }
    withdraw_all(parts);
    let stopped =
        stop_verifying(parts).await.and(parts.scripts.stop_setup(&mut parts.recorder, &mut parts.files).await);
    if let Err(problem) = stopped {
        // The loan stays open, so the next checkpoint tries again and reports it.
        tracing::warn!("a script's output was not set aside: {}", problem.cause);
    }
    let (was_acting, deadline) = (parts.actions.has_open_call(), Instant::now() + HALT_PATIENCE);
    while let Some(session) = parts.session.as_mut().filter(|session| session.is_in_turn() || session.is_steering()) {
        match timeout_at(deadline, session.next_event()).await {
            Ok(Some(AgentEvent::Ended(_) | AgentEvent::Left) | None) | Err(_) => break,
            Ok(Some(event)) => observe(parts, event),
        }
    }
    // Work in the background need not have a process, and would wake the agent.
    let has_background = parts.actions.background().holds_run();
    if let Some(session) = &mut parts.session
        && (!session.make_quiet().await || has_background)
    {
        tracing::info!("ending the agent, because it or something that it started has not stopped");
        let was_acting = was_acting || parts.actions.has_open_call();
        end_agent_after(parts, was_acting).await;
    }
}

pub async fn fail(parts: &mut Parts, problem: Problem) {
    end_agent(parts).await;
    report_failure(parts, problem);
}

pub fn report_failure(parts: &mut Parts, problem: Problem) {
    withdraw_all(parts);
    parts.recorder.fail(problem);
}

/// Pauses the run because going on could lose work.
pub async fn hold(parts: &mut Parts, problem: Problem) {
    halt(parts).await;
    parts.actions.cancel_save();
    let phase = parts.run().phase;
    parts.recorder.enter(if phase.is_active() { State::Paused } else { phase }, Some(problem));
}

/// Stops the run with its work saved, until the user has looked.
pub async fn raise_alert(parts: &mut Parts, summary: String, remedy: &str) -> Result<()> {
    halt(parts).await;
    parts.recorder.enter(State::Paused, None);
    parts.actions.oversight().forget_unasked();
    let saved = save(parts).await;
    waking::hold_with_alert(&mut parts.recorder, summary, remedy);
    saved
}

pub async fn hold_for_budget(parts: &mut Parts, budget: &str) -> Result<()> {
    let remedy = format!(
        "Its work is kept: `foredeck diff {}` shows it. Resume the run or send it a message to grant the same budget again.",
        parts.run().name()
    );
    raise_alert(parts, format!("Spent its budget of {budget}"), &remedy).await
}

/// A person has told the run to go on, so what it has done in vain so far is not held against it.
pub fn start_afresh(parts: &mut Parts) {
    parts.actions.oversight().observe_messages(&mut parts.recorder);
    parts.actions.oversight().observe(Observation::UserMessage);
    parts.goals.start_afresh();
}

pub fn wake(parts: &mut Parts) {
    withdraw(parts, |asker| matches!(asker, Some(Asker::Plan(_))));
    parts.pause_after_command = None;
    start_afresh(parts);
    waking::wake(&mut parts.recorder, parts.session.is_some());
}

/// Makes a freed workspace again.
pub async fn remake_workspace(Parts { recorder, files, surroundings, .. }: &mut Parts) -> Result<()> {
    if recorder.run().is_freed {
        surroundings.close_sandbox();
        files.remake(recorder, surroundings.files_to_copy(recorder.run())).await?;
    }
    Ok(())
}
