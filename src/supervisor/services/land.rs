//! The accept queue, and how far each run is behind the checkout.

use std::path::Path;
use std::sync::Arc;

use super::shared::Services;
use crate::config::Settings;
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::Reply;
use crate::run::{CommitWishes, Ending, Lag, LandResult, LandStatus, Run, RunId, State, landing_order, rivals};
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Job;
use crate::supervisor::reviews;
use crate::text::{name_some, one_line};
use crate::workspace::{Git, find_collisions, find_lags};

/// A checkout that keeps changing would keep the queue at one run for ever.
const MOST_SYNCS: usize = 4;

pub async fn lags(hub: Arc<Hub>, project: &Path, environment: &Environment) -> Result<Vec<Lag>> {
    let mut runs = hub.journal.runs(Some(project)).await?.0;
    runs.retain(|run| {
        !matches!(run.phase, State::Accepted | State::Discarded)
            && run.head.is_some()
            && !run.assignment.is_reviewer
            && (run.mirror.is_some() || run.assignment.workspace.is_dir())
    });
    let (shared, git) = (hub.project(project), Git::new(environment));
    let _storing = shared.hold_store().await;
    let (_alone, store) = (shared.begin_comparison().await, shared.store());
    let limits = Settings::load(&hub.folders).unwrap_or_default().checkpoints;
    blocking(move || find_lags(&store, &git, limits, &hub.folders.state, &runs)).await
}

/// Syncs, verifies and accepts one run, wherever it is. Gives what to tell the user.
async fn land_one(
    Services { hub, registry, .. }: &Services,
    id: RunId,
    commit: &Option<CommitWishes>,
    environment: &Environment,
) -> Result<String> {
    let (submit, before) = (|job| registry.submit(id, job, Some(environment.clone())), hub.run(id).await?);
    if before.state() == State::Accepted {
        return Ok("It had been accepted already".to_owned());
    }
    let again = format!("Then run `foredeck land {}` again.", before.name());
    for _ in 0..MOST_SYNCS {
        if let Reply::Outcome(synced) = submit(Job::PrepareLanding).await?
            && !synced.conflicts.is_empty()
        {
            let cause = format!("It conflicts with your checkout in {}", name_some(&synced.conflicts, 5));
            return Err(Problem::new(cause, format!("The agent is resolving that. {again}")));
        }
        let run = until_verified(hub, &before).await?;
        match run.state() {
            State::Ready if !has_gone_on(&before, &run) => {}
            State::Waiting => {
                return Err(Problem::new(run.now(), format!("Resume it to have the agent mend that. {again}")));
            }
            State::Ready => {
                return Err(Problem::new(
                    "its agent has worked on it meanwhile",
                    format!("Look at what it did. {again}"),
                ));
            }
            state => {
                return Err(Problem::new(format!("it is {state} now"), format!("Wait until it is ready. {again}")));
            }
        }
        if let Reply::Outcome(outcome) = submit(Job::FinishLanding(commit.clone())).await? {
            return Ok([vec![outcome.summary.clone()], outcome.notes()].concat().join("\n"));
        }
    }
    Err(Problem::new("your checkout kept changing while the run was verified", format!("Let it rest. {again}")))
}

/// The queue lands only the work that was there when it was asked.
fn has_gone_on(before: &Run, now: &Run) -> bool {
    now.calls != before.calls || now.last_words != before.last_words
}

async fn until_verified(hub: &Hub, before: &Run) -> Result<Run> {
    let mut news = hub.journal.newest();
    loop {
        let run = hub.run(before.id).await?;
        let has_message = run.outbox.iter().any(|note| !note.can_wait);
        if !run.state().is_active() || run.outage().is_some() || has_message || has_gone_on(before, &run) {
            return Ok(run);
        }
        news.changed().await.map_err(Problem::internal)?;
    }
}

pub async fn land(
    services: &Services,
    project: &Path,
    chosen: Vec<RunId>,
    dry_run: bool,
    commit: Option<CommitWishes>,
    environment: &Environment,
) -> Result<Vec<LandResult>> {
    let (hub, shared) = (&services.hub, services.hub.project(project));
    let _alone = if dry_run { None } else { Some(shared.begin_landing().await) };
    let (mut queue, mut left_out) = (Vec::new(), Vec::new());
    for &id in &chosen {
        queue.push((id, hub.run(id).await?.assignment.name));
    }
    if chosen.is_empty() {
        (queue, left_out) = suggest(hub, project).await?;
    }
    let mut results: Vec<LandResult> = Vec::new();
    for (id, name) in queue {
        let (status, summary) = match results.iter().find(|result| result.status == LandStatus::Held) {
            _ if dry_run => (LandStatus::Untried, "Would be synced, verified and accepted".to_owned()),
            Some(held) => (LandStatus::Untried, format!("Not tried, because {} was held", held.name)),
            None => match land_one(services, id, &commit, environment).await {
                Ok(summary) => (LandStatus::Landed, summary),
                Err(problem) => (LandStatus::Held, problem.to_string()),
            },
        };
        results.push(LandResult { name, status, summary, left_out: None });
    }
    Ok([results, left_out].concat())
}

/// The runs to land, in their order, and those that are left out until the user names them.
async fn suggest(hub: &Arc<Hub>, project: &Path) -> Result<(Vec<(RunId, String)>, Vec<LandResult>)> {
    let mut runs = hub.journal.runs(Some(project)).await?.0;
    let leave_out = |run: &Run, why: Ending| {
        let reason = if why == Ending::GaveUp { "it gave up" } else { "it ended on a question" };
        let words = run.given_up.clone().or(run.closing.line()).unwrap_or_default();
        let summary = format!("Left out, because {reason}: {}", one_line(&words, 200));
        LandResult { name: run.name().to_owned(), status: LandStatus::Untried, summary, left_out: Some(why) }
    };
    let is_open = |run: &&Run| !matches!(run.phase, State::Accepted | State::Discarded) && !run.assignment.is_reviewer;
    let quitters: Vec<_> = runs
        .iter()
        .filter(is_open)
        .filter(|run| run.has_given_up())
        .map(|run| leave_out(run, Ending::GaveUp))
        .collect();
    runs.retain(|run| matches!(run.phase, State::Ready | State::Accepted));
    let mut reviews = Vec::new();
    for run in runs.iter().filter(|run| run.has_work() && rivals(run, &runs).len() > 1) {
        reviews.extend(reviews::of_run(hub, run, None).await.ok().map(|review| (run.id, review)));
    }
    let (store, project) = (hub.store(project), project.to_owned());
    blocking(move || {
        let (collisions, reviews) =
            (find_collisions(&store, &project, &runs), reviews.iter().map(|(id, it)| (*id, it)).collect());
        let (asking, landing): (Vec<_>, Vec<_>) =
            landing_order(&runs, &collisions, &reviews).into_iter().partition(|run| run.ending.is_some());
        let left_out = asking.into_iter().map(|run| leave_out(run, Ending::Question)).chain(quitters).collect();
        Ok((landing.into_iter().map(|run| (run.id, run.name().to_owned())).collect(), left_out))
    })
    .await
}
