//! Accepting into the checkout or onto a branch.

use std::sync::Arc;

use super::conditions::{ancestor_commits, require_acceptable, require_parents_merged, require_settled_checkout};
use super::git_use::warn_of_git_use;
use super::lacks::{warn_of_gone, warn_of_lacks, warn_of_uncommitted};
use super::request::commit_request;
use crate::problem::{Problem, ProblemKind, Result};
use crate::run::{
    Acceptance, Author, CommitWishes, Destination, Event, FileEffect, FilePath, Finding, LeftOut, Outcome, Pick, Run,
    Selection, State, Step, StepKind, StepStatus, Waiver,
};
use crate::supervisor::files::{FILES_NAMED, Files};
use crate::supervisor::hub::Signal;
use crate::supervisor::recorder::Recorder;
use crate::supervisor::reviews;
use crate::supervisor::waking::withdraw_holds;
use crate::text::{capitalized, count, name_some, one_line};
use crate::workspace::{
    CheckoutGuard, CommitRequest, Family, PendingCommit, TouchUps, commit_to_branch, is_behind_checkout,
    just_overwritten, lacking_in_head, plan_accept,
};

/// How often the merge is made, if a file is saved while it is being written.
const MOST_TRIES: usize = 3;
const MOST_FINDINGS: usize = 5;

pub struct Accepted {
    pub outcome: Outcome,
    /// The run has just become `accepted`, so what it keeps going can be ended.
    pub is_whole: bool,
    /// It has neither changed a file nor made a commit.
    is_empty: bool,
}

impl Accepted {
    async fn with_git_warnings(mut self, recorder: &Recorder, files: &mut Files) -> Self {
        if self.is_whole {
            self.outcome.warnings.extend(warn_of_git_use(recorder.run(), files).await);
        }
        self
    }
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

pub async fn accept(
    recorder: &mut Recorder,
    files: &mut Files,
    selection: Selection,
    destination: Destination,
    waiver: Waiver,
) -> Result<Accepted> {
    let guard = files.lock_checkout().await;
    let family = files.settle_base(recorder).await?;
    require_acceptable(recorder, files, waiver).await?;
    let named = recorder.run().left_out.iter().filter(|it| selection.names(it));
    let notices: Vec<_> = named.filter_map(LeftOut::notice_when_taken).collect();
    let mut old_verdict = None;
    if !matches!(destination, Destination::Branch { .. }) {
        require_parents_merged(recorder, files, waiver).await?;
        old_verdict = warn_of_old_verdict(recorder, files).await;
    }
    let is_everything = selection.is_everything();
    let mut accepted = match destination {
        Destination::Checkout => deliver(recorder, files, (&guard, &family), selection, None).await?,
        Destination::Commit(wishes) => deliver(recorder, files, (&guard, &family), selection, Some(wishes)).await?,
        Destination::Branch { name, wishes } => {
            // The user's hooks may take long, and no file of the checkout is written.
            drop(guard);
            onto_branch(recorder, files, selection, name, wishes).await?
        }
    };
    // A part is said to be unverified anyway, and an accept that brings nothing needs no verdict.
    let needs_verdict = (is_everything || accepted.is_whole) && !accepted.is_empty;
    accepted.outcome.warnings.extend(notices.into_iter().chain(old_verdict.filter(|_| needs_verdict)));
    Ok(accepted.with_git_warnings(recorder, files).await)
}

/// A checkout that cannot be compared is no reason not to accept.
async fn warn_of_old_verdict(recorder: &Recorder, files: &mut Files) -> Option<String> {
    let run = recorder.run();
    let now = run.head.filter(|_| run.is_goal_met() && !run.assignment.goal.is_empty())?;
    let what = match &run.assignment.after[..] {
        [] => "your checkout has changed since the run last copied it".to_owned(),
        parents => {
            format!("your checkout, or what it has of {}, differs from what the run built on", name_some(parents, 3))
        }
    };
    let warning = format!(
        "Its verdict was for older files: {what}, and the two together have not been verified. `foredeck land` does \
         that before it accepts."
    );
    files.read(move |workspace| is_behind_checkout(workspace, now)).await.ok()?.then_some(warning)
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
    require_acceptable(recorder, files, Waiver::Nothing).await?;
    require_parents_merged(recorder, files, Waiver::Nothing).await?;
    let accepted = deliver(recorder, files, (&guard, &family), Selection::default(), commit).await?;
    Ok(Some(accepted.with_git_warnings(recorder, files).await))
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
    let lacks = match pending.as_ref() {
        Some(pending) => warn_of_lacks(recorder, files, &pending.id).await,
        None => Vec::new(),
    };
    let touch_ups = pending.as_ref().map(|pending| pending.touch_ups.clone());
    let earlier = recorder.run().receipts();
    let is_repeated = !earlier.is_empty() && recorder.run().unaccepted().files == 0;
    let lacking = match commits && pending.is_none() {
        true => lacking_in_branch(recorder, files, &selection).await?,
        false => Vec::new(),
    };
    // Once it is accepted, a change is no longer there to be reviewed.
    let mut overruling = overruling_findings(recorder).await;
    let mut accepted = into_checkout(recorder, files, guard, family, (&selection, &touch_ups)).await?;
    let Outcome { summary, warnings, changes, .. } = &mut accepted.outcome;
    let undo = format!("foredeck accept {} --undo", recorder.run().name());
    if !overruling.is_empty() {
        let remaining = overruling_findings(recorder).await;
        overruling.retain(|finding| remaining.iter().all(|it| it.id != finding.id));
    }
    warnings.extend(overruling.iter().take(MOST_FINDINGS).map(|it| format!("{it} `{undo}` takes the accept back.")));
    if !changes.is_empty() {
        warnings.extend(warn_of_gone(recorder, files).await);
        warnings.extend(warn_of_overwritten(recorder, files, &undo).await);
    }
    warnings.extend((is_repeated && !commits && changes.is_empty()).then(|| {
        format!("All of it was accepted before. If you have since removed some, run `{undo}` and accept again.")
    }));
    warnings.extend(state.other_branch(&recorder.run().assignment));
    warnings.extend(state.operation.map(|operation| {
        format!("Your {0} is still in progress: `git add` the files, then `git {0} --continue`.", operation.command())
    }));
    let uncommitted = match commits {
        true => {
            warn_of_uncommitted(
                files,
                recorder.head()?,
                earlier,
                pending.as_ref().map_or("HEAD", |pending| &pending.id),
            )
            .await
        }
        false => None,
    };
    let Some(pending) = pending else {
        warnings.extend(commits.then(|| match lacking.is_empty() {
            true if uncommitted.is_some() => {
                format!("The run has nothing to add to the last commit of {}.", state.label())
            }
            true => format!("No commit was needed: {} has these changes.", state.label()),
            false => format!(
                "No commit was made. You accepted the changes to {} before, but those files have them neither in {} \
                 nor in your checkout. If you have moved them, commit them with git. Otherwise run `{undo}` and accept \
                 again.",
                name_some(&lacking, 3),
                state.label()
            ),
        }));
        warnings.extend(uncommitted);
        return Ok(accepted);
    };
    let uncommitted = uncommitted.filter(|warning| !pending.warnings.contains(warning));
    warnings.extend(pending.warnings.iter().cloned().chain(uncommitted).chain(lacks));
    let with_accepted = match pending.accepted_before.is_empty() || changes.is_empty() {
        true => String::new(),
        false => format!(", with what you had accepted of {},", name_some(&pending.accepted_before, 3)),
    };
    let done = format!(
        "committed {:.8}{}{with_accepted} on {}: {}",
        pending.id,
        and_earlier(pending.earlier),
        state.label(),
        pending.subject
    );
    files.read(move |workspace| pending.move_branch(workspace)).await.map_err(|problem| Problem {
        remedy: format!("Fix that, then run `foredeck accept {} --commit` again.", recorder.run().name()),
        ..problem.during("the changes are in your checkout, but not committed")
    })?;
    *summary = match changes.is_empty() {
        true => format!("Your checkout had the changes already; {done}"),
        false => format!("{summary}, and {done}"),
    };
    recorder.add_step(Author::User, decision(&one_line(&capitalized(&done), 160), &[]));
    Ok(Accepted { is_empty: false, ..accepted })
}

/// For an accept that is recorded. Git cannot bring these lines back.
async fn warn_of_overwritten(recorder: &Recorder, files: &mut Files, undo: &str) -> Option<String> {
    let (now, receipts) = (recorder.run().head?, recorder.run().receipts());
    let paths = files.read(move |workspace| just_overwritten(workspace, now, &receipts)).await.ok()?;
    (!paths.is_empty()).then(|| {
        format!(
            "This changed or removed uncommitted lines in {}. `{undo}` takes the accept back.",
            name_some(&paths, 5)
        )
    })
}

/// Findings block nothing, but the user must hear of those that undo their own work, also without a review.
async fn overruling_findings(recorder: &Recorder) -> Vec<Finding> {
    let run = recorder.run();
    if run.evidence.syncs.is_empty() && run.evidence.rejections.is_empty() && run.assignment.after.is_empty() {
        return Vec::new();
    }
    let findings = reviews::of_run(recorder.hub(), run, None).await.unwrap_or_default().findings;
    findings.into_iter().filter(|finding| finding.kind.overrules_user()).collect()
}

async fn lacking_in_branch(recorder: &Recorder, files: &mut Files, selection: &Selection) -> Result<Vec<FilePath>> {
    let request = CommitRequest::new(recorder.run(), recorder.head()?, selection.clone(), CommitWishes::default());
    files.read(move |workspace| lacking_in_head(workspace, &request)).await
}

/// " and 2 earlier commits", or nothing.
fn and_earlier(commits: usize) -> String {
    if commits == 0 { String::new() } else { format!(" and {}", count(commits, "earlier commit")) }
}

async fn make_commit(
    recorder: &Recorder,
    files: &mut Files,
    guard: &Arc<CheckoutGuard>,
    selection: &Selection,
    wishes: CommitWishes,
) -> Result<Option<PendingCommit>> {
    let (run, guard) = (recorder.run(), Arc::clone(guard));
    let (request, remedy) = (commit_request(recorder, selection.clone(), wishes).await?, conflict_remedy(run));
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
                let is_empty = changes.is_empty();
                return Ok(Accepted {
                    outcome: outcome(recorder.run(), summary, changes, selection),
                    is_whole,
                    is_empty,
                });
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
        if selection.is_everything() {
            files.accept_shared(recorder).await?;
        }
        let (summary, is_whole) = ("Accepted nothing new".to_owned(), now.unaccepted.files == 0);
        // The step that says what was accepted stays the run's last.
        if !is_whole || recorder.run().phase != State::Accepted {
            record_accept(recorder, &summary, &changes, is_whole);
        }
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
        (commit_request(recorder, selection.clone(), wishes).await?, run.commit_on(&name).map(str::to_owned));
    let below = ancestor_commits(recorder).await?;
    let made = files
        .read(move |workspace| commit_to_branch(&request, workspace, &branch, previous.as_deref(), &below))
        .await?;
    let (commit, changes) = (made.id, made.changes);
    let summary = match changes.is_empty() {
        true => format!("Brought branch {name} up to date with the run's last sync, as commit {commit:.8}"),
        false => format!(
            "Accepted {} as commit {commit:.8}{} on branch {name}",
            describe(&selection.picks, &changes),
            and_earlier(made.earlier)
        ),
    };
    let (is_whole, lacks) = (selection.is_everything(), warn_of_lacks(recorder, files, &commit).await);
    recorder.record(Event::Accepted(Acceptance::Branch {
        name,
        commit,
        files: is_whole.then_some(now.files),
        receipt: Some(made.receipt),
    }));
    record_accept(recorder, &summary, &changes, is_whole);
    let mut outcome = outcome(recorder.run(), summary, changes, &selection);
    outcome.warnings.extend(made.warnings.into_iter().chain(lacks));
    Ok(Accepted { outcome, is_whole, is_empty: false })
}

fn record_accept(recorder: &mut Recorder, summary: &str, changes: &[FileEffect], is_whole: bool) -> bool {
    if is_whole {
        withdraw_holds(recorder);
        recorder.enter(State::Accepted, None);
    }
    recorder.add_step(Author::User, decision(summary, changes));
    is_whole
}

pub(super) fn decision(summary: &str, changes: &[FileEffect]) -> Step {
    let files = changes.iter().take(FILES_NAMED).map(|effect| effect.path.to_string()).collect();
    Step { files, irreversible: true, ..Step::new(StepKind::Decision, StepStatus::Ok, summary) }
}

/// Adds what the user must know besides: what was left out, and what the verdict does not cover.
fn outcome(run: &Run, summary: String, changes: Vec<FileEffect>, selection: &Selection) -> Outcome {
    let (mut run, name) = (run.clone(), run.name());
    // A branch does not change the list, and a host's list is from before the accept.
    run.left_out.retain(|it| !selection.names(it));
    let remedy = run
        .left_out
        .iter()
        .any(LeftOut::is_only_copy)
        .then(|| format!("`foredeck accept {name} PATH` takes what was left out."));
    let is_part = !selection.is_everything() && run.phase != State::Accepted;
    let warnings = remedy.into_iter().chain(run.verdict_warnings(is_part)).collect();
    Outcome { summary, changes, conflicts: Vec::new(), warnings, left_out: run.left_out }
}

/// What they share with this run has just reached the checkout, or left it.
pub(super) fn wake_relatives(recorder: &Recorder, family: &Family) {
    let living = family.relatives().iter().filter(|run| run.phase != State::Discarded);
    living.for_each(|run| recorder.hub().signal(Signal::SettleBase(run.id)));
}
