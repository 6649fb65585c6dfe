//! Taking a run's newest accept back.

use std::sync::Arc;

use super::accept::{decision, wake_relatives};
use super::conditions::require_stopped;
use crate::problem::{Problem, Result};
use crate::run::{Acceptance, Author, Event, FileEffect, Head, ObjectId, Outcome, Run, State, Step, StepNumber};
use crate::supervisor::files::{FILES_NAMED, Files};
use crate::supervisor::hub::Signal;
use crate::supervisor::recorder::Recorder;
use crate::text::{count, name_some};
use crate::workspace::{Workspace, is_committed, plan_undo, step_of_accept, synced_away};

pub async fn undo(recorder: &mut Recorder, files: &mut Files) -> Result<Outcome> {
    require_stopped(recorder.run())?;
    let name = recorder.run().name();
    let nothing = || Problem::new(format!("{name} has no accept to undo"), "`foredeck log` shows what was accepted.");
    let record = |recorder: &mut Recorder, (receipt, undoes), summary: String, changes: Vec<FileEffect>| {
        recorder.record(Event::AcceptUndone { receipt });
        if recorder.run().phase == State::Accepted {
            recorder.enter(State::Ready, None);
        }
        recorder.add_step(Author::User, Step { undoes, ..decision(&summary, &changes) });
        Outcome { summary, changes, ..Outcome::default() }
    };
    match recorder.run().acceptances.last().cloned().ok_or_else(nothing)? {
        Acceptance::Branch { name, .. } => {
            let summary = format!("Undid the accept; branch {name} stays until you delete it");
            let warnings = vec!["If you have merged that branch, your checkout keeps its changes.".to_owned()];
            let outcome = Outcome { warnings, ..record(recorder, (None, None), summary, Vec::new()) };
            recorder.hub().signal(Signal::SettleBase(recorder.run().id));
            Ok(outcome)
        }
        Acceptance::Checkout { receipt } => {
            let orphans = warn_of_children(recorder).await?;
            let (guard, now) = (files.lock_checkout().await, recorder.head()?);
            let held = Arc::clone(&guard);
            let (plan, changes, absent) = files.read(move |workspace| plan_undo(workspace, held, now, receipt)).await?;
            let was_committed = files.read(move |workspace| Ok(is_committed(workspace, now, receipt))).await?;
            let undoes = files.read(move |workspace| step_of_accept(workspace, receipt)).await?;
            let not_offered = check_offered_again(recorder, files, receipt, undoes).await?;
            let (summary, receipt) =
                (format!("Undid the accept: {} back as before", count(changes.len(), "file")), plan.receipt());
            let mut outcome = files
                .commit(recorder, plan, |recorder, _, _| record(recorder, (Some(receipt), undoes), summary, changes))
                .await?;
            let stays =
                "Those changes were committed, and the commit stays: git now shows their reversal as uncommitted.";
            outcome.warnings.extend((was_committed && !outcome.changes.is_empty()).then(|| stays.to_owned()));
            outcome.warnings.extend((!absent.is_empty()).then(|| {
                format!(
                    "Your checkout no longer had the change to {}. If you moved it to another file, a stash or a \
                     branch, it stays there.",
                    name_some(&absent, 5)
                )
            }));
            outcome.warnings.extend(not_offered.into_iter().chain(orphans));
            if let Some(accept) = undoes.filter(|&step| recorder.run().is_rolled_back(step)) {
                outcome.warnings.extend(warn_of_return(recorder, files, now, accept).await);
            }
            // The undo stands even if this fails, and the next accept tries again.
            match files.settle_base(recorder).await {
                Ok(family) => wake_relatives(recorder, &family),
                Err(problem) => tracing::warn!("the base was not settled after the undo: {}", problem.cause),
            }
            Ok(outcome)
        }
    }
}

/// An undo counts on the run still having the accept's changes. Fails if it would remove their only copy, and gives a
/// warning if the user has removed that already.
async fn check_offered_again(
    recorder: &Recorder,
    files: &mut Files,
    receipt: ObjectId,
    step: Option<StepNumber>,
) -> Result<Option<String>> {
    let (run, name, now) = (recorder.run(), recorder.run().name(), recorder.head()?);
    // Whoever rolls back past an accept wants to be rid of its changes.
    let Some(step) = step.filter(|&step| !run.is_rolled_back(step)) else { return Ok(None) };
    let away = files.read(move |workspace| synced_away(workspace, now, receipt)).await?;
    if !away.only_in_checkout.is_empty() {
        return Err(Problem::new(
            format!(
                "nothing was written, because only your checkout has the change to {}: it was missing there at the \
                 last sync, which took it out of {name}",
                name_some(&away.only_in_checkout, 5)
            ),
            format!("Run `foredeck sync {name}` to give it back to the run, then undo again."),
        ));
    }
    Ok((!away.paths.is_empty()).then(|| {
        format!(
            "The run does not offer again what you had removed from {}, since a sync took that out of the run too. \
             `foredeck rollback {name} --to {step}` returns to the files that you accepted.",
            name_some(&away.paths, 5)
        )
    }))
}

/// Rolling back past an accept and undoing it usually gets rid of its changes. A sync in between has brought them back.
async fn warn_of_return(recorder: &Recorder, files: &mut Files, before: Head, accept: StepNumber) -> Option<String> {
    let (run, name, now) = (recorder.run(), recorder.run().name(), recorder.head().ok()?);
    // What the rollback has kept is offered again too, and that is as the user wants it.
    let sync = *run.evidence.syncs.range(accept..).find(|&&sync| !run.is_rolled_back(sync))?;
    let synced = recorder.hub().step(run, sync).await.ok()?.files;
    let offered_again = move |workspace: &mut Workspace| {
        let (mut withdrawn, offered) =
            (workspace.effects(before.base, now.base)?, workspace.effects(now.base, now.files)?);
        withdrawn.retain(|effect| offered.iter().any(|it| it.path == effect.path));
        withdrawn.retain(|effect| synced.len() >= FILES_NAMED || synced.contains(&effect.path.to_string()));
        Ok(withdrawn.into_iter().map(|effect| effect.path).collect::<Vec<_>>())
    };
    let paths = files.read(offered_again).await.ok().filter(|paths| !paths.is_empty())?;
    Some(format!(
        "Despite your rollback, the sync in step {sync} brought back changes to {}, and the run now offers them again. \
         `foredeck diff {name}` shows them beside what you kept, and `foredeck reject` takes out a file or a hunk.",
        name_some(&paths, 5)
    ))
}

async fn warn_of_children(recorder: &Recorder) -> Result<Option<String>> {
    let (run, name) = (recorder.run(), recorder.run().name());
    let (runs, _) = recorder.hub().journal.runs(Some(&run.assignment.project)).await?;
    let builds_on_it =
        |child: &&Run| !child.receipts().is_empty() && child.assignment.after.iter().any(|it| it == name);
    let children: Vec<_> = runs.iter().filter(builds_on_it).map(Run::name).collect();
    Ok((!children.is_empty()).then(|| {
        format!(
            "Your checkout still holds the work of {}, which builds on {name} and may not work without it.",
            name_some(&children, 3)
        )
    }))
}
