//! The accept queue, and how far each run is behind the checkout.

use std::path::Path;
use std::sync::Arc;

use super::hub::Hub;
use super::runner::Job;
use crate::config::Settings;
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{Order, Reply};
use crate::run::{Destination, Lag, LandResult, LandStatus, Run, RunId, State, landing_order};
use crate::workspace::{Git, find_collisions, find_lags};

pub async fn lags(hub: Arc<Hub>, project: &Path, environment: &Environment) -> Result<Vec<Lag>> {
    let mut runs = hub.journal.runs(Some(project)).await?.0;
    runs.retain(|run| {
        !matches!(run.phase, State::Accepted | State::Discarded)
            && run.head.is_some()
            && (run.mirror.is_some() || run.assignment.workspace.is_dir())
    });
    let (shared, git) = (hub.project(project), Git::new(environment));
    let _storing = Arc::clone(&hub.sweeping).read_owned().await;
    let (_alone, store) = (shared.comparing.lock().await, Arc::clone(&shared.store));
    let limits = Settings::load(&hub.folders).unwrap_or_default().checkpoints;
    blocking(move || find_lags(&store, &git, limits, &hub.folders.state, &runs)).await
}

/// On a host, a run that fails its checks goes back to its agent, and the queue waits for that.
async fn land_one(hub: &Arc<Hub>, id: RunId, environment: &Environment) -> Result<Reply> {
    let (submit, run) = (|job| hub.submit(id, job, Some(environment.clone())), hub.run(id).await?);
    if run.mirror.is_none() {
        return submit(Job::Land).await;
    }
    let not_ready =
        |run: &Run| Problem::new(format!("it is {}: {}", run.state(), run.now()), "Land it when it is ready.");
    if run.state() != State::Ready {
        return Err(not_ready(&run));
    }
    submit(Job::Order(Order::Sync)).await?;
    let mut news = hub.journal.newest();
    loop {
        match hub.run(id).await? {
            run if run.state() == State::Ready => break,
            run if run.state().is_active() && run.outage().is_none() => {
                news.changed().await.map_err(Problem::internal)?
            }
            run => return Err(not_ready(&run)),
        }
    }
    submit(Job::Order(Order::Accept { picks: Vec::new(), destination: Destination::Checkout, force: false })).await
}

pub async fn land(
    hub: &Arc<Hub>,
    project: &Path,
    chosen: Vec<RunId>,
    dry_run: bool,
    environment: &Environment,
) -> Result<Vec<LandResult>> {
    let shared = hub.project(project);
    // A second queue waits, or each would verify against a checkout that the other is about to change.
    let _alone = if dry_run { None } else { Some(shared.landing.lock().await) };
    let mut queue = Vec::new();
    for &id in &chosen {
        queue.push((id, hub.run(id).await?.assignment.name));
    }
    if chosen.is_empty() {
        let mut runs = hub.journal.runs(Some(project)).await?.0;
        runs.retain(|run| matches!(run.phase, State::Ready | State::Accepted));
        let (store, project) = (hub.store(project), project.to_owned());
        queue = blocking(move || {
            let collisions = find_collisions(&store, &project, &runs);
            Ok(landing_order(&runs, &collisions).into_iter().map(|run| (run.id, run.name().to_owned())).collect())
        })
        .await?;
    }
    let mut results: Vec<LandResult> = Vec::new();
    for (id, name) in queue {
        let (status, summary) = match results.iter().find(|result| result.status == LandStatus::Held) {
            _ if dry_run => (LandStatus::Untried, "Would be synced, verified and accepted".to_owned()),
            Some(held) => (LandStatus::Untried, format!("Not tried, because {} was held", held.name)),
            None => match land_one(hub, id, environment).await {
                Ok(Reply::Outcome(outcome)) => (LandStatus::Landed, outcome.summary),
                Ok(_) => (LandStatus::Landed, "It had been accepted already".to_owned()),
                Err(problem) => (LandStatus::Held, problem.to_string()),
            },
        };
        results.push(LandResult { name, status, summary });
    }
    Ok(results)
}
