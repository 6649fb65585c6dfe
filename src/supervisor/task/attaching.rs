//! Handing a run to the agent's own interface and taking it back, and what the user does there meanwhile.

use super::agent::Session;
use super::attachment::Attachment;
use super::control::{end_agent, halt, remake_workspace, save, wake};
use super::decisions::decide;
use super::inbox::close_question;
use super::messages::tell_subagents;
use super::orders::{post, save_edits};
use super::parts::Parts;
use crate::acp::DialogId;
use crate::problem::{Problem, Result};
use crate::run::{Author, Decision, Event, State, Step, StepKind, StepStatus};
use crate::supervisor::job::Terminal;
use crate::supervisor::prompts;
use crate::supervisor::waking::refuse_if_discarded;
use crate::text::one_line;

pub async fn attach(parts: &mut Parts, terminal: Terminal) -> Result<()> {
    let (run, name) = (parts.run(), parts.run().name());
    refuse_if_discarded(run)?;
    if parts.attachment.is_some() {
        return Err(Problem::new(format!("{name} is attached in another terminal"), "Leave it there first."));
    }
    if run.assignment.is_reviewer || (run.head.is_none() && !run.phase.is_active()) {
        return Err(Problem::new(
            format!("{name} has no workspace of its own to work in"),
            format!("See `foredeck show {name}`."),
        ));
    }
    parts.surroundings.reload_settings()?;
    let (run, adapters) = (parts.run(), parts.recorder.hub().folders.adapters());
    let profile = parts.surroundings.profile(run)?;
    profile.locate_native(parts.surroundings.newest_environment()?, &run.assignment.project, &adapters)?;
    parts.files.free_if_gone(&mut parts.recorder).await?;
    remake_workspace(parts).await?;
    if parts.run().head.is_some() {
        save_edits(parts).await?;
        let summary = format!("You attached to {}'s own interface", profile.title);
        parts.recorder.add_step(Author::User, Step::new(StepKind::Decision, StepStatus::Ok, summary));
    }
    if parts.run().assignment.budget.cost.is_some() {
        parts
            .recorder
            .report(StepStatus::Failed, "Its own interface reports no cost, so the budget holds only once you leave");
    }
    parts.attachment = Some(Attachment::new(terminal));
    parts.recorder.change_conversation(|conversation| conversation.is_attached = true);
    if parts.is_in_turn() || parts.actions.background().holds_run() {
        // An agent that waits for the user would never reach its next step.
        if parts.inbox.blocks_agent() && !parts.actions.may_be_writing() {
            halt(parts).await;
        }
        parts.session.iter_mut().for_each(Session::cancel_at_next_step);
        parts.recorder.queue(prompts::MOVED.to_owned());
    }
    Ok(())
}

/// `reason` is absent if the user has left.
pub async fn detach(parts: &mut Parts, reason: Option<Problem>) -> Result<()> {
    let Some(attachment) = parts.attachment.take() else { return Ok(()) };
    let was_working = parts.is_in_turn() || parts.actions.background().holds_run();
    if parts.is_in_interface() {
        end_agent(parts).await;
        if was_working && parts.run().phase.is_active() {
            parts.recorder.queue(prompts::MOVED.to_owned());
        }
    }
    parts.recorder.change_conversation(|conversation| conversation.is_attached = false);
    let saved = if parts.is_in_turn() { Ok(()) } else { save(parts).await };
    let (author, status, summary) = match &reason {
        None => (Author::User, StepStatus::Ok, "You left the agent's own interface".to_owned()),
        Some(problem) => {
            (Author::Foredeck, StepStatus::Failed, format!("The agent's own interface has ended: {}", problem.cause))
        }
    };
    parts.recorder.add_step(author, Step::new(StepKind::Decision, status, one_line(&summary, 200)));
    parts.farewell = Some((attachment, reason));
    saved
}

/// Between turns, the words wait in the interface until the run is ready for a prompt.
pub async fn hear_typed(parts: &mut Parts, text: String) -> Result<()> {
    if parts.is_in_turn() {
        tell_subagents(parts, &text);
        parts.recorder.add_delivered(text, false);
        return Ok(());
    }
    parts.session.iter_mut().for_each(Session::hold_typed);
    save_edits(parts).await?;
    post(&mut parts.recorder, text);
    wake(parts);
    Ok(())
}

pub async fn hear_answer(parts: &mut Parts, dialog: DialogId, decision: Decision) -> Result<()> {
    let Some(request) = parts.inbox.request_of(dialog).and_then(|id| parts.run().request(id)).cloned() else {
        return Ok(());
    };
    // The interface has told the agent of these answers in its own words.
    if request.question().is_none() && (request.plan().is_none() || decision == Decision::Approve) {
        return decide(parts, request.id, decision).await;
    }
    let (status, answer) = match &decision {
        Decision::Answer { text } => (StepStatus::Ok, text.as_str()),
        Decision::Approve => (StepStatus::Ok, "answered in the terminal"),
        Decision::Deny { .. } => (StepStatus::Denied, "declined"),
    };
    match request.question() {
        Some(_) => close_question(&mut parts.recorder, &request, status, answer),
        None => {
            _ = parts.recorder.add_step(Author::User, Step::new(StepKind::Decision, status, "You sent the plan back"))
        }
    }
    parts.recorder.record(Event::Closed { request: request.id, decision: Some(decision) });
    parts.inbox.take_asker(request.id);
    Ok(())
}

/// When the run has done all that it can for now: tells the terminal what it waits for.
pub fn rest(parts: &mut Parts) {
    let Parts { recorder, attachment: Some(attachment), session, inbox, actions, goals, .. } = parts else { return };
    let run = recorder.run();
    // The agent's own dialog has no place for a warning.
    attachment.show_request(run.requests.iter().find(|it| !inbox.is_in_dialog(it.id) || it.warning().is_some()));
    let Some(session) = session.as_mut().filter(|session| session.is_in_interface()) else {
        return attachment.show_waiting(run.now());
    };
    let is_waiting = goals.verifying().is_none() && (actions.background().holds_run() || !run.requests.is_empty());
    if !run.phase.is_active() || is_waiting {
        let remark = match (run.state(), run.progress().verdict()) {
            (State::Ready, Some(verdict)) => format!("Foredeck: {verdict}"),
            (State::Waiting | State::Failed, _) => format!("Foredeck: {}", run.now()),
            _ => String::new(),
        };
        session.rest(crate::text::printable(&remark));
    }
}
