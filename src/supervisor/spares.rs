//! Which projects have a spare workspace, and the one that is being set up.
//!
//! A spare has the folders of a run, under a number that no run has. A link to that number says whose they are.
//! Renaming the link gives them to a run, so that even after a crash no two runs share them.

use std::fs;
use std::path::{Path, PathBuf};

use tokio::sync::{Mutex, oneshot};
use tokio::task::JoinHandle;

use crate::config::{Folders, linked_number};
use crate::problem::{FileContext, Result};
use crate::process::{blocking, now};
use crate::protocol::DiskUse;
use crate::run::RunId;
use crate::workspace::{disk_use, remove_folder};

/// The oldest makes way for another project's.
const MOST_SPARES: usize = 3;
const UNFINISHED: &str = "unfinished";

pub struct Spares {
    folders: Folders,
    /// There is one at a time, for all projects.
    preparation: Mutex<Option<Preparation>>,
}

struct Preparation {
    project: PathBuf,
    /// Dropping it stops the task.
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

fn remove(folders: &Folders, link: &Path) -> Result<()> {
    let Some(number) = linked_number(link) else { return Ok(()) };
    // No run may take it once a part of it is gone.
    let doomed = link.with_extension(UNFINISHED);
    if fs::rename(link, &doomed).is_err() {
        return Ok(());
    }
    [folders.run(number), folders.private(number)].iter().try_for_each(|folder| remove_folder(folder))?;
    fs::remove_file(&doomed).at("remove", &doomed)
}

/// Removes what a crash has left, and the oldest spares beyond the limit.
fn make_room(folders: &Folders) -> Result<()> {
    let links = fs::read_dir(folders.spares()).into_iter().flatten().flatten().map(|entry| entry.path());
    let (unfinished, mut ready): (Vec<_>, Vec<_>) = links.partition(|link| link.extension().is_some());
    ready.sort_by_key(|link| std::cmp::Reverse(linked_number(link)));
    unfinished.iter().chain(ready.iter().skip(MOST_SPARES - 1)).try_for_each(|link| remove(folders, link))
}

async fn prepare(folders: Folders, link: PathBuf, number: u64, work: impl Future<Output = Result<()>>) -> Result<()> {
    let (unfinished, own) = (link.with_extension(UNFINISHED), folders.clone());
    blocking(move || make_room(&own)).await?;
    fs::create_dir_all(folders.spares())
        .and_then(|()| std::os::unix::fs::symlink(number.to_string(), &unfinished))
        .at("create", &unfinished)?;
    match work.await {
        Ok(()) => fs::rename(&unfinished, &link).at("create", &link),
        failed => blocking(move || remove(&folders, &unfinished)).await.and(failed),
    }
}

impl Spares {
    pub fn new(folders: Folders) -> Self {
        Self { folders, preparation: Mutex::default() }
    }

    pub fn has(&self, project: &Path) -> bool {
        self.folders.spare_link(project).is_symlink()
    }

    /// Has `work` fill the folders of this number in the background, unless the project has a spare or another is being
    /// set up. `work` must end soon after its receiver does. Says whether it has begun.
    pub async fn begin<Work: Future<Output = Result<()>> + Send + 'static>(
        &self,
        project: &Path,
        work: impl FnOnce(RunId, oneshot::Receiver<()>) -> Work,
    ) -> bool {
        let (mut preparation, link) = (self.preparation.lock().await, self.folders.spare_link(project));
        if link.is_symlink() || preparation.as_ref().is_some_and(|it| !it.task.is_finished()) {
            return false;
        }
        let ((stop, stopped), number) = (oneshot::channel(), now());
        let prepared = prepare(self.folders.clone(), link, number, work(RunId(number), stopped));
        let task = tokio::spawn(async move {
            match prepared.await {
                Ok(()) => tracing::info!("a spare workspace is ready"),
                Err(problem) => tracing::warn!("no spare workspace was made: {}", problem.cause),
            }
        });
        *preparation = Some(Preparation { project: project.to_owned(), stop, task });
        true
    }

    /// Gives the project's spare, if it has one, to a run that has no folders yet.
    pub fn give(&self, project: &Path, run: RunId) {
        let (from, to) = (self.folders.spare_link(project), self.folders.run_link(run.0));
        if from.is_symlink()
            && to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, &to)).is_ok()
        {
            tracing::info!(run = run.0, "the run gets the project's spare workspace");
        }
    }

    /// Stops the set-up of this project's spare, or of any.
    pub async fn stop(&self, project: Option<&Path>) {
        let mut preparation = self.preparation.lock().await;
        if let Some(Preparation { stop, task, .. }) =
            preparation.take_if(|it| project.is_none_or(|own| it.project == own))
        {
            drop(stop);
            let _ = task.await;
        }
    }

    /// For `gc`. Nothing if the project has no spare.
    pub async fn collect(&self, project: &Path, dry_run: bool) -> Result<Option<DiskUse>> {
        let (folders, ready) = (self.folders.clone(), self.folders.spare_link(project));
        let links = [ready.with_extension(UNFINISHED), ready];
        let Some(index) = links.iter().position(|link| link.is_symlink()) else { return Ok(None) };
        let name = ["(spare workspace, being set up)", "(spare workspace)"][index].to_owned();
        let own = linked_number(&links[index]).map(|number| [folders.run(number), folders.private(number)]);
        let bytes = blocking(move || Ok(own.iter().flatten().map(|folder| disk_use(folder)).sum())).await?;
        if !dry_run {
            self.stop(Some(project)).await;
            // So that no new one begins among these links meanwhile.
            let preparation = self.preparation.lock().await;
            if preparation.as_ref().is_none_or(|it| it.project != project) {
                blocking(move || links.iter().try_for_each(|link| remove(&folders, link))).await?;
            }
        }
        Ok(Some(DiskUse { name, bytes, kept_because: None }))
    }
}
