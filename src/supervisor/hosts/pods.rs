//! A run's pod from this side: its name, its end, and finding those that were left over.

use std::path::Path;
use std::time::Duration;

use super::links::Hosts;
use crate::config::{HostSettings, Settings};
use crate::kubernetes::{Cluster, Owner, PodStatus};
use crate::problem::{Problem, Result};
use crate::process::Environment;
use crate::protocol::{PodUse, Reply};
use crate::run::Run;
use crate::supervisor::hub::{Hub, Slot};
use crate::supervisor::job::Job;

const LOOKS_UNTIL_GONE: usize = 20;

#[derive(Clone)]
pub struct Pod {
    pub cluster: Cluster,
    pub name: String,
}

pub fn owner(hub: &Hub, project: &Path) -> Owner {
    Owner::new(&hub.identity, project)
}

/// The pod that the run is in, or else the one that it gets next.
fn name_of(hub: &Hub, run: &Run) -> String {
    let trip = run.mirror.as_ref().map_or(0, |mirror| mirror.trips) + 1;
    run.pod().map_or_else(|| owner(hub, &run.assignment.project).pod_name(run.name(), trip), str::to_owned)
}

impl Pod {
    pub fn of(hub: &Hub, run: &Run, environment: &Environment) -> Result<Self> {
        match Settings::load(&hub.folders)?.host(run.assignment.host.as_deref().unwrap_or_default())? {
            HostSettings::Kubernetes(it) => {
                Ok(Self { cluster: Cluster::new(it, environment), name: name_of(hub, run) })
            }
            HostSettings::Command(_) => {
                Err(Problem::new("its host is no longer a cluster", "Restore it in config.toml."))
            }
        }
    }

    /// The next run gets the slot once the pod has gone. If it cannot be deleted now, `gc` finds it.
    pub async fn delete(self, hosts: &Hosts, slot: Option<Slot>) -> Result<()> {
        hosts.close_pods_link(&self.name);
        self.cluster.delete(&self.name).await?;
        tokio::spawn(async move {
            for _ in 0..LOOKS_UNTIL_GONE {
                tokio::time::sleep(Duration::from_secs(2)).await;
                if !matches!(self.cluster.status(&self.name).await, Ok(PodStatus::Ending)) {
                    break;
                }
            }
            drop(slot);
        });
        Ok(())
    }
}

/// Deletes the pods with this project's label that no run needs.
pub async fn collect_pods(
    hosts: &Hosts,
    project: &Path,
    dry_run: bool,
    force: bool,
    environment: &Environment,
) -> Result<Vec<PodUse>> {
    let (hub, mut found) = (hosts.hub(), Vec::<PodUse>::new());
    for (host, settings) in Settings::load(&hub.folders).unwrap_or_default().hosts {
        let HostSettings::Kubernetes(settings) = settings else { continue };
        let cluster = Cluster::new(&settings, environment);
        let pods = cluster.pods_of(&owner(hub, project)).await.unwrap_or_else(|problem| {
            found.push(PodUse { name: format!("(pods of {host})"), kept_because: Some(problem.cause) });
            Vec::new()
        });
        // Read after the pods, so that a pod that has just been made has its run.
        let (runs, _) = hub.journal.runs(Some(project)).await?;
        for name in pods {
            // Two hosts may share a namespace.
            if found.iter().any(|pod| pod.name == name) {
                continue;
            }
            let needs_it = |run: &&Run| (run.pod().is_some() || run.phase.is_active()) && name_of(hub, run) == name;
            let outcome = match runs.iter().find(needs_it) {
                Some(run) if run.pod().is_none() => Ok(Reply::Text(format!("{} is about to start in it", run.name()))),
                Some(run) => {
                    hosts.registry().submit(run.id, Job::Free { dry_run, force }, Some(environment.clone())).await
                }
                None if !force && let Some(run) = runs.iter().find(|run| run.left_pods().contains(&name)) => {
                    let reason = format!("it may have work of {} that never came home (--force frees it)", run.name());
                    Ok(Reply::Text(reason))
                }
                None => Ok(Reply::Done),
            };
            let kept_because = match outcome {
                Ok(Reply::Text(reason)) => Some(reason),
                Err(problem) => Some(problem.cause),
                Ok(_) if dry_run => None,
                // Also after a run has let go of it, which it does even if the pod cannot be deleted.
                Ok(_) => {
                    hosts.close_pods_link(&name);
                    cluster.delete(&name).await.err().map(|problem| problem.cause)
                }
            };
            found.push(PodUse { name, kept_because });
        }
    }
    Ok(found)
}
