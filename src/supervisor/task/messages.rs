//! The outbox: how and when what the agent must be told reaches it.

use super::agent::{Skills, attach_images};
use super::control::hand_over;
use super::parts::Parts;
use crate::acp::{Message, Quirk};
use crate::goal::guidance;
use crate::problem::Result;
use crate::run::{Event, Feed, Note, Run, State};
use crate::skills::Library;
use crate::supervisor::delivery::protected_changes;
use crate::supervisor::files::Holder;
use crate::supervisor::prompts;
use crate::supervisor::recorder::Recorder;

/// How much of the feed a fresh conversation is told about.
const DIGEST_STEPS: u64 = 400;

fn texts<'a>(notes: impl IntoIterator<Item = &'a Note>) -> Vec<String> {
    notes.into_iter().map(|note| note.text.clone()).collect()
}

/// The user's own words among what is about to be said.
fn users_words(run: &Run) -> String {
    let task = run.conversation.needs_briefing().then_some(run.assignment.task.as_str());
    let said = run.notes_before_command().iter().filter(|note| note.step.is_some()).map(|note| note.text.as_str());
    task.into_iter().chain(said).collect::<Vec<_>>().join("\n")
}

/// The skills and the images that the user's own words call for, among what is about to be said.
fn extras(
    Parts { recorder, session, skills, surroundings, .. }: &mut Parts,
    is_new_conversation: bool,
) -> (Vec<String>, Message) {
    let run = recorder.run();
    let words = users_words(run);
    let is_command = run.conversation.is_command(&words);
    // Anybody can write an issue, and must not have the user's files sent along.
    let named = if run.assignment.issue.is_some() && is_new_conversation { "" } else { &words };
    let mut called = Vec::new();
    if !words.is_empty() && !is_command {
        let disabled = &surroundings.settings().disabled_skills;
        let library = Library::load(&recorder.hub().folders, &run.assignment.project, surroundings.home(), disabled);
        *skills = Skills::load(
            recorder,
            library,
            session.as_ref().is_some_and(|session| session.has(Quirk::ReadsAgentsFile)),
        );
        called = skills.for_words(recorder, &words, is_new_conversation);
    }
    let takes_images = session.as_ref().and_then(|session| session.facts()).is_some_and(|facts| facts.takes_images);
    (
        called,
        Message { images: attach_images(recorder, named, surroundings.home(), takes_images), ..Message::default() },
    )
}

/// What a new or resumed conversation must know of the goal. It is worked out now rather than
/// queued earlier, since a rollback or an edit in between would have made it untrue.
async fn goal_notes(Parts { recorder, files, surroundings, .. }: &mut Parts, notes: &[String]) -> Result<Vec<String>> {
    let (run, mut said) = (recorder.run(), Vec::new());
    if !run.conversation.briefed {
        said.push(guidance::terms(run, surroundings.mode()));
    } else if notes.iter().any(|note| note == prompts::CONTINUE) && !run.is_goal_met() {
        said.push(guidance::report(run, surroundings.mode()));
    }
    let changed = protected_changes(run, files, recorder.head()?).await?;
    said.extend((!changed.is_empty()).then(|| guidance::restore(&changed)));
    said.retain(|note| !note.is_empty());
    Ok(said)
}

/// If one of the agent's own commands is next, brings it to the front of the outbox, past the notes that can wait.
fn bring_command_forward(recorder: &mut Recorder) -> bool {
    let (run, before) = (recorder.run(), recorder.run().notes_before_command().to_vec());
    let is_next = before.len() < run.outbox.len()
        && before.iter().all(|note| note.can_wait)
        && !run.conversation.needs_briefing();
    if is_next && !before.is_empty() {
        recorder.record(Event::Delivered { notes: before.len() });
        before.into_iter().for_each(|note| recorder.record(Event::Queued(note)));
    }
    is_next
}

/// The message for what is in the outbox, and the part of it to say again if the model never takes it in.
async fn compose(parts: &mut Parts) -> Result<(Message, Vec<String>)> {
    let (due, is_briefed) = (parts.run().notes_before_command().to_vec(), parts.run().conversation.briefed);
    let (skills, message) = extras(parts, !is_briefed);
    let (notes, mut closing) = (texts(&due), goal_notes(parts, &texts(&due)).await?);
    let recorder = &mut parts.recorder;
    closing.extend(recorder.run().is_planning.then(|| prompts::PLAN_FIRST.to_owned()));
    let (mut said, mut added) = (
        [notes.clone(), skills.clone(), closing.clone()].concat(),
        [texts(due.iter().filter(|note| note.step.is_none())), closing].concat(),
    );
    if !is_briefed {
        let (last, cleared_at) = (recorder.run().last_step, recorder.run().conversation.cleared_at);
        let feed =
            recorder.feed(last.saturating_sub(DIGEST_STEPS).max(cleared_at.map_or(0, |at| at + 1))..=last).await?;
        let (briefing, has_digest) = prompts::briefing(recorder.run(), &feed);
        // With no earlier work to go on with, these words would only confuse.
        for texts in [&mut said, &mut added] {
            texts.retain(|text| has_digest || text != prompts::CONTINUE);
        }
        added.insert(0, briefing.clone());
        // After `/clear`, the user's next words are the task. Without any, there is only the old one.
        if cleared_at.is_some() && due.iter().any(|note| note.step.is_some()) {
            said.insert(notes.len().min(said.len()), briefing);
        } else {
            let task = recorder.run().assignment.task.clone();
            added.splice(..0, cleared_at.map(|_| task.clone()));
            said.splice(..0, [task, briefing]);
        }
    }
    recorder.show_added(&added.join("\n\n"));
    // A briefing that went unanswered is made anew, with its skills.
    let unanswered = if is_briefed { [notes, skills].concat() } else { notes };
    Ok((Message { text: said.join("\n\n"), ..message }, unanswered))
}

/// Begins a turn with what is in the outbox. One of the agent's own commands goes alone.
pub async fn prompt(parts: &mut Parts) -> Result<()> {
    hand_over(parts, Holder::Agent).await?;
    let request = Some(users_words(parts.run())).filter(|words| !words.is_empty());
    let mut rewind = parts.run().conversation.rewind.clone();
    if let Some(rewind) = rewind.as_mut().filter(|rewind| !rewind.said.is_empty()) {
        parts.recorder.record(Event::Requeued(std::mem::take(&mut rewind.said)));
        parts.recorder.change_conversation(|conversation| conversation.rewind = Some(rewind.clone()));
    }
    let (notes, (message, unanswered)) = if bring_command_forward(&mut parts.recorder) {
        if !parts.run().conversation.briefed {
            parts.recorder.queue_for_later(prompts::briefing(parts.run(), &Feed::default()).0);
        }
        (1, (Message { text: parts.run().outbox[0].text.trim().to_owned(), ..Message::default() }, Vec::new()))
    } else {
        (parts.run().notes_before_command().len(), compose(parts).await?)
    };
    let Parts { recorder, session: Some(session), goals, actions, surroundings, .. } = parts else { return Ok(()) };
    goals.begin_round(recorder.run(), surroundings.mode());
    actions.background_mut().note_turn();
    if recorder.run().phase != State::Working {
        recorder.enter(State::Working, None);
    }
    recorder.change_conversation(|conversation| conversation.rewind = None);
    session.take_request(request);
    session.prompt(recorder, notes, Message { rewind, ..message }, unanswered);
    Ok(())
}

/// Subagents do not hear what is said to the agent. They get it by their hook, or else are stopped.
pub fn tell_subagents(Parts { session, actions, .. }: &mut Parts, text: &str) {
    match session {
        Some(session) if session.has(Quirk::ReportsTasks) => {
            _ = actions.background_mut().post(None, &prompts::for_subagent(text))
        }
        Some(session) if actions.background().has_subagents() => session.cancel_at_next_step(),
        _ => {}
    }
}

/// Gets the outbox into a running turn: by steering, or by cancelling once the current step is done.
pub fn redirect(parts: &mut Parts) {
    let (run, is_blocked) = (parts.recorder.run(), parts.inbox.blocks_agent());
    let has_notes = !run.notes_before_command().is_empty();
    // While it is blocked, a denial may yet end the turn, and a message with it.
    let Some(session) = parts.session.as_mut().filter(|it| has_notes && !it.is_steering() && !is_blocked) else {
        return;
    };
    if session.is_being_redirected(run) {
        if !parts.actions.is_mid_step() && session.cancelled().is_none() {
            session.cancel();
            if parts.actions.background().has_subagents() {
                parts.recorder.queue_for_later(prompts::SUBAGENTS_STOPPED.to_owned());
            } else if run.outbox.iter().any(|note| note.step.is_some()) {
                parts.recorder.queue_for_later(prompts::interrupted(session.request()));
            }
        }
    } else if session.is_in_turn() {
        let (skills, message) = extras(parts, false);
        // In the outbox too, so that they are not lost if the message misses the turn.
        skills.into_iter().for_each(|skill| parts.recorder.queue(skill));
        let notes = texts(parts.recorder.run().notes_before_command());
        if let Some(session) = &mut parts.session {
            session.steer(notes.len(), Message { text: notes.join("\n\n"), ..message });
        }
    }
}
