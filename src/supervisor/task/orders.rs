//! Telling a run to go on or to stop.

use super::control::{halt, save, wake};
use super::messages::tell_subagents;
use super::parts::Parts;
use super::settings::run_own_command;
use crate::problem::{Problem, Result};
use crate::run::{Run, State, slash_command};
use crate::supervisor::files::WATCHER;
use crate::supervisor::prompts;
use crate::supervisor::recorder::Recorder;
use crate::supervisor::waking::attached;
use crate::text::one_line;

/// Puts the user's words in the feed and the outbox.
pub fn post(recorder: &mut Recorder, text: String) {
    match recorder.run().awaits_task() {
        true => recorder.add_delivered(text, true),
        false => recorder.post(&format!("You: {}", one_line(&text, 200)), text),
    }
}

/// An edit by hand comes before whatever the user does next with a stopped run.
pub async fn save_edits(parts: &mut Parts) -> Result<()> {
    if parts.run().phase.is_active() {
        Ok(())
    } else {
        parts.files.save(&mut parts.recorder, &mut parts.actions, WATCHER).await
    }
}

pub async fn say(parts: &mut Parts, text: String, now: bool) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Problem::usage("the message is empty", "Say what the agent should do differently."));
    }
    if parts.run().conversation.is_attached && slash_command(&text).is_some() {
        return Err(attached(parts.run(), "Type the command there."));
    }
    if run_own_command(parts, &text).await? {
        return Ok(());
    }
    if now && parts.run().phase.is_active() {
        halt(parts).await;
    }
    save_edits(parts).await?;
    let run = parts.run();
    let is_command = run.conversation.is_command(&text);
    // Compacting, say, is no reason to take a task that was stopped halfway for done.
    let stays_paused = is_command && matches!(run.phase, State::Paused | State::Interrupted | State::Failed);
    if !is_command {
        tell_subagents(parts, &text);
    }
    post(&mut parts.recorder, text);
    wake(parts);
    parts.pause_after_command = parts.run().head.map(|head| head.files).filter(|_| stays_paused);
    Ok(())
}

pub fn has_nothing_to_resume(run: &Run) -> bool {
    run.phase == State::Accepted
        || run.awaits_task()
        || run.is_spent_shard()
        || (run.phase == State::Ready && run.is_goal_met())
}

pub async fn resume(parts: &mut Parts) -> Result<()> {
    save_edits(parts).await?;
    let (run, name) = (parts.run(), parts.run().name());
    if let Some(id) = run.requests.iter().find(|request| request.plan().is_some()).map(|request| request.id) {
        let remedy = format!("Use `foredeck approve {id}`, or `foredeck deny {id} --reason TEXT` to send it back.");
        return Err(Problem::new(format!("{name} waits for you to approve its plan"), remedy));
    }
    if has_nothing_to_resume(run) {
        return Err(Problem::new(
            format!("{name} is {}, so there is nothing to resume", run.phase),
            format!("Give it more to do with `foredeck say {name} TEXT`."),
        ));
    }
    // A run that was ready has had its files changed since its verdict, and only needs verifying again.
    let has_not_begun = run.awaits_parents() || (run.assignment.is_group && !run.conversation.briefed);
    let has_stopped_midway = !run.phase.is_active() && run.phase != State::Ready && !has_not_begun;
    if has_stopped_midway && run.outbox.iter().all(|note| note.step.is_none() && note.text != prompts::CONTINUE) {
        parts.recorder.queue(prompts::CONTINUE.to_owned());
    }
    if !parts.is_in_turn() {
        parts.actions.background_mut().stop_waiting(&mut parts.recorder, "you resumed the run");
    }
    wake(parts);
    Ok(())
}

pub async fn pause(parts: &mut Parts) -> Result<()> {
    if parts.run().phase == State::Accepted {
        return Err(Problem::new(
            format!("{} is accepted, and not working", parts.run().name()),
            "There is nothing to pause.",
        ));
    }
    halt(parts).await;
    parts.recorder.enter(State::Paused, None);
    save(parts).await
}
