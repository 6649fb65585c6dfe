//! Runs on other machines. Each has a mirror in this journal, so clients see one supervisor.
//!
//! A link carries the host's records here and the user's orders there. Files travel as stored objects.

mod guests;
mod link;
mod mirrors;
mod requests;
mod wire;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

pub use guests::answer;
pub use link::Link;
pub use requests::{forward, start};

use super::hub::Hub;
use crate::config::{Settings, suggestion};
use crate::problem::{Problem, Result};
use crate::process::Environment;
use crate::run::{ObjectId, Run, State};
use crate::workspace::Store;

const FRAME_BYTES: usize = 1 << 20;
/// How long a client waits for news of the runs that a host kept going while this supervisor was away.
const CATCH_UP: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Hosts {
    links: Mutex<HashMap<(String, PathBuf), Arc<Link>>>,
    resumed: tokio::sync::OnceCell<()>,
}

impl Hosts {
    /// The link for a project's runs on a host. Its command gets the environment of the latest client.
    pub fn link(&self, hub: &Arc<Hub>, host: &str, project: &Path, environment: Option<&Environment>) -> Arc<Link> {
        let mut links = self.links.lock().unwrap_or_else(PoisonError::into_inner);
        let open = || Link::open(Arc::clone(hub), host, project, environment.cloned().unwrap_or_default());
        let link = links.entry((host.to_owned(), project.to_owned())).or_insert_with(open);
        environment.inspect(|environment| link.use_environment(environment));
        Arc::clone(link)
    }

    pub fn link_of(&self, hub: &Arc<Hub>, run: &Run, environment: Option<&Environment>) -> Option<Arc<Link>> {
        Some(self.link(hub, run.assignment.host.as_ref()?, &run.assignment.project, environment))
    }

    /// Connects again to the hosts with unfinished runs, once a client has brought an environment for that.
    pub async fn resume(&self, hub: &Arc<Hub>, environment: &Environment) {
        let connect = async || {
            let mut runs = hub.journal.runs(None).await.map(|(runs, _)| runs).unwrap_or_default();
            runs.retain(|run| !matches!(run.phase, State::Accepted | State::Discarded));
            let links: Vec<_> = runs.iter().filter_map(|run| self.link_of(hub, run, Some(environment))).collect();
            let _ = tokio::time::timeout(
                CATCH_UP,
                futures::future::join_all(links.iter().map(|link| link.first_attempt())),
            )
            .await;
        };
        self.resumed.get_or_init(connect).await;
    }
}

pub fn command_of(hub: &Hub, host: &str) -> Result<Vec<String>> {
    let mut settings = Settings::load(&hub.folders)?;
    let example = format!(
        "Give it a command in config.toml: [hosts.{host}] command = [\"ssh\", \"{host}\", \"foredeck\", \"relay\"]"
    );
    settings.hosts.remove(host).map(|host| host.command).filter(|command| !command.is_empty()).ok_or_else(|| {
        let known: Vec<_> = settings.hosts.keys().map(String::as_str).collect();
        let hint = if known.is_empty() { String::new() } else { suggestion(host, &known) + " " };
        Problem::new(format!("there is no host named `{host}`"), hint + &example)
    })
}

/// As many as make a frame. One that the store lacks, being too large to save, is empty.
fn pack(store: &Store, objects: &[ObjectId]) -> Vec<String> {
    let mut size = 0;
    let contents = objects.iter().map_while(|&id| {
        let content = (size < FRAME_BYTES).then(|| STANDARD.encode(store.compressed(id).unwrap_or_default()))?;
        size += content.len() + 3;
        Some(content)
    });
    contents.collect()
}

fn unpack(store: &Store, contents: &[String]) -> Result<()> {
    let mut present = contents.iter().filter(|content| !content.is_empty());
    present
        .try_for_each(|content| store.put_compressed(&STANDARD.decode(content).map_err(Problem::internal)?).map(drop))
}
