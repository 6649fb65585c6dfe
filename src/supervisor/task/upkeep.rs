//! Ending a run and getting rid of its workspace, without losing work.

use std::path::{Path, PathBuf};

use super::attaching::detach;
use super::control::{end_agent, halt, save, withdraw_all};
use super::crossings::close_sandbox;
use super::parts::Parts;
use super::teardown::tear_down;
use crate::problem::{FileContext, Problem, Result};
use crate::process::{blocking, now};
use crate::run::{
    Author, COPY_KEPT, EffectKind, FilePath, Head, LeftOut, ObjectId, Run, State, Step, StepKind, StepStatus,
};
use crate::sandbox::private_work;
use crate::supervisor::delivery::require_stopped;
use crate::supervisor::recorder::Recorder;
use crate::text::name_some;
use crate::workspace::{
    SALVAGE_DAYS, SideCommit, Unaccepted, Workspace, find_unaccepted, remove_folder, salvage, salvage_accepted,
    salvage_overwritten, unsaved_changes,
};

const MOST_NAMED: usize = 5;

/// Takes a checkpoint of a stopped run before its files go anywhere. Refuses once if somebody has emptied its
/// workspace, since nobody has seen those deletions in the feed.
pub async fn save_for_delivery(parts: &mut Parts) -> Result<()> {
    require_stopped(parts.run())?;
    parts.scripts.stop_setup(&mut parts.recorder, &mut parts.files).await?;
    let (before, last_step) = (parts.recorder.head()?, parts.run().last_step);
    save(parts).await?;
    let Some(deleted) = count_if_emptied(parts, before, parts.recorder.head()?).await? else { return Ok(()) };
    let name = parts.run().name();
    Err(Problem::new(
        format!("nothing was written, because {deleted} files were deleted in the workspace after {name} stopped"),
        format!(
            "`foredeck rollback {name} --to {last_step}` brings them back. To delete them in your checkout too, repeat this."
        ),
    ))
}

/// How many files were deleted between the two, if that has all but emptied the workspace.
async fn count_if_emptied(parts: &mut Parts, before: Head, now: Head) -> Result<Option<usize>> {
    let count = move |workspace: &mut Workspace| {
        let effects = workspace.effects(before.files, now.files)?;
        let deleted = effects.iter().filter(|effect| effect.kind == EffectKind::Deleted).count();
        Ok(workspace.looks_emptied(before, deleted)?.then_some(deleted))
    };
    parts.files.read(count).await
}

/// The run with its files as they are this moment. An edit by hand becomes a step, so that every view agrees with
/// this one. An emptied workspace does not, since `save_for_delivery` has yet to refuse it.
pub async fn look(parts: &mut Parts) -> Result<Run> {
    let before = parts.recorder.head()?;
    let (head, left_out) = parts.files.look(&mut parts.recorder, &parts.actions).await?;
    let is_with_user = !parts.run().phase.is_active() && !parts.scripts.is_editing();
    if is_with_user && head.files != before.files && count_if_emptied(parts, before, head).await?.is_none() {
        save(parts).await?;
        return Ok(parts.run().clone());
    }
    Ok(Run { head: Some(head), left_out, ..parts.run().clone() })
}

/// What only this run has. If its workspace is gone, the newest checkpoint still holds that.
async fn unaccepted_work(Parts { recorder, files, actions, .. }: &mut Parts) -> Result<(Unaccepted, Vec<LeftOut>)> {
    if recorder.run().head.is_none() {
        return Ok(Default::default());
    }
    files.take_back_from_preview(recorder).await?;
    let _checkout = files.read_checkout().await;
    files.settle_base(recorder).await?;
    let (head, mut left_out) = files.look(recorder, actions).await?;
    left_out.retain(LeftOut::is_only_copy);
    let commit = recorder.run().commit_of(head.files).map(str::to_owned);
    Ok((files.read(move |workspace| find_unaccepted(workspace, head, commit.as_deref())).await?, left_out))
}

async fn refuse_to_lose_work(parts: &mut Parts) -> Result<()> {
    let ((pending, left_out), name) = (unaccepted_work(parts).await?, parts.run().name());
    let names: Vec<_> = pending.names().into_iter().chain(left_out.iter().map(LeftOut::label)).collect();
    if names.is_empty() {
        return Ok(());
    }
    let assignment = &parts.run().assignment;
    let fetch = |side: &SideCommit| {
        let [to, from] =
            [&assignment.project, &assignment.workspace].map(|top| top.join(&side.repository).display().to_string());
        let branch = format!("{name}-{}", side.name.replace("@{", "-").replace('}', ""));
        shlex::try_join(["git", "-C", &to, "fetch", &from, &format!("{}:refs/heads/{branch}", side.commit)])
    };
    let accept = ["foredeck", "accept", name];
    let changes = (!pending.files.is_empty()).then(|| shlex::try_join(accept));
    let paths = left_out.iter().take(MOST_NAMED).map(|it| it.path.as_str());
    let named = (!left_out.is_empty()).then(|| shlex::try_join(accept.into_iter().chain(paths)));
    let commands = changes.into_iter().chain(named).chain(pending.side_commits.iter().take(MOST_NAMED).map(fetch));
    let keep = commands.map(Result::unwrap_or_default).collect::<Vec<_>>().join("`, then `");
    Err(Problem::new(
        format!("{name} has unaccepted changes: {}", name_some(&names, MOST_NAMED)),
        format!("Keep them with `{keep}`, or lose them with `foredeck discard {name} --force`."),
    ))
}

/// Only a discard deletes the folder that a contained run has had for its home.
fn refuse_to_lose_private_work(parts: &Parts) -> Result<()> {
    let (private, name) = (parts.recorder.hub().folders.private(parts.run().id.0), parts.run().name());
    let home = parts.surroundings.home().map(Path::to_owned).or_else(std::env::home_dir).unwrap_or_default();
    let written = private_work(&private, &home).at("read", &private)?;
    let names: Vec<_> = written.iter().map(|path| path.display()).collect();
    let problem = Problem::new(
        format!("{name} wrote files to its home folder that the sandbox kept from yours: {}", name_some(&names, 3)),
        format!("Move away what you want to keep, or lose them with `foredeck discard {name} --force`."),
    );
    if names.is_empty() { Ok(()) } else { Err(problem) }
}

fn salvage_place(recorder: &Recorder, kind: &str) -> PathBuf {
    recorder.hub().folders.salvage(recorder.run().id.0).join(format!("{}-{kind}{}", recorder.run().name(), now()))
}

/// A discard ends the last way to get back what the user has accepted and then removed, and what an accept has removed
/// of their own. Says what is kept of that.
async fn keep_what_undo_held(Parts { recorder, files, .. }: &mut Parts) -> Result<Vec<String>> {
    let (receipts, places) = (recorder.run().receipts(), ["yours-", "accepted-"].map(|it| salvage_place(recorder, it)));
    let Some(head) = recorder.run().head.filter(|_| !receipts.is_empty()) else { return Ok(Vec::new()) };
    let keep = move |workspace: &mut Workspace| {
        let remark = |what: &str, kept: Vec<FilePath>, place: &Path| {
            let (names, place) = (name_some(&kept, 2), place.display());
            (!kept.is_empty()).then(|| format!("{what} in {names}. {COPY_KEPT} {SALVAGE_DAYS} days, in {place}"))
        };
        let [yours, accepted] = &places;
        let overwritten = salvage_overwritten(workspace, head, &receipts, yours)?;
        let lost = salvage_accepted(workspace, head, &receipts, accepted)?;
        let remarks = [
            remark("Its accept had removed uncommitted work of yours", overwritten, yours),
            remark("Your checkout no longer has what you accepted", lost, accepted),
        ];
        Ok(remarks.into_iter().flatten().collect())
    };
    files.read(keep).await.map_err(|problem| not_kept("the files that an undo would bring back", problem))
}

async fn keep_doubtful_files(Parts { recorder, files, .. }: &mut Parts) -> Result<()> {
    if !files.exist() {
        return Ok(());
    }
    let place = salvage_place(recorder, "");
    let shown = place.display().to_string();
    let kept = files.read(move |workspace| salvage(workspace, &place)).await;
    let kept = kept.map_err(|problem| not_kept("the files in its build folders", problem))?;
    if !kept.is_empty() {
        let names = name_some(&kept.iter().map(|path| path.display()).collect::<Vec<_>>(), 2);
        recorder.report(StepStatus::Ok, format!("Kept {names} for {SALVAGE_DAYS} days, in {shown}"));
    }
    Ok(())
}

fn not_kept(files: &str, problem: Problem) -> Problem {
    let remedy = format!("{} With --force, they are not kept.", problem.remedy);
    Problem { remedy, ..problem.during(&format!("{files} could not be kept")) }
}

/// Ends all that the run keeps going, now that its work is over.
pub async fn wind_up(parts: &mut Parts) {
    let over = Problem::new("the run was ended from elsewhere", format!("See `foredeck log {}`.", parts.run().name()));
    if let Err(problem) = detach(parts, Some(over)).await {
        tracing::warn!("{}", problem.cause);
    }
    end_agent(parts).await;
    if let Err(problem) = parts.scripts.stop_preview(&mut parts.recorder, &mut parts.files).await {
        tracing::warn!("the preview's output was not set aside: {}", problem.cause);
    }
    tear_down(parts).await;
    close_sandbox(parts);
}

/// A workspace that cannot be read is no reason to refuse: discarding it is the remedy.
async fn refuse_if_changed(Parts { recorder, files, actions, .. }: &mut Parts, shown: ObjectId) -> Result<()> {
    if recorder.run().phase.is_active()
        || !files.present_head(recorder, actions).await.is_ok_and(|now| now.files != shown)
    {
        return Ok(());
    }
    Err(Problem::new("the run's files have changed since you were asked, so nothing was done", "Look again."))
}

pub async fn discard(parts: &mut Parts, force: bool, shown: Option<ObjectId>) -> Result<()> {
    if let Some(shown) = shown {
        refuse_if_changed(parts, shown).await?;
    }
    if !force {
        refuse_to_lose_work(parts).await?;
        refuse_to_lose_private_work(parts)?;
    }
    halt(parts).await;
    end_agent(parts).await;
    parts.actions.cancel_save();
    if parts.run().phase.is_active() {
        parts.recorder.enter(State::Paused, None);
        if !force {
            // Again, since the agent may have written until the moment that it was stopped.
            save(parts).await?;
            refuse_to_lose_work(parts).await?;
            refuse_to_lose_private_work(parts)?;
        }
    }
    wind_up(parts).await;
    if !force {
        keep_doubtful_files(parts).await?;
    }
    // Forcing gives up the run's work, and not the user's. But nothing must stop it.
    let kept = match keep_what_undo_held(parts).await {
        Err(_) if force => Vec::new(),
        kept => kept?,
    };
    parts.files.free(&mut parts.recorder).await?;
    let private = parts.recorder.hub().folders.private(parts.run().id.0);
    blocking(move || remove_folder(&private)).await?;
    parts.recorder.add_step(Author::User, Step::new(StepKind::Decision, StepStatus::Ok, "You discarded the run"));
    if !kept.is_empty() {
        parts.recorder.report(StepStatus::Ok, kept.join("; "));
    }
    parts.recorder.enter(State::Discarded, None);
    Ok(())
}

pub async fn archive(parts: &mut Parts) -> Result<()> {
    save_for_delivery(parts).await?;
    refuse_to_lose_work(parts).await?;
    withdraw_all(parts);
    parts.recorder.add_step(Author::User, Step::new(StepKind::Decision, StepStatus::Ok, "You archived the run"));
    parts.recorder.enter(State::Accepted, None);
    free(parts, false, false).await.map(drop)
}

/// Gives the reason if the workspace must stay. With `force`, left-out files are no such reason.
pub async fn free(parts: &mut Parts, dry_run: bool, force: bool) -> Result<Option<String>> {
    if !matches!(parts.run().state(), State::Accepted | State::Ready) {
        return Ok(Some(format!("it is {}", parts.run().state())));
    }
    if parts.attachment.is_some() {
        return Ok(Some("it is attached".to_owned()));
    }
    let ((pending, left_out), head) = (unaccepted_work(parts).await?, parts.recorder.head()?);
    let mut pending = pending.names();
    if pending.is_empty() {
        pending = parts.files.read(move |workspace| unsaved_changes(workspace, head)).await?;
    }
    if !pending.is_empty() {
        return Ok(Some(format!("not accepted: {}", name_some(&pending, 2))));
    }
    let left_out: Vec<_> = left_out.iter().map(|it| &it.path).collect();
    if !left_out.is_empty() && !force {
        return Ok(Some(format!("left out of accept: {} (--force frees it)", name_some(&left_out, 3))));
    }
    if !dry_run {
        if parts.files.exist() {
            save(parts).await?;
        }
        wind_up(parts).await;
        if !left_out.is_empty() {
            let summary = format!("You freed the workspace with what accept had left out: {}", name_some(&left_out, 5));
            parts.recorder.add_step(Author::User, Step::new(StepKind::Decision, StepStatus::Ok, summary));
        }
        if !force {
            keep_doubtful_files(parts).await?;
        }
        parts.files.free(&mut parts.recorder).await?;
    }
    Ok(None)
}
