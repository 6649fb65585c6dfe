//! Waiting until a host can take a run: for a cluster, until the run's pod answers. The run stays home meanwhile, so
//! it can be paused, told more or discarded as usual.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::link::{Link, LinkState};
use super::links::Hosts;
use super::pods::{Pod, owner};
use crate::config::HostSettings;
use crate::kubernetes::{Cluster, PodStatus, manifest};
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::Environment;
use crate::protocol::{Reply, expect_reply};
use crate::run::{Delay, Run};
use crate::text::capitalized;

const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A registry may be busy for a moment, but a wrong name never heals.
const PULL_PATIENCE: Duration = Duration::from_secs(40);
/// A pod says nothing of a volume that cannot be mounted, or of a slow download.
const USUAL_START: Duration = Duration::from_secs(120);
const GREETINGS: usize = 3;

#[derive(Clone)]
pub enum Standing {
    Delayed(Delay),
    Refused(Problem),
    Ready(Arc<Link>),
}

/// Dropping it ends the waiting, and leaves the pod.
pub struct Reservation {
    pub pod: Option<Pod>,
    pub standing: watch::Receiver<Standing>,
    task: JoinHandle<()>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Reservation {
    pub fn make(hosts: &Arc<Hosts>, run: &Run, settings: &HostSettings, environment: &Environment) -> Result<Self> {
        let (hub, project) = (hosts.hub(), run.assignment.project.clone());
        let host = run.assignment.host.clone().unwrap_or_default();
        let wanted = match settings {
            HostSettings::Command(_) => None,
            HostSettings::Kubernetes(settings) => {
                let pod = Pod::of(hub, run, environment)?;
                Some((manifest(settings, &hub.folders, environment, &owner(hub, &project), &pod.name)?, pod))
            }
        };
        let (pod, hosts, environment) =
            (wanted.as_ref().map(|(_, pod)| pod.clone()), Arc::clone(hosts), environment.clone());
        let awaited = if pod.is_some() { "its pod to start".to_owned() } else { host.clone() };
        let (news, standing) = watch::channel(Standing::Delayed(Delay::Waiting(vec![awaited])));
        let task = tokio::spawn(async move {
            let connect = |pod: Option<&str>| hosts.link(&host, &project, pod, Some(&environment));
            let outcome = match wanted {
                Some((manifest, pod)) => await_pod(&pod, &manifest, &news, || connect(Some(&pod.name))).await,
                None => await_machine(connect(None), &news).await,
            };
            news.send_replace(outcome.map_or_else(Standing::Refused, Standing::Ready));
            // So that the receiver does not take the end of this task for more news.
            std::future::pending().await
        });
        Ok(Self { pod, standing, task })
    }
}

fn hold(news: &watch::Sender<Standing>, problem: Problem) {
    news.send_replace(Standing::Delayed(Delay::Held(Problem { cause: capitalized(&problem.cause), ..problem })));
}

async fn version(link: &Link) -> Result<Option<String>> {
    expect_reply!(link.ask(link.opening()).await?, Reply::Guest { version, .. } => version)
}

async fn await_machine(link: Arc<Link>, news: &watch::Sender<Standing>) -> Result<Arc<Link>> {
    loop {
        match version(&link).await {
            Ok(Some(_)) => return Ok(link),
            Ok(None) => {
                let cause = format!("{} has an older version of Foredeck, which cannot take over a run", link.host);
                return Err(Problem::new(cause, "Install the same version there, then resume the run."));
            }
            Err(problem) => hold(news, problem),
        }
        sleep(LONGEST_PAUSE / 2).await;
    }
}

async fn await_pod(
    pod: &Pod,
    manifest: &Value,
    news: &watch::Sender<Standing>,
    connect: impl Fn() -> Arc<Link>,
) -> Result<Arc<Link>> {
    let (first, began, mut first_failed_pull, mut greetings) = (news.borrow().clone(), Instant::now(), None, 0);
    let mut last_well = Instant::now();
    loop {
        let status = match pod.cluster.status(&pod.name).await {
            Ok(PodStatus::Absent) => pod.cluster.create(manifest).await.map(|()| PodStatus::Starting),
            Ok(PodStatus::Evicted(_)) => pod.cluster.delete(&pod.name).await.map(|()| PodStatus::Ending),
            status => status,
        };
        if !matches!(status, Ok(PodStatus::Starting)) {
            last_well = Instant::now();
        }
        match status {
            Ok(PodStatus::Running) => {
                let link = connect();
                greetings += 1;
                match greet(&link).await {
                    // It may have been deleted just now.
                    Err(_) if greetings < GREETINGS => {}
                    greeted => return greeted.map(|()| link),
                }
            }
            Ok(PodStatus::Unpulled(problem))
                if first_failed_pull.get_or_insert_with(Instant::now).elapsed() < PULL_PATIENCE =>
            {
                hold(news, problem)
            }
            Ok(PodStatus::Stuck(problem)) => hold(news, problem),
            Err(problem) if problem.is(ProblemKind::HostUnreachable) => hold(news, problem),
            Ok(PodStatus::Failed(problem) | PodStatus::Unpulled(problem)) | Err(problem) => return Err(problem),
            Ok(_) if last_well.elapsed() > USUAL_START => {
                let remedy = format!("A large image takes a while. `kubectl describe pod {}` says more.", pod.name);
                hold(news, Problem::new("its pod is still pending", remedy))
            }
            Ok(_) => drop(news.send_replace(first.clone())),
        }
        sleep((Duration::from_millis(500) + began.elapsed() / 6).min(LONGEST_PAUSE)).await;
    }
}

async fn greet(link: &Link) -> Result<()> {
    match (version(link).await, link.watch().borrow().clone()) {
        (Ok(Some(version)), _) if version == env!("CARGO_PKG_VERSION") => Ok(()),
        (Ok(version), _) => Err(Cluster::wrong_image(format!(
            "the image has another version of Foredeck: {}",
            version.as_deref().unwrap_or("the first release")
        ))),
        (Err(_), LinkState::Down(problem)) if problem.is(ProblemKind::Cluster) => Err(problem),
        (Err(problem), _) => Err(Cluster::wrong_image(format!(
            "the image may have another version of Foredeck, since {}",
            problem.cause
        ))),
    }
}
