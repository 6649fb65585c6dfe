//! A run that moves between the user's machine and a host: leaving one, and being taken up on the other.

use super::control::{remake_workspace, save, withdraw_all};
use super::parts::Parts;
use super::upkeep::wind_up;
use super::{confinement, launch, recovery};
use crate::problem::Result;
use crate::run::{Event, State, StepStatus};
use crate::supervisor::prompts;
use crate::text::name_some;
use crate::workspace::only_copies;

pub async fn arrive(parts: &mut Parts, is_landing: bool) -> Result<()> {
    confinement::settle(parts).await;
    if let Err(problem) = remake_workspace(parts).await {
        parts.recorder.enter(State::Failed, Some(problem.during("the workspace could not be made")));
        return Ok(());
    }
    parts.actions.adopt_open_steps(&mut parts.recorder);
    save(parts).await?;
    parts.goals.set_landing(is_landing);
    if parts.run().assignment.arrival.is_some_and(|arrival| arrival.trip == 1)
        && let Err(problem) = launch::note_limits(parts).await
    {
        parts.recorder.enter(State::Failed, Some(problem));
    }
    Ok(())
}

/// Gives what would be lost, if the run cannot leave. On a host, a run that has gone back to work stays as it is.
pub async fn release(parts: &mut Parts) -> Result<Option<String>> {
    let is_home = parts.run().assignment.host.is_some();
    if !is_home && parts.run().phase.is_active() {
        return Ok(None);
    }
    if parts.files.exist() {
        save(parts).await?;
        let (head, left_out) = (parts.recorder.head()?, parts.run().left_out.clone());
        let lost = parts.files.read(move |workspace| only_copies(workspace, head, &left_out)).await?;
        if !lost.is_empty() {
            let names = name_some(&lost, 3);
            let summary = format!("Its pod stays, because no checkpoint has {names}");
            if !is_home && parts.run().latest != summary {
                parts.recorder.report(StepStatus::Ok, summary);
            }
            return Ok(Some(names));
        }
        let packed = parts.files.read(move |workspace| workspace.with_commits(head)).await?;
        parts.recorder.record(Event::Checkpoint(packed.into()));
    }
    match is_home {
        true if !parts.run().is_freed => parts.files.free(&mut parts.recorder).await?,
        true => {}
        false => wind_up(parts).await,
    }
    Ok(None)
}

/// Closes what the host left open. A run that was at work stays so, and is therefore sent out again.
pub async fn come_home(parts: &mut Parts, reason: Option<String>) -> Result<()> {
    let conversation = &parts.run().conversation;
    let had_agent = conversation.session.is_some() && conversation.briefed;
    // The agent kept its conversation there. The next one is told what has happened.
    parts.recorder.change_conversation(|conversation| (conversation.session, conversation.rewind) = (None, None));
    parts.actions.adopt_open_steps(&mut parts.recorder);
    if parts.run().phase.is_active() {
        withdraw_all(parts);
        recovery::requeue_unanswered(&mut parts.recorder).await?;
        if had_agent && parts.run().outbox.iter().all(|note| note.can_wait) {
            parts.recorder.queue(prompts::CONTINUE.to_owned());
        }
    }
    if let Some(reason) = reason {
        parts.recorder.report(StepStatus::Ok, reason);
    }
    parts.files.recover(&mut parts.recorder).await
}
