//! The outbox: how and when what the agent must be told reaches it.

use super::agent::{Skills, attach_images};
use super::control::hand_over;
use super::parts::Parts;
use crate::acp::{Message, Quirk};
use crate::goal::guidance;
use crate::problem::Result;
use crate::run::{Run, State};
use crate::skills::Library;
use crate::supervisor::delivery::protected_changes;
use crate::supervisor::files::Holder;
use crate::supervisor::prompts;

/// How much of the feed a fresh conversation is told about.
const DIGEST_STEPS: u64 = 400;

fn outbox_texts(run: &Run) -> Vec<String> {
    run.outbox.iter().map(|note| note.text.clone()).collect()
}

/// The skills and the images that the user's own words call for, among what is about to be said.
fn extras(
    Parts { recorder, session, skills, surroundings, .. }: &mut Parts,
    is_new_conversation: bool,
) -> (Vec<String>, Message) {
    let run = recorder.run();
    let said = run.outbox.iter().filter(|note| note.step.is_some()).map(|note| note.text.as_str());
    let words = is_new_conversation
        .then_some(run.assignment.task.as_str())
        .into_iter()
        .chain(said)
        .collect::<Vec<_>>()
        .join("\n");
    // An agent's own slash command must stand alone.
    let is_command = words
        .strip_prefix('/')
        .is_some_and(|rest| run.conversation.commands.iter().any(|it| rest.starts_with(&it.name)));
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
    let is_command = matches!(notes, [only] if only.starts_with('/'));
    let changed = protected_changes(run, files, recorder.head()?).await?;
    said.extend((!changed.is_empty() && !is_command).then(|| guidance::restore(&changed)));
    said.retain(|note| !note.is_empty());
    Ok(said)
}

/// Begins a turn with everything in the outbox.
pub async fn prompt(parts: &mut Parts) -> Result<()> {
    hand_over(parts, Holder::Agent).await?;
    let (notes, is_briefed) = (outbox_texts(parts.run()), parts.run().conversation.briefed);
    let (skills, message) = extras(parts, !is_briefed);
    let planning = parts.run().is_planning.then(|| prompts::PLAN_FIRST.to_owned());
    let said =
        [notes.clone(), skills.clone(), goal_notes(parts, &notes).await?, planning.into_iter().collect()].concat();
    let Parts { recorder, session: Some(session), goals, surroundings, .. } = parts else { return Ok(()) };
    let text = if is_briefed {
        prompts::follow_up(recorder.run(), &said)
    } else {
        let last = recorder.run().last_step;
        let feed = recorder.feed(last.saturating_sub(DIGEST_STEPS)..=last).await?;
        prompts::briefing(recorder.run(), &feed, &said)
    };
    goals.begin_round(recorder.run(), surroundings.mode());
    if recorder.run().phase != State::Working {
        recorder.enter(State::Working, None);
    }
    let rewind = recorder.run().conversation.rewind.clone();
    recorder.change_conversation(|conversation| conversation.rewind = None);
    // A briefing that went unanswered is made anew, with its skills.
    let unanswered = if is_briefed { [notes, skills].concat() } else { notes };
    session.prompt(recorder, Message { text, rewind, ..message }, unanswered);
    Ok(())
}

/// Gets the outbox into a running turn: by steering, or by cancelling once the current step is done.
pub fn redirect(parts: &mut Parts) {
    let (run, is_blocked) = (parts.recorder.run(), parts.inbox.blocks_agent());
    // While it is blocked, a denial may yet end the turn, and a message with it.
    let Some(session) = parts.session.as_mut().filter(|it| !run.outbox.is_empty() && !it.is_steering() && !is_blocked)
    else {
        return;
    };
    if session.is_being_redirected(run) {
        if !parts.actions.is_mid_step() {
            session.cancel();
        }
    } else if session.is_in_turn() {
        let (skills, message) = extras(parts, false);
        // In the outbox too, so that they are not lost if the message misses the turn.
        skills.into_iter().for_each(|skill| parts.recorder.queue(skill));
        let notes = outbox_texts(parts.run());
        if let Some(session) = &mut parts.session {
            session.steer(notes.len(), Message { text: notes.join("\n\n"), ..message });
        }
    }
}
