//! The way to a run's task. It starts one if need be, and decides once whether the run is local, hosted or imported.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;

use super::hub::{Hub, Signal, lock};
use super::job::{Input, Job, Mailbox};
use super::task;
use crate::problem::{Problem, Result};
use crate::process::Environment;
use crate::protocol::{Client, Reply};
use crate::run::{Run, RunId, State};
use crate::workspace::{Effort, Intent};

pub struct Registry {
    hub: Arc<Hub>,
    tasks: Mutex<Tasks>,
    /// Takes the mailbox of a run that is on a host to `hosts`, which runs its task.
    hosted: mpsc::UnboundedSender<(Run, Mailbox)>,
}

#[derive(Default)]
struct Tasks {
    senders: HashMap<RunId, (mpsc::UnboundedSender<Input>, Arc<Effort>)>,
    are_stopping: bool,
}

impl Registry {
    pub fn new(hub: Arc<Hub>, hosted: mpsc::UnboundedSender<(Run, Mailbox)>) -> Arc<Self> {
        Arc::new(Self { hub, tasks: Mutex::default(), hosted })
    }

    /// Jobs are done in the order of these calls.
    pub fn submit(
        self: &Arc<Self>,
        run: RunId,
        job: Job,
        environment: Option<Environment>,
    ) -> impl Future<Output = Result<Reply>> + use<> {
        let (reply, result) = oneshot::channel();
        let mut tasks = lock(&self.tasks);
        let is_refused = tasks.are_stopping && !matches!(job, Job::Stop);
        if !is_refused {
            tasks.senders.retain(|_, (sender, _)| !sender.is_closed());
            let (sender, effort) = tasks.senders.entry(run).or_insert_with(|| self.start_task(run));
            if job.stops_work() {
                // The task may be busy copying a large project, and would not see the job until it is done.
                effort.set_cancelled(true);
            }
            let _ = sender.send(Input { job, environment, reply });
        }
        async move {
            let lost = || if is_refused { Client::disconnected() } else { Problem::internal("the run's task ended") };
            result.await.unwrap_or_else(|_| Err(lost()))
        }
    }

    fn start_task(self: &Arc<Self>, id: RunId) -> (mpsc::UnboundedSender<Input>, Arc<Effort>) {
        let ((sender, inputs), effort, registry) =
            (mpsc::unbounded_channel(), Arc::<Effort>::default(), Arc::clone(self));
        let mailbox = Mailbox::new(inputs, Arc::clone(&effort), move |inputs| {
            // Under the lock, so that no job arrives between the look and the removal.
            let mut tasks = lock(&registry.tasks);
            inputs.is_empty() && tasks.senders.remove(&id).is_some()
        });
        let (hub, hosted) = (Arc::clone(&self.hub), self.hosted.clone());
        tokio::spawn(async move {
            match hub.run(id).await {
                Ok(run) if run.origin.is_some() => task::serve_imported(hub, run, mailbox).await,
                Ok(run) if run.assignment.host.is_some() => drop(hosted.send((run, mailbox))),
                Ok(run) => {
                    let span = tracing::error_span!("run", id = id.0, name = run.name());
                    task::serve_local(hub, id, mailbox).instrument(span).await
                }
                Err(problem) => mailbox.refuse_all(&problem).await,
            }
        });
        (sender, effort)
    }

    /// A mirror fetches its lost records again, and a run that was lost whole has no feed to be told in.
    pub async fn report_losses(self: &Arc<Self>, runs: &[RunId]) -> Result<()> {
        for &id in runs {
            tracing::error!(
                "the journal has lost the last records of the run in {}",
                self.hub.folders.run(id.0).display()
            );
            if self.hub.journal.run(id).await?.is_some_and(|run| run.origin.is_none() && !run.is_away()) {
                // The task logs a job that fails.
                let _ = self.submit(id, Job::ReportLoss, None).await;
            }
        }
        Ok(())
    }

    /// Puts right what the last supervisor left unfinished. Nothing is launched, since no client has given an
    /// environment yet. A run on a host is recovered when its link is up.
    pub async fn recover(self: &Arc<Self>) -> Result<()> {
        let (runs, _) = self.hub.journal.runs(None).await?;
        runs.iter().for_each(|run| self.hub.post(run));
        for run in runs.iter().filter(|run| !run.is_away()) {
            let has_scripts = run.preview.is_some() || run.loan.is_some() || run.evidence.proving.is_some();
            let was_under_way =
                run.phase.is_active() || has_scripts || run.is_followed() || run.conversation.is_attached;
            if run.assignment.is_reviewer && run.phase == State::Ready {
                self.hub.signal(Signal::Reviewed(run.id));
            }
            if was_under_way || Intent::exists(&self.hub.folders.run(run.id.0)) {
                let _ = self.submit(run.id, Job::Recover, None).await;
            }
        }
        Ok(())
    }

    /// Pauses every run and ends its processes.
    pub async fn stop_runs(self: &Arc<Self>) {
        let runs: Vec<RunId> = {
            let mut tasks = lock(&self.tasks);
            tasks.are_stopping = true;
            tasks.senders.keys().copied().collect()
        };
        futures::future::join_all(runs.into_iter().map(|run| self.submit(run, Job::Stop, None))).await;
    }
}
