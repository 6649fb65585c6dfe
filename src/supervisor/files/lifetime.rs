//! Making a workspace and deleting it, with the steps that say what was not as expected.

use std::sync::Arc;
use std::time::Duration;

use super::handle::Handle;
use super::set_aside::keep_verdict;
use crate::fault;
use crate::journal::Durability;
use crate::problem::{ProblemKind, Result};
use crate::run::{Author, Event, FilePath, Head, Preparation, Step, StepKind, StepStatus};
use crate::supervisor::recorder::Recorder;
use crate::supervisor::waking::outdate_setup;
use crate::text::name_some;
use crate::workspace::{Effort, Family, Recipe, Reuse, Workspace, create_first, has_sources};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

pub async fn create(
    handle: &mut Handle,
    recorder: &mut Recorder,
    family: Family,
    recipe: Option<Recipe>,
    effort: Arc<Effort>,
) -> Result<Reuse> {
    let (assignment, shared) = (recorder.run().assignment.clone(), Arc::clone(&effort));
    let source = match &assignment.fork {
        Some(fork) => recorder.hub().own_workspace(&recorder.hub().run(fork.run).await?),
        None => assignment.project,
    };
    let mut creation = std::pin::pin!(handle.run(move |workspace| match assignment.fork {
        Some(fork) => {
            let (head, lost) = workspace.create_from(fork.checkpoint, &source, &family)?;
            Ok((workspace.without_set_aside(head)?, lost, Reuse::Nothing))
        }
        None => create_first(workspace, assignment.from.as_deref(), recipe, &shared).map(|(head, reuse)| (
            head,
            Vec::new(),
            reuse
        )),
    }));
    let (head, lost, reuse) = loop {
        match tokio::time::timeout(PROGRESS_INTERVAL, &mut creation).await {
            Ok(Err(problem)) if problem.is(ProblemKind::ParentsConflict) => return Err(problem),
            Ok(created) => break created.map_err(|problem| problem.during("the workspace could not be made"))?,
            Err(_) => recorder.record(Event::Activity(Some(effort.describe()))),
        }
        // A journal that cannot be written is reported once the copying has ended.
        let _ = recorder.flush(Durability::Streamed).await;
    };
    fault::point("created");
    record_first_checkpoint(recorder, (head, lost));
    let summary = match reuse {
        Reuse::Nothing => return Ok(reuse),
        Reuse::Dependencies => "Took the dependencies that were installed in advance",
        Reuse::Everything => {
            recorder.record(Event::Prepared(Preparation::Done));
            "Took a workspace that was set up in advance"
        }
    };
    recorder.add_step(Author::Setup, Step::new(StepKind::Other, StepStatus::Ok, summary));
    Ok(reuse)
}

/// Deletes the snapshot and the rest of a spare, if the run had them.
pub async fn drop_sources(handle: &mut Handle, recorder: &mut Recorder) -> Result<()> {
    if has_sources(&recorder.hub().folders.run(recorder.run().id.0)) {
        // Until the journal has the workspace, a crash would have it made again.
        recorder.flush(Durability::Synced).await?;
        if let Err(problem) = handle.run(|workspace| crate::workspace::drop_sources(workspace)).await {
            tracing::warn!("{}", problem.cause);
        }
    }
    Ok(())
}

pub async fn remake(handle: &mut Handle, recorder: &mut Recorder, family: Family) -> Result<()> {
    let (head, checkout) = (recorder.head()?, recorder.run().assignment.project.clone());
    if let Some(place) = handle.run(|workspace| workspace.vacate()).await? {
        recorder.report(
            StepStatus::Ok,
            format!("Moved what lay in the place of the freed workspace to {}", place.display()),
        );
    }
    let create = move |workspace: &mut Workspace| {
        workspace.create_from(head.checkpoint, &checkout, &family).inspect_err(|_| drop(workspace.remove()))
    };
    let created = handle.run(create).await?;
    let remade = created.0;
    let is_same = handle.run(move |workspace| workspace.effects(head.files, remade.files)).await?.is_empty();
    outdate_setup(recorder);
    record_first_checkpoint(recorder, created);
    if is_same {
        keep_verdict(recorder, head, remade);
    }
    recorder.record(Event::Freed(false));
    Ok(())
}

fn record_first_checkpoint(recorder: &mut Recorder, (head, lost): (Head, Vec<FilePath>)) {
    recorder.record(Event::Checkpoint(head.into()));
    if !lost.is_empty() {
        let summary = format!("Not copied, being too large for checkpoints and changed since: {}", name_some(&lost, 3));
        recorder.report(StepStatus::Failed, summary);
    }
}

pub async fn remove_rest(handle: &mut Handle, recorder: &mut Recorder) -> Result<()> {
    let others = handle.run(|workspace| workspace.remove_rest()).await?;
    if !others.is_empty() {
        let others: Vec<_> = others.iter().map(|path| path.display()).collect();
        recorder.report(StepStatus::Ok, format!("Left what lay beside the workspace: {}", name_some(&others, 3)));
    }
    Ok(())
}
