//! Finding a run, and reading its files and changes.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::import;
use super::shared::Services;
use crate::config::close_word;
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{Reply, expect_reply};
use crate::run::{Bytes, Extent, Run, RunId, State, StepKind, StepNumber};
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Job;
use crate::trajectory::review_of;
use crate::workspace::Span;

/// How far back hunks are traced to the steps that made them.
const STEPS_TRACED: usize = 1000;
const LOOK_PATIENCE: Duration = Duration::from_secs(5);

/// Gives the journal's run if the files cannot be had, or the run's task is busy.
pub async fn look(Services { hub, registry, .. }: &Services, id: RunId) -> Result<Reply> {
    let run = hub.run(id).await?;
    // Only then can somebody have edited the workspace without its run knowing.
    let is_with_user = !run.phase.is_active() && run.phase != State::Discarded && !run.is_freed && run.head.is_some();
    if is_with_user
        && run.mirror.is_none()
        && let Ok(Ok(reply)) = tokio::time::timeout(LOOK_PATIENCE, registry.submit(id, Job::Look, None)).await
    {
        return Ok(reply);
    }
    Ok(Reply::Run(Box::new(run)))
}

pub async fn patch(
    Services { hub, registry, .. }: &Services,
    run: RunId,
    step: Option<StepNumber>,
    environment: Option<Environment>,
) -> Result<Reply> {
    if let Some(patch) = import::patch(hub, &hub.run(run).await?, step).await? {
        return Ok(Reply::Patch { patch: Bytes(patch.into_bytes()), left_out: Vec::new() });
    }
    let run = match step {
        Some(_) => hub.run(run).await?,
        None => expect_reply!(registry.submit(run, Job::Look, environment).await?, Reply::Run(run) => *run)?,
    };
    let (span, history) = (span(hub, &run, step).await?, hub.history(&run));
    let (patch, left_out) =
        blocking(move || span.map(|span| history.patch(span)).transpose()).await?.unwrap_or_default();
    Ok(Reply::Patch { patch: Bytes(patch), left_out })
}

pub async fn review(hub: Arc<Hub>, run: RunId, extent: Extent) -> Result<Reply> {
    let mut run = hub.run(run).await?;
    let (number, mut steps) = match extent {
        Extent::Step(number) => (Some(number), vec![hub.step(&run, number).await?]),
        _ => (None, hub.journal.changing_steps(run.id, STEPS_TRACED).await?),
    };
    if let Some(patch) = import::patch(&hub, &run, number).await? {
        return blocking(move || Ok(Reply::Review { files: review_of(&patch), checkpoint: None })).await;
    }
    if number.is_some() {
        run.viewed.clear();
    } else {
        steps.retain(|step| step.kind != StepKind::Rollback && !run.is_rolled_back(step.number));
    }
    let Some(span) = span(&hub, &run, number).await? else {
        return Ok(Reply::Review { files: Vec::new(), checkpoint: None });
    };
    let (Span::Between(_, checkpoint) | Span::SinceBase(checkpoint)) = span;
    let files =
        blocking(move || hub.history(&run).review(span, &run.viewed, extent == Extent::SinceViewed, &steps)).await?;
    Ok(Reply::Review { files, checkpoint: Some(checkpoint) })
}

pub async fn find(hub: &Hub, project: &Path, name: &str) -> Result<Run> {
    if let Some(run) = hub.journal.named(project, name).await? {
        return Ok(run);
    }
    let names = hub.journal.names(project).await?;
    let known: Vec<_> = names.iter().map(String::as_str).collect();
    let hint = close_word(name, &known).map(|close| format!("Did you mean `{close}`? "));
    let remedy = format!("{}`foredeck list` shows this project's runs.", hint.unwrap_or_default());
    Err(Problem::new(format!("there is no run named `{name}` in {}", project.display()), remedy))
}

/// Nothing where nothing changed.
async fn span(hub: &Hub, run: &Run, number: Option<StepNumber>) -> Result<Option<Span>> {
    if run.phase == State::Discarded {
        return Err(Problem::new(
            format!("{} was discarded, and its changes with it", run.name()),
            "`foredeck log` still shows what it did.",
        ));
    }
    let Some(number) = number else { return Ok(run.head.map(|head| Span::SinceBase(head.checkpoint))) };
    let step = hub.step(run, number).await?;
    Ok(step.change.zip(step.checkpoint).map(|(change, after)| Span::Between(change.before, after)))
}
