//! `gc`: frees workspaces and stored objects that hold no unaccepted work.

use std::collections::HashSet;
use std::path::Path;

use super::shared::Services;
use crate::problem::Result;
use crate::process::{Environment, blocking};
use crate::protocol::{Collection, DiskUse, Reply};
use crate::run::{ApprovalMode, Confinement, Run, RunId, State};
use crate::supervisor::hosts::collect_pods;
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Job;
use crate::workspace::{
    Intent, disk_use, expire_salvage, finish_removals, objects_of, removal_path, remove_folder, stored_sources, sweep,
};

/// The workspaces of runs that a damaged journal has lost. They may be somebody's only copy.
async fn forgotten(hub: &Hub) -> Result<Vec<DiskUse>> {
    let mut found = Vec::new();
    for entry in hub.folders.runs().flat_map(std::fs::read_dir).flatten().flatten() {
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

/// The caches stay while a contained run has a workspace, because what is installed there may point into them.
fn collect_caches(folder: &Path, user: Option<&str>, dry_run: bool) -> Result<Option<DiskUse>> {
    let bytes = disk_use(folder);
    if user.is_none() && !dry_run {
        remove_folder(folder)?;
    }
    let kept_because = user.map(|name| format!("{name} uses them"));
    Ok((bytes > 0).then(|| DiskUse { name: "(caches)".to_owned(), bytes, kept_because }))
}

/// Only folders that the journal records are removed.
pub async fn collect(
    Services { hub, registry, hosts, .. }: &Services,
    project: &Path,
    dry_run: bool,
    force: bool,
    environment: &Environment,
) -> Result<Collection> {
    let mut runs = Vec::new();
    for run in hub.journal.runs(Some(project)).await?.0.iter().filter(|run| run.phase != State::Discarded) {
        // A removal that failed is tried again.
        let is_freed = run.is_freed && !removal_path(&run.assignment.workspace).exists();
        if is_freed || run.origin.is_some() || run.is_away() {
            continue;
        }
        let folder = hub.folders.run(run.id.0);
        let bytes = blocking(move || Ok(disk_use(&folder))).await?;
        let kept_because = match registry.submit(run.id, Job::Free { dry_run, force }, Some(environment.clone())).await
        {
            Ok(Reply::Text(reason)) => Some(reason),
            Ok(_) => None,
            Err(problem) => Some(problem.cause),
        };
        runs.push(DiskUse { name: run.name().to_owned(), bytes, kept_because });
    }

    runs.extend(forgotten(hub).await?);
    let pods = collect_pods(hosts, project, dry_run, force, environment).await?;

    let spare = hub.spares.collect(project, dry_run).await?;
    for folder in hub.folders.runs().filter(|_| !dry_run).collect::<Vec<_>>() {
        let _ = tokio::task::spawn_blocking(move || finish_removals(&folder)).await;
    }
    for folder in hub.folders.all_salvage().filter(|_| !dry_run).collect::<Vec<_>>() {
        blocking(move || expire_salvage(&folder)).await?;
    }

    let shared = hub.project(project);
    let _alone = shared.begin_sweep().await;
    let ((all, _), store) = (hub.journal.runs(Some(project)).await?, shared.store());
    let (mut checkpoints, mut receipts, mut also) = (Vec::new(), Vec::new(), HashSet::new());
    for run in &all {
        if run.phase != State::Discarded {
            checkpoints.extend(hub.journal.checkpoints(run.id).await?);
            let (of_spare, of_snapshot) = stored_sources(&hub.folders.run(run.id.0))?;
            also.extend(objects_of(&store, &of_spare, &[], &of_snapshot)?);
            checkpoints.extend(run.loan.map(|loan| loan.clean.checkpoint));
            also.extend(objects_of(&store, &[], &[], &Vec::from_iter(run.loan.and_then(|loan| loan.shown)))?);
        }
        // A run's base depends on where its relatives forked and on what they accepted, even if they are discarded.
        if run.phase != State::Discarded || run.family(&all).iter().any(|relative| relative.phase != State::Discarded) {
            checkpoints.extend(run.assignment.fork.as_ref().map(|fork| fork.checkpoint));
            receipts.extend(run.receipts().iter().chain(&run.undone));
            receipts.extend(run.branch_receipts().map(|(_, receipt)| receipt));
        }
        // A transaction that could not be taken back yet still needs what it overwrote.
        if let Some(intent) = Intent::unfinished(&store, &hub.folders.run(run.id.0), run)? {
            also.extend(intent.objects());
        }
    }
    let (folder, caches) = (hub.folders.store(project), hub.folders.caches(project));
    let is_freed = |run: &Run| run.is_freed || runs.iter().any(|it| it.name == run.name() && it.kept_because.is_none());
    let is_contained =
        |run: &Run| run.confinement == Confinement::Contained || run.assignment.approve == ApprovalMode::Auto;
    let user = all.iter().find(|run| run.phase != State::Discarded && is_contained(run) && !is_freed(run));
    let user = user.map(|run| run.name().to_owned());
    blocking(move || {
        Ok(Collection {
            caches: collect_caches(&caches, user.as_deref(), dry_run)?,
            runs,
            pods,
            spare,
            store: disk_use(&folder),
            store_freed: sweep(&store, &checkpoints, &receipts, &also, dry_run)?,
        })
    })
    .await
}
