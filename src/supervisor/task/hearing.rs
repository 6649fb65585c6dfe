//! Dealing with what the agent sends.

use super::agent::Session;
use super::approvals::ask_permission;
use super::attaching::{detach, hear_answer, hear_typed};
use super::control::{
    end_agent, end_turn, fail, give_way_to_agent, halt, hand_over, hold_for_budget, note_answer, observe,
    report_failure, save, stop_verifying, wake,
};
use super::parts::Parts;
use crate::acp::{AgentEvent, TurnEnd};
use crate::problem::{Problem, Result};
use crate::run::{Author, State, Step, StepKind, StepStatus};
use crate::supervisor::files::Holder;
use crate::watchdog::Observation;

const EVENTS_PER_BATCH: usize = 512;

/// Deals with this event and those that wait behind it. No event means that the driver is gone.
pub async fn hear_all(parts: &mut Parts, first: Option<AgentEvent>) -> Result<()> {
    parts.actions.oversight().note_activity();
    let waiting_event = |parts: &mut Parts| parts.session.as_mut()?.waiting_event();
    let mut event = first.unwrap_or_else(|| AgentEvent::Ended(Problem::internal("the agent's driver ended")));
    for _ in 0..EVENTS_PER_BATCH {
        // Only text is looked past, since hearing anything else may end the agent, and what waits with it.
        if let AgentEvent::Speech(speech) = &mut event {
            match waiting_event(parts) {
                Some(AgentEvent::Speech(more))
                    if (&more.parent, more.is_thinking) == (&speech.parent, speech.is_thinking) && !more.is_new =>
                {
                    speech.text.push_str(&more.text)
                }
                Some(next) => observe(parts, std::mem::replace(&mut event, next)),
                None => break,
            }
            continue;
        }
        hear(parts, event).await?;
        let Some(next) = waiting_event(parts) else { return Ok(()) };
        event = next;
    }
    hear(parts, event).await
}

async fn hear(parts: &mut Parts, event: AgentEvent) -> Result<()> {
    let has_written = matches!(&event, AgentEvent::Call(call) if parts.actions.note_progress(call));
    let needs_files = match &event {
        AgentEvent::Permission(proposals, _) => {
            proposals.iter().any(|it| !it.call.is_housekeeping || it.plan.is_some())
        }
        event => {
            has_written
                || matches!(event, AgentEvent::TurnEnded(_) | AgentEvent::OwnTurnEnded(_) | AgentEvent::Ended(_))
        }
    };
    if needs_files {
        give_way_to_agent(parts, has_written).await?;
    }
    let Some(session) = &mut parts.session else { return Ok(()) };
    let is_active = parts.recorder.run().phase.is_active();
    match event {
        AgentEvent::Permission(proposals, reply) => ask_permission(parts, proposals, reply).await?,
        AgentEvent::Questions(form, reply) if is_active && session.cancelled().is_none() => {
            note_answer(parts);
            parts.inbox.ask_form(&mut parts.recorder, form, reply, None);
        }
        AgentEvent::Typed(text) => hear_typed(parts, text).await?,
        AgentEvent::Answered(dialog, decision) => hear_answer(parts, dialog, decision).await?,
        AgentEvent::Left => detach(parts, None).await?,
        AgentEvent::Ended(problem) if session.is_in_interface() => detach(parts, Some(problem)).await?,
        AgentEvent::Woke if !session.is_in_turn() => supervise_own_turn(parts).await?,
        AgentEvent::TurnEnded(end) => {
            let end = session.fail_if_always_dropped(parts.recorder.run(), end);
            finish_turn(parts, end).await?;
        }
        // Otherwise a prompt has overtaken it, and that turn is still to come.
        AgentEvent::OwnTurnEnded(end) if session.is_in_own_turn() => finish_turn(parts, end).await?,
        AgentEvent::Ended(problem)
            if is_active && (!session.is_between_turns() || parts.actions.background().holds_run()) =>
        {
            let problem = parts.surroundings.explain_death(problem);
            fail(parts, problem).await;
            save(parts).await?;
        }
        AgentEvent::Ended(_) => end_agent(parts).await,
        event => observe(parts, event),
    }
    Ok(())
}

/// The agent has begun a turn by itself, as when its background work has ended. A run that was ready works again.
async fn supervise_own_turn(parts: &mut Parts) -> Result<()> {
    // There, the user can begin a turn without a prompt, as by a slash command.
    if parts.is_in_interface() && !parts.run().phase.is_active() && parts.run().phase != State::Ready {
        wake(parts);
        parts.pause_after_command = parts.run().head.map(|head| head.files);
    }
    let phase = parts.run().phase;
    let may_work = phase.is_active() || (phase == State::Ready && !parts.scripts.is_editing());
    observe(parts, AgentEvent::Woke);
    parts.actions.background_mut().note_turn();
    if !may_work {
        parts
            .recorder
            .report(StepStatus::Failed, format!("Stopped the agent, which woke by itself while the run was {phase}"));
        halt(parts).await;
        return save(parts).await;
    }
    stop_verifying(parts).await?;
    parts.actions.oversight().observe_messages(&mut parts.recorder);
    parts.actions.oversight().observe(Observation::Notice);
    if phase != State::Working {
        parts.recorder.enter(State::Working, None);
    }
    hand_over(parts, Holder::Agent).await?;
    parts.goals.begin_round(parts.recorder.run(), parts.surroundings.mode());
    Ok(())
}

async fn finish_turn(parts: &mut Parts, end: TurnEnd) -> Result<()> {
    let is_users_to_mend = parts.is_in_interface() && matches!(end, TurnEnd::Interrupted | TurnEnd::Failed(_));
    parts.session.iter_mut().filter(|_| is_users_to_mend).for_each(Session::forget_unanswered);
    end_turn(parts, &end);
    match end {
        TurnEnd::Failed(problem) if is_users_to_mend => report_failure(parts, problem),
        TurnEnd::Interrupted => {
            parts
                .recorder
                .add_step(Author::User, Step::new(StepKind::Decision, StepStatus::Ok, "You interrupted the agent"));
            parts.recorder.enter(State::Paused, None);
        }
        TurnEnd::BudgetSpent => {
            end_agent(parts).await;
            if parts.run().phase.is_active() {
                let budget =
                    parts.run().assignment.budget.cost.map_or("its own".to_owned(), |cost| format!("${cost:.2}"));
                return hold_for_budget(parts, &budget).await;
            }
        }
        // A fresh process picks up a new login or key.
        TurnEnd::Failed(problem) => fail(parts, problem).await,
        TurnEnd::Limited { said, resets } => {
            end_agent(parts).await;
            if let Err(problem) = parts.rate_limits.wait_out(&mut parts.recorder, &said, resets) {
                fail(parts, problem).await;
            }
        }
        TurnEnd::Finished | TurnEnd::Cancelled => parts.rate_limits.reset(),
    }
    save(parts).await
}
