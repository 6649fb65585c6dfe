//! What must hold before a run's changes may be delivered.

use crate::goal::Protection;
use crate::problem::{Problem, Result};
use crate::run::{CheckoutState, FilePath, Head, Run, State};
use crate::supervisor::files::Files;
use crate::supervisor::recorder::Recorder;
use crate::text::name_some;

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
