//! A run's first workspace, made from a spare, from the snapshot of a queued run, or from the checkout.

use std::path::Path;
use std::time::Duration;

use super::cleanup::{SNAPSHOT, SPARE, remove_folder, remove_in_background};
use super::effort::Effort;
use super::source::{Source, drop_snapshot};
use super::spare::{Recipe, Spare};
use super::working_copy::Workspace;
use super::write::BACKDATING;
use crate::problem::{Problem, ProblemKind, Result};
use crate::run::{CheckpointId, Head, ObjectId};

/// What a new workspace got from a spare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Nothing,
    Dependencies,
    /// It needs no set-up.
    Everything,
}

/// Makes a run's first workspace from its snapshot, or else from the checkout or its revision `from`.
/// `recipe` is absent if the run has no set-up.
pub fn create_first(
    workspace: &mut Workspace,
    from: Option<&str>,
    recipe: Option<Recipe>,
    effort: &Effort,
) -> Result<(Head, Reuse)> {
    let folder = workspace.run_folder().to_owned();
    let spare = Spare::claim(&folder, recipe);
    if let Some(spare) = &spare
        && let Some(source) = spare.source(recipe)
        && Source::snapshot(workspace, from, effort)?.digest(workspace)? == source
    {
        match spare.take_whole(workspace) {
            Ok(head) => return Ok((head, Reuse::Everything)),
            Err(problem) => tracing::warn!("the spare workspace is not used: {}", problem.cause),
        }
    }
    // The sandbox's copy of the git settings belongs to the spare's repository.
    remove_folder(&folder.join("sandbox"))?;
    // The new files must be younger than all that the spare has built, or a build tool would take that for theirs.
    let age = spare.as_ref().map_or(Duration::MAX, Spare::age);
    std::thread::sleep((BACKDATING + Duration::from_secs(1)).saturating_sub(age));
    let head = create_anew(workspace, from, effort)?;
    let kept = spare.map(|spare| spare.hand_down(workspace, head)).transpose();
    let kept = kept.inspect_err(|problem| tracing::warn!("the spare's packages are not used: {}", problem.cause));
    match kept {
        Ok(None | Some(false)) => Ok((head, Reuse::Nothing)),
        Ok(Some(true)) => Ok((workspace.checkpoint(head)?, Reuse::Dependencies)),
        Err(_) => Ok((create_anew(workspace, from, effort)?, Reuse::Nothing)),
    }
}

fn create_anew(workspace: &mut Workspace, from: Option<&str>, effort: &Effort) -> Result<Head> {
    if let Some(snapshot) = Source::snapshot_in(workspace.run_folder())? {
        return workspace.create(&snapshot, effort).or_else(|problem| match problem.is(ProblemKind::Damaged) {
            true => drop_snapshot(workspace).and(Err(Problem::new(
                "the files that were saved when the run was queued are damaged",
                "Resume the run to start it from your checkout as it is now.",
            ))),
            false => Err(problem),
        });
    }
    let generation = workspace.store.generation();
    let attempt = |workspace: &mut Workspace| workspace.create(&Source::read(workspace, from, effort)?, effort);
    // Objects that were relied on have turned out damaged. The checkout still has them all.
    attempt(workspace)
        .or_else(|problem| if workspace.store.generation() == generation { Err(problem) } else { attempt(workspace) })
}

/// Saves the checkout, or its revision `from`, for a workspace that is made later.
pub fn take_snapshot(workspace: &Workspace, from: Option<&str>, effort: &Effort) -> Result<()> {
    Source::snapshot(workspace, from, effort).map(drop)
}

/// Deletes what the first workspace was made from. The journal must have its checkpoint.
pub fn drop_sources(workspace: &Workspace) -> Result<()> {
    drop_snapshot(workspace).and_then(|()| remove_in_background(&workspace.run_folder().join(SPARE)))
}

pub fn has_sources(run_folder: &Path) -> bool {
    has_snapshot(run_folder) || run_folder.join(SPARE).exists()
}

pub fn has_snapshot(run_folder: &Path) -> bool {
    run_folder.join(SNAPSHOT).exists()
}

/// The checkpoints and trees that a run without a workspace needs in order to get one.
pub fn stored_sources(run_folder: &Path) -> Result<(Vec<CheckpointId>, Vec<ObjectId>)> {
    let checkpoints = Spare::read(run_folder).into_iter().flat_map(|spare| spare.checkpoints());
    let tree = Source::snapshot_in(run_folder)?.and_then(|snapshot| snapshot.tree());
    Ok((checkpoints.collect(), Vec::from_iter(tree)))
}
