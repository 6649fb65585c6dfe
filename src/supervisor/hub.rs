//! What all connections and runs share, and the way to a run's task.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::runner::{Input, Job, Runner};
use super::slots::Slots;
use crate::config::Folders;
use crate::journal::Journal;
use crate::problem::{Problem, Result};
use crate::process::Environment;
use crate::protocol::{Client, Reply};
use crate::run::{RequestId, Run, RunId};
use crate::workspace::{Effort, Store};

pub struct Hub {
    pub folders: Folders,
    pub journal: Journal,
    pub executable: PathBuf,
    /// How many clients and working runs keep the supervisor alive.
    pub busy: watch::Sender<usize>,
    pub told_to_exit: Notify,
    /// Has every watcher sent the last records. Each drops its receiver when it has.
    pub farewell: watch::Sender<()>,
    /// Held while a new run's name is chosen and recorded.
    pub naming: tokio::sync::Mutex<super::tickets::Tickets>,
    pub github: super::github::Github,
    pub hosts: super::hosts::Hosts,
    pub replies: super::once::Replies,
    pub identity: String,
    /// Read by a run while it may hold objects that the journal does not name yet; written by a sweep.
    pub sweeping: Arc<tokio::sync::RwLock<()>>,
    last_run: AtomicU64,
    last_request: AtomicU64,
    projects: Mutex<HashMap<PathBuf, Arc<Project>>>,
    runners: Mutex<Runners>,
    slots: Mutex<Slots>,
}

/// What the runs of one project share.
pub struct Project {
    pub store: Arc<Store>,
    /// Held while the checkout is compared with the runs, so that clients share one memory of it.
    pub comparing: tokio::sync::Mutex<()>,
    /// Held by the accept queue.
    pub landing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Runners {
    inboxes: HashMap<RunId, (mpsc::UnboundedSender<Input>, Arc<Effort>)>,
    are_stopping: bool,
}

/// Keeps the supervisor from exiting while it lives.
pub struct Occupation(watch::Sender<usize>);

impl Drop for Occupation {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Hub {
    pub async fn new(folders: Folders, journal: Journal) -> Result<Arc<Self>> {
        let (last_run, last_request) = journal.highest_ids().await?;
        Ok(Arc::new(Self {
            identity: folders.identity()?,
            hosts: <_>::default(),
            replies: super::once::Replies::open(folders.replies()),
            folders,
            journal,
            executable: std::env::current_exe().map_err(Problem::internal)?,
            busy: watch::Sender::new(0),
            told_to_exit: Notify::new(),
            farewell: watch::Sender::new(()),
            naming: tokio::sync::Mutex::default(),
            github: super::github::Github::default(),
            sweeping: Arc::default(),
            last_run: last_run.0.into(),
            last_request: last_request.0.into(),
            projects: Mutex::default(),
            runners: Mutex::default(),
            slots: Mutex::default(),
        }))
    }

    pub fn occupy(&self) -> Occupation {
        self.busy.send_modify(|count| *count += 1);
        Occupation(self.busy.clone())
    }

    /// A folder that the journal does not know may be somebody's only copy of their work, so its id is skipped.
    pub fn unused_run_id(&self) -> RunId {
        loop {
            let id = self.last_run.fetch_add(1, Ordering::Relaxed) + 1;
            if !self.folders.run(id).exists() {
                return RunId(id);
            }
        }
    }

    /// Where its workspace is on this machine. For a run on a host, nothing is there.
    pub fn own_workspace(&self, run: &Run) -> PathBuf {
        match run.assignment.host {
            Some(_) => self.folders.run(run.id.0).join("workspace/absent"),
            None => run.assignment.workspace.clone(),
        }
    }

    /// The project of the run whose workspace this is, or else the folder itself.
    pub async fn project_behind(&self, top: PathBuf) -> PathBuf {
        let id = top.ancestors().nth(2).and_then(|folder| folder.file_name()?.to_str()?.parse().ok());
        let Some(id) = id else { return top };
        let run = self.journal.run(RunId(id)).await.ok().flatten().filter(|run| self.own_workspace(run) == top);
        run.map_or(top, |run| run.assignment.project)
    }

    pub fn new_request_id(&self) -> RequestId {
        RequestId(self.last_request.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub fn project(&self, project: &Path) -> Arc<Project> {
        let store = || Arc::new(Store::new(self.folders.store(project)));
        let open = || Arc::new(Project { store: store(), comparing: <_>::default(), landing: <_>::default() });
        Arc::clone(lock(&self.projects).entry(project.to_owned()).or_insert_with(open))
    }

    pub fn store(&self, project: &Path) -> Arc<Store> {
        Arc::clone(&self.project(project).store)
    }

    pub async fn run(&self, id: RunId) -> Result<Run> {
        let unknown = || Problem::new(format!("there is no run {}", id.0), "`foredeck list` shows the runs.");
        self.journal.run(id).await?.ok_or_else(unknown)
    }

    /// Hands a job to a run's task, which is started if need be. Jobs are done in the order of these calls.
    pub fn submit(
        self: &Arc<Self>,
        run: RunId,
        job: Job,
        environment: Option<Environment>,
    ) -> impl Future<Output = Result<Reply>> + use<> {
        let (reply, result) = oneshot::channel();
        let mut runners = lock(&self.runners);
        let is_refused = runners.are_stopping && !matches!(job, Job::Stop);
        if !is_refused {
            runners.inboxes.retain(|_, (inbox, _)| !inbox.is_closed());
            let (inbox, effort) = runners.inboxes.entry(run).or_insert_with(|| {
                let ((inbox, inputs), effort) = (mpsc::unbounded_channel(), Arc::<Effort>::default());
                tokio::spawn(Arc::clone(self).serve(run, inputs, Arc::clone(&effort)));
                (inbox, effort)
            });
            if job.stops_work() {
                // The task may be busy copying a large project, and would not see the job until it is done.
                effort.set_cancelled(true);
            }
            let _ = inbox.send(Input { job, environment, reply });
        }
        async move {
            let lost = || if is_refused { Client::disconnected() } else { Problem::internal("the run's task ended") };
            result.await.unwrap_or_else(|_| Err(lost()))
        }
    }

    async fn serve(self: Arc<Self>, id: RunId, inputs: mpsc::UnboundedReceiver<Input>, effort: Arc<Effort>) {
        match self.run(id).await {
            Ok(run) if run.origin.is_some() => super::imported::serve(self, run, inputs).await,
            _ => Runner::serve(self, id, inputs, effort).await,
        }
    }

    pub fn take_slot(&self, run: RunId, limit: usize) -> bool {
        lock(&self.slots).take(run, limit)
    }

    pub fn release_slot(self: &Arc<Self>, run: RunId, limit: usize) {
        let next = lock(&self.slots).release(run, limit);
        next.into_iter().for_each(|run| drop(self.submit(run, Job::Wake, None)));
    }

    /// Lets an idle run's task end, unless a job has just arrived for it.
    pub fn retire(&self, run: RunId, inputs: &mpsc::UnboundedReceiver<Input>) -> bool {
        let mut runners = lock(&self.runners);
        if inputs.is_empty() {
            runners.inboxes.remove(&run);
        }
        inputs.is_empty()
    }

    /// A mirror fetches its lost records again, and a run that was lost whole has no feed to be told in.
    pub async fn report_losses(self: &Arc<Self>, runs: &[RunId]) -> Result<()> {
        for &id in runs {
            eprintln!("the journal has lost the last records of the run in {}", self.folders.run(id.0).display());
            if self.journal.run(id).await?.is_some_and(|run| run.origin.is_none() && run.assignment.host.is_none())
                && let Err(problem) = self.submit(id, Job::ReportLoss, None).await
            {
                eprintln!("reporting that: {problem}");
            }
        }
        Ok(())
    }

    /// Puts right what the last supervisor left unfinished. Nothing is launched: no client has
    /// given us an environment yet.
    pub async fn recover(self: &Arc<Self>) -> Result<()> {
        for run in self.journal.runs(None).await?.0 {
            if Runner::needs_recovery(&run)
                && let Err(problem) = self.submit(run.id, Job::Recover, None).await
            {
                eprintln!("recovering {}: {problem}", run.name());
            }
        }
        Ok(())
    }

    /// Pauses every run and ends its processes.
    pub async fn stop_runs(self: &Arc<Self>) {
        let runs: Vec<RunId> = {
            let mut runners = lock(&self.runners);
            runners.are_stopping = true;
            runners.inboxes.keys().copied().collect()
        };
        let stopping: Vec<_> = runs.into_iter().map(|run| self.submit(run, Job::Stop, None)).collect();
        for problem in futures::future::join_all(stopping).await.into_iter().filter_map(Result::err) {
            eprintln!("stopping a run: {problem}");
        }
    }
}
