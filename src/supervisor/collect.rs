//! `gc`: frees workspaces and stored objects that hold no unaccepted work.

use std::path::Path;
use std::sync::Arc;

use super::hub::Hub;
use super::runner::Job;
use crate::problem::Result;
use crate::process::{Environment, blocking};
use crate::protocol::{Collection, DiskUse, Reply};
use crate::run::{Acceptance, RunId, State};
use crate::workspace::{disk_use, removal_path, sweep};

/// The workspaces of runs that a damaged journal has lost. They may be somebody's only copy.
async fn forgotten(hub: &Hub) -> Result<Vec<DiskUse>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(hub.folders.runs()).into_iter().flatten().flatten() {
        let id = entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok());
        if let Some(id) = id
            && hub.journal.run(RunId(id.into())).await?.is_none()
        {
            let (name, kept_because) =
                (entry.path().display().to_string(), Some("the journal does not know it".to_owned()));
            found.push(DiskUse { name, kept_because, bytes: blocking(move || Ok(disk_use(&entry.path()))).await? });
        }
    }
    Ok(found)
}

/// Only folders that the journal records are removed.
pub async fn collect(hub: &Arc<Hub>, project: &Path, dry_run: bool, environment: &Environment) -> Result<Collection> {
    let mut runs = Vec::new();
    for run in hub.journal.runs(Some(project)).await?.0.iter().filter(|run| run.phase != State::Discarded) {
        // A removal that failed is tried again.
        let is_freed = run.is_shelved && !removal_path(&run.assignment.workspace).exists();
        if is_freed || run.origin.is_some() || run.mirror.is_some() {
            continue;
        }
        let folder = hub.folders.run(run.id.0);
        let bytes = blocking(move || Ok(disk_use(&folder))).await?;
        let kept_because = match hub.submit(run.id, Job::Shelve { dry_run }, Some(environment.clone())).await {
            Ok(Reply::Text(reason)) => Some(reason),
            Ok(_) => None,
            Err(problem) => Some(problem.cause),
        };
        runs.push(DiskUse { name: run.name().to_owned(), bytes, kept_because });
    }

    runs.extend(forgotten(hub).await?);

    let _alone = hub.sweeping.write().await;
    let (mut checkpoints, mut receipts) = (Vec::new(), Vec::new());
    for run in hub.journal.runs(Some(project)).await?.0.into_iter().filter(|run| run.phase != State::Discarded) {
        let own_workspace = hub.own_workspace(&run);
        checkpoints.extend(hub.journal.checkpoints(run.id).await?);
        checkpoints.extend(run.assignment.fork.map(|fork| fork.checkpoint));
        receipts.extend(run.undone);
        receipts.extend(run.acceptances.into_iter().filter_map(|acceptance| match acceptance {
            Acceptance::Checkout { receipt } => Some(receipt),
            Acceptance::Branch { .. } => None,
        }));
        // An accept that could not be taken back yet still needs what it overwrote.
        let marker = std::fs::read_to_string(crate::workspace::accept_marker(&own_workspace));
        receipts.extend(marker.ok().and_then(|receipt| receipt.parse::<crate::run::ObjectId>().ok()));
    }
    let (store, folder) = (hub.store(project), hub.folders.store(project));
    blocking(move || {
        Ok(Collection { runs, store: disk_use(&folder), store_freed: sweep(&store, &checkpoints, &receipts, dry_run)? })
    })
    .await
}
