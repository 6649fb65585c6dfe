//! Finding a run, and reading its files and changes.

use std::sync::Arc;
use std::time::Duration;

use super::shared::Services;
use crate::problem::Result;
use crate::process::{Environment, blocking};
use crate::protocol::{Reply, expect_reply};
use crate::run::{Bytes, Extent, ReviewFile, Run, RunId, State, StepKind, StepNumber};
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Job;
use crate::supervisor::reviews::{self, patch_of_import, span};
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
        && !run.is_away()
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
    if let Some(patch) = patch_of_import(hub, &hub.run(run).await?, step).await? {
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

pub async fn review(hub: Arc<Hub>, run: RunId, extent: Extent, with_findings: bool) -> Result<Reply> {
    let mut run = hub.run(run).await?;
    let (number, mut steps) = match extent {
        Extent::Step(number) => (Some(number), vec![hub.step(&run, number).await?]),
        _ => (None, hub.journal.changing_steps(run.id, STEPS_TRACED).await?),
    };
    if let Some(patch) = patch_of_import(&hub, &run, number).await? {
        return reply(&hub, &run, None, blocking(move || Ok(review_of(&patch))).await?, with_findings).await;
    }
    if number.is_some() {
        run.viewed.clear();
    } else {
        steps.retain(|step| step.kind != StepKind::Rollback && !run.is_rolled_back(step.number));
        steps.retain(|step| !run.assignment.is_adopted_step(step.number));
    }
    let Some(span) = span(&hub, &run, number).await? else {
        return reply(&hub, &run, None, Vec::new(), with_findings).await;
    };
    let (history, viewed) = (hub.history(&run), run.viewed.clone());
    let files = blocking(move || history.review(span, &viewed, extent == Extent::SinceViewed, &steps)).await?;
    reply(&hub, &run, Some(span), files, with_findings).await
}

async fn reply(
    hub: &Arc<Hub>,
    run: &Run,
    span: Option<Span>,
    files: Vec<ReviewFile>,
    with_findings: bool,
) -> Result<Reply> {
    let (files, review) = match with_findings {
        true => {
            reviews::of_files(hub, run, span, files).await.map(|(files, review)| (files, Some(Box::new(review))))?
        }
        false => (files, None),
    };
    Ok(Reply::Review { files, checkpoint: span.map(Span::end), review })
}

/// With `look`, of the files as they are this moment, so that an edit by hand shows.
pub async fn findings(services: &Services, id: RunId, step: Option<StepNumber>, look: bool) -> Result<Reply> {
    let run = match look {
        true => expect_reply!(self::look(services, id).await?, Reply::Run(run) => *run)?,
        false => services.hub.run(id).await?,
    };
    Ok(Reply::Findings(Box::new(reviews::of_run(&services.hub, &run, step).await?)))
}
