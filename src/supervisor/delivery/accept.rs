//! Accepting into the checkout or onto a branch, and undoing that.

use std::sync::Arc;

use crate::goal::Protection;
use crate::problem::{Problem, ProblemKind, Result};
use crate::run::{
    Acceptance, Author, CheckoutState, CommitWishes, Destination, Event, FileEffect, FilePath, Head, LeftOut, Outcome,
    Pick, Run, Selection, State, Step, StepKind, StepStatus,
};
use crate::supervisor::files::{FILES_NAMED, Files};
use crate::supervisor::hub::Signal;
use crate::supervisor::recorder::Recorder;
use crate::supervisor::waking::withdraw_holds;
use crate::text::{capitalized, count, name_some, one_line};
use crate::workspace::{
    CheckoutGuard, CommitRequest, Family, PendingCommit, TouchUps, is_behind_checkout, is_committed, plan_accept,
    plan_undo,
};

/// How often the merge is made, if a file is saved while it is being written.
const MOST_TRIES: usize = 3;

pub struct Accepted {
    pub outcome: Outcome,
    /// The run has just become `accepted`, so what it keeps going can be ended.
    pub is_whole: bool,
}

/// "1 hunk of a.py", "3 files".
pub fn describe(picks: &[Pick], effects: &[FileEffect]) -> String {
    let paths: Vec<_> = effects.iter().map(|effect| &effect.path).collect();
    let are_lines = picks.iter().flat_map(|pick| &pick.lines).all(|lines| lines.is_line);
    match picks.iter().filter(|pick| pick.lines.is_some()).count() {
        0 if paths.len() == 1 => name_some(&paths, 1),
        0 => count(paths.len(), "file"),
        parts => format!("{} of {}", count(parts, if are_lines { "line" } else { "hunk" }), name_some(&paths, 2)),
    }
}

pub fn require_stopped(run: &Run) -> Result<()> {
    let (name, (cause, wait)) = match run.state() {
        _ if !run.phase.is_active() => return Ok(()),
        State::Waiting => (run.name(), ("is still working, and waits for you", "See `foredeck inbox`")),
        _ => (run.name(), ("is still working", "Wait for it")),
    };
    Err(Problem::new(format!("{name} {cause}"), format!("{wait}, or run `foredeck pause {name}` first.")))
}

pub fn require_ready(run: &Run) -> Result<()> {
    let (name, state) = (run.name(), run.state());
    let not_ready =
        || Problem::new(format!("{name} is {state}, not ready"), format!("`foredeck show {name}` says what it needs."));
    (state == State::Ready).then_some(()).ok_or_else(not_ready)
}

/// Files are compared with the run's base, so the user's own changes, brought in by sync, do not count.
pub async fn protected_changes(run: &Run, files: &mut Files, head: Head) -> Result<Vec<FilePath>> {
    let protection = Protection::of(&run.assignment.goal, run.assignment.working_folder())?;
    if protection.is_empty() {
        return Ok(Vec::new());
    }
    let effects = files.read(move |workspace| workspace.effects(head.base, head.files)).await?;
    Ok(effects.into_iter().filter(|effect| protection.forbids(effect)).map(|effect| effect.path).collect())
}

pub(super) async fn require_acceptable(recorder: &Recorder, files: &mut Files, force: bool) -> Result<()> {
    let (run, name) = (recorder.run(), recorder.run().name());
    require_stopped(run)?;
    if let Some(fork) = run.assignment.fork.as_ref().filter(|_| run.assignment.is_reviewer) {
        return Err(Problem::new(format!("{name} only reviews {}", fork.name), "Accept that run instead."));
    }
    if force {
        return Ok(());
    }
    if !run.is_goal_met() {
        return Err(Problem::new(
            format!("{name} has not met its goal: {}", run.progress().label().unwrap_or_default()),
            format!(
                "`foredeck goal {name}` says why. `foredeck resume {name}` lets it be verified or carry on; --force accepts it as it is."
            ),
        ));
    }
    let changed = protected_changes(run, files, recorder.head()?).await?;
    if !changed.is_empty() {
        return Err(Problem::new(
            format!("{name} has changed a protected file: {}", name_some(&changed, 5)),
            format!("Reject that change, or allow it with `foredeck goal {name} --unprotect GLOB`."),
        ));
    }
    Ok(())
}

pub async fn accept(
    recorder: &mut Recorder,
    files: &mut Files,
    selection: Selection,
    destination: Destination,
    force: bool,
) -> Result<Accepted> {
    let guard = files.lock_checkout().await;
    let family = files.settle_base(recorder).await?;
    require_acceptable(recorder, files, force).await?;
    let named = recorder.run().left_out.iter().filter(|it| selection.names(it));
    let notices: Vec<_> = named.filter_map(LeftOut::notice_when_taken).collect();
    let mut accepted = match destination {
        Destination::Checkout => deliver(recorder, files, (&guard, &family), selection, None).await?,
        Destination::Commit(wishes) => deliver(recorder, files, (&guard, &family), selection, Some(wishes)).await?,
        Destination::Branch { name, wishes } => {
            // The user's hooks may take long, and no file of the checkout is written.
            drop(guard);
            onto_branch(recorder, files, selection, name, wishes).await?
        }
    };
    accepted.outcome.warnings.extend(notices);
    Ok(accepted)
}

/// Accepts everything, unless the checkout has moved on since the run's base, and so since its verdict.
pub async fn accept_if_current(
    recorder: &mut Recorder,
    files: &mut Files,
    commit: Option<CommitWishes>,
) -> Result<Option<Accepted>> {
    let guard = files.lock_checkout().await;
    let (family, now) = (files.settle_base(recorder).await?, recorder.head()?);
    if !recorder.run().is_goal_met() || files.read(move |workspace| is_behind_checkout(workspace, now)).await? {
        return Ok(None);
    }
    require_acceptable(recorder, files, false).await?;
    deliver(recorder, files, (&guard, &family), Selection::default(), commit).await.map(Some)
}

/// Gives where the checkout stands, unless git is in the middle of something there that the run knows nothing of.
/// The checkout's files are then half made, and aborting would throw away what had been accepted into them.
pub async fn require_settled_checkout(run: &Run, files: &mut Files, commits: bool) -> Result<CheckoutState> {
    let state = files.read(|workspace| workspace.checkout_state()).await?;
    let Some(operation) = state.operation.filter(|&it| commits || run.assignment.operation != Some(it)) else {
        return Ok(state);
    };
    let name = operation.command();
    Err(Problem::new(
        format!("a git {name} is in progress in your checkout, so nothing was changed"),
        format!("Finish it with `git {name} --continue`, or give it up with `git {name} --abort`. Then try again."),
    ))
}

/// Accepts into the checkout, and commits there if that is wished for.
async fn deliver(
    recorder: &mut Recorder,
    files: &mut Files,
    (guard, family): (&Arc<CheckoutGuard>, &Family),
    selection: Selection,
    commit: Option<CommitWishes>,
) -> Result<Accepted> {
    let (state, commits) = (require_settled_checkout(recorder.run(), files, commit.is_some()).await?, commit.is_some());
    let pending = match commit {
        Some(wishes) => make_commit(recorder, files, guard, &selection, wishes).await?,
        None => None,
    };
    let touch_ups = pending.as_ref().map(|pending| pending.touch_ups.clone());
    let mut accepted = into_checkout(recorder, files, guard, family, (&selection, &touch_ups)).await?;
    let Outcome { summary, warnings, .. } = &mut accepted.outcome;
    warnings.extend(state.other_branch(&recorder.run().assignment));
    warnings.extend(state.operation.map(|operation| {
        format!("Your {0} is still in progress: `git add` the files, then `git {0} --continue`.", operation.command())
    }));
    let Some(pending) = pending else {
        warnings.extend(commits.then(|| format!("No commit was needed: {} has these changes.", state.label())));
        return Ok(accepted);
    };
    warnings.extend(pending.warning.clone());
    let done = format!("committed {:.8} on {}: {}", pending.id, state.label(), pending.subject);
    files.read(move |workspace| pending.move_branch(workspace)).await.map_err(|problem| Problem {
        remedy: format!("Fix that, then run `foredeck accept {} --commit` again.", recorder.run().name()),
        ..problem.during("the changes are in your checkout, but not committed")
    })?;
    *summary = format!("{summary}, and {done}");
    add_decision(recorder, &one_line(&capitalized(&done), 160), &[]);
    Ok(accepted)
}

async fn make_commit(
    recorder: &Recorder,
    files: &mut Files,
    guard: &Arc<CheckoutGuard>,
    selection: &Selection,
    wishes: CommitWishes,
) -> Result<Option<PendingCommit>> {
    let (run, guard) = (recorder.run(), Arc::clone(guard));
    let (request, remedy) =
        (CommitRequest::new(run, recorder.head()?, selection.clone(), wishes), conflict_remedy(run));
    let make = move |workspace: &mut _| {
        // A conflict is reported before any hook runs, or a passphrase is asked for.
        drop(plan_accept(workspace, guard, (request.now, 0), (&request.selection, None), &remedy)?);
        PendingCommit::make(workspace, &request)
    };
    files.read(make).await
}

async fn into_checkout(
    recorder: &mut Recorder,
    files: &mut Files,
    guard: &Arc<CheckoutGuard>,
    family: &Family,
    (selection, touch_ups): (&Selection, &Option<TouchUps>),
) -> Result<Accepted> {
    let mut tries = 1;
    loop {
        match merge_once(recorder, files, guard, selection, touch_ups.clone()).await {
            Err(problem) if problem.is(ProblemKind::ChangedMeanwhile) && tries < MOST_TRIES => tries += 1,
            merged => {
                let (summary, changes, is_whole) = merged?;
                wake_relatives(recorder, family);
                return Ok(Accepted { outcome: outcome(recorder.run(), summary, changes, selection), is_whole });
            }
        }
    }
}

fn conflict_remedy(run: &Run) -> String {
    let mut remedy = format!(
        "Run `foredeck sync {}` to hand the conflict to the agent, then accept again. If what is in the way is ignored by git, move it aside instead.",
        run.name()
    );
    if !run.rollbacks.is_empty() && !run.receipts().is_empty() {
        remedy += &format!(
            " If it is an accept that you have rolled back past, take that out with `foredeck accept {} --undo`.",
            run.name()
        );
    }
    remedy
}

async fn merge_once(
    recorder: &mut Recorder,
    files: &mut Files,
    guard: &Arc<CheckoutGuard>,
    selection: &Selection,
    touch_ups: Option<TouchUps>,
) -> Result<(String, Vec<FileEffect>, bool)> {
    let (run, now, guard, chosen) = (recorder.run(), recorder.head()?, Arc::clone(guard), selection.clone());
    let remedy = conflict_remedy(run);
    let (step, has_earlier) = (run.last_step, !run.acceptances.is_empty());
    let (plan, changes) = files
        .read(move |workspace| plan_accept(workspace, guard, (now, step), (&chosen, touch_ups.as_deref()), &remedy))
        .await?;
    let (summary, receipt) =
        (format!("Accepted {} into your checkout", describe(&selection.picks, &changes)), plan.receipt());
    // Accepting nothing must not hide the accept before it from an undo.
    if has_earlier && changes.is_empty() && plan.size() == 0 {
        let is_whole = record_accept(recorder, &summary, &changes, now.unaccepted.files == 0);
        return Ok((summary, changes, is_whole));
    }
    let is_whole = files
        .commit(recorder, plan, |recorder, scan, _| {
            recorder.record(Event::Accepted(Acceptance::Checkout { receipt }));
            record_accept(recorder, &summary, &changes, scan.head.unaccepted.files == 0)
        })
        .await?;
    Ok((summary, changes, is_whole))
}

async fn onto_branch(
    recorder: &mut Recorder,
    files: &mut Files,
    selection: Selection,
    name: String,
    wishes: CommitWishes,
) -> Result<Accepted> {
    let (run, now, branch) = (recorder.run(), recorder.head()?, name.clone());
    let (request, previous) =
        (CommitRequest::new(run, now, selection.clone(), wishes), run.commit_on(&name).map(str::to_owned));
    let made = files.read(move |workspace| request.commit_to_branch(workspace, &branch, previous.as_deref())).await?;
    let (commit, changes) = (made.id, made.changes);
    let summary = format!("Accepted {} as commit {commit:.8} on branch {name}", describe(&selection.picks, &changes));
    let is_whole = selection.is_everything();
    recorder.record(Event::Accepted(Acceptance::Branch { name, commit, files: is_whole.then_some(now.files) }));
    record_accept(recorder, &summary, &changes, is_whole);
    let mut outcome = outcome(recorder.run(), summary, changes, &selection);
    outcome.warnings.extend(made.warning);
    Ok(Accepted { outcome, is_whole })
}

fn record_accept(recorder: &mut Recorder, summary: &str, changes: &[FileEffect], is_whole: bool) -> bool {
    if is_whole {
        withdraw_holds(recorder);
        recorder.enter(State::Accepted, None);
    }
    add_decision(recorder, summary, changes);
    is_whole
}

fn add_decision(recorder: &mut Recorder, summary: &str, changes: &[FileEffect]) {
    let files = changes.iter().take(FILES_NAMED).map(|effect| effect.path.to_string()).collect();
    recorder.add_step(
        Author::User,
        Step { files, irreversible: true, ..Step::new(StepKind::Decision, StepStatus::Ok, summary) },
    );
}

/// Adds what the user must know besides: what was left out, and what the verdict does not cover.
fn outcome(run: &Run, summary: String, changes: Vec<FileEffect>, selection: &Selection) -> Outcome {
    let (mut run, name) = (run.clone(), run.name());
    // A branch does not change the list, and a host's list is from before the accept.
    run.left_out.retain(|it| !selection.names(it));
    let remedy = (!run.left_out.is_empty()).then(|| format!("`foredeck accept {name} PATH` takes what was left out."));
    let is_part = !selection.is_everything() && run.phase != State::Accepted;
    let warnings = remedy.into_iter().chain(run.verdict_warnings(is_part)).collect();
    Outcome { summary, changes, conflicts: Vec::new(), warnings, left_out: run.left_out }
}

/// What they share with this run has just reached the checkout, or left it.
fn wake_relatives(recorder: &Recorder, family: &Family) {
    let living = family.relatives().iter().filter(|run| run.phase != State::Discarded);
    living.for_each(|run| recorder.hub().signal(Signal::FollowRelatives(run.id)));
}

pub async fn undo(recorder: &mut Recorder, files: &mut Files) -> Result<Outcome> {
    require_stopped(recorder.run())?;
    let name = recorder.run().name();
    let nothing = || Problem::new(format!("{name} has no accept to undo"), "`foredeck log` shows what was accepted.");
    let record = |recorder: &mut Recorder, receipt, summary: String, changes: Vec<FileEffect>| {
        recorder.record(Event::AcceptUndone { receipt });
        if recorder.run().phase == State::Accepted {
            recorder.enter(State::Ready, None);
        }
        add_decision(recorder, &summary, &changes);
        Outcome { summary, changes, ..Outcome::default() }
    };
    match recorder.run().acceptances.last().cloned().ok_or_else(nothing)? {
        Acceptance::Branch { name, .. } => {
            Ok(record(recorder, None, format!("Undid the accept; branch {name} stays until you delete it"), Vec::new()))
        }
        Acceptance::Checkout { receipt } => {
            let (guard, now) = (files.lock_checkout().await, recorder.head()?);
            let held = Arc::clone(&guard);
            let (plan, changes) = files.read(move |workspace| plan_undo(workspace, held, now, receipt)).await?;
            let was_committed = files.read(move |workspace| Ok(is_committed(workspace, receipt))).await?;
            let (summary, receipt) =
                (format!("Undid the accept: {} back as before", count(changes.len(), "file")), plan.receipt());
            let mut outcome = files
                .commit(recorder, plan, |recorder, _, _| record(recorder, Some(receipt), summary, changes))
                .await?;
            let stays =
                "Those changes were committed, and the commit stays: git now shows their reversal as uncommitted.";
            outcome.warnings.extend(was_committed.then(|| stays.to_owned()));
            // The undo stands even if this fails, and the next accept tries again.
            match files.settle_base(recorder).await {
                Ok(family) => wake_relatives(recorder, &family),
                Err(problem) => tracing::warn!("the base was not settled after the undo: {}", problem.cause),
            }
            Ok(outcome)
        }
    }
}
