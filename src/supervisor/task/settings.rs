//! Changing a run in mid-course: its approvals, model and effort, and starting its conversation afresh.

use std::time::Duration;

use super::confinement;
use super::control::{end_agent, halt, save};
use super::parts::Parts;
use crate::acp::{Quirk, find_offer};
use crate::problem::{Problem, Result};
use crate::run::{
    ApprovalMode, Author, Confinement, Event, Setting, State, Step, StepKind, StepStatus, Usage, slash_command,
};
use crate::supervisor::prompts;
use crate::supervisor::waking::attached;

const PATIENCE: Duration = Duration::from_secs(10);

fn decision(summary: String) -> Step {
    Step::new(StepKind::Decision, StepStatus::Ok, summary)
}

/// What the agent may refuse comes first. A request that is open stays open.
pub async fn set(
    parts: &mut Parts,
    approve: Option<ApprovalMode>,
    model: Option<String>,
    effort: Option<String>,
) -> Result<()> {
    for (setting, wanted) in [(Setting::Model, model), (Setting::Effort, effort)] {
        if let Some(wanted) = wanted {
            choose(parts, setting, &wanted).await?;
        }
    }
    if let Some(mode) = approve.filter(|mode| *mode != parts.run().assignment.approve) {
        let step = decision(format!("You set the approval mode to {}", mode.name()));
        parts.recorder.add_step(Author::User, Step { new_approval_mode: Some(mode), ..step });
        let was_contained = parts.run().confinement == Confinement::Contained;
        confinement::settle(parts).await;
        let is_newly_contained = !was_contained && parts.run().confinement == Confinement::Contained;
        // The agent is started again in the sandbox before its next prompt. Until then, `auto` acts as `edits`.
        if let Some(session) = parts.session.as_mut().filter(|session| is_newly_contained && session.is_in_turn()) {
            session.cancel_at_next_step();
            parts.recorder.queue(format!("{}\n{}", prompts::sandbox(), prompts::CONTINUE));
        } else if is_newly_contained && parts.run().conversation.briefed {
            parts.recorder.queue_for_later(prompts::sandbox());
        }
    }
    Ok(())
}

pub fn remove_rule(parts: &mut Parts, rule: String) {
    let step = decision(crate::text::one_line(&format!("You removed the rule `{rule}`"), 200));
    parts.recorder.add_step(Author::User, Step { removed_rule: Some(rule), ..step });
}

pub async fn choose(
    Parts { recorder, session, surroundings, .. }: &mut Parts,
    setting: Setting,
    wanted: &str,
) -> Result<()> {
    let (run, conversation) = (recorder.run(), &recorder.run().conversation);
    let value = match session {
        _ if conversation.is_attached => return Err(attached(run, &format!("Choose the {setting} there."))),
        Some(session) if session.facts().is_some() => {
            let silent = || {
                Problem::new(
                    format!("the agent did not confirm the change of {setting}"),
                    "Pause the run, then try again.",
                )
            };
            let chosen = tokio::time::timeout(PATIENCE, session.choose(setting, wanted)).await;
            let options = chosen.ok().and_then(Result::ok).ok_or_else(silent)??;
            let value = options.get(setting).value.clone().unwrap_or_else(|| wanted.to_owned());
            session.adopt_options(recorder, options);
            value
        }
        Some(_) => return Err(Problem::new("the agent is still starting", "Try again in a moment.")),
        // If it never got as far as listing what it offers, the next launch checks this.
        None if conversation.session.is_none() && conversation.models.is_empty() => wanted.to_owned(),
        None if setting == Setting::Model && surroundings.profile(run)?.has(Quirk::TakesAnyModel) => wanted.to_owned(),
        None => find_offer(&run.assignment.agent, setting, conversation.offers(setting), wanted)?,
    };
    recorder.add_step(Author::User, decision(format!("You chose the {setting} {value}")));
    recorder.change_conversation(|conversation| conversation.choose(setting, Some(value)));
    Ok(())
}

/// Carries out the slash commands whose effect must outlast the agent's process, in the same way for every agent.
/// Says whether the message was one.
pub async fn run_own_command(parts: &mut Parts, text: &str) -> Result<bool> {
    let conversation = &parts.run().conversation;
    let (setting, wanted) = match slash_command(text) {
        Some(("clear" | "new" | "reset", "")) => return clear(parts).await.map(|()| true),
        Some(("model", wanted)) => (Setting::Model, wanted),
        Some(("effort", wanted)) => (Setting::Effort, wanted),
        _ => return Ok(false),
    };
    // The agent's own command may take more than it lists, and it reports the change.
    let found = find_offer(&parts.run().assignment.agent, setting, conversation.offers(setting), wanted);
    if found.is_err() && conversation.is_command(text) {
        return Ok(false);
    }
    if wanted.is_empty() {
        let now = conversation.value(setting).map(|value| format!("; it is now {value}")).unwrap_or_default();
        return Err(Problem::usage(
            format!("`/{setting}` needs a name{now}"),
            found.err().map(|it| it.remedy).unwrap_or_default(),
        ));
    }
    choose(parts, setting, wanted).await.map(|()| true)
}

/// The next message opens a new session. The files, the cost and the settings stay.
/// Foredeck does this itself, because an agent's own `/clear` moves to a session whose id ACP never tells, so a
/// reload would bring the old conversation back.
async fn clear(parts: &mut Parts) -> Result<()> {
    if parts.run().head.is_none() {
        return Err(Problem::new("the run has no conversation yet", "Wait until it has started."));
    }
    halt(parts).await;
    end_agent(parts).await;
    if parts.run().phase.is_active() {
        parts.recorder.enter(State::Paused, None);
    }
    save(parts).await?;
    let recorder = &mut parts.recorder;
    let step = recorder.add_step(Author::User, decision("You cleared the conversation".to_owned()));
    // Foredeck's notes were about what the agent remembered. The user's own words still go.
    let outbox = recorder.run().outbox.clone();
    recorder.record(Event::Delivered { notes: outbox.len() });
    outbox.into_iter().filter(|note| note.step.is_some()).for_each(|note| recorder.record(Event::Queued(note)));
    recorder.record(Event::Planned(Vec::new()));
    recorder.record(Event::Used(Usage { context_used: None, ..recorder.run().usage }));
    recorder.change_conversation(|conversation| {
        (conversation.session, conversation.briefed, conversation.rewind) = (None, false, None);
        conversation.cleared_at = Some(step);
    });
    Ok(())
}
