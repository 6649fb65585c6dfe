//! What a run does when the supervisor exits, and after a crash or a panic.

use super::attaching::detach;
use super::control::{end_agent, halt, save, withdraw_all};
use super::parts::Parts;
use crate::acp::Quirk;
use crate::problem::{Problem, Result};
use crate::run::{Delivery, Event, FeedEntry, Speaker, State, StepStatus};
use crate::supervisor::recorder::Recorder;

const STEPS_SEARCHED: u64 = 200;

pub async fn stop(parts: &mut Parts) -> Result<()> {
    let was_active = parts.run().phase.is_active();
    if was_active {
        halt(parts).await;
        parts.recorder.enter(State::Paused, None);
        parts.recorder.record(Event::ShutDown);
    }
    let stopped = Problem::new("the supervisor was shut down", "Attach again; the conversation is kept.");
    detach(parts, Some(stopped)).await?;
    end_agent(parts).await;
    parts.scripts.stop_preview(&mut parts.recorder, &mut parts.files).await?;
    if was_active { save(parts).await } else { Ok(()) }
}

pub async fn report_loss(parts: &mut Parts) -> Result<()> {
    let step = parts
        .recorder
        .report(StepStatus::Failed, "The journal was damaged, and lost what happened just before this step");
    parts
        .recorder
        .add_text(step, "The workspace's files are untouched. Your last command or decision may need repeating.");
    // A run that was at work is put right by its recovery.
    if parts.run().phase.is_active() || !parts.files.exist() {
        return Ok(());
    }
    parts.actions.adopt_open_steps(&mut parts.recorder);
    save(parts).await
}

pub async fn recover_from_crash(parts: &mut Parts) -> Result<()> {
    let problem = Problem::new(
        "the supervisor stopped while this run was working",
        "Resume the run; its files are as it left them.",
    );
    close_what_was_open(parts, State::Interrupted, problem).await
}

pub async fn recover_from_panic(parts: &mut Parts, message: &str) -> Result<()> {
    let problem = Problem::internal(format!("this run's task panicked: {message}"));
    let step = parts.recorder.report(StepStatus::Failed, crate::text::one_line(&problem.cause, 160));
    parts.recorder.add_text(step, &problem.to_string());
    let remedy =
        "Resume the run; its files are as it left them. Please report this with `foredeck doctor --report`.".to_owned();
    close_what_was_open(parts, State::Failed, Problem { remedy, ..problem }).await
}

/// A run that was at work enters `state`.
async fn close_what_was_open(parts: &mut Parts, state: State, problem: Problem) -> Result<()> {
    let was_active = parts.run().phase.is_active();
    parts.recorder.change_conversation(|conversation| conversation.is_attached = false);
    parts.scripts.forget_wanted_preview(&mut parts.recorder);
    if was_active {
        withdraw_all(parts);
        // First, so that the run stops even if its files cannot be read.
        parts.recorder.enter(state, Some(problem));
        requeue_unanswered(&mut parts.recorder).await?;
        if parts.surroundings.profile(parts.run()).is_ok_and(|profile| profile.has(Quirk::ReloadRepeatsStep)) {
            parts.recorder.change_conversation(|conversation| conversation.session = None);
        }
    }
    parts.actions.adopt_open_steps(&mut parts.recorder);
    parts.files.recover(&mut parts.recorder).await?;
    if was_active { save(parts).await } else { Ok(()) }
}

/// A message counts as delivered once it is sent, but only what the agent does next shows that it arrived.
pub async fn requeue_unanswered(recorder: &mut Recorder) -> Result<()> {
    let last = recorder.run().last_step;
    let newest_first = recorder.feed(last.saturating_sub(STEPS_SEARCHED)..=last).await?.entries.into_values().rev();
    let is_agents = |entry: &FeedEntry| entry.step.is_call || entry.step.speaker == Some(Speaker::Agent);
    let is_lost = |entry: &FeedEntry| {
        entry.step.delivery == Some(Delivery::Delivered)
            && !recorder.run().is_rolled_back(entry.step.number)
            && recorder.run().outbox.iter().all(|note| note.text != entry.text)
    };
    let mut texts: Vec<_> = newest_first.take_while(|it| !is_agents(it)).filter(is_lost).map(|it| it.text).collect();
    texts.reverse();
    if !texts.is_empty() {
        recorder.record(Event::Requeued(texts));
    }
    Ok(())
}
