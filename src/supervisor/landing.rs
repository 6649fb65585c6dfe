//! The accept queue, and how far each run is behind the checkout.

use std::path::Path;
use std::sync::Arc;

use super::hub::Hub;
use super::runner::Job;
use crate::config::Settings;
use crate::problem::Result;
use crate::process::{Environment, blocking};
use crate::protocol::Reply;
use crate::run::{Fate, Lag, Passage, RunId, State, landing_order};
use crate::workspace::{Git, find_collisions};

pub async fn lags(hub: Arc<Hub>, project: &Path, environment: &Environment) -> Result<Vec<Lag>> {
    let mut runs = hub.journal.runs(Some(project)).await?.0;
    runs.retain(|run| {
        !matches!(run.phase, State::Accepted | State::Discarded)
            && run.head.is_some()
            && run.assignment.workspace.is_dir()
    });
    let (shared, git) = (hub.project(project), Git::new(environment));
    let _storing = Arc::clone(&hub.sweeping).read_owned().await;
    let mut finder = Arc::clone(&shared.lag_finder).lock_owned().await;
    let limits = Settings::load(&hub.folders).unwrap_or_default().checkpoints;
    blocking(move || finder.find(&shared.store, &git, limits, &hub.folders.state, &runs)).await
}

pub async fn land(
    hub: &Arc<Hub>,
    project: &Path,
    chosen: Vec<RunId>,
    dry_run: bool,
    environment: &Environment,
) -> Result<Vec<Passage>> {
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
    let mut passages: Vec<Passage> = Vec::new();
    for (id, name) in queue {
        let (fate, summary) = match passages.iter().find(|passage| passage.fate == Fate::Held) {
            _ if dry_run => (Fate::Untried, "Would be synced, verified and accepted".to_owned()),
            Some(held) => (Fate::Untried, format!("Not tried, because {} was held", held.name)),
            None => match hub.submit(id, Job::Land, Some(environment.clone())).await {
                Ok(Reply::Outcome(outcome)) => (Fate::Landed, outcome.summary),
                Ok(_) => (Fate::Landed, "It had been accepted already".to_owned()),
                Err(problem) => (Fate::Held, problem.to_string()),
            },
        };
        passages.push(Passage { name, fate, summary });
    }
    Ok(passages)
}
