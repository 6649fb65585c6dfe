//! Telling a run to go on, to stop, or to use another model.

use std::time::Duration;

use super::control::{halt, save, wake};
use super::parts::Parts;
use crate::acp::{Quirk, find_model};
use crate::problem::{Problem, Result};
use crate::run::{Author, Run, State, Step, StepKind, StepStatus};
use crate::supervisor::files::WATCHER;
use crate::supervisor::prompts;
use crate::supervisor::recorder::Recorder;
use crate::text::one_line;

const MODEL_PATIENCE: Duration = Duration::from_secs(10);

/// Puts the user's words in the feed and the outbox.
pub fn post(recorder: &mut Recorder, text: String) {
    recorder.post(&format!("You: {}", one_line(&text, 200)), text);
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
    if now && parts.run().phase.is_active() {
        halt(parts).await;
    }
    save_edits(parts).await?;
    post(&mut parts.recorder, text);
    wake(parts);
    Ok(())
}

pub fn has_nothing_to_resume(run: &Run) -> bool {
    run.phase == State::Accepted || (run.phase == State::Ready && run.is_goal_met())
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
    let has_stopped_midway = !run.phase.is_active() && run.phase != State::Ready;
    if has_stopped_midway && run.outbox.iter().all(|note| note.step.is_none() && note.text != prompts::CONTINUE) {
        parts.recorder.queue(prompts::CONTINUE.to_owned());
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

pub async fn choose_model(Parts { recorder, session, surroundings, .. }: &mut Parts, wanted: &str) -> Result<()> {
    let (run, conversation) = (recorder.run(), &recorder.run().conversation);
    let model = match session {
        Some(session) if session.facts().is_some() => {
            let silent =
                || Problem::new("the agent did not confirm the change of model", "Pause the run, then try again.");
            let chosen = tokio::time::timeout(MODEL_PATIENCE, session.choose_model(wanted)).await;
            chosen.ok().and_then(Result::ok).ok_or_else(silent)??
        }
        Some(_) => return Err(Problem::new("the agent is still starting", "Try again in a moment.")),
        // If it never got as far as listing its models, the next launch checks this one.
        None if conversation.session.is_none() && conversation.models.is_empty() => wanted.to_owned(),
        None if surroundings.profile(run)?.has(Quirk::TakesAnyModel) => wanted.to_owned(),
        None => find_model(&run.assignment.agent, &conversation.models, wanted)?,
    };
    recorder
        .add_step(Author::User, Step::new(StepKind::Decision, StepStatus::Ok, format!("You chose the model {model}")));
    recorder.change_conversation(|conversation| (conversation.model, conversation.model_chosen) = (Some(model), true));
    Ok(())
}
