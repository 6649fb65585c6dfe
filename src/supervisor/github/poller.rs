//! One task for each project that has a watcher, an open pull request or a reply to post.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::access::{Access, Github};
use super::{feedback, replies, watcher};
use crate::config::Settings;
use crate::problem::Result;
use crate::process::Environment;
use crate::run::{Run, RunId, WatchOrder};
use crate::supervisor::job::PullRequestJob;

const LONGEST_BACK_OFF: Duration = Duration::from_secs(1800);

/// After a restart: finds the projects that are to be polled once there is a token.
pub async fn recover(github: &Github) -> Result<()> {
    let hub = github.hub();
    let runs = hub.journal.runs(None).await?.0.into_iter().filter(Run::has_business_on_github);
    let watched = watcher::all(hub).inspect_err(|problem| tracing::warn!("{problem}")).unwrap_or_default().into_keys();
    github.projects().awaiting_token.extend(runs.map(|run| run.assignment.project).chain(watched));
    Ok(())
}

/// The client must be the user's own: whoever owns the token may steer.
pub async fn resume(github: Arc<Github>, project: PathBuf, environment: Environment) {
    if let Ok(access) = Access::open(&github, &project, environment).await
        && github.awaits_token(&project)
    {
        start(access);
    }
}

/// Polls the project with this access from now on.
pub(super) fn start(access: Access) {
    if access.api.token().is_none() {
        return;
    }
    let github = Arc::clone(&access.github);
    let mut projects = github.projects();
    projects.awaiting_token.remove(&access.project);
    if let Some(polled) = projects.polled.get(&access.project).filter(|polled| !polled.is_closed()) {
        return drop(polled.send_replace(access));
    }
    let (project, (sender, receiver), keep_alive) =
        (access.project.clone(), watch::channel(access), github.hub().keep_alive());
    projects.polled.insert(project, sender);
    tokio::spawn(async move {
        serve(receiver).await;
        drop(keep_alive);
    });
}

/// What keeps failing is tried less and less often, each thing by itself.
#[derive(Default)]
struct BackOff(HashMap<Option<RunId>, (Instant, Duration)>);

impl BackOff {
    fn is_due(&self, subject: Option<RunId>) -> bool {
        self.0.get(&subject).is_none_or(|(since, wait)| since.elapsed() >= *wait)
    }

    fn note(&mut self, subject: Option<RunId>, outcome: &Result<()>, interval: Duration) {
        let wait = self.0.remove(&subject).map_or(interval, |(_, wait)| (wait * 2).min(LONGEST_BACK_OFF));
        self.0.extend(outcome.is_err().then(|| (subject, (Instant::now(), wait))));
    }
}

async fn serve(mut latest: watch::Receiver<Access>) {
    let mut back_off = BackOff::default();
    loop {
        let mut access = latest.borrow_and_update().clone();
        // The API's address stays the one that the token was given for.
        access.settings = Settings::load(&access.hub.folders).map_or(access.settings, |settings| settings.github);
        let has_business = poll(&access, &mut back_off).await.unwrap_or_else(|problem| {
            tracing::warn!("polling GitHub for {}: {problem}", access.project.display());
            true
        });
        if !has_business || access.api.is_token_rejected() {
            let mut projects = access.github.projects();
            if !latest.has_changed().unwrap_or(false) {
                projects.polled.remove(&access.project);
                projects.awaiting_token.extend(has_business.then(|| access.project.clone()));
                return;
            }
        }
        if tokio::time::timeout(access.settings.poll_interval, latest.changed()).await.is_ok() {
            back_off = BackOff::default();
        }
    }
}

/// Says whether there is anything to poll for.
async fn poll(access: &Access, back_off: &mut BackOff) -> Result<bool> {
    let watcher = watcher::all(&access.hub)?.remove(&access.project);
    let (runs, _) = access.hub.journal.runs(Some(&access.project)).await?;
    let interval = access.settings.poll_interval;
    for run in runs.iter().filter(|run| run.has_business_on_github()) {
        if back_off.is_due(Some(run.id)) {
            let outcome = attend(access, run.clone(), watcher.as_ref().map(|watcher| &watcher.order)).await;
            back_off.note(Some(run.id), &outcome, interval);
            let (trouble, known) = (outcome.err(), run.github.trouble.as_ref());
            if trouble.as_ref().map(|problem| &problem.cause) != known.map(|problem| &problem.cause) {
                access.tell(run.id, PullRequestJob::Trouble(trouble)).await?;
            }
        }
        if access.api.is_token_rejected() {
            return Ok(true);
        }
    }
    if let Some(watcher) = watcher.as_ref().filter(|_| back_off.is_due(None)) {
        let (runs, _) = access.hub.journal.runs(Some(&access.project)).await?;
        back_off.note(None, &watcher::look(access, watcher, &runs).await, interval);
    }
    Ok(watcher.is_some() || runs.iter().any(Run::has_business_on_github))
}

/// Pushes before it listens, so that checks which failed on the last commit are not held against the next.
async fn attend(access: &Access, run: Run, order: Option<&WatchOrder>) -> Result<()> {
    let pushed = feedback::follow_up(access, &run).await;
    let run = access.hub.run(run.id).await?;
    let answered = replies::answer_mentions(access, &run, order.is_some_and(|order| order.opens_pull_requests)).await;
    feedback::listen(access, run, order.map(|order| order.trigger.as_str())).await?;
    pushed.and(answered)
}
