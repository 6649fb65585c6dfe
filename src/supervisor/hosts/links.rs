//! The links to all hosts, and the tasks of the runs that are on them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::mpsc;
use tracing::Instrument;

use super::link::Link;
use super::mirror_task;
use crate::process::Environment;
use crate::run::{Run, State};
use crate::supervisor::hub::{Hub, lock};
use crate::supervisor::job::Mailbox;
use crate::supervisor::registry::Registry;

/// How long a client waits for news of the runs that a host kept going while this supervisor was away.
const CATCH_UP: Duration = Duration::from_secs(3);

pub struct Hosts {
    hub: Arc<Hub>,
    registry: Arc<Registry>,
    links: Mutex<HashMap<(String, PathBuf), Arc<Link>>>,
    resumed: tokio::sync::OnceCell<()>,
}

impl Hosts {
    /// Starts a task for each mailbox that the registry hands over.
    pub fn start(
        hub: Arc<Hub>,
        registry: Arc<Registry>,
        mut mailboxes: mpsc::UnboundedReceiver<(Run, Mailbox)>,
    ) -> Arc<Self> {
        let hosts = Arc::new(Self { hub, registry, links: Mutex::default(), resumed: <_>::default() });
        let shared = Arc::clone(&hosts);
        tokio::spawn(async move {
            while let Some((run, mailbox)) = mailboxes.recv().await {
                let (hosts, hub) = (Arc::clone(&shared), Arc::clone(&shared.hub));
                let (span, assignment) =
                    (tracing::error_span!("run", id = run.id.0, name = run.name()), run.assignment.clone());
                let connect = move |environment: Option<&Environment>| {
                    hosts.link(assignment.host.as_deref().unwrap_or_default(), &assignment.project, environment)
                };
                tokio::spawn(mirror_task::serve(hub, run, mailbox, connect).instrument(span));
            }
        });
        hosts
    }

    pub(super) fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    /// The link for a project's runs on a host. Its command gets the environment of the latest client.
    pub(super) fn link(&self, host: &str, project: &Path, environment: Option<&Environment>) -> Arc<Link> {
        let (hub, registry) = (Arc::clone(&self.hub), Arc::clone(&self.registry));
        let open = || Link::open(hub, registry, host, project, environment.cloned().unwrap_or_default());
        let link = Arc::clone(lock(&self.links).entry((host.to_owned(), project.to_owned())).or_insert_with(open));
        if let Some(environment) = environment {
            link.use_environment(environment);
        }
        link
    }

    pub(super) fn link_of(&self, run: &Run, environment: Option<&Environment>) -> Option<Arc<Link>> {
        Some(self.link(run.assignment.host.as_ref()?, &run.assignment.project, environment))
    }

    /// Connects again to the hosts with unfinished runs, once a client has brought an environment for that.
    pub async fn resume(&self, environment: &Environment) {
        let connect = async || {
            let mut runs = self.hub.journal.runs(None).await.map(|(runs, _)| runs).unwrap_or_default();
            runs.retain(|run| !matches!(run.phase, State::Accepted | State::Discarded));
            let links: Vec<_> = runs.iter().filter_map(|run| self.link_of(run, Some(environment))).collect();
            let _ = tokio::time::timeout(
                CATCH_UP,
                futures::future::join_all(links.iter().map(|link| link.first_attempt())),
            )
            .await;
        };
        self.resumed.get_or_init(connect).await;
    }
}
