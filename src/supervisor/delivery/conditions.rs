//! What must hold before a run's changes may be delivered.

use crate::goal::Protection;
use crate::problem::{Problem, Result};
use crate::run::{CheckoutState, Delay, FilePath, Head, Layer, Run, State, Waiver};
use crate::supervisor::files::Files;
use crate::supervisor::recorder::Recorder;
use crate::text::name_some;
use crate::workspace::{is_behind_checkout, lacks_layers};

pub fn require_stopped(run: &Run) -> Result<()> {
    let (name, (cause, wait)) = match run.state() {
        _ if !run.phase.is_active() => return Ok(()),
        State::Waiting => (run.name(), ("is still working, and waits for you".to_owned(), "See `foredeck inbox`")),
        _ => (run.name(), (format!("is still working ({})", run.now()), "Wait for it")),
    };
    Err(Problem::new(format!("{name} {cause}"), format!("{wait}, or run `foredeck pause {name}` first.")))
}

pub fn require_ready(run: &Run) -> Result<()> {
    let name = run.name();
    let (cause, remedy) = match run.state() {
        State::Ready => return Ok(()),
        State::Working => (format!("{name} is working, not ready ({})", run.now()), "Wait for it.".to_owned()),
        State::Paused if run.problem.is_none() => {
            (format!("{name} is paused, not ready"), format!("`foredeck resume {name}` lets it go on."))
        }
        state => (format!("{name} is {state}, not ready"), format!("`foredeck show {name}` says what it needs.")),
    };
    Err(Problem::new(cause, remedy))
}

pub(super) async fn runs_if_child(recorder: &Recorder) -> Result<Vec<Run>> {
    let assignment = &recorder.run().assignment;
    if assignment.after.is_empty() {
        return Ok(Vec::new());
    }
    Ok(recorder.hub().journal.runs(Some(&assignment.project)).await?.0)
}

/// A sync must not bring in half of a parent's turn. Gives what the run builds on.
pub async fn require_parents_ready(recorder: &Recorder) -> Result<Vec<Layer>> {
    let (run, runs) = (recorder.run(), runs_if_child(recorder).await?);
    let Some(delay) = Delay::of(run.unaccepted_ancestors(&runs)) else { return Ok(run.layers(&runs)) };
    let cause = format!("{} builds on a run that is not ready. {}", run.name(), delay.cause());
    Err(Problem::new(cause, "Sync it once that one is."))
}

pub fn require_parents_accepted(run: &Run, runs: &[Run]) -> Result<()> {
    let first: Vec<_> = run.unaccepted_ancestors(runs).into_iter().map(Run::name).collect();
    let named = if run.assignment.is_group { String::new() } else { first.join(" ") + " " };
    let refusal = || {
        Problem::new(
            format!("{} builds on {}, which your checkout does not have yet", run.name(), name_some(&first, 3)),
            format!("Accept that first, or land them in order with `foredeck land {named}{}`.", run.name()),
        )
    };
    first.is_empty().then_some(()).ok_or_else(refusal)
}

/// The commits of the ancestors that were accepted only onto a branch, oldest first.
pub(super) async fn ancestor_commits(recorder: &Recorder) -> Result<Vec<String>> {
    let runs = runs_if_child(recorder).await?;
    let commit = |run: &Run| Some(run.commit_of(run.head?.files)?.to_owned());
    Ok(recorder.run().ancestors_on_branches(&runs).into_iter().filter_map(commit).collect())
}

/// A parent that was accepted onto a branch reaches the checkout only when the user merges that.
pub(super) async fn require_parents_merged(recorder: &Recorder, files: &mut Files, waiver: Waiver) -> Result<()> {
    let (run, runs, now) = (recorder.run(), runs_if_child(recorder).await?, recorder.head()?);
    let (name, parents) = (run.name(), run.ancestors_on_branches(&runs));
    let Some(first) = parents.first().filter(|_| waiver != Waiver::Everything) else { return Ok(()) };
    files.build_on(run.layers(&runs));
    if !files.read(move |workspace| lacks_layers(workspace, now)).await? {
        return Ok(());
    }
    let names = name_some(&parents.iter().map(|parent| parent.name()).collect::<Vec<_>>(), 3);
    Err(Problem::new(
        format!("{name} builds on {names}, which you accepted onto a branch, and which your checkout does not have"),
        format!(
            "Merge that branch first, or run `foredeck accept {}`. `foredeck accept {name} --force` takes {name} alone.",
            first.name()
        ),
    ))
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

pub(super) async fn require_acceptable(recorder: &Recorder, files: &mut Files, waiver: Waiver) -> Result<()> {
    let (run, name) = (recorder.run(), recorder.run().name());
    require_stopped(run)?;
    if let Some(fork) = run.assignment.fork.as_ref().filter(|_| run.assignment.is_reviewer) {
        return Err(Problem::new(format!("{name} only reviews {}", fork.name), "Accept that run instead."));
    }
    let (runs, now) = (runs_if_child(recorder).await?, recorder.head()?);
    require_parents_accepted(run, &runs)?;
    if waiver == Waiver::Everything {
        return Ok(());
    }
    // A sync takes the discarded run's changes out, and has the rest verified again.
    if let Some(lost) = run.ancestors(&runs).into_iter().find(|it| it.is_thrown_away() && it.has_work())
        && files.read(move |workspace| is_behind_checkout(workspace, now)).await?
    {
        return Err(Problem::new(
            format!("{name} builds on {}, which was discarded", lost.name()),
            format!("`foredeck sync {name}` has it verified without that; --force accepts it as it is."),
        ));
    }
    if !run.is_goal_met() && waiver != Waiver::Goal {
        let why = if run.progress().stale { ", since its files have changed after they were verified" } else { "" };
        return Err(Problem::new(
            format!("{name} has not met its goal: {}{why}", run.progress().label().unwrap_or_default()),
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
