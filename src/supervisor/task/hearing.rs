//! Dealing with what the agent sends.

use super::approvals::ask_permission;
use super::control::{end_agent, end_turn, fail, give_way_to_agent, note_answer, observe, save};
use super::parts::Parts;
use crate::acp::{AgentEvent, TurnEnd};
use crate::problem::{Problem, Result};

const EVENTS_PER_BATCH: usize = 512;

/// Deals with this event and those that wait behind it. No event means that the driver is gone.
pub async fn hear_all(parts: &mut Parts, first: Option<AgentEvent>) -> Result<()> {
    parts.actions.oversight().note_activity();
    let waiting_event = |parts: &mut Parts| parts.session.as_mut()?.waiting_event();
    let mut event = first.unwrap_or_else(|| AgentEvent::Ended(Problem::internal("the agent's driver ended")));
    for _ in 0..EVENTS_PER_BATCH {
        // Only text is looked past, since hearing anything else may end the agent, and what waits with it.
        if let AgentEvent::Text(text) = &mut event {
            match waiting_event(parts) {
                Some(AgentEvent::Text(more)) => text.push_str(&more),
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
        AgentEvent::Permission(proposals, _) => proposals.iter().any(|it| !it.call.is_housekeeping),
        event => has_written || matches!(event, AgentEvent::TurnEnded(_) | AgentEvent::Ended(_)),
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
            parts.inbox.ask_form(&mut parts.recorder, form, reply);
        }
        AgentEvent::TurnEnded(end) => {
            let end = session.fail_if_always_dropped(parts.recorder.run(), end);
            finish_turn(parts, end).await;
            save(parts).await?;
        }
        AgentEvent::Ended(problem) if is_active && !session.is_between_turns() => {
            fail(parts, problem).await;
            save(parts).await?;
        }
        AgentEvent::Ended(_) => end_agent(parts).await,
        event => observe(parts, event),
    }
    Ok(())
}

async fn finish_turn(parts: &mut Parts, end: TurnEnd) {
    end_turn(parts, &end);
    match end {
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
}
