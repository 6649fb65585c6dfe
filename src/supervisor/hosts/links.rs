//! The links to all hosts and pods.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;

use super::link::{Link, LinkState};
use crate::process::Environment;
use crate::run::{Run, State};
use crate::supervisor::hub::{Hub, lock};
use crate::supervisor::job::Job;
use crate::supervisor::registry::Registry;

/// How long a client waits for news of the runs that a host kept going while this supervisor was away.
const CATCH_UP: Duration = Duration::from_secs(3);

/// A host, a project, and on a cluster a pod.
type Place = (String, PathBuf, Option<String>);

pub struct Hosts {
    hub: Arc<Hub>,
    registry: Arc<Registry>,
    links: Mutex<HashMap<Place, Arc<Link>>>,
    resumed: tokio::sync::OnceCell<()>,
}

impl Hosts {
    pub fn new(hub: Arc<Hub>, registry: Arc<Registry>) -> Arc<Self> {
        Arc::new(Self { hub, registry, links: Mutex::default(), resumed: <_>::default() })
    }

    pub(super) fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    pub(super) fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    /// Its command gets the environment of the latest client.
    pub(super) fn link(
        &self,
        host: &str,
        project: &Path,
        pod: Option<&str>,
        environment: Option<&Environment>,
    ) -> Arc<Link> {
        let (hub, registry) = (Arc::clone(&self.hub), Arc::clone(&self.registry));
        let open = || Link::open(hub, registry, (host, project, pod), environment.cloned().unwrap_or_default());
        let place = (host.to_owned(), project.to_owned(), pod.map(str::to_owned));
        let link = Arc::clone(lock(&self.links).entry(place).or_insert_with(open));
        if let Some(environment) = environment {
            link.use_environment(environment);
        }
        link
    }

    /// Nothing unless the run is away.
    pub(super) fn link_of(&self, run: &Run, environment: Option<&Environment>) -> Option<Arc<Link>> {
        let host = run.assignment.host.as_ref().filter(|_| run.is_away())?;
        Some(self.link(host, &run.assignment.project, run.pod(), environment))
    }

    pub(super) fn close_pods_link(&self, pod: &str) {
        let mut links = lock(&self.links);
        links
            .extract_if(|(.., own), _| own.as_deref() == Some(pod))
            .for_each(|(_, link)| link.enter(LinkState::Closed));
    }

    /// Takes up the hosted runs that are not finished, once a client has brought an environment for that.
    pub async fn resume(&self, environment: &Environment) {
        let connect = async || {
            let mut runs = self.hub.journal.runs(None).await.map(|(runs, _)| runs).unwrap_or_default();
            for run in runs.iter().filter(|run| run.phase != State::Discarded) {
                let (host, project) = (run.assignment.host.as_deref().unwrap_or_default(), &run.assignment.project);
                // Its link pauses whatever still works there.
                run.left_pods().iter().for_each(|pod| drop(self.link(host, project, Some(pod), Some(environment))));
            }
            runs.retain(|run| run.pod().is_some() || !matches!(run.phase, State::Accepted | State::Discarded));
            // Those in pods come first, since they have their slots already.
            runs.sort_by_key(|run| run.pod().is_none());
            let needs_tending =
                |run: &&Run| run.assignment.host.is_some() && (run.pod().is_some() || run.phase.is_active());
            for run in runs.iter().filter(needs_tending) {
                drop(self.registry.submit(run.id, Job::Wake, Some(environment.clone())));
            }
            let links: Vec<_> = runs.iter().filter_map(|run| self.link_of(run, Some(environment))).collect();
            let _ = tokio::time::timeout(CATCH_UP, join_all(links.iter().map(|link| link.first_attempt()))).await;
        };
        self.resumed.get_or_init(connect).await;
    }
}
