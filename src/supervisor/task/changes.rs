//! What a reviewer does with a local run's changes: accept, undo, reject, sync, land, and edit by hand.

use super::control::{halt, remake_workspace, save, start_afresh};
use super::goals::Occasion;
use super::orders::resume;
use super::parts::Parts;
use super::upkeep::{save_for_delivery, wind_up};
use crate::problem::Result;
use crate::protocol::Reply;
use crate::run::{
    Author, CommitWishes, Destination, Head, Outcome, Permission, Pick, Run, Selection, State, Step, StepKind,
    StepStatus, Waiver,
};
use crate::supervisor::delivery::{self, Accepted, Aftermath, describe, require_ready};
use crate::supervisor::files::Scan;
use crate::supervisor::job::PullRequestJob;
use crate::supervisor::prompts;
use crate::supervisor::recorder::Recorder;
use crate::supervisor::waking::{self, refuse_if_discarded, report_change};
use crate::text::{name_some, one_line};
use crate::workspace::{Conflict, check_picks, is_behind_checkout, plan_reject, plan_sync, select_left_out};

pub async fn select(parts: &mut Parts, picks: Vec<Pick>) -> Result<Selection> {
    save_for_delivery(parts).await?;
    let (now, receipts) = (parts.recorder.head()?, parts.run().receipts());
    parts.files.read(move |workspace| select_left_out(workspace, now, picks, &receipts)).await
}

pub async fn accept(parts: &mut Parts, picks: Vec<Pick>, destination: Destination, waiver: Waiver) -> Result<Outcome> {
    let selection = select(parts, picks).await?;
    let accepted = delivery::accept(&mut parts.recorder, &mut parts.files, selection, destination, waiver).await?;
    Ok(after_accept(parts, accepted).await)
}

async fn after_accept(parts: &mut Parts, Accepted { outcome, is_whole, .. }: Accepted) -> Outcome {
    // The last file or hunk may be accepted while the user types in the agent's interface. That ends when they leave.
    if is_whole && parts.attachment.is_none() {
        wind_up(parts).await;
    }
    outcome
}

pub async fn undo(parts: &mut Parts) -> Result<Outcome> {
    save_for_delivery(parts).await?;
    delivery::undo(&mut parts.recorder, &mut parts.files).await
}

/// Stops the agent's current step, if any, so that the files can be changed under it. Says whether it was at work.
async fn take_over_files(parts: &mut Parts) -> Result<bool> {
    parts.recorder.head()?;
    let has_finished =
        matches!(parts.goals.verifying(), Some(Occasion::TurnEnd { .. })) || parts.scripts.is_setting_up();
    let was_at_work = parts.run().phase.is_active() && (parts.is_in_turn() || !has_finished);
    if parts.run().phase.is_active() {
        halt(parts).await;
    }
    if was_at_work {
        // Whatever happens next, the turn that was cut off must not pass for a finished one.
        parts.recorder.queue(prompts::CONTINUE.to_owned());
    }
    parts.scripts.stop_setup(&mut parts.recorder, &mut parts.files).await?;
    save(parts).await.map(|()| was_at_work)
}

pub async fn reject_as(parts: &mut Parts, picks: Vec<Pick>, author: Author) -> Result<Outcome> {
    // A mistyped path must not cost the agent its step.
    let (present, named) = (parts.files.present_head(&mut parts.recorder, &parts.actions).await?, picks.clone());
    parts.files.read(move |workspace| check_picks(workspace, present, &named)).await?;
    let was_at_work = take_over_files(parts).await?;
    let (now, chosen) = (parts.recorder.head()?, picks.clone());
    let (plan, patch) = parts
        .files
        .read(move |workspace| {
            let mut plan = plan_reject(workspace, now, &chosen)?;
            plan.undoes_since = Some(0);
            workspace.patch_reverted_by(&plan).map(|patch| (plan, patch))
        })
        .await?;
    parts
        .files
        .commit(&mut parts.recorder, plan, |recorder, scan, _| {
            let summary = format!("Rejected {}", describe(&picks, &scan.effects));
            let mut step = Step {
                permission: Some(Permission::Own),
                is_rejection: author == Author::User,
                ..Step::new(StepKind::Decision, StepStatus::Ok, &summary)
            };
            scan.mark(&mut step);
            recorder.add_step(author, step);
            report_change(recorder, Some(prompts::rejection(&patch)));
            let warnings = what_follows_reject(recorder.run(), was_at_work);
            Outcome { summary, changes: scan.effects, warnings, ..Outcome::default() }
        })
        .await
}

fn what_follows_reject(run: &Run, was_at_work: bool) -> Vec<String> {
    let sequel = match was_at_work {
        true => "The agent was interrupted for this. It is told, and goes on.",
        false => "Its goal is verified again. If that fails, the agent is sent back to meet it without this change.",
    };
    let is_spent = run.unaccepted().files == 0 && !run.acceptances.is_empty();
    let ending =
        is_spent.then(|| format!("Nothing is left to accept. `foredeck archive {}` closes the run.", run.name()));
    let sequel = run.phase.is_active().then(|| sequel.to_owned());
    sequel.into_iter().chain(ending.filter(|_| !was_at_work)).collect()
}

pub async fn sync(parts: &mut Parts) -> Result<Outcome> {
    let nothing_newer = Outcome { summary: "Your checkout has nothing newer".to_owned(), ..Outcome::default() };
    let state = delivery::require_settled_checkout(parts.recorder.run(), &mut parts.files, false).await?;
    delivery::require_parents_ready(&parts.recorder).await?;
    if parts.run().phase.is_active() && !is_behind(parts).await? {
        return Ok(nothing_newer);
    }
    take_over_files(parts).await?;
    let _checkout = parts.files.read_checkout().await;
    let (family, now) = (parts.files.settle_base(&mut parts.recorder).await?, parts.recorder.head()?);
    let Some((plan, conflicts)) = parts.files.read(move |workspace| plan_sync(workspace, now, &family)).await? else {
        return Ok(nothing_newer);
    };
    let has_agent = parts.session.is_some();
    let warning = state.other_branch(&parts.run().assignment).map(|warning| {
        let (name, step) = (parts.run().name(), parts.run().last_step);
        format!(
            "{warning} That branch's changes are now in the run; `foredeck rollback {name} --to {step}` takes them out."
        )
    });
    let record = |recorder: &mut Recorder, scan, _| record_sync(recorder, scan, &conflicts, has_agent);
    let mut outcome = parts.files.commit(&mut parts.recorder, plan, record).await?;
    outcome.warnings.extend(warning);
    if !conflicts.is_empty() {
        start_afresh(parts);
    }
    Ok(outcome)
}

async fn is_behind(Parts { recorder, files, .. }: &mut Parts) -> Result<bool> {
    let _checkout = files.read_checkout().await;
    files.settle_base(recorder).await?;
    let now = recorder.head()?;
    files.read(move |workspace| is_behind_checkout(workspace, now)).await
}

fn record_sync(recorder: &mut Recorder, scan: Scan, conflicts: &[Conflict], has_agent: bool) -> Outcome {
    let paths: Vec<_> = conflicts.iter().map(|conflict| conflict.path.clone()).collect();
    let upstream =
        if recorder.run().assignment.after.is_empty() { "your checkout" } else { "its parents and your checkout" };
    let summary = match paths.is_empty() {
        true => format!("Synced with {upstream}"),
        false => one_line(&format!("Synced with {upstream}; the agent is to resolve {}", name_some(&paths, 2)), 160),
    };
    let synced_from = (!scan.effects.is_empty() || !conflicts.is_empty()).then_some(scan.before.checkpoint);
    let mut step = Step { synced_from, ..Step::new(StepKind::Other, StepStatus::Ok, &summary) };
    scan.mark(&mut step);
    recorder.add_step(Author::User, step);
    // The workspace may have held the same changes already.
    if !scan.effects.is_empty() || !recorder.run().is_goal_met() {
        report_change(recorder, Some(prompts::sync(&scan.effects)));
    }
    if !conflicts.is_empty() {
        recorder.queue(prompts::conflicts(conflicts));
        waking::wake(recorder, has_agent);
    }
    Outcome { summary, changes: scan.effects, conflicts: paths, ..Outcome::default() }
}

/// Replies with the sync's outcome, if there was one.
pub async fn prepare_landing(parts: &mut Parts) -> Result<Reply> {
    require_ready(parts.run())?;
    remake_workspace(parts).await?;
    save_for_delivery(parts).await?;
    let synced = if is_behind(parts).await? { sync(parts).await? } else { Outcome::default() };
    if parts.run().phase == State::Ready && !parts.run().is_goal_met() {
        parts.recorder.enter(State::Working, None);
    }
    parts.goals.set_landing(parts.run().phase.is_active() && synced.conflicts.is_empty());
    Ok(Reply::Outcome(synced))
}

pub async fn finish_landing(parts: &mut Parts, commit: Option<CommitWishes>) -> Result<Reply> {
    require_ready(parts.run())?;
    save_for_delivery(parts).await?;
    match delivery::accept_if_current(&mut parts.recorder, &mut parts.files, commit).await? {
        Some(accepted) => Ok(Reply::Outcome(after_accept(parts, accepted).await)),
        None => Ok(Reply::Done),
    }
}

/// After the user has edited the workspace from the dashboard.
pub async fn end_editing(parts: &mut Parts, then_resume: bool) -> Result<()> {
    parts.scripts.set_editing(false);
    // If the run was resumed meanwhile, the edits are found when the agent next waits.
    if parts.run().phase.is_active() {
        return Ok(());
    }
    let before = parts.recorder.head()?.files;
    save(parts).await?;
    if parts.recorder.head()?.files != before {
        report_change(&mut parts.recorder, None);
    }
    if then_resume && parts.run().phase == State::Paused { resume(parts).await } else { Ok(()) }
}

/// Works out again what the checkout lacks of the run. An accepted run that turns out to lack something is ready again.
pub async fn settle_base(Parts { recorder, files, .. }: &mut Parts) -> Result<()> {
    let Some(before) = recorder.run().head.filter(|_| recorder.run().phase != State::Discarded) else { return Ok(()) };
    files.take_back_from_preview(recorder).await?;
    let _checkout = files.read_checkout().await;
    files.settle_base(recorder).await?;
    reopen_if_grown(recorder, before)
}

/// No event tells that the user has merged a branch of the run's, or has switched away from one that had.
pub async fn notice_merges(Parts { recorder, files, .. }: &mut Parts) -> Result<()> {
    let (run, before) = (recorder.run(), recorder.head()?);
    if run.branch_receipts().next().is_none() || run.phase.is_active() || run.phase == State::Discarded {
        return Ok(());
    }
    let _checkout = files.read_checkout().await;
    files.settle_base(recorder).await?;
    reopen_if_grown(recorder, before)
}

fn reopen_if_grown(recorder: &mut Recorder, before: Head) -> Result<()> {
    let (run, now) = (recorder.run(), recorder.head()?);
    let has_grown = now.unaccepted.files > before.unaccepted.files;
    if run.phase == State::Accepted && has_grown && run.commit_of(now.files).is_none() {
        recorder.enter(State::Ready, None);
    }
    Ok(())
}

pub async fn serve_pull_request(parts: &mut Parts, job: PullRequestJob) -> Result<()> {
    if delivery::needs_files(&job) {
        refuse_if_discarded(parts.run())?;
        remake_workspace(parts).await?;
        save_for_delivery(parts).await?;
    }
    match delivery::serve_pull_request(&mut parts.recorder, &mut parts.files, job).await? {
        Aftermath::Nothing => {}
        Aftermath::Accepted => wind_up(parts).await,
        Aftermath::Woken => start_afresh(parts),
    }
    Ok(())
}
